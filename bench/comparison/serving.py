"""The everyday work of a broker or a cluster: small requests, bulk, a steady trickle, and a wide session.

Every write has acks=all, and as many replicas as there are nodes. The median of the rounds counts, but
the wide session has one long round, since Kafka is slow to make its partitions.
"""

from dataclasses import dataclass

from comparison.instrument import ONE_RECORD_EACH, bench, warm_up
from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Trial

PERCENTILES = ["p50", "p99", "p99.9"]


@dataclass(frozen=True)
class Serving:
    small: Row
    bulk: Row
    paced: dict[str, Row]
    wide: dict[str, Row]
    rate: int

    @staticmethod
    def aiming_for(targets: dict[str, float], rate: int) -> "Serving":
        def row(title: str, unit: str) -> Row:
            return Row(title, unit, BelowKafka(targets.get(title, 1)))

        def rows(work: str, percentiles: list[str]) -> dict[str, Row]:
            latencies = {name: row(f"{work}, {name}", "µs") for name in percentiles}
            return {"cpu": row(f"{work}, CPU for a record", "µs"), **latencies}

        small, bulk = row("Small, CPU for a request", "µs"), row("Bulk, CPU to write 1 GB", "s")
        return Serving(small, bulk, rows("Paced", PERCENTILES), rows("Wide", ["p99"]), rate)

    @property
    def rows(self) -> list[Row]:
        return [self.small, self.bulk, *self.paced.values(), *self.wide.values()]

    def measure(self, trial: Trial) -> Figures:
        warm_up(trial)
        wide = ["--rate=300", "--partitions=3000", f"--keys={len(trial.cluster.nodes)}"]
        rounds = trial.in_rounds(lambda _: self._round(trial))
        return rounds | trickle(trial, self.wide, wide, seconds=15, warm_up=5)

    def _round(self, trial: Trial) -> Figures:
        flood = ["--rate=max", "--partitions=18", "--subscriptions=0", "--idempotence=false"]
        small = bench(trial, *flood, *ONE_RECORD_EACH, "--producers=6", seconds=2, warm_up=0.5)
        batches = ["--record-size=1024", "--batch-size=66500", "--max-request-size=0", "--producers=3"]
        bulk = bench(trial, *flood, *batches, seconds=1, warm_up=0.2)
        paced = trickle(trial, self.paced, [f"--rate={self.rate}", "--partitions=18"], seconds=5, warm_up=1)
        return {self.small: small.cpu_us_per_record, self.bulk: bulk.cpu_us_per_record * 1e3 / 1024, **paced}


def trickle(trial: Trial, rows: dict[str, Row], flags: list[str], seconds: float, warm_up: float) -> Figures:
    run = bench(trial, *ONE_RECORD_EACH, *flags, seconds=seconds, warm_up=warm_up)
    return {row: run.cpu_us_per_record if name == "cpu" else run.micros(name) for name, row in rows.items()}
