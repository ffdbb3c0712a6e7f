"""A connection that sends one request at a time."""

import select
import socket
from contextlib import suppress
from io import BytesIO

from differential.schema import Message, read_response, write_request
from harness.waiting import DEADLINE_SECONDS

CLOSED: Message = {"Connection": "closed"}


class Connection:
    def __init__(self, address: str) -> None:
        host, port = address.split(":")
        self._socket = socket.create_connection((host, int(port)), DEADLINE_SECONDS)
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._incoming = self._socket.makefile("rb")

    def send(self, api: str, version: int, request: Message) -> None:
        self._asked = api, version
        with suppress(ConnectionError):
            self._socket.sendall(write_request(api, version, "differential", request))

    def has_answer(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def receive(self) -> Message:
        """The answer to the last request, or `CLOSED`."""
        length = b""
        with suppress(ConnectionError):
            length = self._incoming.read(4)
        if not length:
            return CLOSED
        return read_response(*self._asked, BytesIO(self._incoming.read(int.from_bytes(length))))

    def close(self) -> None:
        self._incoming.close()
        self._socket.close()
