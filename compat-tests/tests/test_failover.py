"""Three processes under traffic, while nodes are killed, frozen, cut off, restarted and replaced."""

import shutil
from contextlib import contextmanager

import pytest

from harness.background import repeating
from harness.clients import by_partition, numbered, unique
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA
from harness.nodes import start_together
from harness.scan import scan
from harness.waiting import wait_for

PARTITIONS = 6
EAGER = {"reconnect.backoff.max.ms": 200, "metadata.max.age.ms": 500}
# A client waits this long for a node that is frozen.
IMPATIENT = EAGER | {"request.timeout.ms": 2000}


class Writer:
    """Sends a record to each partition, in each round. With transactions, it then sends more and aborts those."""

    def __init__(self, cluster, topic, client, settings):
        self.producer = cluster.producer(client, settings)
        self.committed, self.aborted = [], []
        self._topic = topic
        self._transacts = "transactional.id" in settings

    def round(self, number):
        for commits in (True, False) if self._transacts else (True,):
            if self._transacts:
                self.producer.begin()
            records = numbered(f"{self.producer}-{number}-{commits}", PARTITIONS, PARTITIONS)
            sent = self.producer.send(self._topic, records)
            if self._transacts:
                self.producer.end(commit=commits)
            (self.committed if commits else self.aborted).extend(sent)


def in_order(records):
    return sorted(records, key=lambda record: (record.partition, record.offset))


@contextmanager
def traffic(nodes):
    """Yields a wait for more records in every partition. No send may fail, a consumer must see just what was
    committed, and at the end every replica holds just what was acknowledged."""
    cluster = nodes.clients()
    topic = cluster.topic(PARTITIONS)
    writers = [
        Writer(cluster, topic, JAVA, IMPATIENT),
        Writer(cluster, topic, JAVA, IMPATIENT | {"transactional.id": unique("id")}),
        Writer(cluster, topic, CONFLUENT, EAGER | {"enable.idempotence": True, "socket.timeout.ms": 2000}),
    ]
    consumer = cluster.consumer(JAVA, topic, settings=QUICK | IMPATIENT | {"isolation.level": "read_committed"})
    with repeating(*(writer.round for writer in writers)) as flows:
        yield flows

    committed = [record for writer in writers for record in writer.committed]
    wait_for(lambda: set(consumer.records) ^ set(committed), set())
    for writer in writers:
        assert by_partition(writer.committed) == in_order(writer.committed)
    log = in_order(committed + [record for writer in writers for record in writer.aborted])
    nodes.wait_until_whole()
    for node in nodes.all:
        wait_for(lambda node=node: scan(node.address, topic, PARTITIONS, "read_uncommitted", node.rack), log)


def test_each_node_is_killed_in_turn_and_then_all_at_once(three):
    with traffic(three) as flows:
        for node in three.all:
            node.kill()
            flows()
            node.start()
        for node in three.all:
            node.kill()
        start_together(*three.all)


def test_a_rolling_restart_fails_no_send(three):
    with traffic(three) as flows:
        for node in three.all:
            node.stop()
            flows()
            node.start()


def test_a_single_node_grows_to_three_and_loses_its_disk(nodes):
    first = nodes.new(1)
    first.start()
    with traffic(nodes) as flows:
        first.stop()
        first.enlist()
        first.start()
        for node in map(nodes.new, (2, 3)):
            flows()
            node.enlist(first)
            node.start()
        nodes.wait_until_whole()
        flows()
        first.kill()
        shutil.rmtree(first.data_dir)
        first.enlist(*nodes.all)
        first.start()


def test_a_new_node_takes_the_place_of_the_controller_which_is_drained(three):
    cluster = three.clients()
    topic = cluster.topic()
    # These names hash to three partitions, so that each node coordinates one.
    for group in "abc":
        cluster.admin.commit(group, topic, 0, 7)
    with traffic(three) as flows:
        old, new = three.controller(), three.new(4)
        new.enlist(old)
        new.start()
        three.command("cluster", "moves", "--wait")
        flows()
        three.command("cluster", "drain", old.id)
        wait_for(lambda: list(old.data_dir.glob("*/*.log")), [])
        flows()
        old.stop()
        three.command("cluster", "remove", old.id, "--yes")
        three.all.remove(old)
    assert [three.clients().admin.committed(group) for group in "abc"] == [{0: 7}] * 3


@pytest.fixture
def wires(nodes):
    for node_id in (1, 2, 3):
        nodes.new(node_id)
    wires = nodes.wire()
    nodes.found()
    return wires


def test_the_controller_is_frozen_and_the_next_one_cut_off(nodes, wires):
    with traffic(nodes) as flows:
        with nodes.controller().frozen():
            flows()
        nodes.wait_until_whole()
        with wires.isolating(nodes.controller()):
            flows()


def test_clients_leave_a_node_that_is_cut_off_though_they_use_no_other(nodes, wires):
    cluster = nodes.clients()
    topic = cluster.topic()
    node = nodes.leader(topic)
    cluster.address = node.address
    producers = [cluster.producer(client) for client in (JAVA, FRANZ_GO)]
    producers.append(cluster.producer(CONFLUENT, {"enable.idempotence": True}))
    # These names hash to three partitions, so that one of each kind has its coordinator on that node.
    transactors = [cluster.producer(JAVA, {"transactional.id": name}) for name in "abc"]
    consumers = [
        cluster.consumer(client, topic, name) for client, name in ((JAVA, "a"), (CONFLUENT, "b"), (FRANZ_GO, "c"))
    ]
    sent = []

    def all_are_served():
        for producer in producers:
            sent.extend(producer.send(topic, numbered(f"after-{len(sent)}", 1)))
        for producer in transactors:
            producer.begin()
            sent.extend(producer.send(topic, numbered(f"after-{len(sent)}", 1)))
            producer.end(commit=True)
        for consumer in consumers:
            wait_for(lambda consumer=consumer: set(consumer.records) ^ set(sent), set())

    all_are_served()
    with wires.isolating(node):
        all_are_served()


@pytest.fixture
def volume_bytes():
    return 512 << 20


def test_the_disk_of_the_controller_stalls_and_again_once_it_is_a_follower(volume, nodes):
    for node in map(nodes.new, (1, 2, 3)):
        node.settings |= {"replica.lag.time.max.ms": 1000}
    founder = nodes.all[0]
    founder.data_dir = volume.path / "data"
    nodes.found()
    with traffic(nodes) as flows:
        with volume.stalled():
            flows()
        founder.stop()
        founder.start()
        with volume.stalled():
            flows()


def test_all_nodes_lose_power_at_once(volume, nodes):
    for node in map(nodes.new, (1, 2, 3)):
        node.data_dir = volume.path / f"node-{node.id}"
    nodes.found()
    with traffic(nodes):
        volume.cut_power()
        for node in nodes.all:
            node.lose_power()
        volume.remount()
        start_together(*nodes.all)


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
