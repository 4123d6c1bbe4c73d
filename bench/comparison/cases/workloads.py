"""Five workloads in which thread-per-core brokers have lost to Kafka, at their small sizes.

They are cut to the lengths below, and both brokers check retention every second, so that it is reached.
"""

from comparison.instrument import bench, warm_up
from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial
from harness.broker import ROOT, Settings

NODES = 1
SETTINGS: Settings = {
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,
    "log.segment.delete.delay.ms": 1000,
}
AHEAD = BelowKafka(1)
SECONDS = {
    "many-clients": 20,
    "long-run": 60,
    "retention": 30,
    "keyed-batches": 20,
    "saturated-disk": 10,
}
CPU = {name: Row(f"{name}, CPU for a record", "µs", AHEAD) for name in SECONDS}
TAILS = {name: Row(f"{name}, end-to-end p99", "ms", AHEAD) for name in list(SECONDS)[:4]}
SATURATED = Row("saturated-disk, time to write 1 GB", "s", AHEAD)
ROWS = sorted([*CPU.values(), *TAILS.values(), SATURATED], key=lambda row: row.title)


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    warm_up(trial)
    runs = {
        name: bench(trial, str(ROOT / f"bench/workloads/small/{name}.yaml"), seconds=seconds, warm_up=3)
        for name, seconds in SECONDS.items()
    }
    return {
        **{row: runs[name].cpu_us_per_record for name, row in CPU.items()},
        **{row: runs[name].micros("p99") / 1e3 for name, row in TAILS.items()},
        SATURATED: 1e9 / 8192 / runs["saturated-disk"].run["records_per_second"],
    }
