"""What an idle cluster says on the wire, as seen by a proxy in front of each broker."""

from collections import Counter

import pytest

from clients import FRANZ_GO, TIMEOUT, running
from harness.broker import KAFKA
from proxy import Proxy
from topics import ReplicatedTopic

CONSUMER = "console-consumer"


@pytest.fixture
def fetches():
    return []


@pytest.fixture
def cluster(start_cluster, fetches):
    """Its brokers advertise their proxies, so the followers also pass through them."""
    proxies = []

    def behind_a_proxy(_, ports):
        proxies.append(Proxy(ports.client, fetches))
        return {"advertised.listeners": f"PLAINTEXT://{proxies[-1].address}"}

    yield start_cluster(own_settings=behind_a_proxy)
    for proxy in proxies:
        proxy.close()


def await_silence(cluster, fetches):
    """Waits until every fetcher's last two rounds were empty, and returns the fetchers."""

    def since_the_last_news():
        passed = list(fetches)
        last = max((index for index, fetch in enumerate(passed) if not fetch.is_empty), default=len(passed))
        return passed[last + 1 :]

    def is_silent():
        quiet = since_the_last_news()
        rounds = Counter(fetch.connection for fetch in quiet)
        consumers = {fetch.connection for fetch in quiet if fetch.client_id == CONSUMER}
        return len(consumers) == 3 and len(rounds) >= 3 + 6 and min(rounds.values()) >= 2

    cluster.wait_until(is_silent, "the consumer and the followers to fall silent", TIMEOUT)
    return {fetch.connection for fetch in since_the_last_news()}


def test_fetches_stay_empty_until_one_record_is_produced(cluster, fetches, name):
    ReplicatedTopic(cluster, name, [[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 4)
    options = (
        f"--bootstrap-server {cluster.address} --topic {name} --from-beginning --timeout-ms {TIMEOUT}000"
    )
    with running(KAFKA, "console-consumer", *options.split()) as consumer:
        fetchers = await_silence(cluster, fetches)
        start = len(fetches)

        def each_has_fetched_thrice():
            rounds = Counter(fetch.connection for fetch in fetches[start:])
            return all(rounds[fetcher] >= 3 for fetcher in fetchers)

        cluster.wait_until(each_has_fetched_thrice, "three more rounds", TIMEOUT)
        assert [fetch for fetch in fetches[start:] if not fetch.is_empty] == []

        FRANZ_GO.write(cluster.nodes[0], name, ["key\tthe only record"])
        assert consumer.stdout.readline() == "the only record\n"
        await_silence(cluster, fetches)

    carriers = [fetch.client_id == CONSUMER for fetch in fetches if b"the only record" in fetch.response]
    assert carriers == [False, False, True], "to each follower, and only then to the consumer"
