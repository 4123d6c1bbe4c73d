"""Memory for 10,000 idle partitions, their metadata, and a clean restart with them.

Each partition holds one record. Memory is the growth of the resident set. For a JVM that includes heap
that it has touched and no longer uses.
"""

from comparison import wire
from comparison.table import BelowKafka, Figures, Row, Under
from comparison.trial import Topics, Trial
from harness.broker import BrokerError, Settings

NODES = 1
SETTINGS: Settings = {}
RESTART = Row("clean restart with 10,000 partitions", "s", BelowKafka(10))
MEMORY = Row("memory for an idle partition", "KiB", Under(16))
METADATA = Row("Metadata for them all", "ms", BelowKafka(1))
ROWS = [RESTART, METADATA, MEMORY]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    trial.pause(2)
    empty = trial.resident_kib()

    topics = trial.create("many", trial.scaled(10_000))
    topics.fill(records=1, size=100)
    trial.pause(2)
    memory = (trial.resident_kib() - empty) / topics.partitions

    metadata = trial.in_rounds(lambda _: {METADATA: time_metadata(topics)}, unmeasured=3)
    return {MEMORY: memory} | metadata | trial.in_rounds(lambda _: {RESTART: time_restart(topics)})


def time_metadata(topics: Topics) -> float:
    calls = max(1, 2_000_000 // max(10_000, topics.partitions))
    ms, response = wire.time_calls(topics.trial.broker.address, wire.METADATA_V12_OF_ALL_TOPICS, calls)
    if len(response) < 20 * topics.partitions:
        raise BrokerError("the metadata lacks some partitions")
    return ms


def time_restart(topics: Topics) -> float:
    topics.trial.broker.stop()
    return topics.trial.time_start(topics, records=topics.partitions)
