"""Each alert fires under its real fault, and clears when that is mended."""

import os
import re
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager

import pytest
from confluent_kafka import Producer

from harness.brokers import HOST
from harness.clients import Record, numbered
from harness.drivers import FRANZ_GO
from harness.groups import Group
from harness.prometheus import CLUSTER_ALERTS, CONFIG, RULES, WINDOW, promtool, watching
from harness.waiting import wait_for, wait_until

CONNECTIONS_MAX = 100
MIB = 1 << 20


@pytest.fixture
def broker_settings():
    return {"max.connections": CONNECTIONS_MAX, "klamm.group.problem.delay.ms": 100, "log.cleaner.backoff.ms": 100}


# A fault lasts as long as its context. It yields what keeps it going, and a word that each alert's summary must have.


@contextmanager
def stopped_broker(cluster):
    cluster.broker.stop()
    yield None, HOST
    cluster.broker.start()


@contextmanager
def full_disk(cluster):
    def refuses():
        errors = []
        producer.produce(topic, b"record", on_delivery=lambda error, _: errors.append(error))
        producer.flush()
        return errors[0] is not None

    topic = cluster.topic()
    producer = Producer({"bootstrap.servers": cluster.address, "retries": 0})
    filler = cluster.broker.data_dir.parent / "filler"
    filler.write_bytes(bytes(shutil.disk_usage(filler.parent).free - 3 * MIB))
    wait_until(refuses)
    yield None, HOST
    filler.unlink()
    wait_for(refuses, False)


@contextmanager
def flipped_byte(cluster):
    topic = cluster.topic(configs={"cleanup.policy": "compact", "segment.ms": 1000})
    cluster.write(topic, [Record("old", key="key", timestamp=1)], FRANZ_GO)
    cluster.broker.stop()
    (segment,) = (cluster.broker.data_dir / f"{topic}-0").glob("*.log")
    segment.write_bytes(segment.read_bytes().replace(b"old", b"odd"))
    cluster.broker.start()
    cluster.admin.reconnect()
    # This rolls the segment, which compaction then reads.
    cluster.write(topic, [Record("new", key="key")], FRANZ_GO)
    yield None, f"{topic}-0|Compaction"
    cluster.admin.delete_topic(topic)


@contextmanager
def leaked_connections(cluster):
    with ExitStack() as leaked:
        for _ in range(CONNECTIONS_MAX * 85 // 100):
            leaked.enter_context(socket.create_connection((HOST, cluster.broker.port)))
        yield None, HOST


@contextmanager
def nobody_reads(cluster):
    topic = cluster.topic(configs={"retention.ms": -1})
    cluster.admin.commit("billing", topic, 0, 0)
    producer = cluster.producer(FRANZ_GO)
    producer.send(topic, [Record("old", timestamp=1)])
    yield lambda: producer.send(topic, numbered("record", 1)), "billing"
    cluster.consumer(FRANZ_GO, topic, "billing")


@contextmanager
def different_subscriptions(cluster):
    _, stranger = (cluster.consumer(FRANZ_GO, cluster.topic(), "shared") for _ in range(2))
    yield None, "shared.*subscriptions_differ"
    stranger.close()


@contextmanager
def crash_loop(cluster):
    def restart():
        group.resize(1)
        group.settle(1)
        group.resize(0)

    group = Group(cluster, cluster.topic(), [FRANZ_GO])
    yield restart, HOST


FAULTS = {
    stopped_broker: {"KlammDown"},
    full_disk: {"KlammDiskLow", "KlammDiskFull"},
    flipped_byte: {"KlammPartitionOffline", "KlammCompactionFailing"},
    leaked_connections: {"KlammConnectionsNearLimit"},
    nobody_reads: {"KlammGroupBehind", "KlammGroupAbandoned"},
    different_subscriptions: {"KlammGroupProblem"},
    crash_loop: {"KlammFrequentRebalances"},
}


@pytest.fixture
def tmp_path(tmp_path, fault):
    """The broker's directory, which `full_disk` needs on a small file system."""
    if fault is not full_disk:
        yield tmp_path
        return
    sudo = ["sudo", "--non-interactive"] if os.geteuid() else []
    subprocess.run([*sudo, "mount", "--types=tmpfs", "--options=size=64m", "tmpfs", tmp_path], check=True)
    yield tmp_path
    subprocess.run([*sudo, "umount", tmp_path], check=True)


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.__name__)
def test_an_alert_fires_under_its_fault_and_clears(own_cluster, tmp_path_factory, fault):
    alerts = FAULTS[fault]
    with watching(own_cluster.broker, tmp_path_factory.mktemp("prometheus")) as prometheus:
        with fault(own_cluster) as (sustain, subject):

            def firing():
                if sustain:
                    sustain()
                return prometheus.firing()

            fired = wait_until(firing, lambda fired: fired.keys() >= alerts)
        for alert in alerts:
            assert re.search(subject, fired[alert]["summary"])
            assert fired[alert]["description"]

        # A failed scrape would clear an alert too. The machine's own disk may be low.
        names = "|".join(alerts)
        wait_until(
            lambda: prometheus.query(f'min_over_time(up[{WINDOW}]) == 1 unless on () ALERTS{{alertname=~"{names}"}}')
        )


def test_every_rule_is_valid_and_has_a_fault(tmp_path_factory):
    directory = tmp_path_factory.mktemp("config")
    shutil.copy(RULES, directory)
    promtool("check", "config", "--lint-fatal", shutil.copy(CONFIG, directory))
    assert set(re.findall(r"- alert: (\w+)", RULES.read_text())) == CLUSTER_ALERTS.union(*FAULTS.values())
