"""A topic for a test: made through the admin API, and inspected on disk without the broker's help."""

import struct
from collections import namedtuple

from confluent_kafka import ElectionType, KafkaException
from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from clients import CODECS, EAGER, TIMEOUT

Batch = namedtuple("Batch", "codec records")
# Of a batch's header: the length of what follows that field, the attributes, and the record count.
HEADER = struct.Struct(">8x i 9x h 34x i")


class Topic:
    def __init__(self, broker, name, partitions=3, config=None):
        self.broker = broker
        self.name = name
        admin = self._admin()
        admin.create_topics([NewTopic(name, partitions, config=config or {})])[name].result(TIMEOUT)
        broker.wait_until(lambda: len(broker.files(name, ".log")) == partitions, f"the logs of {name}")

    def set(self, key, value):
        """Changes a setting, and waits until the broker reports the new value."""
        admin = self._admin()
        entry = ConfigEntry(key, value, incremental_operation=AlterConfigOpType.SET)
        resource = ConfigResource("topic", self.name, incremental_configs=[entry])
        admin.incremental_alter_configs([resource])[resource].result(TIMEOUT)
        self.broker.wait_until(
            lambda: admin.describe_configs([resource])[resource].result(TIMEOUT)[key].value == value, key
        )

    def batches(self):
        found = []
        for file in self.broker.files(self.name, ".log"):
            log, position = file.read_bytes(), 0
            while position < len(log):
                length, attributes, count = HEADER.unpack_from(log, position)
                found.append(Batch(CODECS[attributes & 7], count))
                position += 12 + length
        return found

    def _admin(self):
        return AdminClient({"bootstrap.servers": self.broker.address})


class ReplicatedTopic:
    """A topic of a cluster, with a partition for each list of brokers."""

    def __init__(self, cluster, name, assignment, config=None):
        self.cluster = cluster
        self.name = name
        self._admin = AdminClient({"bootstrap.servers": cluster.address, "log_level": 0, **EAGER})
        topic = NewTopic(name, len(assignment), replica_assignment=assignment, config=config or {})
        self._admin.create_topics([topic])[name].result(TIMEOUT)
        self.await_in_sync()

    def partitions(self):
        """What some broker says of each partition. Empty if the one that was asked did not answer."""
        try:
            topic = self._admin.list_topics(timeout=1).topics.get(self.name)
        except KafkaException:
            return []
        return [partition for _, partition in sorted(topic.partitions.items())] if topic else []

    def await_in_sync(self):
        def in_sync():
            partitions = self.partitions()
            return partitions and all(sorted(each.isrs) == sorted(each.replicas) for each in partitions)

        self.cluster.wait_until(in_sync, f"every replica of {self.name} to be in sync", TIMEOUT)

    def elect_preferred_leaders(self):
        def preferred():
            self._admin.elect_leaders(ElectionType.PREFERRED).result(TIMEOUT)
            partitions = self.partitions()
            return partitions and all(each.leader == each.replicas[0] for each in partitions)

        self.cluster.wait_until(preferred, "the preferred leaders", TIMEOUT)
