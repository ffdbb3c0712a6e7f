"""Three processes under traffic, while nodes are killed, frozen, cut off and restarted."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from confluent_kafka.admin import OffsetSpec

from harness.clients import by_partition, numbered
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA
from harness.nodes import SETTINGS, start_together
from harness.waiting import wait_for, wait_until

PARTITIONS = 6
EAGER = {"reconnect.backoff.max.ms": 200, "metadata.max.age.ms": 500}
# A client waits this long for a node that is frozen.
IMPATIENT = {"request.timeout.ms": 2000}
PRODUCERS = {JAVA: EAGER | IMPATIENT, CONFLUENT: EAGER | {"enable.idempotence": True, "socket.timeout.ms": 2000}}


@contextmanager
def traffic(cluster):
    """Yields a wait for more records in every partition. At the end, the log holds just what was acknowledged."""
    topic = cluster.topic(PARTITIONS)
    sent = {cluster.producer(client, settings): [] for client, settings in PRODUCERS.items()}
    consumer = cluster.consumer(JAVA, topic, settings=QUICK | EAGER | IMPATIENT)
    done = threading.Event()

    def produce(producer):
        for send in itertools.takewhile(lambda _: not done.is_set(), itertools.count()):
            sent[producer] += producer.send(topic, numbered(f"{producer}-{send}", PARTITIONS, PARTITIONS))

    def flows():
        for job, records in zip(jobs, sent.values(), strict=True):
            # The first send to end may have been acknowledged earlier.
            due = len(records) + 2 * PARTITIONS
            wait_until(lambda job=job, records=records, due=due: job.result() if job.done() else len(records) >= due)

    with ThreadPoolExecutor(len(sent)) as pool:
        jobs = [pool.submit(produce, producer) for producer in sent]
        try:
            flows()
            yield flows
            flows()
        finally:
            done.set()
    assert not any(job.result() for job in jobs)

    log = cluster.read(topic, sum(map(len, sent.values())), FRANZ_GO)
    cluster.admin.reconnect()
    cluster.admin.wait_for_partitions(topic, PARTITIONS)
    assert len(log) == sum(cluster.admin.list_offset(topic, OffsetSpec.latest(), p) for p in range(PARTITIONS))
    for producer, records in sent.items():
        assert [record for record in log if record.value.startswith(producer.name)] == by_partition(records)
    wait_for(lambda: set(consumer.records) ^ set(log), set())


def test_each_node_is_killed_and_stopped_in_turn_and_then_all_are_killed(three):
    with traffic(three.clients()) as flows:
        for node in three.all:
            node.kill()
            flows()
            node.start()
        for node in three.all:
            node.stop()
            flows()
            node.start()
        for node in three.all:
            node.kill()
        start_together(*three.all)


def test_the_controller_is_frozen_and_the_next_one_cut_off(nodes):
    for node_id in (1, 2, 3):
        nodes.new(node_id)
    wires = nodes.wire()
    nodes.found()
    with traffic(nodes.clients()) as flows:
        with nodes.controller().frozen():
            flows()
        nodes.wait_until_whole()
        with wires.isolating(nodes.controller()):
            flows()
        nodes.wait_until_whole()


@pytest.fixture
def volume_bytes():
    return 256 << 20


def test_one_disk_stalls(volume, nodes):
    for node_id in (1, 2, 3):
        nodes.new(node_id).settings = SETTINGS | {"replica.lag.time.max.ms": 1000}
    nodes.all[2].data_dir = volume.path / "data"
    nodes.found()
    with traffic(nodes.clients()) as flows:
        with volume.stalled():
            flows()
        nodes.wait_until_whole()


def test_two_replicas_survive_either_node_and_one_returns_with_its_node(three):
    cluster = three.clients()
    three.command("topic", "create", "pair", "--partitions", 3, "--replicas", 2)
    three.command("topic", "create", "single", "--partitions", 3, "--replicas", 1)
    single = cluster.write("single", numbered("single", 30, 3), FRANZ_GO)
    pair = []
    for node in three.all:
        node.kill()
        pair += cluster.write("pair", numbered(f"without-{node.id}", 9, 3), FRANZ_GO, EAGER)
        assert cluster.read("pair", len(pair)) == by_partition(pair)
        node.start()
    assert cluster.read("single", len(single)) == by_partition(single)
