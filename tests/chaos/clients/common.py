import sys
import time
from pathlib import Path
from typing import Any

from confluent_kafka import KafkaError, Message

from chaos.history import UNKNOWN_OFFSET


class Client:
    """A program's arguments, and its file of the history."""

    def __init__(self) -> None:
        self._bootstrap, directory, self.name = sys.argv[1:]
        self._stop = Path(directory, "stop")
        self._history = Path(directory, f"{self.name}.history").open("a", buffering=1)  # noqa: SIM115

    def settings(self, own: dict[str, Any]) -> dict[str, Any]:
        """Short timeouts, so that a fault takes seconds."""
        return {
            "bootstrap.servers": self._bootstrap,
            "client.id": self.name,
            "socket.timeout.ms": 2000,
            "socket.connection.setup.timeout.ms": 2000,
            "reconnect.backoff.max.ms": 500,
            "retry.backoff.max.ms": 300,
            "topic.metadata.refresh.interval.ms": 2000,
            "log_level": 4,
            **own,
        }

    def consumer_settings(self, own: dict[str, Any]) -> dict[str, Any]:
        shared = {
            "group.id": self.name,
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
            "fetch.error.backoff.ms": 200,
        }
        return self.settings(shared | own)

    def should_stop(self) -> bool:
        return self._stop.exists()

    def record(self, *words: object) -> None:
        self._history.write(" ".join(map(str, words)).replace("\n", " ") + "\n")

    def record_message(self, kind: str, message: Message) -> None:
        offset, value = message.offset(), (message.value() or b"").decode()
        self.record(
            kind, message.topic(), message.partition(), UNKNOWN_OFFSET if offset is None else offset, value
        )

    def note(self, text: object) -> None:
        self.record("note", time.strftime("%T", time.gmtime()), text)

    def fail_if_fatal(self, error: KafkaError) -> None:
        if error.fatal():
            self.record("failed", error)
