"""Transactions with librdkafka, which speaks the old protocol, and with Java's tools, which speak the new."""

from threading import Thread

import pytest
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from clients import EAGER, FRANZ_GO, TIMEOUT, records, run
from harness.broker import KAFKA
from topics import ReplicatedTopic, Topic


def transactional(broker, name):
    producer = Producer({"bootstrap.servers": broker.address, "transactional.id": name, **EAGER})
    producer.init_transactions(TIMEOUT)
    return producer


def write(producer, topic, values):
    producer.begin_transaction()
    for value in values:
        producer.produce(topic, value, key=value)
    assert producer.flush(TIMEOUT) == 0


def consumer_of(broker, topic):
    settings = {"group.id": topic, "enable.auto.commit": False, "auto.offset.reset": "earliest"}
    consumer = Consumer({"bootstrap.servers": broker.address, **settings, **EAGER})
    consumer.subscribe([topic])
    return consumer


def tool(broker, command_line):
    name, *arguments = command_line.split()
    return run(KAFKA, name, "--bootstrap-server", broker.address, *arguments)


def test_librdkafka_sends_offsets_after_its_groups_coordinator_has_left(start_cluster, name, millrace):
    if millrace is None:
        pytest.skip("Kafka leaves the producer waiting")
    cluster = start_cluster({"transaction.state.log.num.partitions": 1})
    ReplicatedTopic(cluster, name, [[1, 2, 3]])
    producer = transactional(cluster, name)
    admin = AdminClient({"bootstrap.servers": cluster.address, "log_level": 0})

    def commit(group):
        metadata = Consumer({"group.id": group, "log_level": 0}).consumer_group_metadata()
        producer.begin_transaction()
        producer.send_offsets_to_transaction([TopicPartition(name, 0, 1)], metadata, TIMEOUT)
        producer.commit_transaction(TIMEOUT)

    def coordinator(group):
        return admin.describe_consumer_groups([group])[group].result(TIMEOUT).coordinator.id

    # If the transaction's coordinator moved too, the new connection to it might free the producer.
    commit(name)
    staying = (
        producer.list_topics("__transaction_state", TIMEOUT)
        .topics["__transaction_state"]
        .partitions[0]
        .leader
    )
    group = next(group for group in "abc" if coordinator(group) != staying)
    commit(group)
    cluster.nodes[coordinator(group) - 1].stop()
    cluster.nodes[staying - 1].wait_until(
        lambda: len(producer.list_topics(timeout=TIMEOUT).brokers) == 2, "the producer to forget the broker"
    )
    committed = []
    thread = Thread(target=lambda: committed.append(commit(group)), daemon=True)
    thread.start()
    thread.join(TIMEOUT)
    assert committed


def test_librdkafka_copies_a_topic_exactly_once_through_aborts(broker, name):
    source, sink = (Topic(broker, f"{name}-{end}").name for end in ("in", "out"))
    FRANZ_GO.write(broker, source, records(name, 30))
    producer, consumer = transactional(broker, name), consumer_of(broker, source)
    copied = []
    for _ in range(3):
        values = [message.key().decode() for message in consumer.consume(10, TIMEOUT)]
        for end in (producer.abort_transaction, producer.commit_transaction):
            write(producer, sink, values)
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata(), TIMEOUT)
            end(TIMEOUT)
        copied += values

    committed = consumer.committed([TopicPartition(source, index) for index in range(3)], TIMEOUT)
    assert sum(each.offset for each in committed) == 30
    reader = consumer_of(broker, sink)
    assert sorted(message.value().decode() for message in reader.consume(30, TIMEOUT)) == sorted(copied)
    options = f"--topic {sink} --from-beginning --max-messages 30 --isolation-level read_committed"
    assert sorted(tool(broker, f"console-consumer {options}")) == sorted(copied)
    consumer.close()
    reader.close()


def test_librdkafka_is_fenced_by_its_successor(broker, topic):
    zombie = transactional(broker, topic.name)
    write(zombie, topic.name, ["zombie"])
    transactional(broker, topic.name)
    with pytest.raises(KafkaException) as refusal:
        zombie.commit_transaction(TIMEOUT)
    assert refusal.value.args[0].code() == KafkaError._FENCED


def test_java_commits_in_the_new_protocol(broker, topic):
    options = "--num-records 300 --record-size 10 --throughput 300 --transaction-duration-ms 50"
    tool(broker, f"producer-perf-test --topic {topic.name} {options} --transactional-id {topic.name}")
    header, row = (
        line.split() for line in tool(broker, f"transactions describe --transactional-id {topic.name}")
    )
    described = dict(zip(header, row, strict=False))
    assert described["TransactionState"] == "CompleteCommit"
    assert int(described["ProducerEpoch"]) > 0
    reader = consumer_of(broker, topic.name)
    assert len(reader.consume(300, TIMEOUT)) == 300
    reader.close()


def test_kafka_transactions_finds_an_open_one_and_aborts_it(broker, name):
    Topic(broker, name, partitions=1)
    producer = transactional(broker, name)
    write(producer, name, ["open"])
    assert any(line.split()[::3] == [name, "Ongoing"] for line in tool(broker, "transactions list"))
    partition = f"--topic {name} --partition 0"
    assert tool(broker, f"transactions describe-producers {partition}")[1].split()[-1] == "0"
    hanging = tool(broker, f"transactions find-hanging {partition} --max-transaction-timeout 0")
    assert len(hanging) == 1, "its coordinator knows it, so there is only the heading"

    tool(broker, f"transactions abort {partition} --start-offset 0")
    assert tool(broker, f"transactions describe-producers {partition}")[1].split()[-1] == "None"


@pytest.mark.parametrize("is_transactional", [False, True])
def test_librdkafka_outlives_a_topic_that_is_made_again(broker, name: str, is_transactional: bool) -> None:
    settings = {"bootstrap.servers": broker.address, "enable.idempotence": True, **EAGER}
    producer = transactional(broker, name) if is_transactional else Producer(settings)
    admin, outcomes = AdminClient({"bootstrap.servers": broker.address}), []
    for _ in range(2):
        Topic(broker, name, partitions=1)
        if is_transactional:
            producer.begin_transaction()
        for value in "abc":
            producer.produce(
                name, value, on_delivery=lambda error, sent: outcomes.append(error or sent.offset())
            )
            assert producer.flush(TIMEOUT) == 0
        if is_transactional:
            producer.commit_transaction(TIMEOUT)
        admin.delete_topics([name])[name].result(TIMEOUT)
    assert [type(outcome) for outcome in outcomes] == [int] * 6, outcomes
