"""The clients under test, and this side of the line protocol in drivers/README.md."""

import itertools
import json
import subprocess
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any

from harness import ROOT
from harness.brokers import JAVA_COMMAND, JVM_ENVIRONMENT
from harness.waiting import DEADLINE_SECONDS

CODECS = ("gzip", "snappy", "lz4", "zstd")
ASSIGNORS = ("range", "roundrobin", "sticky", "cooperative-sticky")


@dataclass(frozen=True)
class Client:
    name: str
    command: tuple[str, ...]
    codecs: tuple[str, ...] = CODECS
    assignors: tuple[str, ...] = ASSIGNORS

    def __repr__(self) -> str:
        return self.name


JAVA = Client("java", (JAVA_COMMAND, "-Xmx512M", "-Dlog4j2.level=OFF", "-cp", ".cache/java:.cache/jars/*", "Driver"))
CONFLUENT = Client(
    "confluent-kafka",
    (sys.executable, "drivers/python/confluent.py"),
    assignors=("range", "roundrobin", "cooperative-sticky"),
)
KCAT = Client("kcat", (sys.executable, "drivers/python/kcat.py"), assignors=("range", "roundrobin"))
# Its eager sticky assignor is left out: members forget their partitions before they rejoin, so nothing sticks.
FRANZ_GO = Client("franz-go", (".cache/go-driver", "franz-go"), assignors=("range", "roundrobin", "cooperative-sticky"))
SARAMA = Client("sarama", (".cache/go-driver", "sarama"), assignors=("range", "roundrobin", "sticky"))
KAFKA_PYTHON = Client("kafka-python", (sys.executable, "drivers/python/kafka_python.py"))
# Its other codecs are plug-ins, and its one assignor goes by a name that no other client uses.
KAFKAJS = Client("kafkajs", ("node", "drivers/kafkajs/driver.js"), codecs=("gzip",), assignors=())

JAVA_2_8 = Client("java-2.8", (JAVA_COMMAND, "-Xmx512M", "-cp", ".cache/java-2.8:.cache/jars-clients-2.8/*", "Driver"))
# Its Fetch is too old for zstd.
KAFKA_PYTHON_2 = Client(
    "kafka-python-2.0",
    ("env", "PYTHONPATH=.cache/python-old", sys.executable, "drivers/python/kafka_python_2.py"),
    codecs=("gzip", "snappy", "lz4"),
    assignors=("range", "roundrobin"),
)

CLIENTS = (JAVA, CONFLUENT, KCAT, FRANZ_GO, SARAMA, KAFKA_PYTHON, KAFKAJS, JAVA_2_8, KAFKA_PYTHON_2)


def all_clients_but(*excluded: Client) -> list[Client]:
    return [client for client in CLIENTS if client not in excluded]


class ClientError(Exception):
    """A client library's call failed."""


class Driver:
    """One process that hosts any number of a client's producers and consumers. Safe to call from many threads."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self.listeners: dict[str, Callable[[str, Any, int], None]] = {}
        self._ids = itertools.count()
        self._pending: dict[int, Future[Any]] = {}
        self._writing = threading.Lock()
        self._process = subprocess.Popen(
            client.command, cwd=ROOT, env=JVM_ENVIRONMENT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        threading.Thread(target=self._read, daemon=True).start()

    def call(self, op: str, **arguments: object) -> Any:
        __tracebackhide__ = True
        reply: Future[Any] = Future()
        with self._writing:
            number = next(self._ids)
            self._pending[number] = reply
            print(json.dumps({"id": number, "op": op, **arguments}), file=self._process.stdin, flush=True)
        try:
            return reply.result(DEADLINE_SECONDS)
        except TimeoutError:
            raise ClientError(f"{self.client}: no answer to {op} in {DEADLINE_SECONDS} s") from None

    def close(self) -> None:
        self._process.kill()
        self._process.wait()

    def _read(self) -> None:
        assert self._process.stdout
        for message in map(json.loads, self._process.stdout):
            if "consumer" in message:
                self.listeners[message["consumer"]](message["event"], message["data"], message["at"])
            elif "error" in message:
                self._pending.pop(message["id"]).set_exception(ClientError(f"{self.client}: {message['error']}"))
            else:
                self._pending.pop(message["id"]).set_result(message["result"])
        for reply in list(self._pending.values()):
            reply.set_exception(ClientError(f"{self.client}: the driver exited"))


class Drivers(dict[Client, Driver]):
    """Starts each driver when it is first needed."""

    _starting = threading.Lock()

    def __missing__(self, client: Client) -> Driver:
        with self._starting:
            if client not in self:
                self[client] = Driver(client)
        return self[client]

    def close(self) -> None:
        for driver in self.values():
            driver.close()
