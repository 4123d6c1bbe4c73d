"""The broker's CPU under Java's and librdkafka's own producers and consumers.

Each writes a million records of 200 bytes to six partitions with its default settings, and reads them back
in a group. Java is Kafka's perf tools, and librdkafka is kcat. A first round is not measured.
"""

import subprocess
from collections.abc import Sequence
from pathlib import Path

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial, expect_records
from harness.broker import KAFKA, Settings

NODES = 1
SETTINGS: Settings = {}
ROWS = [
    Row(f"CPU for a million records that {client} {does}", "s", BelowKafka(1))
    for client in ("Java", "librdkafka")
    for does in ("writes", "reads")
]
SIZE, PARTITIONS = 200, 6


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    records = trial.scaled(1_000_000)
    lines = trial.broker.data.parent / "lines"
    lines.write_text(("x" * SIZE + "\n") * records)
    return trial.in_rounds(lambda turn: one_round(trial, turn, lines, records), unmeasured=1)


def one_round(trial: Trial, turn: int, lines: Path, records: int) -> Figures:
    address, costs = trial.broker.address, []

    def charge(command: Sequence[str | Path]) -> str:
        before = trial.cpu_seconds()
        output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
        costs.append((trial.cpu_seconds() - before) * 1e6 / records)
        return output

    java, kcat = (trial.create(f"{name}-{turn}", PARTITIONS).name + ".0" for name in ("java", "kcat"))
    common = [f"--bootstrap-server={address}", f"--topic={java}", f"--num-records={records}"]
    charge([KAFKA, "producer-perf-test", *common, f"--record-size={SIZE}", "--throughput=-1"])
    read = charge([KAFKA, "consumer-perf-test", *common])
    expect_records(int(read.splitlines()[-1].split(",")[4]), records)
    charge(["kcat", "-b", address, "-P", "-t", kcat, "-l", lines])
    read = charge(["kcat", "-b", address, "-G", kcat, "-o", "beginning", f"-c{records}", "-f", ".", kcat])
    expect_records(len(read), records)
    return dict(zip(ROWS, costs, strict=True))
