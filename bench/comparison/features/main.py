"""Times each feature on Klamm and on Apache Kafka, and on Klamm again at ten times the size.

Each job has brokers of its own. Kafka repeats it until it has compiled it; Klamm starts afresh for each run. Figures
are the best of the runs. A ratio to Kafka above 2/3, or a growth above 15 for ten times the work, is marked with "!"
and makes the exit status 1. KLAMM=/path/to/klamm skips the release build.
"""

import argparse
import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import ComparisonError, machine
from ..brokers import ROOT, Kind
from ..figures import digits
from ..lab import Lab, Options
from ..main import klamm_binary, positive
from ..results import markdown
from . import admin, commands, groups, records, repairs, replication
from .trial import Cost, Job, Trial

JOBS = {job.name: job for module in (records, groups, admin, replication, commands, repairs) for job in module.JOBS}
RATIO_MAX = 2 / 3
# Ten, and half as much again for noise and for caches that the larger job outgrows.
GROWTH_MAX = 15
HEADING = ["Job", "Step", "Kafka", "Klamm", "Ratio", "Kafka CPU", "Klamm CPU", "Ratio", "Time at 10x", "CPU at 10x"]


@dataclass
class Best:
    costs: dict[str, Cost]
    peak_mib: float


def best(trials: Sequence[Trial]) -> Best:
    def cost(step: str) -> Cost:
        runs = [trial.costs[step] for trial in trials]
        return Cost(min(run.seconds for run in runs), min(run.cpu_seconds for run in runs))

    return Best({step: cost(step) for step in trials[0].costs}, min(trial.peak_mib for trial in trials))


def attempt(lab: Lab, job: Job, kind: Kind, size: int) -> Trial:
    settings = [*job.settings, *([] if kind is Kind.KLAMM else job.kafka_settings)]
    with Trial(lab, lab.broker(kind, settings)) as trial:
        job.work(trial, size)
    lab.delete_topics(kind)
    steps = (f"{step} {cost.seconds * 1e3:.0f}/{cost.cpu_seconds * 1e3:.0f}" for step, cost in trial.costs.items())
    print(f"{job.name:15}{kind.title:14}{size:<9}{', '.join(steps)} (ms/ms of CPU)", file=sys.stderr)
    return trial


def on_kafka(lab: Lab, job: Job, kind: Kind, runs: int) -> Best:
    """The runs that warm it up count too, as only the best is kept."""
    lab.start_over(job.nodes)
    trials, until = [attempt(lab, job, kind, job.size)], time.monotonic() + lab.options.warm_seconds
    while not job.once and (len(trials) < runs or time.monotonic() < until):
        trials.append(attempt(lab, job, kind, job.size))
    return best(trials)


def on_klamm(lab: Lab, job: Job, size: int, runs: int) -> Best:
    def afresh() -> Trial:
        lab.start_over(job.nodes)
        return attempt(lab, job, Kind.KLAMM, size)

    return best([afresh() for _ in range(runs)])


def ratio(ours: float, theirs: float, bound: float) -> str:
    return digits(ours / theirs) + " !" * (ours / theirs > bound)


def measure(lab: Lab, job: Job, runs: int, with_kafka: bool, grown: bool) -> list[list[str]]:
    theirs = on_kafka(lab, job, job.against, runs).costs if with_kafka and job.against else {}
    small = large = ours = on_klamm(lab, job, job.size, runs)
    if grown:
        small = on_klamm(lab, job, job.size_max // 10, runs) if job.size_max else ours
        large = on_klamm(lab, job, job.size_max or job.size * 10, 1)

    def cells(step: str) -> list[str]:
        beside, growth = [], []
        for figure in ("seconds", "cpu_seconds"):
            own, before, after = (getattr(each.costs[step], figure) for each in (ours, small, large))
            other = getattr(theirs.get(step), figure, None)
            beside += [f"{digits(other * 1e3)} ms" if other else "", f"{digits(own * 1e3)} ms"]
            beside.append(ratio(own, other, RATIO_MAX) if other else "")
            growth.append(ratio(after, before, GROWTH_MAX) if grown else "")
        return [step, *beside, *growth]

    memory = f"{ours.peak_mib:.0f} MiB" + f", at 10x {ratio(large.peak_mib, small.peak_mib, 10)} times" * grown
    title = f"{job.name}: {job.workload}{', beside synced Kafka' * (job.against is Kind.SYNCED)}; {memory}"
    return [["" if index else title, *cells(step)] for index, step in enumerate(ours.costs)]


def parse() -> argparse.Namespace:
    listing = "\n".join(f"  {job.name:15}{job.workload}" for job in JOBS.values())
    parser = argparse.ArgumentParser(
        "bench/features",
        description=__doc__,
        epilog=f"jobs:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("jobs", nargs="*", metavar="JOB", help="(default: all)")
    add("--kafka", action=argparse.BooleanOptionalAction, default=True, help="run Kafka too")
    add("--grown", action=argparse.BooleanOptionalAction, default=True, help="run ten times the size too")
    add("--runs", type=int, choices=range(1, 100), default=2, metavar="N", help="(default: %(default)s)")
    add("--warm", type=positive, default=30, help="seconds for which Kafka repeats a job (default: %(default)s)")
    add("--out", type=Path, default=ROOT / "target" / "features", help="for data, results and logs")
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - JOBS.keys():
        parser.error(f"no job is called {min(unknown)!r}")
    return arguments


def main() -> int:
    arguments = parse()
    # So that the brokers are stopped and their data is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out = arguments.out.resolve()
    out.mkdir(parents=True, exist_ok=True)
    rows, failed = [HEADING], False
    with tempfile.TemporaryDirectory(prefix="data-", dir=out) as data:
        options = Options(klamm_binary(), Path(data), out, warm_seconds=arguments.warm, fill_cache=True)
        with contextlib.closing(Lab(options)) as lab:
            for name in arguments.jobs or JOBS:
                try:
                    rows += measure(lab, JOBS[name], arguments.runs, arguments.kafka, arguments.grown)
                except (ComparisonError, OSError, subprocess.CalledProcessError) as error:
                    failed = True
                    print(f"{name} failed: {error} {getattr(error, 'stderr', '')}", file=sys.stderr)
                # After each job, so that an interrupted run leaves what it has.
                (out / "results.md").write_text(f"{machine.describe()}\n\n{markdown(rows)}")
    print(markdown(rows))
    return int(failed or any("!" in cell for row in rows for cell in row))


if __name__ == "__main__":
    sys.exit(main())
