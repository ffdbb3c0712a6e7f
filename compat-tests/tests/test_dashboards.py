"""A real Prometheus scrapes the broker under known traffic, and every dashboard query gives the right value."""

import os
import re
import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import pytest
from confluent_kafka import KafkaException

from harness import ROOT, dashboards
from harness.clients import Record
from harness.drivers import FRANZ_GO
from harness.prometheus import promtool, watching
from harness.waiting import wait_for, wait_until

VALUE = "v" * 10_000
SENDS = 20
HOUR = 3600
OFFSETS_PARTITIONS = 2


@pytest.fixture
def broker_settings():
    return {
        "offsets.topic.num.partitions": OFFSETS_PARTITIONS,
        "klamm.group.problem.delay.ms": 100,
        "log.cleaner.backoff.ms": 100,
    }


@pytest.fixture
def prometheus(own_cluster, tmp_path):
    with watching(own_cluster.broker, tmp_path) as prometheus:
        yield prometheus


@dataclass
class Between:
    low: float
    high: float

    def __eq__(self, value):
        return self.low <= value <= self.high


class AmongOthers(dict):
    """For a panel that also shows what clients do on their own, such as heartbeats."""

    def __eq__(self, lines):
        return all(legend in lines and value == lines[legend] for legend, value in self.items())


def record(written, partition=0, key=None):
    return Record(VALUE, key=key, partition=partition, timestamp=round(written * 1000))


def size(records):
    """Headers add under 2%."""
    return Between(records * len(VALUE), records * len(VALUE) * 1.02)


