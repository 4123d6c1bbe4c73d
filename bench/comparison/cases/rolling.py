"""A rolling restart of three nodes under acks=all load.

Each node gets SIGTERM and is started again. The next one follows once every replica is in sync and the
preferred ones lead. A write fails if it gets an error that clients do not retry, or no answer in 30 s.
"""

from comparison.table import Figures, Row, Under
from comparison.trial import Trial
from harness.broker import Settings

NODES = 3
SETTINGS: Settings = {}
FAILED = Row("writes that fail in a rolling restart", "writes", Under(1))
PAUSE = Row("the longest pause in it", "ms", None)
ROWS = [FAILED, PAUSE]


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    topics = trial.create("rolling", 6)

    def roll() -> None:
        for node in trial.cluster.nodes:
            trial.pause(1)
            node.stop()
            node.start()
            topics.run("settle")

    disruption = topics.write_through(roll)
    return {FAILED: disruption.failed, PAUSE: disruption.longest_ms}
