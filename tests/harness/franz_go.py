"""Runs franz-go's own integration tests against a fresh cluster of three."""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from harness.broker import ROOT, Settings
from harness.cluster import Cluster

MODULE = "github.com/twmb/franz-go@v1.22.3"
HOME = ROOT / "target/franz-go"
SETTINGS: Settings = {
    "offsets.topic.num.partitions": 6,
    "transaction.state.log.num.partitions": 6,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="tests/run franz-go", description=__doc__)
    parser.add_argument("tests", nargs="*", metavar="TEST", help="only these, by their full names")
    parser.add_argument("--kafka", action="store_true", help="run them against Apache Kafka")
    parser.add_argument(
        "--records", type=int, default=20_000, help="for the long ones; franz-go takes 500,000"
    )
    parser.add_argument("--timeout", default="20m", help="for them all")
    return parser.parse_args()


def fetch() -> Path:
    """The directory of the package `kgo`."""
    module = subprocess.check_output(["go", "mod", "download", "-json", MODULE], cwd=HOME)
    return Path(json.loads(module)["Dir"]) / "pkg/kgo"


def integration_tests(package: Path) -> list[str]:
    """The tests whose calls lead to KGO_SEEDS, but for those of share groups. The rest use no broker."""
    source = "".join(file.read_text() for file in sorted(package.glob("*_test.go")))
    bodies = dict(re.findall(r"^func (\w+)(\(.*?^})", source, re.MULTILINE | re.DOTALL))
    calls = {name: set(re.findall(r"(\w+)\(", body)) for name, body in bodies.items()}
    reaching = {"getSeedBrokers"}
    while callers := {name for name in calls.keys() - reaching if calls[name] & reaching}:
        reaching |= callers
    return sorted(name for name in reaching if name.startswith("Test") and "Share" not in name)


def run(command: list[str], package: Path, environment: dict[str, str]) -> int:
    """Prints each test's verdict, and keeps the clients' logs in a file."""
    with (
        (HOME / "output.log").open("w") as log,
        subprocess.Popen(
            command,
            cwd=package,
            env=os.environ | environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as tests,
    ):
        for line in tests.stdout or ():
            log.write(line)
            if line.lstrip().startswith(("--- ", "panic: ", "PASS", "FAIL")):
                print(line, end="", flush=True)
    print(f"the whole output is in {log.name}")
    return tests.returncode


def main() -> int:
    arguments = parse_arguments()
    HOME.mkdir(parents=True, exist_ok=True)
    package, program = fetch(), str(HOME / "kgo.test")
    known = integration_tests(package)
    if unknown := sorted(set(arguments.tests) - set(known)):
        sys.exit(f"error: no integration test is called {unknown[0]}")
    subprocess.run(["go", "test", "-c", "-vet=off", "-o", program], cwd=package, check=True)
    chosen = "|".join(arguments.tests or known)
    # Most of them wait more than they work.
    options = ["-test.v", "-test.parallel=8", f"-test.timeout={arguments.timeout}", f"-test.run=^({chosen})$"]
    millrace = None if arguments.kafka else ROOT / "target/debug/millrace"
    with tempfile.TemporaryDirectory() as home, Cluster(Path(home), millrace, SETTINGS) as cluster:
        cluster.start()
        environment = {
            "KGO_SEEDS": cluster.address,
            "KGO_TEST_RF": str(len(cluster.nodes)),
            "KGO_TEST_RECORDS": str(arguments.records),
        }
        status = run([program, *options], package, environment)
        cluster.check_alive()
        return status


if __name__ == "__main__":
    sys.exit(main())
