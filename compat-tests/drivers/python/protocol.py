"""The driver's side of the line protocol in drivers/README.md, shared by the Python drivers."""

import json
import sys
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

_output = threading.Lock()


class Producer(ABC):
    @abstractmethod
    def send(self, topic: str, records: list[Json]) -> list[int]:
        """Returns each record's offset, once all are acknowledged."""

    @abstractmethod
    def close(self) -> None: ...


class Consumer(ABC):
    """A group member that runs on a thread of its own."""

    def __init__(self, request: Json) -> None:
        self.request = request
        self.closing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    @abstractmethod
    def consume(self) -> None:
        """Reports events until `closing` is set, then leaves the group."""

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self.closing.set()
        self._thread.join()

    def report(self, event: str, data: object) -> None:
        _emit({"consumer": self.request["name"], "event": event, "data": data, "at": time.time_ns() // 1000})

    def _run(self) -> None:
        try:
            self.consume()
        except Exception as error:
            self.report("error", repr(error))


class Library(ABC):
    def __init__(self) -> None:
        self._handles: dict[str, Any] = {}

    @abstractmethod
    def create_topic(self, request: Json) -> None: ...

    @abstractmethod
    def offset_for_time(self, request: Json) -> int: ...

    @abstractmethod
    def producer(self, request: Json) -> Producer: ...

    @abstractmethod
    def consumer(self, request: Json) -> Consumer: ...

    def open_producer(self, request: Json) -> None:
        self._handles[request["name"]] = self.producer(request)

    def send(self, request: Json) -> list[int]:
        producer: Producer = self._handles[request["name"]]
        return producer.send(request["topic"], request["records"])

    def open_consumer(self, request: Json) -> None:
        consumer = self._handles[request["name"]] = self.consumer(request)
        consumer.start()

    def close(self, request: Json) -> None:
        self._handles.pop(request["name"]).close()

    def serve(self) -> None:
        for line in sys.stdin:
            threading.Thread(target=self._answer, args=[json.loads(line)], daemon=True).start()

    def _answer(self, request: Json) -> None:
        try:
            _emit({"id": request["id"], "result": getattr(self, request["op"])(request)})
        except Exception as error:
            _emit({"id": request["id"], "error": repr(error)})


def _emit(message: Json) -> None:
    with _output:
        print(json.dumps(message), flush=True)


def to_bytes(text: str | None) -> bytes | None:
    return None if text is None else text.encode()


def to_text(data: bytes | None) -> str | None:
    return None if data is None else data.decode()


def headers_to_text(headers: Iterable[Any]) -> list[tuple[str, str | None]]:
    return [(key, to_text(value)) for key, value in headers]
