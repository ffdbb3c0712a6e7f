"""Policies, balancing and drains on real processes, while a producer writes to the topics that move."""

import json
import re
import time
from collections import Counter
from contextlib import contextmanager

from harness.background import repeating
from harness.clients import Record, by_partition, numbered
from harness.drivers import CONFLUENT
from harness.scan import scan
from harness.waiting import wait_for, wait_until

PRODUCER = {
    "enable.idempotence": True,
    "reconnect.backoff.max.ms": 200,
    "metadata.max.age.ms": 500,
    "batch.size": 32768,
}
POLL_SECONDS = 0.2
MIB = 1 << 20


class Operator:
    def __init__(self, nodes):
        self.nodes, self.cluster = nodes, nodes.clients()
        self.producer = self.cluster.producer(CONFLUENT, PRODUCER)
        # Each topic's partition count, and the records that were acknowledged.
        self.topics = {}

    def run(self, line, status=0):
        return self.nodes.command(*line.split(), status=status)

    def ask(self, line):
        return json.loads(self.run(f"{line} --json").stdout)

    def create(self, topic, partitions, options="", records=()):
        self.run(f"topic create {topic} --partitions {partitions} {options}")
        self.topics[topic] = (partitions, self.producer.send(topic, records) if records else [])

    def partitions(self, topic):
        return self.ask(f"topic describe {topic}")["partitions"]

    def settles(self, topic, want, summary=len):
        """Waits until the replicas of every partition are in sync, and as wanted."""
        wait_until(
            lambda: self.partitions(topic),
            lambda found: all(summary(p["replicas"]) == summary(p["in_sync"]) == want for p in found),
            POLL_SECONDS,
        )

    def evens_out(self, ids):
        def gaps():
            topics = {topic: self.partitions(topic) for topic in self.topics}
            topics["all"] = [partition for partitions in topics.values() for partition in partitions]
            found = {}
            for topic, partitions in topics.items():
                leaders = Counter(partition["leader"] for partition in partitions)
                replicas = Counter(node for partition in partitions for node in partition["replicas"])
                for what, held in (("leaders", leaders), ("replicas", replicas)):
                    loads = [held[node] for node in ids]
                    if max(loads) - min(loads) > 1 or set(held) - set(ids):
                        found[topic, what] = held
            return found

        wait_for(gaps, {}, POLL_SECONDS)

    @contextmanager
    def load(self):
        """Yields a wait for more records in every partition. At the end, each log holds what was acknowledged."""
        producer = self.cluster.producer(CONFLUENT, PRODUCER)

        def produce(number):
            for topic, (partitions, sent) in list(self.topics.items()):
                sent += producer.send(topic, numbered(f"{topic}-{number}", partitions, partitions))

        with repeating(produce) as flows:
            yield flows
        for topic, (partitions, sent) in self.topics.items():
            assert scan(self.nodes.addresses(), topic, partitions) == by_partition(sent)


def test_policies_decide_the_replicas_and_replace_a_lost_one(three):
    op = Operator(three)
    op.create("amp-old", 3)
    op.create("camp", 3)
    with op.load() as flows:
        refused = op.run("policy set pairs ^amp --replicas 2", status=1).stderr
        assert re.search(r"lower the number of copies of 1 topic \(amp-old from 3 to 2\).*--yes", refused)
        assert op.ask("policy list") == []
        assert "decides for 1 topic" in op.run("policy set pairs ^amp --replicas 2 --yes").stdout
        op.create("amp-new", 3, "--replicas 1")
        for topic, replicas, policy in (("amp-old", 2, "pairs"), ("amp-new", 2, "pairs"), ("camp", 3, None)):
            op.settles(topic, replicas)
            assert op.ask(f"topic describe {topic}")["policy"] == policy
        assert re.search(r"(?m)^Policy +pairs$", op.run("topic describe amp-new").stdout)

        dead = three.all[2]
        dead.kill()
        flows()
        moves = op.ask("cluster moves")
        assert (moves["moving"], moves["planned"]) == (0, 0), "it may only be restarting"
        op.run("cluster alter --set klamm.node.lost.ms=500")
        for topic in ("amp-old", "amp-new"):
            op.settles(topic, {1, 2}, set)
        assert re.search(r"(?m)^3 .* lost ", op.run("cluster status").stdout)
        op.run("cluster alter --unset klamm.node.lost.ms")
        dead.start()
        op.evens_out([1, 2, 3])

        op.run("policy set weak ^amp --replicas all --priority -1")
        op.run("policy set strong old$ --nodes 3,1 --priority 1")
        op.settles("amp-old", {1, 3}, set)
        listed = [(it["name"], it["topics"]) for it in op.ask("policy list")]
        assert listed == [("strong", 1), ("pairs", 1), ("weak", 0)]
        op.run("policy clear pairs")
        op.settles("amp-new", 3)

        assert "amp-new from 3 to 1" in op.run("policy clear weak", status=1).stderr
        op.run("policy clear weak --yes")
        op.settles("amp-new", 1)
        assert op.ask("policy set later new --replicas all --sync manual")["waiting"] == 3
        # The planner has had its turn once this is done.
        op.run("topic alter camp --replicas 2 --yes")
        op.settles("camp", 2)
        op.settles("amp-new", 1)
        assert op.ask("policy sync") == {"released": 3}
        op.settles("amp-new", 3)


