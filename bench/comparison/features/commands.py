"""Klamm's commands on Klamm, beside Kafka's tools on Kafka. A command's own CPU counts, and so does a JVM's start."""

import os
import resource
import subprocess
from pathlib import Path

from ..brokers import KAFKA
from ..wire import Request
from .admin import AUTHORIZER, TO_A_REQUEST, create_acls, create_topics
from .groups import wake_coordinators
from .records import klamm, produce, write_lines
from .trial import Job, Trial, check, chunks

# In order, each with what does the same on Kafka, if anything does.
COMMANDS = [
    ("topic create lines --partitions 6", "topics --create --topic lines --partitions 6"),
    ("produce lines", "console-producer --topic lines --command-property batch.size=500000"),
    ("consume lines --count {lines}", "console-consumer --topic lines --from-beginning --max-messages {lines}"),
    ("consume lines --count {lines} --json", None),
    ("topic list", "topics --describe"),
    ("topic describe lines", "topics --describe --topic lines"),
    (
        "topic alter lines --set retention.ms=99999999",
        "configs --alter --topic lines --add-config retention.ms=99999999",
    ),
    ("topic delete lines --yes", "topics --delete --topic lines"),
    ("group list", "consumer-groups --describe --all-groups"),
    ("group describe wide", "consumer-groups --describe --group wide"),
    (
        "group reset wide --to end --yes",
        "consumer-groups --reset-offsets --group wide --all-topics --to-latest --execute",
    ),
    (
        "group config wide --set share.auto.offset.reset=earliest",
        "configs --alter --group wide --add-config share.auto.offset.reset=earliest",
    ),
    ("group delete wide --yes", "consumer-groups --delete --group wide"),
    ("acl allow alice read --topic orders", "acls --add --allow-principal User:alice --operation Read --topic orders"),
    ("acl deny alice write --topic orders", "acls --add --deny-principal User:alice --operation Write --topic orders"),
    ("acl list", "acls --list"),
    ("acl remove alice --yes", "acls --remove --allow-principal User:alice --operation Read --topic orders --force"),
    ("user set alice", "configs --alter --user alice --add-config SCRAM-SHA-256=[password=secret]"),
    ("user list", "configs --describe --entity-type users"),
    ("user delete alice --yes", "configs --alter --user alice --delete-config SCRAM-SHA-256"),
    (
        "quota set --user alice producer_byte_rate=1MB",
        "configs --alter --user alice --add-config producer_byte_rate=1000000",
    ),
    ("quota list", "configs --describe --entity-type clients"),
    ("quota status", None),
    ("quota delete --user alice", "configs --alter --user alice --delete-config producer_byte_rate"),
    ("quota limit 100000000", None),
    ("policy set all .* --replicas 1 --yes", None),
    ("policy list", None),
    ("policy sync", None),
    ("policy clear all --yes", None),
    ("cluster alter --set klamm.copy.bytes.per.second=10MiB", None),
    ("cluster status", "metadata-quorum describe --status"),
    ("cluster moves", "reassign-partitions --list"),
]


def populate(trial: Trial, count: int) -> None:
    """Topics, as many ACLs, a group for every ten topics, and one that reads them all."""
    names = [f"topic.{number}" for number in range(count)]
    create_topics(trial, "", names, TO_A_REQUEST)
    del trial.costs[""]
    check(trial.in_turn(create_acls([f"guarded-{name}" for name in names])))
    wake_coordinators(trial)
    groups = {f"group.{some[0]}": some for some in chunks(names, 10)} | {"wide": names}
    for group, topics in groups.items():
        offsets = [{"Name": name, "Partitions": [{"CommittedOffset": 0}]} for name in topics]
        trial.ask(Request("OffsetCommit", 8, GroupId=group, Topics=offsets))


def run(trial: Trial, command: list[str], source: Path = Path(os.devnull)) -> None:
    def children() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    with source.open() as lines, trial.timed():
        before = children()
        subprocess.run(command, stdin=lines, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        trial.cost.cpu_seconds += children() - before


def commands(trial: Trial, count: int) -> None:
    populate(trial, count)
    lines = write_lines(trial, (f"line {number:095}\n" for number in range(count * 1000)))
    password = write_lines(trial, ["secret\n"])
    for ours, theirs in COMMANDS:
        words = ours.split()
        step = " ".join(word for word in words[:2] if word != "lines") + " --json" * ("--json" in words)
        source = lines if step == "produce" else password
        if trial.on_klamm:
            command = klamm(trial, ours.format(lines=count * 1000))
        elif theirs:
            tool, *arguments = theirs.format(lines=count * 1000).split()
            command = [str(KAFKA), tool, "--bootstrap-server", trial.broker.address, *arguments]
        else:
            continue
        with trial.reading(step):
            run(trial, command, source)
    if trial.on_klamm:
        produce(trial, lines, trial.topic(6).name)
        trial.broker.nodes[0].kill()
        with trial.step("check"):
            run(trial, klamm(trial, f"check --data-dir {trial.broker.directory / '0'}"))


JOBS = [
    Job(
        "commands",
        "1,000 topics and ACLs, 100 groups, a million lines",
        commands,
        1000,
        settings=AUTHORIZER,
        kafka_settings=["group.initial.rebalance.delay.ms=0"],
        once=True,
    )
]
