"""Starts and stops the brokers under test."""

import contextlib
import itertools
import os
import re
import secrets
import shutil
import socket
import subprocess
import time
import urllib.request
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from pathlib import Path

from . import ComparisonError, machine, wire

ROOT = Path(__file__).resolve().parents[2]
KAFKA = ROOT / "compat-tests" / "kafka"
# Below the ports that Linux hands to outgoing connections.
PORTS = range(27100, 28000, 3)
PATIENCE_SECONDS = 300
CERTIFICATE = "certificate.pem"
# For a Klamm that enforces ACLs, and so guards its metrics.
METRICS_TOKEN = secrets.token_hex()


class Kind(Enum):
    KAFKA = "kafka"
    SYNCED = "synced"
    KLAMM = "klamm"

    @property
    def title(self) -> str:
        return {Kind.KAFKA: "Kafka", Kind.SYNCED: "Synced Kafka", Kind.KLAMM: "Klamm"}[self]


def free_ports() -> Iterator[int]:
    """The first of three free ports in a row: for clients, for HTTP or Kafka's controller, and for peers or TLS."""
    for port in PORTS:
        with contextlib.suppress(OSError):
            for each in range(port, port + PORTS.step):
                socket.create_server(("127.0.0.1", each)).close()
            yield port
    raise ComparisonError(f"too few ports are free from {PORTS.start} to {PORTS.stop}")


def java_version() -> str:
    home = os.environ.get("JAVA_HOME")
    java = f"{home}/bin/java" if home else "java"
    return subprocess.run([java, "--version"], capture_output=True, text=True, check=True).stdout.splitlines()[0]


def klamm_command(klamm: Path, directory: Path, ports: Sequence[int], index: int, settings: Sequence[str]) -> list[str]:
    port = ports[index]
    command = [str(klamm), "serve", "--data-dir", str(directory / str(index)), "--http", f"127.0.0.1:{port + 1}"]
    command += [f"--set={setting}" for setting in [f"listeners=PLAINTEXT://127.0.0.1:{port}", *settings]]
    if len(ports) > 1:
        command += ["--node-id", str(index + 1), "--peer-listen", f"127.0.0.1:{port + 2}"]
        command += ["--secret-file", str(directory / "secret")]
        command += ["--join", ",".join(f"127.0.0.1:{each + 2}" for each in ports)]
    return command


def kafka_command(directory: Path, ports: Sequence[int], index: int, settings: Sequence[str]) -> list[str]:
    command = [str(KAFKA), "serve", str(directory / str(index)), str(ports[index]), *settings]
    if len(ports) > 1:
        voters = ",".join(f"{number}@127.0.0.1:{each + 1}" for number, each in enumerate(ports, 1))
        command += [f"node.id={index + 1}", f"controller.quorum.voters={voters}", "min.insync.replicas=2"]
        command += [f"{topics}.replication.factor={len(ports)}" for topics in ["default", "offsets.topic"]]
    return command


def tls_settings(kind: Kind, directory: Path, port: int) -> list[str]:
    """Makes a certificate, and gives a lone node a second listener with it."""
    key, certificate, keystore = (directory / name for name in ("key.pem", CERTIFICATE, "keystore.pem"))
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=compare"
    command += " -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], capture_output=True, check=True)
    keystore.write_bytes(key.read_bytes() + certificate.read_bytes())
    controller = "" if kind is Kind.KLAMM else f",CONTROLLER://127.0.0.1:{port + 1}"
    return [
        f"listeners=PLAINTEXT://127.0.0.1:{port},SSL://127.0.0.1:{port + 2}{controller}",
        "listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,CONTROLLER:PLAINTEXT",
        "ssl.keystore.type=PEM",
        f"ssl.keystore.location={keystore}",
    ]


class Node:
    """One process."""

    def __init__(self, kind: Kind, port: int, command: Sequence[str], log: Path) -> None:
        self.kind, self.port, self.command, self.log = kind, port, command, log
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

    @property
    def running(self) -> bool:
        return self.process.poll() is None

    def scrape(self) -> bytes:
        """A Klamm's metrics."""
        headers = {"Authorization": f"Bearer {METRICS_TOKEN}"}
        request = urllib.request.Request(f"http://127.0.0.1:{self.port + 1}/metrics", headers=headers)
        with urllib.request.urlopen(request) as page:
            return bytes(page.read())

    def checkpoints(self) -> int:
        """How many a Klamm has made."""
        found = re.search(rb"^klamm_checkpoint_duration_seconds_count (\d+)$", self.scrape(), re.MULTILINE)
        return int(found[1]) if found else 0

    def pid(self) -> int:
        if not self.running:
            raise ComparisonError(f"{self.kind.title} has exited; see {self.log}")
        return self.process.pid

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Broker:
    """A lone node, or a cluster. Its directory is its own, and goes when it is closed."""

    def __init__(
        self, kind: Kind, size: int, klamm: Path, directory: Path, log: Path, settings: Sequence[str], tls: bool = False
    ) -> None:
        self.kind, self.directory = kind, directory
        ports = list(itertools.islice(free_ports(), size))
        self.port = ports[0]
        self.address = ",".join(f"127.0.0.1:{port}" for port in ports)
        directory.mkdir()
        (directory / "secret").write_text(secrets.token_hex())
        settings = [*settings, *(["log.flush.interval.messages=1"] if kind is Kind.SYNCED else [])]
        settings += tls_settings(kind, directory, self.port) if tls else []

        def command(index: int) -> list[str]:
            if kind is Kind.KLAMM:
                return klamm_command(klamm, directory, ports, index, settings)
            return kafka_command(directory, ports, index, settings)

        self.nodes = [Node(kind, port, command(index), log) for index, port in enumerate(ports)]

    def client_options(self, tls: bool) -> list[str]:
        if tls:
            return ["--brokers", f"127.0.0.1:{self.port + 2}", "--tls-ca", str(self.directory / CERTIFICATE)]
        return ["--brokers", self.address]

    def wait_for_metadata(self) -> float:
        """Returns the seconds until each node named all of them."""

        def wait(node: Node) -> float:
            return node.wait_until(lambda: wire.broker_count(node.port) == len(self.nodes))

        return max(map(wait, self.nodes))

    @property
    def running(self) -> bool:
        return all(node.running for node in self.nodes)

    def cpu_seconds(self) -> float:
        return sum(machine.cpu_seconds(node.pid()) for node in self.nodes)

    def memory_mib(self, peak: bool = False) -> float:
        return sum(machine.mebibytes(f"/proc/{node.pid()}/status", "VmHWM" if peak else "VmRSS") for node in self.nodes)

    def close(self) -> None:
        for node in self.nodes:
            node.kill()
        shutil.rmtree(self.directory, ignore_errors=True)
