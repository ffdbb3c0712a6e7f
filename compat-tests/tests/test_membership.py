"""Static members, and the admin calls on groups."""

import re

import pytest
from confluent_kafka import ConsumerGroupState, KafkaException

from harness.clients import by_partition, numbered
from harness.drivers import CONFLUENT, JAVA, KAFKA_PYTHON_2, KAFKAJS, all_clients_but
from harness.groups import Group
from harness.waiting import wait_for, wait_until

# These have no static membership.
STATIC_CLIENTS = all_clients_but(KAFKAJS, KAFKA_PYTHON_2)
FENCED = re.compile("fenced|another consumer with the same group.instance.id", re.IGNORECASE)


def instance(name):
    return {"group.instance.id": name}


@pytest.mark.parametrize("client", STATIC_CLIENTS)
def test_a_static_member_returns_without_a_rebalance(cluster, client):
    topic = cluster.topic(4)
    group = Group(cluster, topic, [client], {"partition.assignment.strategy": "range"})
    # The first to join leads. Some clients start a rebalance of their own when they return as the leader.
    leader = group.add(instance("leader"))
    group.settle(4)
    follower = group.add(instance("follower"))
    shares = group.settle(4)
    changes = list(leader.changes)

    group.remove(follower)
    returned = group.add(instance("follower"))

    assert group.settle(4) == shares
    sent = cluster.write(topic, numbered("record", 8, 4))
    assert returned.wait_for_records(4) == by_partition([r for r in sent if r.partition in shares[1]])
    assert leader.changes == changes


@pytest.mark.parametrize("client", STATIC_CLIENTS)
def test_a_second_process_with_the_same_instance_id_fences_the_first(cluster, client):
    topic = cluster.topic(2)
    group = Group(cluster, topic, [client], instance("only"))
    first = group.add()
    group.settle(2)

    second = group.add()
    wait_until(lambda: " ".join(first.errors), FENCED.search)
    group.remove(first)

    assert group.settle(2) == [{0, 1}]
    sent = cluster.write(topic, numbered("record", 4, 2))
    assert second.wait_for_records(4) == by_partition(sent)


def test_a_member_that_goes_silent_is_removed_after_its_session(cluster):
    group = Group(cluster, cluster.topic(2), [JAVA])
    group.add()
    # A static member closes without leaving.
    silent = group.add(instance("silent") | {"session.timeout.ms": 6000})
    group.settle(2)

    group.remove(silent)

    assert group.settle(2) == [{0, 1}]


def test_members_and_their_assignments_survive_a_broker_restart(own_cluster):
    topic = own_cluster.topic(4)
    group = Group(own_cluster, topic, [JAVA])
    group.resize(2)
    shares = group.settle(4)

    def member_ids():
        return {member.member_id for member in own_cluster.admin.describe_group(group.name).members}

    before = member_ids()

    own_cluster.restart()

    own_cluster.write(topic, numbered("record", 4, 4))
    # Only a member of the current generation can commit.
    wait_for(lambda: own_cluster.admin.committed(group.name), dict.fromkeys(range(4), 1))
    assert group.settle(4) == shares
    assert member_ids() == before


def test_a_group_is_listed_described_and_deleted(cluster):
    admin, topic = cluster.admin, cluster.topic(2)
    cluster.write(topic, numbered("record", 6, 2))
    group = Group(cluster, topic, [CONFLUENT], {"partition.assignment.strategy": "roundrobin", "client.id": "reader"})
    member = group.add()
    group.settle(2)
    member.wait_for_records(6)

    described = admin.describe_group(group.name)
    assert (described.partition_assignor, described.is_simple_consumer_group) == ("roundrobin", False)
    assert [member.client_id for member in described.members] == ["reader"]
    assert group.name in admin.groups(states={ConsumerGroupState.STABLE})
    assert group.name not in admin.groups(states={ConsumerGroupState.EMPTY})
    with pytest.raises(KafkaException, match="NON_EMPTY_GROUP"):
        admin.delete_group(group.name)
    with pytest.raises(KafkaException, match="UNKNOWN_MEMBER_ID"):
        admin.commit(group.name, topic, 0, 1)

    group.remove(member)
    wait_until(lambda: group.name in admin.groups(states={ConsumerGroupState.EMPTY}))
    assert admin.describe_group(group.name).members == []
    assert admin.committed(group.name) == {0: 3, 1: 3}

    admin.delete_group(group.name)
    assert group.name not in admin.groups()
    assert admin.committed(group.name) == {}
    with pytest.raises(KafkaException, match="GROUP_ID_NOT_FOUND"):
        admin.delete_group(group.name)
