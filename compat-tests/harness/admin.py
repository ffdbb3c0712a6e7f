"""Admin calls for setting tests up and checking on them, through confluent-kafka."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from confluent_kafka import ConsumerGroupTopicPartitions, IsolationLevel, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

from harness.brokers import Settings
from harness.waiting import DEADLINE_SECONDS, wait_for, wait_until

COORDINATOR_NOT_READY = (
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError.NOT_COORDINATOR,
)


def only(futures: Mapping[Any, Future[Any]]) -> Any:
    """The outcome of an admin call about one thing."""
    (future,) = futures.values()
    return future.result(DEADLINE_SECONDS)


def _ask_coordinator(call: Callable[[], Mapping[Any, Future[Any]]]) -> Any:
    """Retries while the coordinator starts, which librdkafka's admin client leaves to its caller."""

    def attempt() -> list[Any]:
        try:
            answer = only(call())
            for entry in getattr(answer, "topic_partitions", ()):
                if entry.error:
                    raise KafkaException(entry.error)
        except KafkaException as failure:
            if failure.args[0].code() not in COORDINATOR_NOT_READY:
                raise
            return []
        return [answer]

    return wait_until(attempt)[0]


class Admin:
    def __init__(self, address: str) -> None:
        self._config: dict[str, Any] = {"bootstrap.servers": address, "retry.backoff.max.ms": 200, "log_level": 2}
        self.reconnect()

    def reconnect(self) -> None:
        """Needed after a restart: librdkafka 2.16 goes on waiting for a coordinator connection that it has dropped."""
        self.client = AdminClient(self._config)

    def create_topic(self, topic: str, partitions: int, configs: Settings) -> None:
        config = {key: str(value) for key, value in configs.items()}
        only(self.client.create_topics([NewTopic(topic, partitions, config=config)]))
        self.wait_for_partitions(topic, partitions)

    def grow_topic(self, topic: str, partitions: int) -> None:
        only(self.client.create_partitions([NewPartitions(topic, partitions)]))
        self.wait_for_partitions(topic, partitions)

    def delete_topic(self, topic: str) -> None:
        only(self.client.delete_topics([topic]))
        wait_for(lambda: self.partition_count(topic), 0)

    def wait_for_partitions(self, topic: str, count: int) -> None:
        """Kafka acknowledges new partitions a moment before it lists them, and lists them before it serves them."""
        wait_for(lambda: self.partition_count(topic), count)
        wait_until(lambda: self._serves(topic, count))

    def topics(self) -> set[str]:
        return set(self.client.list_topics(timeout=DEADLINE_SECONDS).topics)

    def partition_count(self, topic: str) -> int:
        # Asking for all topics cannot create one, and leaves no "unknown" in librdkafka's cache.
        found = self.client.list_topics(timeout=DEADLINE_SECONDS).topics.get(topic)
        return len(found.partitions) if found else 0

    def _serves(self, topic: str, count: int) -> bool:
        query = {TopicPartition(topic, partition): OffsetSpec.latest() for partition in range(count)}
        try:
            return all(answer.result().offset >= 0 for answer in self.client.list_offsets(query).values())
        except KafkaException:
            return False

    def list_offset(self, topic: str, spec: OffsetSpec, partition: int = 0) -> int:
        return int(only(self.client.list_offsets({TopicPartition(topic, partition): spec})).offset)

    def bounds(self, topic: str) -> tuple[int, int]:
        """The start and end offsets of partition 0."""
        return self.list_offset(topic, OffsetSpec.earliest()), self.list_offset(topic, OffsetSpec.latest())

    def has_open_transaction(self, topic: str) -> bool:
        """Whether partition 0 has one."""
        end = self.list_offset(topic, OffsetSpec.latest())
        query = {TopicPartition(topic, 0): OffsetSpec.latest()}
        return bool(only(self.client.list_offsets(query, isolation_level=IsolationLevel.READ_COMMITTED)).offset < end)

    def delete_records(self, topic: str, before: int) -> int:
        return int(only(self.client.delete_records([TopicPartition(topic, 0, before)])).low_watermark)

    def configs(self, topic: str) -> dict[str, ConfigEntry]:
        return dict(only(self.client.describe_configs([ConfigResource(ResourceType.TOPIC, topic)])))

    def alter_config(self, topic: str, operation: AlterConfigOpType, key: str, value: str | None = None) -> None:
        change = ConfigEntry(key, value, incremental_operation=operation)
        resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[change])
        only(self.client.incremental_alter_configs([resource]))

    def commit(self, group: str, topic: str, partition: int, offset: int) -> None:
        request = ConsumerGroupTopicPartitions(group, [TopicPartition(topic, partition, offset)])
        _ask_coordinator(lambda: self.client.alter_consumer_group_offsets([request]))

    def committed(self, group: str) -> dict[int, int]:
        """Offsets by partition, for a group that reads one topic."""
        request = ConsumerGroupTopicPartitions(group)
        answer = _ask_coordinator(lambda: self.client.list_consumer_group_offsets([request]))
        return {entry.partition: entry.offset for entry in answer.topic_partitions}

    def groups(self, **filters: object) -> set[str]:
        listing = self.client.list_consumer_groups(**filters).result(DEADLINE_SECONDS)
        assert not listing.errors
        return {group.group_id for group in listing.valid}

    def describe_group(self, group: str) -> Any:
        return _ask_coordinator(lambda: self.client.describe_consumer_groups([group]))

    def delete_group(self, group: str) -> None:
        _ask_coordinator(lambda: self.client.delete_consumer_groups([group]))
