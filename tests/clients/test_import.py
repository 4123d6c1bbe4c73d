"""`millrace import`, from a real Apache Kafka on which the importer may only read."""

import json
import signal
import socket
import struct
import time
from contextlib import closing
from pathlib import Path

import pytest
from confluent_kafka import Consumer, KafkaError, Producer, TopicCollection, TopicPartition
from confluent_kafka.admin import AclBinding, AdminClient, NewTopic

from clients import CLIENTS, CODECS, TIMEOUT, run
from commands import as_json, background, command
from harness.broker import AUTHORIZER, HOST, Broker, Ports, free_ports

PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"
READING = {"topic": ["read", "describe_configs"], "group": ["describe"]}
DAY_MS = 86_400_000


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    home, (*ports, guarded) = tmp_path_factory.mktemp("kafka"), free_ports(4)
    listeners = f"PLAINTEXT://{HOST}:{ports[0]},SASL_PLAINTEXT://{HOST}:{guarded}"
    settings = {
        **AUTHORIZER,
        "super.users": "User:ANONYMOUS",
        "listeners": f"{listeners},CONTROLLER://{HOST}:{ports[1]}",
        "advertised.listeners": listeners,
        "listener.security.protocol.map": "SASL_PLAINTEXT:SASL_PLAINTEXT,"
        "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
        "sasl.enabled.mechanisms": "PLAIN",
        "listener.name.sasl_plaintext.plain.sasl.jaas.config": f"{PLAIN} user_reader=secret user_x=secret;",
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        "log.cleaner.backoff.ms": 100,
        "log.cleaner.dedupe.buffer.size": 1 << 21,
        "log.retention.hours": 1000,
    }
    login = f'sasl.mechanism=PLAIN\nsasl.jaas.config={PLAIN} username="reader" password="secret";'
    (home / "reader").write_text(f"security.protocol=SASL_PLAINTEXT\n{login}")
    with Broker(home, None, settings, ports=Ports(*ports)) as kafka:
        kafka.start()
        kafka.admin = AdminClient({"bootstrap.servers": kafka.address})
        kafka.source = f"--source {HOST}:{guarded} --source-config {home}/reader"
        rights = [(kind, right) for kind, rights in READING.items() for right in rights]
        settle(
            kafka.admin.create_acls(
                [
                    AclBinding(kind, "*", "literal", "User:reader", "*", right, "allow")
                    for kind, right in rights
                ]
            )
        )
        yield kafka


def settle(futures):
    return [future.result(TIMEOUT) for future in futures.values()]


def create(kafka, topic, partitions=1, **config):
    config = {key.replace("_", "."): value for key, value in config.items()}
    settle(kafka.admin.create_topics([NewTopic(topic, partitions, config=config)]))


def write(producer, topic, records, **options):
    for key, value in records:
        producer.produce(topic, value, key, **options)
    assert producer.flush(TIMEOUT) == 0


def producer_of(broker, **settings):
    return Producer({"bootstrap.servers": broker.address, "enable.idempotence": True, **settings})


def numbered(label, count):
    return [(f"{label}-{n}", f"value {n} " * 20) for n in range(count)]


def dump(broker, topic):
    """Every record, with its partition, offset, time and headers, as another client reads it."""
    lines = run(
        "kcat", "-b", broker.address, "-C", "-t", topic, "-e", "-q", "-J", "-X", "fetch.wait.max.ms=10"
    )
    return sorted(
        (it | {"broker": 0} for it in map(json.loads, lines)), key=lambda it: (it["partition"], it["offset"])
    )


def bounds(broker, topic):
    partitions = as_json(f"topic --describe --topic {topic}", broker)["partitions"]
    return [(it["start_offset"], it["end_offset"]) for it in partitions]


