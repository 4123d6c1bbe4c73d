"""How soon writes resume after kill -9 of a leader, on three nodes.

Each node leads two of six partitions, and follows the other four. The figure is the longest that an acks=all
write to any of them takes.
"""

import json
import subprocess

from comparison.table import BelowKafka, Figures, Row
from comparison.trial import Topics, Trial
from harness.broker import Broker, BrokerError, Settings

NODES = 3
SETTINGS: Settings = {}
LEADER = Row("writes resume after kill -9 of a leader", "ms", BelowKafka(5))
CONTROLLER = Row("the same, if it is also the active controller", "ms", BelowKafka(5))
ROWS = [LEADER, CONTROLLER]


def measure(trial: Trial) -> Figures:
    trial.cluster.start()
    topics = trial.create("failover", 6)
    victim = find(trial, is_active=False)
    figures = {LEADER: outage(topics, victim)}

    victim.start()
    topics.run("settle")
    return figures | {CONTROLLER: outage(topics, find(trial, is_active=True))}


def find(trial: Trial, is_active: bool) -> Broker:
    command = [str(trial.generator), "cluster", "status", f"--bootstrap-server={trial.cluster.address}"]
    status = subprocess.run([*command, "--wait=60", "--json"], capture_output=True, text=True, check=False)
    if status.returncode != 0:
        raise BrokerError(status.stdout + status.stderr)
    active = next(node["node"] for node in json.loads(status.stdout)["nodes"] if node["quorum"] == "leader")
    return next(node for node in trial.cluster.nodes if (node.id == active) == is_active)


def outage(topics: Topics, victim: Broker) -> float:
    def kill() -> None:
        topics.trial.pause(1)
        victim.kill()

    disruption = topics.write_through(kill)
    if disruption.failed:
        raise BrokerError(f"{disruption.failed} writes failed")
    return disruption.longest_ms
