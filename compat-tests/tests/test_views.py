"""Every client reads just the matching records from a view. Kafka has no views."""

import json
import os
import random
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest

from harness.brokers import HOST
from harness.clients import Record, unique
from harness.cluster import Cluster, close_all
from harness.drivers import CLIENTS, CODECS, FRANZ_GO, JAVA, ClientError
from harness.nodes import klamm
from harness.waiting import wait_for, wait_until
from harness.workers import Workers

TAGS = ("paid", "new", "refunded", "shipped")
MATCHING = {("tag", "paid"), ("tag", "refunded")}
EAGER = {"reconnect.backoff.max.ms": 200, "metadata.max.age.ms": 500}
MEGABYTE = 1_000_000


@pytest.fixture(autouse=True)
def only_klamm(pytestconfig):
    if pytestconfig.option.kafka:
        pytest.skip("Kafka has no views")


def view_of(cluster, source, *options):
    view = unique("view")
    klamm("-b", cluster.address, "topic", "create", view, "--view-of", source, "--tags", "paid || refunded", *options)
    return view


def tagged(prefix, count, partitions=1, padding=""):
    return [
        Record(f"{prefix}-{n}{padding}", f"key-{n}", (("tag", TAGS[n // partitions % 4]), ("n", "v")), n % partitions)
        for n in range(count)
    ]


def matches(committed):
    """What a view holds of these records."""
    ends, view = {}, []
    for record in sorted(committed, key=lambda record: (record.partition, record.offset)):
        if MATCHING & set(record.headers):
            ends[record.partition] = offset = ends.get(record.partition, -1) + 1
            headers = (*record.headers, ("klamm.source.offset", str(record.offset)))
            view.append(replace(record, offset=offset, headers=headers))
    return view


def assert_read_by(cluster, clients, view, wanted):
    """Each group also commits the very end, so none is left with a lag. Returns what franz-go got."""
    groups = {client: unique("group") for client in clients}
    consumers = {client: cluster.consumer(client, view, group) for client, group in groups.items()}
    for client, consumer in consumers.items():
        assert consumer.wait_for_records(len(wanted)) == wanted, client
    close_all(consumers.values())
    ends = {record.partition: record.offset + 1 for record in wanted}
    for client, group in groups.items():
        assert cluster.admin.committed(group) == ends, client
    return consumers[FRANZ_GO].records


def lag(broker):
    """Of the views that this node fills; None while there is no series."""
    with urlopen(f"http://{HOST}:{broker.port + 1}/metrics") as page:
        series = [line for line in page.read().decode().splitlines() if line.startswith("klamm_view_lag{")]
    return sum(int(line.split()[-1]) for line in series) if series else None


def transact(producer, source, name, partitions, padding=""):
    """Aborts one transaction and commits the next."""
    for commit in (False, True):
        producer.begin()
        sent = producer.send(source, tagged(f"{name}-{commit}", 8 * partitions, partitions, padding))
        producer.end(commit=commit)
    return sent


@pytest.mark.parametrize("codec", ["none", *CODECS])
def test_a_view_has_the_committed_matches_in_their_codec(cluster, codec):
    source, padding = cluster.topic(2), " klamm" * 100
    producer = cluster.producer(JAVA, {"compression.type": codec, "transactional.id": unique("id")})
    committed = transact(producer, source, "before", 2, padding)
    view = view_of(cluster, source)
    committed += transact(producer, source, "after", 2, padding)
    producer.begin()
    producer.send(source, tagged("open", 8, 2))

    clients = [client for client in CLIENTS if codec in ("none", *client.codecs)]
    assert {record.codec for record in assert_read_by(cluster, clients, view, matches(committed))} == {codec}
    producer.end(commit=False)


def test_a_views_own_codec_serves_clients_that_lack_the_sources(cluster):
    source = cluster.topic()
    sent = cluster.write(source, tagged("record", 8, padding=" klamm" * 100), JAVA, {"compression.type": "zstd"})
    view = view_of(cluster, source, "--set", "compression.type=gzip")
    assert_read_by(cluster, CLIENTS, view, matches(sent))
    with pytest.raises(ClientError, match="is a view"):
        cluster.write(view, tagged("refused", 1))


def test_a_share_group_works_through_a_view(cluster):
    source, group = cluster.topic(), unique("group")
    cluster.write(source, tagged("accept", 8))
    view = view_of(cluster, source)
    klamm("-b", cluster.address, "group", "config", group, "--set=share.auto.offset.reset=earliest")
    with closing(Workers(FRANZ_GO, cluster.address, view, group, 2)) as workers:
        wait_for(lambda: sorted(event.offset for event in workers.since(0, "accepted")), [0, 1, 2, 3])


def test_a_view_that_retention_has_emptied_repeats_nothing(own_cluster):
    own_cluster.broker.settings = {"log.retention.check.interval.ms": 100}
    own_cluster.restart()
    source, old = own_cluster.topic(), time.time_ns() // 1_000_000 - 3_600_000
    sent = own_cluster.write(source, [replace(record, timestamp=old) for record in tagged("old", 8)])
    view = view_of(own_cluster, source, "--set", "retention.ms=600000")
    wait_for(lambda: own_cluster.admin.bounds(view), (4, 4))
    own_cluster.restart(kill=True)
    sent += own_cluster.write(source, tagged("new", 8))
    assert own_cluster.read(view, 4) == matches(sent)[4:]


def test_kills_in_the_middle_of_filling_lose_and_repeat_nothing(own_cluster):
    source = own_cluster.topic(2)
    producer = own_cluster.producer(JAVA, EAGER | {"transactional.id": unique("id")})
    committed = []
    for number in range(8):
        committed += transact(producer, source, f"round-{number}", 2)
        write_unmatched(own_cluster, source, 8)
    view = view_of(own_cluster, source)
    for _ in range(5):
        print("killed at a lag of", wait_until(lambda: lag(own_cluster.broker), lambda it: it is not None, 0.001))
        own_cluster.restart(kill=True)

    # And while it follows a producer.
    with ThreadPoolExecutor(1) as pool:
        for number in range(3):
            sending = pool.map(lambda n, kill=number: transact(producer, source, f"live-{kill}-{n}", 2), range(10))
            for _ in range(random.randrange(1, 5)):
                committed += next(sending)
            own_cluster.restart(kill=True)
            committed += [record for sent in sending for record in sent]
    assert_read_by(own_cluster, CLIENTS, view, matches(committed))


def write_unmatched(cluster, source, megabytes):
    """In records of 1,000 bytes."""
    command = [os.environ["KLAMM"], "-b", cluster.address, "produce", source, "--tag", "new"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as producer:
        for _ in range(megabytes):
            producer.stdin.write((b"x" * 1000 + b"\n") * 1000)
    assert producer.returncode == 0


def bytes_read(broker):
    return int(Path(f"/proc/{broker.pid}/io").read_text().split()[1])


def test_a_long_stretch_without_a_match_stops_no_client_and_is_read_once(own_cluster, pytestconfig):
    source, megabytes = own_cluster.topic(), pytestconfig.option.unmatched_mb
    sent = own_cluster.write(source, tagged("before", 4))
    write_unmatched(own_cluster, source, megabytes)
    # So that all of it has to come from the disk.
    own_cluster.restart()
    view = view_of(own_cluster, source)
    wait_for(lambda: lag(own_cluster.broker), 0)
    assert bytes_read(own_cluster.broker) > megabytes * MEGABYTE

    own_cluster.restart(kill=True)
    read_by_recovery = bytes_read(own_cluster.broker)
    sent += own_cluster.write(source, tagged("after", 4))
    assert_read_by(own_cluster, CLIENTS, view, matches(sent))
    assert bytes_read(own_cluster.broker) - read_by_recovery < 8 * MEGABYTE


def test_failovers_of_the_source_and_of_the_view_lose_and_repeat_nothing(three, drivers):
    cluster = three.clients()
    source = cluster.topic(3)
    view = view_of(cluster, source)
    producer = cluster.producer(JAVA, EAGER | {"transactional.id": unique("id")})
    committed = transact(producer, source, "first", 3)
    described = [json.loads(three.command("topic", "describe", name, "--json").stdout) for name in (source, view)]
    assert all({partition["leader"] for partition in it["partitions"]} == {1, 2, 3} for it in described)

    with ThreadPoolExecutor(1) as pool:
        for node in three.all:
            sending = pool.map(lambda n, dead=node.id: transact(producer, source, f"{dead}-{n}", 3), range(8))
            for _ in range(random.randrange(1, 4)):
                committed += next(sending)
            node.kill()
            committed += [record for sent in sending for record in sent]
            node.start()
            three.wait_until_whole()

    # Some drivers take only one address.
    with closing(Cluster(three.all[0].address, drivers)) as readers:
        assert_read_by(readers, CLIENTS, view, matches(committed))
    wait_for(lambda: sum(lag(node) or 0 for node in three.all), 0)
