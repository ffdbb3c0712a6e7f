"""Requests about committed offsets, and about groups of any kind."""

from differential.schema import Message
from differential.world import World, generates

STATES = ["Empty", "Stable", "stable", "PreparingRebalance", "CompletingRebalance", "Reconciling", "other"]


def commits(w: World) -> Message:
    """What OffsetCommit and TxnOffsetCommit have in common."""

    def partition(index: int) -> Message:
        return {
            "PartitionIndex": index,
            "CommittedOffset": w.odd(w.randrange(10**6), -1, -5),
            "CommittedLeaderEpoch": w.odd(w.pick(-1, 0), 7),
            "CommittedMetadata": w.odd(w.pick("", "note", None), "m" * 4096, "m" * 4097),
        }

    group = w.choice(w.groups())
    member = w.identity(group)
    return {
        # The group without a name would outlive the sequence.
        "GroupId": w.odd(group.id, f"{w.prefix}absent"),
        "GenerationIdOrMemberEpoch": member.epoch,
        "MemberId": member.id,
        "GroupInstanceId": member.instance_id,
        "Topics": [
            {"Name": t.name, "TopicId": t.id, "Partitions": list(map(partition, w.some_partitions(t)))}
            for t in w.some_topics()
        ],
    }


@generates("OffsetCommit", extra=20)
def offset_commit(w: World, version: int) -> None:
    w.call("OffsetCommit", version, commits(w))


@generates("OffsetFetch", extra=15)
def offset_fetch(w: World, version: int) -> None:
    groups: list[Message] = []
    for group in w.some(w.groups()):
        topics = [{"Name": t.name, "TopicId": t.id, "PartitionIndexes": w.some_partitions(t)} for t in w.some_topics()]
        asked = {"GroupId": w.group_id(group), "Topics": w.odd(None if version >= 2 and w.chance(0.5) else topics, [])}
        member = w.identity(group)
        groups.append(asked | w.pick({}, {"MemberId": member.id, "MemberEpoch": member.epoch}))
    first = groups[0]["Topics"] and [{key: t[key] for key in ("Name", "PartitionIndexes")} for t in groups[0]["Topics"]]
    request = {"GroupId": groups[0]["GroupId"], "Topics": first, "Groups": groups, "RequireStable": w.chance(0.5)}
    w.call("OffsetFetch", version, request)


@generates("OffsetDelete", extra=6)
def offset_delete(w: World, version: int) -> None:
    topics = [
        {"Name": t.name, "Partitions": [{"PartitionIndex": index} for index in w.some_partitions(t)]}
        for t in w.some_topics()
    ]
    w.call("OffsetDelete", version, {"GroupId": w.group_id(w.choice(w.groups())), "Topics": topics})


@generates("DescribeGroups", extra=6)
def describe_groups(w: World, version: int) -> None:
    w.call("DescribeGroups", version, {"Groups": w.some_group_ids(), "IncludeAuthorizedOperations": w.chance(0.5)})


@generates("ListGroups", extra=3)
def list_groups(w: World, version: int) -> None:
    types = w.some(["classic", "Consumer", "share", "other"])
    w.call("ListGroups", version, {"StatesFilter": w.pick([], w.some(STATES, 3)), "TypesFilter": w.pick([], types)})


@generates("DeleteGroups")
def delete_groups(w: World, version: int) -> None:
    ids = w.some_group_ids()
    w.call("DeleteGroups", version, {"GroupsNames": w.odd(ids, ids * 2, [])})
