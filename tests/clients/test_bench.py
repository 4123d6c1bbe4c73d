"""`millrace bench`. A busy machine may make any run invalid, so these count records and judge no speed."""

import json
import os
import signal
import subprocess
import time
from contextlib import contextmanager

import confluent_kafka
import pytest
from confluent_kafka import admin

from clients import EAGER, TIMEOUT, run
from harness.broker import HOST, KAFKA, ROOT, Broker, free_ports

BINARY = ROOT / "target/debug/millrace"
BRIEF = ["--rate=500", "--duration=1s", "--warm-up=0"]
INVALID, INTERRUPTED = 3, 130


def bench(*flags, **options):
    return subprocess.run(
        [BINARY, "bench", *flags], capture_output=True, text=True, timeout=TIMEOUT, **options
    )


def result(*flags):
    finished = bench("--json", *flags)
    assert finished.returncode in (0, INVALID), finished.stderr
    return json.loads(finished.stdout)


def records(acknowledged, readings=1):
    nothing = dict.fromkeys(["failed", "unanswered", "repeated", "lost", "unread"], 0)
    return {"acknowledged": acknowledged, "received": acknowledged * readings, **nothing}


@contextmanager
def running(address, *flags):
    """Yields once the first interval has ended."""
    command = [BINARY, "bench", f"--bootstrap-server={address}", "--json", "--warm-up=0", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "records/s" in [process.stderr.readline() for _ in range(3)][1]
            yield process
        finally:
            process.kill()


def outcome(process, interrupt=False):
    if interrupt:
        process.send_signal(signal.SIGINT)
    return json.loads(process.communicate(timeout=120)[0])["targets"][0]["runs"][0]


def bench_topics(broker):
    client = admin.AdminClient({"bootstrap.servers": broker.address})
    return [name for name in client.list_topics(timeout=TIMEOUT).topics if name.startswith("millrace-bench-")]


@pytest.fixture
def own_broker(millrace, tmp_path):
    with Broker(tmp_path / "broker", millrace, {}) as broker:
        broker.start()
        yield broker


def test_with_no_target_it_starts_a_broker_and_leaves_nothing(tmp_path):
    # A variable that is meant for a real broker must not reach it.
    environment = os.environ | {"TMPDIR": str(tmp_path), "KAFKA_NODE_ID": "none"}
    finished = bench(*BRIEF, env=environment, cwd=tmp_path)
    assert finished.returncode in (0, INVALID), finished.stderr
    counts = "500 acknowledged, 0 failed, 500 received, 0 lost"
    for fact in [counts, "node 1 was idle", "fsync before each", "p99.99"]:
        assert fact in finished.stdout
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "readings"),
    [
        ("--topics=2 --producers=3 --subscriptions=2 --consumers=4 --partitions=3 --threads=2", 2),
        ("--keys=random --compression=zstd --linger-ms=20 --acks=1", 1),
        ("--keys=7 --compression=lz4 --batch-size=0 --max-request-size=0 --record-size=16", 1),
        ("--acks=0 --compression=gzip", 1),
        ("--consumers=0 --compression=snappy --max-in-flight=1", 0),
    ],
)
def test_every_record_is_accounted_for(broker, flags, readings):
    times = ["--rate=500", "--duration=600ms", "--warm-up=200ms"]
    [target] = result(f"--bootstrap-server={broker.address}", *times, *flags.split())["targets"]
    summary = target["summary"]
    assert (summary["records"], summary["errors"]) == (records(400, readings), {})
    samples = {name: latency["samples"] if latency else 0 for name, latency in summary["latency_ns"].items()}
    assert samples == {"publish": 300, "end_to_end": 300 * readings, "lateness": 300}
    broker.wait_until(lambda: not bench_topics(broker), "the topics to go")


def test_a_pause_of_one_second_shows_in_the_percentiles(own_broker):
    with running(own_broker.address, "--rate=1000", "--duration=4s", "--interval=100ms") as process:
        own_broker.process.send_signal(signal.SIGSTOP)
        time.sleep(1)
        own_broker.process.send_signal(signal.SIGCONT)
        measured = outcome(process)
    assert measured["records"] == records(4000)
    # A quarter of the records were due in the pause. A tenth waited 0.6 s of it, and a hundredth 0.96.
    for latency in (measured["latency_ns"][name] for name in ["publish", "end_to_end"]):
        assert latency["p90"] > 0.55e9
        assert latency["p99"] > 0.9e9
        assert latency["max"] > 0.95e9


def test_a_rate_that_is_missed_makes_the_run_invalid(broker):
    finished = bench(f"--bootstrap-server={broker.address}", *BRIEF, "--topic-config=max.message.bytes=100")
    assert finished.returncode == INVALID
    assert "500 records were refused" in finished.stdout
    assert "MESSAGE_TOO_LARGE" in finished.stdout
    with running(broker.address, "--rate=1000000000", "--record-size=16", "--interval=100ms") as process:
        assert outcome(process, interrupt=True)["invalid"][0].startswith("the rate was missed")


def test_an_interruption_reports_what_was_measured_and_removes_the_topics(broker):
    with running(broker.address, "--rate=100", "--duration=1h", "--interval=100ms") as process:
        assert len(bench_topics(broker)) == 1
        measured = outcome(process, interrupt=True)
    assert process.returncode == INTERRUPTED
    assert measured["latency_ns"]["publish"]["samples"] > 0
    assert measured["seconds"] < 600
    broker.wait_until(lambda: not bench_topics(broker), "the topics to go")


