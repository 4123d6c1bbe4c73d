"""`millrace bench` beside kafka-producer-perf-test, on work that both can measure.

A linger of 100 ms spreads the latencies over a range that whole milliseconds can show, and nothing stalls.
"""

import re
import subprocess

from comparison.instrument import bench
from comparison.table import Figures, Row, Within
from comparison.trial import Trial
from harness.broker import KAFKA, BrokerError, Settings

NODES = 1
SETTINGS: Settings = {}
FIGURES = [("rate", "a second"), ("mean", "ms"), ("p50", "ms"), ("p99", "ms")]
THEIRS = [Row(f"kafka-producer-perf-test, {name}", unit, None) for name, unit in FIGURES]
OURS = [
    Row(f"millrace bench, {name}", unit, Within(1.05, theirs, "Kafka's tool", either_way=True))
    for (name, unit), theirs in zip(FIGURES, THEIRS, strict=True)
]
ROWS = [row for pair in zip(THEIRS, OURS, strict=True) for row in pair]
RATE, SECONDS = 1000, 20
SUMMARY = r"steady state records sent, ([\d.]+) rec.* ([\d.]+) ms avg.* (\d+) ms 50th.* (\d+) ms 99th"


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    flags = [f"--rate={RATE}", "--record-size=100", "--partitions=1", "--linger-ms=100", "--consumers=0"]
    run = bench(trial, *flags, seconds=SECONDS, warm_up=3)
    ours = [run.run["records_per_second"], *(run.micros(name, "publish") / 1e3 for name, _ in FIGURES[1:])]
    return dict(zip(OURS + THEIRS, ours + perf_test(trial), strict=True))


def perf_test(trial: Trial) -> list[float]:
    topic, warm_up = trial.create("perf", 1).name + ".0", 3 * RATE
    command = [str(KAFKA), "producer-perf-test", f"--bootstrap-server={trial.broker.address}"]
    command += [f"--topic={topic}", f"--throughput={RATE}", "--record-size=100"]
    command += [f"--num-records={warm_up + trial.scaled(SECONDS * RATE)}", f"--warmup-records={warm_up}"]
    command += ["--command-property", "linger.ms=100"]
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    if not (summary := re.search(SUMMARY, output)):
        raise BrokerError(f"the tool printed no summary:\n{output}")
    return [float(figure) for figure in summary.groups()]
