"""Rows in which the nodes of a cluster fail in turn."""

import json
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import ComparisonError
from .brokers import ROOT, Kind, Node
from .figures import FAILED, PAUSE, Figures
from .lab import Lab
from .workloads import Row

CLIENTS = ROOT / "compat-tests"
PARTITIONS = 18


@dataclass(frozen=True)
class Failover(Row):
    """A node stays away until every partition takes writes again, and is back in sync before the next one goes."""

    fault: signal.Signals

    def run(self, lab: Lab, kind: Kind) -> Figures:
        broker = lab.broker(kind)
        topic = lab.topic(broker, self.name, PARTITIONS)
        subprocess.run([CLIENTS / "install"], check=True)
        lab.quieten()
        command: list[Path | str] = [
            CLIENTS / ".cache/venv/bin/python",
            ROOT / "bench/pauses.py",
            broker.address,
            topic.name,
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as writer:

            def wait_for(state: str) -> dict[str, float]:
                assert writer.stdin
                assert writer.stdout
                print(state, file=writer.stdin, flush=True)
                if not (reply := writer.stdout.readline()):
                    raise ComparisonError(f"the partitions were never {state}")
                return dict(json.loads(reply))

            tally = wait_for("whole")
            for node in broker.nodes:
                self.fail(node)
                wait_for("written")
                self.restore(node)
                tally = wait_for("whole")
        return {PAUSE: tally["longest_pause_seconds"] * 1e3, FAILED: tally["failed"]}

    def fail(self, node: Node) -> None:
        node.process.send_signal(self.fault)
        if self.fault is not signal.SIGSTOP:
            node.process.wait()

    def restore(self, node: Node) -> None:
        if self.fault is signal.SIGSTOP:
            node.process.send_signal(signal.SIGCONT)
        else:
            node.start()
