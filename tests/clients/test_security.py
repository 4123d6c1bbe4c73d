"""Java, librdkafka and kafka-python get in by each mechanism and by certificate.

Only alice has any rights, so a client that is served has also been given the right name.
"""

import time
from typing import NamedTuple
from urllib.request import urlopen

import confluent_kafka
import kafka
import pytest
from confluent_kafka import admin
from kafka.net.sasl.oauth import AbstractTokenProvider

import test_bench
from clients import EAGER, TIMEOUT, run
from harness.broker import HOST, KAFKA, Broker, Ports, free_ports
from keys import PASSWORD, Keys

MODULES = "org.apache.kafka.common.security"
MECHANISMS = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"]
# Each has its key in another kind of store. BRIEF is for logins that expire.
LISTENERS = {"SSL": "SSL", "SASL_SSL": "SASL_SSL", "SASL_PLAINTEXT": "SASL_PLAINTEXT", "BRIEF": "SASL_SSL"}
VALUE = b"0123456789" * 30_000
TOPIC = "secured"


class Way(NamedTuple):
    listener: str
    mechanism: str | None = None
    user: str = "alice"
    password: str = "alice-secret"


WAYS = [Way("SSL"), Way("SASL_PLAINTEXT", "SCRAM-SHA-256"), *(Way("SASL_SSL", each) for each in MECHANISMS)]
each_way = pytest.mark.parametrize("way", WAYS, ids=lambda way: f"{way.listener}-{way.mechanism}")


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    return Keys(tmp_path_factory.mktemp("keys"))


@pytest.fixture(scope="module")
def locked(millrace, keys, tmp_path_factory):
    if millrace is None:
        pytest.skip("the first users are a setting of Millrace's own")
    client, controller, http, *more = free_ports(3 + len(LISTENERS))
    ports = {"PLAINTEXT": client, "CONTROLLER": controller, **dict(zip(LISTENERS, more, strict=True))}
    settings = {
        "listeners": ",".join(f"{name}://{HOST}:{port}" for name, port in ports.items()),
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,BRIEF:SASL_SSL",
        "ssl.keystore.location": keys["keytool.p12"],
        "ssl.keystore.password": PASSWORD,
        "ssl.key.password": PASSWORD,
        "listener.name.ssl.ssl.keystore.location": keys["encrypted.pem"],
        "listener.name.brief.ssl.keystore.location": keys["openssl.p12"],
        "ssl.truststore.location": keys["trust.p12"],
        "ssl.truststore.password": PASSWORD,
        "ssl.client.auth": "required",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*),O=Tests$/$1/",
        "sasl.enabled.mechanisms": ",".join(MECHANISMS),
        "sasl.jaas.config": f'{MODULES}.plain.PlainLoginModule required user_alice="alice-secret";',
        "millrace.scram.initial.users": ",".join(
            f"{each}=[name=alice,password=alice-secret]" for each in MECHANISMS[1:3]
        ),
        "sasl.oauthbearer.jwks.endpoint.url": f"file:{keys['jwks.json']}",
        "sasl.oauthbearer.expected.issuer": "tests",
        "sasl.oauthbearer.expected.audience": "kafka",
        "listener.name.brief.connections.max.reauth.ms": 500,
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:alice",
        "millrace.cores": 2,
    }
    home = tmp_path_factory.mktemp("locked")
    with Broker(home, millrace, settings, ports=Ports(client, controller, http)) as broker:
        broker.start()
        broker.addresses = {name: f"{HOST}:{port}" for name, port in ports.items()}
        yield broker
        print(broker.output.read_text())
        assert "secret" not in broker.output.read_text()


@pytest.fixture
def librdkafka(locked, keys):
    def settings(way):
        found = {
            "bootstrap.servers": locked.addresses[way.listener],
            "security.protocol": LISTENERS[way.listener],
            "ssl.ca.location": keys["ca.crt"],
            **EAGER,
        }
        if way.mechanism is None:
            return found | {
                "ssl.certificate.location": keys["alice.crt"],
                "ssl.key.location": keys["alice.key"],
            }
        found["sasl.mechanism"] = way.mechanism
        if way.mechanism == "OAUTHBEARER":
            return found | {"oauth_cb": lambda _: (keys.text("token"), time.time() + 600)}
        return found | {"sasl.username": way.user, "sasl.password": way.password}

    return settings


def java(locked, keys, way):
    settings = {
        "bootstrap.servers": locked.addresses[way.listener],
        "security.protocol": LISTENERS[way.listener],
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": keys["ca.crt"],
        "fetch.max.wait.ms": 10,
    }
    if way.mechanism is None:
        return settings | {"ssl.keystore.type": "PEM", "ssl.keystore.location": keys["alice.pem"]}
    settings["sasl.mechanism"] = way.mechanism
    if way.mechanism == "OAUTHBEARER":
        return settings | {
            "sasl.jaas.config": f"{MODULES}.oauthbearer.OAuthBearerLoginModule required;",
            "sasl.login.callback.handler.class": f"{MODULES}.oauthbearer.OAuthBearerLoginCallbackHandler",
            "sasl.oauthbearer.token.endpoint.url": f"file:{keys['token']}",
        }
    module = "plain.Plain" if way.mechanism == "PLAIN" else "scram.Scram"
    entry = f'{MODULES}.{module}LoginModule required username="{way.user}" password="{way.password}";'
    return settings | {"sasl.jaas.config": entry}


