"""Broker processes that a test can stop, kill and start again. Their logs go to pytest's capture."""

import os
import random
import socket
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from harness import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until

HOST = "127.0.0.1"
# Below the kernel's ephemeral range, or a client could take the port while the broker restarts.
PORTS = range(21092, 22000, 2)

# The tests' JVMs live too briefly for the optimising compiler to pay off.
JVM_ENVIRONMENT = os.environ | {"JAVA_TOOL_OPTIONS": "-XX:TieredStopAtLevel=1", "HEAP": "512M"}
JAVA_COMMAND = os.path.join(os.environ["JAVA_HOME"], "bin/java") if os.environ.get("JAVA_HOME") else "java"

Settings = Mapping[str, object]


def kafka_tool(*args: object, stdin: str = "") -> str:
    """Runs one of Kafka's command-line tools and returns its output."""
    command = [str(arg) for arg in (ROOT / "kafka", *args)]
    return subprocess.check_output(command, env=JVM_ENVIRONMENT, input=stdin, text=True, timeout=DEADLINE_SECONDS)


def claim_ports() -> socket.socket:
    """Finds a free pair of TCP ports. Holding the first one's UDP twin keeps other workers away."""
    for port in random.sample(PORTS, len(PORTS)):
        claim = socket.socket(type=socket.SOCK_DGRAM)
        try:
            claim.bind((HOST, port))
            with socket.create_server((HOST, port)), socket.create_server((HOST, port + 1)):
                return claim
        except OSError:
            claim.close()
    raise RuntimeError(f"no free ports in {PORTS}")


class Broker(ABC):
    clean_exit_status: int

    def __init__(self, directory: Path, settings: Settings) -> None:
        self._claim = claim_ports()
        self.port: int = self._claim.getsockname()[1]
        self.address = f"{HOST}:{self.port}"
        self.data_dir = directory / "data"
        self.settings = settings

    @abstractmethod
    def _spawn(self) -> subprocess.Popen[bytes]: ...

    @abstractmethod
    def _probe(self) -> bool:
        """Whether the broker is ready. May raise OSError while it starts."""

    def listeners_and(self, ports: Mapping[str, int]) -> str:
        """The `listeners` setting, with a further listener for each protocol."""
        return ",".join(f"{name}://{HOST}:{port}" for name, port in {"PLAINTEXT": self.port, **ports}.items())

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_running(self) -> bool:
        return hasattr(self, "_process") and self._process.returncode is None

    def start(self) -> None:
        self.launch()
        self.wait_until_ready()

    def launch(self) -> None:
        self._process = self._spawn()

    def wait_until_ready(self) -> None:
        wait_until(self._ready)

    def wait_for_exit(self, status: int) -> None:
        assert self._process.wait(DEADLINE_SECONDS) == status

    def stop(self) -> None:
        self._assert_running()
        self._process.terminate()
        self.wait_for_exit(self.clean_exit_status)

    def kill(self) -> None:
        self._assert_running()
        self.lose_power()

    def lose_power(self) -> None:
        """Kills a broker whose disk has just failed, which may have stopped it already."""
        self._process.kill()
        self._process.wait()

    def close(self) -> None:
        """Ends the broker for good, and fails if it had already ended by itself."""
        with self._claim:
            if self.is_running:
                self.kill()

    def _assert_running(self) -> None:
        assert self._process.poll() is None, f"the broker exited with status {self._process.returncode}"

    def _ready(self) -> bool:
        self._assert_running()
        try:
            return self._probe()
        except OSError:
            return False


class Klamm(Broker):
    clean_exit_status = 0

    def __init__(self, directory: Path, settings: Settings) -> None:
        super().__init__(directory, settings)
        self.listeners = f"PLAINTEXT://{self.address}"
        self.http_host = HOST
        self.flags: list[str] = []

    def _spawn(self) -> subprocess.Popen[bytes]:
        flags = [f"--data-dir={self.data_dir}", f"--set=listeners={self.listeners}"]
        flags += [f"--http={self.http_host}:{self.port + 1}"]
        flags += [f"--set={key}={value}" for key, value in self.settings.items()]
        return subprocess.Popen([os.environ["KLAMM"], "serve", *flags, *self.flags])

    def _probe(self) -> bool:
        with closing(HTTPConnection(HOST, self.port + 1, timeout=5)) as http:
            http.request("GET", "/readyz")
            return http.getresponse().status == 200


# These only shorten waits: for a first rebalance, for retention to begin, and for a killed node's session to end.
KAFKA_SETTINGS = {
    "group.initial.rebalance.delay.ms": 0,
    "log.initial.task.delay.ms": 0,
    "offsets.topic.num.partitions": 4,
    "transaction.state.log.num.partitions": 4,
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 3000,
}


class Kafka(Broker):
    clean_exit_status = 143

    def listeners_and(self, ports: Mapping[str, int]) -> str:
        return super().listeners_and({"CONTROLLER": self.port + 1, **ports})

    def _spawn(self) -> subprocess.Popen[bytes]:
        settings = [f"{key}={value}" for key, value in {**KAFKA_SETTINGS, **self.settings}.items()]
        # Kafka guesses its controller's protocol only while all listeners are plain.
        protocols = [f"{name}:{name}" for name in ("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")]
        settings.insert(0, f"listener.security.protocol.map=CONTROLLER:PLAINTEXT,{','.join(protocols)}")
        command = [str(ROOT / "kafka"), "serve", str(self.data_dir.parent), str(self.port), *settings]
        return subprocess.Popen(command, env=JVM_ENVIRONMENT)

    def _probe(self) -> bool:
        """Kafka opens its port as the last step of starting."""
        with socket.create_connection((HOST, self.port)):
            return True
