"""Runs Klamm, Apache Kafka as it ships, and Kafka with a sync on every write, in alternation, and compares them.

Rates and CPU are the best of the runs, and times are the median. CPU is the broker's time for each record, plus that of
kernel threads through a final sync. The default rows take about half an hour and up to 40 GB of disk.

KLAMM=/path/to/klamm skips the release build, and JAVA_HOME picks Kafka's JVM. The exit status is 1 if a row fails or a
target is missed.
"""

import argparse
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path

from . import ComparisonError, machine, plot
from .brokers import ROOT, Kind, java_version
from .figures import GENERATOR, Figures
from .lab import Lab, Options
from .results import Result, summary, table, verdicts
from .rows import CLUSTER_NODES, ROWS, SETS
from .workloads import Row


def rows(text: str) -> list[Row]:
    if unknown := set(text.split(",")) - SETS.keys():
        raise argparse.ArgumentTypeError(f"no row is called {min(unknown)!r}; choose from {', '.join(SETS)}")
    return [row for row in ROWS if any(row in SETS[name] for name in text.split(","))]


def brokers(text: str) -> list[Kind]:
    return [Kind(name) for name in dict.fromkeys(text.split(","))]


def positive(text: str) -> float:
    if not 0 < float(text) < float("inf"):
        raise argparse.ArgumentTypeError("give a number above 0")
    return float(text)


def parse() -> argparse.Namespace:
    listing = "\n".join(f"  {row.name:17}{row.workload}" for row in ROWS)
    parser = argparse.ArgumentParser(
        "bench/compare",
        description=__doc__,
        epilog=f"rows:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("--rows", type=rows, default="one-node,footprint", help="rows, or sets of them (default: %(default)s)")
    add("--brokers", type=brokers, default="kafka,synced,klamm", help="(default: %(default)s)")
    add("--seconds", type=positive, default=3, help="length of a run (default: %(default)s)")
    add("--runs", type=int, choices=range(1, 100), default=3, metavar="N", help="(default: %(default)s)")
    add("--warm", type=positive, default=20, help="seconds for Kafka to compile a workload (default: 20)")
    add("--scale", type=positive, default=1, help="multiplies the gigabytes and the 100,000 partitions")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for Klamm; may be repeated")
    add(
        "--fill-cache",
        action=argparse.BooleanOptionalAction,
        help="fill the page cache before each run (default: if Kafka takes part)",
    )
    add("--out", type=Path, default=ROOT / "target" / "compare", help="for results and logs (default: target/compare)")
    add("--data", type=Path, help="a folder on the disk to measure (default: that of --out)")
    return parser.parse_args()


def klamm_binary() -> Path:
    if given := os.environ.get("KLAMM"):
        return Path(given).resolve(strict=True)
    build = ["cargo", "build", "--release", "--locked", "--target-dir", "target"]
    subprocess.run(build, cwd=ROOT, check=True)
    return ROOT / "target" / "release" / "klamm"


def show_run(row: Row, kind: Kind, figures: Figures) -> None:
    shown = dict.fromkeys([*(line.figure for line in row.lines), GENERATOR])
    values = ", ".join(f"{figure.name} {figure.show(figures[figure])}" for figure in shown if figure in figures)
    print(f"{row.name:17}{kind.title:14}{values}", file=sys.stderr)


def measure(lab: Lab, result: Result, kinds: Sequence[Kind], runs: int) -> None:
    row = result.row
    taking_part = [kind for kind in kinds if kind in row.kinds]
    for turn in ["warm", *["run"] * (1 if row.once else runs), "clear"]:
        for kind in taking_part:
            try:
                if turn == "clear":
                    lab.delete_topics(kind)
                elif kind in result.errors:
                    continue
                elif turn == "warm":
                    row.warm(lab, kind)
                else:
                    result.runs.setdefault(kind, []).append(row.run(lab, kind))
                    show_run(row, kind, result.runs[kind][-1])
            except (ComparisonError, OSError) as error:
                result.errors.setdefault(kind, str(error))
                print(f"{row.name:17}{kind.title:14}failed: {error}", file=sys.stderr)


def turns(lab: Lab, results: Sequence[Result], kinds: Sequence[Kind]) -> Iterator[tuple[Result, Sequence[Kind]]]:
    """Lone brokers alternate within each row. An idle cluster is not quiet, so only one runs at a time."""
    yield from ((result, kinds) for result in results if result.row.nodes == 1)
    for kind in kinds:
        lab.start_over(CLUSTER_NODES)
        yield from ((result, [kind]) for result in results if result.row.nodes == CLUSTER_NODES)


def save(out: Path, facts: dict[str, str], disk: machine.DiskLimit, results: Sequence[Result]) -> None:
    preamble = "".join(f"- {name}: {fact}\n" for name, fact in facts.items())
    (out / "results.md").write_text(f"{preamble}\n{table(results, with_workloads=True)}{summary(results)}")
    (out / "results.svg").write_text(plot.draw(results))
    everything = {"facts": facts, "disk": asdict(disk), "rows": [result.as_json() for result in results]}
    (out / "results.json").write_text(json.dumps(everything, indent=2) + "\n")


def compare(arguments: argparse.Namespace) -> bool:
    klamm, out = klamm_binary(), arguments.out.resolve()
    with_kafka = arguments.brokers != [Kind.KLAMM]
    facts = {"Command": " ".join(["bench/compare", *sys.argv[1:]]), "Machine": machine.describe()}
    if with_kafka:
        facts["JVM"] = java_version()
    if not machine.kernel_threads():
        facts["Caution"] = "kernel threads cannot be seen from here, so CPU leaves out the write-back of the page cache"
    out.mkdir(parents=True, exist_ok=True)
    for kind in Kind:
        (out / f"{kind.value}.log").unlink(missing_ok=True)

    started = time.monotonic()
    results = [Result(row) for row in arguments.rows]
    with tempfile.TemporaryDirectory(prefix="data-", dir=arguments.data or out) as data:
        options = Options(
            klamm=klamm,
            klamm_settings=arguments.set,
            data=Path(data).resolve(),
            logs=out,
            seconds=arguments.seconds,
            warm_seconds=arguments.warm,
            scale=arguments.scale,
            fill_cache=with_kafka if arguments.fill_cache is None else arguments.fill_cache,
            tls=any(row.tls for row in arguments.rows),
        )
        with contextlib.closing(Lab(options)) as lab:
            disk = machine.probe_disk(options.data, lab.scaled(512 * machine.MIB))
            facts["Disk"] = str(disk)
            for result, kinds in turns(lab, results, arguments.brokers):
                measure(lab, result, kinds, arguments.runs)
                # After each row, so that an interrupted comparison leaves what it has.
                save(out, facts, disk, results)

    print(f"\nThe disk's own limit: {disk}.\n\n{table(results, with_workloads=False)}{summary(results)}")
    print(f"Took {time.monotonic() - started:.0f} s. results.json, results.md and results.svg are in {out}")
    return all(verdicts(results)) and not any(result.errors for result in results)


def main() -> int:
    arguments = parse()
    # So that the brokers are stopped and their data is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return 0 if compare(arguments) else 1
    except (ComparisonError, OSError, subprocess.CalledProcessError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
