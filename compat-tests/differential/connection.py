"""A connection that sends one request at a time."""

import select
import socket
from contextlib import suppress
from io import BytesIO

from differential.schema import Message, api_key, encode, layout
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
        header = {"RequestApiKey": api_key(api), "RequestApiVersion": version, "ClientId": "differential"}
        header_version = 2 if layout(f"{api}Request", version).flexible else 1
        frame = encode("RequestHeader", header_version, header) + encode(f"{api}Request", version, request)
        with suppress(ConnectionError):
            self._socket.sendall(len(frame).to_bytes(4) + frame)

    def has_answer(self) -> bool:
        return bool(select.select([self._socket], [], [], 0)[0])

    def receive(self) -> Message:
        """The answer to the last request, or `CLOSED`."""
        length = b""
        with suppress(ConnectionError):
            length = self._incoming.read(4)
        if not length:
            return CLOSED
        frame = BytesIO(self._incoming.read(int.from_bytes(length)))
        api, version = self._asked
        body = layout(f"{api}Response", version)
        layout("ResponseHeader", int(body.flexible and api != "ApiVersions")).read(frame)
        answer: Message = body.read(frame)
        assert not frame.read(), f"bytes follow the answer to {api} v{version}"
        return answer

    def close(self) -> None:
        self._incoming.close()
        self._socket.close()
