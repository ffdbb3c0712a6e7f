"""Producers and consumers that look the same whichever client is behind them."""

import sys
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from harness.drivers import Driver
from harness.waiting import wait_until


def unique(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class Record:
    """Two records are equal if they hold the same data at the same place."""

    value: str | None
    key: str | None = None
    headers: tuple[tuple[str, str | None], ...] = ()
    partition: int = 0
    offset: int | None = None
    timestamp: int | None = field(default=None, compare=False)
    # Only franz-go tells how a record's batch was compressed.
    codec: str | None = field(default=None, compare=False)


def numbered(prefix: str, count: int, partitions: int = 1) -> list[Record]:
    """Distinct records, dealt out over the partitions."""
    return [Record(f"{prefix}-{n}", partition=n % partitions) for n in range(count)]


def by_partition(records: Sequence[Record]) -> list[Record]:
    """Keeps the order within each partition, which is the only order that Kafka promises."""
    return sorted(records, key=lambda record: record.partition)


class Handle:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.name = unique(driver.client.name)
        self._closed = False

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self.driver.call("close", name=self.name)

    def __repr__(self) -> str:
        return self.name


class Producer(Handle):
    def __init__(self, driver: Driver, **request: object) -> None:
        super().__init__(driver)
        driver.call("open_producer", name=self.name, **request)

    def send(self, topic: str, records: Sequence[Record]) -> list[Record]:
        """Returns the records with the offsets at which they were acknowledged."""
        fields = ("partition", "timestamp", "key", "value", "headers")
        outgoing = [{name: getattr(record, name) for name in fields} for record in records]
        offsets = self.driver.call("send", name=self.name, topic=topic, records=outgoing)
        return [replace(record, offset=offset) for record, offset in zip(records, offsets, strict=True)]

    def begin(self) -> None:
        self.driver.call("begin", name=self.name)

    def end(self, *, commit: bool) -> None:
        self.driver.call("end", name=self.name, commit=commit)


@dataclass(frozen=True)
class Change:
    """Partitions that a consumer gained or gave up, and when, by the wall clock in its own process."""

    at_micros: int
    gained: bool
    partitions: frozenset[int]


class Consumer(Handle):
    """A group member that polls in the background and commits as its library does by default."""

    def __init__(self, driver: Driver, **request: object) -> None:
        super().__init__(driver)
        self.records: list[Record] = []
        self.errors: list[str] = []
        self.changes: list[Change] = []
        # None until the first assignment, which may be empty.
        self.partitions: frozenset[int] | None = None
        driver.listeners[self.name] = self._handle
        driver.call("open_consumer", name=self.name, **request)

    def wait_for_records(self, count: int) -> list[Record]:
        """Returns all that has arrived, once that is at least `count` records."""
        wait_until(lambda: {self: len(self.records)}, lambda seen: seen[self] >= count)
        return by_partition(self.records)

    def _handle(self, event: str, data: Any, at_micros: int) -> None:
        if event == "record":
            self.records.append(Record(**data | {"headers": tuple(map(tuple, data["headers"]))}))
        elif event == "error":
            print(f"{self.name}: {data}", file=sys.stderr)
            self.errors.append(data)
        else:
            change = Change(at_micros, event == "assigned", frozenset(data))
            self.changes.append(change)
            if change.gained:
                self.partitions = change.partitions.union(self.partitions or ())
            elif self.partitions is not None:
                self.partitions -= change.partitions
