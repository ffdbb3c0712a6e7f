"""The ratios as an SVG bar chart."""

import math
from collections.abc import Sequence
from fractions import Fraction
from html import escape

from .brokers import Kind
from .figures import Line, digits
from .results import Result

WIDTH, LEFT, RIGHT, TOP, PITCH = 900, 250, 840, 60, 20
# The axis runs from a quarter to 64 times, in powers of two. Bars stop at its ends.
POWERS = range(-2, 7)
COLOURS = {True: "#0072b2", False: "#d55e00", None: "#999999"}


def advantage(line: Line, ratio: float) -> float:
    """How many times better Klamm is."""
    return ratio if line.figure.higher_is_better else 1 / ratio


def place(times: float) -> float:
    power = min(max(math.log2(times), POWERS[0]), POWERS[-1])
    return round(LEFT + (RIGHT - LEFT) * (power - POWERS[0]) / (len(POWERS) - 1), 1)


def text(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'


def draw(results: Sequence[Result]) -> str:
    bars = [(result, line, ratio) for result in results for line in result.row.lines if (ratio := result.ratio(line))]
    bars = [(result, line, ratio) for result, line, ratio in bars if line.against]
    bottom = TOP + PITCH * len(bars)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {bottom + 15}" '
        'font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 22, "How many times better Klamm is than Kafka. A mark is the target, and an orange bar misses it."),
    ]
    for power in POWERS:
        x = place(2.0**power)
        parts.append(f'<path d="M{x} {TOP - 5}V{bottom}" stroke="{"#ddd" if power else "black"}"/>')
        parts.append(text(x, TOP - 10, str(Fraction(2) ** power), "middle"))
    for index, (result, line, ratio) in enumerate(bars):
        y, times = TOP + PITCH * index, advantage(line, ratio)
        start, end = sorted([place(1), place(times)])
        against = ", against synced" if line.against is Kind.SYNCED else ""
        parts.append(text(LEFT - 10, y + 13, f"{result.row.name}: {line.figure.name}{against}", "end"))
        parts.append(f'<path d="M{start} {y + 9}H{end}" stroke="{COLOURS[result.holds(line)]}" stroke-width="12"/>')
        parts.append(text(WIDTH - 10, y + 13, digits(times), "end"))
        if line.bound:
            target = place(advantage(line, float(Fraction(line.bound))))
            parts.append(f'<path d="M{target} {y}v18" stroke="black" stroke-width="2"/>')
    return "\n".join([*parts, "</svg>\n"])
