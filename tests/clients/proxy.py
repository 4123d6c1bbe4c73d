"""Stands in front of a broker, and notes each Fetch that passes."""

import socket
import struct
import threading
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from harness.broker import HOST

FETCH = 1


@dataclass(frozen=True)
class Fetch:
    """One request with its response. `connection` is any value that tells connections apart."""

    connection: object
    client_id: str
    lists_partitions: bool
    answers_partitions: bool
    response: bytes

    @property
    def is_empty(self):
        return not (self.lists_partitions or self.answers_partitions)

    @classmethod
    def parse(cls, connection, request, response):
        version, id_length = struct.unpack_from(">2x h 4x h", request)
        assert version >= 15, "the offsets below are those of later versions"
        client_id, body = request[10 : 10 + id_length], request[10 + id_length + 1 :]
        # Each list of topics follows fields of a fixed size, and starts with its length plus one.
        return cls(connection, client_id.decode(), body[21] != 1, response[15] != 1, response)


class Proxy:
    def __init__(self, port, fetches):
        self._port, self._fetches = port, fetches
        self._listener = socket.create_server((HOST, 0))
        self.address = f"{HOST}:{self._listener.getsockname()[1]}"
        in_background(self._accept)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        while True:
            client, _ = self._listener.accept()
            in_background(self._serve, client)

    def _serve(self, client):
        requests = SimpleQueue()

        def note(response):
            request = requests.get()
            if int.from_bytes(request[:2]) == FETCH:
                self._fetches.append(Fetch.parse(client, request, response))

        with client, socket.create_connection((HOST, self._port)) as broker:
            in_background(relay, client, broker, requests.put)
            relay(broker, client, note)


def relay(source, destination, observe):
    with source.makefile("rb") as stream:
        while size := stream.read(4):
            frame = stream.read(int.from_bytes(size))
            observe(frame)
            destination.sendall(size + frame)
    destination.shutdown(socket.SHUT_RDWR)


def in_background(work, *arguments):
    def until_a_socket_closes():
        with suppress(OSError):
            work(*arguments)

    threading.Thread(target=until_a_socket_closes, daemon=True).start()
