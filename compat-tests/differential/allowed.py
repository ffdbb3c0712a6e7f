"""The differences that Klamm has on purpose. Each names its row in the docs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from differential.schema import Message
from differential.settle import error_codes

UNKNOWN_SERVER_ERROR, UNSTABLE_OFFSET_COMMIT, PRODUCER_FENCED = -1, 88, 90
BROKER_LOGGER = 8
LOG_APPEND_TIME, CONTROL = 0x08, 0x20

# Requests that no generator makes, since the brokers' states would part.
NOT_SENT = [
    "Auto-creation, and the first FindCoordinator",
    "An unknown dynamic broker setting",
    "A leader epoch below -1",
    "TxnOffsetCommit with the wrong transactional id",
    "TxnOffsetCommit for unknown partitions alone",
    "A refused JoinGroup",
    "A refused first batch",
    "OffsetDelete during a rebalance",
    "AlterConfigs that names a topic twice",
    "A new pattern",
    "A heartbeat with the previous epoch",
    "A partition that is both fetched and forgotten",
    "An empty subscription",
    "The move to the consumer protocol in mid-rebalance",
    "InitProducerId from a producer that is already fenced",
    "A tie between assignors",
    "A member that joins again under another instance id",
    "A static member that joins again under its own member id",
    "A join without a rack or an assignor",
    "A change to a subscribed topic",
    "The move to the classic protocol",
    "WriteTxnMarkers with a commit",
    "WriteTxnMarkers where the producer has nothing open",
    "An operator aborts a transaction that its coordinator knows",
    "An older Produce names a partition outside the transaction",
]


@dataclass
class Exchange:
    api: str
    version: int
    request: Message
    kafka: Message
    klamm: Message
    earlier: "list[Exchange]"

    def pairs(self, path: str) -> Iterator[tuple[Message, Message]]:
        """The two answers' items at a path such as `Topics.Partitions`, where both have as many."""
        kafka, klamm = items(self.kafka, path), items(self.klamm, path)
        return zip(kafka, klamm, strict=True) if len(kafka) == len(klamm) else iter([])

    def ignore(self, path: str, *fields: str) -> None:
        for kafka, klamm in self.pairs(path):
            adopt(kafka, klamm, *fields)


Rule = Callable[[Exchange], None]
RULES: list[tuple[str, tuple[str, ...], Rule]] = []


def reconcile(exchange: Exchange) -> None:
    """Takes the allowed differences out of the two answers."""
    for _, apis, rule in RULES:
        if exchange.api in apis:
            rule(exchange)


