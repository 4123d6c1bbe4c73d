"""Runs a command beside Apache Kafka: one fresh node, and a fresh cluster of three.

The command finds their addresses in MILLRACE_TEST_BOOTSTRAP and MILLRACE_TEST_CLUSTER.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.broker import ROOT, Broker, Ports, Settings
from harness.cluster import Cluster

SET_BY_THE_HARNESS = ("listeners=", "controller.quorum.voters=", "log.dirs=")


def settings(file: str) -> Settings:
    lines = (ROOT / "tests" / file).read_text().splitlines()
    return dict(
        line.split("=", 1) for line in lines if line and not line.startswith(("#", *SET_BY_THE_HARNESS))
    )


def rack(node: int, _: Ports) -> Settings:
    return {"broker.rack": f"rack-{node}"}


def main(command: list[str]) -> int:
    with (
        tempfile.TemporaryDirectory() as home,
        Broker(Path(home), None, settings("broker.properties")) as single,
        Cluster(Path(home), None, settings("cluster.properties"), own_settings=rack) as cluster,
    ):
        single.start()
        cluster.start()
        addresses = {
            "MILLRACE_TEST_BOOTSTRAP": single.address,
            "MILLRACE_TEST_CLUSTER": cluster.nodes[0].address,
        }
        return subprocess.call(command, env=os.environ | addresses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
