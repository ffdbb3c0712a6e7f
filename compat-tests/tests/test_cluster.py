"""The procedures of docs/cluster.md, on real processes."""

import json
import re
import secrets
import shutil
import socket

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import NewTopic

from harness.admin import only
from harness.brokers import HOST, claim_ports
from harness.clients import Record, by_partition, numbered
from harness.drivers import FRANZ_GO
from harness.nodes import klamm, start_together
from harness.waiting import DEADLINE_SECONDS, wait_for, wait_until


def voters(nodes):
    return [node["id"] for node in nodes.status()["nodes"] if node["votes"]]


def placement(cluster, topic):
    """The leader and the replicas of partition 0."""
    partition = cluster.admin.client.list_topics(timeout=10).topics[topic].partitions[0]
    return partition.leader, partition.replicas


def test_a_single_node_grows_and_is_then_replaced(nodes):
    first = nodes.new(1)
    first.start()
    alone = nodes.clients()
    topic = alone.topic(2)
    sent = alone.write(topic, numbered("before", 20, 2), FRANZ_GO)
    alone.admin.commit("billing", topic, 0, 7)
    assert nodes.status()["failures_tolerated"] == 0

    first.stop()
    first.enlist()
    first.start()
    for node_id in (2, 3):
        nodes.new(node_id).enlist(first)
        nodes.all[-1].start()
    wait_for(lambda: [node["in_sync"] for node in nodes.status()["nodes"]], [5, 5, 5])
    assert "can take 1 failure." in nodes.command("cluster", "status").stdout

    first.kill()
    shutil.rmtree(first.data_dir)
    grown = nodes.clients()
    assert grown.read(topic, len(sent)) == by_partition(sent)
    assert grown.admin.committed("billing") == {0: 7}
    # With the flags that it had, it would have nobody to join.
    first.launch()
    first.wait_for_exit(1)

    first.enlist(*nodes.all)
    first.start()
    nodes.wait_until_whole()
    # It serves the copy on its new disk.
    wait_for(lambda: placement(grown, topic)[0], 1)
    assert grown.read(topic, len(sent)) == by_partition(sent)


def test_a_node_is_promoted_and_another_removed(three):
    cluster = three.clients()
    topic = cluster.topic()
    sent = cluster.write(topic, numbered("record", 10), FRANZ_GO)
    fourth = three.new(4)
    fourth.enlist(three.all[1])
    fourth.start()
    assert voters(three) == [1, 2, 3]
    assert three.command("cluster", "demote", 1).stdout == "The voters are now: 2, 3, 4.\n"
    assert 1 in json.loads(three.command("cluster", "promote", 1, "--json").stdout)["voters"]

    third = three.all[2]
    assert "Stop it before" in three.command("cluster", "remove", 3, "--yes", status=1).stderr
    third.stop()
    assert "add --yes" in three.command("cluster", "remove", 3, status=1).stderr
    three.command("cluster", "remove", 3, "--yes")
    wait_for(lambda: sorted(placement(cluster, topic)[1]), [1, 2, 4])
    wait_for(lambda: voters(three), [1, 2, 4])
    assert cluster.read(topic, len(sent)) == sent

    third.launch()
    third.wait_for_exit(1)
    shutil.rmtree(third.data_dir)
    third.start()
    three.wait_until_whole()


def test_the_secret_is_changed_in_three_rolling_restarts(three):
    cluster = three.clients()
    topic, old, new = cluster.topic(3), three.secret_file.read_text(), secrets.token_hex(32)
    sent = []
    for lines in ([old, new], [new, old], [new]):
        three.secret_file.write_text("\n".join(lines))
        for node in three.all:
            node.stop()
            node.start()
            # It was ready a moment ago, which must mean that the next may stop.
            own = three.status(node)["nodes"][node.id - 1]
            assert own["in_sync"] == own["replicas"]
        sent += cluster.write(topic, numbered(f"after-{len(sent)}", 3, 3), FRANZ_GO)
    assert cluster.read(topic, len(sent)) == by_partition(sent)


