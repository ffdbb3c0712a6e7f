"""The admin calls on topics."""

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AlterConfigOpType, ConfigResource, ConfigSource, NewTopic, ResourceType

from harness.admin import only
from harness.clients import by_partition, numbered, unique
from harness.drivers import CLIENTS, JAVA
from harness.waiting import wait_for


def overrides(admin, topic):
    own = ConfigSource.DYNAMIC_TOPIC_CONFIG.value
    return {key: entry.value for key, entry in admin.configs(topic).items() if entry.source == own}


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"topic": "no spaces"}, "TOPIC_EXCEPTION"),
        ({"num_partitions": 0}, "INVALID_PARTITIONS"),
        ({"replication_factor": 100}, "INVALID_REPLICATION_FACTOR"),
        ({"config": {"no.such.key": "1"}}, "INVALID_CONFIG"),
        ({"config": {"retention.ms": "soon"}}, "INVALID_CONFIG"),
    ],
)
def test_a_bad_topic_is_refused(cluster, arguments, error):
    topic = NewTopic(**{"topic": unique("topic"), "num_partitions": 1} | arguments)
    with pytest.raises(KafkaException, match=error):
        only(cluster.admin.client.create_topics([topic]))
    assert cluster.admin.partition_count(topic.topic) == 0


def test_a_topic_is_created_once_and_not_by_a_dry_run(cluster):
    topic = unique("topic")
    only(cluster.admin.client.create_topics([NewTopic(topic, 5)], validate_only=True))
    cluster.admin.create_topic(topic, 2, {})
    with pytest.raises(KafkaException, match="TOPIC_ALREADY_EXISTS"):
        cluster.admin.create_topic(topic, 2, {})


def test_configs_are_described_with_their_defaults(cluster):
    topic = cluster.topic(configs={"retention.ms": 3_600_000})
    assert overrides(cluster.admin, topic) == {"retention.ms": "3600000"}
    configs = cluster.admin.configs(topic)
    defaults = {"cleanup.policy": "delete", "compression.type": "producer", "max.message.bytes": "1048588"}
    assert {key: configs[key].value for key in defaults if configs[key].is_default} == defaults


def test_configs_are_altered_key_by_key(cluster):
    admin, topic = cluster.admin, cluster.topic(configs={"retention.ms": 3_600_000, "segment.ms": 60_000})
    admin.alter_config(topic, AlterConfigOpType.SET, "max.message.bytes", "2000")
    admin.alter_config(topic, AlterConfigOpType.DELETE, "segment.ms")
    admin.alter_config(topic, AlterConfigOpType.APPEND, "cleanup.policy", "compact")
    with pytest.raises(KafkaException, match="INVALID_CONFIG"):
        admin.alter_config(topic, AlterConfigOpType.SET, "retention.ms", "soon")

    expected = {"retention.ms": "3600000", "max.message.bytes": "2000", "cleanup.policy": "delete,compact"}
    wait_for(lambda: overrides(admin, topic), expected)


@pytest.mark.filterwarnings("ignore:alter_configs has been deprecated")
def test_the_older_alter_call_replaces_all_configs(cluster):
    admin, topic = cluster.admin, cluster.topic(configs={"retention.ms": 3_600_000})
    only(admin.client.alter_configs([ConfigResource(ResourceType.TOPIC, topic, {"segment.ms": "60000"})]))
    wait_for(lambda: overrides(admin, topic), {"segment.ms": "60000"})


def test_a_topic_gains_partitions_but_never_loses_them(cluster):
    topic = cluster.topic(2)
    sent = cluster.write(topic, numbered("old", 4, 2))
    cluster.admin.grow_topic(topic, 5)
    sent += cluster.write(topic, numbered("new", 10, 5))

    assert cluster.read(topic, len(sent)) == by_partition(sent)
    for count in (5, 4):
        with pytest.raises(KafkaException, match="INVALID_PARTITIONS"):
            cluster.admin.grow_topic(topic, count)


def test_deleted_records_are_not_served(cluster):
    topic = cluster.topic()
    sent = cluster.write(topic, numbered("record", 10))

    assert cluster.admin.delete_records(topic, before=4) == 4

    with pytest.raises(KafkaException, match="OFFSET_OUT_OF_RANGE"):
        cluster.admin.delete_records(topic, before=11)
    assert cluster.admin.bounds(topic) == (4, 10)
    for consumer in [cluster.consumer(client, topic) for client in CLIENTS]:
        assert consumer.wait_for_records(6) == sent[4:], consumer


def test_a_commit_below_the_start_of_the_log_is_reset(cluster):
    topic, group = cluster.topic(), unique("group")
    sent = cluster.write(topic, numbered("record", 10))
    cluster.admin.commit(group, topic, 0, 2)
    cluster.admin.delete_records(topic, before=7)
    assert cluster.consumer(JAVA, topic, group).wait_for_records(3) == sent[7:]


def test_a_topic_created_again_inherits_nothing(cluster):
    admin, topic, group = cluster.admin, cluster.topic(3, {"retention.ms": 3_600_000}), unique("group")
    cluster.write(topic, numbered("old", 9, 3))
    admin.commit(group, topic, 0, 2)

    admin.delete_topic(topic)
    with pytest.raises(KafkaException, match="UNKNOWN_TOPIC_OR_PART"):
        admin.delete_topic(topic)
    wait_for(lambda: admin.committed(group), {})
    admin.create_topic(topic, 1, {})

    assert (admin.bounds(topic), overrides(admin, topic)) == ((0, 0), {})
    sent = cluster.write(topic, numbered("new", 3))
    assert cluster.consumer(JAVA, topic, group).wait_for_records(3) == sent


def test_admin_changes_survive_a_broker_restart(own_cluster):
    admin, kept, deleted = own_cluster.admin, own_cluster.topic(), own_cluster.topic()
    sent = own_cluster.write(kept, numbered("record", 10))
    own_cluster.write(deleted, numbered("record", 10))
    admin.grow_topic(kept, 3)
    admin.alter_config(kept, AlterConfigOpType.SET, "retention.ms", "3600000")
    admin.delete_records(kept, before=4)
    admin.delete_topic(deleted)
    for group in ("kept", "deleted"):
        admin.commit(group, kept, 0, 5)
    admin.delete_group("deleted")

    own_cluster.restart()

    admin.wait_for_partitions(kept, 3)
    assert admin.partition_count(deleted) == 0
    assert overrides(admin, kept) == {"retention.ms": "3600000"}
    assert own_cluster.read(kept, 6) == sent[4:]
    assert (admin.committed("kept"), admin.committed("deleted")) == ({0: 5}, {})
