"""Fifteen shapes of production traffic. Each can be named alone, and `shapes` stands for them all.

Producers are idempotent and write with acks=all, and a consumer reads everything. A shape with a rate gives
its latencies, and one without gives its throughput. A sleep is a voluntary context switch of any thread.

The shapes run in turn on the same brokers. A new JVM for each would still be compiling when measured.
"""

import random
import sys
from dataclasses import dataclass
from statistics import geometric_mean

from comparison.instrument import bench, warm_up
from comparison.table import BelowKafka, Figures, Result, Row, Under
from comparison.trial import KIB, Trial
from harness.broker import BrokerError, Settings

SECONDS = 4
SMALLEST, LARGEST = 0.6, 1.5
"""What a seed can multiply a size by."""

KEYED = ("--keys=random",)
SYNCED = ("--topic-config=flush.messages=1",)
LINGERING = ("--linger-ms=5",)
BULK = ("--linger-ms=10",)
UNBATCHED = ("--batch-size=0",)


@dataclass(frozen=True)
class Shape:
    about: str
    flags: tuple[str, ...]
    sizes: dict[str, int]
    """The flags that a seed varies. Without a rate, the producers go as fast as they can."""

    nodes: int = 1
    cpu_lead: float = 3
    throughput_lead: float = 1
    sleeps: Under | None = None


SHAPES = {
    "lz4-small": Shape(
        "Keyed lz4 records that are sent as they come, in tiny batches.",
        ("--compression=lz4", *KEYED),
        {"partitions": 48, "producers": 8, "record-size": 300, "rate": 10_000},
        sleeps=Under(1.5),
    ),
    "zstd-small": Shape(
        "Keyed zstd records in small batches.",
        ("--compression=zstd", *KEYED, *LINGERING),
        {"partitions": 24, "producers": 4, "record-size": 500, "rate": 8000},
    ),
    "lz4-bulk": Shape(
        "Large lz4 batches.",
        ("--compression=lz4", *BULK),
        {"batch-size": 128 * KIB, "record-size": 1000, "rate": 50_000},
    ),
    "zstd-bulk": Shape(
        "Large zstd batches.",
        ("--compression=zstd", *BULK),
        {"batch-size": 128 * KIB, "record-size": 1000, "rate": 30_000},
    ),
    "gzip-bulk": Shape(
        "Large gzip batches.",
        ("--compression=gzip", *BULK),
        {"batch-size": 64 * KIB, "record-size": 1000, "rate": 8000},
    ),
    "tiny-records": Shape(
        "Large batches of very small records.",
        BULK,
        {"batch-size": 256 * KIB, "record-size": 40, "rate": 400_000},
    ),
    "huge-records": Shape("Records of 600 kB.", (), {"record-size": 600_000, "rate": 150}, cpu_lead=2.5),
    "spray": Shape(
        "Keyed records over 1,000 partitions, so that each request has many small batches.",
        (*KEYED, *LINGERING),
        {"partitions": 1000, "producers": 4, "consumers": 4, "record-size": 200, "rate": 40_000},
    ),
    "fan-out": Shape(
        "Twenty readers of every record.", (), {"subscriptions": 20, "record-size": 500, "rate": 1500}
    ),
    "synced-few": Shape(
        "A sync before each acknowledgement, on four partitions.",
        SYNCED,
        {"partitions": 4, "producers": 4, "record-size": 500, "rate": 3000},
    ),
    "synced-wide": Shape(
        "A sync before each acknowledgement, on 200 partitions.",
        (*SYNCED, *KEYED),
        {"partitions": 200, "producers": 8, "record-size": 500, "rate": 1500},
    ),
    "synced-max": Shape(
        "As many synced records as 200 partitions take.",
        (*SYNCED, *KEYED, *UNBATCHED),
        {"partitions": 200, "producers": 8, "record-size": 500},
        throughput_lead=8,
    ),
    "single-max": Shape(
        "As many requests of one record as the broker takes.",
        (*KEYED, *UNBATCHED, "--max-request-size=0"),
        {"partitions": 24, "producers": 16, "record-size": 100},
        cpu_lead=10,
    ),
    "replicated-spray": Shape(
        "Keyed records over 300 partitions of three replicas.",
        (*KEYED, *LINGERING),
        {"partitions": 300, "producers": 4, "record-size": 200, "rate": 5000},
        nodes=3,
    ),
    "replicated-bulk": Shape(
        "Large batches to three replicas.",
        BULK,
        {"batch-size": 128 * KIB, "record-size": 1000, "rate": 20_000},
        nodes=3,
    ),
}


