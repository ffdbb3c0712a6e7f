"""Transactions. librdkafka and Java 2.8 follow the older protocol, and Java 4.4 and franz-go the newer (KIP-890)."""

import re
from contextlib import suppress

import pytest

from harness.clients import Record, by_partition, numbered, unique
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA, JAVA_2_8, KCAT, ClientError
from harness.waiting import wait_for

CLIENTS = (JAVA, JAVA_2_8, CONFLUENT, FRANZ_GO)
COMMITTED = QUICK | {"isolation.level": "read_committed"}

each_client = pytest.mark.parametrize("client", CLIENTS)


def transactional(name=None):
    return {"transactional.id": name or unique("transaction"), "reconnect.backoff.max.ms": 200}


def begin(producer, topic, name):
    """Leaves a transaction open in both partitions."""
    producer.begin()
    return producer.send(topic, numbered(name, 4, 2))


def close_fenced(producer):
    """confluent-kafka raises an error as it closes such a producer."""
    with suppress(ClientError):
        producer.close()


def assert_committed(cluster, client, topic, records):
    """Plain records come last, so nothing that is aborted can still be on its way."""
    partitions = range(cluster.admin.partition_count(topic))
    last = cluster.write(topic, [Record("last", partition=partition) for partition in partitions])
    consumer = cluster.consumer(client, topic, settings=COMMITTED)
    wait_for(lambda: set(last) - set(consumer.records), set())
    read = [record.value for record in by_partition(consumer.records)]
    assert read == [record.value for record in by_partition(records + last)]


@each_client
def test_only_committed_records_are_read(cluster, client):
    topic, committed = cluster.topic(2), []
    producer, other = (cluster.producer(client, transactional()) for _ in range(2))
    begin(other, topic, "aborted-around-the-rest")
    for number, commit in enumerate((True, False, False, True)):
        sent = begin(producer, topic, f"transaction-{number}")
        producer.end(commit=commit)
        committed += sent * commit
    other.end(commit=False)

    assert_committed(cluster, client, topic, committed)
    everything = cluster.consumer(client, topic, settings=QUICK | {"isolation.level": "read_uncommitted"})
    assert len(everything.wait_for_records(22)) == 22


@each_client
def test_a_new_producer_fences_the_old_and_aborts_its_transaction(cluster, client):
    topic, settings = cluster.topic(2), transactional()
    old = cluster.producer(client, settings)
    begin(old, topic, "old")
    new = cluster.producer(client, settings)
    committed = begin(new, topic, "new")
    with pytest.raises(ClientError, match=r"(?i)fenced"):
        old.end(commit=True)
    close_fenced(old)
    new.end(commit=True)
    assert_committed(cluster, client, topic, committed)


@each_client
def test_a_copy_moves_its_group_only_when_it_commits(cluster, client):
    source, target, group = cluster.topic(), cluster.topic(), unique("group")
    records = cluster.write(source, numbered("record", 6))
    settings = COMMITTED | transactional() | {"enable.auto.commit": False}
    for commit in (True, False, True):
        cluster.call(
            client, "copy", settings=settings, group=group, topic=source, target=target, count=3, commit=commit
        )
    wait_for(lambda: cluster.admin.committed(group), {0: 6})
    assert_committed(cluster, client, target, records)


def test_kcat_commits_its_input_and_reads_only_what_is_committed(cluster):
    topic = cluster.topic(2)
    other = cluster.producer(FRANZ_GO, transactional())
    begin(other, topic, "aborted")
    committed = cluster.write(topic, numbered("kcat", 3), KCAT, transactional())
    other.end(commit=False)
    # After two aborted records, three of kcat's and a marker for each transaction.
    wait_for(lambda: cluster.admin.bounds(topic), (0, 7))
    assert_committed(cluster, KCAT, topic, committed)


def test_transactions_outlive_a_kill(own_cluster):
    topic, committed = own_cluster.topic(2), []
    producers = [own_cluster.producer(client, transactional()) for client in CLIENTS for _ in range(2)]
    outcomes = [True, False] * len(CLIENTS)
    for number, (producer, commit) in enumerate(zip(producers, outcomes, strict=True)):
        committed += begin(producer, topic, f"ended-{number}") * (not commit)
        producer.end(commit=not commit)
        committed += begin(producer, topic, f"open-{number}") * commit
    own_cluster.restart(kill=True)
    for producer, commit in zip(producers, outcomes, strict=True):
        producer.end(commit=commit)
    assert_committed(own_cluster, JAVA, topic, committed)


def test_an_operator_finds_and_aborts_a_transaction(cluster):
    topic, name = cluster.topic(), unique("transaction")
    producer = cluster.producer(CONFLUENT, transactional(name) | {"transaction.timeout.ms": 600_000})
    producer.begin()
    producer.send(topic, numbered("stuck", 1))

    assert re.search(rf"{name}\s+\d+\s+\d+\s+Ongoing", cluster.tool("transactions", "list"))
    assert f"{topic}-0" in cluster.tool("transactions", "describe", "--transactional-id", name)
    producers = cluster.tool("transactions", "describe-producers", "--topic", topic, "--partition", 0)
    assert producers.split()[-1] == "0", "where its transaction starts"
    cluster.tool("transactions", "abort", "--topic", topic, "--partition", 0, "--start-offset", 0)
    assert_committed(cluster, FRANZ_GO, topic, [])
    close_fenced(producer)
