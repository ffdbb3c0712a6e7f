"""`klamm group` over real clients: each finding of `describe`, healthy groups, and `reset`."""

import json
import os
import shlex
import subprocess
import threading
import time
from contextlib import closing, contextmanager
from urllib.request import urlopen

import confluent_kafka as ck
import pytest

from harness.clients import Record, numbered, unique
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA
from harness.groups import CONSUMER_PROTOCOL, Group
from harness.waiting import DEADLINE_SECONDS, wait_for, wait_until

pytestmark = pytest.mark.skipif(not os.environ.get("KLAMM"), reason="needs the klamm binary in $KLAMM")

HOUR_MS = 3_600_000
SHORT = "--window=1s"


@pytest.fixture
def broker_settings():
    return {"klamm.group.problem.delay.ms": 1000}


def run(*args):
    command = [os.environ["KLAMM"], *map(str, args)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=DEADLINE_SECONDS)


def klamm(cluster, *args):
    return run("--brokers", cluster.address, "group", *args)


def result(cluster, *args):
    outcome = klamm(cluster, *args, "--json")
    assert outcome.returncode == 0, outcome.stderr
    return json.loads(outcome.stdout)


def findings(cluster, group, *options):
    return {finding["kind"]: finding for finding in result(cluster, "describe", group, *options)["findings"]}


def only_finding(cluster, group, kind):
    return wait_until(lambda: findings(cluster, group, SHORT), lambda found: list(found) == [kind])[kind]


def write(cluster, topic, count, partition=0, age_ms=0):
    timestamp = int(time.time() * 1000) - age_ms
    records = [Record("x" * 100, partition=partition, timestamp=timestamp)] * count
    cluster.write(topic, records, CONFLUENT)
    return timestamp


def group_at(cluster, topic, *offsets):
    group = unique("group")
    for partition, offset in enumerate(offsets):
        cluster.admin.commit(group, topic, partition, offset)
    return group


@contextmanager
def repeating(step, seconds):
    """Runs `step` in the background at this pace."""
    done = threading.Event()

    def loop():
        while not done.wait(seconds):
            step()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def traffic(cluster, topic, count, seconds, partitions=1):
    producer = cluster.producer(CONFLUENT)
    return repeating(lambda: producer.send(topic, numbered("live", count, partitions)), seconds)


@contextmanager
def plodder(cluster, topic, group, paused=()):
    """A member that reads and commits at most 20 records a second, and never those of the `paused` partitions."""

    def on_assign(consumer, partitions):
        consumer.assign(partitions)
        consumer.pause([ck.TopicPartition(topic, partition) for partition in paused])

    def step():
        if (message := consumer.poll(0)) is not None and not message.error():
            consumer.commit(message)

    settings = {"client.id": "plodder", "enable.auto.commit": False, "heartbeat.interval.ms": 200}
    with closing(ck.Consumer({"bootstrap.servers": cluster.address, "group.id": group, **settings})) as consumer:
        consumer.subscribe([topic], on_assign=on_assign)
        with repeating(step, 0.05):
            yield


def test_a_healthy_group_shows_its_members_and_no_finding(cluster):
    topic = cluster.topic(4)
    group = Group(cluster, topic, [JAVA, CONFLUENT])
    names = ["pod-0", "pod-1"]
    for name in names:
        group.add({"group.instance.id": name, "client.id": name})
    shares = group.settle(4)

    # Bursts, and commits every five seconds, while each member restarts in turn.
    with traffic(cluster, topic, 200, 1, partitions=4):
        wait_until(lambda: all(member.records for member in group.members))
        for name in names:
            assert findings(cluster, group.name) == {}
            group.remove(group.members[0])
            assert findings(cluster, group.name) == {}
            member = group.add({"group.instance.id": name, "client.id": name})
            assert findings(cluster, group.name) == {}
            member.wait_for_records(1)

    described = wait_until(lambda: result(cluster, "describe", group.name), lambda group: group["lag"] == 0)
    assert (described["state"], described["lag_seconds"], described["findings"]) == ("Stable", 0, [])
    shown = {m["client_id"]: (m["host"], {p["partition"] for p in m["partitions"]}) for m in described["members"]}
    assert shown == {name: ("127.0.0.1", share) for name, share in zip(names, shares, strict=True)}
    assert "No findings." in klamm(cluster, "describe", group.name).stdout


def test_a_static_member_that_is_down_for_a_restart_is_not_stuck(cluster):
    topic = cluster.topic()
    group = Group(cluster, topic, [CONFLUENT], {"group.instance.id": "pod"})
    cluster.admin.commit(group.name, topic, 0, 0)
    group.add()
    group.settle(1)
    group.resize(0)
    write(cluster, topic, 5, age_ms=60_000)
    described = result(cluster, "describe", group.name, SHORT)
    assert (len(described["members"]), described["lag"], described["findings"]) == (1, 5, [])


