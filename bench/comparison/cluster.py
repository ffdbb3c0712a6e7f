"""A cluster of Klamm alone, driven through its own command line."""

import json
import re
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

from .brokers import Broker, Kind

# Two clusters that start at once would find the same ports free.
_starting = threading.Lock()


class Cluster:
    """Closing it ends its nodes and commands, and removes its data."""

    def __init__(self, klamm: Path, size: int, log: Path | None = None, settings: Sequence[str] = ()) -> None:
        self.size = size
        self._scratch = tempfile.TemporaryDirectory()
        self._processes: list[subprocess.Popen[bytes]] = []
        scratch = Path(self._scratch.name)
        with _starting:
            self.broker = Broker(Kind.KLAMM, size, klamm, scratch / "data", log or scratch / "log", settings)
            self.broker.wait_for_metadata()
        self._command = [str(klamm), "--brokers", self.broker.address, "--json"]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
        self.broker.close()
        self._scratch.cleanup()

    def start(self, *args: object) -> subprocess.Popen[bytes]:
        process = subprocess.Popen([*self._command, *map(str, args)], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self._processes.append(process)
        return process

    def run(self, *args: object) -> Any:
        return result(self.start(*args))

    def series(self, name: str, labels: str) -> list[float]:
        """On each node, the sum of the series whose labels have this text."""
        pattern = re.compile(rf"(?m)^{name}{{.*{labels}.*}} (\S+)$")
        return [sum(map(float, pattern.findall(node.scrape().decode()))) for node in self.broker.nodes]


def result(process: subprocess.Popen[bytes]) -> Any:
    output = process.communicate()[0]
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args, output)
    return json.loads(output)