def test_a_node_joins_and_another_is_drained_while_the_controller_dies(three, tmp_path):
    op, rate = Operator(three), MIB
    op.create("bulk", 8, records=[Record(f"{n:8192}", partition=n % 8) for n in range(768)])
    op.create("pairs", 6, "--replicas 2")
    op.create("singles", 5, "--replicas 1")
    op.run(f"cluster alter --set klamm.copy.bytes.per.second={rate}")
    with op.load() as flows:
        began, fourth = time.monotonic(), three.new(4)
        fourth.enlist(*three.all[:3])
        fourth.start()
        op.run("cluster moves --wait")
        op.evens_out([1, 2, 3, 4])
        # Its share is six partitions of 768 KiB. A busy machine can only make this take longer.
        assert time.monotonic() - began > 4.5 * MIB / (1.2 * rate)

        controller = three.controller()
        old = next(node for node in three.all if node is not controller)
        op.run("cluster alter --set klamm.copy.bytes.per.second=1KiB")
        op.run(f"cluster drain {old.id} --no-wait")

        def moving():
            return sorted(it["partition"] for it in op.ask("cluster moves")["copies"] if it["topic"] == "bulk")

        begun = wait_until(moving, lambda partitions: len(partitions) == 6, POLL_SECONDS)
        assert re.search(r"(?s)bulk-.* of \S+ .iB.*is draining, with", op.run("cluster moves").stdout)
        controller.kill()
        op.run("cluster alter --set klamm.copy.bytes.per.second=2KiB")
        assert moving() == begun
        controller.start()
        flows()
        op.run("cluster alter --unset klamm.copy.bytes.per.second")
        assert "is empty" in op.run(f"cluster drain {old.id}").stdout
        old.stop()
        op.run(f"cluster remove {old.id} --yes")
        left = [node.id for node in three.all if node is not old]
        op.evens_out(left)

        # Kafka's tool overrides the rate, and its choice is left alone.
        op.run("topic alter bulk --replicas 1 --yes")
        op.settles("bulk", 1)
        op.run("cluster alter --set klamm.copy.bytes.per.second=1KiB")
        plan = tmp_path / "plan.json"
        moves = [{"topic": "bulk", "partition": partition, "replicas": [4]} for partition in range(8)]
        plan.write_text(json.dumps({"partitions": moves}))
        op.cluster.tool("reassign-partitions", "--execute", "--reassignment-json-file", plan, "--throttle", 100 * MIB)
        op.settles("bulk", {4}, set)
        assert "Clearing" in op.cluster.tool("reassign-partitions", "--verify", "--reassignment-json-file", plan)
        op.run("cluster alter --unset klamm.copy.bytes.per.second")
        assert "Assigned explicitly" in op.run("cluster drain 4", status=1).stderr


def test_waiting_for_a_move_to_a_lost_node_ends_with_what_to_do(three, tmp_path):
    op, plan = Operator(three), tmp_path / "plan.json"
    op.create("stuck", 1, records=[Record(f"{n:8192}") for n in range(768)])
    op.run("cluster alter --set klamm.copy.bytes.per.second=1KiB")

    def reassign(*replicas):
        plan.write_text(json.dumps({"partitions": [{"topic": "stuck", "partition": 0, "replicas": replicas}]}))
        op.cluster.tool("reassign-partitions", "--execute", "--reassignment-json-file", plan)

    reassign(1, 2)
    op.settles("stuck", {1, 2}, set)
    reassign(1, 3)
    three.all[2].kill()
    op.run("cluster alter --set klamm.node.lost.ms=500")
    assert re.search(r"node 3, which is lost \(start it.*: stuck-0", op.run("cluster moves --wait", status=1).stderr)
    op.run("cluster alter --unset klamm.copy.bytes.per.second --unset klamm.node.lost.ms")
    three.all[2].start()
    op.settles("stuck", {1, 3}, set)
    op.run("cluster moves --wait")
