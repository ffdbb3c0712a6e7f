"""Starts and stops the brokers under test."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Sequence
from enum import Enum
from pathlib import Path

from . import ComparisonError, machine, wire

ROOT = Path(__file__).resolve().parents[2]
KAFKA = ROOT / "compat-tests" / "kafka"
# Below the ports that Linux hands to outgoing connections.
PORTS = range(26100, 27000, 2)
PATIENCE_SECONDS = 300


class Kind(Enum):
    KAFKA = "kafka"
    SYNCED = "synced"
    KLAMM = "klamm"

    @property
    def title(self) -> str:
        return {Kind.KAFKA: "Kafka", Kind.SYNCED: "Synced Kafka", Kind.KLAMM: "Klamm"}[self]


def free_ports() -> int:
    """The first of two free ports in a row."""
    for port in PORTS:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            socket.create_server(("127.0.0.1", port + 1)).close()
            return port
    raise ComparisonError(f"no two ports are free from {PORTS.start} to {PORTS.stop}")


def java_version() -> str:
    home = os.environ.get("JAVA_HOME")
    java = f"{home}/bin/java" if home else "java"
    return subprocess.run([java, "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[0]


class Broker:
    """One broker process. Its directory is its own, and goes when it is closed."""

    def __init__(self, kind: Kind, klamm: Path, directory: Path, log: Path, settings: Sequence[str]) -> None:
        self.kind, self.directory, self.log = kind, directory, log
        self.port = free_ports()
        self.address = f"127.0.0.1:{self.port}"
        if kind is Kind.KLAMM:
            self.command = [str(klamm), "serve", "--data-dir", str(directory), "--listen", self.address]
            self.command += ["--http", f"127.0.0.1:{self.port + 1}", *(f"--set={setting}" for setting in settings)]
        else:
            self.command = [str(KAFKA), "serve", str(directory), str(self.port), *settings]
            self.command += ["log.flush.interval.messages=1"] if kind is Kind.SYNCED else []
        self.start()

    def start(self) -> None:
        with self.log.open("ab") as log:
            self.started = time.perf_counter()
            self.process = subprocess.Popen(self.command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def wait_until(self, ready: Callable[[], bool]) -> float:
        """Returns the seconds from the start of the process until `ready` held."""
        while not ready():
            waited = time.perf_counter() - self.started
            if not self.running or waited > PATIENCE_SECONDS:
                raise ComparisonError(f"{self.kind.title} did not come up; see {self.log}")
            # Often enough to be right within 2%, and seldom enough to leave the CPU to the broker.
            time.sleep(max(0.001, waited / 50))
        return time.perf_counter() - self.started

    def wait_for_metadata(self) -> float:
        return self.wait_until(lambda: wire.answers_metadata(self.port))

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def cpu_seconds(self) -> float:
        return machine.cpu_seconds(self.pid())

    def memory_mib(self) -> float:
        return machine.mebibytes(f"/proc/{self.pid()}/status", "VmRSS")

    def checkpoints(self) -> int:
        """How many a Klamm has made."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port + 1}/metrics") as page:
            found = re.search(rb"^klamm_checkpoint_duration_seconds_count (\d+)$", page.read(), re.MULTILINE)
        return int(found[1]) if found else 0

    def pid(self) -> int:
        if not self.running:
            raise ComparisonError(f"{self.kind.title} has exited; see {self.log}")
        return self.process.pid

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
