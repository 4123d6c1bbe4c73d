"""Two hot partitions that start on one core, against two that start on different cores.

Four producers write as fast as they can, with two keys. Of 32 partitions the keys pick numbers 19 and 21, which are
dealt to the same one of two cores. Of 30 they pick 18 and 19.
"""

from comparison.instrument import bench, warm_up
from comparison.table import BelowKafka, Figures, Row, Within
from comparison.trial import Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {"millrace.cores": 2}
LOAD = ["--keys=2", "--producers=4", "--subscriptions=0", "--rate=max"]
APART = Row("two hot partitions on two cores, time for a record", "µs", BelowKafka(1))
TOGETHER = Row("the same, starting on one core", "µs", Within(1.15, APART, "two cores"))
ROWS = [APART, TOGETHER]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    warm_up(trial)
    runs = {
        row: bench(trial, *LOAD, f"--partitions={count}", seconds=5) for row, count in [(APART, 30), (TOGETHER, 32)]
    }
    return {row: 1e6 / measured.run["records_per_second"] for row, measured in runs.items()}
