"""How a group's partitions are shared out, at rest and while its members change."""

import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from harness.clients import numbered
from harness.drivers import CLIENTS, CONFLUENT, FRANZ_GO, JAVA, KAFKAJS, KCAT, SARAMA, all_clients_but
from harness.groups import CONSUMER_PROTOCOL, QUICK_BROKER, Group
from harness.waiting import wait_for, wait_until

ASSIGNOR = "partition.assignment.strategy"

SPLITS = [
    [3, 2],
    [3, 3],
    [4, 3, 3, 3, 3],
    [2] * 8,
    [4] * 4,
    [1] * 8,
    [1] * 6 + [0],
    [1] * 10 + [0] * 10,
    [4, 4, 3, 3, 3, 3],
]


@pytest.fixture
def broker_settings():
    return QUICK_BROKER


def sizes(shares):
    return sorted(map(len, shares), reverse=True)


def assert_consumed_once(group, sent):
    assert Counter(wait_until(group.records, lambda records: len(records) >= len(sent))) == Counter(sent)


def assert_split(cluster, split, clients, settings):
    partitions = sum(split)
    topic = cluster.topic(partitions)
    group = Group(cluster, topic, clients, settings)
    group.resize(len(split))
    assert sizes(group.settle(partitions)) == split

    assert_consumed_once(group, cluster.write(topic, numbered("record", 20, partitions)))
    return group


@pytest.mark.parametrize("split", SPLITS, ids=lambda split: f"{sum(split)}-over-{len(split)}")
@pytest.mark.parametrize("assignor", ["range", "roundrobin"])
def test_partitions_are_split_evenly_among_mixed_clients(cluster, assignor, split):
    clients = [client for client in CLIENTS if assignor in client.assignors]
    # Each case begins with another client, so that small groups differ in members and leader.
    first = SPLITS.index(split) % len(clients)
    group = assert_split(cluster, split, clients[first:] + clients[:first], {ASSIGNOR: assignor})
    assert cluster.admin.describe_group(group.name).partition_assignor == assignor


@pytest.mark.parametrize("assignor", ["range", "roundrobin"])
def test_the_broker_splits_partitions_evenly(pytestconfig, own_cluster, assignor):
    if assignor == "roundrobin" and pytestconfig.option.kafka:
        pytest.skip("Kafka has no such assignor")

    def check(split):
        clients = [JAVA, CONFLUENT] if SPLITS.index(split) % 2 else [CONFLUENT, JAVA]
        group = assert_split(own_cluster, split, clients, CONSUMER_PROTOCOL | {"group.remote.assignor": assignor})
        assert own_cluster.admin.describe_group(group.name).partition_assignor == assignor
        step = len(split) if assignor == "roundrobin" else 1
        for share in filter(None, group.settle(sum(split))):
            assert share == set(range(min(share), max(share) + 1, step))
        group.resize(0)

    with ThreadPoolExecutor(max_workers=3) as pool:
        list(pool.map(check, SPLITS))


@pytest.mark.parametrize(("count", "assignor"), [(2, "range"), (3, "roundrobin")])
def test_the_splits_hold_with_partitions_spread_over_nodes(nodes, count, assignor):
    for node_id in range(1, count + 1):
        nodes.new(node_id)
    nodes.found()
    cluster = nodes.clients()

    def check(split):
        assert_split(cluster, split, [FRANZ_GO, CONFLUENT, JAVA], {ASSIGNOR: assignor}).resize(0)

    with ThreadPoolExecutor(max_workers=3) as pool:
        list(pool.map(check, SPLITS))
    for topic in cluster.admin.client.list_topics(timeout=10).topics.values():
        assert len({partition.replicas[0] for partition in topic.partitions.values()}) == count


def test_kafkajs_splits_partitions_with_its_own_assignor(cluster):
    assert_split(cluster, [3, 2], [KAFKAJS], {})


def test_three_groups_each_read_the_whole_topic(cluster):
    topic = cluster.topic(6)
    groups = [Group(cluster, topic, [client]) for client in (JAVA, CONFLUENT, SARAMA)]
    for size, group in enumerate(groups, start=1):
        group.resize(size)
    for group in groups:
        group.settle(6)

    sent = cluster.write(topic, numbered("record", 60, 6))
    for group in groups:
        assert_consumed_once(group, sent)
        group.resize(0)
        assert cluster.admin.committed(group.name) == dict.fromkeys(range(6), 10)


