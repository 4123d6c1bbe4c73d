"""Consumers that stay: waiting for records, and sharing a topic."""

import re
import time
import urllib.request

import pytest
from confluent_kafka import Consumer

from clients import FRANZ_GO, TIMEOUT, records, running


def fetches_answered(broker):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"http://{broker.http_address}/metrics", timeout=TIMEOUT) as response:
        metrics = response.read().decode()
    counts = re.findall(r'millrace_request_duration_seconds_count\{.*api="Fetch".*\} (\d+)', metrics)
    return sum(map(int, counts))


@pytest.mark.skipif("config.option.kafka", reason="counts requests with Millrace's metrics")
def test_an_idle_consumer_waits_instead_of_spinning(broker, topic, client):
    at_start = fetches_answered(broker)
    with running(*client.consumer(broker.address, topic.name, topic.name, 1)) as consumer:
        broker.wait_until(lambda: fetches_answered(broker) > at_start, "the first fetch", timeout=TIMEOUT)
        began, before = time.monotonic(), fetches_answered(broker)
        time.sleep(1.2)
        rate = (fetches_answered(broker) - before) / (time.monotonic() - began)
        assert rate < 5, "each client asks the broker to wait 500 ms"

        lines = records("awaited", 1)
        FRANZ_GO.write(broker, topic.name, lines)
        assert consumer.communicate(timeout=TIMEOUT)[0].splitlines() == lines


@pytest.mark.parametrize("strategy", ["range", "cooperative-sticky"])
def test_members_share_partitions_and_take_over(broker, topic, strategy):
    def join():
        member = Consumer(
            {
                "bootstrap.servers": broker.address,
                "group.id": topic.name,
                "partition.assignment.strategy": strategy,
                "heartbeat.interval.ms": 100,
            }
        )
        member.subscribe([topic.name])
        return member

    def wait_for_shares(*members):
        def shared():
            for member in members:
                member.poll(0)
            shares = [[owned.partition for owned in member.assignment()] for member in members]
            return all(shares) and sorted(index for share in shares for index in share) == [0, 1, 2]

        broker.wait_until(shared, f"{len(members)} members to share the topic", timeout=30)

    first = join()
    wait_for_shares(first)
    second = join()
    wait_for_shares(first, second)
    first.close()
    wait_for_shares(second)
    second.close()