def test_records_arrive_and_there_is_no_member(cluster):
    topic = cluster.topic()
    group = Group(cluster, topic, [FRANZ_GO])
    write(cluster, topic, 3)
    group.add().wait_for_records(3)
    group.resize(0)
    assert findings(cluster, group.name) == {}

    write(cluster, topic, 1, age_ms=HOUR_MS)
    write(cluster, topic, 4)
    assert only_finding(cluster, group.name, "no_members")["lag"] == 5
    assert result(cluster, "describe", group.name, "--window=0s")["lag_seconds"] >= 3600
    assert "no member to read them" in klamm(cluster, "describe", group.name, SHORT).stdout


def test_members_outnumber_partitions(cluster):
    topic, group = cluster.topic(), unique("group")
    for _ in range(2):
        cluster.consumer(CONFLUENT, topic, group)
    wait_for(lambda: klamm(cluster, "describe", group).returncode, 0)
    wait_until(lambda: any(m["partitions"] for m in result(cluster, "describe", group)["members"]))
    finding = only_finding(cluster, group, "idle_members")
    assert (finding["members"], finding["partitions"]) == (2, 1)


def test_a_slow_group_falls_behind_and_then_catches_up(cluster):
    topic = cluster.topic()
    write(cluster, topic, 5000)
    group = group_at(cluster, topic, 0)
    with plodder(cluster, topic, group):
        with traffic(cluster, topic, 100, 0.05):
            finding = only_finding(cluster, group, "falling_behind")
            assert finding["produced_per_second"] > finding["consumed_per_second"] > 0
        finding = only_finding(cluster, group, "catching_up")
        assert finding["lag"] > 0
        assert finding["seconds"] > 0


def test_one_partition_is_stuck_while_its_owner_lives(cluster):
    topic = cluster.topic(2)
    write(cluster, topic, 10, partition=1)
    group = group_at(cluster, topic, 0, 4)
    with plodder(cluster, topic, group, paused=[1]), traffic(cluster, topic, 1, 0.3):
        finding = only_finding(cluster, group, "stuck")
    assert (finding["partitions"], finding["offset"]) == ([{"topic": topic, "partition": 1}], 4)
    assert '"plodder" on 127.0.0.1' in finding["message"]


