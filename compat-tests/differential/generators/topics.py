"""Requests that make, describe, grow and delete topics."""

from differential.generators.configs import TOPIC_VALUES, some_configs
from differential.generators.consumer import notice_topics
from differential.schema import NO_ID, Message
from differential.world import LONG_MS, Topic, World, generates


def _learn_topics(w: World) -> None:
    answer = w.call("Metadata", 13, {"Topics": None})
    known, w.topics = {topic.id: topic for topic in w.topics.values()}, {}
    for each in answer["Topics"]:
        if not each["IsInternal"] and not each["Name"].startswith(w.queue_prefix):
            topic = w.topics[each["Name"]] = known.get(each["TopicId"], Topic(each["Name"], each["TopicId"]))
            topic.partitions = len(each["Partitions"])
    notice_topics(w)


def create_first(w: World) -> None:
    topics = [{"Name": name, "NumPartitions": w.randint(1, 2), "ReplicationFactor": 1} for name in w.topic_names()[:2]]
    w.call("CreateTopics", 7, {"Topics": topics})
    _learn_topics(w)


def _replicas(w: World) -> Message:
    return {"BrokerIds": w.odd([1], [], [2], [1, 1], [-1])}


def _new_topic(w: World, name: str) -> Message:
    name = w.odd(name, "", ".", "a b", "a" * 250, "__consumer_offsets", "__cluster_metadata", name.replace("-", "-._"))
    topic = {"Name": name, "Configs": some_configs(w, TOPIC_VALUES) if w.chance(0.4) else []}
    if w.chance(0.8):
        return topic | {
            "NumPartitions": w.odd(w.pick(-1, 1, 2, 3), 0, -2),
            "ReplicationFactor": w.odd(w.pick(-1, 1), 0, 2, -2),
        }
    assignments = [{"PartitionIndex": index} | _replicas(w) for index in w.odd([0, 1], [1], [0, 2], [-1])]
    return topic | {"NumPartitions": w.odd(-1, 2), "ReplicationFactor": w.odd(-1, 1), "Assignments": assignments}


@generates("CreateTopics", extra=4)
def create_topics(w: World, version: int) -> None:
    topics = [_new_topic(w, name) for name in w.some(w.topic_names())]
    request = {"Topics": w.odd(topics, topics * 2, []), "validateOnly": w.chance(0.2)}
    w.call("CreateTopics", version, request)
    _learn_topics(w)


@generates("DeleteTopics")
def delete_topics(w: World, version: int) -> None:
    # The first two are spared, so that logs grow long.
    topic = w.choice(
        [*(each for each in w.topics.values() if each.name not in w.topic_names()[:2]), Topic(f"{w.prefix}absent")]
    )
    by_name, by_id = {"Name": w.odd(topic.name, "", "a b")}, {"TopicId": topic.id}
    topics = w.odd(
        [w.pick(by_name, by_id)], [by_name | by_id], [{}], [by_name, by_name], [by_id, by_id], [by_name, by_id]
    )
    names = w.odd([by_name["Name"]], [topic.name] * 2, [])
    w.call("DeleteTopics", version, {"Topics": topics, "TopicNames": names, "TimeoutMs": LONG_MS})
    _learn_topics(w)


@generates("CreatePartitions")
def create_partitions(w: World, version: int) -> None:
    topics = [
        {
            "Name": topic.name,
            "Count": w.odd(topic.partitions + 1, topic.partitions, 0, -1),
            "Assignments": None if w.chance(0.6) else [_replicas(w)] * w.odd(1, 0, 2),
        }
        for topic in w.some_topics()
    ]
    request = {"Topics": w.odd(topics, topics * 2), "TimeoutMs": LONG_MS, "ValidateOnly": w.chance(0.5)}
    w.call("CreatePartitions", version, request)
    _learn_topics(w)


@generates("Metadata")
def metadata(w: World, version: int) -> None:
    by_id = version >= 12 and w.chance(0.5)
    topics = [{"Name": None, "TopicId": t.id} if by_id else {"Name": t.name, "TopicId": NO_ID} for t in w.some_topics()]
    flags = ("AllowAutoTopicCreation", "IncludeClusterAuthorizedOperations", "IncludeTopicAuthorizedOperations")
    asked = w.odd(w.pick(topics, topics, [], None if version else []), topics * 2, [{"Name": "__consumer_offsets"}])
    w.call("Metadata", version, {"Topics": asked} | {flag: w.chance(0.5) for flag in flags})


@generates("DescribeTopicPartitions", extra=5)
def describe_topic_partitions(w: World, version: int) -> None:
    names = [topic.name for topic in w.some_topics()]
    cursor = {"TopicName": w.odd(w.choice(names), "other"), "PartitionIndex": w.odd(w.randrange(3), -1)}
    request = {
        "Topics": [{"Name": name} for name in names],
        "ResponsePartitionLimit": w.odd(w.pick(1, 2, 3, 2000), 0, -1),
        "Cursor": w.pick(None, cursor),
    }
    w.call("DescribeTopicPartitions", version, w.pick(request, request, {}))
