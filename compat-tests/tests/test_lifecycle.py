"""What a new user does first, with each client's default settings."""

from collections import Counter

import pytest

from harness.clients import by_partition, numbered, unique
from harness.cluster import DEFAULTS
from harness.drivers import CLIENTS, KCAT
from harness.waiting import wait_for


def create_produce_consume_and_resume(cluster, client, interlude):
    topic, group = unique("topic"), unique("group")
    partitions = 1 if client is KCAT else 3
    cluster.call(client, "create_topic", topic=topic, partitions=partitions)
    cluster.admin.wait_for_partitions(topic, partitions)

    ends = Counter()

    def produce_and_consume(prefix):
        sent = cluster.write(topic, numbered(prefix, 30, partitions), client)
        consumer = cluster.consumer(client, topic, group, DEFAULTS)
        consumer.wait_for_records(len(sent))
        consumer.close()
        # A lost commit would show here as the earlier records coming again.
        assert by_partition(consumer.records) == by_partition(sent)
        ends.update(record.partition for record in sent)
        wait_for(lambda: cluster.admin.committed(group), ends)

    produce_and_consume("before")
    interlude()
    produce_and_consume("after")


@pytest.mark.parametrize("client", CLIENTS)
def test_a_group_resumes_from_its_commit(cluster, client):
    create_produce_consume_and_resume(cluster, client, interlude=lambda: None)


@pytest.mark.parametrize("client", CLIENTS)
def test_a_group_resumes_after_a_broker_restart(own_cluster, client):
    create_produce_consume_and_resume(own_cluster, client, interlude=own_cluster.restart)
