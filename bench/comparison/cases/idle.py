"""CPU of a broker with 100 partitions and no clients."""

from comparison.table import Figures, Row, Under
from comparison.trial import Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
CPU = Row("CPU of an idle broker", "% of a core", Under(1))
ROWS = [CPU]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    trial.create("idle", 100).fill(records=1, size=100)
    trial.pause(10)
    return {CPU: trial.busiest_percent(10)}
