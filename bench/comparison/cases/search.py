"""A search by time in a partition of 50,000 segments, for its newest record.

Kafka is left out, since it would need 100,000 memory maps.
"""

import time

from comparison import wire
from comparison.table import Figures, Row, Under
from comparison.trial import Trial
from harness.broker import BrokerError, Settings

NODES = 1
SETTINGS: Settings = {}
SEARCH = Row("a search by time over 50,000 segments", "ms", Under(2))
ROWS = [SEARCH]


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    topics, segments = trial.create("history", 1, {"segment.ms": 1}), trial.scaled(50_000)
    topic, now_ms = f"{topics.name}.0", int(1000 * time.time())
    # Each record is too late for the segment of the one before.
    times = range(now_ms - 10 * segments, now_ms, 10)
    wire.produce_all(trial.broker.address, (wire.produce_request(topic, 1, at) for at in times))
    if len(trial.broker.files(topic, ".log")) < segments:
        raise BrokerError("the log has too few segments")

    def search(_turn: int) -> Figures:
        ms, response = wire.time_calls(trial.broker.address, wire.list_offsets_request(topic, times[-1]), 500)
        if int.from_bytes(response[-8:]) != segments - 1:
            raise BrokerError(f"the search went wrong: {response.hex()}")
        return {SEARCH: ms}

    return trial.in_rounds(search, unmeasured=1)
