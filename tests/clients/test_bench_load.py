"""`millrace bench load`. These count records, offsets and ACLs, and judge no speed."""

import json
import time

import confluent_kafka
from confluent_kafka import admin

from clients import TIMEOUT
from commands import as_json, background, command
from harness.broker import AUTHORIZER, Broker


class Load:
    """The loads on one set of topics."""

    def __init__(self, at, name, partitions):
        self.prefix = (
            f"bench load --bootstrap-server {at.address} --topic-prefix {name} --partitions {partitions}"
        )

    def run(self, line, **options):
        return command(f"{self.prefix} {line}", **options)

    def result(self, line):
        return json.loads(self.run(line).stdout)

    def background(self, line):
        return background(f"{self.prefix} {line}", None)


def created(at, name, partitions, settings=""):
    load = Load(at, name, partitions)
    load.run(f"create {settings}")
    return load


def test_what_is_filled_is_drained_and_a_real_consumer_reads_it(broker, name):
    load = created(broker, name, 3)
    load.run("fill --records=50 --record-size=200 --keys=7 --batch-size=1000")
    assert load.result("drain") == {"records": 150}
    assert load.result("await") == {"end_offsets": 150}

    consumer = confluent_kafka.Consumer(
        {"bootstrap.servers": broker.address, "group.id": name, "check.crcs": True}
    )
    consumer.assign([confluent_kafka.TopicPartition(f"{name}.0", 2, 0)])
    records = consumer.consume(50, TIMEOUT)
    consumer.close()
    assert [len(record.value()) for record in records] == [200] * 50
    assert {int.from_bytes(record.key()) for record in records} == set(range(7))


def test_topics_are_created_altered_and_deleted(broker, name):
    load = created(broker, name, 2, "segment.ms=5000")
    load.run("alter retention.ms=7000")
    configs = as_json(f"topic --describe --topic {name}.0", broker)["configs"]
    assert {row["config"]: row["value"] for row in configs} == {"segment.ms": "5000", "retention.ms": "7000"}

    assert (
        "has 2 partitions, but --partitions gives it 3" in Load(broker, name, 3).run("drain", status=1).stderr
    )
    load.run("delete")
    assert "UNKNOWN_TOPIC_OR_PARTITION" in load.run("drain", status=1).stderr


def test_pace_reports_each_window_and_has_written_every_record_in_it(broker, name):
    load = created(broker, name, 2)
    with load.background("pace --rate=200 --record-size=16") as pace:
        pace.await_line("writing")
        now = time.time()
        time.sleep(1)
        pace.process.stdin.write(f"{now + 0.25} {now + 0.75}\n0 {now + 3600}\n")
        half_second, whole = map(json.loads, pace.finish().splitlines())
    assert abs(half_second["records"] - 100) <= 1
    assert 0 < whole["p50_ms"] <= whole["p99_ms"] <= whole["max_ms"]
    assert load.result("drain") == {"records": whole["records"]}

    assert "is not a window" in load.run("pace --rate=200 --record-size=16", text="soon\n", status=1).stderr


def test_every_group_commits_every_partition(broker, name):
    created(broker, name, 3).run("commit --groups=35 --rounds=4")
    for group in ["committer-0", "committer-34"]:
        offsets = as_json(f"group --describe --group {group}", broker)["offsets"]
        assert [row["current_offset"] for row in offsets if row["topic"] == f"{name}.0"] == [3] * 3


def test_members_settle_on_even_shares(broker, name):
    result = created(broker, name, 8).result(f"rebalance --group={name} --members=4")
    assert result["seconds"] > 0
    members = as_json(f"group --describe --members --group {name}", broker)["members"]
    assert [len(member["assignment"]) for member in members] == [2] * 4


def test_transactions_end_as_asked_also_for_producers_that_start_again(broker, name):
    load = created(broker, name, 3)
    load.run("transact --producers=4 --rounds=5 --abort-every=2")
    load.run("transact --producers=4 --rounds=5")
    committed = {"records": 4 * (3 + 5) * 3}
    broker.wait_until(
        lambda: load.result("drain --isolation-level=read_committed") == committed, "the last markers"
    )
    assert load.result("await") == {"end_offsets": 2 * 4 * (5 + 5) * 3}


def test_granted_acls_keep_the_topics_open_to_their_principal(millrace, tmp_path):
    settings = {**AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}
    with Broker(tmp_path / "broker", millrace, settings) as broker:
        broker.start()
        load = created(broker, "guarded", 1)
        load.run("grant --others=1100")
        load.run("fill --records=1 --record-size=1")

        client = admin.AdminClient({"bootstrap.servers": broker.address})
        every_acl = admin.AclBindingFilter(
            admin.ResourceType.ANY,
            None,
            admin.ResourcePatternType.ANY,
            None,
            None,
            admin.AclOperation.ANY,
            admin.AclPermissionType.ANY,
        )
        broker.wait_until(lambda: len(client.describe_acls(every_acl).result(TIMEOUT)) == 1101, "every ACL")


def test_await_outlasts_a_brokers_start(millrace, tmp_path):
    with Broker(tmp_path / "broker", millrace, {}) as broker:
        broker.start()
        load = created(broker, "kept", 2)
        load.run("fill --records=3 --record-size=1")
        broker.stop()
        with load.background("await") as waiting:
            broker.spawn()
            assert json.loads(waiting.finish()) == {"end_offsets": 6}


def test_writes_follow_their_leaders_through_a_crash_and_settle_gives_them_back(start_cluster):
    cluster = start_cluster()
    load = created(cluster, "moving", 3)
    victim = cluster.nodes[0]
    with load.background("failover") as writers:
        writers.await_line("writing")
        victim.kill()
        result = json.loads(writers.finish())
    assert result["failed"] == 0
    assert result["acknowledged"] >= 2 * 3

    victim.start()
    load.run("settle")
    partitions = as_json("topic --describe --topic moving.0", cluster)["partitions"]
    assert [(row["leader"], len(row["isr"])) for row in partitions] == [
        (row["replicas"][0], 3) for row in partitions
    ]
