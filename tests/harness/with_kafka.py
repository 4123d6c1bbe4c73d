"""Runs a command beside Apache Kafka: a fresh node, one with an authorizer, and a cluster of three.

The command finds their addresses in MILLRACE_TEST_BOOTSTRAP, MILLRACE_TEST_GUARDED and MILLRACE_TEST_CLUSTER.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.broker import AUTHORIZER, ROOT, Broker, Ports, Settings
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
    acls = {**settings("broker.properties"), **AUTHORIZER, "allow.everyone.if.no.acl.found": "true"}
    with (
        tempfile.TemporaryDirectory() as home,
        Broker(Path(home), None, settings("broker.properties")) as single,
        Broker(Path(home, "guarded"), None, acls) as guarded,
        Cluster(Path(home), None, settings("cluster.properties"), own_settings=rack) as cluster,
    ):
        single.start()
        guarded.start()
        cluster.start()
        addresses = {
            "MILLRACE_TEST_BOOTSTRAP": single.address,
            "MILLRACE_TEST_GUARDED": guarded.address,
            "MILLRACE_TEST_GUARDED_CONTROLLER": guarded.controller_address,
            "MILLRACE_TEST_CLUSTER": cluster.nodes[0].address,
        }
        return subprocess.call(command, env=os.environ | addresses)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
