"""What the console's pages call: its guards, its ACLs across nodes, and its searches."""

import os
import subprocess

import pytest

from harness.clients import Record, numbered
from harness.console import Console
from harness.drivers import CONFLUENT, FRANZ_GO
from harness.waiting import wait_for, wait_until

NEWEST, OLDEST = {"since": {}}, {"from": "start"}
ACLS = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "klamm.http.token": "for-prometheus",
}


@pytest.fixture(autouse=True)
def _only_klamm(pytestconfig):
    if pytestconfig.option.kafka:
        pytest.skip("only Klamm has a console")


def set_password(address, user, password):
    command = [os.environ["KLAMM"], "-b", address, "user", "set", user]
    subprocess.run(command, input=password, text=True, check=True)


def test_another_site_cannot_call_an_open_console(own_cluster):
    console = Console(own_cluster.broker)
    foreign = f"other.example:{console.port}"
    for headers, status in [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "null"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Host": foreign}, 403),
        ({"Host": foreign, "Origin": f"http://{foreign}"}, 403),
        ({"Host": "localhost.other.example"}, 403),
        ({"Content-Type": "text/plain"}, 415),
    ]:
        assert console.post("create-topic", {"name": "forged"}, headers)[0] == status, headers
    assert "forged" not in own_cluster.admin.topics()
    for host in (f"localhost:{console.port}", f"[::1]:{console.port}", "127.0.0.1"):
        assert console.post("topics", {}, {"Host": host, "Origin": f"http://{host}"})[0] == 200, host


class TestWithTokens:
    @pytest.fixture
    def broker_settings(self):
        return {"klamm.console.token": "for-people", "klamm.http.token": "for-prometheus"}

    def test_only_the_consoles_own_token_opens_it(self, own_cluster):
        console = Console(own_cluster.broker)
        assert console.call("session") == {"asks_for": "token", "inside": None}
        for headers in ({}, {"Klamm-Session": ""}, {"Authorization": "Bearer for-prometheus"}):
            assert console.post("topics", {}, headers)[0] == 401
        for secret in ("", "for-prometheus", "for-people "):
            assert console.post("log-in", {"secret": secret})[0] == 401

        console.log_in("", "for-people")
        assert console.post("topics", {}, {"Host": "klamm.example", "Origin": "https://klamm.example"})[0] == 200
        assert console.post("topics", {}, {"Origin": "https://other.example"})[0] == 403
        console.call("log-out")
        assert console.post("topics", {})[0] == 401


def test_every_node_shows_the_whole_cluster_under_the_users_acls(nodes):
    for node_id in (1, 2, 3):
        node = nodes.new(node_id)
        node.settings = {**node.settings, **ACLS}
    nodes.found()
    cluster = nodes.clients()
    nodes.command("topic", "create", "ours", "theirs", "--partitions=3", "--replicas=1")
    for topic in ("ours", "theirs"):
        cluster.write(topic, numbered(topic, 6, 3), FRANZ_GO)
        cluster.admin.commit(topic, topic, 0, 1)
    set_password(nodes.addresses(), "alice", "first")
    nodes.command("acl", "allow", "alice", "read", "--topic=ours")
    nodes.command("acl", "allow", "alice", "describe", "--group=ours")
    nodes.command("acl", "allow", "alice", "describe", "--topic=theirs")
    nodes.command("topic", "create", "hidden", "last")
    nodes.command("acl", "allow", "alice", "describe", "--topic=last")

    for node in nodes.all:
        console = Console(node)
        wait_for(lambda it=console: it.post("log-in", {"user": "alice", "secret": "first"})[0], 200)
        console.log_in("alice", "first")
        wait_for(lambda it=console: [row["name"] for row in it.call("topics")["items"]], ["last", "ours", "theirs"])
    for node in nodes.all:
        console = Console(node).log_in("alice", "first")
        assert sorted(it["value"] for it in console.find("ours", OLDEST)) == [f"ours-{n}" for n in range(6)]
        assert [(it["name"], it["lag"]) for it in console.call("groups")["items"]] == [("ours", 1)]
    assert console.call("topic", name="ours")["settings"] == []

    policy = {"name": "p", "pattern": "", "replicas": "all", "sync": "automatic", "priority": 0}
    for operation, request in [
        ("health", {}),
        ("pulse", {}),
        ("policies", {}),
        ("arrange", {"order": {"set_policy": policy}, "may_lower": True}),
        ("topic", {"name": "hidden"}),
        ("create-topic", {"name": "new"}),
        ("alter-topic", {"name": "ours", "setting": "retention.ms", "value": "1"}),
        ("grow-topic", {"name": "ours", "partitions": 4}),
        ("delete-topic", {"name": "ours"}),
        ("records", {"topic": "theirs", "scope": NEWEST}),
        ("record", {"topic": "theirs", "partition": 1, "offset": 0}),
        ("send", {"topic": "ours", "record": {"value": "v"}}),
        ("group", {"name": "theirs"}),
        ("group-settings", {"name": "ours"}),
        ("alter-group", {"name": "ours", "setting": "share.auto.offset.reset", "value": "earliest"}),
        ("delete-group", {"name": "ours"}),
        ("preview-reset", {"name": "theirs", "to": "start"}),
        ("reset", {"name": "ours", "offsets": [["ours", 0, 0]]}),
        ("redrive", {"name": "theirs", "dry_run": False}),
        ("quotas", {}),
        ("throttling", {}),
        ("alter-quota", {"entity": {"user": "bob"}, "quota": "producer_byte_rate", "value": "1"}),
        ("alter-limit", {"messages": 1000, "split": "5:5"}),
    ]:
        status, text = console.post(operation, request)
        assert status == 403, (operation, text)

    nodes.command("acl", "allow", "alice", "describe", "--cluster")
    pulses = wait_until(lambda: console.post("pulse", {})[0] == 200) and console.call("pulse")["nodes"]
    assert [it["node"] for it in pulses] == [1, 2, 3]
    assert [sum(it[figure] for it in pulses) for figure in ("records_in", "groups", "lag")] == [12, 2, 2]
    assert all(it["produce_times"][-1][1] > 0 for it in pulses)

    assert Console(node).post("log-in", {"secret": "for-prometheus"})[0] == 401
    set_password(nodes.addresses(), "alice", "second")
    wait_for(lambda: console.post("topics", {})[0], 401)


