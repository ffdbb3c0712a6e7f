"""What any client writes, every client reads back unchanged."""

import time
from dataclasses import replace

import pytest
from confluent_kafka.admin import OffsetSpec

from harness.clients import Record, numbered
from harness.cluster import DEFAULTS
from harness.drivers import (
    CLIENTS,
    CODECS,
    FRANZ_GO,
    KAFKA_PYTHON,
    KAFKA_PYTHON_2,
    KAFKAJS,
    KCAT,
    ClientError,
    all_clients_but,
)


def now_ms():
    return time.time_ns() // 1_000_000


def exchange(cluster, records, writers, readers=CLIENTS, codec="none", configs=DEFAULTS):
    """Each writer sends the records to a partition of its own. Returns what each reader got, having checked it."""
    topic = cluster.topic(len(writers), configs)
    settings, sent = {"compression.type": codec}, []
    for partition, writer in enumerate(writers):
        acknowledged = cluster.write(topic, [replace(r, partition=partition) for r in records], writer, settings)
        assert [record.offset for record in acknowledged] == list(range(len(records))), writer
        sent += acknowledged
    consumers = {reader: cluster.consumer(reader, topic) for reader in readers}
    received = {reader: consumer.wait_for_records(len(sent)) for reader, consumer in consumers.items()}
    for reader, got in received.items():
        assert got == sent, f"read by {reader}; the partitions were written by {writers}"
    return received


# Clients send a batch uncompressed if that is smaller. The long values span several blocks of snappy and LZ4.
COMPRESSIBLE = [Record(f"{n} " + "klamm " * (20_000 if n % 10 == 0 else 100), key=f"key-{n}") for n in range(20)]


@pytest.mark.parametrize("codec", CODECS)
def test_batches_keep_the_producers_codec(cluster, codec):
    clients = [client for client in CLIENTS if codec in client.codecs]
    received = exchange(cluster, COMPRESSIBLE, clients, clients, codec)
    # librdkafka silently stops compressing if it dislikes the broker's API versions.
    stored = {(clients[record.partition], record.codec) for record in received[FRANZ_GO]}
    assert stored == {(client, codec) for client in clients}


@pytest.mark.parametrize("codec", CODECS)
def test_a_topics_codec_replaces_the_producers(cluster, codec):
    readers = [client for client in CLIENTS if codec in client.codecs]
    received = exchange(cluster, COMPRESSIBLE, CLIENTS, readers, configs={"compression.type": codec})
    assert {record.codec for record in received[FRANZ_GO]} == {codec}


def test_headers_keep_their_order_and_repeated_keys(cluster):
    headers = (("z", "first"), ("z", "second"), ("z", "first"), ("empty", ""), ("größe", "日本語"))
    exchange(cluster, [Record("with", headers=headers), Record("without")], CLIENTS)


def test_a_header_can_be_null(cluster):
    # These refuse to send one.
    writers = all_clients_but(KAFKA_PYTHON, KAFKA_PYTHON_2, KAFKAJS)
    exchange(cluster, [Record("value", headers=(("null", None), ("empty", "")))], writers)


def test_null_and_empty_keys_and_values_stay_apart(cluster):
    # kafka-python refuses a record with neither key nor value.
    texts = (None, "", "text")
    records = [Record(value, key) for key in texts for value in texts if (key, value) != (None, None)]
    exchange(cluster, records, all_clients_but(KCAT))


def timed(*offsets_ms):
    """Records from an hour ago, well within the default retention."""
    base = now_ms() - 3_600_000
    return [Record(f"{n} " + "klamm " * 50, timestamp=base + offset) for n, offset in enumerate(offsets_ms)]


def test_create_time_is_the_producers(cluster):
    records, writers = timed(500, 0, 900, 900, 100), all_clients_but(KCAT)
    for reader, got in exchange(cluster, records, writers).items():
        assert [r.timestamp for r in got] == [r.timestamp for r in records] * len(writers), reader


def test_log_append_time_is_the_brokers(cluster):
    before = now_ms()
    received = exchange(cluster, timed(0, 1, 2), CLIENTS, configs={"message.timestamp.type": "LogAppendTime"})
    (stamps,) = {tuple(record.timestamp for record in got) for got in received.values()}
    assert before <= min(stamps) <= max(stamps) <= now_ms()


@pytest.mark.parametrize("client", CLIENTS)
def test_lookup_by_time_finds_the_first_record_at_or_after_it(cluster, client):
    topic = cluster.topic()
    records = timed(0, 300, 100, 400, 400, 900, 700, 800)
    writer = FRANZ_GO if client is KCAT else client
    cluster.write(topic, records[:4], writer)
    cluster.write(topic, records[4:], writer, {"compression.type": "gzip"})

    base = records[0].timestamp
    expected = {-1: 0, 0: 0, 1: 1, 100: 1, 301: 3, 400: 3, 401: 5, 900: 5}
    found = {
        ms: cluster.call(client, "offset_for_time", topic=topic, partition=0, timestamp=base + ms) for ms in expected
    }
    assert found == expected
    assert cluster.admin.list_offset(topic, OffsetSpec.for_timestamp(base + 901)) == -1
    assert cluster.admin.list_offset(topic, OffsetSpec.max_timestamp()) == 5


@pytest.mark.parametrize("client", CLIENTS)
def test_a_batch_over_the_topics_limit_is_refused(cluster, client):
    topic = cluster.topic(configs={"max.message.bytes": 1000})
    # Compression must not bring it under the limit, and franz-go compresses by default.
    large = "".join(f"{n * 2654435761 % 2**32:x}" for n in range(1000))
    with pytest.raises(ClientError, match=r"(?i)large|failed to deliver"):
        cluster.write(topic, [Record(large)], client)
    assert cluster.write(topic, numbered("small", 1), client)[0].offset == 0
