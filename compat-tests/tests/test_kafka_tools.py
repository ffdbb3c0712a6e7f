"""Kafka's own command-line tools, which also bring in the Java admin client."""

import re

from harness.brokers import kafka_tool
from harness.clients import Record, numbered, unique
from harness.drivers import CODECS, JAVA
from harness.waiting import wait_for


def test_topics_and_configs(cluster):
    topic = unique("topic")
    cluster.tool("topics", "--create", "--topic", topic, "--partitions", 2, "--config", "retention.ms=3600000")
    cluster.admin.wait_for_partitions(topic, 2)
    cluster.tool("configs", "--alter", "--topic", topic, "--add-config", "segment.ms=60000")
    cluster.tool("topics", "--alter", "--topic", topic, "--partitions", 3)
    cluster.admin.wait_for_partitions(topic, 3)

    described = cluster.tool("topics", "--describe", "--topic", topic)
    assert re.findall(r"Partition: (\d+)\s+Leader: \d+", described) == ["0", "1", "2"]
    assert "retention.ms=3600000" in described
    assert "segment.ms=60000" in cluster.tool("configs", "--describe", "--topic", topic)

    cluster.tool("topics", "--delete", "--topic", topic)
    wait_for(lambda: cluster.admin.partition_count(topic), 0)


def test_consumer_groups_shows_lag_and_resets_offsets(cluster):
    topic, group = cluster.topic(), unique("group")
    sent = cluster.write(topic, numbered("record", 10))
    cluster.admin.commit(group, topic, 0, 3)

    assert group in cluster.tool("consumer-groups", "--list").split()
    assert re.search(rf"{topic}\s+0\s+3\s+10\s+7\s", cluster.tool("consumer-groups", "--describe", "--group", group))

    cluster.tool("consumer-groups", "--reset-offsets", "--group", group, "--topic", topic, "--shift-by", 5, "--execute")
    assert cluster.consumer(JAVA, topic, group).wait_for_records(2) == sent[8:]


def test_the_perf_tools_move_records(cluster):
    topic, count = cluster.topic(4), 20_000
    load = ["--topic", topic, "--num-records", count]
    assert f"{count} records sent" in cluster.tool(
        "producer-perf-test", *load, "--record-size", 500, "--throughput", -1
    )

    header, figures = cluster.tool("consumer-perf-test", *load, "--timeout", 60_000).splitlines()[-2:]
    assert dict(zip(header.split(", "), figures.split(", "), strict=True))["data.consumed.in.nMsg"] == str(count)


def test_dump_log_reads_a_segment(own_cluster):
    topic, sent = own_cluster.topic(), []
    for codec in ("none", *CODECS):
        records = [Record(f"{codec}-{n}", key=f"key-{n}") for n in range(3)]
        sent += own_cluster.write(topic, records, JAVA, {"compression.type": codec})
    own_cluster.broker.stop()

    dump = kafka_tool(
        "dump-log", "--print-data-log", "--files", own_cluster.broker.data_dir / f"{topic}-0" / f"{0:020}.log"
    )

    assert set(re.findall(r"compresscodec: (\w+)", dump)) == {"none", *CODECS}
    assert set(re.findall(r"isvalid: (\w+)", dump)) == {"true"}
    assert "invalid bytes" not in dump
    records = re.findall(r"\| offset: (\d+) .* key: (\S+) payload: (\S+)", dump)
    assert [Record(value, key, offset=int(offset)) for offset, key, value in records] == sent
