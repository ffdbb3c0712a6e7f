"""A real Prometheus with the project's own configuration and rules, in which every span of time is shortened."""

import json
import re
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import pytest

from harness import ROOT
from harness.brokers import HOST, Broker, Klamm
from harness.waiting import DEADLINE_SECONDS, wait_until

PROGRAMS = ROOT / ".cache/prometheus/usr/bin"
DASHBOARDS = ROOT.parent / "dashboards"
RULES = DASHBOARDS / "alerts.yaml"
CONFIG = ROOT.parent / "docker/monitoring/prometheus.yaml"
WINDOW = "5s"
# Their faults take several nodes.
CLUSTER_ALERTS = {"KlammNodeDown", "KlammUnderReplicated", "KlammNoLeader", "KlammBelowMinIsr", "KlammNoController"}

Labels = dict[str, str]


def promtool(*args: object, stdin: str = "") -> None:
    subprocess.run([PROGRAMS / "promtool", *map(str, args)], input=stdin, text=True, check=True)


def _get(address: str, path: str) -> str:
    with closing(HTTPConnection(address, timeout=DEADLINE_SECONDS)) as http:
        http.request("GET", path)
        response = http.getresponse()
        body = response.read().decode()
        if response.status != 200:
            raise OSError(f"{path} gave {response.status}: {body}")
        return body


class Prometheus:
    def __init__(self, address: str, target: str) -> None:
        self._address = address
        self.target = target

    def exposition(self) -> str:
        """What the broker serves to a scrape."""
        return _get(self.target, "/metrics")

    def api(self, path: str, parameters: dict[str, object] | None = None) -> Any:
        return json.loads(_get(self._address, f"/api/v1/{path}?{urlencode(parameters or {})}"))["data"]

    def query(self, expression: str, at: float | None = None) -> list[tuple[Labels, float]]:
        found = self.api("query", {"query": expression, "time": "" if at is None else f"{at:.3f}"})["result"]
        return [(series["metric"], float(series["value"][1])) for series in found]

    def next_scrape(self) -> float:
        """Waits for a successful scrape that begins after this call, and returns its time."""
        now = self.api("query", {"query": "time()"})["result"][0]
        return wait_until(lambda: self.query(f"timestamp(klamm_build_info) > {now}"))[0][1]

    def firing(self) -> dict[str, Labels]:
        """The annotations of each alert that fires."""
        alerts = self.api("alerts")["alerts"]
        return {alert["labels"]["alertname"]: alert["annotations"] for alert in alerts if alert["state"] == "firing"}

    def is_ready(self) -> bool:
        try:
            return bool(self.query("klamm_build_info"))
        except OSError:
            return False


@contextmanager
def watching(broker: Broker, directory: Path) -> Iterator[Prometheus]:
    """Yields once the broker has been scraped."""
    if not isinstance(broker, Klamm):
        pytest.skip("the metrics are Klamm's own")
    target = f"{HOST}:{broker.port + 1}"
    rules = re.sub(r"for: \d+m", "for: 1s", RULES.read_text())
    (directory / RULES.name).write_text(re.sub(r"\[\d+m]", f"[{WINDOW}]", rules))
    (directory / CONFIG.name).write_text(CONFIG.read_text().replace("15s", "1s").replace("klamm:9644", target))
    command = [PROGRAMS / "prometheus", f"--config.file={CONFIG.name}", f"--web.listen-address={HOST}:0"]
    log = directory / "prometheus.log"
    with (
        log.open("w") as output,
        subprocess.Popen([*map(str, command), "--storage.tsdb.path=tsdb"], cwd=directory, stderr=output) as process,
    ):
        try:
            address = wait_until(lambda: re.findall(r'"Listening on".* address=(\S+)', log.read_text()))[0]
            prometheus = Prometheus(address, target)
            wait_until(prometheus.is_ready)
            yield prometheus
        finally:
            process.kill()
            print(log.read_text())
