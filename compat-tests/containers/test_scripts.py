"""The scripts that stand in for Kafka's tools."""

import pytest

from containers.podman import IMAGE, Container, attempt

SERVER = "--bootstrap-server localhost:9092"


def status(container, script):
    return attempt("podman", "exec", container.id, "sh", "-c", script).returncode


def test_the_tools_are_where_each_image_has_them():
    broker = Container.start("--env=KAFKA_CREATE_TOPICS=orders")
    for path in ["{}", "{}.sh", "/usr/bin/{}", "/opt/kafka/bin/{}.sh", "/opt/bitnami/kafka/bin/{}.sh"]:
        assert broker.shell(f"{path.format('kafka-topics')} {SERVER} --list") == "orders"
        broker.shell(f"{path.format('kafka-broker-api-versions')} --bootstrap-server=PLAINTEXT://localhost:9092")


def test_the_life_of_a_topic():
    broker = Container.start("--env=KAFKA_CREATE_TOPICS=other")
    topics = f"kafka-topics {SERVER}"
    create = f"{topics} --create --topic orders --partitions=2 --replication-factor 1 --config=retention.ms=86400001"
    broker.shell(create)
    assert status(broker, create) == 1
    broker.shell(f"{create} --if-not-exists")
    broker.shell(f"{topics} --alter --topic orders --partitions 3")
    assert broker.shell("klamm topic list | grep orders").split() == ["orders", "3", "1"]

    assert broker.shell(f"{topics} --list --topic 'or.*'") == "orders"
    assert broker.shell(f"{topics} --list --topic absent") == ""
    assert "86400001" in broker.shell(f"{topics} --describe --topic orders")
    assert {"orders", "other"} <= set(broker.shell(f"{topics} --describe").split())

    broker.shell(f"{topics} --delete --topic orders")
    assert status(broker, f"{topics} --describe --topic orders") == 1
    assert broker.shell(f"{topics} --list") == "other"


@pytest.mark.parametrize("tool", ["kafka-topics --list", "kafka-topics --describe", "kafka-broker-api-versions"])
def test_a_check_fails_without_a_broker(tool):
    result = attempt("podman", "run", "--rm", "--network=none", IMAGE, *f"{tool} {SERVER}".split())
    assert result.returncode == 1
    assert "localhost:9092" in result.stderr


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        (f"{SERVER} --describe --under-replicated-partitions", "--under-replicated-partitions is not supported"),
        (f"{SERVER} --list --delete", "exclude each other"),
        (f"{SERVER} --create --topic", "--topic needs a value"),
        (f"{SERVER} --delete", "--delete needs --topic"),
        ("--list", "give --bootstrap-server"),
    ],
)
def test_what_the_script_cannot_do_is_an_error(args, reason):
    result = attempt("podman", "run", "--rm", "--network=none", IMAGE, "kafka-topics", *args.split())
    assert result.returncode == 2
    assert reason in result.stderr


def test_kafkas_log_lines_are_not_printed_by_a_broker_that_fails():
    result = attempt("podman", "run", "--rm", "--env=KAFKA_LOG_DIRS=/unwritable", IMAGE, "/etc/kafka/docker/run")
    assert result.returncode == 1
    assert "started" not in result.stdout
