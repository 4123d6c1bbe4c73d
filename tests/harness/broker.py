"""One broker on this machine, with its settings, data and output in one directory."""

import random
import resource
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

ROOT = Path(__file__).resolve().parents[2]
KAFKA = ROOT / "tests/harness/kafka"
HOST = "127.0.0.1"

Settings = Mapping[str, object]

AUTHORIZER: Settings = {"authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer"}


class BrokerError(Exception):
    """The broker did not do what was asked of it."""


def free_ports(count: int) -> list[int]:
    """Ports below the ephemeral range, so that no client is handed one while its broker restarts."""
    ports: list[int] = []
    for port in random.sample(range(20_000, 32_000), 200):
        with socket.socket() as probe:
            try:
                probe.bind((HOST, port))
            except OSError:
                continue
        ports.append(port)
        if len(ports) == count:
            return ports
    raise BrokerError(f"found no free ports on {HOST}")


class Ports(NamedTuple):
    client: int
    controller: int
    http: int


class Broker:
    """Millrace if given its binary, else Apache Kafka. Both get the same properties file."""

    def __init__(
        self,
        home: Path,
        millrace: Path | None,
        settings: Settings,
        node_id: int = 1,
        ports: Ports | None = None,
        is_controller: bool = True,
        host: str = HOST,
    ) -> None:
        self.id = node_id
        self.host = host
        self.port, controller_port, http_port = ports or free_ports(3)
        self.address = f"{host}:{self.port}"
        self.controller_address = f"{host}:{controller_port}"
        self.http_address = f"{host}:{http_port}"
        self.data = home / "data"
        self.output = home / "broker.log"
        self.properties = home / "server.properties"
        self.millrace = millrace
        self.before_exec: Callable[[], None] = lambda: None
        # A command that is given the broker's own, and execs it.
        self.launcher: list[str] = []
        self._process: subprocess.Popen[bytes] | None = None
        # A JVM reports the signal even after an orderly shutdown.
        self._clean_exit = 0 if millrace else 128 + signal.SIGTERM

        properties = {
            "offsets.topic.replication.factor": 1,
            "transaction.state.log.replication.factor": 1,
            "transaction.state.log.min.isr": 1,
            "group.initial.rebalance.delay.ms": 0,
            "process.roles": "broker,controller",
            "node.id": node_id,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{host}:{controller_port}",
            "advertised.listeners": f"PLAINTEXT://{self.address}",
            "controller.listener.names": "CONTROLLER",
            "controller.quorum.voters": f"{node_id}@{host}:{controller_port}",
            "log.dirs": self.data,
            "millrace.http.listener": self.http_address,
            **(
                {}
                if is_controller
                else {"process.roles": "broker", "listeners": f"PLAINTEXT://{self.address}"}
            ),
            **settings,
        }
        home.mkdir(exist_ok=True)
        self.properties.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
        self._format()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    @property
    def process(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise BrokerError("the broker was never started")
        return self._process

    def spawn(self, open_files: int | None = None) -> None:
        """Starts the process, under a hard limit of `open_files` if given, and returns at once."""

        def prepare() -> None:
            self.before_exec()
            if open_files is not None:
                resource.setrlimit(resource.RLIMIT_NOFILE, (open_files, open_files))

        with self.output.open("ab") as output:
            command = [*self.launcher, str(self.millrace or KAFKA), "server", str(self.properties)]
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, preexec_fn=prepare
            )

    def start(self, open_files: int | None = None) -> None:
        """Starts the process and waits until it answers a request."""
        self.spawn(open_files)
        self.wait_until(self.live_brokers, "the broker to answer")

    def stop(self) -> None:
        self.process.terminate()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=300)
        if (status := self.process.poll()) != self._clean_exit:
            raise BrokerError(f"the broker did not stop cleanly (status {status}):\n{self.last_words()}")

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def configure(self, settings: Settings) -> None:
        """Takes effect at the next start."""
        kept = dict(line.split("=", 1) for line in self.properties.read_text().splitlines())
        self.properties.write_text(
            "".join(f"{key}={value}\n" for key, value in (kept | dict(settings)).items())
        )

    def wipe(self) -> None:
        """Gives a stopped broker an empty disk."""
        shutil.rmtree(self.data)
        self._format()

    def check_alive(self) -> None:
        if (status := self.process.poll()) is not None:
            raise BrokerError(f"the broker exited with status {status}:\n{self.last_words()}")

    def wait_until(
        self, condition: Callable[[], object], what: str, timeout: float = 120, pause: float = 0.05
    ) -> None:
        deadline = time.monotonic() + timeout
        while not condition():
            self.check_alive()
            if time.monotonic() > deadline:
                raise BrokerError(f"waited {timeout:g} s for {what}:\n{self.last_words()}")
            time.sleep(pause)

    def last_words(self) -> str:
        return "\n".join(self.output.read_text(errors="replace").splitlines()[-20:])

    def files(self, topic: str, suffix: str) -> list[Path]:
        """The topic's files with that suffix, by partition and then by offset."""
        return sorted(self.data.glob(f"{topic}-[0-9]*/*{suffix}"))

    def live_brokers(self) -> int:
        """How many brokers this one lists, or 0 if it does not answer."""
        metadata_v1_of_no_topics = bytes.fromhex("0000000e 0003 0001 00000001 ffff 00000000")
        try:
            with socket.create_connection((self.host, self.port), timeout=5) as connection:
                connection.sendall(metadata_v1_of_no_topics)
                return int.from_bytes(connection.makefile("rb").read(12)[8:])
        except OSError:
            return 0

    def _format(self) -> None:
        if self.millrace is None:
            subprocess.run([KAFKA, "format", self.properties], check=True, stdout=subprocess.DEVNULL)
