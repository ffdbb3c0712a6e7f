"""Retention and compaction, hurried along by Kafka's own settings."""

import time

import pytest

from harness.clients import Record, numbered
from harness.drivers import CLIENTS, FRANZ_GO, JAVA, ClientError
from harness.waiting import wait_for, wait_until

COMPACTED = {"cleanup.policy": "compact", "segment.ms": 100, "min.cleanable.dirty.ratio": 0}
MIB = 1 << 20
HOUR_MS = 3_600_000


@pytest.fixture
def broker_settings():
    return {"log.retention.check.interval.ms": 100, "log.cleaner.backoff.ms": 100}


def test_records_expire_by_their_timestamps(own_cluster):
    topic = own_cluster.topic(configs={"retention.ms": HOUR_MS})
    two_hours_ago = time.time_ns() // 1_000_000 - 2 * HOUR_MS
    own_cluster.write(topic, [Record(f"old-{n}", timestamp=two_hours_ago) for n in range(5)])
    wait_for(lambda: own_cluster.admin.bounds(topic), (5, 5))

    fresh = own_cluster.write(topic, numbered("fresh", 5))

    # Once this has expired, retention has had the chance to take the fresh records too.
    witness = own_cluster.topic(configs={"retention.ms": HOUR_MS})
    own_cluster.write(witness, [Record("old", timestamp=two_hours_ago)])
    wait_for(lambda: own_cluster.admin.bounds(witness), (1, 1))
    assert own_cluster.read(topic, 5) == fresh


def test_offsets_go_on_after_everything_has_expired(own_cluster):
    topic = own_cluster.topic(configs={"retention.ms": 100, "file.delete.delay.ms": 0})
    own_cluster.write(topic, numbered("record", 10))
    wait_for(lambda: own_cluster.admin.bounds(topic), (10, 10))

    own_cluster.restart()

    own_cluster.admin.wait_for_partitions(topic, 1)
    assert own_cluster.admin.bounds(topic) == (10, 10)
    assert own_cluster.write(topic, numbered("record", 1))[0].offset == 10


def test_the_oldest_segments_go_when_a_log_outgrows_its_size(own_cluster):
    topic = own_cluster.topic(configs={"segment.bytes": MIB, "retention.bytes": 2 * MIB})
    # Ten of these fill a segment, and it takes 21 to reach the limit: three segments must stay.
    sent = own_cluster.write(topic, [Record(str(n).ljust(100_000)) for n in range(60)])

    wait_for(lambda: own_cluster.admin.bounds(topic), (30, 60))
    assert own_cluster.read(topic, 30) == sent[30:]


def compacted_view(cluster, topic, client=FRANZ_GO):
    """Writes a marker, which lets the segment before it roll, and returns what else the topic holds."""
    (marker,) = cluster.write(topic, [Record("marker", key="marker")])
    consumer = cluster.consumer(client, topic)
    wait_until(lambda: marker in consumer.records)
    consumer.close()
    return [record for record in consumer.records if record.key != "marker"]


@pytest.mark.parametrize("codec", ["none", "gzip"])
def test_compaction_keeps_the_last_record_of_each_key(own_cluster, codec):
    topic = own_cluster.topic(configs=COMPACTED)
    records = [Record(f"value-{n}", key=f"key-{n * n % 23}", headers=(("n", str(n)),)) for n in range(200)]
    records[50:50] = [Record("only", key="")]
    sent = own_cluster.write(topic, [*records, Record(None, key="key-1")], JAVA, {"compression.type": codec})
    last = {record.key: record for record in sent}
    survivors = [record for record in sent if last[record.key] is record]

    wait_for(lambda: compacted_view(own_cluster, topic), survivors)

    own_cluster.restart()
    own_cluster.admin.wait_for_partitions(topic, 1)
    for client in CLIENTS:
        assert compacted_view(own_cluster, topic, client) == survivors, client


def test_every_client_passes_the_empty_batches_that_fill_the_gaps(own_cluster):
    topic = own_cluster.topic(configs=COMPACTED | {"max.message.bytes": 2 * MIB})
    producer = own_cluster.producer(JAVA, {"max.request.size": 2 * MIB})
    survivors = []
    # The large one is more than a fetch asks for, so the gap before it comes alone.
    for number, size in enumerate([1, MIB + 1000, 1]):
        for _ in range(3):
            producer.send(topic, [Record("gone", key=f"key-{number}")])
        survivors += producer.send(topic, [Record("v" * size, key=f"key-{number}")])
    offsets = [record.offset for record in survivors]

    wait_for(lambda: [record.offset for record in compacted_view(own_cluster, topic)], offsets)
    for client in CLIENTS:
        assert [record.offset for record in compacted_view(own_cluster, topic, client)] == offsets, client


def test_a_tombstone_goes_after_its_retention(own_cluster):
    topic = own_cluster.topic(configs=COMPACTED | {"delete.retention.ms": 100})
    sent = own_cluster.write(
        topic, [Record("value", key="deleted"), Record("", key="empty"), Record(None, key="deleted")]
    )
    wait_for(lambda: compacted_view(own_cluster, topic), [sent[1]])


def test_a_compacted_topic_refuses_a_record_without_a_key(cluster):
    topic = cluster.topic(configs=COMPACTED)
    with pytest.raises(ClientError, match="InvalidRecordException"):
        cluster.write(topic, [Record("keyless")])
    assert cluster.admin.bounds(topic) == (0, 0)


def test_each_cleanup_policy_and_the_least_lag_spare_what_they_should(own_cluster):
    def write_twice(topic, key, hours_ago):
        timestamp = time.time_ns() // 1_000_000 - hours_ago * HOUR_MS
        own_cluster.write(topic, [Record(value, key=key, timestamp=timestamp) for value in ("first", "last")])

    def offsets(topic):
        return [record.offset for record in compacted_view(own_cluster, topic)]

    only_compacted, lagging, both = topics = [
        own_cluster.topic(configs=COMPACTED | configs)
        for configs in (
            {"retention.ms": HOUR_MS},
            {"min.compaction.lag.ms": HOUR_MS},
            {"cleanup.policy": "compact,delete", "retention.ms": HOUR_MS},
        )
    ]
    for topic in topics:
        write_twice(topic, "old", hours_ago=2)
    wait_for(lambda: own_cluster.admin.bounds(both), (2, 2))
    for topic in topics:
        write_twice(topic, "new", hours_ago=0)

    wait_for(lambda: offsets(both), [3])
    wait_for(lambda: offsets(only_compacted), [1, 3])
    wait_for(lambda: offsets(lagging), [1, 2, 3])
