"""Turns runs into ratios and verdicts, and writes them as a table and as JSON."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .brokers import Kind
from .figures import Figures, Line, digits
from .workloads import Row


@dataclass
class Result:
    row: Row
    runs: dict[Kind, list[Figures]] = field(default_factory=dict)
    # A broker that failed in any run has no figure for the row.
    errors: dict[Kind, str] = field(default_factory=dict)

    def value(self, kind: Kind, line: Line) -> float | None:
        if kind in self.errors or not self.runs.get(kind):
            return None
        return line.figure.summary([run[line.figure] for run in self.runs[kind]])

    def ratio(self, line: Line) -> float | None:
        ours, theirs = self.value(Kind.KLAMM, line), self.value(line.against, line) if line.against else 1
        return None if ours is None or not theirs else ours / theirs

    def holds(self, line: Line) -> bool | None:
        """None if the line has no target, or if a broker that it needs gave no figure."""
        ratio = self.ratio(line)
        return None if ratio is None else line.holds(ratio)

    def cells(self, line: Line) -> list[str]:
        def value(kind: Kind) -> str:
            found = self.value(kind, line)
            return "failed" if kind in self.errors else "" if found is None else line.figure.show(found)

        ratio = self.ratio(line)
        verdict = {True: "yes", False: "NO", None: ""}[self.holds(line)]
        shown = digits(ratio) if ratio is not None and line.against else ""
        return [line.figure.name, *map(value, Kind), shown, line.target, verdict]

    def as_json(self) -> dict[str, Any]:
        lines = [
            {
                "figure": line.figure.name,
                "unit": line.figure.unit,
                **{kind.value: self.value(kind, line) for kind in Kind},
                "against": line.against and line.against.value,
                "ratio": self.ratio(line) if line.against else None,
                "target": line.target or None,
                "holds": self.holds(line),
            }
            for line in self.row.lines
        ]
        runs = {
            kind.value: [{figure.name: value for figure, value in run.items()} for run in runs]
            for kind, runs in self.runs.items()
        }
        errors = {kind.value: error for kind, error in self.errors.items()}
        return {"row": self.row.name, "workload": self.row.workload, "lines": lines, "runs": runs, "errors": errors}


def table(results: Sequence[Result], with_workloads: bool) -> str:
    labels = 2 if with_workloads else 1
    rows = [[*["Row", "Workload"][:labels], "Figure", *(kind.title for kind in Kind), "Ratio", "Target", "Holds"]]
    for result in results:
        for index, line in enumerate(result.row.lines):
            label = ["", ""] if index else [result.row.name, result.row.workload]
            rows.append(label[:labels] + result.cells(line))
    return markdown(rows)


def markdown(rows: list[list[str]]) -> str:
    """A table whose first row is its heading, with columns lined up so that it also reads well in a terminal."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    ruled = [rows[0], ["-" * width for width in widths], *rows[1:]]
    return "".join(f"| {' | '.join(map(str.ljust, row, widths))} |\n" for row in ruled)


def verdicts(results: Sequence[Result]) -> list[bool]:
    found = (result.holds(line) for result in results for line in result.row.lines)
    return [verdict for verdict in found if verdict is not None]


def summary(results: Sequence[Result]) -> str:
    judged = verdicts(results)
    lines = [f"{sum(judged)} of {len(judged)} targets hold."] if judged else []
    for result in results:
        lines += [f"{result.row.name} failed on {kind.title}: {error}" for kind, error in result.errors.items()]
    return "".join(f"\n{line}\n" for line in lines)
