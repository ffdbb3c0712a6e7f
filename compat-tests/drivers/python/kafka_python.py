"""Drives kafka-python."""

import logging
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from pkgutil import resolve_name
from typing import Any

import kafka

import protocol
from protocol import Json, headers_to_text, to_bytes, to_text

# By name, since 2.0 lacks the last.
ASSIGNORS = {
    "range": "range:RangePartitionAssignor",
    "roundrobin": "roundrobin:RoundRobinPartitionAssignor",
    "sticky": "sticky.sticky_assignor:StickyPartitionAssignor",
    "cooperative-sticky": "cooperative_sticky:CooperativeStickyAssignor",
}


def config(request: Json) -> Json:
    settings = {key.replace(".", "_"): value for key, value in request.get("settings", {}).items()}
    if assignor := settings.get("partition_assignment_strategy"):
        settings["partition_assignment_strategy"] = [resolve_name(f"kafka.coordinator.assignors.{ASSIGNORS[assignor]}")]
    if settings.get("compression_type") == "none":
        settings["compression_type"] = None
    return {"bootstrap_servers": request["brokers"], **settings}


class Producer(protocol.Producer):
    def __init__(self, request: Json) -> None:
        self._producer = kafka.KafkaProducer(**config(request))

    def send(self, topic: str, records: list[Json]) -> list[int]:
        pending = [
            self._producer.send(
                topic,
                partition=record["partition"],
                timestamp_ms=record["timestamp"],
                key=to_bytes(record["key"]),
                value=to_bytes(record["value"]),
                headers=[(key, to_bytes(value)) for key, value in record["headers"]],
            )
            for record in records
        ]
        return [acknowledgement.get().offset for acknowledgement in pending]

    def close(self) -> None:
        self._producer.close()


class Closing(Exception):
    pass


class InterruptibleConsumer(kafka.KafkaConsumer):  # type: ignore[misc]
    """Can be iterated without a timeout. If one ends a poll during a rejoin, 3.0.13 can drop the assignment."""

    def __init__(self, closing: threading.Event, **settings: object) -> None:
        super().__init__(**settings)
        self._interrupt = closing

    def _poll_once(self, *args: object, **kwargs: object) -> Any:
        if self._interrupt.is_set():
            raise Closing
        return super()._poll_once(*args, **kwargs)


class Consumer(protocol.Consumer, kafka.ConsumerRebalanceListener):  # type: ignore[misc]
    def consume(self) -> None:
        group = {"group_id": self.request["group"], "auto_offset_reset": "earliest"}
        consumer = InterruptibleConsumer(self.closing, **config(self.request), **group)
        with closing(consumer), suppress(Closing):
            consumer.subscribe([self.request["topic"]], listener=self)
            for message in consumer:
                self._report_message(message)

    def _report_message(self, message: Any) -> None:
        record = {
            "partition": message.partition,
            "offset": message.offset,
            "timestamp": message.timestamp,
            "key": to_text(message.key),
            "value": to_text(message.value),
            "headers": headers_to_text(message.headers),
        }
        self.report("record", record)

    def on_partitions_assigned(self, assigned: Iterable[kafka.TopicPartition]) -> None:
        self.report("assigned", [p.partition for p in assigned])

    def on_partitions_revoked(self, revoked: Iterable[kafka.TopicPartition]) -> None:
        self.report("revoked", [p.partition for p in revoked])


class KafkaPython(protocol.Library):
    def create_topic(self, request: Json) -> None:
        with closing(kafka.KafkaAdminClient(**config(request))) as admin:
            admin.create_topics({request["topic"]: {"num_partitions": request["partitions"]}})

    def offset_for_time(self, request: Json) -> int:
        partition = kafka.TopicPartition(request["topic"], request["partition"])
        with closing(kafka.KafkaConsumer(**config(request))) as consumer:
            return int(consumer.offsets_for_times({partition: request["timestamp"]})[partition].offset)

    def producer(self, request: Json) -> Producer:
        return Producer(request)

    def consumer(self, request: Json) -> Consumer:
        return Consumer(request)


if __name__ == "__main__":
    logging.basicConfig()
    KafkaPython().serve()
