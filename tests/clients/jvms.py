"""Kafka's own Java programs, with the classes in java/, running beside a test."""

import os
import subprocess
from pathlib import Path

from clients import run
from harness.broker import KAFKA

# Members that are killed are soon missed.
SHORT_SESSIONS = {"session.timeout.ms": 3000, "heartbeat.interval.ms": 300}
CONNECTORS = {"source.SourceConnector": "NumberSource", "sink.SinkConnector": "FileSink"}


def compile_into(classes):
    run(KAFKA, "javac", "-d", classes, *Path(__file__).with_name("java").glob("*.java"))
    services = classes / "META-INF/services"
    services.mkdir(parents=True)
    for kind, connector in CONNECTORS.items():
        (services / f"org.apache.kafka.connect.{kind}").write_text(connector)
    return classes


class Jvms:
    def __init__(self, home, classes):
        self._home = home
        self._environment = os.environ | {"CLASSPATH": str(classes)}
        self._running = {}

    def properties(self, name, settings):
        file = self._home / f"{name}.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        return file

    def start(self, name, *command):
        with (self._home / f"{name}.log").open("ab") as log:
            self._running[name] = subprocess.Popen(
                [KAFKA, *command], env=self._environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def kill(self, name):
        with self._running.pop(name) as process:
            process.kill()

    def stop(self, name):
        with self._running.pop(name) as process:
            process.terminate()

    def check_alive(self):
        for name, process in self._running.items():
            assert process.poll() is None, f"{name} has exited"

    def close(self):
        """Prints their logs, which a test that fails will show."""
        for name in list(self._running):
            self.kill(name)
        for log in sorted(self._home.glob("*.log")):
            print(f"== {log.stem}\n{log.read_text(errors='replace')}")
