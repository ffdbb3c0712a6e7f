"""Testcontainers' Kafka modules start the image, and a client can use the address that they give."""

import subprocess

import pytest

from containers.podman import IMAGE, assert_round_trip, podman
from harness import ROOT

pytestmark = pytest.mark.usefixtures("docker_api")

BUILT = ROOT / ".cache/image"


def assert_serves(*command):
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        address = program.stdout.readline().strip()
        assert address
        assert_round_trip(address)
    assert program.returncode == 0


@pytest.mark.parametrize("module", ["apache", "confluent", "deprecated"])
def test_java(module, tmp_path):
    # Testcontainers keeps a file of settings in the user's home.
    assert_serves("java", f"-Duser.home={tmp_path}", "-cp", f"{BUILT}/java:{BUILT}/jars/*", "Start", IMAGE, module)


def test_go():
    assert_serves(BUILT / "go-start", IMAGE)


@pytest.mark.parametrize("kraft", [False, True])
def test_python(kraft):
    # It reads the environment on import.
    from testcontainers.community.kafka import KafkaContainer

    # In KRaft mode it takes the tag for a version of Confluent's.
    tagged = "localhost/klamm:7.0.0"
    podman("tag", IMAGE, tagged)
    kafka = KafkaContainer(tagged)
    with kafka.with_kraft() if kraft else kafka:
        assert_round_trip(kafka.get_bootstrap_server())
