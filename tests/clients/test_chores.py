"""`millrace cluster`: a rolling restart, a replaced node, a new broker, a drain and a new disk."""

import re
import signal
from collections import Counter

import pytest
from confluent_kafka.admin import AclBinding, AdminClient, AlterConfigOpType, ConfigEntry, ConfigResource

from clients import TIMEOUT
from commands import MILLRACE, as_json, background, command, get
from harness.broker import AUTHORIZER, Broker
from topics import ReplicatedTopic

SAFE = {"default.replication.factor": 3, "min.insync.replicas": 2, "broker.heartbeat.interval.ms": 200}
LINES = sorted(f"{n}\t{'x' * 10_000}" for n in range(1200))


def fill(at, topic):
    command(f"produce --topic {topic} --reader-property parse.key=true", at, text="\n".join(LINES))


def assert_whole(at, topic):
    read = command(
        f"consume --topic {topic} --from-beginning -e --formatter-property print.key=true", at
    ).stdout
    assert sorted(read.splitlines()) == LINES


def nodes(cluster, column):
    return {node["node"]: node[column] for node in as_json("cluster status", cluster, status=None)["nodes"]}


def assert_settled(cluster):
    status = as_json("cluster status --wait 60", cluster)
    assert (status["moving"], status["throttled"]) == (0, False)


def test_status_paces_a_rolling_restart_and_a_replacement(start_cluster):
    cluster = start_cluster(SAFE)
    command("topic --create --topic t --partitions 6", cluster)
    fill(cluster, "t")
    for node, other in zip(cluster.nodes, [2, 3, 1], strict=True):
        command(f"cluster status {node.id} --wait 60", cluster)
        node.stop()
        refusal = command(f"cluster status {other}", cluster, status=3).stdout
        assert re.search("6 partitions would be under min.insync.replicas.*\n.*no majority", refusal), refusal
        assert f"node {node.id} is down" in as_json("cluster status", cluster, status=3)["reasons"]
        if node.id == 3:
            node.wipe()
        node.start()
        node.wait_until(lambda node=node: get(node.http_address, "/readyz")[0] == 200, "readiness")
        assert all(node.id in it["isr"] for it in as_json("topic --describe", node)["partitions"])
    assert_settled(cluster)
    assert_whole(cluster, "t")
    assert nodes(cluster, "leaders")[3] == 0
    command("cluster rebalance", cluster)
    cluster.wait_until(lambda: nodes(cluster, "leaders") == {1: 2, 2: 2, 3: 2}, "the preferred leaders")
    assert "has no node 9" in command("cluster status 9", cluster, status=1).stderr


def test_a_drain_that_would_go_under_the_minimum_moves_nothing(start_cluster):
    cluster = start_cluster(SAFE)
    ReplicatedTopic(cluster, "loose", [[1, 2]])
    ReplicatedTopic(cluster, "strict", [[1, 2, 3]], {"min.insync.replicas": "3"})
    refusal = command("cluster drain 1 --allow-fewer-replicas", cluster, status=1).stderr
    assert "under min.insync.replicas, such as strict-0" in refusal
    assert (nodes(cluster, "replicas"), nodes(cluster, "state")[1]) == ({1: 2, 2: 2, 3: 1}, "up")


def test_a_login_that_cannot_see_a_topic_gets_no_verdict(tmp_path):
    settings = {**AUTHORIZER, "super.users": "User:nobody", "allow.everyone.if.no.acl.found": "true"}
    with Broker(tmp_path, MILLRACE, settings) as broker:
        broker.start()
        command("produce --topic hidden", broker, text="x\n")
        admin = AdminClient({"bootstrap.servers": broker.address})
        rule = AclBinding("topic", "hidden", "literal", "User:app", "*", "all", "allow")
        admin.create_acls([rule])[rule].result(TIMEOUT)
        for chore in "status 1", "drain 1":
            assert '"hidden": TOPIC_AUTHORIZATION' in command(f"cluster {chore}", broker, status=1).stderr


