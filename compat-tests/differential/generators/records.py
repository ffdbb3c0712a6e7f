"""Requests that write, read, look up and delete records."""

from dataclasses import replace

from differential.batches import Batch
from differential.schema import Message
from differential.side import UNKNOWN_PRODUCER
from differential.world import LONG_MS, Producer, Topic, World, generates

PAST_MS = 1_600_000_000_000
FUTURE_MS = 9_000_000_000_000
ZSTD = 4
EARLIEST, LATEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD = -2, -1, -3, -4, -5, -6

DAMAGE = {
    "base offset": (7, b"\x05"),
    "leader epoch": (15, b"\x05"),
    "magic": (16, b"\x03"),
    "checksum": (17, b"\x00\x00\x00\x00"),
    "control flag": (22, b"\x20"),
    "append time flag": (22, b"\x08"),
    "last offset delta": (26, b"\x09"),
    "highest timestamp": (35, bytes(8)),
    "count": (60, b"\x09"),
    "no records": (60, b"\x00"),
}


def _batch(w: World, version: int, producer: Producer | None, topic: Topic, index: int, alone: bool) -> Batch:
    """Only a batch that is `alone` in its request is damaged or disowned, for which Kafka may refuse the others."""
    records = tuple(
        (
            w.odd(PAST_MS + w.randrange(100), -1, FUTURE_MS),
            w.odd(w.randbytes(2), None),
            w.pick(None, b"", b"value" * w.randrange(30)),
        )
        for _ in range(w.randint(1, 3))
    )
    batch = Batch(records, codec=w.odd(w.pick(0, 0, w.randint(1, 4 if version >= 7 else 3)), ZSTD))
    if alone and (patch := w.odd(None, *DAMAGE.values())):
        batch = replace(batch, codec=0, patch=patch)
    if not producer:
        return batch
    key = topic.id, index
    sequence = producer.sequences.get(key, 0)
    batch = replace(batch, producer_id=producer.id, epoch=producer.epoch, sequence=sequence)
    batch = replace(batch, transactional=bool(producer.transactional_id))
    if not alone:
        return batch
    unknown, zombie = replace(batch, producer_id=UNKNOWN_PRODUCER), replace(batch, epoch=max(producer.epoch - 1, 0))
    if producer.transactional_id and key not in producer.written:
        # Kafka may know the producer here from a marker alone, and remembers the sequence of a refused first batch.
        return w.odd(batch, unknown, *[zombie] * (producer.epoch > 0))
    if key in producer.last and w.chance(0.2):
        return producer.last[key]
    astray = [replace(batch, sequence=wrong) for wrong in (sequence + 1, 0, -1)]
    others = replace(batch, epoch=producer.epoch + 1), replace(batch, transactional=not batch.transactional)
    return w.odd(batch, unknown, zombie, *astray, *others)


def _targets(w: World, version: int, producer: Producer | None) -> list[tuple[Topic, list[int]]]:
    if producer and producer.transactional_id and version < 12:
        topic, index = w.choice(producer.added) if producer.added else (w.some_topics()[0], 0)
        # A topic that has been deleted since is a fault already.
        w.may_err &= topic in w.topics.values()
        return [(topic, [index])]
    targets = [(topic, w.some_partitions(topic)) for topic in w.some_topics()]
    return w.pick(targets, [(targets[0][0], targets[0][1][:1])])


@generates("Produce", extra=70)
def produce(w: World, version: int) -> None:
    producer = w.pick(None, *w.producers)
    if producer and producer.transactional_id and version >= 3 and w.chance(0.3):
        # Only these versions add a partition to the transaction, and they are few.
        produce(w, w.pick(12, 13))
    targets = _targets(w, version, producer)
    alone = sum(len(indexes) for _, indexes in targets) == 1
    sent = {(t.id, index): _batch(w, version, producer, t, index, alone) for t, indexes in targets for index in indexes}
    request = {
        "TransactionalId": w.odd(producer and producer.transactional_id, None),
        "Acks": w.odd(-1, 2, -2) if producer else w.pick(-1, 1, 0),
        "TimeoutMs": LONG_MS,
        "TopicData": [
            {
                "Name": t.name,
                "TopicId": t.id,
                "PartitionData": [{"Index": i, "Records": sent[t.id, i]} for i in indexes],
            }
            for t, indexes in targets
        ],
    }
    for answer in w.call("Produce", version, request).get("Responses", []):
        (topic,) = (t for t, _ in targets if t.name == answer.get("Name") or t.id == answer.get("TopicId"))
        for each in answer["PartitionResponses"]:
            if not each["ErrorCode"]:
                batch = sent[topic.id, each["Index"]]
                topic.ends[each["Index"]] = each["BaseOffset"] + len(batch.records)
                if producer and batch is not producer.last.get((topic.id, each["Index"])):
                    producer.written.add((topic.id, each["Index"]))
                    producer.last[topic.id, each["Index"]] = batch
                    producer.sequences[topic.id, each["Index"]] = batch.sequence + len(batch.records)


