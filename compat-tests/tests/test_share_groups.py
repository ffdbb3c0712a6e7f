"""Share groups with real clients: many workers on one partition, retries, dead letters, and Kafka's own tools."""

import itertools
import json
import re
from contextlib import ExitStack, closing

import confluent_kafka
import pytest

from harness.clients import Record, numbered, unique
from harness.drivers import FRANZ_GO, JAVA
from harness.nodes import klamm, metric
from harness.waiting import wait_for, wait_until
from harness.workers import Workers

DEAD_LETTERS = "dlq.failed"
EXHAUSTED = "Offset delivery count exceeded the threshold."


@pytest.fixture
def owned():
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def volume_bytes(pytestconfig):
    if pytestconfig.option.kafka:
        pytest.skip("Kafka does not sync what it acknowledges")
    return 1 << 30


def queue(cluster, *settings, dead_letter_configs=None):
    """A topic of one partition, and a group with a dead-letter topic."""
    group = unique("group")
    configs = {"errors.deadletterqueue.group.enable": "true"} | (dead_letter_configs or {})
    cluster.admin.create_topic(DEAD_LETTERS, 1, configs)
    settings = [
        "share.auto.offset.reset=earliest",
        f"errors.deadletterqueue.topic.name={DEAD_LETTERS}",
        "errors.deadletterqueue.copy.record.enable=true",
        *settings,
    ]
    klamm("-b", cluster.address, "group", "config", group, *(f"--set={setting}" for setting in settings))
    return cluster.topic(), group


def ask(cluster, *args):
    return json.loads(klamm("-b", cluster.address, *args, "--json").stdout)


def positions(cluster, group, field):
    return [partition[field] for partition in ask(cluster, "group", "describe", group)["partitions"]]


def dead_letters(cluster):
    done = klamm("-b", cluster.address, "consume", DEAD_LETTERS, "--from=start", "--until-end", "--json")
    return [json.loads(line) for line in done.stdout.splitlines()]


def letter_headers(topic, offset, group, deliveries, message):
    fields = ["topic", "partition", "offset", "group", "delivery.count", "message"]
    values = [topic, 0, offset, group, deliveries, message]
    return tuple((f"__dlq.errors.{field}", str(value)) for field, value in zip(fields, values, strict=True))


def test_twenty_workers_share_one_partition_while_they_and_the_brokers_are_killed(three, owned):
    cluster = three.clients()
    topic, group = queue(cluster, "share.delivery.count.limit=10")
    producer, sent, numbers = cluster.producer(FRANZ_GO, {"reconnect.backoff.max.ms": 200}), [], itertools.count()
    crews = [owned(Workers(client, three.addresses(), topic, group, 10)) for client in (JAVA, FRANZ_GO)]
    # What had been accepted at some point, and how far each crew's events had come by then.
    settled = []

    def send():
        verdicts = ["accept"] * 38 + ["reject", "release"]
        sent.extend(producer.send(topic, [Record(f"{verdict}-{next(numbers)}") for verdict in verdicts]))

    def everyone_works():
        """Afterwards no worker has a record from before the last fault, and more are on their way."""
        marks = {crew: len(crew.events) for crew in crews[-2:]}

        def idle():
            send()
            return [
                crew.count - len({it.worker for it in crew.since(mark, "accepted")}) for crew, mark in marks.items()
            ]

        wait_for(idle, [0, 0], poll_seconds=0.1)
        send()
        accepted = {event.offset for crew in crews for event in crew.since(0, "accepted")}
        settled.append((accepted, {crew: len(crew.events) for crew in crews}))

    everyone_works()
    crews[1].close()
    crews = [crews[1], crews[0], owned(Workers(FRANZ_GO, three.addresses(), topic, group, 10))]
    for node in three.all:
        everyone_works()
        node.kill()
        send()
        node.start()
        three.wait_until_whole()
    everyone_works()
    wait_for(lambda: positions(cluster, group, "lag"), [0], poll_seconds=0.1)

    for accepted, marks in settled:
        assert not accepted & {event.offset for crew in crews for event in crew.since(marks.get(crew, 0), "got")}
    assert {event.offset for crew in crews for event in crew.since(0, "got")} == {record.offset for record in sent}
    failing = {record.value for record in sent if not record.value.startswith("accept")}
    assert {letter["value"] for letter in dead_letters(cluster)} == failing


