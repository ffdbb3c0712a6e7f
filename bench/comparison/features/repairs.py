"""The commands that need something to mend, and that Kafka lacks."""

import json
import subprocess
from typing import Any

from .. import wire
from ..wire import Request
from ..workloads import shape
from .admin import TO_A_REQUEST
from .commands import run
from .groups import wake_coordinators
from .records import klamm
from .trial import Job, Trial, check, chunks, expect

NODES = 5
REJECT = 3


def ask(trial: Trial, arguments: str) -> Any:
    return json.loads(subprocess.run(klamm(trial, f"--json {arguments}"), capture_output=True, check=True).stdout)


def command(trial: Trial, arguments: str) -> None:
    with trial.reading(" ".join(arguments.split()[:2])):
        run(trial, klamm(trial, arguments))


def reject_all(trial: Trial, group: str, topic: str, records: int) -> None:
    wake_coordinators(trial)
    member = {"GroupId": group, "MemberId": "worker"}
    trial.ask(Request("ShareGroupHeartbeat", 1, **member, SubscribedTopicNames=[topic]))
    topic_id = trial.ask(wire.metadata([topic]))["Topics"][0]["TopicId"]
    epoch, acquired = 0, list[dict[str, Any]]()
    while records or acquired:
        rejected = [each | {"AcknowledgeTypes": [REJECT]} for each in acquired]
        place = {"TopicId": topic_id, "Partitions": [{"AcknowledgementBatches": rejected}]}
        limits = {"MaxWaitMs": 100, "MinBytes": 1, "MaxBytes": 1 << 20, "MaxRecords": 500, "BatchSize": 500}
        reply = trial.ask(Request("ShareFetch", 1, **member, **limits, ShareSessionEpoch=epoch, Topics=[place]))
        ranges = (each for it in reply["Responses"] for part in it["Partitions"] for each in part["AcquiredRecords"])
        acquired = [{"FirstOffset": each["FirstOffset"], "LastOffset": each["LastOffset"]} for each in ranges]
        records -= sum(each["LastOffset"] - each["FirstOffset"] + 1 for each in acquired)
        epoch += 1


def redrive(trial: Trial, letters: int) -> None:
    topic = trial.topic(1)
    records = 1 + trial.generate(topic, "produce", f"produce {shape(1, 1, 50)} --record-size 100 --records {letters}")
    run(trial, klamm(trial, "topic create dlq.jobs --partitions 1 --set errors.deadletterqueue.group.enable=true"))
    settings = "--set errors.deadletterqueue.topic.name=dlq.jobs --set share.auto.offset.reset=earliest"
    run(trial, klamm(trial, f"group config workers {settings}"))
    reject_all(trial, "workers", topic.name, records)
    trial.until(lambda: wire.record_count(trial.broker.port, "dlq.jobs", 1) == records)
    command(trial, "group redrive workers --yes")
    expect("records given back", ask(trial, "group describe workers")["lag"], records)


def nodes(trial: Trial, count: int) -> None:
    """Every tenth topic has one replica, and so needs an election if its node is lost."""
    topics = [{"Name": f"t{n}", "NumPartitions": 1, "ReplicationFactor": 3 if n % 10 else 1} for n in range(count)]
    batches = chunks(topics, TO_A_REQUEST)
    check(trial.in_turn([Request("CreateTopics", 7, Topics=some, timeoutMs=wire.TIMEOUT_MS) for some in batches]))
    command(trial, "cluster demote 5")
    command(trial, "cluster promote 5")
    command(trial, "cluster drain 5 --yes")
    expect("replicas left", ask(trial, "cluster status")["nodes"][4]["replicas"], 0)

    trial.broker.nodes.pop(3).kill()
    trial.until(lambda: not ask(trial, "cluster status")["nodes"][3]["up"])
    command(trial, "cluster remove 4 --yes")
    trial.until(lambda: all(each["under_replicated"] == each["offline"] for each in ask(trial, "topic list")))
    command(trial, "cluster elect --yes")
    expect("offline partitions", sum(each["offline"] for each in ask(trial, "topic list")), 0)

    for node in trial.broker.nodes:
        node.kill()
    with trial.step("cluster recover"):
        run(trial, klamm(trial, f"cluster recover --yes --data-dir {trial.broker.directory / '0'}"))


JOBS = [
    Job("redrive", "100,000 dead letters", redrive, 100_000, None),
    Job("nodes", "five nodes with 1,000 empty topics", nodes, 1000, None, nodes=NODES),
]
