"""CPU for a transaction, and for reading with read_committed.

32 producers each end one transaction after another, in the newer protocol, and abort every tenth. A
transaction writes a record of 100 bytes to each of three partitions. A first round is not measured.
"""

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial, expect_records
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
CPU = Row("CPU for a transaction", "µs", BelowKafka(3))
READ = Row("CPU to read a million of their records with read_committed", "s", BelowKafka(1))
ROWS = [CPU, READ]
PRODUCERS, PARTITIONS, ABORT_EVERY = 32, 3, 10


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    return trial.in_rounds(lambda turn: one_round(trial, turn), unmeasured=1)


def one_round(trial: Trial, turn: int) -> Figures:
    topics, rounds = trial.create(f"ledger-{turn}", PARTITIONS), trial.scaled(1000)
    before = trial.cpu_seconds()
    topics.run("transact", f"--producers={PRODUCERS}", f"--rounds={rounds}", f"--abort-every={ABORT_EVERY}")
    cpu = (trial.cpu_seconds() - before) / (PRODUCERS * rounds)

    def committed() -> int:
        return topics.drain("--isolation-level=read_committed")

    # The last markers may still be on their way.
    due = PRODUCERS * (rounds - rounds // ABORT_EVERY) * PARTITIONS
    trial.broker.wait_until(lambda: committed() >= due, "the last markers")
    before = trial.cpu_seconds()
    expect_records(committed(), due)
    return {CPU: cpu * 1e6, READ: (trial.cpu_seconds() - before) / due * 1e6}
