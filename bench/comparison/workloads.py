"""Rows that put load on a running broker."""

import math
import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

from . import ComparisonError, machine
from .brokers import KAFKA, Kind
from .figures import CPU, GENERATOR, P50, P99, RATE, READ_CPU, READ_RATE, THROUGHPUT, Figures, Line
from .lab import Lab, Report, Topic

GB = 10**9
RECORD_BYTES = 1024
PARTITIONS = 16
# A topic is replaced once it holds this much, which bounds the disk space that a row takes.
TOPIC_BYTES_MAX = 3 * GB


def shape(connections: int, partitions: int, records: int) -> str:
    """Options for requests to so many partitions, with so many records for each."""
    return f"--connections {connections} --partitions-per-request {partitions} --batch-size {records}"


def duration(seconds: float) -> str:
    return f"--duration {max(1, round(seconds * 1000))}ms"


def fill(lab: Lab, topic: Topic, size_bytes: int, options: str) -> int:
    """Adds about `size_bytes` to a topic, before scaling, and returns how many records that took."""
    report = lab.generate(topic, "produce", options, f"--records {lab.scaled(size_bytes / RECORD_BYTES)}")
    return int(report["produce"]["records"])


@dataclass(frozen=True)
class Row(ABC):
    name: str
    workload: str
    lines: Sequence[Line]
    kinds: Sequence[Kind] = field(default=(Kind.KAFKA, Kind.KLAMM), kw_only=True)
    # For a row that is too slow to repeat, or that would only read the same figure again.
    once: bool = field(default=False, kw_only=True)
    nodes: int = field(default=1, kw_only=True)
    tls: bool = field(default=False, kw_only=True)

    def warm(self, lab: Lab, kind: Kind) -> None:
        """Comes before the row's runs. Unless a row says otherwise, it is a run whose figures are dropped."""
        if not self.once:
            self.run(lab, kind)

    @abstractmethod
    def run(self, lab: Lab, kind: Kind) -> Figures: ...


@dataclass(frozen=True)
class Load(Row):
    """One `klamm bench` command, for the length of a run."""

    command: str
    partitions: int = PARTITIONS
    configs: Sequence[str] = ()
    # Multiplies Kafka's time to warm up.
    warm_factor: float = 1

    def topic(self, lab: Lab, kind: Kind) -> Topic:
        return lab.topic(lab.broker(kind), self.name, self.partitions, self.configs, self.tls)

    def warm(self, lab: Lab, kind: Kind) -> None:
        # The JVM needs long to compile a workload.
        is_judged = any(line.bound and line.against is kind for line in self.lines)
        seconds = lab.options.warm_seconds * self.warm_factor / (1 if kind is Kind.KAFKA or is_judged else 5)
        seconds = min(seconds, 1) if kind is Kind.KLAMM else seconds
        slices = math.ceil(seconds / 4)
        for _ in range(slices):
            lab.generate(self.topic(lab, kind), self.command, duration(seconds / slices))
            self.tidy(lab, kind)

    def run(self, lab: Lab, kind: Kind) -> Figures:
        topic = self.topic(lab, kind)
        lab.fill_cache()
        with lab.charging(topic.broker) as cost:
            report = self.generate(lab, topic)
        self.tidy(lab, kind)
        writes = report.get("produce") or report["commit"]
        if writes["records"] == 0:
            raise ComparisonError("nothing was written")
        # A broker that falls behind cannot hide it: latency counts from when a record was due.
        delays = (report.get("consume") or writes)["latency_ms"]
        if delays is None or report.get("check", {}).get("unread"):
            raise ComparisonError("the consumers did not catch up")
        return {
            RATE: writes["records_per_second"],
            THROUGHPUT: writes["megabytes_per_second"],
            CPU: cost.cpu_seconds * 1e6 / writes["records"],
            P50: writes["latency_ms"]["p50"],
            P99: delays["p99"],
            GENERATOR: report["generator_busy"] * 100,
        } | ({READ_RATE: report["history"]["records_per_second"]} if "history" in report else {})

    def generate(self, lab: Lab, topic: Topic) -> Report:
        return lab.generate(topic, self.command, duration(lab.options.seconds))

    def tidy(self, lab: Lab, kind: Kind) -> None:
        lab.delete_topics(kind, larger_than=TOPIC_BYTES_MAX)


