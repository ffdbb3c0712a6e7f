"""Keeps three nodes under steady load, retention, compaction and churn, and fails if anything grows.

The last sixth of the run is compared with the second, so by default the last ten minutes with minutes 10 to 20. Every
record of the steady load and of the churn is checked too.
"""

import argparse
import contextlib
import itertools
import os
import statistics
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from .brokers import ROOT
from .cluster import Cluster

NODES, STEPS, GROWTH_MAX = 3, 60, 1.1
WINDOW = STEPS // 6

# What Kafka keeps for a week must expire within the first sixth, or it would pass for a leak.
SETTINGS = [
    "log.retention.check.interval.ms=5000",
    "log.segment.delete.delay.ms=1000",
    "log.cleaner.delete.retention.ms=30000",
    "offsets.retention.minutes=1",
    "offsets.retention.check.interval.ms=10000",
    "offsets.topic.segment.bytes=1048576",
    "producer.id.expiration.ms=60000",
    "transactional.id.expiration.ms=60000",
    "transaction.state.log.segment.bytes=1048576",
]
TOPICS = [
    "steady --partitions=18 --set=retention.ms=30000 --set=segment.bytes=4194304",
    "keyed --partitions=6 --set=cleanup.policy=compact --set=segment.bytes=4194304",
]
STEADY = "e2e --topic=steady --rate=10k --connections=6 --partitions-per-request=6 --batch-size=2 --members=3"
COMPACTED = ["produce --topic=keyed --rate=2k --keys=1000 --connections=3 --partitions-per-request=2 --duration=20s"]
# Each makes a topic, groups and connections of its own, and deletes the topic.
CHURN = [
    "e2e --partitions=12 --rate=500 --connections=30 --batch-size=1 --consumers=2 --members=3 --duration=2s",
    "commit --groups=20 --records=200",
    "e2e --partitions=3 --rate=2k --codec=zstd --payload=json --partitions-per-request=1 --duration=2s",
    "transact --producers=5 --records=100",
    "share --partitions=3 --members=3 --partitions-per-request=1 --records=2000",
]

Figures = dict[str, float]


def disk_mib(directory: Path) -> float:
    blocks = 0
    for folder, _, names in os.walk(directory):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                blocks += os.stat(Path(folder, name)).st_blocks
    return blocks / 2048


def resources(cluster: Cluster) -> Figures:
    return {
        "memory, MiB": cluster.broker.memory_mib(),
        "descriptors": sum(len(os.listdir(f"/proc/{node.pid()}/fd")) for node in cluster.broker.nodes),
        "disk, MiB": disk_mib(cluster.broker.directory),
    }


def combine(readings: Sequence[Figures], summary: Callable[[list[float]], float]) -> Figures:
    return {name: summary([reading[name] for reading in readings]) for name in readings[0]}


def repeat(cluster: Cluster, commands: Sequence[str], done: threading.Event) -> None:
    for command in itertools.takewhile(lambda _: not done.is_set(), itertools.cycle(commands)):
        cluster.run("bench", *command.split())


def soak(cluster: Cluster, step_seconds: float) -> list[Figures]:
    """For each step, the mean of the resources of all nodes, and the end-to-end p99 of the steady load."""
    for topic in TOPICS:
        cluster.run("topic", "create", *topic.split())
    steps, done = [], threading.Event()
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as at_end:
        at_end.callback(done.set)
        others = [pool.submit(repeat, cluster, commands, done) for commands in (COMPACTED, CHURN)]
        for step in range(1, STEPS + 1):
            steady = pool.submit(cluster.run, "bench", *STEADY.split(), f"--duration={step_seconds * 1000:.0f}ms")
            readings = [resources(cluster)]
            while not (ended := wait([steady, *others], step_seconds / 20, FIRST_COMPLETED).done):
                readings.append(resources(cluster))
            for each in ended:
                each.result()
            p99 = steady.result()["consume"]["latency_ms"]["p99"]
            steps.append(combine(readings, statistics.mean) | {"p99, ms": p99})
            print(
                f"{step:2}", *(f"{name} {value:.1f}" for name, value in steps[-1].items()), sep="   ", file=sys.stderr
            )
    return steps


def main() -> int:
    parser = argparse.ArgumentParser(
        "bench/soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--klamm", type=Path, default=ROOT / "target/release/klamm")
    parser.add_argument("--minutes", type=float, default=60, help="(default: %(default)s)")
    parser.add_argument("--log", type=Path, default=ROOT / "target/soak.log", help="(default: target/soak.log)")
    args = parser.parse_args()

    args.log.unlink(missing_ok=True)
    try:
        with Cluster(args.klamm, NODES, args.log, SETTINGS) as cluster:
            steps = soak(cluster, args.minutes * 60 / STEPS)
    except subprocess.CalledProcessError as error:
        print(f"error: {error}\n{error.output.decode()}", file=sys.stderr)
        return 1

    early, late = (combine(window, statistics.median) for window in (steps[WINDOW : 2 * WINDOW], steps[-WINDOW:]))
    print("| Figure | Second sixth | Last sixth | Ratio |\n| --- | --- | --- | --- |")
    for name in early:
        print(f"| {name} | {early[name]:.1f} | {late[name]:.1f} | {late[name] / early[name]:.2f} |")
    return 0 if all(late[name] <= early[name] * GROWTH_MAX for name in early) else 1


if __name__ == "__main__":
    sys.exit(main())