def allow(subject: str, *apis: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.append((subject, apis, rule))
        return rule

    return register


def items(message: Message, path: str) -> list[Message]:
    found = [message]
    for name in filter(None, path.split(".")):
        found = [item for each in found for item in each.get(name) or []]
    return found


def adopt(kafka: Message, klamm: Message, *fields: str) -> None:
    klamm.update({name: kafka[name] for name in fields if name in kafka})


def _keep(message: Message, field: str, wanted: Callable[[Any], object]) -> None:
    if message.get(field):
        message[field] = list(filter(wanted, message[field]))


@allow("Advertised APIs", "ApiVersions")
def _(x: Exchange) -> None:
    served = {each["ApiKey"] for each in items(x.klamm, "ApiKeys")}
    _keep(x.kafka, "ApiKeys", lambda each: each["ApiKey"] in served)
    for kafka, klamm in x.pairs("ApiKeys"):
        if kafka["ApiKey"] == 24 and klamm["MaxVersion"] == 3:
            adopt(kafka, klamm, "MaxVersion")


@allow("Features", "ApiVersions")
def _(x: Exchange) -> None:
    x.ignore("", "SupportedFeatures", "FinalizedFeaturesEpoch")
    built = {each["Name"] for each in items(x.klamm, "FinalizedFeatures")}
    _keep(x.kafka, "FinalizedFeatures", lambda each: each["Name"] in built)
    for kafka, klamm in x.pairs("FinalizedFeatures"):
        if kafka["Name"] == "metadata.version":
            adopt(kafka, klamm, "MinVersionLevel", "MaxVersionLevel")


@allow("The metadata log", "DescribeQuorum")
def _(x: Exchange) -> None:
    x.ignore("Topics.Partitions", "LeaderEpoch", "HighWatermark")
    x.ignore("Topics.Partitions.CurrentVoters", "LogEndOffset", "ReplicaDirectoryId")
    x.ignore("Nodes.Listeners", "Name", "Port")


@allow("Log directories", "DescribeLogDirs")
def _(x: Exchange) -> None:
    x.ignore("Results", "UsableBytes")
    trimmed = {t["Name"] for each in x.earlier if each.api == "DeleteRecords" for t in each.request["Topics"]}
    for kafka, klamm in x.pairs("Results.Topics"):
        if kafka["Name"].startswith("__") or kafka["Name"] in trimmed:
            adopt(kafka, klamm, "Partitions")


@allow("Loggers", "ListConfigResources")
def _(x: Exchange) -> None:
    _keep(x.kafka, "ConfigResources", lambda each: each.get("ResourceType") != BROKER_LOGGER)


@allow("A denied DescribeUserScramCredentials", "DescribeUserScramCredentials")
def _(x: Exchange) -> None:
    if x.kafka["ErrorCode"]:
        x.ignore("Results", "User")


@allow("A setting's spelling", "CreateTopics")
def _(x: Exchange) -> None:
    for kafka, klamm in x.pairs("Topics.Configs"):
        if kafka["Value"] in ("FALSE", " 5 ", "+7", "1", "0") and kafka["ConfigSource"] == 1:
            adopt(kafka, klamm, "Value")


@allow("A setting's synonyms", "DescribeConfigs")
def _(x: Exchange) -> None:
    for config in items(x.kafka, "Results.Configs"):
        _keep(config, "Synonyms", lambda each: not each["Name"].endswith((".hours", ".scheduler.interval.ms")))


@allow(
    "Something named twice in a request",
    "IncrementalAlterConfigs",
    "ListOffsets",
    "DescribeGroups",
    "DeleteGroups",
    "DescribeTransactions",
    "ConsumerGroupDescribe",
)
def _(x: Exchange) -> None:
    if any(isinstance(asked, list) and len(_once(asked)) < len(asked) for asked in x.request.values()):
        for answer in (x.kafka, x.klamm):
            answer.update({name: _once(value) for name, value in answer.items() if isinstance(value, list)})


def _once(values: list[Any]) -> list[Any]:
    return [each for place, each in enumerate(values) if each not in values[:place]]


@allow("A fetch response", "Fetch")
def _(x: Exchange) -> None:
    # Kafka lists a topic again for its refused partitions.
    for answer in (x.kafka, x.klamm):
        partitions = [
            {"Topic": topic.get("TopicId") or topic["Topic"]} | each
            for topic in items(answer, "Responses")
            for each in topic["Partitions"]
        ]
        answer["Responses"] = [{"Partitions": sorted(partitions, key=repr)}]
    for kafka, klamm in x.pairs("Responses.Partitions"):
        if klamm["Records"]:
            del kafka["Records"][len(klamm["Records"]) :]
    for each in items(x.kafka, "Responses.Partitions") + items(x.klamm, "Responses.Partitions"):
        each["AbortedTransactions"] = list(_dropped(each["Records"], each["AbortedTransactions"]))


def _dropped(batches: list[Message], aborted: list[Message]) -> Iterator[int]:
    """The offsets of the batches that a consumer skips."""
    aborting = set()
    for batch in batches:
        aborting |= {each["ProducerId"] for each in aborted if each["FirstOffset"] <= batch["LastOffset"]}
        aborted = [each for each in aborted if each["FirstOffset"] > batch["LastOffset"]]
        if batch["Attributes"] & CONTROL:
            aborting.discard(batch["ProducerId"])
        elif batch["ProducerId"] in aborting:
            yield batch["BaseOffset"]


@allow("A marker's timestamp type", "Fetch")
def _(x: Exchange) -> None:
    for batch in items(x.kafka, "Responses.Partitions.Records"):
        if batch["Attributes"] & CONTROL:
            batch["Attributes"] &= ~LOG_APPEND_TIME


@allow("After DeleteRecords", "Fetch")
def _(x: Exchange) -> None:
    for kafka, klamm in x.pairs("Responses.Partitions"):
        if kafka["LastStableOffset"] < _log_start(x, None, kafka["PartitionIndex"]) >= klamm["LastStableOffset"]:
            adopt(kafka, klamm, "LastStableOffset")


@allow("After DeleteRecords", "ListOffsets")
def _(x: Exchange) -> None:
    for topics in x.pairs("Topics"):
        for kafka, klamm in zip(*(topic["Partitions"] for topic in topics), strict=False):
            if 0 <= kafka["Offset"] < _log_start(x, topics[0]["Name"], kafka["PartitionIndex"]):
                adopt(kafka, klamm, "Offset", "Timestamp", "LeaderEpoch")


def _log_start(x: Exchange, name: str | None, index: int) -> int:
    """The furthest that DeleteRecords has cut a partition of this index, in the named topic or in any."""
    topics = [topic for each in x.earlier if each.api == "DeleteRecords" for topic in each.kafka["Topics"]]
    cuts = [each for topic in topics if name in (None, topic["Name"]) for each in topic["Partitions"]]
    return max((int(each["LowWatermark"]) for each in cuts if each["PartitionIndex"] == index), default=0)


@allow("DescribeGroups during a rebalance", "DescribeGroups")
def _(x: Exchange) -> None:
    for group in items(x.kafka, "Groups"):
        for member in group["Members"] if group["GroupState"].endswith("Rebalance") else []:
            member["MemberAssignment"] = b""


@allow("EndTxn with the previous epoch", "EndTxn")
def _(x: Exchange) -> None:
    ends = [each for each in x.earlier if each.api == "EndTxn" and each.version < 5 and not each.kafka["ErrorCode"]]
    ended = {(each.request["ProducerId"], each.request["ProducerEpoch"]) for each in ends}
    is_overtaken = (x.request["ProducerId"], x.request["ProducerEpoch"] + 1) in ended
    if x.version >= 5 and is_overtaken and x.klamm["ErrorCode"] == PRODUCER_FENCED:
        x.kafka.update(x.klamm)


@allow("A member that waits for partitions", "ConsumerGroupHeartbeat")
def _(x: Exchange) -> None:
    if x.klamm["HeartbeatIntervalMs"] == 1000:
        x.ignore("", "HeartbeatIntervalMs")


@allow("An assignment for a classic member", "SyncGroup")
def _(x: Exchange) -> None:
    if x.request["GroupId"].endswith("mixed") and x.kafka["Assignment"][2:] == x.klamm["Assignment"][2:]:
        x.ignore("", "Assignment")


@allow("The greatest timestamp for `read_committed`", "ListOffsets")
def _(x: Exchange) -> None:
    asked = {each["PartitionIndex"] for each in items(x.request, "Topics.Partitions") if each["Timestamp"] == -3}
    for kafka, klamm in x.pairs("Topics.Partitions"):
        if x.request.get("IsolationLevel") and kafka["PartitionIndex"] in asked and kafka["Offset"] == -1:
            adopt(kafka, klamm, "Offset", "Timestamp", "LeaderEpoch")


@allow("An assignment", "ConsumerGroupHeartbeat")
def _(x: Exchange) -> None:
    answers = [each.kafka for each in x.earlier if each.api == x.api and each.kafka["MemberId"] == x.kafka["MemberId"]]
    given = [each["Assignment"] for each in answers if each["Assignment"]]
    if x.kafka["Assignment"] is None and [x.klamm["Assignment"]] == given[-1:]:
        x.ignore("", "Assignment")


@allow("A share group's start offset", "DescribeShareGroupOffsets")
def _(x: Exchange) -> None:
    for kafka, klamm in x.pairs("Groups.Topics.Partitions"):
        if 0 <= kafka["StartOffset"] < klamm["StartOffset"]:
            adopt(kafka, klamm, "StartOffset")


@allow("A share fetch's answer", "ShareFetch", "ShareAcknowledge")
def _(x: Exchange) -> None:
    for answer in (x.kafka, x.klamm):
        for each in items(answer, "Responses.Partitions"):
            ranges = items(each, "AcquiredRecords")
            counts = {at: it["DeliveryCount"] for it in ranges for at in range(it["FirstOffset"], it["LastOffset"] + 1)}
            each["AcquiredRecords"] = [
                {"FirstOffset": at, "LastOffset": at, "DeliveryCount": counts[at]} for at in sorted(counts)
            ]
            batches = items(each, "Records")
            each["Records"] = [it for it in batches if counts.keys() & range(it["BaseOffset"], it["LastOffset"] + 1)]
    for kafka, klamm in x.pairs("Responses.Partitions"):
        if klamm["CurrentLeader"] == {"LeaderId": -1, "LeaderEpoch": -1}:
            adopt(kafka, klamm, "CurrentLeader")


@allow("A refused JoinGroup", "JoinGroup")
def _(x: Exchange) -> None:
    if x.kafka["ErrorCode"] and not x.kafka["MemberId"]:
        x.ignore("", "MemberId")


@allow("The answer to a batch that is refused or repeated", "Produce")
def _(x: Exchange) -> None:
    for kafka, klamm in x.pairs("Responses.PartitionResponses"):
        if kafka["ErrorCode"]:
            adopt(kafka, klamm, "LogStartOffset")
            if not klamm.get("RecordErrors") and any(
                each["Records"].patch == (22, bytes([LOG_APPEND_TIME]))
                for each in items(x.request, "TopicData.PartitionData")
            ):
                adopt(kafka, klamm, "RecordErrors")
        elif kafka["LogAppendTimeMs"] != "now" and klamm["LogAppendTimeMs"] == -1:
            adopt(kafka, klamm, "LogAppendTimeMs")


@allow("A marker in DescribeProducers", "DescribeProducers")
def _(x: Exchange) -> None:
    for kafka, klamm in x.pairs("Topics.Partitions"):
        writers = {each["ProducerId"] for each in klamm["ActiveProducers"]}
        kafka["ActiveProducers"] = [
            each for each in kafka["ActiveProducers"] if each["ProducerId"] in writers or each["LastSequence"] >= 0
        ]
    for kafka, klamm in x.pairs("Topics.Partitions.ActiveProducers"):
        if kafka["LastTimestamp"] == "now" and kafka["CurrentTxnStartOffset"] < 0:
            adopt(kafka, klamm, "LastTimestamp")
        if klamm["CoordinatorEpoch"] == -1:
            adopt(kafka, klamm, "CoordinatorEpoch")


@allow("A stable offset", "OffsetFetch")
def _(x: Exchange) -> None:
    commits = [each for each in x.earlier if each.api in ("OffsetCommit", "TxnOffsetCommit")]
    while commits and commits[0].api != "TxnOffsetCommit":
        commits.pop(0)
    later = {each["CommittedOffset"] for commit in commits[1:] for each in items(commit.request, "Topics.Partitions")}
    for kafka, klamm in [*x.pairs("Topics.Partitions"), *x.pairs("Groups.Topics.Partitions")]:
        if kafka["ErrorCode"] == UNSTABLE_OFFSET_COMMIT and klamm["CommittedOffset"] in later:
            klamm.update(kafka)


@allow("Bad input that Kafka does not foresee", "IncrementalAlterConfigs", "DescribeTopicPartitions")
def _(x: Exchange) -> None:
    if UNKNOWN_SERVER_ERROR in error_codes(x.kafka) and any(error_codes(x.klamm)):
        x.klamm.update(x.kafka)


def allow_codes(subject: str, api: str, path: str, kafkas: set[int], klamms: set[int]) -> None:
    """Where Kafka refuses an item with one of its codes, Klamm may use one of its own."""

    @allow(subject, api)
    def _(x: Exchange) -> None:
        for kafka, klamm in x.pairs(path):
            if kafka.get("ErrorCode") in kafkas and klamm.get("ErrorCode") in klamms:
                klamm.update(kafka)


_PRODUCED, _TWO_FAULTS = "Responses.PartitionResponses", "A request with two faults"
_BAD_TRANSACTION = {47, 48, 49, 120}
allow_codes("Log directories", "AlterReplicaLogDirs", "Results.Partitions", {56}, {57})
allow_codes("A deleted topic in a fetch session", "Fetch", "Responses.Partitions", {3, 103}, {100})
allow_codes("A batch with an unknown magic byte", "Produce", _PRODUCED, {2}, {87})
allow_codes(_TWO_FAULTS, "Produce", _PRODUCED, {2}, {3, 100})
allow_codes("An illegal topic name in DescribeProducers", "DescribeProducers", "Topics.Partitions", {17}, {3})
allow_codes(_TWO_FAULTS, "Produce", _PRODUCED, _BAD_TRANSACTION | {53}, {2, 10, 21, 32, 76, 87})
allow_codes(_TWO_FAULTS, "Produce", _PRODUCED, {3, 76, 87, 100}, {21})
allow_codes(_TWO_FAULTS, "CreateTopics", "Topics", {36}, {40})
allow_codes(_TWO_FAULTS, "TxnOffsetCommit", "Topics.Partitions", {3, 100}, _BAD_TRANSACTION)
allow_codes(_TWO_FAULTS, "ListOffsets", "Topics.Partitions", {35}, {3})
allow_codes(_TWO_FAULTS, "ConsumerGroupHeartbeat", "", {25, 69, 82}, {42})
allow_codes("The metadata log", "AddRaftVoter", "", {35}, {127})
allow_codes("The metadata log", "RemoveRaftVoter", "", {35}, {127})
