"""One run of a job on one broker, and the clocks for its steps."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from differential.schema import Message

from .. import ComparisonError, wire
from ..brokers import Broker, Kind
from ..lab import Lab, Topic
from ..wire import Connection, Reply, Request

T = TypeVar("T")


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0


class Trial(contextlib.ExitStack):
    """A step's time is only what is spent in `timed`, so that Python's encoding and decoding count for neither side."""

    def __init__(self, lab: Lab, broker: Broker) -> None:
        super().__init__()
        self.lab, self.broker = lab, broker
        self.costs: dict[str, Cost] = {}
        self.cost = Cost()
        self.peak_mib = 0.0
        self.connection = self.connect()

    @property
    def on_klamm(self) -> bool:
        return self.broker.kind is Kind.KLAMM

    def name(self, role: str) -> str:
        """One that no earlier run on this broker has used."""
        return f"{role}-{next(self.lab.numbers)}"

    def connect(self) -> Connection:
        return self.enter_context(Connection(self.broker.port))

    @contextlib.contextmanager
    def step(self, name: str) -> Iterator[Cost]:
        self.cost = self.costs[name] = Cost()
        yield self.cost
        self.cost = Cost()
        if self.broker.running:
            self.peak_mib = self.broker.memory_mib(peak=True)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """A step whose CPU runs on until what it wrote is on disk."""
        self.lab.fill_cache()
        with self.step(name) as cost, self.lab.charging(self.broker) as charged:
            yield
        cost.cpu_seconds += charged.cpu_seconds

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[None]:
        self.lab.quieten()
        with self.step(name) as cost:
            before = self.broker.cpu_seconds()
            yield
            cost.cpu_seconds += self.broker.cpu_seconds() - before

    @contextlib.contextmanager
    def timed(self) -> Iterator[None]:
        started = time.perf_counter()
        yield
        self.cost.seconds += time.perf_counter() - started

    def in_turn(self, requests: Sequence[Request]) -> list[Reply]:
        with self.timed():
            return [self.connection.call(request) for request in requests]

    def at_once(self, requests: Mapping[Connection, Request]) -> list[Reply]:
        with self.timed():
            for connection, request in requests.items():
                connection.send(request)
            return [connection.receive() for connection in requests]

    def ask(self, request: Request) -> Message:
        return self.in_turn([request])[0].checked()

    def until(self, done: Callable[[], object]) -> None:
        started = time.perf_counter()
        with self.timed():
            while not done():
                if (waited := time.perf_counter() - started) > wire.TIMEOUT_SECONDS:
                    raise ComparisonError(f"still waiting after {waited:.0f} s")
                # Right within 5%, and seldom enough to add little to the broker's work.
                time.sleep(max(0.005, waited / 20))

    def topic(self, partitions: int, *configs: str) -> Topic:
        return self.lab.topic(self.broker, self.name("topic"), partitions, configs)

    def generate(self, topic: Topic, part: str, *arguments: str) -> int:
        """Runs `klamm bench`, takes the time from this part of its report, and returns the number of records."""
        report = self.lab.generate(topic, *arguments)[part]
        self.cost.seconds += report["records"] / report["records_per_second"]
        return int(report["records"])


@dataclass(frozen=True)
class Job:
    name: str
    workload: str
    # Does an amount of work that is in proportion to the size that it is given.
    work: Callable[[Trial, int], None]
    size: int
    against: Kind | None = Kind.KAFKA
    settings: Sequence[str] = ()
    kafka_settings: Sequence[str] = ()
    nodes: int = 1
    # For a job that cannot be ten times `size`. Its growth is then measured from a tenth of this.
    size_max: int | None = field(default=None, kw_only=True)
    # For a job that cannot be repeated on the same broker.
    once: bool = field(default=False, kw_only=True)


def chunks(items: list[T], size: int) -> list[list[T]]:
    return [items[first : first + size] for first in range(0, len(items), size)]


def check(replies: Sequence[Reply]) -> list[Message]:
    return [reply.checked() for reply in replies]


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise ComparisonError(f"{what}: {found}, and not {wanted}")
