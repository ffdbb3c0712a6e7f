"""Where data lands, who may write it, and what is refused."""

import os
from pathlib import Path

import pytest

from containers.podman import IMAGE, PUBLISHED, Container, attempt, consume, podman, produce

PUBLISH = f"--publish={PUBLISHED}:9092"


def assert_data_outlives_its_container(*options):
    broker = Container.start(PUBLISH, *options)
    produce(PUBLISHED, "kept", ["read", "before"])
    assert consume(PUBLISHED, "kept", "readers") == ["read", "before"]
    produce(PUBLISHED, "kept", ["unread"])
    broker.remove()

    Container.start(PUBLISH, *options)
    assert consume(PUBLISHED, "kept", "readers") == ["unread"]


def refusal(*options):
    # Without systemd, Podman writes a complaint of its own about each health check.
    result = attempt("podman", "run", "--rm", "--no-healthcheck", *options, IMAGE)
    assert result.returncode == 1
    return result.stderr


def contents(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


@pytest.mark.parametrize(
    ("mount", "user"),
    [
        ("/var/lib/klamm", None),
        ("/var/lib/kafka/data", "1000:1000"),
        ("/var/lib/kafka", None),
        ("/tmp/kraft-combined-logs", "root"),
        ("/tmp/kafka-logs", None),
        ("/bitnami", "1001"),
        ("/bitnami/kafka", "1001:1001"),
        ("/bitnami/kafka/data", None),
    ],
)
def test_a_named_volume(mount, user):
    assert_data_outlives_its_container(f"--volume=data:{mount}", *([f"--user={user}"] if user else []))


@pytest.mark.parametrize(
    ("mount", "owner", "mode", "options"),
    [
        ("/var/lib/kafka/data", (1000, 1000), 0o700, []),
        ("/bitnami/kafka", (1001, 0), 0o775, []),
        ("/bitnami", (1001, 1001), 0o755, ["--user=1001"]),
        ("/data", (1000, 1000), 0o755, ["--env=KAFKA_LOG_DIRS=/data/logs"]),
    ],
)
def test_a_directory_of_the_host(tmp_path, mount, owner, mode, options):
    os.chown(tmp_path, *owner)
    tmp_path.chmod(mode)
    assert_data_outlives_its_container(f"--volume={tmp_path}:{mount}", *options)


def test_scratch_space_at_tmp_is_not_taken_for_a_volume():
    assert_data_outlives_its_container("--tmpfs=/tmp", "--volume=data:/var/lib/klamm")


def test_a_directory_of_another_user_is_one_clear_line(tmp_path):
    os.chown(tmp_path, 1001, 1001)
    (line,) = refusal(f"--volume={tmp_path}:/bitnami/kafka").splitlines()
    assert "/bitnami/kafka/data" in line
    assert "Permission denied" in line


def test_kafkas_own_data_is_refused_untouched(tmp_path):
    (tmp_path / "meta.properties").write_text("version=1\nnode.id=1\ncluster.id=MkU3OEVBNTcwNTJENDM2Qk\n")
    (tmp_path / "orders-0").mkdir()
    (tmp_path / f"orders-0/{0:020}.log").write_text("records")
    os.chown(tmp_path, 1000, 1000)
    before = contents(tmp_path)
    assert "Kafka" in refusal(f"--volume={tmp_path}:/var/lib/kafka/data")
    assert contents(tmp_path) == before


def test_a_second_log_directory_is_refused_untouched():
    podman("volume", "create", "data")
    volume = Path(podman("volume", "inspect", "--format={{.Mountpoint}}", "data"))
    dirs = "/var/lib/kafka/data/a,/var/lib/kafka/data/b"
    assert "KAFKA_LOG_DIRS" in refusal("--volume=data:/var/lib/kafka/data", f"--env=KAFKA_LOG_DIRS={dirs}")
    assert contents(volume) == {}


@pytest.mark.parametrize("directory", ["/mnt/shared/config", "/bitnami/kafka/config", "/opt/bitnami/kafka/config"])
def test_a_mounted_file_that_asks_for_tls_is_not_passed_over(tmp_path, directory):
    file = tmp_path / "server.properties"
    file.write_text("listeners=SSL://:9092\n")
    assert f"{directory}/server.properties, line 1" in refusal(f"--volume={file}:{directory}/server.properties:ro")
