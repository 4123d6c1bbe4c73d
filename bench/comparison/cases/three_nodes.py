"""Three nodes' CPU and latency in everyday work.

comparison/serving.py has the work. CPU is that of all three together.
"""

from comparison.serving import Serving
from comparison.table import Figures
from comparison.trial import Trial
from harness.broker import Settings

NODES = 3
SETTINGS: Settings = {}
SERVING = Serving.aiming_for(
    {
        "Small, CPU for a request": 10,
        "Bulk, CPU to write 1 GB": 4,
        "Paced, CPU for a record": 3,
        "Paced, p99": 10,
        "Wide, CPU for a record": 30,
    },
    rate=1000,
)
ROWS = SERVING.rows


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    return SERVING.measure(trial)