def test_a_lost_quorum_refuses_changes_and_is_recovered_from(three):
    cluster = three.clients()
    survivor, *lost = three.all
    topic = cluster.topic(3)
    three.command("topic", "create", "single", "--partitions", 3, "--replicas", 1)
    sent = cluster.write(topic, numbered("before", 9, 3), FRANZ_GO)
    singles = cluster.admin.client.list_topics(timeout=10).topics["single"].partitions.values()
    (kept,) = (partition.id for partition in singles if partition.leader == survivor.id)
    for node in lost:
        node.kill()
    for node in lost:
        shutil.rmtree(node.data_dir)
    status = three.status()
    assert (status["controller"], status["failures_tolerated"]) == (None, 0)
    cluster.admin.reconnect()
    with pytest.raises(KafkaException, match="most of its voters are down"):
        cluster.topic()
    assert cluster.write("single", [Record("served", partition=kept)], FRANZ_GO)[0].offset == 0

    survivor.stop()
    recover = ("cluster", "recover", "--data-dir", survivor.data_dir)
    assert re.search("What may be lost.*single-.*add --yes", klamm(*recover, status=1).stderr, re.DOTALL)
    klamm(*recover, "--yes")
    survivor.start()
    start_together(*lost)
    assert three.command("cluster", "elect", "--yes").stdout == "Elected 2 leaders.\n"
    sent += cluster.write(topic, numbered("after", 9, 3), FRANZ_GO)
    assert cluster.read(topic, len(sent)) == by_partition(sent)
    wait_for(lambda: voters(three), [1, 2, 3])


def test_a_survivor_goes_on_alone_once_it_is_told_that_one_copy_will_do(three):
    cluster = three.clients()
    topic = cluster.topic(3)
    sent = cluster.write(topic, numbered("before", 9, 3), FRANZ_GO)
    for node in three.all:
        node.kill()
    survivor = three.all[0]
    klamm("cluster", "recover", "--data-dir", survivor.data_dir, "--yes")
    survivor.start()
    for node_id in (2, 3):
        three.command("cluster", "remove", node_id, "--yes")
    assert "Too few replicas" in three.command("cluster", "status").stdout
    three.command("cluster", "alter", "--set", "min.insync.replicas=1")
    sent += cluster.write(topic, numbered("after", 9, 3), FRANZ_GO)
    assert cluster.read(topic, len(sent)) == by_partition(sent)


def test_a_node_that_cannot_be_reached_says_so_and_sends_its_clients_on(three, capfd):
    node, *others = three.all
    node.stop()
    with claim_ports() as unused:
        node.peer_address = f"{HOST}:{unused.getsockname()[1]}"
        node.enlist(*others)
        node.launch()
        wait_until(lambda: f"can reach it at {node.peer_address}" in capfd.readouterr().out)
        with socket.create_connection((HOST, node.port), DEADLINE_SECONDS) as client:
            assert client.recv(1) == b""


def test_a_partition_whose_replicas_are_up_is_served_without_a_quorum(three):
    cluster = three.clients()
    only(cluster.admin.client.create_topics([NewTopic("served", 1, replica_assignment=[[2, 3]])]))
    for node_id in (2, 3):
        three.command("cluster", "demote", node_id)
    wait_for(lambda: voters(three), [1])
    three.all[0].kill()
    # This takes longer than a session, so only its follower now keeps the leader in office.
    assert three.status()["controller"] is None
    sent = cluster.write("served", numbered("record", 10), FRANZ_GO)
    assert three.command("consume", "served", "--from", "start", "--until-end").stdout.split() == [
        it.value for it in sent
    ]


def test_kafkas_settings_form_a_cluster_and_its_tools_manage_it(nodes, tmp_path):
    for node in map(nodes.new, (1, 2, 3)):
        node.flags += [f"--secret-file={nodes.secret_file}", "--set=auto.leader.rebalance.enable=false"]
        node.listeners = f"PLAINTEXT://{node.address},CONTROLLER://{node.peer_address}"
    for node in nodes.all:
        node.flags += ["--set=controller.quorum.voters=" + ",".join(f"{n.id}@{n.peer_address}" for n in nodes.all)]
    start_together(*nodes.all)
    cluster = nodes.clients()
    cluster.tool("topics", "--create", "--topic", "moved", "--replica-assignment", "2")
    sent = cluster.write("moved", numbered("record", 10), FRANZ_GO)

    # The move cannot end while its only source is down.
    nodes.all[1].stop()
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"partitions": [{"topic": "moved", "partition": 0, "replicas": [3, 1]}]}))
    cluster.tool("reassign-partitions", "--execute", "--reassignment-json-file", plan)
    assert "moved-0: replicas: 3,1,2. adding: 3,1. removing: 2." in cluster.tool("reassign-partitions", "--list")
    nodes.all[1].start()
    wait_for(lambda: placement(cluster, "moved"), (3, [3, 1]))
    assert "is completed" in cluster.tool("reassign-partitions", "--verify", "--reassignment-json-file", plan)

    nodes.all[2].stop()
    nodes.all[2].start()
    wait_for(lambda: placement(cluster, "moved")[0], 1)
    cluster.tool("leader-election", "--election-type", "preferred", "--all-topic-partitions")
    wait_for(lambda: placement(cluster, "moved")[0], 3)
    assert cluster.read("moved", len(sent)) == sent
