"""Copies the input to the output in transactions that also commit its group's offsets. Some it aborts."""

import os
import sys
import time
from itertools import count
from threading import Timer

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition

from chaos.clients.common import Client
from chaos.history import INPUT, OUTPUT

ABORT_EVERY = 5
GATHER_SECONDS = 0.3
TIMEOUT = 5
# Under the socket's timeout. In the protocol that librdkafka speaks, a request that was given up on can
# still arrive, and act on the next transaction. Only a new epoch shuts it out.
SLOW_SECONDS = 1.5


class Copier:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._producer: Producer | None = None
        self._batch: list[Message] = []
        self._is_ahead_of_commits = False
        # Not a static member. When its session ends between two polls, librdkafka forgets its member id but
        # still sends heartbeats, and any broker fences a static member for that.
        settings = {
            "auto.offset.reset": "earliest",
            "session.timeout.ms": 10_000,
            "heartbeat.interval.ms": 1000,
            "coordinator.query.interval.ms": 2000,
        }
        self._consumer = Consumer(client.consumer_settings(settings))
        self._consumer.subscribe([INPUT], on_revoke=lambda *_: self._batch.clear())

    def step(self, transaction: str, commits: bool) -> None:
        try:
            producer = self._producer = self._producer or self._new_producer()
            if self._is_ahead_of_commits:
                self._rewind()
            self._gather()
            if self._batch:
                self._is_ahead_of_commits = True
                self._transact(producer, transaction, commits)
        except KafkaException as error:
            self._client.note(error)
            self._producer = None
            time.sleep(0.2)

    def _new_producer(self) -> Producer:
        settings = {"transactional.id": self._client.name, "transaction.timeout.ms": 10_000}
        producer = Producer(self._client.settings(settings))
        producer.init_transactions(TIMEOUT)
        return producer

    def _gather(self) -> None:
        self._batch.clear()
        deadline = time.monotonic() + GATHER_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            message = self._consumer.poll(left)
            if message is not None and message.error():
                self._client.note(message.error())
            elif message is not None:
                self._batch.append(message)

    def _rewind(self) -> None:
        # A rebalance waits for a poll.
        self._consumer.poll(0)
        if assignment := self._consumer.assignment():
            for place in self._consumer.committed(assignment, TIMEOUT):
                if place.error:
                    raise KafkaException(place.error)
                self._consumer.seek(TopicPartition(INPUT, place.partition, max(place.offset, 0)))
        self._is_ahead_of_commits = False

    def _transact(self, producer: Producer, transaction: str, commits: bool) -> None:
        started, ends = time.monotonic(), {}
        producer.begin_transaction()
        for message in self._batch:
            partition, offset = message.partition() or 0, message.offset() or 0
            producer.produce(OUTPUT, f"{transaction}/{offset}", partition=partition)
            ends[partition] = TopicPartition(INPUT, partition, offset + 1)
        group = self._consumer.consumer_group_metadata()
        producer.send_offsets_to_transaction(list(ends.values()), group, TIMEOUT)
        if commits:
            self._client.record("committing", transaction, len(self._batch))
            producer.commit_transaction(TIMEOUT)
            self._client.record("committed", transaction)
            self._is_ahead_of_commits = False
        else:
            producer.flush(TIMEOUT)
            producer.abort_transaction(TIMEOUT)
        if time.monotonic() - started > SLOW_SECONDS:
            self._producer = None


def main() -> None:
    client = Client()
    copier, life = Copier(client), time.time_ns() // 10**6

    def restart() -> None:
        """send_offsets_to_transaction ignores its timeout while it waits for a coordinator that has gone."""
        client.note("librdkafka has outlasted its timeouts")
        os.execv(sys.executable, sys.orig_argv)

    for number in count(1):
        watchdog = Timer(3 * TIMEOUT, restart)
        watchdog.daemon = True
        watchdog.start()
        copier.step(f"{client.name}/{life}.{number}", commits=number % ABORT_EVERY != 0)
        watchdog.cancel()


if __name__ == "__main__":
    main()
