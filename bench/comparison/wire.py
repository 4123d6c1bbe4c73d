"""A few requests as raw bytes, for cases in which a client's own work would hide the broker's."""

import socket
import struct
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import BufferedReader

from harness.broker import BrokerError

IN_FLIGHT = 5
METADATA_V12_OF_ALL_TOPICS = bytes.fromhex("0000000f 0003 000c 00000001 ffff 00 00 00 00 00")


@contextmanager
def connected(address: str) -> Iterator[tuple[socket.socket, BufferedReader]]:
    host, port = address.rsplit(":", 1)
    with socket.create_connection((host, int(port))) as link, link.makefile("rb") as responses:
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield link, responses


def receive(responses: BufferedReader) -> bytes:
    return responses.read(int.from_bytes(responses.read(4)))


def time_calls(address: str, request: bytes, count: int) -> tuple[float, bytes]:
    """The mean time of a call in milliseconds, and the last response."""
    with connected(address) as (link, responses):
        began = time.monotonic()
        for _ in range(count):
            link.sendall(request)
            response = receive(responses)
        return 1e3 * (time.monotonic() - began) / count, response


def produce_all(address: str, requests: Iterable[bytes]) -> None:
    with connected(address) as (link, responses):
        sent = 0
        for request in requests:
            if sent >= IN_FLIGHT:
                check_produce(receive(responses))
            link.sendall(request)
            sent += 1
        for _ in range(min(sent, IN_FLIGHT)):
            check_produce(receive(responses))


def check_produce(response: bytes) -> None:
    # The error code, before two offsets and the throttle time.
    if response[-22:-20] != b"\0\0":
        raise BrokerError(f"a produce failed: {response.hex()}")


def produce_request(topic: str, records: int, timestamp_ms: int) -> bytes:
    """Version 3, with acks=1, for partition 0. The records are empty."""
    bodies = (b"\0\0" + varint(delta) + b"\1\0\0" for delta in range(records))
    checked = struct.pack(">hiqqqhii", 0, records - 1, timestamp_ms, timestamp_ms, -1, -1, -1, records)
    checked += b"".join(varint(len(body)) + body for body in bodies)
    batch = struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, crc32c(checked)) + checked
    request = struct.pack(">hhihhhiih", 0, 3, 0, 0, -1, 1, 30_000, 1, len(topic)) + topic.encode()
    return framed(request + struct.pack(">iii", 1, 0, len(batch)) + batch)


def list_offsets_request(topic: str, timestamp_ms: int) -> bytes:
    """Version 1, for partition 0. The response ends with the offset."""
    request = struct.pack(">hhihiih", 2, 1, 0, 0, -1, 1, len(topic)) + topic.encode()
    return framed(request + struct.pack(">iiq", 1, 0, timestamp_ms))


def framed(request: bytes) -> bytes:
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
