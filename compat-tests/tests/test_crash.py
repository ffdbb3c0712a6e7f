"""`kill -9` under traffic. The page cache outlives that, so this tests recovery and idempotence, not syncing."""

import itertools
import random
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

from confluent_kafka.admin import OffsetSpec

from harness.clients import by_partition, numbered
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA, KAFKA_PYTHON
from harness.waiting import wait_for, wait_until

PARTITIONS = 8
SENDS_PER_ROUND = 20
RECORDS_PER_SEND = 16

EAGER = {"reconnect.backoff.max.ms": 200}
PRODUCERS = {
    JAVA: EAGER,
    KAFKA_PYTHON: EAGER,
    FRANZ_GO: EAGER | {"metadata.max.age.ms": 500},
    # The other three are idempotent by default.
    CONFLUENT: EAGER | {"enable.idempotence": True},
}


def test_kill_loses_nothing_acknowledged_and_duplicates_nothing(own_cluster, pytestconfig):
    topic = own_cluster.topic(PARTITIONS)
    producers = [own_cluster.producer(client, settings) for client, settings in PRODUCERS.items()]
    consumers = [own_cluster.consumer(client, topic, settings=QUICK | EAGER) for client in (JAVA, CONFLUENT)]
    acknowledged = []
    commits, committed = itertools.count(), defaultdict(dict)

    def produce(producer, kill):
        for send in range(SENDS_PER_ROUND):
            records = numbered(f"{producer}-{kill}-{send}", RECORDS_PER_SEND, PARTITIONS)
            acknowledged.extend(producer.send(topic, records))

    def commit_and_count():
        # No group commits a partition twice, so a later commit cannot hide the loss of an earlier one.
        number = next(commits)
        group, partition = f"group-{number // PARTITIONS}", number % PARTITIONS
        own_cluster.admin.commit(group, topic, partition, number)
        committed[group][partition] = number
        return len(acknowledged)

    per_round = len(producers) * SENDS_PER_ROUND * RECORDS_PER_SEND
    with ThreadPoolExecutor(len(producers)) as pool:
        for kill in range(pytestconfig.option.kills):
            # The kill comes in the first half of the round's traffic, and straight after an acknowledged commit.
            moment = commit_and_count() + random.randrange(1, per_round // 2)
            sending = [pool.submit(produce, producer, kill) for producer in producers]
            wait_until(commit_and_count, lambda count, moment=moment: count >= moment)
            own_cluster.restart(kill=True)
            for job in sending:
                job.result()

    log = own_cluster.read(topic, len(acknowledged))
    assert len(log) == sum(own_cluster.admin.list_offset(topic, OffsetSpec.latest(), p) for p in range(PARTITIONS))
    for producer in producers:
        stored, sent = ([r for r in records if r.value.startswith(producer.name)] for records in (log, acknowledged))
        assert stored == by_partition(sent), producer
    for consumer in consumers:
        # A consumer may see a record again after a crash, but never one that the log does not hold.
        wait_for(lambda consumer=consumer: set(consumer.records) ^ set(log), set())
    assert {group: own_cluster.admin.committed(group) for group in committed} == committed
