"""What a case works with: the brokers, the load generator, and gauges on a broker's process."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from comparison.table import Figures, medians
from harness.broker import Broker, BrokerError, Settings
from harness.cluster import Cluster

KIB, MIB, GIB = 2**10, 2**20, 2**30
# Kafka acknowledges from the page cache even where it has one replica.
EQUAL_DURABILITY: Settings = {"millrace.sync.lone.replica": "false"}


@dataclass(frozen=True)
class Trial:
    cluster: Cluster
    generator: Path
    """The `millrace` binary, whichever broker is on trial."""

    scale: float
    rounds: int
    seed: int | None
    """Varies the sizes of the shapes."""

    @property
    def broker(self) -> Broker:
        """The first node, which in most cases is the only one."""
        return self.cluster.nodes[0]

    def scaled(self, amount: int) -> int:
        return max(1, round(amount * self.scale))

    def pause(self, seconds: float) -> None:
        time.sleep(max(1, seconds * self.scale))

    def in_rounds(self, one_round: Callable[[int], Figures], unmeasured: int = 0) -> Figures:
        """The medians of the rounds, each of which is given its number. The unmeasured ones come first."""
        return medians([one_round(turn) for turn in range(unmeasured + self.rounds)][unmeasured:])

    def create(self, name: str, partitions: int, settings: Settings | None = None) -> "Topics":
        topics = Topics(self, name, partitions)
        topics.run("create", *assignments(settings or {}))
        return topics

    def time_start(self, topics: "Topics", records: int) -> float:
        """Seconds from starting the process until every partition serves, with all of its records."""
        began = time.monotonic()
        self.broker.spawn()
        found = json.loads(topics.run("await"))["end_offsets"]
        elapsed = time.monotonic() - began
        expect_records(found, records)
        return elapsed

    def cpu_seconds(self, node: Broker | None = None) -> float:
        # The id that clock_getcpuclockid(3) gives: all threads, in nanoseconds rather than ticks.
        return time.clock_gettime(~(node or self.broker).process.pid << 3 | 2)

    def all_cpu_seconds(self) -> float:
        self.cluster.check_alive()
        return sum(map(self.cpu_seconds, self.cluster.nodes))

    def sleeps(self) -> int:
        """The voluntary context switches of all the nodes' threads, except those that have ended."""
        total = 0
        for node in self.cluster.nodes:
            for status in Path(f"/proc/{node.process.pid}/task").glob("*/status"):
                with suppress(FileNotFoundError, ProcessLookupError):
                    total += read_gauge(status, "voluntary_ctxt_switches")
        return total

    def busiest_percent(self, seconds: float) -> float:
        """The most of a core that any node uses during a pause."""
        began, before = time.monotonic(), {node: self.cpu_seconds(node) for node in self.cluster.nodes}
        self.pause(seconds)
        self.cluster.check_alive()
        used = max(self.cpu_seconds(node) - earlier for node, earlier in before.items())
        return 100 * used / (time.monotonic() - began)

    def resident_kib(self) -> int:
        return self._gauge("status", "VmRSS")

    def bytes_read_from_disk(self) -> int:
        return self._gauge("io", "read_bytes")

    def open_files(self) -> int:
        return len(os.listdir(f"/proc/{self.broker.process.pid}/fd"))

    def _gauge(self, file: str, name: str) -> int:
        self.broker.check_alive()
        return read_gauge(Path(f"/proc/{self.broker.process.pid}/{file}"), name)


@dataclass(frozen=True)
class Topics:
    """Partitions under one name, which the generator spreads over topics of at most 1,000."""

    trial: Trial
    name: str
    partitions: int
    connection: tuple[str, ...] = ()
    """Flags that take the generator to another listener than the cluster's own."""

    def alter(self, settings: Settings) -> None:
        self.run("alter", *assignments(settings))

    def fill(self, records: int, size: int, keys: int | None = None) -> None:
        """Writes `records` to each partition."""
        self.run("fill", f"--records={records}", f"--record-size={size}", f"--keys={keys or records}")

    def drain(self, *flags: str) -> int:
        return int(json.loads(self.run("drain", *flags))["records"])

    def write_through(self, fault: Callable[[], None]) -> "Disruption":
        """Writes with acks=all from before the fault until each partition has taken a write after it."""
        with self.writing("failover") as generator:
            fault()
            output, complaint = generator.communicate()
        if generator.returncode != 0:
            raise BrokerError(complaint)
        return Disruption(**json.loads(output))

    def files(self) -> list[Path]:
        """Every file of these topics, also under a name that marks it for deletion."""
        found: list[Path] = []
        for directory in self.trial.broker.data.glob(f"{self.name}.*"):
            with suppress(FileNotFoundError):
                found += directory.iterdir()
        return found

    def log_bytes(self) -> int:
        """The size of the segments, including those that the cleaner is writing."""
        total = 0
        for file in self.files():
            with suppress(FileNotFoundError):
                total += file.stat().st_size if ".log" in file.suffixes else 0
        return total

    def run(self, *arguments: str) -> str:
        with self.running(*arguments) as generator:
            return self.finish(generator)

    @contextmanager
    def running(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        connection = self.connection or [f"--bootstrap-server={self.trial.cluster.address}"]
        command = [str(self.trial.generator), "bench", "load", *connection]
        command += [f"--topic-prefix={self.name}", f"--partitions={self.partitions}"]
        pipe = subprocess.PIPE
        with subprocess.Popen(
            [*command, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, text=True
        ) as child:
            try:
                yield child
            finally:
                child.kill()

    @contextmanager
    def writing(self, *arguments: str) -> Iterator[subprocess.Popen[str]]:
        """Runs a load that lasts until its input ends, and yields once it has begun to write."""
        with self.running(*arguments) as generator:
            assert generator.stderr
            if (line := generator.stderr.readline()) != "writing\n":
                raise BrokerError(line + self.trial.broker.last_words())
            yield generator

    def finish(self, generator: subprocess.Popen[str], text: str | None = None) -> str:
        """Gives the generator its input and returns its output, but does not wait on a dead broker."""
        while True:
            try:
                output, complaint = generator.communicate(text, timeout=1)
                break
            except subprocess.TimeoutExpired:
                text = None
                self.trial.broker.check_alive()
        if generator.returncode != 0:
            raise BrokerError(complaint + self.trial.broker.last_words())
        return output


@dataclass(frozen=True)
class Disruption:
    acknowledged: int
    failed: int
    longest_ms: float


def read_gauge(file: Path, name: str) -> int:
    lines = file.read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(f"{name}:"))


def assignments(settings: Settings) -> list[str]:
    return [f"{key}={value}" for key, value in settings.items()]


def expect_records(found: int, *allowed: int) -> None:
    if found not in allowed:
        raise BrokerError(f"the broker holds {found:,} records, not {allowed[0]:,}")
