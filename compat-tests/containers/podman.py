"""Containers of the image under test, and a client on the host."""

import json
import subprocess
from dataclasses import dataclass
from typing import Any

from harness.waiting import DEADLINE_SECONDS, wait_until

IMAGE = "localhost/klamm:test"
PUBLISHED = "127.0.0.1:9092"

Result = subprocess.CompletedProcess[str]


def attempt(*command: object, stdin: str = "") -> Result:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, capture_output=True, text=True, timeout=DEADLINE_SECONDS)


def output(*command: object, stdin: str = "") -> str:
    __tracebackhide__ = True
    result = attempt(*command, stdin=stdin)
    assert result.returncode == 0, result
    return result.stdout.strip()


def podman(*args: object) -> str:
    return output("podman", *args)


@dataclass(frozen=True)
class Container:
    id: str

    @classmethod
    def start(cls, *options: object, command: tuple[str, ...] = ()) -> "Container":
        """Returns once the image's health check passes."""
        container = cls(podman("run", "--detach", *options, IMAGE, *command))
        wait_until(container.is_healthy)
        return container

    def inspect(self) -> Any:
        return json.loads(podman("inspect", self.id))[0]

    def is_healthy(self) -> bool:
        assert self.inspect()["State"]["Running"], "the container has stopped"
        return attempt("podman", "healthcheck", "run", self.id).returncode == 0

    def shell(self, script: str) -> str:
        return podman("exec", self.id, "sh", "-c", script)

    def published(self, port: int) -> str:
        return podman("port", self.id, port)

    def remove(self) -> None:
        """Stops the broker, which must end cleanly, and deletes the container."""
        podman("stop", "--time", DEADLINE_SECONDS // 2, self.id)
        assert self.inspect()["State"]["ExitCode"] == 0
        podman("rm", self.id)


def advertised(address: str) -> str:
    (broker,) = json.loads(output("kcat", "-b", address, "-L", "-J"))["brokers"]
    return str(broker["name"])


def produce(address: str, topic: str, values: list[str]) -> None:
    output("kcat", "-b", address, "-P", "-t", topic, stdin="\n".join(values))


def consume(address: str, topic: str, group: str) -> list[str]:
    """Reads from the group's offsets to the end, and commits."""
    reset = "auto.offset.reset=earliest"
    return output("kcat", "-b", address, "-G", group, "-X", reset, "-e", "-q", topic).splitlines()


def assert_round_trip(address: str) -> None:
    values = ["one", "two", "three"]
    produce(address, "round-trip", values)
    assert sorted(consume(address, "round-trip", "readers")) == sorted(values)
