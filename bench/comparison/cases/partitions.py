"""Memory for 10,000 idle partitions, and a clean restart with them.

Each partition holds one record. Memory is the growth of the resident set. For a JVM that includes heap
that it has touched and no longer uses.
"""

from comparison.table import BelowKafka, Figures, Row, Under
from comparison.trial import Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
RESTART = Row("clean restart with 10,000 partitions", "s", BelowKafka(10))
MEMORY = Row("memory for an idle partition", "KiB", Under(16))
ROWS = [RESTART, MEMORY]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    trial.pause(2)
    empty = trial.resident_kib()

    topics = trial.create("many", trial.scaled(10_000))
    topics.fill(records=1, size=100)
    trial.pause(2)
    memory = (trial.resident_kib() - empty) / topics.partitions

    trial.broker.stop()
    return {MEMORY: memory, RESTART: trial.time_start(topics, records=topics.partitions)}