class Backlog(Load):
    """A load, while another consumer reads history from the disk."""

    def history(self, lab: Lab, kind: Kind) -> Topic:
        return lab.topic(lab.broker(kind), "history", PARTITIONS)

    def warm(self, lab: Lab, kind: Kind) -> None:
        fill(lab, self.history(lab, kind), 8 * GB, shape(4, 1, 500))
        super().warm(lab, kind)

    def run(self, lab: Lab, kind: Kind) -> Figures:
        machine.evict(lab.broker(kind).directory)
        return super().run(lab, kind)

    def generate(self, lab: Lab, topic: Topic) -> Report:
        with lab.generating(self.history(lab, topic.broker.kind), "consume", duration(lab.options.seconds)) as read:
            report = super().generate(lab, topic)
        if read["consume"]["records"] == 0:
            raise ComparisonError("no history was read")
        return report | {"history": read["consume"]}

    def tidy(self, lab: Lab, kind: Kind) -> None:
        """The history serves all runs."""


@dataclass(frozen=True)
class Replay(Row):
    """A `klamm bench` command that reads all of a topic that has just been written."""

    command: str
    size_bytes: int
    partitions: int = PARTITIONS

    def written(self, lab: Lab, kind: Kind) -> tuple[Topic, int]:
        """With its number of records."""
        topic = lab.topic(lab.broker(kind), self.name, self.partitions)
        lab.fill_cache()
        return topic, self.partitions + fill(lab, topic, self.size_bytes, shape(4, 4, 16))

    def run(self, lab: Lab, kind: Kind) -> Figures:
        # Written anew for each run, or a broker that writes past the page cache would find it there the second time.
        topic, records = self.written(lab, kind)
        with lab.charging(topic.broker) as cost:
            report = lab.generate(topic, self.command)
        lab.delete_topics(kind)
        if report["consume"]["records"] != records:
            raise ComparisonError(f"{records} records were written, and {report['consume']['records']} were read")
        return {
            RATE: report["consume"]["records_per_second"],
            CPU: cost.cpu_seconds * 1e6 / report["consume"]["records"],
            GENERATOR: report["generator_busy"] * 100,
        }


class Sharing(Replay):
    def warm(self, lab: Lab, kind: Kind) -> None:
        """One run is too short for the JVM to compile the workload. Each brings a new group."""
        topic, _ = self.written(lab, kind)
        seconds = 0.0
        while seconds == 0 or (kind is Kind.KAFKA and seconds < lab.options.warm_seconds * lab.options.scale):
            read = lab.generate(topic, self.command)["consume"]
            seconds += read["records"] / read["records_per_second"]
        lab.delete_topics(kind)


@dataclass(frozen=True)
class PerfTest(Row):
    """Kafka's own tools as the client."""

    records: int
    record_bytes: int = RECORD_BYTES
    partitions: int = PARTITIONS
    producer_settings: str = "acks=all"

    def warm(self, lab: Lab, kind: Kind) -> None:
        self.move(lab, kind, self.records // 4)

    def run(self, lab: Lab, kind: Kind) -> Figures:
        return self.move(lab, kind, self.records)

    def move(self, lab: Lab, kind: Kind, unscaled: int) -> Figures:
        broker, records = lab.broker(kind), lab.scaled(unscaled)
        topic = lab.topic(broker, self.name, self.partitions)

        def tool(name: str, options: str, last_line: str) -> tuple[float, float]:
            common = f"--bootstrap-server {broker.address} --topic {topic.name} --num-records {records}"
            with lab.charging(broker) as cost:
                done = subprocess.run([KAFKA, name, *f"{common} {options}".split()], capture_output=True, text=True)
            found = re.fullmatch(last_line, done.stdout.strip().rpartition("\n")[2])
            if done.returncode != 0 or not found or int(found["records"]) < records:
                raise ComparisonError(f"{name}: {(done.stdout + done.stderr).strip()[-500:]}")
            return float(found["rate"]), cost.cpu_seconds * 1e6 / records

        lab.fill_cache()
        rate, cpu = tool(
            "producer-perf-test",
            f"--record-size {self.record_bytes} --throughput -1 --command-property {self.producer_settings}",
            r"(?P<records>\d+) records sent, (?P<rate>[\d.]+) records/sec.*",
        )
        # The last column is the rate without the wait for the group to form.
        read_rate, read_cpu = tool("consumer-perf-test", "", r"([^,]+, ){4}(?P<records>\d+), .*, (?P<rate>[\d.]+)")
        lab.delete_topics(kind)
        return {RATE: rate, CPU: cpu, READ_RATE: read_rate, READ_CPU: read_cpu}
