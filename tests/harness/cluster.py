"""Several brokers on this machine, each of them also a voter."""

from collections.abc import Callable
from pathlib import Path
from typing import Self

from harness.broker import HOST, Broker, Ports, Settings, free_ports


class Cluster:
    """Millrace if given its binary, else Apache Kafka. The ids start at 1."""

    def __init__(
        self,
        home: Path,
        millrace: Path | None,
        settings: Settings,
        size: int = 3,
        own_settings: Callable[[int, Ports], Settings] = lambda _id, _ports: {},
        host_of: Callable[[int], str] = lambda _id: HOST,
    ) -> None:
        free = free_ports(3 * size)
        ports = {index + 1: Ports(*free[index::size]) for index in range(size)}
        self.voters = ",".join(f"{node}@{host_of(node)}:{own.controller}" for node, own in ports.items())
        shared = {
            "offsets.topic.replication.factor": min(size, 3),
            "transaction.state.log.replication.factor": min(size, 3),
            "controller.quorum.voters": self.voters,
            **settings,
        }
        self.nodes = [
            Broker(
                home / f"node-{node}",
                millrace,
                {**shared, **own_settings(node, own)},
                node,
                own,
                host=host_of(node),
            )
            for node, own in ports.items()
        ]
        self.address = ",".join(node.address for node in self.nodes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for node in self.nodes:
            node.kill()

    def start(self) -> None:
        for node in self.nodes:
            node.spawn()
        self.wait_until(self.is_complete, "the cluster to form")

    def is_complete(self) -> bool:
        return all(node.live_brokers() == len(self.nodes) for node in self.nodes)

    def check_alive(self) -> None:
        for node in self.nodes:
            node.check_alive()

    def wait_until(self, condition: Callable[[], object], what: str, timeout: float = 120) -> None:
        """Waits while every node runs."""

        def holds() -> object:
            self.check_alive()
            return condition()

        self.nodes[0].wait_until(holds, what, timeout)
