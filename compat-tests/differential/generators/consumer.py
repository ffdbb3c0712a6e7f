"""Requests of the consumer group protocol (KIP-848).

No two members of a group subscribe to one topic, since any even split would be right. Topics change hands instead.
"""

from differential.schema import Message
from differential.world import LONG_MS, Group, Member, World, generates

JOIN, LEAVE, LEAVE_FOR_NOW = 0, -1, -2


def _free_topics(w: World, group: Group, member: Member) -> list[str]:
    taken = {name for each in group.consumers if each is not member for name in each.topics}
    # The first is for classic members.
    free = [name for name in w.topic_names()[group.is_mixed :] if name not in taken]
    return w.some(free or [f"{w.prefix}absent"], 3)


def _joining(w: World, version: int, group: Group, member: Member) -> Message:
    return {
        "MemberEpoch": JOIN,
        "RebalanceTimeoutMs": w.odd(LONG_MS, -1),
        "SubscribedTopicNames": w.odd(_free_topics(w, group, member), None),
        "ServerAssignor": w.odd(member.assignor, "other"),
        "RackId": w.odd(member.rack, ""),
        "SubscribedTopicRegex": w.odd(None, "(") if version >= 1 else None,
        "TopicPartitions": w.odd([], None, [{"Partitions": [0]}]),
    }


def _staying(w: World, group: Group, member: Member) -> Message:
    return {
        "MemberEpoch": w.odd(w.pick(member.epoch, member.epoch, member.missed or member.epoch), member.epoch + 1, -3),
        "SubscribedTopicNames": _free_topics(w, group, member) if w.chance(0.3) else None,
        "TopicPartitions": w.pick(member.owned, member.owned, None),
    }


@generates("ConsumerGroupHeartbeat", extra=60)
def consumer_group_heartbeat(w: World, version: int) -> None:
    group = w.choice(w.consumer_groups)
    if group.members and not group.consumers:
        (classic,) = w.call("DescribeGroups", 4, {"Groups": [group.id]})["Groups"]
        group = group if classic["GroupState"] == "Stable" else w.consumer_groups[0]
    member = w.choice(group.consumers or [Member()])
    if not member.id or (len(group.consumers) < 3 and w.chance(0.15)):
        number = w.randrange(10**6)
        member = Member(f"{w.prefix}{number}", w.pick(None, f"instance-{number}"))
        member.rack, member.assignor = w.pick(None, "rack"), w.pick(None, "range" if group.is_mixed else "uniform")
        request = _joining(w, version, group, member)
    elif member.epoch == LEAVE_FOR_NOW or w.chance(0.1):
        request = _joining(w, version, group, member)
        if member.instance_id and (member.epoch != LEAVE_FOR_NOW or w.chance(0.8)):
            request["MemberId"] = f"{w.prefix}{w.randrange(10**6)}"
    elif w.chance(0.15):
        would_downgrade = group.members and len(group.consumers) == 1
        request = {"MemberEpoch": LEAVE_FOR_NOW if would_downgrade else w.pick(LEAVE, LEAVE_FOR_NOW)}
    else:
        request = _staying(w, group, member)
    identity: Message = {"GroupId": w.odd(group.id, "")}
    if request["MemberEpoch"] != JOIN:
        identity["MemberId"] = w.odd(member.id, "", f"{w.prefix}stranger")
        identity["InstanceId"] = w.odd(member.instance_id, "", "other")
    elif version == 0 and not member.epoch and w.chance(0.5):
        identity["MemberId"] = ""
    _beat(w, version, group, member, identity | request)


def notice_topics(w: World) -> None:
    """Follows each change to topics. Klamm raises a group's epoch at the change, and Kafka at the next heartbeat."""
    for group in w.consumer_groups:
        for member in group.consumers[:1]:
            join: Message = {
                "RebalanceTimeoutMs": LONG_MS,
                "SubscribedTopicNames": member.topics,
                "TopicPartitions": [],
            }
            join |= {"ServerAssignor": member.assignor, "RackId": member.rack}
            _beat(w, 1, group, member, join if member.epoch == LEAVE_FOR_NOW else {"MemberEpoch": member.epoch})


def _beat(w: World, version: int, group: Group, member: Member, request: Message) -> None:
    identity = {"GroupId": group.id, "MemberId": member.id, "InstanceId": member.instance_id}
    answer = w.call("ConsumerGroupHeartbeat", version, identity | request)
    if answer["ErrorCode"]:
        return

    group.consumers = [each for each in group.consumers if each is not member]
    group.consumers += [member] * (answer["MemberEpoch"] != LEAVE)
    member.missed = member.epoch if 0 < member.epoch < answer["MemberEpoch"] else None
    member.id, member.epoch = answer["MemberId"], answer["MemberEpoch"]
    if request.get("SubscribedTopicNames") is not None:
        member.topics = request["SubscribedTopicNames"]
    if answer["Assignment"]:
        member.owned = answer["Assignment"]["TopicPartitions"]


@generates("ConsumerGroupDescribe", extra=12)
def consumer_group_describe(w: World, version: int) -> None:
    ids = w.pick(w.some_group_ids(), [group.id for group in w.consumer_groups])
    w.call("ConsumerGroupDescribe", version, {"GroupIds": ids, "IncludeAuthorizedOperations": w.chance(0.5)})
