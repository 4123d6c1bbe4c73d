"""Apache Kafka's acls tool, and what a real client makes of its rules."""

import re

from confluent_kafka import KafkaError, Producer

from clients import TIMEOUT, run
from harness.broker import AUTHORIZER, KAFKA, Broker


def write(broker, topic):
    """The code of the error that an idempotent producer reports, if any."""
    errors = []
    producer = Producer({"bootstrap.servers": broker.address, "enable.idempotence": True})
    producer.produce(topic, b"value", on_delivery=lambda error, _: errors.append(error and error.code()))
    producer.flush(TIMEOUT)
    [error] = errors
    return error


def test_the_acls_tool_grants_revokes_and_lists(millrace, tmp_path):
    with Broker(tmp_path, millrace, {**AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}) as broker:
        broker.start()

        def acls(arguments):
            return "\n".join(run(KAFKA, "acls", "--bootstrap-server", broker.address, *arguments.split()))

        orders = "--allow-principal User:ANONYMOUS --topic orders- --resource-pattern-type prefixed"
        acls(f"--add {orders} --producer")
        assert write(broker, "orders-eu") is None

        acls(f"--remove --force {orders} --operation Write")
        assert write(broker, "orders-eu") == KafkaError.TOPIC_AUTHORIZATION_FAILED

        listed = acls("--list --topic orders-eu --resource-pattern-type match")
        assert "name=orders-, patternType=PREFIXED" in listed
        assert sorted(re.findall(r"operation=(\w+), permissionType=ALLOW", listed)) == ["CREATE", "DESCRIBE"]
