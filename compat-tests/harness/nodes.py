"""Several Klamm processes as one cluster."""

import json
import os
import re
import secrets
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from harness.brokers import HOST, Klamm, Settings, claim_ports
from harness.cluster import Cluster
from harness.drivers import Drivers
from harness.waiting import DEADLINE_SECONDS, wait_until
from harness.wires import Wires

# Fewer partitions only make the tests quicker, and so does an early return of leaderships.
SETTINGS: Settings = {
    "offsets.topic.num.partitions": 3,
    "transaction.state.log.num.partitions": 3,
    "leader.imbalance.check.interval.seconds": 1,
}
# Each node is a rack of its own, so that a consumer can choose which replica to read.
NEAREST: Settings = {"replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector"}


def klamm(*args: object, status: int = 0) -> subprocess.CompletedProcess[str]:
    command = [os.environ["KLAMM"], *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=False)
    assert done.returncode == status, done.stderr
    return done


class Node(Klamm):
    def __init__(self, directory: Path, node_id: int, secret_file: Path) -> None:
        self.rack = f"rack-{node_id}"
        super().__init__(directory / f"node-{node_id}", {**SETTINGS, **NEAREST, "broker.rack": self.rack})
        self.id = node_id
        self.secret_file = secret_file
        self._peer_claim = claim_ports()
        self.peer_port: int = self._peer_claim.getsockname()[1]
        self.peer_address = f"{HOST}:{self.peer_port}"
        self.flags = [f"--node-id={node_id}"]

    def enlist(self, *join: "Node") -> None:
        """Gives it the flags of a cluster's node, from its next start on."""
        self.flags = [
            f"--node-id={self.id}",
            f"--peer-listen={HOST}:{self.peer_port}",
            f"--peer-advertise={self.peer_address}",
            f"--secret-file={self.secret_file}",
            f"--join={','.join(node.peer_address for node in join)}",
        ]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        os.kill(self.pid, signal.SIGSTOP)
        try:
            yield
        finally:
            os.kill(self.pid, signal.SIGCONT)

    def close(self) -> None:
        with self._peer_claim:
            super().close()


class Nodes:
    """Owns the processes, and the clients that are opened through `clients`."""

    def __init__(self, directory: Path, drivers: Drivers) -> None:
        self._directory, self._drivers = directory, drivers
        self._owned = ExitStack()
        self.secret_file = directory / "secret"
        self.secret_file.write_text(secrets.token_hex(32))
        self.all: list[Node] = []

    def new(self, node_id: int) -> Node:
        """A node that has not been started, and would run alone."""
        node = self._owned.enter_context(closing(Node(self._directory, node_id, self.secret_file)))
        self.all.append(node)
        return node

    def wire(self) -> Wires:
        """Leads the traffic between the nodes through relays. It must come before `found`."""
        wires = self._owned.enter_context(closing(Wires()))
        for node in self.all:
            node.peer_address = wires.relay(node, node.peer_port)
        return wires

    def found(self) -> None:
        for node in self.all:
            node.enlist(*self.all)
        start_together(*self.all)
        self.wait_until_whole()

    def clients(self) -> Cluster:
        return self._owned.enter_context(closing(Cluster(self.addresses(), self._drivers)))

    def addresses(self) -> str:
        return ",".join(node.address for node in self.all)

    def command(self, *args: object, status: int = 0) -> subprocess.CompletedProcess[str]:
        return klamm("--brokers", self.addresses(), *args, status=status)

    def status(self, asked: Node | None = None) -> Any:
        return json.loads(
            klamm("-b", asked.address if asked else self.addresses(), "cluster", "status", "--json").stdout
        )

    def controller(self) -> Node:
        controller = wait_until(self.status, lambda status: status["controller"] is not None)["controller"]
        return next(node for node in self.all if node.id == controller)

    def leader(self, topic: str) -> Node:
        """Of its first partition."""
        metadata = self.clients().admin.client.list_topics(timeout=DEADLINE_SECONDS)
        return next(node for node in self.all if node.id == metadata.topics[topic].partitions[0].leader)

    def wait_until_whole(self) -> None:
        """Until every node is up and in sync, and one of three may fail."""
        wait_until(
            self.status,
            lambda status: (
                (status["failures_tolerated"] or len(self.all) < 3)
                and all(node["up"] and node["in_sync"] == node["replicas"] for node in status["nodes"])
            ),
        )

    def close(self) -> None:
        self._owned.close()


def metric(name: str, *nodes: Node) -> float:
    """The sum of its series over the nodes."""
    total = 0.0
    for node in nodes:
        with urlopen(f"http://{HOST}:{node.port + 1}/metrics") as response:
            total += sum(map(float, re.findall(rf"(?m)^{name}(?:{{.*}})? (\S+)$", response.read().decode())))
    return total


def start_together(*nodes: Node) -> None:
    """None of them is ready before there is a quorum."""
    for node in nodes:
        node.launch()
    for node in nodes:
        node.wait_until_ready()
