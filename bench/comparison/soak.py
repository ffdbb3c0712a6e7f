"""Keeps three nodes under steady load, retention, compaction and churn, and fails if anything grows.

The last sixth of the run is compared with the second, so by default the last ten minutes with minutes 10 to 20. Each
node is judged alone. Every load that has consumers also checks that each record arrives.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from pathlib import Path

from . import machine
from .brokers import ROOT, Node
from .cluster import Cluster, result

NODES, STEPS, GROWTH_MAX = 3, 6, 1.1

# What Kafka keeps for a week must expire within the first sixth, or it would pass for a leak.
SETTINGS = [
    "log.retention.check.interval.ms=5000",
    "log.segment.delete.delay.ms=1000",
    "log.cleaner.delete.retention.ms=30000",
    "offsets.retention.minutes=1",
    "offsets.retention.check.interval.ms=10000",
    "offsets.topic.num.partitions=3",
    "offsets.topic.segment.bytes=1048576",
    "producer.id.expiration.ms=60000",
    "transactional.id.expiration.ms=60000",
    "transaction.state.log.num.partitions=3",
    "transaction.state.log.segment.bytes=1048576",
]
TOPICS = [
    "steady --partitions=18 --set=retention.ms=30000 --set=segment.bytes=4194304",
    "lifelong --partitions=3 --set=retention.ms=30000 --set=segment.bytes=1048576",
    "keyed --partitions=6 --set=cleanup.policy=compact --set=segment.bytes=4194304",
]
STEADY = "e2e --topic=steady --rate=10k --connections=6 --partitions-per-request=6 --batch-size=2 --members=3"
# Its connections, producers and group last for the whole run, so that nothing that they leak is freed.
LIFELONG = "e2e --topic=lifelong --rate=300 --connections=3 --partitions-per-request=1 --batch-size=1 --members=2"
COMPACTED = "produce --topic=keyed --rate=2k --keys=1000 --connections=3 --partitions-per-request=2 --duration=20s"
# Each makes a topic, groups and connections of its own, and deletes the topic.
CHURN = [
    "e2e --partitions=12 --rate=500 --connections=30 --batch-size=1 --consumers=2 --members=3 --duration=2s",
    "commit --groups=20 --records=200",
    "e2e --partitions=3 --rate=2k --codec=zstd --payload=json --partitions-per-request=1 --duration=2s",
    "transact --producers=5 --records=100",
    "share --partitions=3 --members=3 --partitions-per-request=1 --records=2000",
]

Figures = dict[str, float]


def resources(node: Node, directory: Path) -> Figures:
    sizes = {}
    for folder, _, names in os.walk(directory):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(FileNotFoundError):
                sizes[path] = path.stat().st_blocks / 2048
    return {
        "memory, MiB": machine.mebibytes(f"/proc/{node.pid()}/status", "VmRSS"),
        "descriptors": len(os.listdir(f"/proc/{node.pid()}/fd")),
        "disk, MiB": sum(sizes.values()),
        # The journal is large, and would hide a small leak.
        "disk without the journal, MiB": sum(size for path, size in sizes.items() if path.parent.name != "journal"),
        "files": len(sizes),
    }


def reading(cluster: Cluster) -> Figures:
    return {
        f"node {index + 1}: {name}": value
        for index, node in enumerate(cluster.broker.nodes)
        for name, value in resources(node, cluster.broker.directory / str(index)).items()
    }


def repeat(cluster: Cluster, commands: Sequence[str], done: threading.Event, seconds: list[float]) -> None:
    """Runs rounds of the commands, and notes how long each took."""
    while not done.is_set():
        started = time.monotonic()
        for command in commands:
            cluster.run("bench", *command.split())
        seconds.append(time.monotonic() - started)


def soak(cluster: Cluster, step_seconds: float) -> list[Figures]:
    """For each step, the means of the resources and of a round of churn, and the steady load's end-to-end p99."""
    for topic in TOPICS:
        cluster.run("topic", "create", *topic.split())
    steps, done = [], threading.Event()
    rounds: list[float] = []
    # A little longer than the steps, each of which takes a moment to start and to end.
    lifelong = cluster.start("bench", *LIFELONG.split(), f"--duration={STEPS * (step_seconds + 3):.0f}s")
    with ThreadPoolExecutor() as pool, contextlib.ExitStack() as at_end:
        at_end.callback(done.set)
        others = [pool.submit(repeat, cluster, *each) for each in [([COMPACTED], done, []), (CHURN, done, rounds)]]
        for step in range(1, STEPS + 1):
            steady = pool.submit(cluster.run, "bench", *STEADY.split(), f"--duration={step_seconds:.0f}s")
            readings, earlier = [reading(cluster)], len(rounds)
            # Not a whole number of seconds, or it could keep in step with a timer.
            while not (ended := wait([steady, *others], 2.3, FIRST_COMPLETED).done):
                readings.append(reading(cluster))
            for each in ended:
                each.result()
            figures = {name: statistics.mean(each[name] for each in readings) for name in readings[0]}
            figures["p99, ms"] = steady.result()["consume"]["latency_ms"]["p99"]
            figures["a round of churn, s"] = statistics.mean(rounds[earlier:])
            steps.append(figures)
            print(step, *(f"{name} {value:.1f}" for name, value in figures.items()), sep="; ", file=sys.stderr)
    for each in others:
        each.result()
    result(lifelong)
    return steps


def faults(cluster: Cluster, log: Path) -> list[str]:
    """What is amiss when the loads have ended."""
    topics, kept = cluster.run("topic", "list", "--internal"), {topic.split()[0] for topic in TOPICS}
    return [
        *(
            f"topic {each['name']} is left behind"
            for each in topics
            if not each["internal"] and each["name"] not in kept
        ),
        *(f"topic {each['name']} lacks replicas" for each in topics if each["under_replicated"]),
        *(f"group {name} is left behind" for name in cluster.run("group", "list", "--names")),
        *(line for line in log.read_text().splitlines() if " ERROR " in line),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(
        "bench/soak", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--klamm", type=Path, default=ROOT / "target/release/klamm")
    parser.add_argument("--minutes", type=int, choices=range(2, 10_000), default=60, metavar="N", help="(default: 60)")
    parser.add_argument("--log", type=Path, default=ROOT / "target/soak.log", help="(default: target/soak.log)")
    args = parser.parse_args()

    args.log.unlink(missing_ok=True)
    try:
        with Cluster(args.klamm, NODES, args.log, SETTINGS) as cluster:
            steps = soak(cluster, args.minutes * 60 / STEPS)
            amiss = faults(cluster, args.log)
    except subprocess.CalledProcessError as error:
        print(f"error: {error}\n{error.output.decode()}", file=sys.stderr)
        return 1

    early, late = steps[1], steps[-1]
    print("| Figure | Second sixth | Last sixth | Ratio |\n| --- | --- | --- | --- |")
    for name in early:
        print(f"| {name} | {early[name]:.1f} | {late[name]:.1f} | {late[name] / early[name]:.2f} |")
    print(*amiss, sep="\n")
    return int(bool(amiss) or any(late[name] > early[name] * GROWTH_MAX for name in early))


if __name__ == "__main__":
    sys.exit(main())
