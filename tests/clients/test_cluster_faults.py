"""Idempotent producers and a consumer work on, while each node of a cluster in turn meets a fault."""

import json
import signal
import threading
from collections import defaultdict
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from clients import EAGER, TIMEOUT, running
from harness.broker import KAFKA
from topics import ReplicatedTopic

SETTINGS = {
    "min.insync.replicas": 2,
    "broker.session.timeout.ms": 2000,
    "broker.heartbeat.interval.ms": 200,
}
ASSIGNMENT = [[1, 2, 3], [2, 3, 1], [3, 1, 2]]
PARTITIONS = range(len(ASSIGNMENT))


class Writer:
    """Writes rising numbers, and keeps for each partition the offset and value of each acknowledgement."""

    def __init__(self):
        self.acknowledged = {partition: [] for partition in PARTITIONS}
        self.errors = []

    def counts(self):
        return [len(acknowledged) for acknowledged in self.acknowledged.values()]


class Librdkafka(Writer):
    @contextmanager
    def writing(self, address, topic, login=None):
        settings = {"enable.idempotence": True, "linger.ms": 0, "socket.timeout.ms": 1500, "log_level": 0}
        producer = Producer({"bootstrap.servers": address, **settings, **EAGER, **(login or {})})
        sent = 0

        def write():
            nonlocal sent
            producer.produce(
                topic, f"c.{sent}", partition=sent % len(PARTITIONS), on_delivery=self._delivered
            )
            sent += 1
            producer.poll(0)

        with repeating(write):
            yield
        assert producer.flush(TIMEOUT) == 0
        assert sum(self.counts()) + len(self.errors) == sent

    def _delivered(self, error, message):
        if error:
            self.errors.append(error)
        else:
            self.acknowledged[message.partition()].append((message.offset(), message.value().decode()))


class Java(Writer):
    @contextmanager
    def writing(self, address, topic, properties):
        # The tool turns retries off, which turns idempotence off.
        properties.write_text(
            "enable.idempotence=true\nretries=2147483647\nrequest.timeout.ms=1500\n"
            "retry.backoff.max.ms=100\nreconnect.backoff.max.ms=100\n"
        )
        options = f"--topic {topic} --throughput 150 --value-prefix 7 --repeating-keys 30"
        command = [KAFKA, "verifiable-producer", "--bootstrap-server", address, *options.split()]
        with running(*command, "--command-config", properties) as process:
            reader = threading.Thread(target=self._follow, args=[process.stdout])
            reader.start()
            yield
            process.terminate()
            reader.join(TIMEOUT)

    def _follow(self, output):
        for event in map(json.loads, output):
            if event["name"] == "producer_send_success":
                self.acknowledged[event["partition"]].append((event["offset"], event["value"]))
            elif event["name"] == "producer_send_error":
                self.errors.append(event)


class Reader:
    """Reads every partition as it grows. A reader that is sent back or ahead reports an error."""

    def __init__(self, address, topic, login=None):
        settings = {"group.id": topic, "enable.auto.commit": False, "auto.offset.reset": "error"}
        impatient = {"socket.timeout.ms": 1500, "fetch.error.backoff.ms": 50, "log_level": 0, **EAGER}
        self.consumer = Consumer({"bootstrap.servers": address, **settings, **impatient, **(login or {})})
        self.consumer.assign([TopicPartition(topic, index, OFFSET_BEGINNING) for index in PARTITIONS])
        self.read = defaultdict(list)

    def poll(self):
        for message in self.consumer.consume(1000, 0.05):
            seen = message.error() or message.value().decode()
            self.read[message.partition()].append((message.offset(), seen))

    def has_read(self, expected):
        self.poll()
        return all(len(self.read[partition]) >= len(records) for partition, records in expected.items())


@contextmanager
def repeating(step):
    done = threading.Event()

    def repeat():
        while not done.wait(0.005):
            step()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def kill(node, meanwhile):
    node.kill()
    meanwhile()
    node.start()


def pause(node, meanwhile):
    node.process.send_signal(signal.SIGSTOP)
    meanwhile()
    node.process.send_signal(signal.SIGCONT)


def wipe(node, meanwhile):
    node.kill()
    node.wipe()
    node.start()
    meanwhile()


def restart(node, meanwhile):
    node.stop()
    meanwhile()
    node.start()


def await_progress(writers, witness):
    """Waits until each writer has had, on every partition, more acknowledgements than could be in flight."""
    marks = [(writer, writer.counts()) for writer in writers]

    def progressed():
        assert [error for writer in writers for error in writer.errors] == []
        return all(
            now > then + 10 for writer, mark in marks for now, then in zip(writer.counts(), mark, strict=True)
        )

    witness.wait_until(progressed, "writes to go on", TIMEOUT)


@pytest.mark.parametrize("fault", [kill, pause, wipe, restart])
def test_no_record_is_lost_doubled_or_reordered(start_cluster, name, tmp_path, millrace, fault):
    if fault is wipe and millrace is None:
        pytest.skip("Kafka does not promise that a voter may lose its disk")
    cluster = start_cluster(SETTINGS)
    topic = ReplicatedTopic(cluster, name, ASSIGNMENT)
    writers, reader = [Librdkafka(), Java()], Reader(cluster.address, name)
    with ExitStack() as load:
        load.enter_context(repeating(reader.poll))
        load.enter_context(writers[0].writing(cluster.address, name))
        load.enter_context(writers[1].writing(cluster.address, name, tmp_path / "producer.properties"))
        for node in cluster.nodes:
            witness = next(other for other in cluster.nodes if other is not node)
            topic.elect_preferred_leaders()
            await_progress(writers, witness)
            fault(node, lambda witness=witness: await_progress(writers, witness))
            cluster.wait_until(cluster.is_complete, "the node to return", TIMEOUT)
            topic.await_in_sync()

    assert [writer.errors for writer in writers] == [[], []]
    acknowledged = {
        partition: sorted(record for writer in writers for record in writer.acknowledged[partition])
        for partition in PARTITIONS
    }
    cluster.wait_until(lambda: reader.has_read(acknowledged), "the reader to reach the end", TIMEOUT)
    reader.consumer.close()
    assert reader.read == acknowledged
    for records in acknowledged.values():
        assert [offset for offset, _ in records] == list(range(len(records)))
    for records in (records for writer in writers for records in writer.acknowledged.values()):
        numbers = [int(value.split(".")[1]) for _, value in sorted(records)]
        assert numbers == sorted(set(numbers))

    def stored(node):
        return b"".join(file.read_bytes() for file in node.files(name, ".log"))

    cluster.wait_until(lambda: len(set(map(stored, cluster.nodes))) == 1, "identical replicas", TIMEOUT)
