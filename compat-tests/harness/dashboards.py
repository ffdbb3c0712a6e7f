"""Runs a Grafana dashboard's queries as Grafana would, with every variable at its default."""

import json
import re
from collections.abc import Sequence
from typing import Any

from harness.prometheus import DASHBOARDS, Labels, Prometheus


def _boards(names: str = "*") -> list[Any]:
    return [json.loads(path.read_text()) for path in sorted(DASHBOARDS.glob(f"{names}.json"))]


def _interpolate(query: str) -> str:
    return query.replace("$job", "klamm").replace("$group", ".*")


def _legend(template: str, labels: Labels) -> str:
    return re.sub(r"{{(\w+)}}", lambda name: labels[name[1]], template)


def span(start: float, end: float) -> str:
    """A range that, at the scrape at `end`, just takes in the one at `start`, so that `rate` extrapolates nothing."""
    return f"{round((end - start) * 1000) + 1}ms"


def panels(prometheus: Prometheus, start: float, end: float, boards: Sequence[str]) -> dict[str, dict[str, float]]:
    """What each panel shows, by its title and then by legend, for the time between two scrapes."""
    shown: dict[str, dict[str, float]] = {}
    for panel in (panel for name in boards for board in _boards(name) for panel in board["panels"]):
        assert panel["title"] not in shown
        lines = shown[panel["title"]] = {}
        for target in panel["targets"]:
            query = _interpolate(target["expr"]).replace("$__rate_interval", span(start, end))
            # A query that finds nothing still leaves a line, which no expectation matches.
            found = [(_legend(target["legendFormat"], labels), value) for labels, value in prometheus.query(query, end)]
            for legend, value in found or [(f"no data for {target['refId']}", float("nan"))]:
                assert legend not in lines
                lines[legend] = value
    return shown


def choices(prometheus: Prometheus) -> dict[str, set[str]]:
    """What each variable offers, by its dashboard's uid and its name."""
    offered = {}
    for board in _boards():
        for variable in (variable for variable in board["templating"]["list"] if variable["type"] == "query"):
            ((selector, label),) = re.findall(r"label_values\((.+), (\w+)\)", _interpolate(variable["query"]))
            values = prometheus.api(f"label/{label}/values", {"match[]": selector})
            offered[f"{board['uid']} {variable['name']}"] = set(values)
    return offered
