"""CPU to write and to read 1 GB over TLS.

One connection writes batches of 64 KiB to six partitions, and then reads them back from the page cache. Both
brokers speak TLS 1.3 with AES-256-GCM. The first rounds warm a JVM up, and the median of the rest counts.
"""

import subprocess
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import EQUAL_DURABILITY, GIB, KIB, Trial, expect_records
from harness.broker import HOST, Ports, Settings, free_ports
from harness.cluster import Cluster

NODES = 1
SETTINGS: Settings = {}
PRODUCE = Row("CPU to write 1 GB over TLS", "s", BelowKafka(2))
FETCH = Row("CPU to read 1 GB over TLS", "s", BelowKafka(2))
ROWS = [PRODUCE, FETCH]
PARTITIONS, WARM_UP = 6, 3


def measure(trial: Trial) -> Figures:
    home = trial.broker.data.parent
    store, address = self_signed(home), f"{HOST}:{free_ports(1)[0]}"

    def listeners(_id: int, ports: Ports) -> Settings:
        advertised = f"PLAINTEXT://{HOST}:{ports.client},SSL://{address}"
        return {
            "listeners": f"{advertised},CONTROLLER://{HOST}:{ports.controller}",
            "advertised.listeners": advertised,
        }

    settings = {
        **EQUAL_DURABILITY,
        "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": store,
        "ssl.cipher.suites": "TLS_AES_256_GCM_SHA384",
    }
    with Cluster(home, trial.broker.millrace, settings, 1, listeners) as cluster:
        cluster.start()
        client = home / "client.properties"
        client.write_text(
            f"security.protocol=SSL\nssl.truststore.type=PEM\nssl.truststore.location={store}\n"
        )
        connection = (f"--bootstrap-server={address}", f"--command-config={client}")
        secured = replace(trial, cluster=cluster)
        return secured.in_rounds(lambda turn: one_round(secured, turn, connection), unmeasured=WARM_UP)


def one_round(trial: Trial, turn: int, connection: tuple[str, ...]) -> Figures:
    topics, records = trial.create(f"bulk-{turn}", PARTITIONS), trial.scaled(GIB // 2 // KIB // PARTITIONS)
    over_tls = replace(topics, connection=connection)

    def cost(work: Callable[[], object]) -> float:
        before = trial.cpu_seconds()
        work()
        return (trial.cpu_seconds() - before) / (topics.log_bytes() / 1e9)

    return {
        PRODUCE: cost(lambda: over_tls.fill(records, KIB)),
        FETCH: cost(lambda: expect_records(over_tls.drain(), records * PARTITIONS)),
    }


def self_signed(home: Path) -> Path:
    """A PEM file with a key and its certificate."""
    request = "openssl req -x509 -newkey rsa:2048 -nodes -keyout - -subj /CN=bench"
    extensions = f"-addext subjectAltName=IP:{HOST} -addext basicConstraints=CA:FALSE"
    store = home / "store.pem"
    store.write_bytes(
        subprocess.run(f"{request} {extensions}".split(), check=True, capture_output=True).stdout
    )
    return store
