"""Three nodes, each with a network namespace and two disks, and the clients that work on them."""

import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from chaos import network, progress
from chaos.admin import Admin
from chaos.disks import Disk
from chaos.history import INPUT, LAST_READER, OUTPUT, PARTITIONS, SCRATCH
from chaos.sandbox import Unprivileged
from chaos.workload import Workload
from harness.broker import Broker
from harness.cluster import Cluster

NODES = (1, 2, 3)
CORES = 2
# How long anything may take. Only a failure waits for so long.
PATIENCE = 120

SETTINGS = {
    "millrace.cores": CORES,
    "millrace.partition.balancing": "random",
    "default.replication.factor": 3,
    "min.insync.replicas": 2,
    "transaction.state.log.min.isr": 2,
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": len(PARTITIONS),
    "transaction.state.log.num.partitions": len(PARTITIONS),
    # So that logs roll, and the coordinators' are compacted.
    "log.roll.ms": 20_000,
    # So that a fault takes seconds, and a node that is back soon leads again.
    "broker.session.timeout.ms": 3000,
    "broker.heartbeat.interval.ms": 300,
    "replica.lag.time.max.ms": 3000,
    "replica.socket.timeout.ms": 3000,
    "offsets.commit.timeout.ms": 2000,
    "leader.imbalance.check.interval.seconds": 1,
}


class Failure(Exception):
    """The cluster has broken a promise."""


class Testbed:
    def __init__(self, home: Path, program: Path) -> None:
        try:
            network.build(NODES)
            with network.firewall(NODES[0], incoming="meta l4proto tcp reject with tcp reset"):
                self.disks = {node: [Disk(f"{node}a"), Disk(f"{node}b")] for node in NODES}
        except OSError as error:
            raise Unprivileged(error) from error
        cluster = Cluster(
            home,
            program,
            SETTINGS,
            own_settings=lambda node, _: {"log.dirs": ",".join(str(disk.data) for disk in self.disks[node])},
            host_of=network.host_of,
        )
        self.nodes = cluster.nodes
        for node in self.nodes:
            node.launcher = network.launcher(node.id)
        self.admin = Admin(program, cluster.address)
        self.workload = Workload(home / "clients", cluster.address)
        self._home = home
        self._down: set[Broker] = set()

    def say(self, text: str) -> None:
        """With the time as the nodes' logs give it."""
        line = f"{time.strftime('%T', time.gmtime())} {text}"
        print(line)
        with (self._home / "faults.log").open("a") as log:
            print(line, file=log)

    def start(self) -> None:
        for node in self.nodes:
            node.spawn()
        self.wait_for(
            "the cluster to form", lambda: [it.id for it in self.nodes if it.live_brokers() < len(NODES)]
        )
        for topic, partitions in ((INPUT, len(PARTITIONS)), (OUTPUT, len(PARTITIONS)), (SCRATCH, 1)):
            self.wait_for(f"the topic {topic}", partial(self.admin.create, topic, partitions))
        self.workload.start()
        self.await_recovery()

    @contextmanager
    def down(self, node: Broker) -> Iterator[None]:
        """For a block that ends the node's process. It is started again afterwards."""
        self._down.add(node)
        yield
        node.spawn()
        self._down.remove(node)

    def wait_for(self, what: str, missing: Callable[[], Sequence[object]], pause: float = 0.2) -> None:
        deadline = time.monotonic() + PATIENCE
        while True:
            self._check()
            if not (left := missing()):
                return
            if time.monotonic() > deadline:
                raise Failure(f"waited {PATIENCE} s for {what}: {', '.join(map(str, left))}")
            time.sleep(pause)

    def let_run(self, seconds: float) -> None:
        time.sleep(seconds)
        self._check()

    def await_progress(self, wanted: dict[str, int]) -> None:
        self._check()
        self.wait_for("progress", partial(progress.Mark(self.workload.history).stalled, wanted))

    def await_recovery(self) -> None:
        self.wait_for(
            "every node to serve", lambda: [it.id for it in self.nodes if it.live_brokers() < len(NODES)]
        )
        self.wait_for("a healthy cluster", self.admin.unhealthy, pause=0.5)
        self.await_progress(progress.EVERYTHING)

    def drain(self) -> None:
        """Stops the writers, and lets everybody else get to the end."""
        history = self.workload.history
        self.workload.stop_writers()
        self.wait_for(
            "the writers to finish", lambda: [it for it in progress.WRITERS if it not in history.finished]
        )
        self.workload.start_last_reader()
        self.wait_for(
            "the readers to finish", lambda: progress.behind(history, [*progress.READERS, LAST_READER])
        )
        self.wait_for("identical replicas", self._unequal_replicas, pause=1)

    def keep_disks(self) -> None:
        for node in self.nodes:
            node.kill()
            for disk in self.disks[node.id]:
                if disk.data.exists():
                    left_out = shutil.ignore_patterns("millrace.reserve", "*index")
                    shutil.copytree(disk.data, node.output.with_name(f"disk-{disk.name}"), ignore=left_out)

    def _check(self) -> None:
        for node in set(self.nodes) - self._down:
            if (status := node.process.poll()) is not None:
                raise Failure(f"node {node.id} exited with status {status}:\n{node.last_words()}")
        if failures := self.workload.failures():
            raise Failure(failures[0])

    def _unequal_replicas(self) -> list[str]:
        def stored(node: int, partition: str) -> bytes:
            files = (file for disk in self.disks[node] for file in disk.data.glob(f"{partition}/*.log"))
            return b"".join(file.read_bytes() for file in sorted(files))

        partitions = (f"{topic}-{index}" for topic in (INPUT, OUTPUT) for index in PARTITIONS)
        return [it for it in partitions if len({stored(node, it) for node in NODES}) > 1]
