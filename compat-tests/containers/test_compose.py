"""Compose files written for Kafka's three images, with only the image changed."""

import subprocess
from pathlib import Path

import pytest

from containers.podman import PUBLISHED, Container, attempt, consume, output, podman, produce
from harness import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until


def compose(name):
    file = Path(__file__).with_name("compose") / f"{name}.yaml"
    return [ROOT / ".cache/image/compose/bin/docker-compose", "--project-name=test", f"--file={file}"]


def up(name):
    with subprocess.Popen([*compose(name), "up", "--detach", "--pull=never"]) as process:
        # Podman leaves health checks to systemd's timers, which a test machine may lack.
        wait_until(lambda: attempt("podman", "healthcheck", "run", "test-kafka-1").returncode == 0)
        assert process.wait(DEADLINE_SECONDS) == 0
    return Container("test-kafka-1")


@pytest.mark.usefixtures("docker_api")
@pytest.mark.parametrize("name", ["apache", "bitnami", "confluent"])
def test_records_and_offsets_outlive_down_and_up(name):
    up(name)
    produce(PUBLISHED, "kept", ["read"])
    assert consume(PUBLISHED, "kept", "readers") == ["read"]
    produce(PUBLISHED, "kept", ["unread"])
    output(*compose(name), "down")

    up(name)
    assert consume(PUBLISHED, "kept", "readers") == ["unread"]


@pytest.mark.usefixtures("docker_api")
def test_an_init_container_creates_topics_over_the_inner_listener():
    broker = up("confluent")
    assert podman("wait", "test-init-1") == "0"
    assert podman("logs", "test-init-1").splitlines()[-2:] == ["customers", "orders"]
    assert broker.shell("klamm topic list | grep orders").split() == ["orders", "6", "1"]
