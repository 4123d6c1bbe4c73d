"""Runs `millrace bench` against a trial's brokers, and finds what its measured stretch cost them."""

import json
import math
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
    sleeps_per_second: float
    """Not a number, unless they were counted."""

    @property
    def records(self) -> float:
        return float(self.run["records_per_second"] * self.run["seconds"])

    @property
    def cpu_us_per_record(self) -> float:
        return 1e6 * self.cpu_seconds / self.records

    @property
    def sleeps_per_record(self) -> float:
        return float(self.sleeps_per_second / self.run["records_per_second"])

    def micros(self, percentile: str, latency: str = "end_to_end") -> float:
        return float(self.run["latency_ns"][latency][percentile] / 1e3)


def bench(
    trial: Trial, *flags: str, seconds: float, warm_up: float = 1, counts_sleeps: bool = False
) -> Measured:
    """An invalid run of Millrace's gives no figures. One of Kafka's counts, and is said to be invalid."""
    duration = max(1, seconds * trial.scale)
    times = [f"--duration={duration}", f"--warm-up={warm_up * trial.scale}"]
    command = [str(trial.generator), "bench", f"--bootstrap-server={trial.cluster.address}", "--json", "-q"]
    samples: list[tuple[float, float]] = []
    sleeps: list[tuple[float, float]] = []
    with tempfile.TemporaryFile() as output:
        with subprocess.Popen([*command, *times, *flags], stdout=output) as child:
            while child.poll() is None:
                time.sleep(0.05)
                samples.append((time.time(), trial.all_cpu_seconds()))
                # Seldom, since it reads a file for each thread.
                if counts_sleeps and (not sleeps or time.time() > sleeps[-1][0] + duration / 5):
                    sleeps.append((time.time(), trial.sleeps()))
        if child.returncode not in (0, INVALID_RUN):
            raise BrokerError(f"millrace bench exited with {child.returncode}\n{trial.broker.last_words()}")
        output.seek(0)
        run = json.load(output)["targets"][0]["runs"][0]
    for reason in run["invalid"]:
        if trial.broker.millrace:
            raise BrokerError(f"{' '.join(flags)}: {reason}")
        print(f"   invalid: {' '.join(flags)}: {reason}", file=sys.stderr)
    began = run["started_unix_seconds"]
    ended = began + run["seconds"]
    within = [sample for sample in sleeps if began <= sample[0] <= ended]
    return Measured(run, value_at(samples, ended) - value_at(samples, began), slope(within))


def slope(samples: list[tuple[float, float]]) -> float:
    if len(samples) < 2:
        return math.nan
    (start, low), (end, high) = samples[0], samples[-1]
    return (high - low) / (end - start)


def value_at(samples: list[tuple[float, float]], moment: float) -> float:
    """On the line between the two samples around it."""
    after = min(max(bisect(samples, (moment, 0.0)), 1), len(samples) - 1)
    (start, low), (end, high) = samples[after - 1], samples[after]
    return low + (high - low) * (moment - start) / (end - start)


def warm_up(trial: Trial) -> None:
    """Gives a JVM time to compile its paths for writing and for reading."""
    bench(trial, *ONE_RECORD_EACH, "--rate=max", "--producers=6", "--partitions=18", seconds=10)
