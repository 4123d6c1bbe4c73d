"""A topic for a test: made through the admin API, and inspected on disk without the broker's help."""

import struct
from collections import namedtuple

from confluent_kafka.admin import AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource, NewTopic

from clients import CODECS, TIMEOUT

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
