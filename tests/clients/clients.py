"""Real Kafka clients, each run as a process of its own.

    CLIENT produce ADDRESS TOPIC CODEC          writes standard input, and waits for every acknowledgement
    CLIENT consume ADDRESS TOPIC GROUP COUNT    prints COUNT records, commits, and leaves the group

A record is a line: its key, a tab, its value. A group without a commit starts at the earliest offset.
"""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from harness.broker import KAFKA, ROOT

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
TIMEOUT = 90
# For librdkafka, where a test would otherwise spend its time in the client's back-offs.
EAGER = {"reconnect.backoff.ms": 20, "reconnect.backoff.max.ms": 100, "retry.backoff.max.ms": 100}


def run(*command, lines=()):
    """The lines that a command prints. What it says on standard error goes into a failed test's report."""
    text = "".join(f"{line}\n" for line in lines)
    done = subprocess.run(command, input=text, stdout=subprocess.PIPE, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout.splitlines()


@contextmanager
def running(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def records(label, count=60):
    """Distinct keys, enough to reach every partition, and values that are worth compressing."""
    return [f"{label}-{n}\t{f'value {n} of {label}, ' * 20}end" for n in range(count)]


class Client:
    def __init__(self, name, *program):
        self.name = name
        self.program = [*program, name]

    def producer(self, address, topic, codec):
        return [*self.program, "produce", address, topic, codec]

    def consumer(self, address, topic, group, count):
        return [*self.program, "consume", address, topic, group, str(count)]

    def write(self, broker, topic, lines, codec="none"):
        run(*self.producer(broker.address, topic, codec), lines=lines)

    def read(self, broker, topic, group, count):
        """The next `count` records, sorted, since partitions arrive in any order."""
        return sorted(run(*self.consumer(broker.address, topic, group, count)))


class JavaConsole(Client):
    def producer(self, address, topic, codec):
        options = f"--compression-codec {codec} --reader-property parse.key=true"
        return [KAFKA, "console-producer", "--bootstrap-server", address, "--topic", topic, *options.split()]

    def consumer(self, address, topic, group, count):
        options = (
            f"--group {group} --from-beginning --max-messages {count} --formatter-property print.key=true"
        )
        return [KAFKA, "console-consumer", "--bootstrap-server", address, "--topic", topic, *options.split()]


PYTHON = [sys.executable, Path(__file__).with_name("python_client.py")]
GO = ROOT / "target/clients/go-client"

FRANZ_GO = Client("franz-go", GO)
CLIENTS = [
    JavaConsole("java"),
    Client("confluent-kafka", *PYTHON),
    Client("kafka-python", *PYTHON),
    Client("aiokafka", *PYTHON),
    Client("sarama", GO),
    FRANZ_GO,
]
