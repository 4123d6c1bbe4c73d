"""Runs three nodes and real clients under faults, and checks what the clients saw."""

import argparse
import random
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from chaos import checkers, sandbox, schedule
from chaos.faults import FAULTS
from chaos.history import INPUT, LAST_READER, PARTITIONS
from chaos.testbed import Failure, Testbed
from harness.broker import ROOT, BrokerError

# Past `--seconds`, for the first round of faults and the last waits.
GRACE = 1200
UNPRIVILEGED = 77
DEBUG_BUILD = str(ROOT / "target/debug/millrace")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/chaos/run", description=__doc__)
    add = parser.add_argument
    add("--seconds", type=int, default=0, metavar="N", help="after one fault of each kind, go on until then")
    add("--seed", type=int, default=random.randrange(10**6), metavar="N", help="repeat a choice of faults")
    add("--program", type=program, default=DEBUG_BUILD, metavar="FILE", help="instead of a debug build")
    add(
        "--faults",
        nargs="+",
        choices=[it.name for it in FAULTS],
        metavar="KIND",
        help="only these: %(choices)s",
    )
    add(
        "--upgrade-from", type=program, metavar="FILE", help="start on this program, and upgrade node by node"
    )
    return parser.parse_args()


def program(name: str) -> Path:
    if found := shutil.which(Path(name).resolve()):
        return Path(found)
    raise argparse.ArgumentTypeError(f"{name} is not a program")


def exercise(bed: Testbed, options: argparse.Namespace) -> None:
    choices = random.Random(options.seed)
    bed.start()
    if options.upgrade_from:
        schedule.upgrade(bed, choices, options.program)
    else:
        kinds = [it for it in FAULTS if not options.faults or it.name in options.faults]
        schedule.storm(bed, choices, kinds, options.seconds)
    bed.drain()


def judge(home: Path, options: argparse.Namespace) -> int:
    try:
        bed = Testbed(home, options.upgrade_from or options.program)
    except sandbox.Unprivileged as error:
        return refuse(error)
    bed.say(f"seed {options.seed}")
    history, complaints = bed.workload.history, []
    try:
        exercise(bed, options)
    except (Failure, BrokerError) as error:
        complaints.append(str(error))
    if LAST_READER in history.reads:
        complaints += checkers.complaints(history)
    for complaint in complaints:
        bed.say(f"FAILED: {complaint}")
    if complaints:
        bed.keep_disks()
        return 1
    records = sum(len(history.acked[INPUT, index]) for index in PARTITIONS)
    bed.say(f"clean: {records} records and {len(history.committed)} transactions")
    return 0


def refuse(error: sandbox.Unprivileged) -> int:
    print(f"error: {error}", file=sys.stderr)
    return UNPRIVILEGED


def main() -> int:
    options = parse()
    runs = ROOT / "target/chaos"
    runs.mkdir(parents=True, exist_ok=True)
    home = Path(tempfile.mkdtemp(prefix=f"seed-{options.seed}-", dir=runs))
    try:
        status = sandbox.run_inside(partial(judge, home, options), options.seconds + GRACE)
    except sandbox.Unprivileged as error:
        status = refuse(error)
    except KeyboardInterrupt:
        status = 130
    if status in (0, UNPRIVILEGED):
        shutil.rmtree(home)
    else:
        print(f"The logs and the history are in {home}", file=sys.stderr)
    return status


if __name__ == "__main__":
    sys.exit(main())
