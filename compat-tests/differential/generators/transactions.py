"""Requests of idempotent and transactional producers, and of those who watch them."""

from differential.generators.offsets import commits
from differential.schema import Message
from differential.side import UNKNOWN_PRODUCER
from differential.world import LONG_MS, Producer, World, generates

STATES = ["Empty", "Ongoing", "CompleteCommit", "CompleteAbort", "Dead"]


def _transactional(w: World) -> Producer:
    return w.choice(w.producers[1:])


def _identity(w: World, producer: Producer) -> Message:
    return {
        "TransactionalId": w.odd(producer.transactional_id, f"{w.prefix}absent", ""),
        "ProducerId": w.odd(producer.id, UNKNOWN_PRODUCER),
        "ProducerEpoch": w.odd(producer.epoch, producer.epoch - 1, producer.epoch + 1),
    }


@generates("InitProducerId", extra=3)
def init_producer_id(w: World, version: int) -> None:
    producer = w.choice([each for each in w.producers if each.id == UNKNOWN_PRODUCER] or w.producers)
    request = {
        "TransactionalId": w.odd(producer.transactional_id, ""),
        "TransactionTimeoutMs": w.odd(LONG_MS, 0, -1, LONG_MS + 1),
    }
    if producer.id != UNKNOWN_PRODUCER and w.chance(0.4):
        if producer.transactional_id:
            answer = w.call("DescribeTransactions", 0, {"TransactionalIds": [producer.transactional_id]})
            if (state := answer["TransactionStates"][0])["TransactionState"] == "Ongoing":
                producer.id, producer.epoch = state["ProducerId"], state["ProducerEpoch"]
                w.may_err = False
        request["ProducerId"] = w.odd(producer.id, UNKNOWN_PRODUCER, -1)
        request["ProducerEpoch"] = w.odd(producer.epoch, producer.epoch - 1, producer.epoch + 1, -1)
    if (answer := w.call("InitProducerId", version, request)).get("ErrorCode") == 0:
        producer.become(answer)


@generates("AddPartitionsToTxn", extra=12)
def add_partitions_to_txn(w: World, version: int) -> None:
    producer = _transactional(w)
    wanted = [(topic, w.some_partitions(topic)) for topic in w.some_topics()]
    request = _identity(w, producer) | {"Topics": [{"Name": t.name, "Partitions": indexes} for t, indexes in wanted]}
    answer = w.call("AddPartitionsToTxn", version, {f"V3AndBelow{name}": value for name, value in request.items()})
    if not answer["ResultsByTopicV3AndBelow"][0]["ResultsByPartition"][0]["PartitionErrorCode"]:
        producer.added += [(topic, index) for topic, indexes in wanted for index in indexes]


@generates("AddOffsetsToTxn", extra=2)
def add_offsets_to_txn(w: World, version: int) -> None:
    w.call("AddOffsetsToTxn", version, _identity(w, _transactional(w)) | {"GroupId": w.group_id(w.choice(w.groups()))})


@generates("TxnOffsetCommit", extra=10)
def txn_offset_commit(w: World, version: int) -> None:
    producer = _transactional(w)
    request: Message = _identity(w, producer) | {"TransactionalId": producer.transactional_id} | commits(w)
    first = w.topics[w.topic_names()[0]]
    others = [topic for topic in request["Topics"] if topic["Name"] != first.name]
    known = {"Name": first.name, "TopicId": first.id, "Partitions": [{"CommittedOffset": w.randrange(10**6)}]}
    w.call("TxnOffsetCommit", version, request | {"Topics": [known, *others]})


@generates("EndTxn", extra=16)
def end_txn(w: World, version: int) -> None:
    producer = _transactional(w)
    request = _identity(w, producer) | {"Committed": w.chance(0.5)}
    # Sometimes again, as after a lost answer.
    for _ in range(w.pick(1, 1, 2)):
        answer = w.call("EndTxn", version, request)
    if not answer["ErrorCode"]:
        producer.added, producer.written = [], set()
        if version >= 5:
            producer.become(answer)


@generates("WriteTxnMarkers", extra=1)
def write_txn_markers(w: World, version: int) -> None:
    """Aborts only where it must fail: where it succeeds, Klamm does other things than Kafka on purpose."""
    topic = w.some_topics()[0]
    marker = {
        "ProducerId": _transactional(w).id,
        "Topics": [{"Name": topic.name, "PartitionIndexes": [w.pick(-1, 99)]}],
    }
    w.call("WriteTxnMarkers", version, {"Markers": w.odd([marker], [])})


@generates("DescribeProducers", extra=10)
def describe_producers(w: World, version: int) -> None:
    topics = [{"Name": topic.name, "PartitionIndexes": w.some_partitions(topic)} for topic in w.some_topics()]
    w.call("DescribeProducers", version, {"Topics": topics})


@generates("DescribeTransactions", extra=12)
def describe_transactions(w: World, version: int) -> None:
    ids = [_identity(w, producer)["TransactionalId"] for producer in w.some(w.producers[1:])]
    w.call("DescribeTransactions", version, {"TransactionalIds": ids})


@generates("ListTransactions", extra=4)
def list_transactions(w: World, version: int) -> None:
    request = {
        "StateFilters": w.odd(w.pick([], w.some(STATES, 3)), ["ongoing"], ["Ongoing", "other"]),
        "ProducerIdFilters": w.pick([], [], [producer.id for producer in w.some(w.producers)]),
        "DurationFilter": w.pick(-1, -1, -1, LONG_MS),
        "TransactionalIdPattern": w.odd(w.pick(None, None, ".*x", "x", ""), "(", "(?=x)"),
    }
    w.call("ListTransactions", version, request)
