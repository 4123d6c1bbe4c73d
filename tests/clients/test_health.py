"""A node with a full or frozen disk, or a stuck core, gives way, says why, and comes back."""

import ctypes
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from confluent_kafka import KafkaError, Producer

from clients import EAGER, TIMEOUT, run
from commands import MILLRACE, command, get
from harness.broker import Broker
from harness.cluster import Cluster
from topics import ReplicatedTopic

MIB = 1 << 20
SETTINGS = {
    "millrace.cores": 2,
    "millrace.disk.reserve.bytes": MIB,
    "min.insync.replicas": 2,
    "broker.session.timeout.ms": 6000,
    "broker.heartbeat.interval.ms": 500,
    # So that nothing but stepping aside takes a follower out of sync.
    "replica.lag.time.max.ms": 600_000,
}
PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
ANY_THREAD = 0x40000000


@contextmanager
def mounted(place: Path, unshare: list[str], script: str) -> Iterator[Path]:
    """A file system at `place`, in a namespace that leaves nothing behind."""
    place.mkdir()
    words = ["unshare", *unshare, "--mount", "sh", "-c", f"{script} && echo mounted && read _", place]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline() == b"mounted\n"
        yield Path(f"/proc/{holder.pid}/root{place}")


@contextmanager
def stuck(node: Broker, core: int) -> Iterator[None]:
    """Stops one thread, as a debugger does."""
    tasks = Path(f"/proc/{node.process.pid}/task").iterdir()
    thread = min(int(it.name) for it in tasks if (it / "comm").read_text() == f"core-{core}\n")
    ptrace = ctypes.CDLL(None, use_errno=True).ptrace
    for request in PTRACE_SEIZE, PTRACE_INTERRUPT:
        assert ptrace(request, thread, None, None) == 0, os.strerror(ctypes.get_errno())
    os.waitpid(thread, ANY_THREAD)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, thread, None, None)


def write(address: str, topic: str, partitions: list[int], **settings: object) -> list[int | None]:
    """Writes a record to each partition. Returns their errors."""
    producer = Producer({"bootstrap.servers": address, "log_level": 0, **EAGER, **settings})
    errors: dict[int, int | None] = {}
    for partition in partitions:
        producer.produce(
            topic,
            "x",
            partition=partition,
            on_delivery=lambda error, sent: errors.update({sent.partition(): error and error.code()}),
        )
    assert producer.flush(TIMEOUT) == 0
    return [errors[partition] for partition in partitions]


def await_fault(node: Broker, fault: str) -> None:
    node.wait_until(
        lambda: fault in get(node.http_address, "/healthz")[1], f"/healthz to say that it {fault}"
    )
    assert get(node.http_address, "/healthz")[0] == 503


def gives_way(cluster: Cluster, topic: ReplicatedTopic, sick: Broker, fault: str) -> str:
    """Checks that writes go on without the node. Returns what `cluster status` says."""
    await_fault(sick, fault)

    def is_out() -> bool:
        partitions = topic.partitions()
        return bool(partitions) and all(sick.id not in it.isrs for it in partitions)

    cluster.wait_until(is_out, "the node to leave")
    well = next(node for node in cluster.nodes if node is not sick)
    assert write(well.address, topic.name, [0, 1]) == [None, None]
    assert fault in sick.output.read_text()
    return command("cluster status", well, status=3).stdout


def comes_back(topic: ReplicatedTopic, node: Broker) -> None:
    topic.await_in_sync()
    node.wait_until(lambda: get(node.http_address, "/healthz")[0] == 200, "/healthz")


def test_a_node_with_a_full_disk_gives_way_and_is_not_to_be_restarted(
    start_cluster: Callable[..., Cluster], tmp_path: Path
) -> None:
    script = 'mount -t tmpfs -o size=16m small "$0"'
    with mounted(tmp_path / "disk", ["--user", "--map-root-user"], script) as disk:
        cluster = start_cluster(SETTINGS, own_settings=lambda id, _: {"log.dirs": disk} if id == 1 else {})
        sick, topic = cluster.nodes[0], ReplicatedTopic(cluster, "kept", [[1, 2, 3], [2, 3, 1]])
        with suppress(OSError):
            (disk / "other").write_bytes(bytes(16 * MIB))
        assert f"node 1: {disk} is full" in gives_way(cluster, topic, sick, "is full")
        assert get(sick.http_address, "/livez")[0] == 200
        (disk / "other").unlink()
        comes_back(topic, sick)


@pytest.mark.parametrize("core", [0, 1])
def test_an_active_controller_with_a_stuck_core_gives_way(
    start_cluster: Callable[..., Cluster], core: int
) -> None:
    cluster = start_cluster(SETTINGS)
    is_active = "kafkacontroller_activecontrollercount 1"
    sick = max(cluster.nodes, key=lambda node: is_active in get(node.http_address, "/metrics")[1])
    others = [node.id for node in cluster.nodes if node is not sick]
    topic = ReplicatedTopic(cluster, "kept", [[sick.id, *others], [*others, sick.id]])
    with stuck(sick, core):
        status = gives_way(cluster, topic, sick, f"core {core} is stuck")
        assert (f"node {sick.id}: core 1 is stuck" if core else f"node {sick.id} is down") in status
        assert get(sick.http_address, "/livez")[0] == 503
    comes_back(topic, sick)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can freeze a file system")
def test_a_frozen_disk_stops_only_its_own_partitions(tmp_path: Path) -> None:
    script = 'truncate -s 32M "$0.image" && mkfs.ext4 -q "$0.image" && mount -o loop "$0.image" "$0"'
    with mounted(tmp_path / "disk", [], script) as disk:
        settings = SETTINGS | {"log.dirs": f"{tmp_path}/data,{disk}/data", "num.partitions": 8}
        with Broker(tmp_path, MILLRACE, settings) as broker:
            broker.start()
            assert write(broker.address, "kept", list(range(8))) == [None] * 8
            frozen = [(disk / f"data/kept-{partition}").exists() for partition in range(8)]
            subprocess.run(["fsfreeze", "--freeze", disk], check=True)
            try:
                errors = write(broker.address, "kept", list(range(8)), retries=0)
                assert errors == [KafkaError.KAFKA_STORAGE_ERROR if it else None for it in frozen]
                await_fault(broker, "has stalled")
                assert f"{disk}/data has stalled" in command("cluster status", broker, status=3).stdout
                assert len(run("kcat", "-b", broker.address, "-C", "-t", "kept", "-e", "-q")) == 12
            finally:
                subprocess.run(["fsfreeze", "--unfreeze", disk], check=True)
            broker.wait_until(lambda: get(broker.http_address, "/healthz")[0] == 200, "/healthz")
            assert write(broker.address, "kept", list(range(8))) == [None] * 8

            broker.stop()
            subprocess.run(["fsfreeze", "--freeze", disk], check=True)
            try:
                broker.start()
                await_fault(broker, "has failed")
                healthy = [partition for partition in range(8) if not frozen[partition]]
                assert write(broker.address, "kept", healthy) == [None] * 4
            finally:
                subprocess.run(["fsfreeze", "--unfreeze", disk], check=True)
            broker.kill()
            broker.start()
            assert write(broker.address, "kept", list(range(8))) == [None] * 8