def test_a_failing_record_returns_on_schedule_through_a_failover_and_can_be_redriven(three, owned):
    pauses = [0.3, 4]
    cluster = three.clients()
    topic, group = queue(cluster, "share.delivery.count.limit=3", "klamm.retry.backoff=300ms,4s")
    cluster.write(topic, [Record("accept-0"), Record("release-1", key="k")], FRANZ_GO)
    leader = three.leader(topic)
    crew = owned(Workers(FRANZ_GO, three.addresses(), topic, group, 1))

    def deliveries():
        return [event for event in crew.since(0, "got") if event.offset == 1]

    wait_until(lambda: len(deliveries()) == 2 and positions(cluster, group, "held") == [1])
    assert [metric(f"klamm_share_group_{name}", *three.all) for name in ("lag", "held", "dead")] == [1, 1, 0]
    assert metric('klamm_share_records_total{outcome="released"}', leader) == 2
    leader.kill()
    (letter,) = wait_until(lambda: dead_letters(cluster), poll_seconds=0.2)
    assert [event.delivery for event in deliveries()] == [1, 2, 3]
    for (earlier, later), pause in zip(itertools.pairwise(deliveries()), pauses, strict=True):
        assert later.at - earlier.at > pause * 0.9
    assert (letter["key"], letter["value"]) == ("k", "release-1")
    assert cluster.read(DEAD_LETTERS, 1)[0].headers == letter_headers(topic, 1, group, 3, EXHAUSTED)

    assert ask(cluster, "group", "redrive", group, "--yes")["records"] == 1
    wait_for(lambda: [event.delivery for event in deliveries()][:4], [1, 2, 3, 1])
    assert [event.offset for event in crew.since(0, "got")].count(0) == 1


def test_a_dead_letter_has_its_records_key_and_value_and_says_where_it_is_from(own_cluster, owned):
    topic, group = queue(own_cluster, "share.delivery.count.limit=2")
    records = [Record(f"{it}-1", key=it, headers=(("own", "x"),)) for it in ("reject", "accept", "release")]
    own_cluster.write(topic, records, FRANZ_GO)
    owned(Workers(JAVA, own_cluster.address, topic, group, 1))

    assert sorted((it.key, it.value, it.headers) for it in own_cluster.read(DEAD_LETTERS, 2)) == [
        ("reject", "reject-1", letter_headers(topic, 0, group, 1, "Offset rejected by client.")),
        ("release", "release-1", letter_headers(topic, 2, group, 2, EXHAUSTED)),
    ]


def test_a_power_cut_brings_back_nothing_accepted_and_loses_no_letter(volume_cluster, volume, owned, pytestconfig):
    cluster, broker = volume_cluster, volume_cluster.broker
    # Even such a topic must have synced a letter before its record is finished.
    topic, group = queue(cluster, dead_letter_configs={"klamm.durability": "async"})
    crew, sent = owned(Workers(FRANZ_GO, cluster.address, topic, group, 1)), []

    for _ in range(pytestconfig.option.cuts or 3):
        mark, first = len(crew.events), len(sent)
        records = [Record(f"{'accept' if n % 3 else 'reject'}-{n}") for n in range(first, first + 300)]
        sent += cluster.write(topic, records, FRANZ_GO)
        wait_until(lambda mark=mark, first=first: any(it.offset > first + 20 for it in crew.since(mark, "accepted")))
        volume.cut_power()
        broker.lose_power()
        volume.remount()
        broker.start()
    wait_for(lambda: positions(cluster, group, "lag"), [0], poll_seconds=0.1)

    accepted = set()
    for event in crew.events:
        assert event.offset not in accepted
        if event.kind == "accepted":
            accepted.add(event.offset)
    assert {event.offset for event in crew.since(0, "got")} == {record.offset for record in sent}
    assert {it["value"] for it in dead_letters(cluster)} == {it.value for it in sent if it.value.startswith("reject")}


def test_confluents_share_consumer_gets_each_record_once(cluster, owned):
    topic, group = cluster.topic(2), unique("group")
    klamm("-b", cluster.address, "group", "config", group, "--set=share.auto.offset.reset=earliest")
    sent, got = cluster.write(topic, numbered("record", 6, 2), FRANZ_GO), []
    consumer = owned(confluent_kafka.ShareConsumer({"bootstrap.servers": cluster.address, "group.id": group}))
    consumer.subscribe([topic])

    def poll():
        got.extend(message.value().decode() for message in consumer.poll(0.1))
        return sorted(got)

    wait_for(poll, sorted(record.value for record in sent))
    consumer.commit_sync()
    wait_for(lambda: positions(cluster, group, "lag"), [0, 0], poll_seconds=0.1)


def test_kafkas_tools_consume_describe_reset_and_delete(cluster):
    topic, group = cluster.topic(), unique("group")
    values = [record.value for record in cluster.write(topic, numbered("record", 5), FRANZ_GO)]

    def tool(*args):
        return cluster.tool("share-groups", "--group", group, *args)

    tool("--reset-offsets", "--topic", topic, "--to-offset", 2, "--execute")
    assert (
        cluster.tool("console-share-consumer", "--group", group, "--topic", topic, "--max-messages", 3).split()
        == values[2:]
    )
    assert re.search(rf"{group}\s+Empty", cluster.tool("share-groups", "--list", "--state"))
    assert re.search(rf"{topic}\s+0\s+0\s+\d\s+0\s", tool("--describe", "--verbose"))
    assert re.search(rf"{topic}\s+Successful", tool("--delete-offsets", "--topic", topic))
    assert "successful" in tool("--delete")
