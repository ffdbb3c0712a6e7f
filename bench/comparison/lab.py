"""What every row works with: running brokers, topics on them, the generator, and a quiet machine."""

import contextlib
import itertools
import json
import os
import shutil
import subprocess
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import ComparisonError, machine, wire
from .brokers import Broker, Kind

# Deleted data must leave the disk soon, and the retention row needs a check every second.
SETTINGS = ["log.segment.delete.delay.ms=500", "log.retention.check.interval.ms=1000"]
# Kafka otherwise starts neither of those tasks for half a minute.
KAFKA_SETTINGS = ["log.initial.task.delay.ms=1000"]

Report = dict[str, Any]


@dataclass(frozen=True)
class Options:
    klamm: Path
    data: Path
    logs: Path
    warm_seconds: float
    fill_cache: bool
    klamm_settings: Sequence[str] = ()
    seconds: float = 3
    scale: float = 1
    tls: bool = False


@dataclass
class Topic:
    broker: Broker
    name: str
    partitions: int
    tls: bool
    bytes: int = 0


@dataclass
class Cost:
    cpu_seconds: float = 0


class Lab:
    def __init__(self, options: Options) -> None:
        self.options = options
        self.brokers: dict[Kind, Broker] = {}
        self.topics: dict[tuple[Broker, str], Topic] = {}
        self.numbers = itertools.count()
        self.size = 1
        self.filler = machine.CacheFiller(options.data / "filler")

    def close(self) -> None:
        for broker in self.brokers.values():
            broker.close()
        self.brokers.clear()
        self.topics.clear()

    def start_over(self, size: int) -> None:
        """Stops the brokers. Those that follow have `size` nodes."""
        self.close()
        self.size = size

    def scaled(self, amount: float) -> int:
        return max(1, round(amount * self.options.scale))

    def launch(self, kind: Kind, settings: Sequence[str], tls: bool = False) -> Broker:
        own = self.options.klamm_settings if kind is Kind.KLAMM else KAFKA_SETTINGS
        directory = self.options.data / f"{kind.value}-{next(self.numbers)}"
        log = self.options.logs / f"{kind.value}.log"
        return Broker(kind, self.size, self.options.klamm, directory, log, [*settings, *own], tls)

    def broker(self, kind: Kind, settings: Sequence[str] = ()) -> Broker:
        """The broker that stays up from row to row, with `settings` if it has to be started. A dead one is replaced."""
        if kind in self.brokers and not self.brokers[kind].running:
            self.brokers.pop(kind).close()
        if kind not in self.brokers:
            self.brokers[kind] = self.launch(kind, [*SETTINGS, *settings], self.options.tls and self.size == 1)
            self.brokers[kind].wait_for_metadata()
        return self.brokers[kind]

    def fresh_broker(self, kind: Kind) -> contextlib.closing[Broker]:
        """A broker on an empty directory, which may not be listening yet."""
        return contextlib.closing(self.launch(kind, []))

    def topic(
        self, broker: Broker, role: str, partitions: int, configs: Iterable[str] = (), tls: bool = False
    ) -> Topic:
        """The row's topic for `role`. Each partition has a record, so its files are not made in a measured run."""
        if (broker, role) not in self.topics:
            topic = Topic(broker, f"{role}-{next(self.numbers)}", partitions, tls)
            self.generate(
                topic,
                f"produce --partitions {partitions} --records {partitions} --batch-size 1",
                f"--replicas {self.size} --connections {min(self.size, partitions)}",
                f"--partitions-per-request {100 if partitions % 100 == 0 else 1}",
                *(f"--topic-config {config}" for config in configs),
            )
            self.topics[broker, role] = topic
        return self.topics[broker, role]

    def delete_topics(self, kind: Kind, larger_than: int = -1) -> None:
        """Deletes a broker's topics, and waits until their files are gone."""
        for key, topic in list(self.topics.items()):
            if topic.broker.kind is not kind or topic.bytes <= larger_than:
                continue
            del self.topics[key]
            if topic.broker.running:
                wire.call(topic.broker.port, wire.delete_topics([topic.name])).checked()
                deadline = time.monotonic() + 20
                while time.monotonic() < deadline and has_folder(topic.broker.directory, f"{topic.name}-"):
                    time.sleep(0.05)

    @contextlib.contextmanager
    def generating(self, topic: Topic, *arguments: str) -> Iterator[Report]:
        """Runs `klamm bench` beside the block. The report is filled in afterwards."""
        command = [str(self.options.klamm), "bench", *" ".join(arguments).split()]
        command += ["--json", *topic.broker.client_options(topic.tls), "--topic", topic.name, "--timeout", "60s"]
        report: Report = {}
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
            try:
                yield report
                output, errors = process.communicate()
            finally:
                process.kill()
        report.update(json.loads(output or "{}"))
        topic.bytes += report.get("produce", {}).get("bytes", 0)
        if process.returncode != 0:
            raise ComparisonError(f"klamm bench {arguments[0].split()[0]}: {complaint(report) or errors.strip()}")

    def generate(self, topic: Topic, *arguments: str) -> Report:
        with self.generating(topic, *arguments) as report:
            return report

    def settle(self, brokers: Iterable[Broker], limit_seconds: float) -> None:
        """Waits until `brokers` are idle and no deletion is freeing space."""
        running = [broker for broker in brokers if broker.running]
        window = 0.1

        def reading() -> tuple[float, int]:
            return sum(broker.cpu_seconds() for broker in running), shutil.disk_usage(self.options.data).free

        deadline = time.monotonic() + limit_seconds
        while time.monotonic() < deadline:
            cpu_before, free_before = reading()
            time.sleep(window)
            cpu, free = reading()
            if cpu - cpu_before < window / 10 and free - free_before < machine.MIB:
                return

    @contextlib.contextmanager
    def then_checkpoint(self, broker: Broker) -> Iterator[None]:
        """A sync reaches neither the records in Klamm's memory nor its checkpoint. Deleting a topic brings both on."""
        if broker.kind is not Kind.KLAMM:
            yield
            return
        topic = self.topic(broker, f"checkpoint-{next(self.numbers)}", 1, ["file.delete.delay.ms=0"])
        yield
        before, deadline = {node: node.checkpoints() for node in broker.nodes}, time.monotonic() + 120
        self.topics = {key: other for key, other in self.topics.items() if other is not topic}
        wire.call(broker.port, wire.delete_topics([topic.name])).checked()
        while any(node.checkpoints() == count for node, count in before.items()):
            if time.monotonic() > deadline:
                raise ComparisonError("Klamm made no checkpoint")
            time.sleep(0.2)

    def quieten(self) -> None:
        """Lets earlier work end, so that it neither slows the next run nor is charged to it."""
        os.sync()
        self.settle(self.brokers.values(), 5)

    def fill_cache(self) -> None:
        if self.options.fill_cache:
            self.filler.fill()

    @contextlib.contextmanager
    def charging(self, broker: Broker) -> Iterator[Cost]:
        """Measures the CPU time of `broker` and of kernel threads, until what the block wrote is on disk."""
        with self.then_checkpoint(broker):
            pass
        with self.then_checkpoint(broker):
            self.quieten()
            cost = Cost()
            kernel_before, before = machine.kernel_threads(), broker.cpu_seconds()
            yield cost
        self.settle([broker], 1)
        os.sync()
        kernel = sum(seconds - kernel_before.get(pid, 0) for pid, seconds in machine.kernel_threads().items())
        cost.cpu_seconds = broker.cpu_seconds() - before + kernel


def has_folder(directory: Path, prefix: str) -> bool:
    return any(name.startswith(prefix) for _, folders, _ in os.walk(directory) for name in folders)


def complaint(report: Report) -> str:
    """What went wrong in a run that got as far as a report."""
    check = report.get("check", {"passed": True})
    errors = (report.get("produce") or report.get("commit") or {}).get("errors")
    faults = [report.get("stopped"), errors and f"failed records: {errors}", not check["passed"] and f"check: {check}"]
    return "; ".join(fault for fault in faults if fault)
