"""Two hot partitions that are dealt to one core, against two that are dealt to different cores.

Each gets 1 GB of empty records from a producer of its own. The producers repeat one request, since encoding
records would take more CPU than the broker needs to check them, and leave its second core no CPU to run on.
"""

import socket
import struct
import time
from concurrent.futures import ThreadPoolExecutor

from comparison.table import BelowKafka, Figures, Row, Within
from comparison.trial import Topics, Trial
from harness.broker import BrokerError, Settings

NODES = 1
SETTINGS: Settings = {"millrace.cores": 2}
APART = Row("two hot partitions on two cores, time to write 1 GB", "s", BelowKafka(1))
TOGETHER = Row("the same, dealt to one core", "s", Within(1.15, APART, "two cores"))
ROWS = [APART, TOGETHER]
RECORDS = 25_000
IN_FLIGHT = 5


def measure(trial: Trial) -> Figures:
    trial.broker.start()
    # Topics of one partition are dealt to the cores in turn.
    topics = [trial.create(f"hot-{number}", 1) for number in range(8)]
    # Once unmeasured, for a JVM to compile its path.
    time_both(trial, topics[0], topics[1])
    return {APART: time_both(trial, topics[2], topics[3]), TOGETHER: time_both(trial, topics[4], topics[6])}


def time_both(trial: Trial, *hot: Topics) -> float:
    """Seconds for each GB. The records are deleted afterwards, so that the disk has none left to write."""
    requests = [produce_request(f"{topics.name}.0") for topics in hot]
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
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as link, link.makefile("rb") as responses:
        for turn in range(count + IN_FLIGHT):
            if turn >= IN_FLIGHT:
                response = responses.read(int.from_bytes(responses.read(4)))
                # The error code, before two offsets and the throttle time.
                if response[-22:-20] != b"\0\0":
                    raise BrokerError(f"a produce failed: {response.hex()}")
            if turn < count:
                link.sendall(request)


def produce_request(topic: str) -> bytes:
    """Version 3, with acks=1, for partition 0."""
    bodies = (b"\0\0" + varint(delta) + b"\1\0\0" for delta in range(RECORDS))
    now_ms = int(1000 * time.time())
    checked = struct.pack(">hiqqqhii", 0, RECORDS - 1, now_ms, now_ms, -1, -1, -1, RECORDS)
    checked += b"".join(varint(len(body)) + body for body in bodies)
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 0, 0, -1, 1, 30_000, 1, len(topic)) + topic.encode()
    request += struct.pack(">iii", 1, 0, len(batch)) + batch
    return len(request).to_bytes(4) + request


def varint(number: int) -> bytes:
    """For a number that is not negative."""
    encoded, rest = bytearray(), 2 * number
    while rest >= 0x80:
        encoded.append(rest & 0x7F | 0x80)
        rest >>= 7
    return bytes([*encoded, rest])


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc ^ 0xFFFFFFFF