class Traffic:
    """A steady trickle of records to every partition."""

    def __init__(self, cluster, topic, partitions):
        self.partitions = partitions
        self.sent = []
        self._producer = cluster.producer(JAVA)
        self._topic = topic
        self._stop = threading.Event()

    @contextmanager
    def flowing(self):
        with ThreadPoolExecutor() as pool:
            flow = pool.submit(self._flow)
            try:
                yield
            finally:
                self._stop.set()
                flow.result()

    def _flow(self):
        while not self._stop.wait(0.05):
            count = self.partitions
            self.sent += self._producer.send(self._topic, numbered(len(self.sent), count, count))


@pytest.mark.parametrize(
    ("assignor", "clients"),
    [
        # kcat and KafkaJS cannot report a revocation before they rejoin.
        pytest.param("range", all_clients_but(KCAT, KAFKAJS), id="range-mixed"),
        pytest.param("cooperative-sticky", [JAVA], id="cooperative-java"),
        pytest.param("cooperative-sticky", [CONFLUENT], id="cooperative-confluent-kafka"),
        pytest.param("cooperative-sticky", [FRANZ_GO], id="cooperative-franz-go"),
    ],
)
def test_a_group_changes_size_and_gains_partitions_under_traffic(cluster, assignor, clients):
    assert_changes_under_traffic(cluster, clients, {ASSIGNOR: assignor})


def test_the_broker_follows_members_and_partitions_under_traffic(own_cluster):
    assert_changes_under_traffic(own_cluster, [JAVA, CONFLUENT], CONSUMER_PROTOCOL)


def assert_changes_under_traffic(cluster, clients, settings):
    topic = cluster.topic(8)
    group = Group(cluster, topic, clients, settings | {"metadata.max.age.ms": 1000})
    traffic = Traffic(cluster, topic, 8)

    with traffic.flowing():
        for members, partitions in [(4, 8), (5, 8), (5, 12), (8, 12), (3, 16)]:
            group.resize(members)
            if partitions > traffic.partitions:
                cluster.admin.grow_topic(topic, partitions)
                traffic.partitions = partitions
            wait_until(lambda count=partitions: sizes(group.settle(count)), lambda split: split[0] - split[-1] <= 1)
            counts = {member: len(member.records) for member in group.members}
            for member, count in counts.items():
                member.wait_for_records(count + 1)

    wait_for(lambda: set(traffic.sent) ^ set(group.records()), set())
    group.assert_no_partition_had_two_owners()


@pytest.mark.parametrize(
    ("assignor", "classic"), [("cooperative-sticky", [JAVA, FRANZ_GO]), ("range", [CONFLUENT, SARAMA])]
)
def test_a_live_group_moves_to_the_consumer_protocol_and_back(own_cluster, assignor, classic):
    topic = own_cluster.topic(6)
    group = Group(own_cluster, topic, [*classic, JAVA, CONFLUENT, *classic], {ASSIGNOR: assignor})
    traffic = Traffic(own_cluster, topic, 6)

    def assert_settles_as(group_type):
        wait_until(lambda: sizes(group.settle(6)), lambda split: split[0] == split[-1])
        assert own_cluster.admin.describe_group(group.name).type.name == group_type
        for member in group.members:
            member.wait_for_records(len(member.records) + 1)

    with traffic.flowing():
        group.resize(2)
        assert_settles_as("CLASSIC")
        # One member at a time is replaced, as in a rolling deployment.
        for settings, final_type in [(CONSUMER_PROTOCOL, "CONSUMER"), ({}, "CLASSIC")]:
            for group_type in ("CONSUMER", final_type):
                group.add(settings)
                assert_settles_as("CONSUMER")
                group.resize(2)
                assert_settles_as(group_type)

    wait_for(lambda: set(traffic.sent) ^ set(group.records()), set())
    group.assert_no_partition_had_two_owners()


@pytest.mark.parametrize(
    ("assignor", "client"),
    [(name, client) for name in ("sticky", "cooperative-sticky") for client in CLIENTS if name in client.assignors],
)
def test_a_newcomer_takes_only_its_share(cluster, assignor, client):
    group = Group(cluster, cluster.topic(6), [client], {ASSIGNOR: assignor})
    group.resize(2)
    before = wait_until(lambda: group.settle(6), lambda shares: sizes(shares) == [3, 3])
    marks = [len(member.changes) for member in group.members]

    group.resize(3)
    after = wait_until(lambda: group.settle(6), lambda shares: sizes(shares) == [2, 2, 2])

    for member, mark, old, new in zip(group.members, marks, before, after, strict=False):
        assert new < old
        revoked = {p for change in member.changes[mark:] if not change.gained for p in change.partitions}
        assert revoked == (old if assignor == "sticky" else old - new)
    group.assert_no_partition_had_two_owners()
