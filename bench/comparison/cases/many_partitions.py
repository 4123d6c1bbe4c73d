"""Metadata for 100,000 partitions, and a clean restart with them, also on a busy disk.

Each partition holds one record. Kafka is left out, since it keeps every segment open. `partitions` has a
tenth as many, on both brokers.
"""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from threading import Event

from comparison.cases.partitions import time_metadata, time_restart
from comparison.table import Figures, Row, Under
from comparison.trial import MIB, Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
METADATA = Row("Metadata for 100,000 partitions", "ms", Under(50))
RESTART = Row("clean restart with them", "s", Under(30))
BUSY_RESTART = Row("the same, on a busy disk", "s", Under(60))
ROWS = [METADATA, RESTART, BUSY_RESTART]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    topics = trial.create("many", trial.scaled(100_000))
    topics.fill(records=1, size=100)
    figures = trial.in_rounds(lambda _: {METADATA: time_metadata(topics)}, unmeasured=1)
    figures |= trial.in_rounds(lambda _: {RESTART: time_restart(topics)})
    with busy_disk(trial.broker.data.parent / "ballast"):
        return figures | trial.in_rounds(lambda _: {BUSY_RESTART: time_restart(topics)})


@contextmanager
def busy_disk(path: Path) -> Iterator[None]:
    """Overwrites and syncs 64 MiB, again and again."""
    is_over, block = Event(), os.urandom(64 * MIB)

    def write() -> None:
        with path.open("wb") as file:
            while not is_over.is_set():
                os.pwrite(file.fileno(), block, 0)
                os.fdatasync(file.fileno())

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(write)
        try:
            yield
        finally:
            is_over.set()
        writing.result()
