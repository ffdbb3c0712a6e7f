"""Jobs for the group coordinator."""

import time
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

from differential.schema import Message

from ..brokers import Kind
from ..wire import Connection, Request
from ..workloads import PARTITIONS
from .trial import Job, Trial, check, expect

REBALANCE_IN_PROGRESS = 27
PATIENCE_MS = 30_000
# About what a consumer of a few topics sends and is given.
PROTOCOLS = [{"Name": "range", "Metadata": bytes(100)}]
ASSIGNMENT = bytes(60)


def commits(trial: Trial, groups: int) -> None:
    topic = trial.topic(PARTITIONS)
    wake_coordinators(trial)
    with trial.writing("commit"):
        trial.generate(topic, "commit", f"commit --groups {groups} --partitions-per-commit 7 --records {groups * 1500}")


def wake_coordinators(trial: Trial) -> None:
    """The offsets topic is created and loaded on first use."""
    trial.generate(trial.topic(1), "commit", "commit --groups 200 --partitions-per-commit 1 --records 400")


def classic_rebalances(rebalances: int, trial: Trial, size: int) -> None:
    """In each, the leader joins again, the others learn of it by a heartbeat, and all join and sync."""
    wake_coordinators(trial)
    group = {"GroupId": trial.name("group")}
    join = partial(Request, "JoinGroup", 9, **group, ProtocolType="consumer", Protocols=PROTOCOLS)
    join = partial(join, SessionTimeoutMs=PATIENCE_MS, RebalanceTimeoutMs=PATIENCE_MS)
    connections = [trial.connect() for _ in range(size)]
    greetings = trial.at_once(dict.fromkeys(connections, join()))
    members = {connection: reply.message["MemberId"] for connection, reply in zip(connections, greetings, strict=True)}
    joins = {connection: join(MemberId=member) for connection, member in members.items()}
    assignments = [{"MemberId": member, "Assignment": ASSIGNMENT} for member in members.values()]

    def sync(joined: Message) -> None:
        def request(member: str) -> Request:
            own = assignments if member == joined["Leader"] else []
            return Request("SyncGroup", 4, **group, GenerationId=generation, MemberId=member, Assignments=own)

        generation = joined["GenerationId"]
        synced = check(trial.at_once({connection: request(member) for connection, member in members.items()}))
        expect("assignments", {message["Assignment"] for message in synced}, {ASSIGNMENT})

    sync(joined := check(trial.at_once(joins))[0])
    [leader] = (connection for connection, member in members.items() if member == joined["Leader"])
    with trial.writing("rebalance"):
        for _ in range(rebalances):
            beat = partial(Request, "Heartbeat", 4, **group, GenerationId=joined["GenerationId"])
            unaware = {each: beat(MemberId=member) for each, member in members.items() if each is not leader}
            with trial.timed():
                leader.send(joins[leader])
            while unaware:
                replies = zip(unaware.items(), trial.at_once(unaware), strict=True)
                unaware = dict(asked for asked, reply in replies if reply.errors != {REBALANCE_IN_PROGRESS})
            check(trial.at_once({each: request for each, request in joins.items() if each is not leader}))
            with trial.timed():
                reply = leader.receive()
            joined = reply.checked()
            expect("members", len(joined["Members"]), size)
            sync(joined)


@dataclass
class Member:
    """Of the protocol of KIP-848."""

    connection: Connection
    group: str
    topic: str
    id: str = field(default_factory=lambda: str(uuid4()))
    epoch: int = 0
    owned: list[Message] = field(default_factory=list)
    must_acknowledge: bool = True

    def heartbeat(self) -> Request:
        fields: Message = {"GroupId": self.group, "MemberId": self.id, "MemberEpoch": self.epoch}
        if self.epoch == 0:
            fields |= {"RebalanceTimeoutMs": PATIENCE_MS, "SubscribedTopicNames": [self.topic]}
        if self.must_acknowledge:
            fields["TopicPartitions"] = self.owned
        return Request("ConsumerGroupHeartbeat", 1, **fields)

    def hear(self, message: Message) -> None:
        self.epoch, self.must_acknowledge = message["MemberEpoch"], message["Assignment"] is not None
        if self.must_acknowledge:
            self.owned = message["Assignment"]["TopicPartitions"]

    @property
    def partitions(self) -> list[int]:
        return [index for topic in self.owned for index in topic["Partitions"]]


def converge(trial: Trial, members: list[Member], partitions_each: int) -> None:
    while True:
        replies = check(trial.at_once({member.connection: member.heartbeat() for member in members}))
        for member, message in zip(members, replies, strict=True):
            member.hear(message)
        if any(member.must_acknowledge for member in members):
            continue
        if all(len(member.partitions) == partitions_each for member in members):
            owners = Counter((member.group, index) for member in members for index in member.partitions)
            return expect("owners of a partition", set(owners.values()), {1})
        # Both brokers assign at most once a second.
        time.sleep(1.05)


def consumer_rebalances(groups: int, trial: Trial, size: int) -> None:
    """Half of each group joins, then the other half, and then the first half leaves."""
    wake_coordinators(trial)
    topic = trial.topic(2 * size).name
    names = [trial.name("group") for _ in range(groups)]
    first, second = ([Member(trial.connect(), name, topic) for name in names for _ in range(size // 2)] for _ in "12")
    with trial.writing("rebalance"):
        converge(trial, first, 4)
        converge(trial, first + second, 2)
        for member in first:
            member.epoch = -1
        check(trial.at_once({member.connection: member.heartbeat() for member in first}))
        converge(trial, second, 4)


# Long enough for all members to share the first rebalance.
DELAY = ["group.initial.rebalance.delay.ms=500"]

JOBS = [
    Job("commits", "30 groups commit 7 partitions 1,500 times each", commits, 30),
    Job("classic-2", "500 rebalances of 2 members", partial(classic_rebalances, 500), 2, Kind.SYNCED, DELAY),
    Job("classic-500", "10 rebalances of 500 members", partial(classic_rebalances, 10), 500, Kind.KAFKA, DELAY),
    Job("consumer-2", "300 KIP-848 groups of 2 members grow and shrink", partial(consumer_rebalances, 300), 2),
    Job("consumer-500", "one such group of 500, on 1,000 partitions", partial(consumer_rebalances, 1), 500),
]
