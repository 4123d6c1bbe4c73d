"""Restart after kill -9, with 2 GB unsynced over 100 partitions.

No segment rolls, so neither broker has a recovery point and both must check everything. The page cache
survives the kill, so this measures the checking and not the disk.
"""

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import GIB, KIB, Trial
from harness.broker import Settings

NODES = 1
# Kafka's controller turns a killed broker away until its old session expires, by default after 9 s.
# That timer would hide the recovery.
SETTINGS: Settings = {"broker.session.timeout.ms": 1000, "broker.heartbeat.interval.ms": 200}
RESTART = Row("restart after kill -9, 2 GB unsynced in 100 partitions", "s", BelowKafka(3))
ROWS = [RESTART]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    topics = trial.create("crash", 100)
    records = trial.scaled(2 * GIB // KIB // topics.partitions)
    topics.fill(records, size=KIB)
    trial.broker.kill()
    return {RESTART: trial.time_start(topics, records * topics.partitions)}
