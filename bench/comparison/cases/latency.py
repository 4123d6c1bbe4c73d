"""Produce p99 when quiet, and during rolls, a deletion, a compaction and a cold read.

One producer sends 2,000 records of 1 KiB a second to four partitions, each record in its own request with
acks=all, and times them from when they were due. The rolls are in those partitions. The other events
happen to 1 GB of other data each, and are measured from start to end, but for at least a second.
"""

import json
import os
import sys
import time

from comparison.cases import compaction
from comparison.table import Figures, Row, Within
from comparison.trial import GIB, KIB, MIB, Topics, Trial, expect_records
from harness.broker import BrokerError, Settings

NODES = 1
SETTINGS: Settings = {**compaction.SETTINGS, "log.initial.task.delay.ms": 0}
QUIET = Row("produce p99, quiet", "ms", None)
ROLL, DELETION, COMPACTION, COLD_READ = (
    Row(f"produce p99 during {event}", "ms", Within(2, QUIET, "quiet"))
    for event in ["rolls", "a deletion", "a compaction", "a cold read"]
)
ROWS = [QUIET, ROLL, DELETION, COMPACTION, COLD_READ]

Window = tuple[float, float]
"""From and to, in Unix seconds."""


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    paced = trial.create("paced", 4)
    dirty = compaction.DirtyLog(trial)
    backlog = trial.create("backlog", 4, {"segment.bytes": 128 * MIB})
    records = trial.scaled(GIB // KIB // backlog.partitions)
    backlog.fill(records, KIB)
    os.sync()

    with paced.writing("pace", "--rate=2000", f"--record-size={KIB}") as producer:
        # Long enough for a JVM to have compiled its produce path.
        trial.pause(2 if trial.broker.millrace else 20)
        windows = {
            QUIET: lasting(trial, 10),
            COLD_READ: read_cold(trial, backlog, records * backlog.partitions),
            DELETION: delete(trial, backlog),
            COMPACTION: compact(dirty),
            ROLL: roll(trial, paced),
        }
        output = paced.finish(producer, "".join(f"{began} {ended}\n" for began, ended in windows.values()))
    dirty.verify()

    figures: Figures = {}
    for row, line in zip(windows, output.splitlines(), strict=True):
        print(f"   {row.title}: {line}", file=sys.stderr)
        figures[row] = json.loads(line)["p99_ms"]
    return figures


def lasting(trial: Trial, seconds: float) -> Window:
    began = time.time()
    trial.pause(seconds)
    return began, time.time()


def since(began: float) -> Window:
    """A window that ends now, or a second after it began. A rest follows, for any queue to drain."""
    ended = max(time.time(), began + 1)
    time.sleep(ended + 1 - time.time())
    return began, ended


def read_cold(trial: Trial, backlog: Topics, records: int) -> Window:
    for path in backlog.files():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    time.sleep(1)

    began, read_before = time.time(), trial.bytes_read_from_disk()
    expect_records(backlog.drain(), records)
    if trial.bytes_read_from_disk() - read_before < backlog.log_bytes() / 2:
        raise BrokerError("the backlog did not come from a disk: is target/ on tmpfs?")
    return since(began)


def delete(trial: Trial, backlog: Topics) -> Window:
    began = time.time()
    backlog.run("delete")
    trial.broker.wait_until(lambda: not backlog.files(), "the deleted topic's files to go")
    return since(began)


def compact(dirty: compaction.DirtyLog) -> Window:
    began, ended = dirty.compact()
    return began.unix_seconds, max(ended.unix_seconds, began.unix_seconds + 1)


def roll(trial: Trial, paced: Topics) -> Window:
    """Kafka's smallest segments, which this producer fills twice a second."""
    began = time.time()
    paced.alter({"segment.bytes": MIB})
    trial.pause(10)
    return since(began)
