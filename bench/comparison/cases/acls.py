"""CPU for a small produce with 10,000 ACLs, and without an authorizer.

Two brokers take turns, in short rounds whose order alternates, and the median round of each counts. A request
has one record of 100 bytes, and five are in flight. The writer is no super user: an ACL gives it its right.
Kafka is left out, since it needs many minutes for this.
"""

from dataclasses import replace

from comparison.table import Figures, Median, Row, Within
from comparison.trial import EQUAL_DURABILITY, Topics, Trial, expect_records
from harness.broker import AUTHORIZER, Settings
from harness.cluster import Cluster

NODES = 1
SETTINGS: Settings = {}
OPEN = Row("CPU for a small produce, without an authorizer", "µs", None)
GUARDED = Row("CPU for a small produce, with 10,000 ACLs", "µs", Within(1.02, OPEN, "that without"))
ROWS = [OPEN, GUARDED]
ACLS, PARTITIONS, WARM_UP, ROUNDS = 10_000, 18, 5, 41


def measure(trial: Trial) -> Figures:
    # This leaves the cluster itself open, for the generator to make the topic and the ACLs.
    settings = {**EQUAL_DURABILITY, **AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}
    with Cluster(trial.broker.data.parent, trial.broker.millrace, settings, size=1) as guarded:
        sides = {OPEN: prepare(trial), GUARDED: prepare(replace(trial, cluster=guarded))}
        sides[GUARDED].run("grant", f"--others={ACLS}")

        records = trial.scaled(2000)
        costs: dict[Row, list[float]] = {row: [] for row in ROWS}
        for turn in range(WARM_UP + ROUNDS):
            for row in ROWS if turn % 2 else reversed(ROWS):
                costs[row].append(cost(sides[row], records))
        for topics in sides.values():
            expect_records(topics.drain(), (WARM_UP + ROUNDS) * records * PARTITIONS)
    return {row: Median.of(rounds[WARM_UP:]) for row, rounds in costs.items()}


def prepare(trial: Trial) -> Topics:
    trial.broker.start()
    return trial.create("orders", PARTITIONS)


def cost(topics: Topics, records: int) -> float:
    """Microseconds for each request."""
    before = topics.trial.cpu_seconds()
    topics.run("fill", f"--records={records}", "--record-size=100", "--batch-size=0")
    return (topics.trial.cpu_seconds() - before) / (records * PARTITIONS) * 1e6
