"""Kafka Streams counts exactly once, while instances come and go and a broker dies."""

from collections import Counter, defaultdict

from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition

from clients import EAGER, TIMEOUT
from jvms import SHORT_SESSIONS
from topics import ReplicatedTopic

ASSIGNMENT = [[1, 2, 3], [2, 3, 1], [3, 1, 2]] * 2
WORDS = [f"word-{number}" for number in range(19)]
BROKER_SETTINGS = {
    "min.insync.replicas": 2,
    "default.replication.factor": 3,
    "group.min.session.timeout.ms": 1000,
}
SETTINGS = SHORT_SESSIONS | {
    "application.id": "word-count",
    "processing.guarantee": "exactly_once_v2",
    "num.stream.threads": 2,
    "commit.interval.ms": 500,
    # With no cache every count is written, so none can be lost or repeated unseen.
    "statestore.cache.max.bytes": 0,
    # A killed instance's transactions hold its successor up for this long.
    "transaction.timeout.ms": 5000,
}


class Tally:
    """Writes words, and reads the counts that come of them."""

    def __init__(self, cluster, jvms):
        self.cluster, self.jvms = cluster, jvms
        self.written, self.counts, self.counters = Counter(), defaultdict(list), set()
        settings = {"bootstrap.servers": cluster.address, "log_level": 0, **EAGER}
        self.producer = Producer({**settings, "enable.idempotence": True, "linger.ms": 200})
        self.consumer = Consumer({**settings, "group.id": "tally", "enable.auto.commit": False})
        self.consumer.assign(
            [TopicPartition("counts", at, OFFSET_BEGINNING) for at in range(len(ASSIGNMENT))]
        )

    def write(self):
        turn = self.written.total()
        word = WORDS[turn % len(WORDS)]
        self.producer.produce("words", word, partition=turn % len(ASSIGNMENT))
        self.written[word] += 1

    def read(self):
        for message in self.consumer.consume(1000, 0):
            assert not message.error()
            count, counter = message.value().decode().split()
            counts = self.counts[message.key().decode()]
            counts.append(int(count))
            assert counts[-1] == len(counts), f"{message.key()} was counted as {counts}"
            self.counters.add(counter)

    def totals(self):
        return Counter({word: len(counts) for word, counts in self.counts.items()})

    def wait_until(self, condition, what, writing=True):
        def holds():
            self.jvms.check_alive()
            if writing:
                self.write()
            self.read()
            return condition()

        self.cluster.nodes[-1].wait_until(holds, what, TIMEOUT)

    def await_progress(self, what):
        """Until every word has a count that includes one written after this call."""
        goal = self.written + Counter(WORDS)
        self.wait_until(lambda: self.totals() >= goal, f"counts after {what}")


def test_counts_are_exact(start_cluster, jvms, tmp_path):
    cluster = start_cluster(BROKER_SETTINGS)
    for topic in ("words", "counts"):
        ReplicatedTopic(cluster, topic, ASSIGNMENT)
    tally = Tally(cluster, jvms)

    for name in ("first", "second"):
        own = {"bootstrap.servers": cluster.address, "client.id": name, "state.dir": tmp_path / name}
        jvms.start(name, "java", "WordCount", jvms.properties(name, SETTINGS | own))
        tally.wait_until(lambda name=name: name in tally.counters, f"a count from the {name} instance")
        tally.await_progress(f"the start of the {name} instance")
    jvms.kill("first")
    tally.await_progress("the death of an instance")
    cluster.nodes[0].kill()
    tally.await_progress("the death of a broker")

    assert tally.producer.flush(TIMEOUT) == 0
    tally.wait_until(lambda: tally.totals() >= tally.written, "the last counts", writing=False)
    assert tally.totals() == tally.written
    tally.consumer.close()
