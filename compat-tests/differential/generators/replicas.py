"""Requests that move replicas, leaders and votes. With one node, each either fails or changes nothing."""

from differential.generators.cluster import CLUSTER_ID
from differential.side import UNKNOWN_ID
from differential.world import LONG_MS, World, generates

ABSENT_NODE = 7


@generates("ElectLeaders", extra=2)
def elect_leaders(w: World, version: int) -> None:
    topics = [{"Topic": topic.name, "Partitions": w.some_partitions(topic)} for topic in w.some_topics()]
    w.call("ElectLeaders", version, {"ElectionType": w.pick(0, 1), "TopicPartitions": w.pick(topics, topics, None, [])})


@generates("AlterPartitionReassignments", extra=4)
def alter_partition_reassignments(w: World, version: int) -> None:
    topics = [
        {
            "Name": topic.name,
            "Partitions": [
                {"PartitionIndex": index, "Replicas": w.odd(w.pick([1], None), [], [ABSENT_NODE], [1, 1], [-1])}
                for index in w.some_partitions(topic)
            ],
        }
        for topic in w.some_topics()
    ]
    w.call("AlterPartitionReassignments", version, {"AllowReplicationFactorChange": w.chance(0.5), "Topics": topics})


@generates("ListPartitionReassignments", extra=1)
def list_partition_reassignments(w: World, version: int) -> None:
    topics = [{"Name": topic.name, "PartitionIndexes": w.some_partitions(topic)} for topic in w.some_topics()]
    w.call("ListPartitionReassignments", version, {"Topics": w.pick(topics, None)})


@generates("UnregisterBroker")
def unregister_broker(w: World, version: int) -> None:
    w.call("UnregisterBroker", version, {"BrokerId": w.pick(ABSENT_NODE, -1)})


@generates("AddRaftVoter")
def add_raft_voter(w: World, version: int) -> None:
    voter = {"VoterId": ABSENT_NODE, "VoterDirectoryId": UNKNOWN_ID}
    listener = {"Name": "CONTROLLER", "Host": "127.0.0.1", "Port": 0}
    w.call("AddRaftVoter", version, voter | {"ClusterId": CLUSTER_ID, "TimeoutMs": LONG_MS, "Listeners": [listener]})


@generates("RemoveRaftVoter")
def remove_raft_voter(w: World, version: int) -> None:
    w.call(
        "RemoveRaftVoter", version, {"ClusterId": CLUSTER_ID, "VoterId": ABSENT_NODE, "VoterDirectoryId": UNKNOWN_ID}
    )
