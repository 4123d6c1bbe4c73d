"""`millrace import` copies and verifies 1 GB in eight partitions, from one Millrace node to another.

The time runs from the command's start to the end of its cut-over. The target syncs, as it does by default.
"""

import subprocess
import time
from dataclasses import replace

from comparison.table import Figures, Row, Under
from comparison.trial import GIB, KIB, Topics, Trial, expect_records
from harness.broker import BrokerError, Settings
from harness.cluster import Cluster

NODES = 1
SETTINGS: Settings = {}
IMPORT = Row("time to import 1 GB", "s", Under(6))
ROWS = [IMPORT]
PARTITIONS = 8


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    topics, records = trial.create("source", PARTITIONS), trial.scaled(GIB // KIB // PARTITIONS)
    topics.fill(records, KIB)
    return trial.in_rounds(lambda turn: one_round(topics, turn, records * PARTITIONS))


def one_round(topics: Topics, turn: int, records: int) -> Figures:
    trial, home = topics.trial, topics.trial.broker.data.parent / f"target-{turn}"
    home.mkdir()
    with Cluster(home, trial.broker.millrace, {}, size=1) as target:
        target.start()
        command = [str(trial.broker.millrace), "import", f"--source={trial.cluster.address}"]
        command += [f"--bootstrap-server={target.address}", "--cut-over", "--still-for=0"]
        began = time.monotonic()
        ended = subprocess.run(command, capture_output=True, text=True, check=False)
        seconds = time.monotonic() - began
        if ended.returncode != 0:
            raise BrokerError(ended.stderr)
        expect_records(replace(topics, trial=replace(trial, cluster=target)).drain(), records)
    return {IMPORT: seconds / (topics.log_bytes() / 1e9)}
