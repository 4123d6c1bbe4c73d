"""CPU for a record as partitions and connections multiply.

10,000 records a second, one in each request, go to every partition in turn and to one consumer.
"""

from comparison.instrument import ONE_RECORD_EACH, Measured, bench, warm_up
from comparison.table import Figures, Row, Within
from comparison.trial import Trial
from harness.broker import BrokerError, Settings

NODES = 1
SETTINGS: Settings = {}
FEW = Row("CPU for a record, 100 partitions and 10 connections", "µs", None)
PARTITIONS = Row("CPU for a record, 10,000 partitions", "µs", Within(1.25, FEW, "100"))
CONNECTIONS = Row("CPU for a record, 1,000 connections", "µs", Within(1.25, FEW, "10"))
MESSAGES = Row("Cross-core messages for a request, 100 partitions", "", None)
MORE_MESSAGES = Row("Cross-core messages for a request, 10,000 partitions", "", Within(1.1, MESSAGES, "100"))
ROWS = [FEW, PARTITIONS, CONNECTIONS, MESSAGES, MORE_MESSAGES]


def measure(trial: Trial) -> Figures:
    def run(partitions: int, producers: int) -> Measured:
        shape = [f"--partitions={partitions}", f"--producers={producers}", "--idempotence=false"]
        return bench(trial, *ONE_RECORD_EACH, "--rate=10000", *shape, seconds=10, warm_up=10)

    trial.cluster.start()
    warm_up(trial)
    few, connections, partitions = run(100, 10), run(100, 1000), run(10_000, 10)
    return {
        FEW: few.cpu_us_per_record,
        PARTITIONS: partitions.cpu_us_per_record,
        CONNECTIONS: connections.cpu_us_per_record,
        MESSAGES: messages(trial, few),
        MORE_MESSAGES: messages(trial, partitions),
    }


def messages(trial: Trial, measured: Measured) -> float:
    """Kafka has none."""
    if trial.broker.millrace and not measured.run["cores"]:
        raise BrokerError("its metrics could not be read")
    return float(sum(core["cross_core_messages"] for core in measured.run["cores"]) / measured.records)
