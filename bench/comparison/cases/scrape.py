"""A scrape of 10,000 partitions, and what it does to a producer.

Each partition holds a record. One producer sends 2,000 records of 1 KiB a second to four others, for ten
quiet seconds and then for ten in which the whole page is fetched once a second.
"""

import json
import statistics
import time
from urllib.request import urlopen

from comparison.table import Figures, Row, Under
from comparison.trial import KIB, Trial
from harness.broker import BrokerError, Settings

NODES = 1
SETTINGS: Settings = {}
MEDIAN = Row("a scrape of 10,000 partitions, median", "ms", Under(100))
SLOWEST = Row("the slowest of ten", "ms", Under(100))
QUIET = Row("produce p99, quiet", "ms", None)
SCRAPED = Row("produce p99 with a scrape each second", "ms", None)
ROWS = [MEDIAN, SLOWEST, QUIET, SCRAPED]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    many = trial.create("many", trial.scaled(10_000))
    many.fill(records=1, size=100)
    paced = trial.create("paced", 4)

    with paced.writing("pace", "--rate=2000", f"--record-size={KIB}") as producer:
        trial.pause(5)
        began = time.time()
        trial.pause(10)
        middle = time.time()
        times = [scrape_and_rest(trial, many.partitions) for _ in range(trial.scaled(10))]
        output = paced.finish(producer, f"{began} {middle}\n{middle} {time.time()}\n")

    quiet, scraped = (json.loads(line)["p99_ms"] for line in output.splitlines())
    return {MEDIAN: statistics.median(times), SLOWEST: max(times), QUIET: quiet, SCRAPED: scraped}


def scrape_and_rest(trial: Trial, partitions: int) -> float:
    """Milliseconds until the page's last byte."""
    began = time.monotonic()
    with urlopen(f"http://{trial.broker.http_address}/metrics") as response:
        page = response.read()
    elapsed = time.monotonic() - began
    if page.count(b"\nkafka_log_log_size{") < partitions:
        raise BrokerError("the page lacks some partitions")
    time.sleep(max(0, 1 - elapsed))
    return 1000 * elapsed
