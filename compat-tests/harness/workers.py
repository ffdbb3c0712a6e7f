"""Members of a share group, several to a process that a test can kill.

A worker takes two records at a time, and does with each what its value begins with: `accept-`, `release-` or `reject-`.
It prints `got WORKER OFFSET DELIVERY`, and `accepted WORKER OFFSET 0` once the broker has confirmed that.
"""

import subprocess
import threading
import time
from dataclasses import dataclass

from harness import ROOT
from harness.brokers import JAVA_COMMAND, JVM_ENVIRONMENT
from harness.drivers import FRANZ_GO, JAVA, Client

COMMANDS = {
    JAVA: (JAVA_COMMAND, "-Xmx256M", "-Dlog4j2.level=OFF", "-cp", ".cache/worker:.cache/jars/*", "Worker"),
    FRANZ_GO: (".cache/go-worker",),
}


@dataclass(frozen=True)
class Event:
    kind: str
    worker: int
    offset: int
    delivery: int
    at: float


class Workers:
    def __init__(self, client: Client, brokers: str, topic: str, group: str, count: int) -> None:
        self.count = count
        self.events: list[Event] = []
        command = [*COMMANDS[client], brokers, topic, group, str(count)]
        self._process = subprocess.Popen(command, cwd=ROOT, env=JVM_ENVIRONMENT, stdout=subprocess.PIPE, text=True)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def since(self, mark: int, kind: str) -> list[Event]:
        """Of the events after the first `mark`."""
        return [event for event in self.events[mark:] if event.kind == kind]

    def close(self) -> None:
        """Kills the process."""
        self._process.kill()
        self._process.wait()
        self._reader.join()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines:
            for kind, worker, offset, delivery in map(str.split, lines):
                self.events.append(Event(kind, int(worker), int(offset), int(delivery), time.monotonic()))
