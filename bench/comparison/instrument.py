"""Runs `millrace bench` against a trial's brokers, and finds what its measured stretch cost them."""

import json
import subprocess
import sys
import tempfile
import time
from bisect import bisect
from dataclasses import dataclass
from typing import Any

from comparison.trial import Trial
from harness.broker import BrokerError

INVALID_RUN = 3
ONE_RECORD_EACH = ["--record-size=100", "--batch-size=0", "--max-request-size=0"]


@dataclass(frozen=True)
class Measured:
    run: dict[str, Any]
    """As in result.json."""

    cpu_seconds: float

    @property
    def records(self) -> float:
        return float(self.run["records_per_second"] * self.run["seconds"])

    @property
    def cpu_us_per_record(self) -> float:
        return 1e6 * self.cpu_seconds / self.records

    def micros(self, percentile: str, latency: str = "end_to_end") -> float:
        return float(self.run["latency_ns"][latency][percentile] / 1e3)


def bench(trial: Trial, *flags: str, seconds: float, warm_up: float = 1) -> Measured:
    """An invalid run of Millrace's gives no figures. One of Kafka's counts, and is said to be invalid."""
    times = [f"--duration={max(1, seconds * trial.scale)}", f"--warm-up={warm_up * trial.scale}"]
    command = [str(trial.generator), "bench", f"--bootstrap-server={trial.cluster.address}", "--json", "-q"]
    samples: list[tuple[float, float]] = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen([*command, *times, *flags], stdout=output) as child:
            while child.poll() is None:
                time.sleep(0.05)
                samples.append((time.time(), trial.all_cpu_seconds()))
        if child.returncode not in (0, INVALID_RUN):
            raise BrokerError(f"millrace bench exited with {child.returncode}\n{trial.broker.last_words()}")
        output.seek(0)
        run = json.load(output)["targets"][0]["runs"][0]
    for reason in run["invalid"]:
        if trial.broker.millrace:
            raise BrokerError(f"{' '.join(flags)}: {reason}")
        print(f"   invalid: {' '.join(flags)}: {reason}", file=sys.stderr)
    began = run["started_unix_seconds"]
    return Measured(run, value_at(samples, began + run["seconds"]) - value_at(samples, began))


def value_at(samples: list[tuple[float, float]], moment: float) -> float:
    """On the line between the two samples around it."""
    after = min(max(bisect(samples, (moment, 0.0)), 1), len(samples) - 1)
    (start, low), (end, high) = samples[after - 1], samples[after]
    return low + (high - low) * (moment - start) / (end - start)


def warm_up(trial: Trial) -> None:
    """Gives a JVM time to compile its paths for writing and for reading."""
    bench(trial, *ONE_RECORD_EACH, "--rate=max", "--producers=6", "--partitions=18", seconds=10)
