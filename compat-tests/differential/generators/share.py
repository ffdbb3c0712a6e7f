"""Requests of share groups (KIP-932), on a topic and a group of their own.

Kafka opens a partition, and releases a closed session's records, some time after it has answered. So the group is
given its offsets before it has members, a fetch waits for records that are there, and a session ends with none held.
Its leaders also miss a change of offsets while a connection that has fetched lasts, so the group is then given up.
"""

from differential.batches import Batch
from differential.schema import Message
from differential.side import now_ms
from differential.world import LONG_MS, Group, Member, Topic, World, generates

JOIN = OPEN = 0
LEAVE = CLOSE = -1
GAP, ACCEPT, RELEASE, REJECT, RENEW = range(5)


def _topic(w: World) -> Topic:
    if not w.queue:
        name = f"{w.queue_prefix}{w.randrange(10**6)}"
        new = {"Name": name, "NumPartitions": 1, "ReplicationFactor": 1}
        (created,) = w.call("CreateTopics", 7, {"Topics": [new], "timeoutMs": LONG_MS})["Topics"]
        w.queue, w.share_group, w.has_shared = Topic(name, created["TopicId"]), Group(name), False
        _produce(w, w.queue)
        _restart(w, w.queue)
    return w.queue


def _produce(w: World, topic: Topic) -> None:
    records = tuple((now_ms(), None, b"job") for _ in range(w.randint(1, 4)))
    data = [{"Name": topic.name, "PartitionData": [{"Records": Batch(records)}]}]
    w.call("Produce", 12, {"Acks": -1, "TimeoutMs": LONG_MS, "TopicData": data})
    topic.ends[0] = topic.ends.get(0, 0) + len(records)


def _restart(w: World, topic: Topic) -> None:
    """At the topic's end."""
    start = {"TopicName": topic.name, "Partitions": [{"StartOffset": topic.ends.get(0, 0)}]}
    w.call("AlterShareGroupOffsets", 0, {"GroupId": w.share_group.id, "Topics": [start]})


def _after_change(w: World) -> None:
    describe_share_group_offsets(w, 1)
    if w.has_shared:
        w.queue = None


def _group_id(w: World) -> str:
    return w.odd(w.share_group.id, f"{w.prefix}absent", w.plain_group.id, "")


def _empty(w: World) -> None:
    for member in w.share_group.consumers if w.chance(0.8) else []:
        _beat(w, member, {"MemberEpoch": LEAVE})


@generates("ShareGroupHeartbeat", extra=15)
def share_group_heartbeat(w: World, _version: int) -> None:
    topic, members = _topic(w), w.share_group.consumers
    member = w.choice([*members, Member(f"{w.prefix}{w.randrange(10**6)}")][:3])
    if member not in members:
        request: Message = {"SubscribedTopicNames": w.odd([topic.name], None, []), "RackId": w.odd(None, "")}
    else:
        epoch = w.odd(w.pick(member.epoch, member.epoch, member.epoch, LEAVE), member.epoch + 1, -2)
        request = {"MemberEpoch": epoch, "SubscribedTopicNames": w.pick(None, [topic.name]), "GroupId": _group_id(w)}
    _beat(w, member, request | {"MemberId": w.odd(member.id, "", w.prefix + "x" * 36)})


def _beat(w: World, member: Member, request: Message) -> None:
    group = w.share_group
    answer = w.call("ShareGroupHeartbeat", 1, {"GroupId": group.id, "MemberId": member.id} | request)
    if not answer["ErrorCode"]:
        member.epoch = answer["MemberEpoch"]
        group.consumers = [each for each in group.consumers if each is not member] + [member] * (member.epoch != LEAVE)


@generates("ShareGroupDescribe", extra=4)
def share_group_describe(w: World, version: int) -> None:
    _topic(w)
    w.call("ShareGroupDescribe", version, {"GroupIds": [_group_id(w)], "IncludeAuthorizedOperations": w.chance(0.5)})


