"""CPU to compact 1 GB with a million keys.

One partition holds four million records of 256 bytes: each key once, then keys drawn at random.
"""

import os
import time
from dataclasses import dataclass

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import GIB, MIB, Trial, expect_records
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {"log.cleaner.backoff.ms": 200, "log.segment.delete.delay.ms": 100}
CPU = Row("CPU to compact 1 GB with a million keys", "s", BelowKafka(2))
ROWS = [CPU]

VALUE_SIZE = 256
SETTLED_AFTER_SECONDS = 2


@dataclass(frozen=True)
class Moment:
    unix_seconds: float
    cpu_seconds: float


class DirtyLog:
    """A partition full of overwritten keys, on which compaction is not yet turned on."""

    def __init__(self, trial: Trial) -> None:
        self.trial = trial
        self.keys = trial.scaled(1_000_000)
        self.topics = trial.create("dirty", 1, {"segment.bytes": max(MIB, trial.scaled(128 * MIB))})
        self.topics.fill(trial.scaled(GIB // VALUE_SIZE), VALUE_SIZE, self.keys)
        # The active segment is never compacted, so one more record has to roll it.
        self.topics.alter({"segment.ms": 1})
        time.sleep(1)
        self.topics.fill(1, VALUE_SIZE)

    def compact(self) -> tuple[Moment, Moment]:
        """When compaction was turned on, and when the log, by then under half its size, last changed."""
        dirty_size = size = self.topics.log_bytes()
        began = changed = self._now()

        def settled() -> bool:
            nonlocal size, changed
            if (current := self.topics.log_bytes()) != size:
                size, changed = current, self._now()
            return size < dirty_size / 2 and time.time() - changed.unix_seconds > SETTLED_AFTER_SECONDS

        self.topics.alter({"cleanup.policy": "compact"})
        self.trial.broker.wait_until(settled, "compaction")
        return began, changed

    def verify(self) -> None:
        # The record that rolled the log repeats a key, and counts as well while its segment is active.
        expect_records(self.topics.drain(), self.keys + 1, self.keys)

    def _now(self) -> Moment:
        return Moment(time.time(), self.trial.cpu_seconds())


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    log = DirtyLog(trial)
    os.sync()
    trial.pause(3)
    began, ended = log.compact()
    log.verify()
    return {CPU: ended.cpu_seconds - began.cpu_seconds}
