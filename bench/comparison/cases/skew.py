"""Two hot partitions that are dealt to one core, against two that are dealt to different cores.

Each gets 1 GB of empty records from a producer of its own. The producers repeat one request, since encoding
records would take more CPU than the broker needs to check them, and leave its second core no CPU to run on.
"""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor

from comparison import wire
from comparison.table import BelowKafka, Figures, Row, Within
from comparison.trial import Topics, Trial
from harness.broker import Settings

NODES = 1
SETTINGS: Settings = {"millrace.cores": 2}
APART = Row("two hot partitions on two cores, time to write 1 GB", "s", BelowKafka(1))
TOGETHER = Row("the same, dealt to one core", "s", Within(1.15, APART, "two cores"))
ROWS = [APART, TOGETHER]
RECORDS = 25_000


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    return trial.in_rounds(lambda turn: one_round(trial, turn), unmeasured=0 if trial.broker.millrace else 1)


def one_round(trial: Trial, turn: int) -> Figures:
    # Topics of one partition are dealt to the cores in turn, as long as none is left from the round before.
    topics = [trial.create(f"hot-{turn}-{number}", 1) for number in range(5)]
    topics[3].run("delete")
    return {APART: time_both(trial, topics[0], topics[1]), TOGETHER: time_both(trial, topics[2], topics[4])}


def time_both(trial: Trial, *hot: Topics) -> float:
    """Seconds for each GB. The records are deleted afterwards, so that the disk has none left to write."""
    requests = [wire.produce_request(f"{topics.name}.0", RECORDS, int(1000 * time.time())) for topics in hot]
    count = trial.scaled(10**9 // len(requests[0]))
    began = time.monotonic()
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda request: repeat(trial.cluster.address, request, count), requests))
    seconds = time.monotonic() - began
    for topics in hot:
        topics.run("delete")
    trial.pause(2)
    return 1e9 * seconds / (count * sum(map(len, requests)))


def repeat(address: str, request: bytes, count: int) -> None:
    wire.produce_all(address, itertools.repeat(request, count))
