"""Runs Millrace and Apache Kafka on the same work, and prints how they compare.

Exits with 1 if Millrace misses a target. Data goes to target/bench, which needs 20 GB.
"""

import argparse
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from comparison import table
from comparison.cases import CASES, MILLRACE_ONLY, Case, shapes
from comparison.table import Figures
from comparison.trial import EQUAL_DURABILITY, Trial
from harness.broker import KAFKA, ROOT, BrokerError
from harness.cluster import Cluster

TARGET = ROOT / "target"
ALL_SHAPES = "shapes"


def parse_arguments() -> argparse.Namespace:
    about = {name: (case.__doc__ or "").splitlines()[0] for name, case in CASES.items()}
    about |= {name: shape.about for name, shape in shapes.SHAPES.items()}
    cases = "\n".join(f"  {name:<18}{line}" for name, line in about.items())
    parser = argparse.ArgumentParser(
        "bench/compare",
        description=__doc__,
        epilog=f"cases:\n{cases}\n  {ALL_SHAPES:<18}The fifteen above, and the geometric mean of their CPU.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("cases", nargs="*", metavar="CASE", help="default: all of them")
    parser.add_argument("--millrace-only", action="store_true", help="leave Apache Kafka out")
    parser.add_argument("--millrace", type=Path, metavar="BINARY", help="default: a release build")
    parser.add_argument(
        "--generator", type=Path, metavar="BINARY", help="runs `millrace bench`; default: that of --millrace"
    )
    parser.add_argument("--scale", type=float, default=1, help="multiplies sizes and durations; default: 1")
    parser.add_argument("--rounds", type=int, default=3, help="a figure is their median; default: 3")
    parser.add_argument(
        "--vary", type=int, metavar="SEED", help="multiplies each size of each shape by 0.6 to 1.5"
    )
    parser.add_argument(
        "--sync-lone-replica",
        action="store_true",
        help="in the shapes, Millrace syncs a lone replica, as it does by default and Kafka does not",
    )

    arguments = parser.parse_args()
    named = [shapes.SHAPES if name == ALL_SHAPES else [name] for name in arguments.cases]
    arguments.cases = list(dict.fromkeys(name for names in named for name in names)) or list(about)
    if unknown := [name for name in arguments.cases if name not in about]:
        parser.error(f"no such case: {', '.join(unknown)} (choose from {', '.join(about)}, {ALL_SHAPES})")
    if not 0 < arguments.scale < math.inf:
        parser.error("--scale must be above 0")
    if arguments.rounds < 1:
        parser.error("--rounds must be 1 or more")
    for binary in filter(None, [arguments.millrace, arguments.generator]):
        if not (binary.is_file() and os.access(binary, os.X_OK)):
            parser.error(f"not an executable file: {binary}")
    return arguments


def build() -> Path:
    command = ["cargo", "build", "--release", "--locked", "--target-dir", str(TARGET)]
    subprocess.run(command, cwd=ROOT, check=True)
    return TARGET / "release" / "millrace"


def measure(
    name: str, case: Case, millrace: Path | None, generator: Path, arguments: argparse.Namespace
) -> Figures:
    """A case that has no rounds of its own is repeated whole."""
    rounds = [run_trial(name, case, millrace, generator, arguments)]
    if not rounds[0] or any(isinstance(figure, table.Median) for figure in rounds[0].values()):
        return rounds[0]
    rounds += [run_trial(name, case, millrace, generator, arguments) for _ in range(arguments.rounds - 1)]
    return table.medians(rounds)


def run_trial(
    name: str, case: Case, millrace: Path | None, generator: Path, arguments: argparse.Namespace
) -> Figures:
    """One case on fresh brokers. A broker that cannot do the work gets no figures."""
    print(f"== {name}: {'Millrace' if millrace else 'Kafka'}", file=sys.stderr)
    began = time.monotonic()
    (TARGET / "bench").mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=TARGET / "bench") as home,
        Cluster(Path(home), millrace, {**EQUAL_DURABILITY, **case.SETTINGS}, case.NODES) as cluster,
    ):
        # What the last trial left to write back must not slow this one.
        os.sync()
        try:
            figures = case.measure(
                Trial(cluster, generator, arguments.scale, arguments.rounds, arguments.vary)
            )
        except BrokerError as error:
            print(f"   failed: {error}", file=sys.stderr)
            figures = {}
    for row, figure in figures.items():
        print(f"   {row.title}: {table.describe(figure, row.unit)}", file=sys.stderr)
    print(f"   took {time.monotonic() - began:.0f} s", file=sys.stderr)
    return figures


def main() -> int:
    arguments = parse_arguments()
    millrace = (arguments.millrace or build()).resolve()
    generator = (arguments.generator or millrace).resolve()
    if not arguments.millrace_only:
        subprocess.run([KAFKA, "fetch"], check=True)

    results: list[table.Result] = []
    cases = {name: CASES[name] for name in arguments.cases if name in CASES}
    for name, case in (cases | shapes.cases(arguments.cases, arguments.sync_lone_replica)).items():
        ours = measure(name, case, millrace, generator, arguments)
        is_alone = arguments.millrace_only or name in MILLRACE_ONLY
        kafkas = None if is_alone else measure(name, case, None, generator, arguments)
        results += [table.Result(row, ours, kafkas) for row in case.ROWS]
    results += shapes.summary(results, arguments.sync_lone_replica)

    print(table.render(results))
    print(f"\n{len(os.sched_getaffinity(0))} CPUs, shared with the generator; Linux {os.uname().release}.")
    print(f"Rounds: {arguments.rounds}. A figure with a range is their median, lowest and highest.")
    if arguments.vary is not None:
        print(f"The shapes' sizes were varied by seed {arguments.vary}.")
    if arguments.sync_lone_replica:
        print("In the shapes, Millrace synced a lone replica before it acknowledged, and Kafka did not.")
    if arguments.scale != 1:
        print(f"The work was scaled by {arguments.scale:g}. The titles and targets are those of scale 1.")
    return int(any(result.met() is False for result in results))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except subprocess.CalledProcessError as error:
        sys.exit(f"bench/compare: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
