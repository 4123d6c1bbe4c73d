"""Kafka's command-line tools print the same for three Millrace nodes as for three of Apache Kafka's."""

import os
import re
import subprocess
from contextlib import ExitStack, closing

import pytest
from confluent_kafka import Consumer, Producer

from clients import TIMEOUT
from commands import MILLRACE
from harness.broker import AUTHORIZER, KAFKA, ROOT
from harness.cluster import Cluster
from parity import Parity, last_json, matching, shape

SETTINGS = {
    **AUTHORIZER,
    "super.users": "User:ANONYMOUS",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "auto.leader.rebalance.enable": "false",
    "log.retention.hours": 100,
    "log.cleaner.dedupe.buffer.size": 1 << 21,
    "broker.heartbeat.interval.ms": 200,
}


@pytest.fixture(scope="module")
def both(tmp_path_factory, classes):
    with ExitStack() as stack:
        clusters = []
        for program in None, MILLRACE:
            home = tmp_path_factory.mktemp("cluster")

            def own(node, _, home=home):
                return {
                    "broker.rack": f"r{node}",
                    "log.dirs": f"{home}/node-{node}/data,{home}/node-{node}/second",
                }

            clusters.append(stack.enter_context(Cluster(home, program, SETTINGS, own_settings=own)))
            clusters[-1].start()
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        jvm = subprocess.Popen(
            [KAFKA, "java", "Tools"], env=os.environ | {"CLASSPATH": str(classes)}, **options
        )
        stack.enter_context(jvm)
        stack.callback(jvm.kill)
        both = Parity(jvm, clusters)
        # Kafka's controller makes this change by itself.
        both.do("configs @ --alter --broker-defaults --add-config min.insync.replicas=1")
        yield both


def create(both, topic, assignment, records=0):
    """Records go to each partition, in a batch each, at the times 1000 and up."""
    both.do(
        f"topics @ --create --topic {topic} --replica-assignment {assignment} --config retention.ms=-1",
        "Created",
    )
    for cluster in both.clusters:
        producer = Producer(
            {"bootstrap.servers": cluster.address, "batch.num.messages": 1, "enable.idempotence": True}
        )
        for partition in range(assignment.count(",") + 1):
            for n in range(records):
                producer.produce(topic, "x" * 5000, partition=partition, timestamp=1000 + n)
        assert producer.flush(TIMEOUT) == 0


def plan(topic, **fields):
    return {"version": 1, "partitions": [{"topic": topic, "partition": 0, **fields}]}


def test_topics(both):
    both.do("topics @ --create --topic a --replica-assignment 1:2:3,2:3:1 --config min.insync.replicas=3")
    both.do("topics @ --create --topic a", "already exists|Exists", view=matching("Exception"), status=1)
    both.do("topics @ --create --topic a --if-not-exists")
    both.do("topics @ --create --topic b --replication-factor 4", view=matching(r"\w+Exception"), status=1)
    both.do("topics @ --alter --topic a --partitions 3 --replica-assignment 1:2:3,2:3:1,3:1:2")
    both.see("topics @ --describe --topic a", "PartitionCount: 3")
    both.see("topics @ --list --exclude-internal", "a")
    both.see("topics @ --describe --at-min-isr-partitions --topic a", "Partition: 2")
    both.see("topics @ --describe --topics-with-overrides --topic a", "min.insync.replicas=3")
    for trouble in "under-replicated", "under-min-isr", "unavailable":
        both.see(f"topics @ --describe --{trouble}-partitions")
    both.do("topics @ --delete --topic a")
    both.see("topics @ --describe --topic a", "does not exist", status=1)


