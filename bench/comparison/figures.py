"""What is measured, and what is asked of it."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction

from .brokers import Kind


def digits(value: float) -> str:
    """Three significant digits, or all of them before the point."""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"


@dataclass(frozen=True)
class Figure:
    name: str
    unit: str
    # What stands for several runs: the best for rates and CPU, which noise only worsens, and else the median.
    summary: Callable[[Sequence[float]], float]

    @property
    def higher_is_better(self) -> bool:
        return self.summary is max

    def show(self, value: float) -> str:
        if not self.unit:
            return f"{value:,.0f}"
        if self.unit != "/s":
            return f"{digits(value)} {self.unit}"
        size, prefix = (1e6, "M") if value >= 999_500 else (1e3, "k") if value >= 999.5 else (1, "")
        return f"{digits(value / size)}{prefix}/s"


RATE = Figure("rate", "/s", max)
THROUGHPUT = Figure("throughput", "MB/s", max)
CPU = Figure("CPU", "µs", min)
READ_RATE = Figure("read rate", "/s", max)
READ_CPU = Figure("read CPU", "µs", min)
P50 = Figure("median reply", "ms", statistics.median)
P99 = Figure("p99", "ms", statistics.median)
TIME = Figure("time", "ms", statistics.median)
PAUSE = Figure("longest pause", "ms", statistics.median)
FAILED = Figure("failed sends", "", statistics.median)
MEMORY = Figure("memory", "MiB", statistics.median)
IDLE_CPU = Figure("idle CPU", "% of a core", statistics.median)
# Shown for each run, to tell when the generator is the limit.
GENERATOR = Figure("generator", "% busy", statistics.median)

Figures = dict[Figure, float]


@dataclass(frozen=True)
class Line:
    """A line of the table. Klamm's figure over that of `against` must reach `bound`; with nobody, the figure itself."""

    figure: Figure
    bound: str | None = None
    against: Kind | None = Kind.KAFKA

    def holds(self, ratio: float) -> bool | None:
        if self.bound is None:
            return None
        return ratio >= Fraction(self.bound) if self.figure.higher_is_better else ratio <= Fraction(self.bound)

    @property
    def target(self) -> str:
        if self.bound is None:
            return ""
        sign = "≥" if self.figure.higher_is_better else "≤"
        of = {None: f" {self.figure.unit}", Kind.SYNCED: " of synced"}.get(self.against, "")
        return f"{sign} {self.bound}{of}".rstrip()
