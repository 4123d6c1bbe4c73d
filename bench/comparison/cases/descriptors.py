"""50,000 partitions, each written and read, under a hard limit of 4,096 open files.

Kafka keeps every segment open, so it is expected to fail.
"""

from comparison.table import Figures, Row, Under
from comparison.trial import Trial, expect_records
from harness.broker import Settings

LIMIT = 4096

NODES = 1
SETTINGS: Settings = {}
OPEN = Row("open after writing and reading 50,000 partitions", "files", Under(LIMIT))
ROWS = [OPEN]


def measure(trial: Trial) -> Figures:
    trial.broker.start(open_files=LIMIT)
    topics = trial.create("wide", trial.scaled(50_000))
    topics.fill(records=1, size=100)
    expect_records(topics.drain(), topics.partitions)
    return {OPEN: trial.open_files()}
