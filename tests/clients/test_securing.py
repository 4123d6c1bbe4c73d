"""docs/security.md's way from plaintext to SASL_SSL with ACLs, one node at a time, with no failed write."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, KafkaException, Producer, admin

from clients import EAGER, TIMEOUT
from harness.broker import AUTHORIZER, HOST, Broker, Settings, free_ports
from harness.cluster import Cluster
from keys import PASSWORD, Keys
from test_cluster_faults import ASSIGNMENT, PARTITIONS, Librdkafka, Reader, Writer, await_progress, repeating
from topics import ReplicatedTopic

MECHANISM = "SCRAM-SHA-256"
MODULE = "org.apache.kafka.common.security.scram.ScramLoginModule"
USERS = ["node", "admin", "shop", "stranger"]


class Transactions(Writer):
    """Each writes to every partition, so brokers have to verify it, and to send each other markers."""

    @contextmanager
    def writing(self, topic: str, login: Settings) -> Iterator[None]:
        producer = Producer({**login, "transactional.id": topic, "linger.ms": 0})
        producer.init_transactions(TIMEOUT)

        def write() -> None:
            try:
                producer.begin_transaction()
                for partition in PARTITIONS:
                    producer.produce(topic, "value", partition=partition)
                producer.commit_transaction(TIMEOUT)
            except KafkaException as error:
                self.errors.append(error)
            else:
                for acknowledged in self.acknowledged.values():
                    acknowledged.append("value")

        with repeating(write):
            yield


class Walk:
    def __init__(self, cluster: Cluster, keys: Keys) -> None:
        self.cluster, self.keys = cluster, keys
        self.writers: list[Writer] = []
        self.operator = admin.AdminClient({"bootstrap.servers": cluster.address, "log_level": 0, **EAGER})
        self._names = (f"forwarded-{number}" for number in count())
        free = iter(free_ports(2 * len(cluster.nodes)))
        self._addresses = {
            node.id: {
                "PLAINTEXT": node.address,
                "CONTROLLER": node.controller_address,
                "SASL_SSL": f"{HOST}:{next(free)}",
                "QUORUM": f"{HOST}:{next(free)}",
            }
            for node in cluster.nodes
        }

    def listeners(self, node: Broker, *names: str) -> Settings:
        value = ",".join(f"{name}://{self._addresses[node.id][name]}" for name in names)
        return {"listeners": value, "advertised.listeners": value}

    def secure_voters(self) -> str:
        return ",".join(f"{node}@{own['QUORUM']}" for node, own in self._addresses.items())

    def login(self, user: str) -> Settings:
        return {
            "bootstrap.servers": ",".join(own["SASL_SSL"] for own in self._addresses.values()),
            "security.protocol": "SASL_SSL",
            "ssl.ca.location": self.keys["ca.crt"],
            "sasl.mechanism": MECHANISM,
            "sasl.username": user,
            "sasl.password": f"{user}-secret",
            "log_level": 0,
            **EAGER,
        }

    def roll(self, settings: Callable[[Broker], Settings]) -> None:
        for node in self.cluster.nodes:
            node.stop()
            node.configure(settings(node))
            node.spawn()
            self.cluster.wait_until(self._is_in_sync, f"node {node.id} to be in sync", TIMEOUT)
            self.make_topic(self.operator)
            await_progress(self.writers, node)

    def make_topic(self, client: admin.AdminClient) -> None:
        name = next(self._names)
        client.create_topics([admin.NewTopic(name, 1, 3)])[name].result(TIMEOUT)

    def _is_in_sync(self) -> bool:
        try:
            topics = self.operator.list_topics(timeout=1).topics.values()
        except KafkaException:
            return False
        return all(len(partition.isrs) == 3 for topic in topics for partition in topic.partitions.values())


def allow_shop(resource: admin.ResourceType, prefix: str) -> admin.AclBinding:
    pattern, everything = admin.ResourcePatternType.PREFIXED, admin.AclOperation.ALL
    return admin.AclBinding(
        resource, prefix, pattern, "User:shop", "*", everything, admin.AclPermissionType.ALLOW
    )


def test_a_running_cluster_is_secured_with_no_failed_write(
    start_cluster: Callable[..., Cluster], millrace: Path | None, tmp_path: Path
) -> None:
    if millrace is None:
        pytest.skip("the steps are those of Millrace's manual")
    cluster = start_cluster({"min.insync.replicas": 2, "millrace.cores": 2})
    walk = Walk(cluster, Keys(tmp_path))
    for topic in ["shop-open", "shop-secure", "shop-transactions"]:
        ReplicatedTopic(cluster, topic, ASSIGNMENT)
    before, after, transactions = Librdkafka(), Librdkafka(), Transactions()
    scram = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_256, 4096)
    users = [admin.UserScramCredentialUpsertion(user, scram, f"{user}-secret".encode()) for user in USERS]
    for made in walk.operator.alter_user_scram_credentials(users).values():
        made.result(TIMEOUT)

    with ExitStack() as load:
        with before.writing(cluster.address, "shop-open"):
            walk.writers = [before]
            walk.roll(
                lambda node: {
                    **walk.listeners(node, "PLAINTEXT", "CONTROLLER", "SASL_SSL", "QUORUM"),
                    "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,QUORUM:SASL_SSL",
                    "controller.listener.names": "CONTROLLER,QUORUM",
                    "inter.broker.listener.name": "PLAINTEXT",
                    "ssl.keystore.location": walk.keys["openssl.p12"],
                    "ssl.keystore.password": PASSWORD,
                    "ssl.truststore.location": walk.keys["ca.crt"],
                    "sasl.enabled.mechanisms": MECHANISM,
                    "sasl.mechanism.inter.broker.protocol": MECHANISM,
                    "sasl.mechanism.controller.protocol": MECHANISM,
                    "sasl.jaas.config": f'{MODULE} required username="node" password="node-secret";',
                    "millrace.scram.initial.users": f"{MECHANISM}=[name=node,password=node-secret]",
                }
            )
            load.enter_context(after.writing("", "shop-secure", walk.login("shop")))
            load.enter_context(transactions.writing("shop-transactions", walk.login("shop")))
        walk.writers, walk.operator = [after, transactions], admin.AdminClient(walk.login("admin"))

        walk.roll(
            lambda _: {
                "inter.broker.listener.name": "SASL_SSL",
                "controller.listener.names": "QUORUM,CONTROLLER",
            }
        )
        walk.roll(
            lambda node: {
                **walk.listeners(node, "SASL_SSL", "QUORUM"),
                "controller.listener.names": "QUORUM",
                "controller.quorum.voters": walk.secure_voters(),
                **AUTHORIZER,
                "super.users": "User:node;User:admin",
                "allow.everyone.if.no.acl.found": "true",
            }
        )
        kinds = [admin.ResourceType.TOPIC, admin.ResourceType.GROUP, admin.ResourceType.TRANSACTIONAL_ID]
        for made in walk.operator.create_acls([allow_shop(kind, "shop-") for kind in kinds]).values():
            made.result(TIMEOUT)
        walk.roll(lambda _: {"allow.everyone.if.no.acl.found": "false"})

    assert [before.errors, after.errors, transactions.errors] == [[], [], []]
    for topic, writer in [("shop-open", before), ("shop-secure", after), ("shop-transactions", transactions)]:
        reader = Reader("", topic, walk.login("shop"))
        cluster.wait_until(
            lambda it=reader, by=writer: it.has_read(by.acknowledged), f"all of {topic}", TIMEOUT
        )
        reader.consumer.close()
        if writer is transactions:
            assert [len(reader.read[partition]) for partition in PARTITIONS] == writer.counts()
        else:
            assert reader.read == writer.acknowledged
    with pytest.raises(KafkaException) as denial:
        walk.make_topic(admin.AdminClient(walk.login("stranger")))
    assert denial.value.args[0].code() == KafkaError.TOPIC_AUTHORIZATION_FAILED
    assert [node.live_brokers() for node in cluster.nodes] == [0, 0, 0]
