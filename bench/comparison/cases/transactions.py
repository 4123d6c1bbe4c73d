"""CPU for a committed transaction.

32 producers each commit one transaction after another, in the newer protocol, after as many to warm up. A
transaction writes a record of 100 bytes to each of three partitions.
"""

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial, expect_records
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
CPU = Row("CPU for a committed transaction", "µs", BelowKafka(3))
ROWS = [CPU]
PRODUCERS, PARTITIONS = 32, 3


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    topics, rounds = trial.create("ledger", PARTITIONS), trial.scaled(1500)
    transact = ["transact", f"--producers={PRODUCERS}", f"--rounds={rounds}"]
    topics.run(*transact)
    before = trial.cpu_seconds()
    topics.run(*transact)
    cpu = (trial.cpu_seconds() - before) / (PRODUCERS * rounds)

    def committed() -> int:
        return topics.drain("--isolation-level=read_committed")

    # The last markers may still be on their way.
    due = 2 * PRODUCERS * rounds * PARTITIONS
    trial.broker.wait_until(lambda: committed() >= due, "the last markers")
    expect_records(committed(), due)
    return {CPU: cpu * 1e6}
