"""CPU of three nodes with 10,000 idle partitions of three replicas.

Each partition holds a record that has reached every replica. The figure is that of the busiest node.
"""

from comparison.table import Figures, Row, Under
from comparison.trial import Trial
from harness.broker import Settings

NODES = 3
SETTINGS: Settings = {}
CPU = Row("CPU of a node with 10,000 idle replicated partitions", "% of a core", Under(2))
ROWS = [CPU]


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    trial.create("idle", trial.scaled(10_000))
    trial.pause(15)
    return {CPU: trial.busiest_percent(15)}
