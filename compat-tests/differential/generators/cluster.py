"""Requests about the cluster as a whole."""

from differential.world import World, generates

CLUSTER_ID = "a2xhbW0tcmVmZXJlbmNlIQ"


@generates("ApiVersions", extra=2)
def api_versions(w: World, version: int) -> None:
    cluster, node = w.odd(w.pick((None, -1), (CLUSTER_ID, 1)), (CLUSTER_ID, 2), ("other", 1), (None, 1), ("other", -1))
    software = {"ClientSoftwareName": w.odd("test", "", "a b"), "ClientSoftwareVersion": w.odd("1.0", "1.")}
    w.call("ApiVersions", version, software | {"ClusterId": cluster, "NodeId": node})


@generates("DescribeCluster")
def describe_cluster(w: World, version: int) -> None:
    flags = {flag: w.chance(0.5) for flag in ("IncludeClusterAuthorizedOperations", "IncludeFencedBrokers")}
    w.call("DescribeCluster", version, flags | {"EndpointType": w.odd(1, 0, 2, 3)})


@generates("FindCoordinator", extra=2)
def find_coordinator(w: World, version: int) -> None:
    keys = w.odd(w.some_group_ids(), [])
    request = {"Key": w.group_id(w.plain_group), "KeyType": w.odd(w.pick(0, 1), 3, -1), "CoordinatorKeys": keys}
    w.call("FindCoordinator", version, request)


@generates("DescribeQuorum")
def describe_quorum(w: World, version: int) -> None:
    partitions = [{"PartitionIndex": index} for index in w.odd([0], [1], [], [0, 1])]
    topic = {"TopicName": w.odd("__cluster_metadata", "other"), "Partitions": partitions}
    w.call("DescribeQuorum", version, {"Topics": w.odd([topic], [])})


@generates("UpdateFeatures")
def update_features(w: World, version: int) -> None:
    """Never asks for a change that Kafka would make."""
    updates = [
        {"Feature": w.odd(name, "other"), "MaxVersionLevel": w.odd(level, -1, 99), "UpgradeType": w.odd(1, 0, 2, 3, 4)}
        for name, level in w.some([("transaction.version", 2), ("kraft.version", 0)])
    ]
    w.call("UpdateFeatures", version, {"FeatureUpdates": w.odd(updates, []), "ValidateOnly": w.chance(0.3)})


@generates("DescribeLogDirs")
def describe_log_dirs(w: World, version: int) -> None:
    topics = [{"Topic": topic.name, "Partitions": w.some_partitions(topic)} for topic in w.some_topics()]
    answer = w.call("DescribeLogDirs", version, {"Topics": w.pick(topics, topics, None, [])})
    w.directory = answer["Results"][0]["LogDir"]


@generates("AlterReplicaLogDirs", extra=1)
def alter_replica_log_dirs(w: World, version: int) -> None:
    topics = [{"Name": topic.name, "Partitions": w.some_partitions(topic)} for topic in w.some_topics()]
    w.call("AlterReplicaLogDirs", version, {"Dirs": [{"Path": w.odd(w.directory, "/other"), "Topics": topics}]})
