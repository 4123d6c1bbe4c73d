"""A group of 1,000 members on the consumer protocol shares out 10,000 partitions.

The members start a millisecond apart, and heartbeat when their broker tells them to. Meanwhile another
client asks the same coordinator something trivial, again and again. Its longest wait bounds any single step
of the coordinator, and includes the time that the generator spent on the members meanwhile.
"""

import json

from comparison.table import BelowKafka, Figures, Row, Under
from comparison.trial import Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
SETTLE = Row("1,000 members settle on 10,000 partitions", "s", BelowKafka(2))
WAIT = Row("longest wait for their coordinator", "ms", Under(10))
ROWS = [SETTLE, WAIT]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    topics = trial.create("shared", trial.scaled(10_000))
    topics.run("rebalance", "--group=warm-up", f"--members={trial.scaled(100)}")
    figures = json.loads(topics.run("rebalance", "--group=measured", f"--members={trial.scaled(1000)}"))
    return {SETTLE: figures["seconds"], WAIT: figures["longest_ms"]}
