"""Apache Kafka's own command-line tools, as an operator uses them."""

import json
import re
import subprocess

import pytest
from confluent_kafka import Producer

from clients import CODECS, FRANZ_GO, TIMEOUT, records, run
from harness.broker import KAFKA
from topics import Topic


@pytest.fixture
def tool(broker):
    def run_tool(command_line):
        name, *arguments = command_line.split()
        return "\n".join(run(KAFKA, name, "--bootstrap-server", broker.address, *arguments))

    return run_tool


@pytest.fixture
def sixty_records(broker, name):
    """The name of a topic with one partition."""
    Topic(broker, name, partitions=1)
    FRANZ_GO.write(broker, name, records(name, 60))
    return name


def test_topics(tool, name):
    tool(f"topics --create --topic {name} --partitions 2 --config retention.ms=60000")
    tool(f"topics --alter --topic {name} --partitions 3")

    described = tool(f"topics --describe --topic {name}")
    assert re.search(r"PartitionCount: 3\s+ReplicationFactor: 1\s+Configs: .*retention.ms=60000", described)
    assert re.findall(r"Partition: (\d)\s+Leader: 1\s+Replicas: 1\s+Isr: 1", described) == ["0", "1", "2"]

    tool(f"topics --delete --topic {name}")
    assert name not in tool("topics --list").split()


def test_configs_of_a_topic(tool, topic):
    changes = "retention.ms=60000,cleanup.policy=[compact,delete]"
    tool(f"configs --topic {topic.name} --alter --add-config {changes}")
    described = tool(f"configs --topic {topic.name} --describe")
    assert dict(re.findall(r"^\s+(\S+)=(\S+) sensitive=false", described, re.MULTILINE)) == {
        "retention.ms": "60000",
        "cleanup.policy": "compact,delete",
    }


def test_configs_of_a_broker(tool):
    tool("configs --broker 1 --alter --add-config message.max.bytes=2000000")
    described = tool("configs --broker 1 --describe --all")
    assert "DYNAMIC_BROKER_CONFIG:message.max.bytes=2000000" in described
    assert "STATIC_BROKER_CONFIG:offsets.topic.num.partitions=3" in described


def test_consumer_groups(broker, tool, sixty_records):
    topic = group = sixty_records
    FRANZ_GO.read(broker, topic, group, 60)
    assert group in tool("consumer-groups --list").split()

    tool(f"consumer-groups --group {group} --topic {topic} --reset-offsets --to-offset 45 --execute")
    row = tool(f"consumer-groups --group {group} --describe").splitlines()[-1].split()
    assert row[:6] == [group, topic, "0", "45", "60", "15"]
    assert FRANZ_GO.read(broker, topic, group, 15) == sorted(records(topic, 60)[45:])


def test_delete_records_and_get_offsets(tool, sixty_records, tmp_path):
    topic, plan = sixty_records, tmp_path / "plan.json"
    plan.write_text(
        json.dumps({"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 25}]})
    )

    assert "low_watermark: 25" in tool(f"delete-records --offset-json-file {plan}")
    assert tool(f"get-offsets --topic {topic} --time earliest") == f"{topic}:0:25"
    assert tool(f"get-offsets --topic {topic} --time latest") == f"{topic}:0:60"


def test_log_dirs(broker, tool, sixty_records):
    report = json.loads(tool(f"log-dirs --describe --topic-list {sixty_records}").splitlines()[-1])
    [directory] = report["brokers"][0]["logDirs"]
    [partition] = directory["partitions"]
    [log] = broker.files(sixty_records, ".log")
    assert (directory["logDir"], directory["error"]) == (str(broker.data), None)
    assert (partition["partition"], partition["size"]) == (f"{sixty_records}-0", log.stat().st_size)


def test_broker_api_versions(broker, tool):
    listed = tool("broker-api-versions")
    assert listed.startswith(f"{broker.address} (id: 1 ")
    for api in "Produce", "Fetch", "ListOffsets", "Metadata", "JoinGroup", "OffsetCommit", "CreateTopics":
        assert re.search(rf"\b{api}\(\d+\): \d+ to (\d+) \[usable: \1\]", listed), api


def dump(file, *options):
    """What Kafka's dump tool prints. It reports damage on standard error, and still exits with 0."""
    command = [KAFKA, "dump-log", "--files", file, *options]
    done = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def numbers(pattern, text):
    return [tuple(map(int, match)) for match in re.findall(pattern, text, re.MULTILINE)]


def test_dump_log_reads_a_segment_and_its_indexes(broker, name):
    Topic(broker, name, partitions=1, config={"index.interval.bytes": "100"})
    for codec in CODECS:
        FRANZ_GO.write(broker, name, records(codec), codec)
    broker.stop()
    try:
        [log] = broker.files(name, ".log")
        batches = dump(log, "--print-data-log")
        index = numbers(r"^offset: (\d+) position: (\d+)", dump(log.with_suffix(".index")))
        times = numbers(r"^timestamp: (\d+) offset: (\d+)", dump(log.with_suffix(".timeindex")))
    finally:
        broker.start()

    stored = [f"{key}\t{value}" for key, value in re.findall(r" key: (\S+) payload: (.*)", batches)]
    assert stored == [line for codec in CODECS for line in records(codec)]
    assert set(re.findall(r"compresscodec: (\w+) .* isvalid: (\w+)", batches)) == {
        (c, "true") for c in CODECS
    }

    headers = numbers(r"^baseOffset: \d+ lastOffset: (\d+) .* position: (\d+) CreateTime: (\d+)", batches)
    assert len(index) >= len(CODECS) - 1
    assert set(index) <= {(offset, position) for offset, position, _ in headers}
    assert times
    assert set(times) <= {(time, offset) for offset, _, time in headers}


def test_both_dump_logs_read_a_transaction_index(broker, name: str) -> None:
    Topic(broker, name, partitions=1)
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": name})
    producer.init_transactions(TIMEOUT)
    # The last begins only once the markers of the others are written.
    for end in (producer.abort_transaction, producer.abort_transaction, producer.commit_transaction):
        producer.begin_transaction()
        producer.produce(name, "value")
        assert producer.flush(TIMEOUT) == 0
        end(TIMEOUT)
    broker.stop()
    try:
        [index], [*_, snapshot] = broker.files(name, ".txnindex"), broker.files(name, ".snapshot")
        aborts, producers = dump(index), dump(snapshot)
    finally:
        broker.start()

    expected = [(0, 1, 2), (2, 3, 4)]
    assert numbers(r"firstOffset: (\d+) lastOffset: (\d+) lastStableOffset: (\d+)", aborts) == expected
    assert "lastOffset: 4" in producers
    if broker.millrace:
        ours = "\n".join(run(broker.millrace, "dump-log", index))
        assert numbers(r"first_offset=(\d+) marker_offset=(\d+) last_stable_offset=(\d+)", ours) == expected


def test_quotas(tool, name):
    entity = f"--user {name} --client-defaults"
    tool(f"configs {entity} --alter --add-config producer_byte_rate=1024,request_percentage=12.5")
    described = tool(f"configs {entity} --describe")
    assert f"user-principal '{name}', the default client-id" in described
    assert "producer_byte_rate=1024.0" in described
    assert "request_percentage=12.5" in described