def total(broker, metric):
    with urlopen(f"http://{broker.http_address}/metrics") as page:
        return sum(float(line.split()[-1]) for line in page if line.startswith(metric.encode()))


def deliver(producer):
    """The offset that one record got."""
    outcomes = []
    producer.produce(TOPIC, VALUE, partition=0, on_delivery=lambda *outcome: outcomes.append(outcome))
    producer.flush(TIMEOUT)
    [(error, message)] = outcomes
    assert error is None
    return message.offset()


def test_java(locked, keys, jvms, classes, monkeypatch):
    ways = [*WAYS, *(Way("SASL_SSL", each, password="wrong") for each in MECHANISMS[:2])]
    settings = [java(locked, keys, way) for way in ways]
    settings.insert(0, java(locked, keys, Way("SSL")) | {"ssl.enabled.protocols": "TLSv1.2"})
    files = [jvms.properties(number, each) for number, each in enumerate(settings)]
    monkeypatch.setenv("CLASSPATH", str(classes))
    allowed = f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file:{keys['token']}"
    outcomes = run(KAFKA, "java", allowed, "Logins", TOPIC, *files)
    assert outcomes == ["served"] * (1 + len(WAYS)) + ["SaslAuthenticationException"] * 2


@pytest.mark.parametrize(
    "way", [*WAYS, Way("BRIEF", "PLAIN")], ids=lambda way: f"{way.listener}-{way.mechanism}"
)
def test_millrace_bench_takes_javas_properties(locked, keys, jvms, way):
    target = f"--bootstrap-server={locked.addresses[way.listener]}"
    properties = f"--command-config={jvms.properties('client', java(locked, keys, way))}"
    length = "--duration=2s" if way.listener == "BRIEF" else "--duration=200ms"
    summary = test_bench.result(target, properties, length, "--rate=500", "--warm-up=0")["targets"][0][
        "summary"
    ]
    assert summary["records"] == test_bench.records(1000 if way.listener == "BRIEF" else 100)


@each_way
def test_librdkafka(librdkafka, way):
    offset = deliver(confluent_kafka.Producer(librdkafka(way)))
    consumer = confluent_kafka.Consumer(
        librdkafka(way) | {"group.id": "unused", "enable.auto.commit": False, "fetch.wait.max.ms": 10}
    )
    consumer.assign([confluent_kafka.TopicPartition(TOPIC, 0, offset)])
    assert consumer.poll(TIMEOUT).value() == VALUE
    consumer.close()


def test_librdkafka_repeats_its_login(locked, librdkafka):
    producer = confluent_kafka.Producer(librdkafka(Way("BRIEF", "PLAIN")))
    deliver(producer)
    locked.wait_until(lambda: total(locked, "millrace_repeated_logins_total"), "a repeated login")
    deliver(producer)


def test_a_user_that_an_admin_adds_gets_in_with_no_rights(librdkafka):
    client = admin.AdminClient(librdkafka(Way("SSL")))
    info = admin.ScramCredentialInfo(admin.ScramMechanism.SCRAM_SHA_512, 4096)
    change = admin.UserScramCredentialUpsertion("bob", info, b"bob-secret")
    client.alter_user_scram_credentials([change])["bob"].result(TIMEOUT)
    assert sorted(client.describe_user_scram_credentials().result(TIMEOUT)) == ["alice", "bob"]

    bob = admin.AdminClient(librdkafka(Way("SASL_SSL", "SCRAM-SHA-512", "bob", "bob-secret")))
    error = bob.list_topics(TOPIC, TIMEOUT).topics[TOPIC].error
    assert error.code() == confluent_kafka.KafkaError.TOPIC_AUTHORIZATION_FAILED


@each_way
def test_kafka_python(locked, keys, way):
    class Tokens(AbstractTokenProvider):
        def token(self):
            return keys.text("token")

    settings = {
        "bootstrap_servers": locked.addresses[way.listener],
        "security_protocol": LISTENERS[way.listener],
        "ssl_cafile": keys["ca.crt"],
        "ssl_certfile": keys["alice.pem"],
        "sasl_mechanism": way.mechanism,
        "sasl_plain_username": way.user,
        "sasl_plain_password": way.password,
        "sasl_oauth_token_provider": Tokens(),
    }
    producer = kafka.KafkaProducer(**settings)
    offset = producer.send(TOPIC, VALUE, partition=0).get(TIMEOUT).offset
    producer.close()
    consumer = kafka.KafkaConsumer(consumer_timeout_ms=1000 * TIMEOUT, fetch_max_wait_ms=10, **settings)
    consumer.assign([kafka.TopicPartition(TOPIC, 0)])
    consumer.seek(kafka.TopicPartition(TOPIC, 0), offset)
    assert next(consumer).value == VALUE
    consumer.close()
