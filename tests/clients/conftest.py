import re
from contextlib import closing

import pytest

from clients import CLIENTS
from harness.broker import ROOT, Broker
from harness.cluster import Cluster
from jvms import Jvms, compile_into
from topics import Topic

SETTINGS = {
    # Several cores and tiny lanes, so that requests cross cores and overflow.
    "millrace.cores": 3,
    "millrace.lane.capacity": 2,
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "log.cleaner.backoff.ms": 100,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.min.heartbeat.interval.ms": 100,
    "group.consumer.heartbeat.interval.ms": 100,
}


def pytest_addoption(parser):
    parser.addoption("--kafka", action="store_true", help="check the tests themselves, against Apache Kafka")


@pytest.fixture(scope="session")
def millrace(request):
    """The binary to test, or None for Apache Kafka."""
    return None if request.config.option.kafka else ROOT / "target/debug/millrace"


@pytest.fixture(scope="session")
def shared_broker(millrace, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker"), millrace, SETTINGS) as broker:
        broker.start()
        yield broker


@pytest.fixture
def broker(shared_broker):
    """The one broker of the whole run. A test that fails shows what the broker logged meanwhile."""
    start = shared_broker.output.stat().st_size
    yield shared_broker
    print(shared_broker.output.read_bytes()[start:].decode(errors="replace"))
    shared_broker.check_alive()


@pytest.fixture
def start_cluster(millrace, tmp_path):
    """Starts three nodes of the test's own. A test that fails shows their logs."""
    clusters = []

    def start(settings=None, **options):
        clusters.append(Cluster(tmp_path, millrace, SETTINGS | (settings or {}), **options))
        clusters[-1].start()
        return clusters[-1]

    yield start
    for node in (node for cluster in clusters for node in cluster.nodes):
        node.kill()
        print(f"== node {node.id}\n{node.output.read_text(errors='replace')}")


@pytest.fixture(scope="session")
def classes(tmp_path_factory):
    return compile_into(tmp_path_factory.mktemp("classes"))


@pytest.fixture
def jvms(tmp_path, classes):
    with closing(Jvms(tmp_path, classes)) as jvms:
        yield jvms


@pytest.fixture
def name(request):
    """A name for a topic or a group that no other test uses."""
    return re.sub(r"[^a-zA-Z0-9]+", "-", request.node.name).strip("-")


@pytest.fixture
def topic(broker, name):
    return Topic(broker, name)


@pytest.fixture(params=CLIENTS, ids=lambda client: client.name)
def client(request):
    return request.param
