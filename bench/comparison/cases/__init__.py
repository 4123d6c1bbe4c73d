"""One module for each case, or for all the shapes. The first line of a docstring is its entry in `--help`."""

from typing import Protocol

from comparison.cases import (
    acls,
    agreement,
    backlog,
    clients,
    commands,
    compaction,
    connections,
    crash,
    descriptors,
    failover,
    flatness,
    idle,
    idle_cluster,
    importing,
    latency,
    many_partitions,
    offsets,
    one_node,
    partitions,
    rebalance,
    rolling,
    scrape,
    search,
    skew,
    three_nodes,
    tls,
    transactions,
    workloads,
)
from comparison.table import Figures, Row
from comparison.trial import Trial
from harness.broker import Settings


class Case(Protocol):
    NODES: int

    SETTINGS: Settings
    """What both brokers get beyond their defaults."""

    ROWS: list[Row]

    def measure(self, trial: Trial) -> Figures:
        """Starts the trial's brokers, and returns a figure for each row."""


CASES: dict[str, Case] = {
    "one-node": one_node,
    "three-nodes": three_nodes,
    "workloads": workloads,
    "backlog": backlog,
    "clients": clients,
    "commands": commands,
    "import": importing,
    "flatness": flatness,
    "agreement": agreement,
    "crash": crash,
    "partitions": partitions,
    "many-partitions": many_partitions,
    "search": search,
    "descriptors": descriptors,
    "compaction": compaction,
    "skew": skew,
    "latency": latency,
    "idle": idle,
    "connections": connections,
    "rebalance": rebalance,
    "offsets": offsets,
    "transactions": transactions,
    "acls": acls,
    "tls": tls,
    "failover": failover,
    "rolling": rolling,
    "idle-cluster": idle_cluster,
    "scrape": scrape,
}

MILLRACE_ONLY = {"acls", "import", "many-partitions", "scrape", "search"}
