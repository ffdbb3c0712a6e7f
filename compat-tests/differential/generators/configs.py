"""Requests that read and change the settings of topics, groups and brokers."""

from collections.abc import Mapping, Sequence

from differential.schema import Message
from differential.settle import BROKER, TOPIC
from differential.world import LONG_MS, World, generates

BROKER_LOGGER, CLIENT_METRICS, GROUP = 8, 16, 32
SET, DELETE, APPEND, SUBTRACT = range(4)

# For each key, values that are good and values that are bad.
Values = Mapping[str, tuple[Sequence[str], Sequence[str]]]
TOPIC_VALUES: Values = {
    "cleanup.policy": (["compact", "delete", "compact,delete", "delete,compact"], ["other", "Compact", ""]),
    "compression.type": (["producer", "uncompressed"], ["none", "GZIP"]),
    "max.message.bytes": (["200", "1000000"], ["-1", "2147483648"]),
    "message.timestamp.type": (["CreateTime", "LogAppendTime"], ["createtime"]),
    "message.timestamp.after.max.ms": (["0", "9223372036854775807"], ["-1"]),
    "min.cleanable.dirty.ratio": (["0.25", "1", "0"], ["1.5", "half"]),
    "min.compaction.lag.ms": (["0", "5000"], ["-1"]),
    "max.compaction.lag.ms": (["1000", "9000"], ["0"]),
    "min.insync.replicas": (["1", "2"], ["0"]),
    "preallocate": (["false", "FALSE"], ["no"]),
    "retention.bytes": (["-1", "-5", "+7"], ["1.0"]),
    "retention.ms": (["-1", " 5 ", "9223372036854775807"], ["-2", "9223372036854775808"]),
    "segment.bytes": (["1048576"], ["1048575", ""]),
}
_VALUES: dict[int, Values] = {
    TOPIC: TOPIC_VALUES,
    BROKER: {
        "log.retention.bytes": (["-1", "1000000"], ["many"]),
        "log.cleaner.delete.retention.ms": (["5", "6"], ["-1"]),
        "log.message.timestamp.type": (["CreateTime"], ["other"]),
    },
    GROUP: {
        "consumer.session.timeout.ms": ([str(LONG_MS), str(2 * LONG_MS)], ["44999", str(2 * LONG_MS + 1), "long"]),
        "consumer.heartbeat.interval.ms": (["5000", "15000"], ["4999", "15001"]),
        "consumer.assignment.interval.ms": (["0"], ["-1", "15001"]),
    },
}


def some_configs(w: World, values: Values) -> list[Message]:
    return [
        {
            "Name": key if values is _VALUES[BROKER] else w.odd(key, "other"),
            "Value": w.odd(w.choice(values[key][0]), None, *values[key][1]),
        }
        for key in w.some(list(values))
    ]


def _resource(w: World) -> Message:
    kind = w.pick(TOPIC, TOPIC, TOPIC, BROKER, GROUP)
    if kind == TOPIC:
        name = w.some_topics()[0].name
    else:
        name = w.odd(w.pick("", "1"), "2", "one") if kind == BROKER else w.group_id(w.choice(w.groups()))
    return {"ResourceType": kind, "ResourceName": name}


def _alter(w: World, api: str, version: int, resource: Message, configs: list[Message]) -> None:
    resources = [
        resource | {"ResourceType": w.odd(resource["ResourceType"], 0, 3), "Configs": w.odd(configs, configs * 2, [])}
    ]
    if api != "AlterConfigs":
        resources = w.odd(resources, resources * 2)
    w.call(api, version, {"Resources": resources, "ValidateOnly": w.chance(0.2)})
    w.may_err = False
    _describe(w, 4, resource)


@generates("AlterConfigs", extra=2)
def alter_configs(w: World, version: int) -> None:
    resource = _resource(w)
    _alter(w, "AlterConfigs", version, resource, some_configs(w, _VALUES[resource["ResourceType"]]))


@generates("IncrementalAlterConfigs", extra=8)
def incremental_alter_configs(w: World, version: int) -> None:
    resource = _resource(w)
    configs = some_configs(w, _VALUES[resource["ResourceType"]])
    for config in configs:
        usual = w.randrange(4) if config["Name"] == "cleanup.policy" else w.pick(SET, SET, DELETE)
        config["ConfigOperation"] = w.odd(usual, APPEND, SUBTRACT, 4)
    _alter(w, "IncrementalAlterConfigs", version, resource, configs)


def _describe(w: World, version: int, resource: Message) -> None:
    keys = list(_VALUES[resource["ResourceType"]])
    # Of a broker and a group, Klamm has only some of Kafka's settings.
    asked = w.pick(keys, None, []) if resource["ResourceType"] == TOPIC else keys
    request = {
        "Resources": [resource | {"ConfigurationKeys": w.odd(asked, ["other"])}],
        "IncludeSynonyms": w.chance(0.5),
        "IncludeDocumentation": w.chance(0.1),
    }
    w.call("DescribeConfigs", version, request)


@generates("DescribeConfigs", extra=2)
def describe_configs(w: World, version: int) -> None:
    _describe(w, version, _resource(w))


@generates("ListConfigResources", extra=1)
def list_config_resources(w: World, version: int) -> None:
    kinds = w.some([TOPIC, BROKER, BROKER_LOGGER, CLIENT_METRICS, GROUP], 3)
    w.call("ListConfigResources", version, {"ResourceTypes": w.odd(w.pick(kinds, []), [0], [TOPIC, 3])})
