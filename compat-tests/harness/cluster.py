"""One test's view of a broker. It opens topics and clients under fresh names, and closes the clients afterwards."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from harness.admin import Admin
from harness.brokers import Broker, Settings, kafka_tool
from harness.clients import Consumer, Handle, Producer, Record, unique
from harness.drivers import FRANZ_GO, JAVA, Client, Drivers

DEFAULTS: Settings = {}
# A member learns of a rebalance from its next heartbeat, and some clients finish a fetch before they act on it.
QUICK: Settings = {"heartbeat.interval.ms": 200, "fetch.max.wait.ms": 200}


def close_all(handles: Iterable[Handle]) -> None:
    with ThreadPoolExecutor(max_workers=32) as pool:
        list(pool.map(Handle.close, handles))


class Cluster:
    def __init__(self, address: str, drivers: Drivers) -> None:
        self.address = address
        self.admin = Admin(address)
        self._drivers = drivers
        self._handles: list[Handle] = []

    def topic(self, partitions: int = 1, configs: Settings = DEFAULTS) -> str:
        topic = unique("topic")
        self.admin.create_topic(topic, partitions, configs)
        return topic

    def call(self, client: Client, op: str, **arguments: object) -> Any:
        return self._drivers[client].call(op, brokers=self.address, **arguments)

    def tool(self, name: str, *args: object, stdin: str = "") -> str:
        return kafka_tool(name, "--bootstrap-server", self.address, *args, stdin=stdin)

    def producer(self, client: Client, settings: Settings = DEFAULTS) -> Producer:
        producer = Producer(self._drivers[client], brokers=self.address, settings=settings)
        self._handles.append(producer)
        return producer

    def consumer(self, client: Client, topic: str, group: str | None = None, settings: Settings = QUICK) -> Consumer:
        group = group or unique("group")
        consumer = Consumer(self._drivers[client], brokers=self.address, topic=topic, group=group, settings=settings)
        self._handles.append(consumer)
        return consumer

    def write(
        self, topic: str, records: Sequence[Record], client: Client = JAVA, settings: Settings = DEFAULTS
    ) -> list[Record]:
        producer = self.producer(client, settings)
        sent = producer.send(topic, records)
        producer.close()
        return sent

    def read(self, topic: str, count: int, client: Client = FRANZ_GO) -> list[Record]:
        """Reads from the start, in a new group, until at least `count` records have come."""
        consumer = self.consumer(client, topic)
        records = consumer.wait_for_records(count)
        consumer.close()
        return records

    def close(self) -> None:
        close_all(self._handles)
        # librdkafka's threads last as long as its client, and pytest keeps fixtures' values.
        del self.admin.client


class OwnCluster(Cluster):
    """A broker that belongs to one test."""

    def __init__(self, broker: Broker, drivers: Drivers) -> None:
        super().__init__(broker.address, drivers)
        self.broker = broker

    def restart(self, *, kill: bool = False) -> None:
        if kill:
            self.broker.kill()
        else:
            self.broker.stop()
        self.broker.start()
        self.admin.reconnect()
