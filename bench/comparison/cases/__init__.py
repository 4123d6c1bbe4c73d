"""One module for each case, or for all the shapes. The first line of a docstring is its entry in `--help`."""

from typing import Protocol

from comparison.cases import (
    acls,
    agreement,
    clients,
    compaction,
    connections,
    crash,
    descriptors,
    failover,
    flatness,
    idle,
    idle_cluster,
    latency,
    offsets,
    one_node,
    partitions,
    rebalance,
    rolling,
    scrape,
    shapes,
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
    "clients": clients,
    "flatness": flatness,
    "agreement": agreement,
    "crash": crash,
    "partitions": partitions,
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
    **shapes.cases(syncs=False),
}

MILLRACE_ONLY = {"acls", "scrape"}
