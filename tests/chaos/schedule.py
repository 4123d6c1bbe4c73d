"""Which faults strike, and when. The seed decides that, though not what the cluster is doing at the time."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from random import Random

from chaos import faults, progress
from chaos.faults import FAULTS, Fault
from chaos.testbed import Testbed

# The last release passes these too.
WHILE_MIXED = [it for it in FAULTS if it.strike in (faults.kill, faults.drop, faults.reassign, faults.wipe)]


def storm(bed: Testbed, random: Random, kinds: Sequence[Fault], seconds: float) -> None:
    """Each kind of fault once, and then for the rest of the time one or two at once."""
    deadline = time.monotonic() + seconds
    for fault in random.sample(kinds, len(kinds)):
        strike(bed, random, [fault])
    while time.monotonic() < deadline:
        chosen = random.sample(kinds, min(len(kinds), random.randint(1, 2)))
        is_alone = any(fault.strike is faults.kill_all for fault in chosen)
        strike(bed, random, chosen[:1] if is_alone else chosen, longest=12)


def upgrade(bed: Testbed, random: Random, program: Path) -> None:
    """One node at a time, with faults on old and new nodes in between."""
    order = random.sample(bed.nodes, len(bed.nodes))
    for node in order:
        bed.say(f"upgrade: node {node.id}")
        with bed.down(node):
            node.stop()
            node.millrace = program
            bed.await_progress(progress.WRITES)
        bed.await_recovery()
        is_mixed = node is not order[-1]
        for fault in WHILE_MIXED if is_mixed else [it for it in FAULTS if it.strike is faults.kill_all]:
            strike(bed, random, [fault])


def strike(bed: Testbed, random: Random, together: list[Fault], longest: float = 2) -> None:
    """Strikes a healthy cluster, each fault on another node, and waits until it is healthy again."""
    victims = random.sample(bed.nodes, len(together))
    with ExitStack() as stack:
        for fault, node in zip(sorted(together, key=FAULTS.index), victims, strict=True):
            bed.say(f"{fault.name}: {stack.enter_context(fault.strike(bed, node, random))}")
            bed.let_run(random.uniform(0, longest))
        if len(together) == 1 and together[0].is_tolerated:
            bed.await_progress(progress.DURING_A_FAULT)
        elif together[0].strike is not faults.kill_all:
            bed.let_run(5)
    bed.say("  over")
    bed.await_recovery()
