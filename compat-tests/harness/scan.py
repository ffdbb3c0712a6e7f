"""Reading all that a topic holds, without a group and without knowing how much that is."""

import time
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from harness.clients import Record, by_partition
from harness.waiting import DEADLINE_SECONDS

SETTINGS = {"group.id": "scan", "enable.auto.commit": False, "enable.partition.eof": True, "fetch.wait.max.ms": 10}


def scan(
    address: str, topic: str, partitions: int = 1, isolation: str = "read_committed", rack: str = ""
) -> list[Record]:
    records = []
    deadline = time.monotonic() + DEADLINE_SECONDS
    settings = {"bootstrap.servers": address, "check.crcs": True, "isolation.level": isolation, "client.rack": rack}
    with closing(Consumer(settings | SETTINGS)) as consumer:
        consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in range(partitions)])
        unfinished = set(range(partitions))
        while unfinished:
            message = consumer.poll(max(0, deadline - time.monotonic()))
            assert message is not None, f"partitions {unfinished} of {topic} did not end"
            partition = message.partition() or 0
            if (error := message.error()) is None:
                value, key = _text(message.value()), _text(message.key())
                records.append(Record(value, key, partition=partition, offset=message.offset()))
            elif error.code() == KafkaError._PARTITION_EOF:
                unfinished.discard(partition)
            else:
                raise KafkaException(error)
    return by_partition(records)


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode()
