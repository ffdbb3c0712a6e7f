"""Compose files written for Kafka's three images, with only the image changed, and our own for three nodes."""

import secrets
import subprocess
from pathlib import Path

import pytest

from containers.podman import IMAGE, PUBLISHED, Container, attempt, consume, output, podman, produce
from harness import ROOT
from harness.waiting import DEADLINE_SECONDS, wait_until

FILES = Path(__file__).with_name("compose")
COMPOSE = [ROOT / ".cache/image/compose/bin/docker-compose", "--project-name=test"]


def compose(name):
    return [*COMPOSE, f"--file={FILES / name}.yaml"]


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


@pytest.mark.usefixtures("docker_api")
def test_three_brokers_written_for_kafka_ask_for_a_secret(tmp_path):
    lines = (FILES / "apache-three.yaml").read_text().splitlines(keepends=True)
    (tmp_path / "secret").touch()
    (tmp_path / "compose.yaml").write_text("".join(line for line in lines if "KLAMM_PEER_SECRET_FILE" not in line))
    output(*COMPOSE, f"--project-directory={tmp_path}", "up", "--detach", "--pull=never")
    for node in (1, 2, 3):
        assert podman("wait", f"test-kafka-{node}-1") != "0"
        assert "need a shared secret" in attempt("podman", "logs", f"test-kafka-{node}-1").stderr


@pytest.mark.usefixtures("docker_api")
@pytest.mark.parametrize(
    ("file", "service"), [(ROOT.parent / "docker/compose.yaml", "klamm"), (FILES / "apache-three.yaml", "kafka")]
)
def test_three_nodes_form_one_cluster_that_survives_a_node(tmp_path, file, service):
    (tmp_path / "secret").write_text(secrets.token_hex(32))
    (tmp_path / "compose.yaml").write_text(file.read_text().replace("  restart:", f"  image: {IMAGE}\n  restart:"))
    output(*COMPOSE, f"--project-directory={tmp_path}", "up", "--detach", "--pull=never", "--no-build")
    first, second, third = (Container(f"test-{service}-{node}-1") for node in (1, 2, 3))
    for node in (first, second, third):
        wait_until(node.is_healthy)
    produce(PUBLISHED, "kept", ["before"])
    assert "can take 1 failure." in third.shell("klamm cluster status --brokers 127.0.0.1:19092")

    first.remove()
    produce("127.0.0.1:9093", "kept", ["after"])
    assert consume("127.0.0.1:9094", "kept", "readers") == ["before", "after"]
