"""One module for each case. The first line of its docstring is its entry in `--help`."""

from typing import Protocol

from comparison.cases import compaction, crash, descriptors, idle, latency, partitions
from comparison.table import Figures, Row
from comparison.trial import Trial
from harness.broker import Settings


class Case(Protocol):
    SETTINGS: Settings
    """What both brokers get beyond their defaults."""

    ROWS: list[Row]

    def measure(self, trial: Trial) -> Figures:
        """Starts the trial's broker, and returns a figure for each row."""


CASES: dict[str, Case] = {
    "crash": crash,
    "partitions": partitions,
    "descriptors": descriptors,
    "compaction": compaction,
    "latency": latency,
    "idle": idle,
}
