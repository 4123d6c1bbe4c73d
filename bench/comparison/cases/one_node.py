"""One node's start, and its CPU and latency in everyday work.

comparison/serving.py has the work. The start is a clean restart with no data, until the first answer.
"""

import time

from comparison.serving import Serving
from comparison.table import BelowKafka, Figures, Row
from comparison.trial import KIB, MIB, Trial, expect_records
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
START = Row("Start", "ms", BelowKafka(50))
MEMORY = Row("Memory when empty", "MB", BelowKafka(15))
FETCH = Row("Bulk, CPU to read 1 GB", "s", BelowKafka(1.3))
SERVING = Serving.aiming_for(
    {
        "Small, CPU for a request": 8,
        "Bulk, CPU to write 1 GB": 3,
        "Paced, CPU for a record": 3.5,
        "Paced, p50": 1.3,
        "Paced, p99": 10,
        "Paced, p99.9": 8,
        "Wide, CPU for a record": 25,
        "Wide, p99": 25,
    },
    rate=3000,
)
ROWS = [START, MEMORY, *SERVING.rows[:2], FETCH, *SERVING.rows[2:]]
PARTITIONS = 18


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    starts = trial.in_rounds(lambda _: restart(trial))
    return starts | SERVING.measure(trial) | trial.in_rounds(lambda turn: read_back(trial, turn))


def restart(trial: Trial) -> Figures:
    trial.broker.stop()
    began = time.monotonic()
    trial.broker.spawn()
    trial.broker.wait_until(trial.broker.live_brokers, "the broker to answer", pause=0.001)
    return {START: 1e3 * (time.monotonic() - began), MEMORY: trial.resident_kib() * KIB / 1e6}


def read_back(trial: Trial, turn: int) -> Figures:
    topics, records = trial.create(f"bulk-{turn}", PARTITIONS), trial.scaled(600 * MIB // KIB // PARTITIONS)
    topics.fill(records, KIB)
    before = trial.cpu_seconds()
    expect_records(topics.drain(), records * PARTITIONS)
    return {FETCH: (trial.cpu_seconds() - before) / (topics.log_bytes() / 1e9)}
