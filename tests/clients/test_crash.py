"""What clients see when the broker is killed."""

import pytest
from confluent_kafka import Producer

from clients import CLIENTS, FRANZ_GO, TIMEOUT, records, run
from topics import Topic


@pytest.fixture(scope="module")
def written_after_the_kill(shared_broker):
    """Each client reads a topic to its end and commits. Then the broker dies, returns, and takes more."""
    topic = Topic(shared_broker, "resumed")
    before, after = records("before"), records("after")
    FRANZ_GO.write(shared_broker, topic.name, before)
    for client in CLIENTS:
        read = client.read(shared_broker, topic.name, f"resumed-{client.name}", len(before))
        assert read == sorted(before), client.name

    shared_broker.kill()
    shared_broker.start()
    FRANZ_GO.write(shared_broker, topic.name, after)
    return sorted(after)


def test_a_group_resumes_from_its_commit(broker, written_after_the_kill, client):
    read = client.read(broker, "resumed", f"resumed-{client.name}", len(written_after_the_kill))
    assert read == written_after_the_kill


def test_an_idempotent_producer_loses_and_repeats_nothing(broker, name):
    topic = Topic(broker, name, partitions=1)
    values = [str(n) for n in range(3000)]
    errors = []
    producer = Producer(
        {
            "bootstrap.servers": broker.address,
            "enable.idempotence": True,
            "batch.num.messages": 1,
            "reconnect.backoff.max.ms": 200,
            "on_delivery": lambda error, _: errors.append(error),
        }
    )
    for value in values:
        producer.produce(topic.name, value)

    assert producer.poll(TIMEOUT) > 0
    broker.kill()
    broker.start()

    assert producer.flush(TIMEOUT) == 0
    assert errors == [None] * len(values)
    assert run("kcat", "-b", broker.address, "-C", "-t", topic.name, "-e", "-q") == values