def test_a_record_that_comes_twice_is_counted(own_broker):
    settings = {"bootstrap.servers": own_broker.address, **EAGER}
    with running(own_broker.address, "--rate=200", "--partitions=1", "--duration=100s") as process:
        [topic] = bench_topics(own_broker)
        consumer = confluent_kafka.Consumer(settings | {"group.id": "unused", "enable.auto.commit": False})
        consumer.assign([confluent_kafka.TopicPartition(topic, 0, 0)])
        producer = confluent_kafka.Producer(settings)
        for value in [consumer.poll(TIMEOUT).value(), b"stray"]:
            producer.produce(topic, value)
        assert producer.flush(TIMEOUT) == 0
        consumer.close()
        # The column of errors.
        while process.stderr.readline().split()[5] == "0":
            pass
        measured = outcome(process, interrupt=True)
    assert (measured["records"]["repeated"], measured["records"]["lost"]) == (1, 0)
    assert measured["errors"] == {"reading: a record is not one of this run's": 1}


def test_records_that_a_broker_forgets_are_counted_as_lost(own_broker):
    flags = ["--rate=1000", "--partitions=1", "--idempotence=false", "--backlog=0.004"]
    with running(own_broker.address, *flags) as process:
        own_broker.kill()
        [log] = own_broker.data.glob("millrace-bench-*/*.log")
        os.truncate(log, log.stat().st_size - 200_000)
        # Or a replay would bring them back.
        (own_broker.data / "millrace.journal" / "head").unlink()
        own_broker.start()
        measured = outcome(process)
    assert measured["records"]["lost"] >= 150
    assert measured["drain_seconds"] > 0
    assert any(reason.endswith("acknowledged records were lost") for reason in measured["invalid"])


def test_it_follows_leaders_when_a_node_dies(start_cluster):
    cluster = start_cluster({"min.insync.replicas": 2})
    with running(
        cluster.nodes[1].address, "--rate=500", "--duration=4s", "--producers=2", "--keys=50"
    ) as process:
        cluster.nodes[1].kill()
        measured = outcome(process)
    assert measured["records"] == records(2000)
    assert measured["errors"]
    cluster.nodes[0].wait_until(lambda: not bench_topics(cluster.nodes[0]), "the topics to go")
    assert measured["durability"].startswith("acks=all, 3 replicas, at least 2 in sync")


def test_targets_take_turns_and_java_reads_the_interval_logs(
    broker, own_broker, tmp_path, classes, monkeypatch
):
    workload = tmp_path / "workload.yaml"
    shape = (
        "topics: 1\npartitionsPerTopic: 2\nmessageSize: 100\nproducerRate: 500\ntestDurationMinutes: 0.01\n"
    )
    workload.write_text(f'name: "<script>\\e[31m"\n{shape}')
    targets = [f"--bootstrap-server=a={broker.address}", f"--bootstrap-server=b={own_broker.address}"]
    finished = bench(
        workload, *targets, "--warm-up=0", "--rounds=2", "--interval=200ms", f"--output={tmp_path}"
    )
    assert "b / a" in finished.stdout
    assert "\x1b" not in finished.stdout

    a, b = json.loads((tmp_path / "result.json").read_text())["targets"]
    starts = [
        each["started_unix_seconds"] for pair in zip(a["runs"], b["runs"], strict=True) for each in pair
    ]
    assert starts == sorted(starts)
    assert b["summary"]["records"] == records(600)
    page = (tmp_path / "report.html").read_text()
    assert page.count("<svg") == 10
    assert "&lt;script&gt;" in page
    assert "<script" not in page

    monkeypatch.setenv("CLASSPATH", str(classes))
    read = {
        line.split()[0]: line.split()[1:]
        for line in run(KAFKA, "java", "IntervalLogs", tmp_path / "b-2.hlog")
    }
    for name, latency in b["runs"][1]["latency_ns"].items():
        samples, p99 = map(int, read[name.replace("_", "-")])
        assert samples == latency["samples"] == 300
        assert p99 == pytest.approx(latency["p99"], rel=0.002)


def test_a_sweep_ends_just_below_the_lowest_rate_that_it_missed(broker):
    flags = [f"--bootstrap-server={broker.address}", "--sweep", "--duration=200ms", "--warm-up=0"]
    [target] = result(*flags, "--rate=100000", "--record-size=16")["targets"]
    missed = min(each["offered_rate"] for each in target["runs"] if each["invalid"])
    assert missed / 1.1 <= target["highest_sustainable_rate"] < missed

    refused = bench(*flags, "--rate=200", "--topic-config=max.message.bytes=100", "-q")
    assert refused.returncode == INVALID
    assert "MESSAGE_TOO_LARGE" in refused.stdout
    assert "no: 40 records were refused" in refused.stdout or "stalled" in refused.stdout


def test_bad_input_is_one_line_that_names_it(tmp_path):
    nobody = f"{HOST}:{free_ports(1)[0]}"
    (tmp_path / "bad.yaml").write_text("topics: 1\npartitionsPerTopic: lots\n")
    (tmp_path / "client.properties").write_text("security.protocol=SASL_SSL\n")
    cases = [
        (f"--bootstrap-server={nobody}", f"cannot talk to {nobody}: Connection refused"),
        ("bad.yaml", 'bad.yaml:2: partitionsPerTopic: "lots" is not allowed'),
        ("--record-size=3", '--record-size: "3" is not allowed; use a number from 16'),
        ("--acks=1 --idempotence=true", "idempotence needs acks=all"),
        ("--command-config=client.properties", "sasl.mechanism: it is not set, and the client needs it"),
        ("--override=num.partitions=none", "the broker did not start: --override: num.partitions"),
        ("--replication-factor=2 -q", "INVALID_REPLICATION_FACTOR"),
    ]
    for flags, words in cases:
        finished = bench(*flags.split(), cwd=tmp_path)
        [line] = finished.stderr.splitlines()
        assert (finished.returncode, finished.stdout) == (1, "")
        assert words in line
