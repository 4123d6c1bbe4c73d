"""deploy/local-cluster, run from a copy whose ports are free ones."""

import os
import re
import shutil
import signal
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest

from clients import TIMEOUT, run
from harness.broker import ROOT, free_ports

pytestmark = pytest.mark.skipif("config.option.kafka", reason="the script starts Millrace")


@pytest.fixture
def ports(tmp_path):
    """Each port in deploy/cluster, and the one that the copy has in its place."""
    files = list(shutil.copytree(ROOT / "deploy", tmp_path / "deploy").glob("cluster/*"))
    port = re.compile(r"(?<=127\.0\.0\.1:)\d+")
    used = {found for file in files for found in port.findall(file.read_text())}
    ports = dict(zip(used, map(str, free_ports(len(used))), strict=True))
    for file in files:
        file.write_text(port.sub(lambda found: ports[found[0]], file.read_text()))
    return ports


@contextmanager
def local_cluster(home, millrace):
    """The script, in a process group of its own as under a terminal, and its nodes' process ids."""
    environment = os.environ | {"MILLRACE": str(millrace)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "process_group": 0}
    # Tests that run in the background inherit an ignored SIGINT, which a shell cannot trap.
    command = ["env", "--default-signal=INT", "deploy/local-cluster"]
    with subprocess.Popen(command, cwd=home, env=environment, **options) as script:
        nodes = []
        try:
            while len(nodes) < 3 and (line := script.stdout.readline()):
                nodes += map(int, re.findall(r"^node \d is process (\d+)", line))
            yield script, nodes
        finally:
            script.terminate()
            with suppress(subprocess.TimeoutExpired):
                script.wait(TIMEOUT)


def interrupt(script):
    """Ctrl-C. The output ends only when every node has."""
    os.killpg(script.pid, signal.SIGINT)
    output, _ = script.communicate(timeout=TIMEOUT)
    return script.returncode, output


def test_three_nodes_start_survive_the_loss_of_one_and_stop_on_ctrl_c(tmp_path, millrace, ports):
    brokers = ",".join(f"127.0.0.1:{ports[port]}" for port in ("9092", "9093", "9094"))
    kcat = ["kcat", "-b", brokers, "-t", "greetings"]

    def await_brokers():
        deadline = time.monotonic() + TIMEOUT
        while " 3 brokers:" not in subprocess.run([*kcat[:3], "-L"], capture_output=True, text=True).stdout:
            assert script.poll() is None, script.stdout.read()
            assert time.monotonic() < deadline, interrupt(script)

    with local_cluster(tmp_path, millrace) as (script, _):
        await_brokers()
        run(*kcat, "-P", lines=["hello"])
        status, output = interrupt(script)
        assert status == 0, output
    assert len(list(tmp_path.glob("millrace-cluster/node-?/greetings-0"))) == 3

    with local_cluster(tmp_path, millrace) as (script, nodes):
        await_brokers()
        os.kill(nodes[0], signal.SIGKILL)
        run(*kcat, "-P", "-X", "enable.idempotence=true", lines=["again"])
        assert run(*kcat, "-C", "-e", "-q") == ["hello", "again"]
        status, output = interrupt(script)
        assert (status, "node 1 ended with status 137" in output) == (1, True), output
