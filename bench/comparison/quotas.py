"""Holds Klamm's limits against load, each on brokers of its own, and fails if one is off by more than 10%."""

import argparse
import itertools
import json
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from . import wire
from .brokers import ROOT
from .cluster import Cluster, result

MINUTE = 60
TOLERANCE = 0.1
BYTES, MESSAGES = 300_000, 2000
# The part of a limit that goes evenly to all nodes, beside a client that runs flat out on one.
SPREAD = 0.3
SMALL = ["--record-size=100", "--batch-size=20", "--partitions-per-request=1"]
LARGE = ["--record-size=100KiB", "--batch-size=1", "--partitions-per-request=1"]


class Lab(Cluster):
    def bench(self, workload: str, topic: str, *args: object) -> subprocess.Popen[bytes]:
        connections = self.size if topic == "spread" else 2
        return self.start("bench", workload, f"--topic={topic}", f"--connections={connections}", *args)


@contextmanager
def started(klamm: Path, size: int) -> Iterator[Lab]:
    """With a topic `hot` on one node and a topic `spread` on all."""
    with Lab(klamm, size) as lab:
        lab.run("topic", "create", "hot", "--partitions=1")
        lab.run("topic", "create", "spread", f"--partitions={size}")
        yield lab


def skewed(lab: Lab, flow: str, unit: str, spread_rate: float, shape: list[str]) -> list[float]:
    """Records or bytes a second over a minute: flat out in `hot`, and at `spread_rate` records in `spread`."""
    pace = f"--rate={spread_rate:.0f}" if flow == "produce" else f"--processing-time={1e6 / spread_rate:.0f}us"
    runs = [lab.bench(flow, *each, f"--duration={MINUTE}s", *shape) for each in (["hot"], ["spread", pace])]
    return [report[flow][unit] / max(MINUTE, report[flow]["seconds"]) for report in map(result, runs)]


def fill(lab: Lab, flow: str) -> None:
    for topic in ("hot", "spread") if flow == "consume" else ():
        result(lab.bench("produce", topic, *SMALL, "--records=200000"))


def byte_rate(flow: str, lab: Lab) -> float:
    fill(lab, flow)
    lab.run("quota", "set", "--client-id=klamm", f"{flow}r_byte_rate={BYTES}")
    hot, spread = skewed(lab, flow, "bytes", SPREAD * BYTES / 110, SMALL)
    # A quota is for each node, and only the hot one is full.
    return (hot + spread / lab.size) / BYTES


def unacknowledged(lab: Lab) -> float:
    """Such a producer hears of no throttle time, and does not know what has arrived."""
    lab.run("quota", "set", "--client-id=klamm", f"producer_byte_rate={BYTES}")
    lab.bench("produce", "hot", *SMALL, "--acks=0", f"--duration={2 * MINUTE}s")
    time.sleep(MINUTE)
    return sum(lab.series("klamm_topic_received_bytes_total", '"hot"')) / MINUTE / BYTES


def request_time(lab: Lab) -> float:
    """Only the node knows the time that requests took."""
    lab.run("quota", "set", "--client-id=klamm", "request_percentage=1")
    lab.bench("produce", "hot", "--codec=gzip", "--payload=json", "--batch-size=64", f"--duration={2 * MINUTE}s")
    start, windows = time.monotonic(), []
    for seconds in range(10, MINUTE + 1, 10):
        # Just before each window ends, as it is kept in quarters of a second.
        time.sleep(max(0, start + seconds - 0.25 - time.monotonic()))
        windows.append(max(lab.series("klamm_quota_used_ratio", "request_percentage")))
    return sum(windows) / len(windows)


def count_in_a_minute(attempt: Callable[[int], object]) -> float:
    """Successes a second."""
    end, successes = time.monotonic() + MINUTE, 0
    for number in itertools.count():
        succeeded = attempt(number)
        if time.monotonic() > end:
            break
        successes += bool(succeeded)
    return successes / MINUTE


def mutations(lab: Lab) -> float:
    lab.run("quota", "set", "--default-user", "controller_mutation_rate=4")
    return count_in_a_minute(lambda number: lab.run("topic", "create", f"t{number}", "--partitions=4"))


def connections(lab: Lab) -> float:
    lab.run("quota", "set", "--ip=127.0.0.1", "connection_creation_rate=20")
    return count_in_a_minute(lambda _: wire.broker_count(lab.broker.port)) / 20


def throughput(flow: str, lab: Lab) -> float:
    fill(lab, flow)
    lab.run("quota", "limit", 2 * MESSAGES)
    return sum(skewed(lab, flow, "records", SPREAD * MESSAGES, SMALL)) / MESSAGES


