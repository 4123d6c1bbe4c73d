"""CPU for an offset commit, and memory for a million committed offsets.

For the first, 32 groups commit one partition each, again and again, after as many commits to warm up. For the
second, 1,000 groups commit 1,000 partitions each, and the figure is the whole resident set.
"""

from comparison.table import BelowKafka, Figures, Row, Under
from comparison.trial import KIB, Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {}
CPU = Row("CPU for an offset commit", "µs", BelowKafka(3))
MEMORY = Row("memory with a million committed offsets", "MB", Under(150))
ROWS = [CPU, MEMORY]
GROUPS = 32


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    one, rounds = trial.create("one", 1), trial.scaled(4000)
    commit = ["commit", f"--groups={GROUPS}", f"--rounds={rounds}"]
    one.run(*commit)
    before = trial.cpu_seconds()
    one.run(*commit)
    cpu = (trial.cpu_seconds() - before) / (GROUPS * rounds)

    trial.create("many", 1000).run("commit", f"--groups={trial.scaled(1000)}", "--rounds=1")
    return {CPU: cpu * 1e6, MEMORY: trial.resident_kib() * KIB / 1e6}
