"""What replicas keep and serve on three processes: transactions, groups, racks and repairs."""

import json

import pytest
from confluent_kafka.admin import OffsetSpec

from harness.clients import Record, by_partition, numbered, unique
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA, ClientError
from harness.nodes import klamm, metric
from harness.scan import scan
from harness.waiting import wait_for, wait_until

EAGER = {"reconnect.backoff.max.ms": 200, "metadata.max.age.ms": 500}
COMMITTED = QUICK | EAGER | {"isolation.level": "read_committed"}


def test_transactions_in_both_protocols_outlive_each_node(three):
    cluster = three.clients()
    topic, committed = cluster.topic(3), []
    producers = [cluster.producer(client, EAGER | {"transactional.id": unique("id")}) for client in (JAVA, CONFLUENT)]
    for node in three.all:
        for producer in producers:
            producer.begin()
            producer.send(topic, numbered("aborted", 3, 3))
            producer.end(commit=False)
            producer.begin()
            committed += producer.send(topic, numbered(f"before-{node.id}", 3, 3))
        node.kill()
        for producer in producers:
            committed += producer.send(topic, numbered(f"after-{node.id}", 3, 3))
            producer.end(commit=True)
        node.start()

    committed += cluster.write(topic, numbered("last", 3, 3), FRANZ_GO)
    consumer = cluster.consumer(FRANZ_GO, topic, settings=COMMITTED)
    assert consumer.wait_for_records(len(committed)) == by_partition(committed)


def test_offsets_move_with_their_transactions_and_an_operator_aborts_one_from_another_node(three):
    cluster = three.clients()
    source, target = cluster.topic(), cluster.topic(3)
    cluster.write(source, numbered("record", 6), FRANZ_GO)
    for client in (CONFLUENT, FRANZ_GO):
        group = unique("group")
        settings = COMMITTED | {"transactional.id": unique("id"), "enable.auto.commit": False}
        for commit in (True, False, True):
            copy = {"group": group, "topic": source, "target": target, "count": 3, "commit": commit}
            cluster.call(client, "copy", settings=settings, **copy)
        wait_for(lambda group=group: cluster.admin.committed(group), {0: 6})

    topic = cluster.topic(3)
    producer = cluster.producer(FRANZ_GO, {"transactional.id": unique("id")})
    producer.begin()
    producer.send(topic, numbered("stuck", 3, 3))
    cluster.tool("transactions", "abort", "--topic", topic, "--partition", 0, "--start-offset", 0)
    last = cluster.write(topic, numbered("last", 3, 3), FRANZ_GO)
    assert cluster.consumer(FRANZ_GO, topic, settings=COMMITTED).wait_for_records(3) == last


def test_lag_is_measured_against_other_leaders_and_commits_outlive_each_node(three):
    cluster = three.clients()
    topic = cluster.topic(3)
    cluster.write(topic, [Record("old", partition=n % 3, timestamp=1) for n in range(30)], FRANZ_GO)
    for partition in range(3):
        cluster.admin.commit("billing", topic, partition, partition)
    for node in three.all:
        node.kill()
        others = [other for other in three.all if other is not node]
        wait_for(lambda others=others: metric("kafka_consumergroup_lag_sum", *others), 27)
        wait_until(lambda others=others: metric("klamm_group_lag_seconds", *others), lambda seconds: seconds > 3e9)
        node.start()
    described = json.loads(three.command("group", "describe", "billing", "--window", "0s", "--json").stdout)
    assert [partition["lag"] for partition in described["partitions"]] == [10, 9, 8]


def test_a_consumer_reads_from_the_replica_in_its_rack(three):
    cluster = three.clients()
    topic = cluster.topic(3)
    sent = cluster.write(topic, numbered("early", 30, 3), FRANZ_GO)
    consumers = [cluster.consumer(it, topic, settings=QUICK | {"client.rack": "rack-2"}) for it in (JAVA, CONFLUENT)]
    for consumer in consumers:
        consumer.wait_for_records(30)
    sent += cluster.write(topic, numbered("late", 30, 3), FRANZ_GO)
    for consumer in consumers:
        assert consumer.wait_for_records(60) == by_partition(sent)
    assert [metric("klamm_topic_sent_bytes_total", node) > 0 for node in three.all] == [False, True, False]


@pytest.mark.parametrize("salvaged", [False, True])
def test_a_damaged_leader_is_repaired_from_another_replica(three, salvaged):
    cluster = three.clients()
    topic = cluster.topic()
    sent = cluster.write(topic, numbered("record", 100), FRANZ_GO)
    assert cluster.admin.delete_records(topic, 40) == 40
    node = three.leader(topic)
    node.stop()
    (segment,) = (node.data_dir / f"{topic}-0").glob("*.log")
    segment.write_bytes(segment.read_bytes()[:-4] + b"????")
    if salvaged:
        assert "will copy it" in klamm("check", "--data-dir", node.data_dir, "--salvage", "--yes").stdout
    node.start()

    def repairs():
        """A read finds the damage, once the node leads again."""
        wait_for(lambda: three.leader(topic), node)
        assert cluster.read(topic, 60) == sent[40:]
        return metric("klamm_replica_restarts_total", node)

    wait_until(repairs)
    wait_for(lambda: three.leader(topic), node)
    assert scan(three.addresses(), topic) == sent[40:]
    assert metric("klamm_partition_offline", *three.all) == 0


def test_below_the_minimum_only_an_async_topic_takes_acks_1(three):
    cluster = three.clients()
    strict, lax = (cluster.topic(1, {"min.insync.replicas": 3, "klamm.durability": it}) for it in ("fsync", "async"))
    node = next(node for node in three.all if node not in (three.leader(strict), three.leader(lax)))
    in_effect = (cluster.admin.configs(topic)["min.insync.replicas"] for topic in (strict, cluster.topic()))
    assert [(entry.value, entry.is_default) for entry in in_effect] == [("3", False), ("2", True)]
    node.stop()
    once = {"enable.idempotence": False, "retries": 0}
    for topic, acks in ((strict, "all"), (strict, "1"), (lax, "all")):
        with pytest.raises(ClientError, match="NOT_ENOUGH_REPLICAS"):
            cluster.write(topic, numbered("refused", 1), CONFLUENT, once | {"acks": acks})
    sent = cluster.write(lax, numbered("taken", 1), CONFLUENT, once | {"acks": "1"})
    assert cluster.admin.list_offset(lax, OffsetSpec.latest()) == 0
    node.start()
    assert cluster.read(lax, 1) == sent