def reader(broker, group, topic):
    settings = {"group.id": group, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": broker.address, **settings})
    consumer.subscribe([topic])
    return consumer


def make_history(kafka):
    """Topics with every codec and old times, a deleted start, compaction's gaps, and aborts."""
    create(kafka, "plain", 3, segment_ms=str(DAY_MS), max_message_bytes="3000000")
    for age, codec in enumerate(CODECS):
        timestamp = int(time.time() * 1000) - (30 - age) * DAY_MS
        producer = producer_of(kafka, **{"compression.type": codec, "message.max.bytes": 3_000_000})
        write(
            producer,
            "plain",
            numbered(codec, 200),
            timestamp=timestamp,
            headers={"codec": codec, "empty": None},
        )
    write(producer_of(kafka, **{"message.max.bytes": 3_000_000}), "plain", [("large", "x" * 2_000_000)])
    settle(kafka.admin.delete_records([TopicPartition("plain", 0, 100), TopicPartition("plain", 1, 3)]))
    create(kafka, "emptied", message_timestamp_type="LogAppendTime")
    write(producer, "emptied", numbered("gone", 10))
    settle(kafka.admin.delete_records([TopicPartition("emptied", 0, 10)]))

    create(kafka, "compacted", cleanup_policy="compact", segment_ms="1", min_cleanable_dirty_ratio="0.0")
    write(producer, "compacted", [*numbered("kept", 5), ("kept-1", None)])

    def has_gaps():
        write(producer, "compacted", numbered("key", 20))
        return len(dump(kafka, "compacted")) < bounds(kafka, "compacted")[0][1] - 40

    kafka.wait_until(has_gaps, "compaction")
    # Or it could compact the source further between the import and the comparison.
    command("topic --alter --topic compacted --config min.compaction.lag.ms=3600000", kafka)

    create(kafka, "transactions")
    producer = producer_of(kafka, **{"transactional.id": "writer"})
    producer.init_transactions(TIMEOUT)
    for turn, end in enumerate(
        [producer.abort_transaction, producer.commit_transaction] * 2 + [producer.abort_transaction]
    ):
        producer.begin_transaction()
        write(producer, "transactions", numbered(f"turn-{turn}", 5))
        end(TIMEOUT)
    return ["plain", "emptied", "compacted", "transactions"]


def test_a_cluster_is_copied_exactly_through_interruptions_and_its_consumers_carry_on(kafka, start_cluster):
    topics, cluster = make_history(kafka), start_cluster({"min.insync.replicas": 2})
    consumer = reader(kafka, "shop", "transactions")
    read = [consumer.poll(TIMEOUT) for _ in range(7)]
    consumer.commit(read[-1], asynchronous=False)
    line = f"import {kafka.source} --replication-factor 3 --still-for 1 --topic {' --topic '.join(topics)}"

    with background(line, cluster) as first:
        first.await_line("caught up")
        first.process.send_signal(signal.SIGINT)
        first.finish(status=130)
    assert "being imported" in command("produce --topic plain", cluster, text="early\n", status=1).stderr

    with background(f"{line} --json", cluster) as second:
        second.await_line("caught up")
        cluster.nodes[0].kill()
        write(producer_of(kafka), "plain", numbered("later", 300))
        print(file=second.process.stdin, flush=True)
        second.await_line('the group "shop" still has members')
        cluster.nodes[0].start()
        consumer.close()
        summary = json.loads(second.finish())
    assert (summary["topics"], summary["partitions"], summary["groups"]) == (4, 6, 1)
    assert summary["records_copied"] <= 300 < summary["records_verified"]

    for node in cluster.nodes:
        node.kill()
    cluster.start()
    command("cluster status --wait 60", cluster)
    for topic in topics:
        assert bounds(cluster, topic) == bounds(kafka, topic)
        assert dump(cluster, topic) == dump(kafka, topic)
    assert [it["offset"] for it in dump(cluster, "transactions")] == [*range(6, 11), *range(18, 23)]
    settings = {
        it["config"]: it["value"] for it in as_json("topic --describe --topic plain", cluster)["configs"]
    }
    assert settings == {
        "segment.ms": str(DAY_MS),
        "max.message.bytes": "3000000",
        "retention.ms": str(1000 * 3_600_000),
    }

    # The new producer gets an id that the source had given out too, and the commit had Kafka's epoch.
    write(producer_of(cluster), "transactions", numbered("new", 1))
    consumer = reader(cluster, "shop", "transactions")
    assert [consumer.poll(TIMEOUT).offset() for _ in range(4)] == [20, 21, 22, 30]
    consumer.close()
    for client in CLIENTS:
        keys = [it.split("\t")[0] for it in client.read(cluster.nodes[0], "transactions", client.name, 11)]
        assert keys == ["new-0"] + [f"turn-{turn}-{n}" for turn in (1, 3) for n in range(5)], client.name
    assert "cut over already" in command(line, cluster, status=1).stderr


def test_other_data_is_refused_before_anything_is_made_and_an_empty_topic_is_taken(kafka, broker):
    for topic in "first", "taken", "vacant":
        create(kafka, topic, 2)
        write(producer_of(kafka), topic, numbered(topic, 10))
    command("produce --topic taken", broker, text="ours\n")
    refusal = command(f"import {kafka.source} --topic first --topic taken", broker, status=1).stderr
    assert "taken holds other data" in refusal
    assert "first" not in [it["topic"] for it in as_json("topic", broker)["topics"]]

    command("topic --create --topic vacant --partitions 1", broker)
    command(f"import {kafka.source} --topic vacant --cut-over --still-for 0", broker)
    assert dump(broker, "vacant") == dump(kafka, "vacant")
    assert "is not Millrace" in command(f"import --source {broker.address}", kafka, status=1).stderr
    assert "same cluster" in command(f"import --source {broker.address}", broker, status=1).stderr


def test_a_copy_that_differs_is_found_and_never_opened(kafka, broker):
    create(kafka, "forged")
    for record in numbered("real", 3):
        write(producer_of(kafka), "forged", [record])
    command("produce --topic forged", broker, text="not from there\n")
    [described] = settle(kafka.admin.describe_topics(TopicCollection(["forged"])))
    topic_id = str(described.topic_id).replace("+", "-").replace("/", "_")
    stamp = f"{kafka.admin.list_topics(timeout=TIMEOUT).cluster_id}/{topic_id}"
    command(f"topic --alter --topic forged --config millrace.import.source={stamp}", broker)
    refusal = command(
        f"import {kafka.source} --topic forged --cut-over --still-for 0", broker, status=1
    ).stderr
    assert "forged-0 differs from the source at offset 0" in refusal
    errors = []
    write(
        producer_of(broker, **{"enable.idempotence": False}),
        "forged",
        [("k", "v")],
        on_delivery=lambda error, _: errors.append(error.code()),
    )
    assert errors == [KafkaError.POLICY_VIOLATION]


def test_a_login_that_sees_nothing_is_no_success(kafka, broker, tmp_path):
    create(kafka, "hidden")
    flags, file = kafka.source.rsplit(" ", 1)
    (tmp_path / "x").write_text(Path(file).read_text().replace("reader", "x"))
    refusal = command(f"import {flags} {tmp_path}/x --cut-over", broker, status=1).stderr
    assert "no groups, or none that this user may" in refusal
    assert "no topics, or none that this user may" in refusal
    refusal = command(f"import {kafka.source} --topic hidden --group absent", broker, status=1).stderr
    assert 'no group "absent"' in refusal
    assert "hidden" not in command("topic", broker).stdout


def test_early_clients_of_the_target_cost_neither_an_offset_nor_a_commit(kafka, broker):
    create(kafka, "early")
    write(producer_of(kafka), "early", numbered("early", 10))
    command("consume --topic early --group hasty --from-beginning --max-messages 4", kafka)
    with background(f"import {kafka.source} --topic early --still-for 0", broker) as importer:
        importer.await_line("caught up")
        producer = producer_of(broker, **{"transactional.id": "hasty"})
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        write(producer, "early", [("k", "refused")])
        producer.abort_transaction(TIMEOUT)

        command("group --delete --group hasty", broker)
        command("produce --topic other", broker, text="x\n")
        with closing(reader(broker, "hasty", "other")) as member:
            assert member.poll(TIMEOUT).value() == b"x"
            print(file=importer.process.stdin, flush=True)
            importer.await_line('waits: the group "hasty" has members on the target')
        importer.finish()
    assert bounds(broker, "early") == [(0, 10)]
    assert [it["lag"] for it in as_json("group --describe --group hasty", broker)["offsets"]] == [6]


@pytest.fixture
def source(tmp_path, millrace):
    """A Millrace of the test's own, with defaults that are stricter than the target's in some ways."""
    settings = {
        "millrace.cores": 1,
        "offsets.topic.num.partitions": 1,
        "transaction.state.log.num.partitions": 1,
        "min.insync.replicas": 2,
        "log.flush.interval.messages": 5,
        "log.flush.interval.ms": 700,
        "log.message.timestamp.after.max.ms": DAY_MS,
        "unclean.leader.election.enable": "true",
        "cluster.id": "c291cmNlLW9mLWltcG9ydA",
    }
    with Broker(tmp_path, millrace, settings) as source:
        source.start()
        source.admin = AdminClient({"bootstrap.servers": source.address})
        source.source = f"--source {source.address}"
        yield source


def table(broker, topic):
    latest = {it["key"]: it["payload"] for it in dump(broker, topic)}
    return {key: value for key, value in latest.items() if value is not None}


@pytest.mark.parametrize("pause", ["restart", "suspension"])
def test_what_the_cleaner_takes_during_a_pause_is_harmless_or_refused(kafka, broker, pause):
    topics = deleting, replacing = f"deleting-{pause}", f"replacing-{pause}"
    producer = producer_of(kafka, **{"transactional.id": pause})
    producer.init_transactions(TIMEOUT)

    def transact(topic, records, end=producer.commit_transaction):
        producer.begin_transaction()
        write(producer, topic, records)
        end(TIMEOUT)

    for topic in topics:
        eager = {"segment_ms": "1", "min_cleanable_dirty_ratio": "0.0", "delete_retention_ms": "1"}
        create(kafka, topic, cleanup_policy="compact", **eager)
        transact(topic, [("alice", "secret"), ("bob", "1")])
    lines = {topic: f"import {kafka.source} --topic {topic} --still-for 0" for topic in topics}
    with background(lines[deleting], broker) as wrong, background(lines[replacing], broker) as right:
        for importer in wrong, right:
            importer.await_line("caught up")
            importer.process.send_signal(signal.SIGKILL if pause == "restart" else signal.SIGSTOP)
        # A fetch that was waiting may bring these, and no more.
        for topic in topics:
            transact(topic, [("bob", "2")])
        transact(deleting, [("alice", None)])
        transact(replacing, [("alice", "aborted")], producer.abort_transaction)
        transact(replacing, [("alice", "replaced")])
        transact(replacing, [("alice", "newest")])
        plain = producer_of(kafka)

        def is_cleaned():
            for topic in topics:
                write(plain, topic, [("bob", "3")])
            alices = [[it["payload"] for it in dump(kafka, t) if it["key"] == "alice"] for t in topics]
            return alices == [[], ["newest"]]

        kafka.wait_until(is_cleaned, "the tombstone to go")
        if pause == "restart":
            refusal = command(f"{lines[deleting]} --cut-over", broker, status=1).stderr
            assert "dropped its tombstone" in refusal
            command(f"{lines[replacing]} --cut-over", broker)
        else:
            for importer in wrong, right:
                print(file=importer.process.stdin, flush=True)
                importer.process.send_signal(signal.SIGCONT)
            wrong.await_line("dropped its tombstone")
            wrong.finish(status=1)
            right.finish()
    assert table(broker, replacing) == {"alice": "newest", "bob": "3"}


def join(broker, group, protocol_type):
    """Becomes a member as Connect's workers do, by version 0 of JoinGroup. It lasts for ten minutes."""

    def string(text):
        return struct.pack(">h", len(text)) + text.encode()

    request = struct.pack(">hhi", 11, 0, 0) + string("worker") + string(group) + struct.pack(">i", 600_000)
    request += string("") + string(protocol_type) + struct.pack(">i", 1) + string("default") + bytes(4)
    host, port = broker.address.split(":")
    with socket.create_connection((host, int(port)), TIMEOUT) as link:
        link.sendall(struct.pack(">i", len(request)) + request)
        return link.makefile("rb").read(10)[8:] == bytes(2)


def test_the_cut_over_waits_for_every_client_that_may_use_the_topics(source, broker):
    for topic in "moving", "staying":
        create(source, topic)
        write(producer_of(source), topic, numbered(topic, 3))
    silent, elsewhere = reader(source, "silent", "moving"), reader(source, "elsewhere", "staying")
    assert silent.poll(TIMEOUT)
    assert elsewhere.poll(TIMEOUT)
    source.wait_until(lambda: join(source, "workers", "connect"), "the worker to join")
    producer = producer_of(source, **{"transactional.id": "processor"})
    producer.init_transactions(TIMEOUT)
    producer.begin_transaction()
    assigned = Consumer({"bootstrap.servers": source.address, "group.id": "transacting"})
    position = [TopicPartition("moving", 0, 2)]
    producer.send_offsets_to_transaction(position, assigned.consumer_group_metadata(), TIMEOUT)

    line = f"import {source.source} --topic moving --cut-over --still-for 0"
    with background(line, broker) as importer:
        importer.await_line('the group "silent" still has members')
        silent.close()
        importer.await_line('a transaction is open that commits for the group "transacting"')
        producer.commit_transaction(TIMEOUT)
        importer.await_line('the group "workers" still has members')
    warnings = command(f"{line} --ignore-group workers", broker).stderr
    elsewhere.close()
    assigned.close()
    assert [it["lag"] for it in as_json("group --describe --group transacting", broker)["offsets"]] == [1]

    configs = as_json("topic --describe --topic moving", broker)["configs"]
    assert {it["config"]: it["value"] for it in configs} == {
        "min.insync.replicas": "2",
        "flush.messages": "5",
        "flush.ms": "700",
        "message.timestamp.after.max.ms": str(DAY_MS),
    }
    assert "keep the target's unclean.leader.election.enable=false" in warnings