def test_retention_is_about_to_delete_unread_records(cluster):
    by_time, by_size = (
        cluster.topic(configs={"retention.ms": HOUR_MS}),
        cluster.topic(configs={"retention.bytes": 9000}),
    )
    for topic in (by_time, by_size):
        write(cluster, topic, 100, age_ms=HOUR_MS * 5 // 6)
    assert only_finding(cluster, group_at(cluster, by_size, 0), "retention_near")["seconds_left"] is None
    assert findings(cluster, group_at(cluster, by_size, 90), SHORT) == {}
    group = group_at(cluster, by_time, 10)
    assert 0 < only_finding(cluster, group, "retention_near")["seconds_left"] <= 600

    cluster.admin.delete_records(by_time, 100)
    assert only_finding(cluster, group, "unread_deleted")["records"] == 90


def test_a_commit_lies_past_the_end(cluster):
    only_finding(cluster, group_at(cluster, cluster.topic(), 99), "commit_past_end")


@pytest.mark.parametrize("settings", [QUICK, CONSUMER_PROTOCOL], ids=["classic", "consumer"])
def test_members_subscribe_to_different_topics(cluster, settings):
    topics, group = [cluster.topic(), cluster.topic()], unique("group")
    for client, topic in zip([JAVA, CONFLUENT], topics, strict=True):
        cluster.consumer(client, topic, group, {**settings, "client.id": client.name})
    wait_for(lambda: klamm(cluster, "describe", group).returncode, 0)
    camps = only_finding(cluster, group, "subscriptions_differ")["camps"]
    assert {c["members"][0]["client_id"]: c["topics"] for c in camps} == {
        JAVA.name: topics[:1],
        CONFLUENT.name: topics[1:],
    }


def test_the_broker_reports_a_lasting_duel_and_a_lasting_split(pytestconfig, request, capfd):
    if pytestconfig.option.kafka:
        pytest.skip("only Klamm follows these")
    # Started here, so that its log goes to `capfd`.
    cluster = request.getfixturevalue("own_cluster")
    topic, group, log = cluster.topic(), unique("group"), []

    def logged(words):
        captured = capfd.readouterr()
        log.extend((captured.out + captured.err).splitlines())
        return [line for line in log if words in line]

    def start(name, topic, **settings):
        member = cluster.consumer(CONFLUENT, topic, group, {**QUICK, "client.id": name, **settings})
        wait_until(lambda: member.partitions is not None)
        return member

    static = {"group.instance.id": "twin"}
    holder, waiting = start("left", topic, **static), ["right", "left"]

    def restart_the_fenced():
        nonlocal holder
        fenced, holder = holder, start(waiting[0], topic, **static)
        waiting.reverse()
        wait_until(lambda: fenced.errors)
        fenced.close()
        return logged("keep fencing each other"), findings(cluster, group)

    lines, found = wait_until(restart_the_fenced, all)
    assert list(found) == ["instance_fenced"]
    for text in (lines[0], found["instance_fenced"]["message"]):
        assert all(name in text for name in ('"twin"', '"left" on 127.0.0.1', '"right" on 127.0.0.1'))
    with urlopen(f"http://127.0.0.1:{cluster.broker.port + 1}/metrics") as scrape:
        assert f'klamm_group_problem{{group="{group}",problem="instance_fenced"}} 1' in scrape.read().decode()

    start("stranger", cluster.topic())
    (line,) = wait_until(lambda: logged("subscribe to different topics"))
    assert all(name in line for name in (group, '"stranger" on 127.0.0.1', topic))


def test_reset_moves_a_group_a_topic_or_a_partition_and_can_be_undone(cluster):
    topic, other = cluster.topic(3), cluster.topic()
    write(cluster, topic, 6, age_ms=2 * HOUR_MS)
    recently = write(cluster, topic, 4)
    write(cluster, topic, 5, partition=1)
    write(cluster, other, 5)
    group = group_at(cluster, topic, 8, 2)
    cluster.admin.commit(group, other, 0, 3)

    def offsets():
        rows = result(cluster, "describe", group, "--window=0s")["partitions"]
        return [row["committed_offset"] for name in (topic, other) for row in rows if row["topic"] == name]

    before = [8, 2, None, 3]
    for options, after in [
        (["--to", "start"], [0, 0, 0, 0]),
        (["--to", "end", "--topic", topic], [10, 5, 0, 3]),
        (["--to", "7", "--topic", topic], [7, 5, 0, 3]),
        (["--to", "-1h"], [6, 0, 0, 0]),
        (["--to", f"@{recently}", "--topic", topic, "--partition", "0"], [6, 2, None, 3]),
        (["--shift", "-3"], [5, 0, None, 0]),
        (["--shift", "1", "--topic", topic, "--partition", "1"], [8, 3, None, 3]),
    ]:
        preview = result(cluster, "reset", group, *options, "--dry-run")
        assert offsets() == before
        assert result(cluster, "reset", group, *options, "--yes") == preview | {"applied": True}
        assert offsets() == after, options
        assert run(*shlex.split(preview["undo"])[1:], "--yes").returncode == 0
        assert offsets() == before

    for options, complaint in [
        ([group, "--to", "start"], "--yes"),
        ([group, "--to", "start", "--topic", topic, "--partition", "3", "--yes"], "no partition 3"),
        ([group, "--to", "start", "--topic", unique("typo"), "--yes"], "does not exist"),
        ([unique("typo"), "--to", "start", "--yes"], "does not exist"),
    ]:
        refused = klamm(cluster, "reset", *options)
        assert refused.returncode == 1
        assert complaint in refused.stderr
    assert offsets() == before


@pytest.mark.parametrize(
    ("group_type", "client", "settings"), [("classic", FRANZ_GO, {}), ("consumer", CONFLUENT, CONSUMER_PROTOCOL)]
)
def test_reset_and_delete_are_refused_while_members_live(cluster, group_type, client, settings):
    topic = cluster.topic()
    write(cluster, topic, 5)
    group = Group(cluster, topic, [client], settings)
    group.add().wait_for_records(5)
    (member,) = cluster.admin.describe_group(group.name).members
    for command in (["reset", group.name, "--to", "start"], ["delete", group.name]):
        refused = klamm(cluster, *command, "--yes")
        assert refused.returncode == 1
        assert member.member_id in refused.stderr

    group.resize(0)
    result(cluster, "reset", group.name, "--to", "3", "--yes")
    (listed,) = [row for row in result(cluster, "list") if row["name"] == group.name]
    assert (listed["state"], listed["members"], listed["lag"]) == ("Empty", 0, 2)
    assert listed["type"].lower() == group_type
    assert [record.offset for record in group.add().wait_for_records(2)] == [3, 4]

    group.resize(0)
    result(cluster, "delete", group.name, "--yes")
    wait_for(lambda: group.name in result(cluster, "list", "--names"), False)
    assert "does not exist" in klamm(cluster, "describe", group.name).stderr
