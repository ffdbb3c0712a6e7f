"""Jobs that write, find and rework records."""

import random
import subprocess
import time
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from .. import wire
from ..brokers import Kind
from ..lab import Topic
from ..wire import Request
from ..workloads import PARTITIONS, shape
from .trial import Job, Trial, check, expect

MIB = 1 << 20
TOPIC_RESOURCE = 2


def compressed(codec: str, stored: str, batches: int, trial: Trial, batch_size: int) -> None:
    topic = trial.topic(PARTITIONS, f"compression.type={stored}")
    load = f"{shape(3, 2, batch_size)} --record-size 170 --payload json --codec {codec}"
    with trial.writing("write"):
        trial.generate(topic, "produce", f"produce {load} --records {batches * batch_size}")


def write_and_read(trial: Trial, topic: Topic, load: str) -> None:
    with trial.writing("write"):
        written = trial.generate(topic, "produce", "produce", load)
    with trial.reading("read"):
        expect("records read", trial.generate(topic, "consume", "consume"), written + topic.partitions)


def small_records(trial: Trial, batch_size: int) -> None:
    load = f"{shape(3, 2, batch_size)} --record-size 10 --records {24_000 * batch_size}"
    write_and_read(trial, trial.topic(PARTITIONS), load)


def large_records(trial: Trial, megabytes: int) -> None:
    load = f"{shape(2, 1, 1)} --in-flight 2 --record-size {megabytes}MB --records 100"
    write_and_read(trial, trial.topic(4, f"max.message.bytes={(megabytes + 1) * MIB}"), load)


def transactions(trial: Trial, producers: int) -> None:
    topic = trial.topic(PARTITIONS)
    trial.generate(topic, "commit", f"transact --producers {producers} --records {producers * 5}")
    with trial.writing("commit"):
        trial.generate(topic, "commit", f"transact --producers {producers} --records {producers * 300}")


def share_group(trial: Trial, members: int) -> None:
    topic = trial.topic(members // 2)
    load = f"produce {shape(2, 1, 40)} --record-size 300 --records {members * 100_000}"
    written = trial.generate(topic, "produce", load)
    with trial.writing("accept"):
        accepted = trial.generate(topic, "consume", f"share --members {members} --records-per-fetch 200")
    expect("records accepted", accepted, written + topic.partitions)


def time_lookups(trial: Trial, lookups: int) -> None:
    topic = trial.topic(1)
    first = time.time_ns() // 10**6
    trial.generate(topic, "produce", f"produce {shape(1, 1, 30)} --record-size 500 --records {lookups * 100}")
    newest = trial.ask(wire.list_offsets(topic.name, 1, -3))["Topics"][0]["Partitions"][0]["Timestamp"]
    times = [random.randint(first, newest) for _ in range(lookups)]
    requests = [wire.list_offsets(topic.name, 1, each) for each in times]
    trial.lab.fill_cache()
    with trial.reading("look up"):
        replies = trial.in_turn(requests)
    found = [message["Topics"][0]["Partitions"][0]["Timestamp"] for message in check(replies)]
    expect("records from before their time", sum(map(int.__lt__, found, times)), 0)


def write_lines(trial: Trial, lines: Iterable[str]) -> Path:
    path = trial.lab.options.data / trial.name("lines")
    trial.callback(path.unlink)
    with path.open("w") as file:
        file.writelines(lines)
    return path


def klamm(trial: Trial, arguments: str) -> list[str]:
    return [str(trial.lab.options.klamm), "--brokers", trial.broker.address, *arguments.split()]


def produce(trial: Trial, lines: Path, arguments: str) -> None:
    with lines.open() as source:
        subprocess.run(klamm(trial, f"produce {arguments}"), stdin=source, capture_output=True, check=True)


def compaction(trial: Trial, keys: int) -> None:
    topic = trial.topic(1, f"segment.bytes={8 * MIB}", "min.cleanable.dirty.ratio=0.01")
    lines = write_lines(trial, (f"customer-{key}:{key:090}\n" for key in range(keys)))
    for _ in range(5):
        produce(trial, lines, f"{topic.name} --key-separator :")
    sizes = Request("DescribeLogDirs", 4, Topics=[{"Topic": topic.name, "Partitions": [0]}])
    policy = [{"Name": "cleanup.policy", "Value": "compact"}]
    resource = {"ResourceType": TOPIC_RESOURCE, "ResourceName": topic.name, "Configs": policy}

    def size() -> int:
        message = trial.connection.call(sizes).checked()
        return int(message["Results"][0]["Topics"][0]["Partitions"][0]["PartitionSize"])

    with trial.writing("compact"):
        # A fifth of the records stay, and those that the newest segment has replaced.
        compacted = size() // 5 + 10 * MIB
        trial.ask(Request("IncrementalAlterConfigs", 1, Resources=[resource]))
        trial.until(lambda: size() < compacted)


def views(trial: Trial, matches: int) -> None:
    source, turns = trial.topic(4), 10
    lines = write_lines(trial, (f"{number:0200}\n" for number in range(matches // turns)))
    for _ in range(turns):
        produce(trial, lines, f"{source.name} --tag paid")
        for tag in ("new", "sent", "seen", "gone"):
            produce(trial, lines, f"{source.name} --tag {tag}")
    view = trial.name("view")
    configs = [{"Name": "klamm.view.source", "Value": source.name}, {"Name": "klamm.view.tags", "Value": "paid"}]
    topic = {"Name": view, "NumPartitions": -1, "ReplicationFactor": -1, "Configs": configs}
    with trial.writing("fill"):
        trial.ask(Request("CreateTopics", 7, Topics=[topic], timeoutMs=wire.TIMEOUT_MS))
        trial.until(lambda: wire.record_count(trial.broker.port, view, source.partitions) == matches)


JOBS = [
    *(
        Job(codec, f"{count:,} batches of 120 JSON records", partial(compressed, codec, "producer", count), 120)
        for codec, count in {"gzip": 18_000, "snappy": 36_000, "lz4": 36_000, "zstd": 36_000}.items()
    ),
    Job("recompress", "12,000 such batches, from lz4 to zstd", partial(compressed, "lz4", "zstd", 12_000), 120),
    Job("small-records", "24,000 batches of 900 records of 10 B", small_records, 900),
    Job("large-records", "100 records of 5 MB", large_records, 5),
    Job(
        "transactions",
        "12 producers commit 300 transactions each",
        transactions,
        12,
        kafka_settings=["add.partitions.to.txn.retry.backoff.ms=1"],
    ),
    Job("share-group", "12 members accept 100,000 records of 300 B each", share_group, 12),
    Job("time-lookups", "4,000 lookups in a log of 200 MB", time_lookups, 4000),
    Job(
        "compaction",
        "five records for each of 300,000 keys",
        compaction,
        300_000,
        Kind.KAFKA,
        ["log.cleaner.backoff.ms=50"],
    ),
    Job("views", "200,000 matches among a million records", views, 200_000, None),
]
