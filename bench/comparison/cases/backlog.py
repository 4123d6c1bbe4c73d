"""Consumers catch up on a backlog of 1 GiB, while the producers go on.

It is bench/workloads/small/backlog.yaml. The backlog is in the page cache, if that has room.
"""

from comparison.instrument import bench, warm_up
from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial
from harness.broker import ROOT, Settings

NODES = 1
SETTINGS: Settings = {"log.segment.delete.delay.ms": 0}
DRAIN = Row("a backlog of 1 GiB, time to drain it", "s", BelowKafka(1.3))
CPU = Row("its CPU for a record", "µs", BelowKafka(1))
PUBLISH = Row("its publish p99", "ms", BelowKafka(1))
ROWS = [DRAIN, CPU, PUBLISH]


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    if not trial.broker.millrace:
        warm_up(trial)
    return trial.in_rounds(lambda _: one_round(trial))


def one_round(trial: Trial) -> Figures:
    # A run lasts until the backlog is drained, however short its duration.
    run = bench(trial, str(ROOT / "bench/workloads/small/backlog.yaml"), seconds=1, warm_up=3)
    return {
        DRAIN: run.run["drain_seconds"] or float("inf"),
        CPU: run.cpu_us_per_record,
        PUBLISH: run.micros("p99", "publish") / 1e3,
    }