def test_configs(both):
    create(both, "c", "1")
    both.do("configs @ --alter --topic c --add-config segment.ms=60000,cleanup.policy=[compact,delete]")
    both.do("configs @ --alter --topic c --add-config segment.ms=soon", "InvalidConfig", status=1)
    both.do(
        "configs @ --alter --broker-defaults --add-config log.retention.ms=7200000,message.max.bytes=2000000"
    )
    # Those that have no effect on a Millrace topic have no broker setting behind them.
    unsourced = r"^ (?:(?:compression.lz4|local|preallocate|remote)\S*|.*)"
    both.see(
        "configs @ --describe --topic c --all", "BROKER_CONFIG:message.max.bytes=2000000", matching(unsourced)
    )
    both.do("configs @ --alter --broker 1 --add-config message.max.bytes=3000000")
    both.do("configs @ --alter --broker 1 --add-config node.id=7", "InvalidRequest", status=1)
    both.see("configs @ --describe --topic c", "segment.ms=60000")
    both.see("configs @ --describe --broker-defaults", "DYNAMIC_DEFAULT_BROKER_CONFIG:log.retention.ms")
    both.see("configs @ --describe --broker 1", "DYNAMIC_BROKER_CONFIG:message.max.bytes=3000000")
    both.do("configs @ --alter --broker-defaults --delete-config log.retention.ms,message.max.bytes")
    # Millrace lists only the settings that it reads.
    shared = r"^ (?:log\.(?:retention|segment|roll)|message\.max|num\.part|min\.insync|broker\.rack|auto\.).*"
    both.see(
        "configs @ --describe --broker 1 --all",
        "STATIC_BROKER_CONFIG:log.retention.hours=100",
        matching(shared),
    )
    both.do("configs @ --alter --broker 1 --delete-config message.max.bytes")

    both.do("configs @ --alter --user ann --add-config SCRAM-SHA-512=[iterations=4096,password=secret]")
    both.do("configs @ --alter --user ann --client app --add-config producer_byte_rate=1024")
    both.do("configs @ --alter --client-defaults --add-config consumer_byte_rate=9000000000")
    both.do("configs @ --alter --group g --add-config consumer.session.timeout.ms=50000")
    both.see("configs @ --describe --entity-type users", "SCRAM-SHA-512=iterations=4096")
    both.see("configs @ --describe --user ann --client app", "producer_byte_rate=1024")
    both.see("configs @ --describe --entity-type clients", "consumer_byte_rate")
    both.see("configs @ --describe --group g", "consumer.session.timeout.ms=50000")


@pytest.mark.parametrize("protocol", ["classic", "consumer"])
def test_consumer_groups_and_groups(both, protocol):
    create(both, protocol, "1,2", records=10)
    group = f"consumer-groups @ --group {protocol}"
    with ExitStack() as stack:
        for cluster in both.clusters:
            settings = {"group.id": protocol, "group.protocol": protocol, "auto.offset.reset": "earliest"}
            consumer = stack.enter_context(
                closing(Consumer({"bootstrap.servers": cluster.address, **settings}))
            )
            consumer.subscribe([protocol])
            assert len(consumer.consume(20, TIMEOUT)) == 20
            consumer.commit(asynchronous=False)
        both.see(f"{group} --describe", f"{protocol} 1 10 10 0")
        both.see(f"{group} --describe --members --verbose", f"{protocol}:0,1")
        both.see(f"{group} --describe --state", "Stable", view=shape)
        both.see("consumer-groups @ --list --state --type", "Stable")
        both.see("groups @ --list", f"{protocol} {protocol.title()} consumer")
        both.do(f"{group} --delete", "GroupNotEmpty")
    both.see(f"{group} --describe", "no active members")
    for target in "--to-earliest", "--shift-by 4", "--to-datetime 1970-01-01T00:00:01.007Z":
        both.do(f"{group} --reset-offsets --all-topics {target} --execute", "NEW-OFFSET")
    both.see(f"{group} --describe", f"{protocol} 1 7 10 3")
    both.do(f"{group} --delete-offsets --topic {protocol}:0", "Successful")
    both.do(f"{group} --delete", "successful")


def test_get_offsets_and_delete_records(both):
    create(both, "o", "1:2:3", records=10)
    both.write("delete.json", plan("o", offset=4))
    both.do("delete-records @ --offset-json-file HOME/delete.json", "low_watermark: 4")
    for time, offset in {"earliest": 4, "latest": 10, "max-timestamp": 9, "1006": 6}.items():
        both.see(f"get-offsets @ --topic o --time {time}", f"o:0:{offset}")


