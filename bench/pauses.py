"""Writes to every partition of a topic through librdkafka, and finds the longest time that one went without an answer.

Usage: pauses.py BROKERS TOPIC. Each line of input names a state to wait for, and is answered with the tally so far:
"written" once every partition has acknowledged a record sent after that line, and "whole" once all replicas are also in
sync.
"""

import json
import sys
import threading
import time
from collections.abc import Callable
from functools import partial

from confluent_kafka import KafkaError, KafkaException, Message, Producer
from confluent_kafka.admin import AdminClient, PartitionMetadata

PERIOD_SECONDS = 0.02
PATIENCE_SECONDS = 120
# By default the client's own time-outs would be most of a pause.
IMPATIENT: dict[str, str | int | float | bool] = {
    "socket.timeout.ms": 1000,
    "socket.connection.setup.timeout.ms": 1000,
    "topic.metadata.refresh.interval.ms": 250,
    "log_level": 0,
}


class Writer:
    def __init__(self, brokers: str, topic: str) -> None:
        common = IMPATIENT | {"bootstrap.servers": brokers}
        self.topic, self.admin = topic, AdminClient(common)
        self.producer = Producer(common | {"enable.idempotence": True, "linger.ms": 0, "request.timeout.ms": 1000})
        # For each partition, when its last acknowledged record was sent, and when that was answered.
        self.sent = dict.fromkeys(self.partitions(PATIENCE_SECONDS), 0.0)
        self.answered: dict[int, float] = {}
        self.longest_pause_seconds, self.failed = 0.0, 0

    def partitions(self, timeout: float) -> dict[int, PartitionMetadata]:
        return dict(self.admin.list_topics(self.topic, timeout).topics[self.topic].partitions)

    def write(self) -> None:
        while True:
            due = time.monotonic() + PERIOD_SECONDS
            for partition in self.sent:
                on_delivery = partial(self.delivered, partition, time.monotonic())
                self.producer.produce(self.topic, bytes(100), partition=partition, on_delivery=on_delivery)
            while (left := due - time.monotonic()) > 0:
                self.producer.poll(max(left, 0.001))

    def delivered(self, partition: int, sent: float, error: KafkaError | None, _: Message) -> None:
        if error:
            self.failed += 1
            return
        now = time.monotonic()
        self.longest_pause_seconds = max(self.longest_pause_seconds, now - self.answered.get(partition, now))
        self.sent[partition], self.answered[partition] = sent, now

    def is_whole(self) -> bool:
        try:
            partitions = self.partitions(1).values()
        except KafkaException:
            return False
        return bool(partitions) and all(len(each.isrs) == len(each.replicas) for each in partitions)

    def wait_for_writes(self) -> None:
        since = time.monotonic()
        wait_until(lambda: min(self.sent.values()) > since)


def wait_until(holds: Callable[[], bool]) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(1)
        time.sleep(0.1)


def main() -> None:
    writer = Writer(*sys.argv[1:])
    threading.Thread(target=writer.write, daemon=True).start()
    for state in sys.stdin:
        if state.strip() == "whole":
            # A node that wakes up believes for a moment that it is still in sync.
            time.sleep(2)
            wait_until(writer.is_whole)
        writer.wait_for_writes()
        print(json.dumps({"longest_pause_seconds": writer.longest_pause_seconds, "failed": writer.failed}), flush=True)


main()
