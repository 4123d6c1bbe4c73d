"""The broker on a machine that lets it down: a file system that fills, a kernel that refuses io_uring."""

import contextlib
import errno
import re
import resource
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient

from clients import TIMEOUT, run
from commands import MILLRACE, as_json, command, get
from filters import IO_URING, refusing
from harness.broker import ROOT, Broker
from topics import Topic

MIB = 1 << 20


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 16 MiB. It is mounted in a namespace, which needs no privilege and leaves nothing."""
    script = 'mount -t tmpfs -o size=16m small "$0" && echo mounted && read _'
    command = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n", "this test needs unprivileged user namespaces"
        yield Path(f"/proc/{holder.pid}/root{tmp_path}")


@pytest.fixture
def broker(tmp_path, small_disk):
    settings = {
        "millrace.cores": 3,
        "millrace.disk.reserve.bytes": 2 * MIB,
        "offsets.topic.num.partitions": 3,
    }
    (tmp_path / "data").symlink_to(small_disk)
    with Broker(tmp_path, MILLRACE, settings) as broker:
        broker.start()
        yield broker
        print(broker.last_words())


def write(broker, topic, values):
    """Writes until the first refusal. Returns what was acknowledged, and the refusal."""
    producer = Producer({"bootstrap.servers": broker.address, "retries": 0, "linger.ms": 0})
    acknowledged, errors = [], []
    for value in values:
        producer.produce(topic, value, on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(TIMEOUT) == 0
        if errors[-1]:
            return acknowledged, errors[-1].code()
        acknowledged.append(value)
    return acknowledged, None


def read_as_a_group(broker, topic, group):
    return run("kcat", "-b", broker.address, "-G", group, "-o", "beginning", "-e", "-q", topic)


def test_a_disk_that_records_fill_serves_reads_restarts_and_recovers_by_a_delete(broker):
    Topic(broker, "kept", partitions=1)
    Topic(broker, "hog", partitions=1)
    assert write(broker, "kept", ["before"]) == (["before"], None)
    written, refusal = write(broker, "hog", (f"{n:x>200000}" for n in range(200)))
    assert len(written) > 50
    assert refusal == KafkaError.KAFKA_STORAGE_ERROR

    for end in broker.kill, broker.stop:
        end()
        broker.start()
        assert write(broker, "kept", ["refused"]) == ([], KafkaError.KAFKA_STORAGE_ERROR)
    assert read_as_a_group(broker, "hog", "reader") == written

    admin = AdminClient({"bootstrap.servers": broker.address})
    admin.delete_topics(["hog"])["hog"].result(TIMEOUT)
    broker.wait_until(lambda: write(broker, "kept", ["after"])[0], "room to write")
    assert read_as_a_group(broker, "kept", "another") == ["before", "after"]


def test_a_node_keeps_no_data_where_systemd_would_delete_it(tmp_path):
    private, seen = tmp_path / "systemd-private-0-millrace.service-0" / "tmp", tmp_path / "tmp"
    private.mkdir(parents=True)
    seen.mkdir()
    script = 'mount --bind "$0" "$1" && exec "$2" server --override "log.dirs=$1/kafka-logs"'
    line = ["unshare", "--user", "--map-root-user", "--mount", "sh", "-c", script, private, seen, MILLRACE]
    refusal = subprocess.run(line, capture_output=True, text=True, timeout=TIMEOUT)
    assert (refusal.returncode, list(private.iterdir())) == (1, [])
    assert "PrivateTmp deletes" in refusal.stderr


def test_a_disk_that_another_program_filled_does_not_block_a_start(broker, small_disk):
    Topic(broker, "kept", partitions=1)
    assert write(broker, "kept", ["before"]) == (["before"], None)
    broker.kill()
    with contextlib.suppress(OSError):
        (small_disk / "other").write_bytes(bytes(16 * MIB))

    broker.start()
    assert write(broker, "kept", ["refused"]) == ([], KafkaError.KAFKA_STORAGE_ERROR)
    assert read_as_a_group(broker, "kept", "reader") == ["before"]
    (small_disk / "other").unlink()
    broker.wait_until(lambda: write(broker, "kept", ["after"])[0], "room to write")


def test_a_core_that_loses_its_cpu_after_each_wait_goes_on(tmp_path: Path) -> None:
    """strace holds it for longer than glommio's usual time slice, at a point that no signal can aim at."""
    delay = "--inject=io_uring_enter:delay_exit=120ms:when=1..24"
    with Broker(tmp_path, MILLRACE, {"millrace.cores": 2, "millrace.io.backend": "io_uring"}) as broker:
        broker.launcher = [
            "strace",
            "-D",
            "-f",
            "--trace=io_uring_enter",
            delay,
            f"--output={tmp_path}/trace",
        ]
        broker.start()
        run("kcat", "-b", broker.address, "-P", "-t", "kept", lines=["after"])
        assert run("kcat", "-b", broker.address, "-C", "-t", "kept", "-e", "-q") == ["after"]
        broker.stop()
    assert (tmp_path / "trace").read_text().count("DELAYED") >= 24