def test_reassign_partitions_leader_election_and_log_dirs(both):
    create(both, "r", "1", records=400)
    both.write("topics.json", {"version": 1, "topics": [{"topic": "r"}]})
    both.see(
        "reassign-partitions @ --generate --topics-to-move-json-file HOME/topics.json --broker-list 3",
        view=matching(r'"replicas":\[\d\]'),
    )
    both.write("move.json", plan("r", replicas=[2, 1]))
    move = "reassign-partitions @ --reassignment-json-file HOME/move.json"
    disk = matching(r"^(?!{).+")
    both.do(f"{move} --execute --throttle 1000", "Successfully started", disk)
    both.see("reassign-partitions @ --list", "adding: 2")
    both.see("configs @ --describe --topic r", "follower.replication.throttled.replicas=0:2")
    both.do(f"{move} --cancel", "Successfully cancelled")
    both.see("reassign-partitions @ --list", "No partition")
    both.do(f"{move} --execute --throttle 100000000", "Successfully started", disk)
    both.see(f"{move} --verify", "is completed(.|\n)*Clearing topic-level")
    both.do("leader-election @ --election-type preferred --topic r --partition 0", "Successfully")
    both.see("topics @ --describe --topic r", "Leader: 2")
    both.do("leader-election @ --election-type unclean --topic r --partition 0", "already elected")

    for directory in "data", "second":
        both.write("move.json", plan("r", replicas=[2, 1], log_dirs=["any", f"HOME/{directory}"]))
        both.do(f"{move} --execute", view=disk)
        both.see(f"{move} --verify", "Reassignment of replica r-0-1 completed")
    both.see("log-dirs @ --describe --topic-list r --broker-list 1,3", '"size":2', last_json)


def test_metadata_quorum_and_cluster(both):
    both.see(
        "metadata-quorum @ describe --status", "CurrentVoters", matching(r'^\w+:|"id": \d|"endpoints".*?]')
    )
    both.see(
        "metadata-quorum @ describe --replication",
        "Leader",
        lambda text: shape(re.sub(r"(?m)^(\d) \S+", r"\1", text)),
    )
    both.see("cluster cluster-id @", "Cluster ID", matching("^Cluster ID: "))
    both.see("cluster list-endpoints @ --include-fenced-brokers", "r3 unfenced")
    both.see("cluster list-endpoints @@", "controller")
    both.do(
        "cluster unregister @ --id 9",
        "BrokerIdNotRegistered|no longer|not registered",
        view=matching(r"\w+Exception"),
        status=1,
    )


def test_broker_api_versions_differ_only_as_the_manual_says(both):
    api = r"(\w+)\(\d+\): (?:\d+ to )?(\d+)"
    kafka, millrace = (
        dict(re.findall(api, both.run(it, "broker-api-versions @")[1])) for it in both.clusters
    )
    assert millrace == {name: kafka[name] for name in millrace}
    manual = (ROOT / "docs/differences.md").read_text()
    assert [
        name
        for name in kafka
        if name not in millrace and not re.search("Share|Streams|Token", name) and name not in manual
    ] == []


def test_features(both):
    both.see(
        "features @ describe",
        view=matching(
            r"^Feature: (?:group|transaction|metadata)\.version|FinalizedVersionLevel: [12] (?=Epoch)$"
        ),
    )
    both.do("features @ upgrade --feature group.version=1 --feature transaction.version=2", "upgraded to 2")
    both.do(
        "features @ upgrade --feature transaction.version=9",
        view=matching("Could not upgrade transaction.version to 9"),
        status=1,
    )


def test_acls(both):
    both.do("acls @ --add --allow-principal User:ann --producer --consumer --topic t --group g", "Adding")
    both.do(
        "acls @ --add --deny-principal User:bob --deny-host 127.0.0.9 --operation Read "
        "--topic p --resource-pattern-type prefixed"
    )
    both.see("acls @ --list", "User:bob")
    both.see("acls @ --list --topic p1 --resource-pattern-type match", "PREFIXED")
    both.do("acls @ --remove --force --topic t")
    both.see("acls @ --list --principal User:ann", "GROUP")


def test_transactions(both):
    create(both, "x", "1")
    producers = [
        Producer({"bootstrap.servers": it.address, "transactional.id": "open"}) for it in both.clusters
    ]
    for producer in producers:
        producer.init_transactions(TIMEOUT)
        producer.begin_transaction()
        producer.produce("x", "pending")
        assert producer.flush(TIMEOUT) == 0
    both.see("transactions @ list", "open .* Ongoing", shape)
    both.see("transactions @ describe --transactional-id open", "Ongoing .* x-0", shape)
    both.see("transactions @ describe-producers --topic x --partition 0", "TIME 0", shape)
    both.see("transactions @ find-hanging --broker-id 1 --max-transaction-timeout 0", "Topic Partition")
    both.do("transactions @ abort --topic x --partition 0 --start-offset 0")
    both.see("transactions @ describe-producers --topic x --partition 0", "TIME None", shape)
    both.do("transactions @ forceTerminateTransaction --transactionalId open")
    both.see("transactions @ list", "CompleteAbort|Empty", shape)
