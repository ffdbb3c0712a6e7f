"""Brings a broker to rest. Kafka finishes some work after it has answered, and the next answer must not race it."""

from collections.abc import Iterator
from itertools import count
from typing import Any

from differential import outsiders
from differential.schema import Message
from differential.side import NAMES, Side, now_ms
from harness.waiting import wait_for, wait_until

# The topic, group and transactional id that this module uses. Sequences take it for another seed's, and ignore it.
MARK = f"{NAMES}less"
TOPIC, BROKER = 2, 4
CONCURRENT_TRANSACTIONS = 51
POLL_SECONDS = 0.001

CHANGE_METADATA = {"CreateTopics", "DeleteTopics", "CreatePartitions", "AlterConfigs", "IncrementalAlterConfigs"}
CHANGE_METADATA |= {"AlterClientQuotas"}
CHANGE_METADATA |= {"CreateAcls", "DeleteAcls", "AlterUserScramCredentials"}
END_TRANSACTIONS = {"InitProducerId", "EndTxn"}

_marks = count(now_ms())


def error_codes(value: Any) -> Iterator[int]:
    """Every code in an answer, at any depth."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from [each] if name.endswith("ErrorCode") else error_codes(each)
    elif isinstance(value, list):
        for each in value:
            yield from error_codes(each)


def warm_up(side: Side) -> None:
    """Makes the internal topics, waits until both coordinators have loaded, and clears what earlier sequences left."""
    side.ask("CreateTopics", 7, {"Topics": [{"Name": MARK, "NumPartitions": 1, "ReplicationFactor": 1}]})
    for key_type in (0, 1):
        _until_done(side, "FindCoordinator", 3, {"Key": MARK, "KeyType": key_type})
    _until_done(side, "InitProducerId", 2, {"TransactionalId": MARK, "TransactionTimeoutMs": 1000})
    # With this feature, Kafka keeps a `min.insync.replicas` among the cluster's settings that nobody may remove.
    off = {"Feature": "eligible.leader.replicas.version", "UpgradeType": 2}
    _until_done(side, "UpdateFeatures", 2, {"FeatureUpdates": [off]})
    names = [each["Name"] for each in side.ask("Metadata", 1, {"Topics": None})["Topics"] if not each["IsInternal"]]
    side.ask("DeleteTopics", 5, {"TopicNames": [name for name in names if name != MARK], "TimeoutMs": 60_000})
    for entry in side.ask("DescribeClientQuotas", 1, {})["Entries"]:
        removals = [{"Key": each["Key"], "Remove": True} for each in entry["Values"]]
        side.ask("AlterClientQuotas", 1, {"Entries": [{"Entity": entry["Entity"], "Ops": removals}]})
    _until_done(side, "CreateAcls", 3, {"Creations": outsiders.ACLS})
    resources = [{"ResourceType": BROKER, "ResourceName": name} for name in ("", "1")]
    settle(side, "AlterConfigs", side.ask("AlterConfigs", 2, {"Resources": resources}))


def outlast_markers(side: Side, api: str, version: int, request: Message, answer: Message) -> Message:
    """Asks again, as a client would, while the answer is that a transaction is still being ended."""
    answers = iter([answer])
    return wait_until(
        lambda: next(answers, None) or side.ask(api, version, request),
        lambda answer: CONCURRENT_TRANSACTIONS not in error_codes(answer),
        POLL_SECONDS,
    )


def settle(side: Side, api: str, answer: Message) -> None:
    if api in CHANGE_METADATA and 0 in error_codes(answer):
        # Kafka shows an image before it acts on it. Once it shows a later one, it has acted on the first.
        _pass_a_mark(side)
        _pass_a_mark(side)
        _commit_group_changes(side)
    if api in END_TRANSACTIONS:
        ending = {"StateFilters": ["PrepareCommit", "PrepareAbort", "PrepareEpochFence"]}
        wait_for(lambda: side.ask("ListTransactions", 0, ending)["TransactionStates"], [], POLL_SECONDS)


def _until_done(side: Side, api: str, version: int, request: Message) -> None:
    wait_until(lambda: side.ask(api, version, request), lambda answer: not any(error_codes(answer)))


def _pass_a_mark(side: Side) -> None:
    key, mark = "delete.retention.ms", str(next(_marks))
    resource = {"ResourceType": TOPIC, "ResourceName": MARK}
    _until_done(side, "AlterConfigs", 2, {"Resources": [resource | {"Configs": [{"Name": key, "Value": mark}]}]})
    describe = {"Resources": [resource | {"ConfigurationKeys": [key]}]}
    wait_for(lambda: side.ask("DescribeConfigs", 4, describe)["Results"][0]["Configs"][0]["Value"], mark, POLL_SECONDS)


def _commit_group_changes(side: Side) -> None:
    """All groups share one log, so a commit there follows whatever their coordinator did unasked."""
    _until_done(side, "OffsetCommit", 8, {"GroupId": MARK, "Topics": [{"Name": MARK, "Partitions": [{}]}]})