@dataclass
class ShapeWork:
    name: str
    shape: Shape
    syncs: bool
    """Whether Millrace syncs a lone replica, which Kafka does not. It then only aims to be no worse."""

    def __post_init__(self) -> None:
        name, shape = self.name, self.shape
        self.cpu = Row(f"{name}, CPU for a record", "µs", BelowKafka(1 if self.syncs else shape.cpu_lead))
        self.sleeps = Row(f"{name}, sleeps for a record", "", None if self.syncs else shape.sleeps)
        self.p50 = Row(f"{name}, end-to-end p50", "µs", None)
        self.p99 = Row(f"{name}, end-to-end p99", "µs", BelowKafka(1))
        lead = None if self.syncs else BelowKafka(shape.throughput_lead)
        self.time = Row(f"{name}, time for a million records", "s", lead)
        self.rows = [self.cpu, self.sleeps, *([self.p50, self.p99] if "rate" in shape.sizes else [self.time])]

    def measure(self, trial: Trial) -> Figures:
        flags = self.flags(trial.seed)
        if not trial.broker.millrace:
            # The JVM also has to compile what only this shape runs.
            bench(trial, *flags, seconds=SECONDS)
        return trial.in_rounds(lambda _: self._round(trial, flags))

    def flags(self, seed: int | None) -> list[str]:
        """A seed gives a shape the same sizes, whichever others are run."""
        dice = random.Random(f"{self.name} {seed}")
        sizes: dict[str, int | str] = {"rate": "max"}
        for flag, size in self.shape.sizes.items():
            sizes[flag] = size if seed is None else round(size * dice.uniform(SMALLEST, LARGEST))
        return [*self.shape.flags, *(f"--{flag}={size}" for flag, size in sizes.items())]

    def _round(self, trial: Trial, flags: list[str]) -> Figures:
        run = bench(trial, *flags, seconds=SECONDS, counts_sleeps=True)
        figures = {self.cpu: run.cpu_us_per_record, self.sleeps: run.sleeps_per_record}
        if self.time in self.rows:
            return figures | {self.time: 1e6 / run.run["records_per_second"]}
        return figures | {self.p50: run.micros("p50"), self.p99: run.micros("p99")}


class ShapesCase:
    """Shapes that have the same number of nodes."""

    def __init__(self, names: list[str], syncs: bool) -> None:
        self.works = [ShapeWork(name, SHAPES[name], syncs) for name in names]
        self.NODES = SHAPES[names[0]].nodes
        self.SETTINGS: Settings = {
            "log.segment.delete.delay.ms": 0,
            "millrace.sync.lone.replica": str(syncs).lower(),
        }
        self.ROWS = [row for work in self.works for row in work.rows]

    def measure(self, trial: Trial) -> Figures:
        trial.cluster.start()
        if not trial.broker.millrace:
            warm_up(trial)
        figures: Figures = {}
        for work in self.works:
            try:
                figures |= work.measure(trial)
            except BrokerError as error:
                print(f"   {work.name} failed: {error}", file=sys.stderr)
                trial.cluster.check_alive()
        return figures


def cases(names: list[str], syncs: bool) -> dict[str, ShapesCase]:
    """For those of `names` that are shapes."""
    groups: dict[str, list[str]] = {}
    for name in names:
        if name in SHAPES:
            groups.setdefault("shapes" if SHAPES[name].nodes == 1 else "replicated shapes", []).append(name)
    return {title: ShapesCase(group, syncs) for title, group in groups.items()}


def summary(results: list[Result], syncs: bool) -> list[Result]:
    """The mean over all the shapes, if all were run."""
    by_row = {result.row: result for result in results}
    rows = [ShapeWork(name, shape, syncs).cpu for name, shape in SHAPES.items()]
    if not all(row in by_row for row in rows):
        return []
    row = Row("All shapes, geometric mean of CPU for a record", "µs", BelowKafka(1 if syncs else 5))

    def mean(figures: list[Figures | None]) -> Figures:
        found = [each[cpu] for cpu, each in zip(rows, figures, strict=True) if each and cpu in each]
        return {row: geometric_mean(found)} if len(found) == len(rows) else {}

    kafkas = [by_row[cpu].kafka for cpu in rows]
    return [
        Result(row, mean([by_row[cpu].millrace for cpu in rows]), None if None in kafkas else mean(kafkas))
    ]