def cpu_seconds(broker):
    fields = Path(f"/proc/{broker.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def resident_bytes(broker):
    return int(Path(f"/proc/{broker.pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


def connections(broker):
    rows = map(str.split, Path("/proc/net/tcp").read_text().splitlines())
    return sum(row[1].endswith(f":{broker.port:04X}") and row[3] == "01" for row in rows)


def bucket_of(prometheus, buckets, quantile, start, end):
    """The bounds of the bucket that holds a quantile of what was observed between two scrapes."""
    before, after = ({float(labels["le"]): n for labels, n in prometheus.query(buckets, at)} for at in (start, end))
    counts = {bound: after[bound] - before[bound] for bound in after}
    high = min(bound for bound, count in counts.items() if count >= quantile * max(counts.values()))
    return Between(max((bound for bound in counts if bound < high), default=0), high)


def test_every_query_gives_the_right_value(own_cluster, prometheus):
    admin, broker, node = own_cluster.admin, own_cluster.broker, prometheus.target
    producer = own_cluster.producer(FRANZ_GO, {"compression.type": "none"})
    written = int(time.time()) - HOUR

    def fail_to_delete_a_group():
        with pytest.raises(KafkaException, match="GROUP_ID_NOT_FOUND"):
            admin.delete_group("missing")

    def scrape():
        """Its time, with the broker's CPU time before it and after."""
        return cpu_seconds(broker), prometheus.next_scrape(), cpu_seconds(broker)

    # A rate counts from a series' first sample, so each series is made before the measured traffic.
    admin.create_topic("orders", 2, {})
    admin.create_topic("prices", 1, {"cleanup.policy": "compact", "segment.ms": 60_000})
    for topic in ("left", "right"):
        admin.create_topic(topic, 1, {})
        own_cluster.consumer(FRANZ_GO, topic, "split")
    for group in ("live", "idle"):
        for partition in range(2):
            admin.commit(group, "orders", partition, 0)
    producer.send("orders", [record(written)])
    fail_to_delete_a_group()
    wait_until(lambda: prometheus.query("klamm_group_problem"))
    cpu_before_start, start, cpu_after_start = scrape()

    for n in range(1, SENDS + 1):
        producer.send("orders", [record(written + n, partition=n % 2)])
    for _ in range(10):
        producer.send("prices", [record(written, key="same")])
    producer.send("prices", [record(written + HOUR, key="rolls the segment")])
    for _ in range(3):
        fail_to_delete_a_group()
    admin.commit("idle", "orders", 0, 4)
    admin.commit("idle", "orders", 1, 7)
    own_cluster.consumer(FRANZ_GO, "orders", "live")
    wait_for(lambda: admin.committed("live"), {0: 11, 1: 10})

    def wrong_panels():
        cpu_before_end, end, cpu_after_end = scrape()
        seconds, disk = end - start, shutil.disk_usage(broker.data_dir)

        def rate(count):
            low, high = (count.low, count.high) if isinstance(count, Between) else (count, count)
            return Between(low / seconds * 0.995, high / seconds * 1.005)

        def quantiles(buckets):
            return {name: bucket_of(prometheus, buckets, q, start, end) for name, q in (("median", 0.5), ("p99", 0.99))}

        quiet = {"left": 0, "right": 0, "__consumer_offsets": 0}
        # Offset 4 of partition 0 was the eighth send. The broker reads its clock within the scrape's second.
        idle_age = Between(end - written - 8 - 0.1, end - written - 8 + 1.1)
        stats = {
            "Nodes up": 1,
            "Topics": 5,
            "Partitions": 5 + OFFSETS_PARTITIONS,
            "Offline partitions": 0,
            "Full disks": 0,
            "Disk used": pytest.approx(1 - disk.free / disk.total, abs=0.01),
            "Groups": 3,
            "Unread records": 10,
            "Oldest unread record": idle_age,
            "Problems": 1,
        }
        expected = {title: {title: value} for title, value in stats.items()} | {
            "Records in": quiet | {"orders": rate(SENDS), "prices": rate(11)},
            "Bytes in": quiet | {"orders": rate(size(SENDS)), "prices": rate(size(11))},
            "Bytes out": quiet | {"orders": rate(size(SENDS + 1)), "prices": 0},
            "Produce latency": quantiles('klamm_request_duration_seconds_bucket{api="Produce"}'),
            "Sync latency": quantiles("klamm_journal_sync_duration_seconds_bucket"),
            "Requests": AmongOthers({"Produce": rate(SENDS + 11), "DeleteGroups": rate(3)}),
            "Errors": AmongOthers({"DeleteGroups GROUP_ID_NOT_FOUND": rate(3)}),
            "Connections": {node: connections(broker)},
            "Disk free": {node: pytest.approx(disk.free, abs=disk.total / 100)},
            "Largest topics": quiet
            | {"orders": size(SENDS + 1), "prices": size(2), "__consumer_offsets": Between(1, 20_000)},
            "Compaction": {node: rate(size(9))},
            "CPU": {node: rate(Between(cpu_before_end - cpu_after_start, cpu_after_end - cpu_before_start))},
            "Memory": {
                f"{node} resident": pytest.approx(resident_bytes(broker), rel=0.1),
                # It holds at least the newest commits, and no page is less than half full.
                f"{node} records": Between(1, 2 * size(SENDS + 12).high + 100_000),
            },
            "Lag in seconds": {"live orders": 0, "idle orders": idle_age},
            "Lag in records": {"live orders": 0, "idle orders": 10},
            "Records consumed": {"live orders": rate(SENDS + 1), "idle orders": rate(11)},
            "Partitions furthest behind": {"idle orders-0": 7, "idle orders-1": 3},
            "Members": {"live": 1, "idle": 0, "split": 2},
            "Rebalances": {"all groups": rate(60)},
            "Problems by group": {"split subscriptions_differ": 1},
        }
        # Keeps a record in memory, however long the checks take.
        admin.commit("idle", "orders", 0, 4)
        shown = dashboards.panels(prometheus, start, end, ["overview", "consumers"])
        assert shown.keys() == expected.keys()
        return {title: (shown[title], lines) for title, lines in expected.items() if not lines.__eq__(shown[title])}

    # Compaction takes its time, and connections and memory may change between a scrape and our own look.
    wait_for(wrong_panels, {})
    assert dashboards.choices(prometheus) == {
        "klamm-overview job": {"klamm"},
        "klamm-replication job": {"klamm"},
        "klamm-consumers job": {"klamm"},
        "klamm-consumers group": {"live", "idle", "split"},
    }


def test_kafka_exporters_series_and_lag_in_seconds(own_cluster, prometheus):
    admin, written = own_cluster.admin, int(time.time()) - HOUR
    admin.create_topic("orders", 2, {})
    own_cluster.write("orders", [record(written + 100 * n) for n in range(10)], FRANZ_GO, {"compression.type": "zstd"})
    admin.delete_records("orders", 2)
    # The first lies before the log's start, and the last past its end.
    commits = {"trimmed": 0, 'odd "name"\\\n': 5, "ahead": 99}
    for group, offset in commits.items():
        admin.commit(group, "orders", 0, offset)
        admin.commit(group, "orders", 1, 0)
    # The records are on disk alone from here on.
    own_cluster.restart()
    wait_until(lambda: len(prometheus.query("kafka_consumergroup_members", prometheus.next_scrape())) == 3)
    at = prometheus.next_scrape()

    def values(selector, *names):
        return {tuple(labels[name] for name in names): value for labels, value in prometheus.query(selector, at)}

    assert values("kafka_brokers") == {(): 1}
    assert values("kafka_broker_info", "id", "address") == {("1", own_cluster.address): 1}
    assert values('kafka_topic_partitions{topic="orders"}') == {(): 2}
    assert values('{__name__=~"kafka_topic_partition_.+", topic="orders", partition="0"}', "__name__") == {
        ("kafka_topic_partition_current_offset",): 10,
        ("kafka_topic_partition_oldest_offset",): 2,
        ("kafka_topic_partition_leader",): 1,
        ("kafka_topic_partition_leader_is_preferred",): 1,
        ("kafka_topic_partition_replicas",): 1,
        ("kafka_topic_partition_in_sync_replica",): 1,
        ("kafka_topic_partition_under_replicated_partition",): 0,
    }
    for name, wanted in {"current_offset": (0, 5, 99), "lag": (8, 5, 0)}.items():
        by_group = {(group,): value for group, value in zip(commits, wanted, strict=True)}
        assert values(f'kafka_consumergroup_{name}{{topic="orders", partition="0"}}', "consumergroup") == by_group
        assert values(f'kafka_consumergroup_{name}_sum{{topic="orders"}}', "consumergroup") == by_group
    ages = (pytest.approx(at - written - 200, abs=2), pytest.approx(at - written - 500, abs=2), 0)
    by_group = {(group,): age for group, age in zip(commits, ages, strict=True)}
    assert values('klamm_group_lag_seconds{partition="0"}', "group") == by_group


def test_promtool_passes_the_metrics_and_the_docs_list_them(own_cluster, prometheus):
    # Requests and errors have no series before the first.
    own_cluster.admin.commit("billing", own_cluster.topic(), 0, 0)
    with pytest.raises(KafkaException):
        own_cluster.admin.delete_group("missing")
    exposition = prometheus.exposition()

    promtool("check", "metrics", stdin=exposition)
    documented = re.findall(
        r"^\| `(\w+)` \| (counter|gauge|histogram|untyped) \|",
        (ROOT.parent / "docs/metrics.md").read_text(),
        re.MULTILINE,
    )
    assert sorted(documented) == sorted(re.findall(r"^# TYPE (\w+) (\w+)$", exposition, re.MULTILINE))
