"""Runs a command beside a fresh Apache Kafka, whose address it finds in MILLRACE_TEST_BOOTSTRAP."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.broker import ROOT, Broker


def main(command: list[str]) -> int:
    lines = (ROOT / "tests/broker.properties").read_text().splitlines()
    settings = dict(line.split("=", 1) for line in lines if line and not line.startswith("#"))
    with tempfile.TemporaryDirectory() as home, Broker(Path(home), None, settings) as kafka:
        kafka.start()
        return subprocess.call(command, env=os.environ | {"MILLRACE_TEST_BOOTSTRAP": kafka.address})


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