def _leader_epoch(w: World) -> Message:
    return {"CurrentLeaderEpoch": w.odd(w.pick(-1, 0), 1)}


def _session(w: World, version: int) -> tuple[int, int]:
    session, epoch, by_id = w.session
    if session and by_id == (version >= 13) and w.chance(0.5):
        return w.odd(session, 7), w.odd(epoch, epoch + 1, 0, -1)
    return 0, w.odd(w.pick(-1, -1, 0), 1)


@generates("Fetch", extra=25)
def fetch(w: World, version: int) -> None:
    def limit(*tight: int) -> int:
        """Tight only outside a session, in which the brokers take turns among the partitions differently."""
        return w.odd(w.pick(1 << 20, 1 << 20, *tight), 0, 1) if epoch == -1 else 1 << 20

    def partition(topic: Topic, index: int) -> Message:
        size = {"PartitionMaxBytes": limit(250)}
        position = {"FetchOffset": w.offset(topic, index), "LastFetchedEpoch": w.odd(w.pick(-1, 0), 1)}
        return {"Partition": index} | _leader_epoch(w) | position | size

    session, epoch = _session(w, version)
    topics = [
        {"Topic": t.name, "TopicId": t.id, "Partitions": [partition(t, index) for index in w.some_partitions(t)]}
        for t in w.some_topics()
    ]
    forgotten = [{"Topic": t.name, "TopicId": t.id, "Partitions": [0]} for t in w.some_topics()]
    forgotten = [each for each in forgotten if all(each["TopicId"] != asked["TopicId"] for asked in topics)]
    request = {
        "MinBytes": w.pick(0, 1),
        "MaxBytes": limit(),
        "IsolationLevel": w.pick(0, 1),
        "SessionId": session,
        "SessionEpoch": epoch,
        "Topics": topics if epoch <= 0 or w.chance(0.5) else [],
        "ForgottenTopicsData": forgotten if epoch > 0 and w.chance(0.3) else [],
    }
    if granted := w.call("Fetch", version, request).get("SessionId"):
        w.session = granted, epoch + 1, version >= 13


@generates("ListOffsets", extra=15)
def list_offsets(w: World, version: int) -> None:
    def partition(index: int) -> Message:
        special = w.pick(
            EARLIEST, LATEST, LATEST, MAX_TIMESTAMP, EARLIEST_LOCAL, LATEST_TIERED, EARLIEST_PENDING_UPLOAD
        )
        timestamp = w.odd(w.pick(special, PAST_MS + w.randrange(110)), 0, FUTURE_MS, -7)
        return {"PartitionIndex": index, "Timestamp": timestamp} | _leader_epoch(w)

    topics = [{"Name": t.name, "Partitions": list(map(partition, w.some_partitions(t)))} for t in w.some_topics()]
    request = {
        "ReplicaId": -1,
        "IsolationLevel": w.pick(0, 1),
        "Topics": w.odd(topics, topics * 2),
        "TimeoutMs": LONG_MS,
    }
    w.call("ListOffsets", version, request)


@generates("OffsetForLeaderEpoch", extra=2)
def offset_for_leader_epoch(w: World, version: int) -> None:
    def partition(index: int) -> Message:
        return {"Partition": index, "LeaderEpoch": w.pick(0, 0, -1, 1)} | _leader_epoch(w)

    topics = [{"Topic": t.name, "Partitions": list(map(partition, w.some_partitions(t)))} for t in w.some_topics()]
    w.call("OffsetForLeaderEpoch", version, {"ReplicaId": -1, "Topics": topics})


@generates("DeleteRecords", extra=1)
def delete_records(w: World, version: int) -> None:
    topics = [
        {"Name": t.name, "Partitions": [{"PartitionIndex": i, "Offset": w.offset(t, i)} for i in w.some_partitions(t)]}
        for t in w.some_topics()
    ]
    w.call("DeleteRecords", version, {"Topics": topics, "TimeoutMs": LONG_MS})
