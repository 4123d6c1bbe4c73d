"""Memory of a broker with 10,000 idle connections, each of which has made a request.

The request is for the metadata of 100 partitions. Both ends need a hard limit of 20,000 open files.
"""

import resource
import socket
from contextlib import ExitStack

from comparison.table import Figures, Row, Under
from comparison.trial import KIB, Trial
from harness.broker import HOST, BrokerError, Settings

METADATA_V1_OF_ALL_TOPICS = bytes.fromhex("0000000e 0003 0001 00000001 ffff ffffffff")

NODES = 1
SETTINGS: Settings = {}
TOTAL = Row("resident memory with 10,000 idle connections", "MB", Under(100))
EACH = Row("memory for an idle connection", "KiB", None)
ROWS = [TOTAL, EACH]


def measure(trial: Trial) -> Figures:
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    trial.broker.start()
    trial.create("idle", 100).fill(records=1, size=100)
    trial.pause(5)
    count, before = trial.scaled(10_000), trial.resident_kib()

    with ExitStack() as connections:
        for made in range(count):
            try:
                ask(
                    connections.enter_context(socket.create_connection((HOST, trial.broker.port), timeout=30))
                )
            except OSError as error:
                raise BrokerError(f"connection {made + 1:,} failed: {error}") from error
        trial.pause(5)
        if trial.open_files() < count:
            raise BrokerError("the broker has closed some of the connections")
        after = trial.resident_kib()
    return {TOTAL: after * KIB / 1e6, EACH: (after - before) / count}


def ask(connection: socket.socket) -> None:
    connection.sendall(METADATA_V1_OF_ALL_TOPICS)
    with connection.makefile("rb") as reply:
        size = int.from_bytes(reply.read(4))
        if size == 0 or len(reply.read(size)) < size:
            raise ConnectionResetError("the broker closed it")
