"""Rows about starting, recovering and being at rest."""

import time

from . import ComparisonError, wire
from .brokers import Kind
from .figures import IDLE_CPU, MEMORY, TIME, Figures
from .lab import Lab
from .workloads import GB, PARTITIONS, Row, fill, shape


class Start(Row):
    def run(self, lab: Lab, kind: Kind) -> Figures:
        lab.quieten()
        with lab.fresh_broker(kind) as broker:
            seconds = broker.wait_for_metadata()
            time.sleep(1)
            lab.settle([broker], 5)
            return {TIME: seconds * 1e3, MEMORY: broker.memory_mib()}


class Memory(Row):
    def run(self, lab: Lab, kind: Kind) -> Figures:
        if kind not in lab.brokers:
            raise ComparisonError("no row has run before this one")
        return {MEMORY: lab.brokers[kind].memory_mib()}


class FirstRecord(Row):
    def run(self, lab: Lab, kind: Kind) -> Figures:
        topic = lab.topic(lab.broker(kind), self.name, 1)
        lab.quieten()
        return {TIME: lab.generate(topic, "consume --members 1")["consume"]["first_record_ms"]}


class Crash(Row):
    def run(self, lab: Lab, kind: Kind) -> Figures:
        with lab.fresh_broker(kind) as broker:
            broker.wait_for_metadata()
            topic = lab.topic(broker, self.name, PARTITIONS)
            records = PARTITIONS + fill(lab, topic, 10 * GB, shape(4, 1, 500))
            [node] = broker.nodes
            node.kill()
            node.start()
            seconds = node.wait_until(lambda: wire.record_count(broker.port, topic.name, PARTITIONS) is not None)
            if (found := wire.record_count(broker.port, topic.name, PARTITIONS)) != records:
                raise ComparisonError(f"{records} records were acknowledged, and {found} are there after the restart")
            return {TIME: seconds * 1e3}


class Partitions(Row):
    # Klamm has checkpointed every change by then.
    REST_SECONDS = 32
    WATCH_SECONDS = 10

    def run(self, lab: Lab, kind: Kind) -> Figures:
        with lab.fresh_broker(kind) as broker:
            broker.wait_for_metadata()
            lab.topic(broker, self.name, lab.scaled(100_000))
            time.sleep(lab.scaled(self.REST_SECONDS))
            lab.settle([broker], 60)
            before, seconds = broker.cpu_seconds(), lab.scaled(self.WATCH_SECONDS)
            time.sleep(seconds)
            return {IDLE_CPU: (broker.cpu_seconds() - before) / seconds * 100, MEMORY: broker.memory_mib()}
