"""docs/migrating.md, run as written: from Kafka to the broker under test, and back."""

import os
import re
import subprocess
from collections import defaultdict
from contextlib import closing
from dataclasses import replace

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigSource

from harness import ROOT
from harness.applications import ENVIRONMENT, Application
from harness.brokers import Kafka, Klamm
from harness.clients import Record, by_partition, numbered, unique
from harness.cluster import DEFAULTS, QUICK, OwnCluster
from harness.drivers import FRANZ_GO
from harness.scan import scan
from harness.waiting import DEADLINE_SECONDS, wait_for, wait_until

pytestmark = pytest.mark.skipif(not os.environ.get("KLAMM"), reason="needs the klamm binary in $KLAMM")

PARTITIONS = 3
ORDERS_SETTINGS = {"retention.ms": "2592000000", "max.message.bytes": "2000000", "compression.type": "lz4"}
CUSTOMERS_SETTINGS = {"cleanup.policy": "compact", "min.compaction.lag.ms": "3600000"}
COMMITTED = QUICK | {"isolation.level": "read_committed"}

NAME, COPY, COMPARE, SHOW_GROUP, CLEAN_UP, SET_BY_HAND, SWAP, DELETE_STALE = re.findall(
    r"^```sh\n(.*?)^```", (ROOT.parent / "docs/migrating.md").read_text(), re.DOTALL | re.MULTILINE
)


class Terminal:
    """Runs the page's commands with its variables set."""

    def __init__(self, directory, kafka, klamm):
        self.variables = NAME.replace("kafka.example.com:9092", kafka).replace("klamm.example.com:9092", klamm)
        (directory / "klamm").symlink_to(os.environ["KLAMM"])
        script = directory / "connect-mirror-maker.sh"
        script.write_text(f'#!/bin/sh\nexec "{ROOT}/kafka" connect-mirror-maker "$@"\n')
        script.chmod(0o755)
        self._options = {"cwd": directory, "env": ENVIRONMENT | {"PATH": f"{directory}:{os.environ['PATH']}"}}

    def start(self, commands):
        """The last command takes the shell's place, so that a kill reaches it."""
        *first, last = commands.splitlines()
        return Application(*self._bash("\n".join([*first, f"exec {last}"])), **self._options)

    def attempt(self, commands):
        command = self._bash(commands)
        return subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS, **self._options)

    def run(self, commands):
        done = self.attempt(commands)
        assert done.returncode == 0, done.stderr

    def _bash(self, commands):
        return ["bash", "-euc", self.variables + commands]


@pytest.fixture
def kafka(tmp_path, drivers):
    with closing(Kafka(tmp_path / "kafka", DEFAULTS)) as broker:
        broker.start()
        with closing(OwnCluster(broker, drivers)) as cluster:
            yield cluster


def contents(records):
    return [replace(record, offset=None) for record in by_partition(records)]


def own_settings(cluster, topic):
    entries = cluster.admin.configs(topic).items()
    return {key: entry.value for key, entry in entries if entry.source == ConfigSource.DYNAMIC_TOPIC_CONFIG.value}


def shows_no_lag(outcome):
    lags = re.findall(r"^orders +\d+ +\d+ +\d+ +(\d+)", outcome.stdout, re.MULTILINE)
    return lags == ["0"] * PARTITIONS


class Shop:
    """The applications. `billing` reads every order, and `audit` stays behind."""

    def __init__(self):
        self.sent = defaultdict(list)
        self._billed = []

    def start(self, cluster):
        self._cluster = cluster
        self._producer = cluster.producer(FRANZ_GO, {"transactional.id": "shop"})
        self._billing = cluster.consumer(FRANZ_GO, "orders", "billing", COMMITTED)

    def sell(self):
        """Markers and aborted records make the offsets differ between the clusters."""
        for commit in (False, True):
            name = unique("sale")
            orders = numbered(name, 2 * PARTITIONS, PARTITIONS)
            customers = [Record(name, key=name), Record(None, key=f"deleted-{name}")]
            self._producer.begin()
            for topic, records in {"orders": orders, "customers": customers}.items():
                self.sent[topic] += self._producer.send(topic, records) * commit
            self._producer.end(commit=commit)

    def stop(self):
        self._producer.close()
        self._billing.wait_for_records(len(self.sent["orders"]) - len(self._billed))
        self._billing.close()
        self._billed += self._billing.records
        assert contents(self._billed) == contents(self.sent["orders"])


def move(terminal, shop, old, new, segment_ms):
    shop.start(old)
    for _ in range(10):
        shop.sell()

    with closing(terminal.start(COPY)) as mirror_maker:

        def partitions_created():
            mirror_maker.assert_running()
            return new.admin.partition_count("orders")

        def sell_and_see_partitions():
            shop.sell()
            return len({record.partition for record in scan(new.address, "orders", PARTITIONS)})

        wait_for(partitions_created, PARTITIONS)
        new.admin.wait_for_partitions("orders", PARTITIONS)
        wait_for(sell_and_see_partitions, PARTITIONS)
        shop.sell()
        unread = shop.sent["orders"][-2 * PARTITIONS :]
        for record in unread[:PARTITIONS]:
            old.admin.commit("audit", "orders", record.partition, record.offset)
        old.admin.alter_config("orders", AlterConfigOpType.SET, "segment.ms", segment_ms)
        shop.sell()
        shop.stop()

        matches = f"orders: {PARTITIONS} partitions match\ncustomers: 1 partitions match\n"
        wait_until(lambda: terminal.attempt(COMPARE), lambda outcome: outcome.stdout == matches)
        wait_until(lambda: terminal.attempt(SHOW_GROUP), shows_no_lag)
        wait_for(lambda: len(new.admin.committed("audit")), PARTITIONS)
        wait_for(lambda: own_settings(new, "orders"), ORDERS_SETTINGS | {"segment.ms": segment_ms})
        mirror_maker.kill()

    assert own_settings(new, "customers") == CUSTOMERS_SETTINGS
    terminal.run(CLEAN_UP)
    terminal.run(SET_BY_HAND)
    for cluster in (old, new):
        wait_for(lambda c=cluster: [name for name in c.admin.topics() if name.endswith(".internal")], [])

    assert contents(scan(new.address, "customers")) == contents(shop.sent["customers"])
    orders = scan(new.address, "orders", PARTITIONS)
    assert contents(orders) == contents(shop.sent["orders"])
    audited = new.admin.committed("audit")
    assert set(contents(unread)) <= set(contents([r for r in orders if r.offset >= audited[r.partition]]))


def test_topics_settings_and_offsets_move_from_kafka_and_back(kafka, own_cluster, tmp_path):
    terminal, shop = Terminal(tmp_path, kafka.address, own_cluster.address), Shop()
    kafka.admin.create_topic("orders", PARTITIONS, ORDERS_SETTINGS | {"compression.lz4.level": 3})
    kafka.admin.create_topic("customers", 1, CUSTOMERS_SETTINGS | {"message.timestamp.type": "LogAppendTime"})

    move(terminal, shop, kafka, own_cluster, segment_ms="3600000")

    if isinstance(own_cluster.broker, Klamm):
        own_cluster.admin.alter_config("orders", AlterConfigOpType.SET, "klamm.durability", "async")
    terminal.variables += SWAP
    terminal.run(DELETE_STALE)
    wait_for(lambda: kafka.admin.topics() & set(shop.sent), set())
    move(terminal, shop, own_cluster, kafka, segment_ms="7200000")

    shop.start(kafka)
    shop.sell()
    shop.stop()