class _Session:
    def __init__(self, w: World, version: int) -> None:
        self.w, self.version, self.topic = w, version, _topic(w)
        self.member, self.epoch = f"{w.prefix}{w.randrange(10**6)}", OPEN
        self.held: dict[int, int] = {}
        """The delivery count of each record that it holds."""

    def call(self, api: str, request: Message, batches: list[Message]) -> Message:
        """Returns the partition's part of the answer, which is empty if there is none."""
        topics = [{"TopicId": self.topic.id, "Partitions": [{"AcknowledgementBatches": batches}]}]
        usual = {"GroupId": self.w.share_group.id, "MemberId": self.member, "ShareSessionEpoch": self.epoch}
        answer = self.w.call(api, self.version, usual | {"Topics": topics} | request)
        self.epoch += not answer["ErrorCode"]
        return next((partition for topic in answer["Responses"] for partition in topic["Partitions"]), {})

    def fetch(self, records_max: int, batches: list[Message]) -> None:
        _produce(self.w, self.topic)
        self.w.has_shared = True
        limits = {"MaxWaitMs": 30_000, "MinBytes": 1, "MaxRecords": records_max, "BatchSize": 500}
        mode = {"ShareAcquireMode": int(records_max < 500)} if self.version >= 2 else {}
        for each in self.call("ShareFetch", limits | mode, batches)["AcquiredRecords"]:
            self.held |= dict.fromkeys(range(each["FirstOffset"], each["LastOffset"] + 1), each["DeliveryCount"])

    def verdicts(self, *choices: int) -> list[Message]:
        """For all that it holds. None is released twice, since Kafka would then ration the records in its own way."""
        batches: list[Message] = []
        for offset, deliveries in sorted(self.held.items()):
            verdict = self.w.choice([each for each in choices if each != RELEASE or deliveries == 1])
            if batches and batches[-1]["LastOffset"] + 1 == offset and self.w.chance(0.7):
                batches[-1]["LastOffset"] = offset
                batches[-1]["AcknowledgeTypes"].append(verdict)
            else:
                batches.append({"FirstOffset": offset, "LastOffset": offset, "AcknowledgeTypes": [verdict]})
        self.held = self.held if choices == (RENEW,) else {}
        return batches

    def blunder(self, api: str) -> None:
        """A request that changes no record."""
        first, end = min(self.held), self.topic.ends[0]
        accept = {"FirstOffset": first, "LastOffset": first, "AcknowledgeTypes": [ACCEPT]}
        blunders: list[tuple[Message, Message]] = [
            ({"ShareSessionEpoch": self.epoch + 1}, accept),
            ({"ShareSessionEpoch": OPEN}, accept),
            ({"MemberId": self.w.pick("", None, f"{self.w.prefix}stranger")}, accept),
            ({"GroupId": self.w.pick(None, f"{self.w.prefix}absent")}, accept),
            ({}, accept | {"LastOffset": self.w.pick(first - 1, end + 5)}),
            ({}, accept | {"AcknowledgeTypes": self.w.pick([], [ACCEPT, ACCEPT], [RENEW], [5])}),
        ]
        request, batch = self.w.choice(blunders)
        self.call(api, request, [batch])


def _work(w: World, api: str, version: int) -> None:
    session = _Session(w, version)
    session.fetch(w.pick(500, 2) if version >= 2 else 500, [])
    session.blunder(api)
    if version >= 2 and w.chance(0.5):
        session.call(api, {"IsRenewAck": True}, session.verdicts(RENEW))
    session.call(api, {}, session.verdicts(GAP, ACCEPT, RELEASE, RELEASE, REJECT))
    session.fetch(500, [])
    session.fetch(500, session.verdicts(ACCEPT, REJECT))
    session.call(api, {"ShareSessionEpoch": CLOSE}, session.verdicts(ACCEPT))


@generates("ShareFetch", extra=4)
def share_fetch(w: World, version: int) -> None:
    _work(w, "ShareFetch", version)


@generates("ShareAcknowledge", extra=4)
def share_acknowledge(w: World, version: int) -> None:
    _work(w, "ShareAcknowledge", version)


@generates("DescribeShareGroupOffsets", extra=3)
def describe_share_group_offsets(w: World, version: int) -> None:
    asked = {"TopicName": w.odd(_topic(w).name, f"{w.prefix}absent"), "Partitions": [0]}
    group = {"GroupId": w.odd(w.share_group.id, f"{w.prefix}absent"), "Topics": w.pick(None, [], [asked])}
    w.call("DescribeShareGroupOffsets", version, {"Groups": [group]})


@generates("AlterShareGroupOffsets", extra=2)
def alter_share_group_offsets(w: World, version: int) -> None:
    topic = _topic(w)
    _empty(w)
    start = {
        "PartitionIndex": w.odd(0, 1),
        "StartOffset": w.randint(max(0, topic.ends.get(0, 0) - 5), topic.ends.get(0, 0)),
    }
    topics = [{"TopicName": w.odd(topic.name, f"{w.prefix}absent"), "Partitions": [start]}]
    w.call("AlterShareGroupOffsets", version, {"GroupId": w.odd(w.share_group.id, ""), "Topics": topics})
    _after_change(w)


@generates("DeleteShareGroupOffsets", extra=2)
def delete_share_group_offsets(w: World, version: int) -> None:
    topic = _topic(w)
    _empty(w)
    topics = [{"TopicName": w.odd(topic.name, f"{w.prefix}absent")}]
    w.call("DeleteShareGroupOffsets", version, {"GroupId": _group_id(w), "Topics": topics})
    _restart(w, topic)
    _after_change(w)
