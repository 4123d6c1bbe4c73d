"""Each fault lasts for a `with` block, and says what it has struck."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from random import Random
from typing import NamedTuple

from chaos import linux, network
from chaos.history import INPUT, OUTPUT, PARTITIONS, SCRATCH, Partition
from chaos.testbed import CORES, NODES, Testbed
from harness.broker import Broker

REJECT = "meta l4proto tcp reject with tcp reset"
REASSIGNED = (INPUT, OUTPUT, "__consumer_offsets", "__transaction_state")


@contextmanager
def kill(bed: Testbed, node: Broker, _: Random) -> Iterator[str]:
    with bed.down(node):
        node.kill()
        yield f"node {node.id}"


@contextmanager
def kill_all(bed: Testbed, _node: Broker, _: Random) -> Iterator[str]:
    with ExitStack() as stack:
        for node in bed.nodes:
            stack.enter_context(bed.down(node))
            node.kill()
        yield "every node"


@contextmanager
def stop(bed: Testbed, node: Broker, _: Random) -> Iterator[str]:
    with bed.down(node):
        node.stop()
        yield f"node {node.id}"


@contextmanager
def wipe(bed: Testbed, node: Broker, _: Random) -> Iterator[str]:
    with bed.down(node):
        node.kill()
        for disk in bed.disks[node.id]:
            disk.wipe()
        yield f"node {node.id}"


@contextmanager
def pause(_bed: Testbed, node: Broker, _: Random) -> Iterator[str]:
    node.process.send_signal(signal.SIGSTOP)
    yield f"node {node.id}"
    node.process.send_signal(signal.SIGCONT)


@contextmanager
def pause_core(_bed: Testbed, node: Broker, random: Random) -> Iterator[str]:
    name = f"core-{random.randrange(CORES)}"
    # A thread that a core starts may inherit its name.
    with linux.thread_stopped(min(it for it, own in linux.threads(node.process.pid).items() if own == name)):
        yield f"{name} of node {node.id}"


@contextmanager
def pause_helper(_bed: Testbed, node: Broker, random: Random) -> Iterator[str]:
    threads = linux.threads(node.process.pid)
    del threads[node.process.pid]
    name, thread = random.choice(
        sorted((name, it) for it, name in threads.items() if not name.startswith("core"))
    )
    with linux.thread_stopped(thread):
        yield f"the thread {name} of node {node.id}"


@contextmanager
def starve(_bed: Testbed, node: Broker, random: Random) -> Iterator[str]:
    """As under a CPU quota, the node runs for a small part of each period."""
    stopped, running, over = random.uniform(0.1, 0.4), 0.03, threading.Event()

    def throttle() -> None:
        while not over.wait(running):
            node.process.send_signal(signal.SIGSTOP)
            time.sleep(stopped)
            node.process.send_signal(signal.SIGCONT)

    thread = threading.Thread(target=throttle, daemon=True)
    thread.start()
    yield f"node {node.id}, for {stopped:.2f} s at a time"
    over.set()
    thread.join()


@contextmanager
def drop(_bed: Testbed, node: Broker, _: Random) -> Iterator[str]:
    with network.firewall(node.id, incoming="drop", outgoing="drop"):
        yield f"all packets of node {node.id}"


@contextmanager
def reject(_bed: Testbed, node: Broker, _: Random) -> Iterator[str]:
    with network.firewall(node.id, incoming=REJECT, outgoing=REJECT):
        yield f"all packets of node {node.id}"


@contextmanager
def cut_peers(bed: Testbed, node: Broker, random: Random) -> Iterator[str]:
    """Clients still reach the node, which does not hear one or both of the others."""
    peers = random.sample([it for it in bed.nodes if it is not node], random.randint(1, 2))
    verdict = random.choice(["drop", REJECT])
    with network.firewall(node.id, incoming=f"ip saddr {{ {', '.join(it.host for it in peers)} }} {verdict}"):
        yield f"node {node.id} from {[it.id for it in peers]}: {verdict}"


@contextmanager
def cut_followers(bed: Testbed, _node: Broker, random: Random) -> Iterator[str]:
    """The quorum works on, so every partition falls under min.insync.replicas."""
    verdict = random.choice(["drop", REJECT])
    with ExitStack() as stack:
        for node in bed.nodes:
            rule = f"ip saddr != {network.CLIENTS} tcp dport {node.port} {verdict}"
            stack.enter_context(network.firewall(node.id, incoming=rule))
        yield f"from every leader: {verdict}"


@contextmanager
def fill_disk(bed: Testbed, node: Broker, random: Random) -> Iterator[str]:
    disk = random.choice(bed.disks[node.id])
    with disk.full():
        yield disk.name


@contextmanager
def freeze_disk(bed: Testbed, node: Broker, random: Random) -> Iterator[str]:
    disk = random.choice(bed.disks[node.id])
    with disk.frozen():
        yield disk.name


@contextmanager
def recreate(bed: Testbed, _node: Broker, random: Random) -> Iterator[str]:
    create = partial(bed.wait_for, "a topic's creation", partial(bed.admin.create, SCRATCH, 1))
    delete = partial(bed.wait_for, "a topic's deletion", partial(bed.admin.delete, SCRATCH))
    for _ in range(random.randint(1, 3)):
        delete()
        create()
        bed.let_run(random.random())
    delete()
    yield f"the topic {SCRATCH}"
    create()


@contextmanager
def reassign(bed: Testbed, _node: Broker, random: Random) -> Iterator[str]:
    """Each partition loses a replica, often its leader, and then gets it back."""

    def move(replicas: int) -> None:
        plan: dict[Partition, list[int]] = {}
        for topic in REASSIGNED:
            order = random.sample(NODES, len(NODES))
            plan |= {(topic, index): (order[index:] + order[:index])[:replicas] for index in PARTITIONS}
        bed.wait_for("a reassignment to start", partial(bed.admin.reassign, plan))

    for _ in range(random.randint(1, 3)):
        move(2)
        bed.let_run(random.random())
    yield "every partition"
    move(3)
    bed.wait_for("a reassignment to end", bed.admin.moving)


class Fault(NamedTuple):
    strike: Callable[[Testbed, Broker, Random], AbstractContextManager[str]]
    # If so, and nothing else is wrong, clients must make progress while it lasts.
    is_tolerated: bool

    @property
    def name(self) -> str:
        return self.strike.__name__


# Faults that overlap begin in this order, since the first two need a cluster that answers.
FAULTS = [
    Fault(recreate, is_tolerated=True),
    Fault(reassign, is_tolerated=True),
    Fault(stop, is_tolerated=True),
    Fault(kill, is_tolerated=True),
    Fault(wipe, is_tolerated=True),
    Fault(pause, is_tolerated=True),
    Fault(pause_core, is_tolerated=True),
    Fault(pause_helper, is_tolerated=False),
    Fault(starve, is_tolerated=False),
    Fault(drop, is_tolerated=True),
    Fault(reject, is_tolerated=True),
    Fault(cut_peers, is_tolerated=False),
    Fault(cut_followers, is_tolerated=False),
    Fault(fill_disk, is_tolerated=True),
    Fault(freeze_disk, is_tolerated=True),
    Fault(kill_all, is_tolerated=False),
]
