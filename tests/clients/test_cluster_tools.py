"""Apache Kafka's own command-line tools, as the operator of a cluster uses them."""

import json
import re

import pytest

from clients import FRANZ_GO, TIMEOUT, run
from harness.broker import KAFKA, Broker
from topics import ReplicatedTopic


@pytest.fixture
def cluster(start_cluster):
    return start_cluster()


@pytest.fixture
def tool(cluster):
    def run_tool(command_line):
        return "\n".join(
            run(KAFKA, *command_line.replace("@", f"--bootstrap-server {cluster.address}").split())
        )

    return run_tool


def roles(table):
    """The role of each node in the table of `describe --replication`."""
    rows = [line.split() for line in table.splitlines()[1:]]
    return {int(row[0]): "Voter" if row[-1] in ("Leader", "Follower") else row[-1] for row in rows}


def test_metadata_quorum_and_cluster_describe(tool):
    status = dict(re.findall(r"^(\w+):\s+(.*)$", tool("metadata-quorum @ describe --status"), re.MULTILINE))
    assert sorted(voter["id"] for voter in json.loads(status["CurrentVoters"])) == [1, 2, 3]
    assert status["LeaderId"] in ("1", "2", "3")
    assert tool("cluster cluster-id @") == f"Cluster ID: {status['ClusterId']}"


def test_features(tool):
    # The tool has names only for Kafka's own levels.
    described = tool("features @ describe")
    assert re.search(r"Feature: metadata.version\s.*FinalizedVersionLevel: (UNKNOWN )?[1-9]", described), (
        described
    )


@pytest.mark.skipif("config.option.kafka", reason="Kafka changes only a quorum that was formatted for it")
def test_a_node_joins_the_quorum_and_is_retired(cluster, tool, millrace, tmp_path):
    controllers = re.sub(r"\d+@", "", cluster.voters)
    settings = {"controller.quorum.voters": "", "controller.quorum.bootstrap.servers": controllers}
    with Broker(tmp_path / "new", millrace, settings, node_id=4) as node:
        node.start()
        tool(f"metadata-quorum @ --command-config {node.properties} add-controller")
        assert roles(tool("metadata-quorum @ describe --replication")) == dict.fromkeys([1, 2, 3, 4], "Voter")

        [directory] = re.findall(r"directory.id=(.*)", (node.data / "meta.properties").read_text())
        tool(f"metadata-quorum @ remove-controller --controller-id 4 --controller-directory-id={directory}")
        node.stop()

    assert "no longer registered" in tool("cluster unregister @ --id 4")
    endpoints = tool("cluster list-endpoints @ --include-fenced-brokers").splitlines()[1:]
    assert sorted(line.split()[0] for line in endpoints) == ["1", "2", "3"]
    members = roles(tool("metadata-quorum @ describe --replication"))
    assert sorted(node for node, role in members.items() if role == "Voter") == [1, 2, 3]


def test_reassign_partitions_and_leader_election(cluster, tool, name, tmp_path):
    topic, plan = ReplicatedTopic(cluster, name, [[1]]), tmp_path / "plan.json"
    lines = [f"{n}\t{'x' * 10_000}" for n in range(500)]
    FRANZ_GO.write(cluster.nodes[0], name, lines)
    partitions = [{"topic": name, "partition": 0, "replicas": [2, 1]}]
    plan.write_text(json.dumps({"version": 1, "partitions": partitions}))
    reassign = f"reassign-partitions @ --reassignment-json-file {plan}"

    assert "Successfully started" in tool(f"{reassign} --execute --throttle 1000")
    assert f"{name}-0: replicas: 2,1. adding: 2." in tool("reassign-partitions @ --list")
    assert "Successfully cancelled" in tool(f"{reassign} --cancel")
    cluster.wait_until(lambda: [each.replicas for each in topic.partitions()] == [[1]], "the cancel", TIMEOUT)

    tool(f"{reassign} --execute --throttle 50000000")
    cluster.wait_until(lambda: [len(each.isrs) for each in topic.partitions()] == [2], "the move", TIMEOUT)
    verified = tool(f"{reassign} --verify")
    assert f"{name}-0 is completed" in verified
    assert f"Clearing topic-level throttles on topic {name}" in verified

    elected = tool("leader-election @ --election-type preferred --all-topic-partitions")
    assert f"Successfully completed leader election (PREFERRED) for partitions {name}-0" in elected
    described = tool(f"topics @ --describe --topic {name}")
    assert re.search(r"Leader: 2\s+Replicas: 2,1\s+Isr: (1,2|2,1)", described), described
    assert "throttled" not in described
    assert FRANZ_GO.read(cluster.nodes[0], name, name, len(lines)) == sorted(lines)