@pytest.fixture
def grown(start_cluster, tmp_path):
    """Three nodes that hold a topic, and a fourth that has come later."""
    cluster = start_cluster(SAFE)
    command("topic --create --topic t --partitions 4", cluster)
    fill(cluster, "t")
    with Broker(
        tmp_path / "new",
        MILLRACE,
        SAFE | {"controller.quorum.voters": cluster.voters},
        node_id=4,
        is_controller=False,
    ) as new:
        new.start()
        cluster.nodes.append(new)
        cluster.wait_until(cluster.is_complete, "the new broker")
        yield cluster


def test_a_new_broker_gets_its_share_and_is_drained_again(grown):
    plan = as_json("cluster rebalance --dry-run", grown)
    assert 8e6 < plan["bytes"] < 10e6
    assert nodes(grown, "replicas") == {1: 4, 2: 4, 3: 4, 4: 0}

    done = command("cluster rebalance --throttle 1500000", grown)
    assert re.search(r"of \d moves done, .* MB/s, about \d+ s left", done.stderr), done.stderr
    assert_settled(grown)
    grown.wait_until(lambda: nodes(grown, "leaders") == dict.fromkeys([1, 2, 3, 4], 1), "even leaders")
    assert nodes(grown, "replicas") == dict.fromkeys([1, 2, 3, 4], 3)
    assert "nothing to move" in command("cluster rebalance", grown).stdout

    command("cluster drain 4", grown)
    command("topic --create --topic later --partitions 8", grown)
    assert_settled(grown)
    assert (nodes(grown, "replicas")[4], nodes(grown, "state")[4]) == (0, "cordoned")
    assert_whole(grown, "t")
    assert "uncordon 4" in command("cluster rebalance --dry-run", grown).stderr
    command("cluster uncordon 4", grown)
    grown.wait_until(lambda: nodes(grown, "state")[4] == "up", "the cordon to go")


def test_ctrl_c_calls_a_drain_off_and_the_next_command_sees_out_one_that_was_killed(grown):
    with background("cluster drain 1 --throttle 1000", grown) as drain:
        drain.await_line("moves done")
        drain.process.send_signal(signal.SIGINT)
        drain.finish(status=130)
    assert_settled(grown)
    assert nodes(grown, "replicas")[1] > 0

    with background("cluster drain 1 --throttle 1000", grown) as drain:
        drain.await_line("moves done")
    assert as_json("cluster status", grown, status=None)["throttled"]
    command("cluster drain 1 --throttle 0", grown)
    assert_settled(grown)
    assert nodes(grown, "replicas") == {1: 0, 2: 4, 3: 4, 4: 4}
    assert_whole(grown, "t")


def test_a_new_disk_is_filled_and_the_old_one_retired(tmp_path):
    def held():
        return Counter(log.parent.name for log in tmp_path.glob("*/t-?"))

    with Broker(tmp_path, MILLRACE, {"millrace.cores": 2}) as broker:
        broker.start()
        command("topic --create --topic t --partitions 6", broker)
        fill(broker, "t")
        broker.stop()
        with broker.properties.open("a") as properties:
            properties.write(f"log.dirs={broker.data},{tmp_path}/new\n")
        with background("cluster status --wait 60", broker) as status:
            broker.start()
            status.finish()
        command("cluster rebalance --disks", broker)
        assert held() == {"data": 3, "new": 3}

        cordon = ConfigEntry(
            "cordoned.log.dirs", str(broker.data), incremental_operation=AlterConfigOpType.SET
        )
        admin, resource = (
            AdminClient({"bootstrap.servers": broker.address}),
            ConfigResource("broker", "1", incremental_configs=[cordon]),
        )
        admin.incremental_alter_configs([resource])[resource].result(TIMEOUT)
        command("cluster rebalance --disks", broker)
        command("topic --alter --topic t --partitions 8", broker)
        assert held() == {"new": 8}
        broker.stop()
        with broker.properties.open("a") as properties:
            properties.write(f"log.dirs={tmp_path}/new\n")
        broker.start()
        assert_whole(broker, "t")
        assert_settled(broker)
