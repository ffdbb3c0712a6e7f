"""Kafka's own command-line tools, which also bring in the Java admin client."""

import json
import re
import shutil

from harness.brokers import kafka_tool
from harness.clients import Record, numbered, unique
from harness.drivers import CODECS, CONFLUENT, JAVA
from harness.nodes import SETTINGS
from harness.waiting import wait_for, wait_until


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


def test_the_console_tools_write_trim_and_read(cluster, tmp_path):
    topic, group = cluster.topic(), unique("group")
    keyed = ["--reader-property", "parse.key=true", "--reader-property", "key.separator=:"]
    cluster.tool("console-producer", "--topic", topic, *keyed, stdin="a:one\nb:two\nc:three\n")

    cut = tmp_path / "cut.json"
    cut.write_text(json.dumps({"version": 1, "partitions": [{"topic": topic, "partition": 0, "offset": 1}]}))
    assert "low_watermark: 1" in cluster.tool("delete-records", "--offset-json-file", cut)
    assert cluster.tool("get-offsets", "--topic", topic, "--time", "earliest").split() == [f"{topic}:0:1"]

    reading = ["--topic", topic, "--group", group, "--from-beginning", "--max-messages", 2]
    printed = cluster.tool("console-consumer", *reading, "--formatter-property", "print.key=true")
    assert printed.splitlines()[-2:] == ["b\ttwo", "c\tthree"]


def test_configs_sets_and_lists_a_groups_settings(cluster):
    group, setting = unique("group"), "consumer.session.timeout.ms=50000"
    cluster.tool("configs", "--alter", "--group", group, "--add-config", setting)
    listed = cluster.tool("configs", "--describe", "--entity-type", "groups")
    assert re.search(rf"group {group} are:\s+{setting} ", listed)


def test_log_dirs_shows_the_size_of_each_partition(cluster):
    topic = cluster.topic(2)
    cluster.write(topic, [Record("x" * 1000, partition=1)])

    report = json.loads(cluster.tool("log-dirs", "--describe", "--topic-list", topic).splitlines()[-1])
    (directory,) = report["brokers"][0]["logDirs"]
    sizes = {each["partition"]: each["size"] for each in directory["partitions"]}
    assert sizes == {f"{topic}-0": 0, f"{topic}-1": 1070}


def test_features_and_the_quorum_are_described(cluster):
    features = dict(re.findall(r"Feature: (\S+) .* FinalizedVersionLevel: (\S+)", cluster.tool("features", "describe")))
    assert (features["transaction.version"], features["group.version"]) == ("2", "1")
    assert re.fullmatch(r"4\.\d-IV\d", features["metadata.version"])

    status = cluster.tool("metadata-quorum", "describe", "--status")
    assert re.search(r"LeaderId:\s+1\s.*MaxFollowerLag:\s+0\s.*CurrentVoters:\s+\[\{\"id\": 1,", status, re.DOTALL)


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


def test_dump_log_reads_the_fillers_of_a_compacted_segment_in_a_later_era(nodes):
    for node_id in (1, 2, 3):
        nodes.new(node_id).settings = SETTINGS | {"log.cleaner.backoff.ms": 100}
    nodes.found()
    cluster, node = nodes.clients(), nodes.all[2]
    compacted = {"cleanup.policy": "compact", "segment.bytes": 1 << 20, "min.cleanable.dirty.ratio": 0}
    topic = cluster.topic(configs=compacted | {"file.delete.delay.ms": 0})
    producer = cluster.producer(CONFLUENT)
    for key in "aabbb":
        producer.send(topic, [Record("small", key=key)])
    # A replica that is copied afresh begins a new era.
    node.stop()
    folder = node.data_dir / f"{topic}-0"
    shutil.rmtree(folder)
    node.start()
    segment = folder / f"{0:020}.e1.log"
    nodes.wait_until_whole()
    for _ in range(2):
        producer.send(topic, [Record("x" * 600_000, key="large")])
    wait_until(lambda: segment.exists() and segment.read_bytes().count(b"small") == 2)
    node.stop()

    dump = kafka_tool("dump-log", "--deep-iteration", "--files", segment)

    batches = re.findall(r"baseOffset: (\d+) lastOffset: (\d+) count: (\d+) .* isvalid: true", dump)
    assert batches[:4] == [("0", "0", "0"), ("1", "1", "1"), ("2", "3", "0"), ("4", "4", "1")]
    assert "invalid" not in dump