def large_throughput(lab: Lab) -> float:
    """Each record counts as 25, though it travels in far less than its 100 KiB."""
    lab.run("quota", "limit", MESSAGES, "--split=2:8")
    shape, records = [*LARGE, "--codec=zstd", "--payload=json"], MESSAGES * 0.2 / 25
    return sum(skewed(lab, "produce", "records", SPREAD * records, shape)) / records


LIMITS: dict[str, Callable[[Lab], float]] = {
    "producer_byte_rate": partial(byte_rate, "produce"),
    "producer_byte_rate, acks=0": unacknowledged,
    "consumer_byte_rate": partial(byte_rate, "consume"),
    "request_percentage": request_time,
    "controller_mutation_rate": mutations,
    "connection_creation_rate": connections,
    "throughput, producing": partial(throughput, "produce"),
    "throughput, consuming": partial(throughput, "consume"),
    "throughput, 100 KiB records": large_throughput,
}

# Under a limit of MESSAGES each way.
CAUSES: dict[str, list[str]] = {
    "burst": [*SMALL, f"--records={12 * MESSAGES}"],
    "large_records": [*LARGE, f"--rate={MESSAGES // 20}", "--duration=20s"],
    "split": [*SMALL, f"--rate={MESSAGES * 13 // 10}", "--duration=20s"],
}


def check_limit(klamm: Path, name: str, size: int) -> tuple[bool, str]:
    with started(klamm, size) as lab:
        ratio = LIMITS[name](lab)
    return abs(ratio - 1) <= TOLERANCE, f"{ratio:.3f} of the limit"


def check_cause(klamm: Path, name: str, size: int) -> tuple[bool, str]:
    with started(klamm, size) as lab:
        lab.run("quota", "limit", 2 * MESSAGES)
        result(lab.bench("produce", "hot", *CAUSES[name]))
        flows = lab.run("quota", "status")["throughput"]["flows"]
        said = [cause for flow in flows if flow["throttled"] for cause in [flow["throttled"]["cause"]]]
        alone = lab.series("klamm_throughput_cause", "") == lab.series("klamm_throughput_cause", name) == [1] * size
    return alone and len(said) == 1 and name in said[0], json.dumps(said)


def check_neighbour(klamm: Path, size: int) -> tuple[bool, str]:
    """Takes turns, so that a change in the machine's mood shows in both figures."""
    with started(klamm, size) as lab:
        lab.run("quota", "set", "--default-client-id", "producer_byte_rate=4MB")

        def p99(neighbour: str | None) -> float:
            # A new name has a whole window to burst into.
            other = neighbour and lab.bench("produce", "spread", f"--client-id={neighbour}", "--duration=60s")
            seconds = f"--duration={14 if other else 6}s"
            quiet = result(lab.bench("produce", "spread", "--client-id=quiet", *SMALL, "--rate=20k", seconds))[
                "produce"
            ]
            if other:
                other.kill()
            assert quiet["throttled_ms"] == 0
            return float(quiet["latency_ms"]["p99"])

        figures = [p99(neighbour) for neighbour in (None, "first", None, "second")]
    alone, beside = figures[::2], figures[1::2]
    return min(beside) <= max(alone) * 1.5, f"p99 of {alone} ms alone, and {beside} ms beside it"


def main() -> int:
    parser = argparse.ArgumentParser("bench/quotas", description=__doc__)
    parser.add_argument("part", choices=["limits", "causes", "neighbour"], help="neighbour needs an idle machine")
    parser.add_argument("--klamm", type=Path, default=ROOT / "target/release/klamm")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 3], help="sizes of cluster (default: 1 3)")
    parser.add_argument("--only", default="", metavar="TEXT", help="only the rows with this in their names")
    args = parser.parse_args()

    parts: dict[str, dict[str, Callable[[int], tuple[bool, str]]]] = {
        "limits": {name: partial(check_limit, args.klamm, name) for name in LIMITS},
        "causes": {name: partial(check_cause, args.klamm, name) for name in CAUSES},
        "neighbour": {"a client far over its quota": partial(check_neighbour, args.klamm)},
    }
    rows = {name: check for name, check in parts[args.part].items() if args.only in name}
    all_hold = True
    for size in args.nodes:
        with ThreadPoolExecutor(len(rows)) as pool:
            for name, outcome in [(name, pool.submit(check, size)) for name, check in rows.items()]:
                holds, figure = outcome.result()
                all_hold &= holds
                print(f"{'ok  ' if holds else 'MISS'}  {size} node(s)  {name:<28}  {figure}", flush=True)
    return 0 if all_hold else 1


if __name__ == "__main__":
    sys.exit(main())
