"""The three Kafka requests that the comparison makes itself, where starting a tool would take too long."""

import socket
import struct

from . import ComparisonError

LIST_OFFSETS, METADATA, DELETE_TOPICS = 2, 3, 20
TIMEOUT_SECONDS = 60


def string(text: str) -> bytes:
    return struct.pack(">h", len(text.encode())) + text.encode()


def call(port: int, api: int, body: bytes) -> bytes:
    """Sends version 1 of a request, and returns the body of the reply."""
    request = struct.pack(">hhi", api, 1, 0) + string("compare") + body
    with socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS) as connection:
        connection.sendall(struct.pack(">i", len(request)) + request)
        with connection.makefile("rb") as replies:
            length = int.from_bytes(replies.read(4), "big")
            reply = replies.read(length)
    if length == 0 or len(reply) < length:
        raise ConnectionError("the broker closed the connection")
    return reply[4:]


def broker_count(port: int) -> int:
    """How many brokers a Metadata reply names, or 0 without one."""
    try:
        return int.from_bytes(call(port, METADATA, struct.pack(">i", 0))[:4], "big")
    except OSError:
        return 0


def record_count(port: int, topic: str, partitions: int) -> int | None:
    """The sum of the topic's end offsets, or None unless every partition answers."""
    head = struct.pack(">i", 1) + string(topic) + struct.pack(">i", partitions)
    latest = b"".join(struct.pack(">iq", partition, -1) for partition in range(partitions))
    try:
        reply = call(port, LIST_OFFSETS, struct.pack(">i", -1) + head + latest)
    except OSError:
        return None
    answers = list(struct.iter_unpack(">ihqq", reply[len(head) :]))
    if any(error for _, error, _, _ in answers):
        return None
    return sum(offset for _, _, _, offset in answers)


def delete_topic(port: int, topic: str) -> None:
    reply = call(port, DELETE_TOPICS, struct.pack(">i", 1) + string(topic) + struct.pack(">i", TIMEOUT_SECONDS * 1000))
    if error := int.from_bytes(reply[-2:], "big", signed=True):
        raise ComparisonError(f"cannot delete topic {topic}: error code {error}")
