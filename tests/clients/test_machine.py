"""The broker on a machine that lets it down: a file system that fills, a kernel that refuses io_uring."""

import contextlib
import ctypes
import errno
import struct
import subprocess
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer
from confluent_kafka.admin import AdminClient

from clients import TIMEOUT, run
from harness.broker import ROOT, Broker
from topics import Topic

MILLRACE = ROOT / "target/debug/millrace"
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


def refuse_io_uring(code):
    """Does to this process what a container's seccomp profile does."""
    io_uring_setup, load_number, jump_if_equal, give = 425, 0x20, 0x15, 0x06
    allow, fail, no_new_privileges, seccomp, with_filter = 0x7FFF0000, 0x50000, 38, 22, 2
    steps = [
        (load_number, 0, 0, 0),
        (jump_if_equal, 0, 1, io_uring_setup),
        (give, 0, 0, fail | code),
        (give, 0, 0, allow),
    ]
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    assert prctl(no_new_privileges, 1, 0, 0, 0) == 0
    assert prctl(seccomp, with_filter, struct.pack("HP", len(steps), ctypes.addressof(program))) == 0


@pytest.mark.parametrize("code", [errno.EPERM, errno.ENOSYS])
def test_refused_io_uring_is_one_line_that_says_what_to_do(tmp_path, code):
    ended = subprocess.run(
        [MILLRACE, "server", "--override", "listeners=PLAINTEXT://127.0.0.1:0"],
        cwd=tmp_path,
        preexec_fn=lambda: refuse_io_uring(code),
        capture_output=True,
        text=True,
        timeout=TIMEOUT,
    )
    [line] = ended.stderr.splitlines()
    assert ended.returncode == 1
    assert "io_uring is not available" in line
    assert "seccomp" in line
    assert list(tmp_path.iterdir()) == []
