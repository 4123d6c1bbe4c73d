"""The clients' processes, and the history that they write."""

import os
import subprocess
import sys
from pathlib import Path

from chaos.history import LAST_READER, History
from chaos.progress import SCRATCH_WRITER
from harness.broker import KAFKA


class Workload:
    def __init__(self, home: Path, bootstrap: str) -> None:
        self.history = History()
        self._home = home
        self._bootstrap = bootstrap
        self._processes: dict[str, subprocess.Popen[bytes]] = {}
        home.mkdir()

    def start(self) -> None:
        self._spawn("java", KAFKA, "java", Path(__file__).with_name("clients") / "Clients.java")
        for kind in ("writer", "copier", "reader"):
            self._spawn_librdkafka(f"c-{kind}", kind)
        self._spawn_librdkafka(SCRATCH_WRITER, "scratch_writer")

    def stop_writers(self) -> None:
        (self._home / "stop").touch()

    def start_last_reader(self) -> None:
        self._spawn_librdkafka(LAST_READER, "reader")

    def failures(self) -> list[str]:
        """Brings the history up to date too."""
        self.history.catch_up(self._home)
        crashes = [
            f"{name} exited with status {it.returncode}" for name, it in self._processes.items() if it.poll()
        ]
        return self.history.failures + crashes

    def _spawn_librdkafka(self, name: str, kind: str) -> None:
        self._spawn(name, sys.executable, "-m", f"chaos.clients.{kind}")

    def _spawn(self, name: str, *program: str | os.PathLike[str]) -> None:
        with (self._home / f"{name}.log").open("ab") as log:
            command = [*program, self._bootstrap, self._home, name]
            self._processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
