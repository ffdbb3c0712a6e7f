"""Kafka requests that the comparison makes itself, where a tool would take too long to start or cost too much."""

import socket
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any, Self

from differential.schema import Message, read_response, write_request

from . import ComparisonError

TIMEOUT_SECONDS = 120
TIMEOUT_MS = TIMEOUT_SECONDS * 1000
LATEST = -1


class Request:
    """Encoded at once, so that the encoding can be kept out of a timed stretch."""

    def __init__(self, api: str, version: int, **fields: Any) -> None:
        self.api, self.version = api, version
        self.frame = write_request(api, version, "compare", fields)


@dataclass
class Reply:
    """Decoded only when it is looked at."""

    request: Request
    frame: bytes

    @cached_property
    def message(self) -> Message:
        return read_response(self.request.api, self.request.version, BytesIO(self.frame))

    @property
    def errors(self) -> set[int]:
        return set(error_codes(self.message)) - {0}

    def checked(self) -> Message:
        if self.errors:
            raise ComparisonError(f"{self.request.api} failed with error code {min(self.errors)}")
        return self.message


def error_codes(value: Any) -> Iterator[int]:
    if isinstance(value, dict):
        yield value.get("ErrorCode", 0)
        value = list(value.values())
    for each in value if isinstance(value, list) else ():
        yield from error_codes(each)


class Connection:
    """One request at a time."""

    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        self.incoming = self.socket.makefile("rb", 4096)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.incoming.close()
        self.socket.close()

    def send(self, request: Request) -> None:
        self.asked = request
        self.socket.sendall(request.frame)

    def receive(self) -> Reply:
        length = int.from_bytes(self.incoming.read(4))
        frame = self.incoming.read(length)
        if length == 0 or len(frame) < length:
            raise ConnectionError(f"the broker closed the connection on {self.asked.api}")
        return Reply(self.asked, frame)

    def call(self, request: Request) -> Reply:
        self.send(request)
        return self.receive()


def call(port: int, request: Request) -> Reply:
    with Connection(port) as connection:
        return connection.call(request)


def metadata(topics: list[str] | None) -> Request:
    """For these topics, or for all."""
    named = None if topics is None else [{"Name": name} for name in topics]
    return Request("Metadata", 12, Topics=named, AllowAutoTopicCreation=False)


def list_offsets(topic: str, partitions: int, timestamp: int = LATEST) -> Request:
    asked = [{"PartitionIndex": index, "Timestamp": timestamp} for index in range(partitions)]
    return Request("ListOffsets", 7, ReplicaId=-1, Topics=[{"Name": topic, "Partitions": asked}])


def delete_topics(names: list[str]) -> Request:
    return Request("DeleteTopics", 5, TopicNames=names, TimeoutMs=TIMEOUT_MS)


BROKERS = metadata([])


def broker_count(port: int) -> int:
    """How many brokers a Metadata reply names, or 0 without one."""
    try:
        return len(call(port, BROKERS).message["Brokers"])
    except OSError:
        return 0


def record_count(port: int, topic: str, partitions: int) -> int | None:
    """The sum of the topic's end offsets, or None unless every partition answers."""
    try:
        reply = call(port, list_offsets(topic, partitions))
    except OSError:
        return None
    return None if reply.errors else sum(each["Offset"] for each in reply.message["Topics"][0]["Partitions"])
