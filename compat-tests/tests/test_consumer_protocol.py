"""Groups of the consumer protocol (KIP-848). test_assignment.py has their splits and migrations."""

import json
import re

import pytest
from confluent_kafka import ConsumerGroupType, KafkaException

from harness.brokers import kafka_tool
from harness.clients import by_partition, numbered, unique
from harness.drivers import CONFLUENT, JAVA
from harness.groups import CONSUMER_PROTOCOL, QUICK_BROKER, Group
from harness.waiting import wait_for, wait_until

each_client = pytest.mark.parametrize("client", [JAVA, CONFLUENT])


@pytest.fixture
def broker_settings():
    return QUICK_BROKER | {"offsets.topic.num.partitions": 1}


def instance(name):
    return {"group.instance.id": name}


def assigned_topics(cluster, group):
    members = cluster.admin.describe_group(group.name).members
    return {partition.topic for member in members for partition in member.assignment.topic_partitions}


@each_client
def test_a_pattern_follows_topics_as_they_come_and_go(own_cluster, client):
    admin = own_cluster.admin
    for topic in ("orders-1", "orders-1-archive"):
        admin.create_topic(topic, 1, {})
    # The Java client would bring the deleted topic back, and try to commit in it before it let go.
    settings = {"allow.auto.create.topics": False, "enable.auto.commit": False}
    group = Group(own_cluster, r"^orders-\d", [client], CONSUMER_PROTOCOL | settings)
    member = group.add()

    def assert_reads(topic):
        (record,) = own_cluster.write(topic, numbered(unique(topic), 1))
        wait_until(lambda: record in member.records)

    assert_reads("orders-1")
    admin.create_topic("orders-2", 1, {})
    assert_reads("orders-2")
    assert assigned_topics(own_cluster, group) == {"orders-1", "orders-2"}

    admin.delete_topic("orders-1")
    wait_until(lambda: any(not change.gained for change in member.changes))
    assert assigned_topics(own_cluster, group) == {"orders-2"}


def test_a_pattern_that_does_not_compile_is_reported(cluster):
    # librdkafka would refuse it by itself.
    member = Group(cluster, "^orders-[", [JAVA], CONSUMER_PROTOCOL).add()
    wait_until(lambda: " ".join(member.errors), re.compile("regular expression", re.IGNORECASE).search)


@each_client
def test_a_static_member_returns_to_its_partitions_and_a_rival_is_refused(own_cluster, client):
    topic = own_cluster.topic(4)
    group = Group(own_cluster, topic, [client], CONSUMER_PROTOCOL)
    stays, goes = group.add(instance("stays")), group.add(instance("goes"))
    shares = group.settle(4)
    changes = list(stays.changes)

    group.remove(goes)
    returned = group.add(instance("goes"))
    assert group.settle(4) == shares

    rival = group.add(instance("goes"))
    wait_until(lambda: " ".join(rival.errors), re.compile("instance id|instance_id", re.IGNORECASE).search)
    sent = own_cluster.write(topic, numbered("record", 8, 4))
    assert returned.wait_for_records(4) == by_partition([r for r in sent if r.partition in shares[1]])
    assert stays.changes == changes


def test_members_keep_their_partitions_when_the_broker_is_killed(own_cluster):
    topic = own_cluster.topic(4)
    group = Group(own_cluster, topic, [JAVA, CONFLUENT], CONSUMER_PROTOCOL | {"auto.commit.interval.ms": 200})
    group.resize(2)
    shares = group.settle(4)
    changes = [list(member.changes) for member in group.members]

    own_cluster.restart(kill=True)

    own_cluster.write(topic, numbered("record", 4, 4))
    # Only a member at its current epoch can commit.
    wait_for(lambda: own_cluster.admin.committed(group.name), dict.fromkeys(range(4), 1))
    assert group.settle(4) == shares
    assert [member.changes for member in group.members] == changes


@each_client
def test_offsets_are_committed_in_a_transaction(cluster, client):
    source, target, group = cluster.topic(), cluster.topic(), unique("group")
    cluster.write(source, numbered("record", 6))
    settings = CONSUMER_PROTOCOL | {"transactional.id": unique("copy"), "enable.auto.commit": False}
    for commit in (True, False):
        cluster.call(
            client, "copy", settings=settings, group=group, topic=source, target=target, count=3, commit=commit
        )
    wait_for(lambda: cluster.admin.committed(group), {0: 3})


def test_a_group_is_listed_described_and_deleted(cluster):
    admin, topic = cluster.admin, cluster.topic(2)
    cluster.write(topic, numbered("record", 6, 2))
    group = Group(cluster, topic, [CONFLUENT], CONSUMER_PROTOCOL)
    member = group.add()
    member.wait_for_records(6)

    assert group.name in admin.groups(types={ConsumerGroupType.CONSUMER})
    assert group.name not in admin.groups(types={ConsumerGroupType.CLASSIC})
    described = cluster.tool("consumer-groups", "--describe", "--group", group.name, "--members", "--verbose")
    assert re.search(rf"{topic}:0,1\s+\d+\s+{topic}:0,1", described)
    with pytest.raises(KafkaException, match="NON_EMPTY_GROUP"):
        admin.delete_group(group.name)

    group.remove(member)
    wait_for(lambda: admin.describe_group(group.name).state.name, "EMPTY")
    assert admin.committed(group.name) == {0: 3, 1: 3}
    admin.delete_group(group.name)
    assert group.name not in admin.groups()


def test_dump_log_decodes_the_records_of_a_group(own_cluster):
    topic = own_cluster.topic(2)
    group = Group(own_cluster, topic, [JAVA], {"partition.assignment.strategy": "range"})
    group.add(CONSUMER_PROTOCOL | instance("new") | {"client.rack": "east"})
    group.settle(2)
    group.add({"session.timeout.ms": 30_000})
    group.settle(2)
    group.resize(0)
    own_cluster.broker.stop()

    segment = own_cluster.broker.data_dir / "__consumer_offsets-0" / f"{0:020}.log"
    dump = kafka_tool("dump-log", "--offsets-decoder", "--files", segment)
    assert "Error at offset" not in dump
    values = {}
    for key, value in re.findall(r"key: (\{.*\}) payload: (\{.*\})", dump):
        values.setdefault(int(json.loads(key)["type"]), []).append(json.loads(value)["data"])

    assert values[3][-1]["epoch"] >= values[6][-1]["assignmentEpoch"] > 1
    assert values[6][-1]["assignmentTimestamp"] > 0
    new, classic = values[5][0], values[5][-1]["classicMemberMetadata"]
    assert (new["instanceId"], new["rackId"], new["subscribedTopicNames"]) == ("new", "east", [topic])
    assert (classic["sessionTimeoutMs"], classic["supportedProtocols"][0]["name"]) == (30_000, "range")
    assert values[7][0]["topicPartitions"][0]["partitions"] == [0, 1]
    revoking = next(value for value in values[8] if value["partitionsPendingRevocation"])
    assert (revoking["state"], revoking["assignedPartitions"][0]["assignmentEpochs"]) == (1, [revoking["memberEpoch"]])