def test_a_search_finds_each_committed_record_once_in_either_direction(own_cluster):
    topic, console = own_cluster.topic(3), Console(own_cluster.broker)
    # Sizes that differ widely make the search guess wrongly how far a fetch reaches.
    records = [
        Record(f"{n}:" + "x" * (300_000 if n % 100 < 12 else 10), f"key-{n % 7}", partition=n % 3, timestamp=n + 1)
        for n in range(300)
    ]
    producer = own_cluster.producer(CONFLUENT, {"transactional.id": "t", "batch.num.messages": 3})
    for some, commit in ((records[:150], True), (numbered("aborted", 60, 3), False), (records[150:], True)):
        producer.begin()
        producer.send(topic, some)
        producer.end(commit=commit)

    def numbers(scope, **filters):
        return [int(it["value"].split(":")[0]) for it in console.find(topic, scope, **filters)]

    wait_for(lambda: sorted(numbers(NEWEST)), list(range(300)))
    assert sorted(numbers(OLDEST)) == list(range(300))
    assert numbers(OLDEST, partition=1) == list(range(1, 300, 3))
    assert numbers(NEWEST, partition=1) == list(range(1, 300, 3))[::-1]
    assert sorted(numbers(NEWEST, key="key-3")) == list(range(3, 300, 7))
    assert sorted(numbers(OLDEST, text="99:")) == [99, 199, 299]
    assert numbers({"from": "10"}, partition=0)[0] == 30
    assert numbers({"from": "@101"}, partition=1)[0] == 100

    first = console.find(topic, OLDEST, text="0:", partition=0)[0]
    whole = console.call("record", topic=topic, partition=0, offset=first["offset"])
    assert (first["is_clipped"], first["value_bytes"], len(first["value"])) == (True, 300_002, 16 << 10)
    assert (whole["is_clipped"], whole["value"]) == (False, records[0].value)


def test_lists_are_searched_and_paged_and_bad_requests_say_why(own_cluster):
    console = Console(own_cluster.broker)
    for n in range(52):
        console.call("create-topic", name=f"Topic-{n:02}")
    last = console.call("topics", page=9)
    assert ([it["name"] for it in last["items"]], last["page"], last["total"]) == (["Topic-50", "Topic-51"], 1, 52)
    assert console.call("topics", search="tOPIC-4")["total"] == 10

    for operation, request, status, words in [
        ("missing", {}, 404, "no such operation"),
        ("topic", {"name": "missing"}, 404, "does not exist"),
        ("topic", {}, 400, "missing field `name`"),
        ("group", {"name": "missing"}, 400, "does not exist"),
        ("create-topic", {"name": "a b"}, 400, "cannot create topic"),
        ("records", {"topic": "Topic-00", "scope": {"from": "soon"}}, 400, "give a time"),
        ("preview-reset", {"name": "g", "to": f"{2**64 - 1}s 1000ms"}, 400, "give a time"),
        ("records", {"topic": "Topic-00", "partition": 1, "scope": NEWEST}, 400, "no partition 1"),
        ("record", {"topic": "Topic-00", "partition": 0, "offset": 2**64 - 1}, 400, "no record"),
        ("send", {"topic": "Topic-00", "record": {"value": "x" * 1_500_000}}, 400, "max.message.bytes"),
        ("reset", {"name": "g", "offsets": [["Topic-00", 0, 2**63]]}, 400, "out of range"),
        ("alter-quota", {"entity": {"user": "u"}, "quota": "producer_byte_rate", "value": "x"}, 400, "give a size"),
    ]:
        answer = console.post(operation, request)
        assert (answer[0], words in answer[1]) == (status, True), (operation, answer)