def low_memlock():
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (64 << 10, 64 << 10))


BLOCKS = {
    "docker": (refusing(IO_URING, errno.EPERM), "seccomp"),
    "podman": (refusing(IO_URING, errno.ENOSYS), "seccomp"),
    "old-docker": (refusing([*IO_URING[1:], "epoll_pwait2", "cachestat", "openat2"], errno.EPERM), "seccomp"),
    "memlock": (low_memlock, "LimitMEMLOCK"),
}


@pytest.mark.parametrize(("block", "cause"), BLOCKS.values(), ids=BLOCKS)
def test_where_io_uring_is_blocked_the_broker_says_why_and_runs_on_epoll(tmp_path, block, cause):
    with Broker(tmp_path, MILLRACE, {"millrace.cores": 2, "log.flush.interval.messages": 1}) as broker:
        broker.before_exec = block
        broker.start()
        lines = [f"{n:x>30000}" for n in range(20)]
        run("kcat", "-b", broker.address, "-P", "-t", "kept", lines=lines)
        broker.stop()
        broker.start()
        assert read_as_a_group(broker, "kept", "reader") == lines
        assert re.search(f"running on epoll.*{cause}(.|\n)*started.*io=epoll", broker.last_words())
        assert 'millrace_io_backend{backend="epoll"} 1' in get(broker.http_address, "/metrics")[1]

    [finding, *_] = as_json(f"doctor {broker.properties}", preexec_fn=block)["findings"]
    assert (finding["level"], cause in finding["fix"]) == ("warning", True)


def test_the_benchmark_runs_without_io_uring_and_says_so():
    done = command(
        "bench --duration 300ms --warm-up 0s --rate 100", status=None, preexec_fn=BLOCKS["docker"][0]
    )
    assert "Millrace on epoll" in done.stdout, done.stderr


def test_insisting_on_io_uring_where_it_is_blocked_is_one_line_that_says_what_to_do(tmp_path):
    settings = "--override listeners=PLAINTEXT://127.0.0.1:0 --override millrace.io.backend=io_uring"
    options = {"status": 1, "cwd": tmp_path, "preexec_fn": BLOCKS["docker"][0]}
    [line] = command(f"server {settings}", **options).stderr.splitlines()
    assert re.search("io_uring is not available: a seccomp filter.*--security-opt", line)
    assert (
        "FAIL  io_uring" in command(f"doctor {settings} --override millrace.http.listener=", **options).stdout
    )
    assert list(tmp_path.iterdir()) == []


def test_doctor_finds_what_would_go_wrong_and_passes_what_would_not(tmp_path, small_disk):
    def findings(*settings, status):
        usual = [
            f"log.dirs={ROOT}/target/never-made",
            "listeners=PLAINTEXT://127.0.0.1:0",
            "millrace.http.listener=",
        ]
        overrides = [f"--override={setting}" for setting in [*usual, *settings]]
        found = as_json("doctor", None, *overrides, status=status)["findings"]
        return "\n".join(f"{it['level']} {it['detail']}; {it['fix']}" for it in found)

    assert "ok PLAINTEXT is advertised as 127.0.0.1" in findings(status=0)
    assert not (ROOT / "target/never-made").exists()
    assert re.search("warning.*did you mean num.partitions", findings("num.partitons=3", status=0))
    assert re.search("failure.*num.partitions", findings("num.partitions=none", status=1))
    assert re.search("warning 1,024 cores.*set millrace.cores=", findings("millrace.cores=1024", status=0))
    assert re.search("failure.*free at least 67.1 MB", findings(f"log.dirs={small_disk}", status=1))
    assert re.search(
        "failure /dev/null/data cannot be written", findings("log.dirs=/dev/null/data", status=1)
    )
    assert "same file system" in findings(f"log.dirs={tmp_path}/a,{tmp_path}/b", status=0)
    loopback = ["listeners=PLAINTEXT://:0", "advertised.listeners=PLAINTEXT://127.0.0.1:9092"]
    assert re.search(
        "warning.*only clients on this machine.*advertised.listeners=", findings(*loopback, status=0)
    )
