"""Requests of the classic group protocol.

A group has at most two members. With more, Kafka's next leader would follow from the hashes of random ids, and nothing
would show that a second JoinGroup has arrived and waits.
"""

from dataclasses import replace
from functools import partial

from differential.connection import Connection
from differential.pair import Difference, Pending
from differential.schema import Message, encode
from differential.settle import POLL_SECONDS
from differential.side import Side
from differential.world import LONG_MS, Group, Member, World, generates
from harness.waiting import wait_until

MEMBER_ID_REQUIRED = 79

# A group's state, and its members' ids.
Look = tuple[str, list[str]]


def _look(side: Side, group: Group) -> Look:
    (found,) = side.ask("DescribeGroups", 4, {"Groups": [group.id]})["Groups"]
    return found["GroupState"], sorted(member["MemberId"] for member in found["Members"])


def _waits(side: Side, connection: Connection, group: Group, before: Look) -> bool:
    """Whether the JoinGroup that was just sent has started a rebalance that needs the other member."""

    def outcome() -> str:
        state, members = look = _look(side, group)
        if look != before and state == "PreparingRebalance" and len(members) == 2:
            return "waits"
        return "answered" if connection.has_answer() else ""

    return wait_until(outcome, bool, POLL_SECONDS) == "waits"


def _join(w: World, version: int, group: Group, member: Member, request: Message) -> None:
    looks = [_look(side, group) for side in w.pair.sides]
    pending = w.pair.start("JoinGroup", version, request)
    kafka, klamm = map(_waits, w.pair.sides, pending.connections, [group] * 2, looks)
    if kafka != klamm:
        raise Difference(f"JoinGroup v{version} {request}\nit waits in Kafka: {kafka}, in Klamm: {klamm}")
    if kafka:
        group.waiting = member, pending, _look(w.pair.sides[0], group)
    elif (answer := _finish(w, group, member, pending)).get("ErrorCode") == MEMBER_ID_REQUIRED:
        _join(w, version, group, member, request | {"MemberId": answer["MemberId"]})


def _finish(w: World, group: Group, member: Member, pending: Pending) -> Message:
    answer = w.pair.finish(pending)
    if answer.get("ErrorCode") == 0:
        member.id, member.epoch, group.leader = answer["MemberId"], answer["GenerationId"], answer["Leader"]
        group.protocol = answer["ProtocolName"]
        member.instance_id = pending.request.get("GroupInstanceId") or member.instance_id
        group.members = [*filter(partial(_is_another, member), group.members), member]
    return answer


def collect_joins(w: World) -> None:
    """Takes the answer to each waiting JoinGroup whose group has moved on."""
    for group in w.classic_groups:
        if group.waiting and _look(w.pair.sides[0], group) != group.waiting[2]:
            (member, pending, _), group.waiting = group.waiting, None
            _finish(w, group, member, pending)


def _group(w: World) -> Group:
    return w.pick(w.classic_groups[0], *w.classic_groups)


def _protocols(w: World) -> list[Message]:
    version = w.pick(0, 1, 2, 3, 3, 3, 3, 3)
    subscription = encode("ConsumerProtocolSubscription", version, {"Topics": w.topic_names()[:1]})
    names = w.odd(w.pick(["range"], ["range", "sticky"]), ["sticky"], ["other"], [])
    return [{"Name": name, "Metadata": version.to_bytes(2) + subscription} for name in names]


@generates("JoinGroup", extra=25)
def join_group(w: World, version: int) -> None:
    group = _group(w)
    state, present = _look(w.pair.sides[0], group)
    known = [each for each in group.members if not group.waiting or each is not group.waiting[0]]
    member = w.choice(known or [Member(f"{w.prefix}stranger")])
    has_room = not group.members if group.is_mixed else len(present) < 2
    if has_room and (not known or w.chance(0.4)):
        member = Member(instance_id=w.pick(None, "first", "second") if version >= 5 else None)
    elif member.instance_id and version >= 5 and not group.waiting and w.chance(0.4):
        member = replace(member, id="")
    request = {
        "GroupId": w.odd(group.id, ""),
        "SessionTimeoutMs": w.odd(LONG_MS, 5999, 1_800_001),
        "RebalanceTimeoutMs": LONG_MS,
        "MemberId": member.id if group.consumers else w.odd(member.id, f"{w.prefix}stranger"),
        "GroupInstanceId": w.odd(member.instance_id, "other") if member.id else member.instance_id,
    }
    w.may_err &= state != "Dead"
    protocols = {"ProtocolType": w.odd("consumer", "", "connect"), "Protocols": _protocols(w)}
    _join(w, version, group, member, request | protocols)


def _about(w: World, group: Group, member: Member) -> Message:
    identity = {"MemberId": member.id, "GroupInstanceId": member.instance_id}
    return {"GroupId": w.group_id(group), "GenerationId": member.epoch} | identity


@generates("SyncGroup", extra=30)
def sync_group(w: World, version: int) -> None:
    def share() -> bytes:
        partitions = w.pick([], [{"Topic": w.topic_names()[0], "Partitions": [0]}])
        return bytes(2) + encode("ConsumerProtocolAssignment", 0, {"AssignedPartitions": partitions})

    def request(member: Member) -> Message:
        assignments = [{"MemberId": each.id, "Assignment": share()} for each in group.members]
        protocol = {
            "ProtocolType": w.odd("consumer", None, "other"),
            "ProtocolName": w.odd(group.protocol, None, "other"),
        }
        return _about(w, group, member) | protocol | {"Assignments": w.odd(assignments, [])}

    group = _group(w)
    (described,) = w.call("DescribeGroups", 4, {"Groups": [group.id]})["Groups"]

    member = w.identity(group)
    pending = w.pair.start("SyncGroup", version, request(member))
    if described["GroupState"] == "CompletingRebalance" and member.id != group.leader:
        # A follower may wait for the leader. Its answer is the same if the leader comes first.
        w.may_err = False
        (leader,) = (each for each in group.members if each.id == group.leader)
        w.call("SyncGroup", version, request(leader))
    w.pair.finish(pending)


@generates("Heartbeat", extra=12)
def heartbeat(w: World, version: int) -> None:
    group = w.odd(w.choice(w.classic_groups), *w.groups())
    w.call("Heartbeat", version, _about(w, group, w.identity(group)))


@generates("LeaveGroup", extra=2)
def leave_group(w: World, version: int) -> None:
    group = _group(w)
    member = w.identity(group, classic=group.is_mixed)
    members = [{"MemberId": member.id, "GroupInstanceId": member.instance_id}]
    request = {"GroupId": w.group_id(group), "MemberId": member.id, "Members": w.odd(members, [], members * 2)}
    answer = w.call("LeaveGroup", version, request)
    if not answer["ErrorCode"] and (version < 3 or any(not each["ErrorCode"] for each in answer["Members"])):
        stays = partial(_is_another, member if version >= 3 else Member(member.id))
        group.members, group.consumers = list(filter(stays, group.members)), list(filter(stays, group.consumers))


def _is_another(one: Member, other: Member) -> bool:
    return one.id != other.id and not (one.instance_id and one.instance_id == other.instance_id)
