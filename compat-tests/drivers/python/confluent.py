"""Drives confluent-kafka, which wraps librdkafka."""

from contextlib import closing
from typing import Any

import confluent_kafka as ck
from confluent_kafka.admin import AdminClient, OffsetSpec
from confluent_kafka.cimpl import NewTopic

import protocol
from protocol import Json, headers_to_text, to_bytes, to_text

RENAMED = {"fetch.max.wait.ms": "fetch.wait.max.ms", "metadata.max.age.ms": "topic.metadata.refresh.interval.ms"}


def config(request: Json) -> Json:
    """The request's settings under librdkafka's names."""
    settings = {RENAMED.get(key, key): value for key, value in request.get("settings", {}).items()}
    return {"bootstrap.servers": request["brokers"], **settings}


class Producer(protocol.Producer):
    def __init__(self, request: Json) -> None:
        self._producer = ck.Producer(config(request))
        if "transactional.id" in config(request):
            self._producer.init_transactions()

    def begin(self) -> None:
        self._producer.begin_transaction()

    def end(self, commit: bool) -> None:
        if commit:
            self._producer.commit_transaction()
        else:
            self._producer.abort_transaction()

    def copy(self, reader: ck.Consumer, request: Json) -> None:
        reader.subscribe([request["topic"]])
        messages = reader.consume(request["count"])
        self.begin()
        for message in messages:
            self._producer.produce(request["target"], message.value())
        self._producer.flush()
        offsets = reader.position(reader.assignment())
        self._producer.send_offsets_to_transaction(offsets, reader.consumer_group_metadata())
        self.end(request["commit"])

    def send(self, topic: str, records: list[Json]) -> list[int]:
        reports: dict[int, Any] = {}
        for index, record in enumerate(records):
            self._producer.produce(
                topic,
                partition=record["partition"],
                timestamp=record["timestamp"] or 0,
                key=to_bytes(record["key"]),
                value=to_bytes(record["value"]),
                headers=[(key, to_bytes(value)) for key, value in record["headers"]],
                on_delivery=lambda _, message, index=index: reports.update({index: message}),  # type: ignore[misc]
            )
        self._producer.flush()
        for message in reports.values():
            if message.error():
                raise ck.KafkaException(message.error())
        return [reports[index].offset() for index in range(len(records))]

    def close(self) -> None:
        self._producer.close()


class Consumer(protocol.Consumer):
    def consume(self) -> None:
        group = {"group.id": self.request["group"], "auto.offset.reset": "earliest"}
        with ck.Consumer(config(self.request) | group) as consumer:
            consumer.subscribe(
                [self.request["topic"]],
                on_assign=lambda _, partitions: self.report("assigned", [p.partition for p in partitions]),
                on_revoke=lambda _, partitions: self.report("revoked", [p.partition for p in partitions]),
            )
            while not self.closing.is_set():
                if (message := consumer.poll(0.1)) is not None:
                    self._report_message(message)

    def _report_message(self, message: ck.Message) -> None:
        if error := message.error():
            self.report("error", str(error))
            return
        record = {
            "partition": message.partition(),
            "offset": message.offset(),
            "timestamp": message.timestamp()[1],
            "key": to_text(message.key()),
            "value": to_text(message.value()),
            "headers": headers_to_text(message.headers() or []),
        }
        self.report("record", record)


class Confluent(protocol.Library):
    def create_topic(self, request: Json) -> None:
        admin = AdminClient(config(request))
        admin.create_topics([NewTopic(request["topic"], request["partitions"])])[request["topic"]].result()

    def offset_for_time(self, request: Json) -> int:
        admin = AdminClient(config(request))
        partition = ck.TopicPartition(request["topic"], request["partition"])
        found = admin.list_offsets({partition: OffsetSpec.for_timestamp(request["timestamp"])})
        return int(found[partition].result().offset)

    def begin(self, request: Json) -> None:
        self._handles[request["name"]].begin()

    def end(self, request: Json) -> None:
        self._handles[request["name"]].end(request["commit"])

    def copy(self, request: Json) -> None:
        # Each client would warn of the other's settings.
        quiet = request | {"settings": request["settings"] | {"log_level": 3}}
        group = {"group.id": request["group"], "auto.offset.reset": "earliest"}
        with closing(Producer(quiet)) as writer, ck.Consumer(config(quiet) | group) as reader:
            writer.copy(reader, request)

    def producer(self, request: Json) -> Producer:
        return Producer(request)

    def consumer(self, request: Json) -> Consumer:
        return Consumer(request)


if __name__ == "__main__":
    Confluent().serve()
