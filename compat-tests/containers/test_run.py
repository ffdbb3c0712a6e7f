"""The image under `run`: addresses, users, health and limits."""

import json
import re
from urllib.request import urlopen

from containers.podman import (
    IMAGE,
    PUBLISHED,
    Container,
    advertised,
    assert_round_trip,
    attempt,
    consume,
    output,
    podman,
    produce,
)
from harness import ROOT
from harness.brokers import kafka_tool

PUBLISH = f"--publish={PUBLISHED}:9092"


def metric(container, name, topic):
    with urlopen(f"http://{container.published(9644)}/metrics") as response:
        (value,) = re.findall(rf'^{name}{{topic="{topic}"}} (\d+)$', response.read().decode(), re.MULTILINE)
    return int(value)


def test_metrics_agree_with_the_traffic_of_a_client_on_the_host():
    broker = Container.start(PUBLISH, "--publish=127.0.0.1::9644")
    values = [f"{number:0100}" for number in range(1000)]
    produce(PUBLISHED, "orders", values)
    assert consume(PUBLISHED, "orders", "readers") == values

    assert metric(broker, "klamm_topic_received_records_total", "orders") == 1000
    received = metric(broker, "klamm_topic_received_bytes_total", "orders")
    assert metric(broker, "klamm_topic_sent_bytes_total", "orders") == received
    podman("stop", broker.id)
    volume = broker.inspect()["Mounts"][0]["Source"]
    assert int(output("stat", "--format=%s", f"{volume}/orders-0/{0:020}.log")) >= received > 1000 * 100


def test_the_host_and_a_neighbour_are_each_told_an_address_that_they_reach():
    podman("network", "create", "shared")
    broker = Container.start(PUBLISH, "--network=shared", "--name=kafka")
    assert advertised(PUBLISHED) == PUBLISHED
    produce(PUBLISHED, "chat", ["from the host"])

    neighbour = ["podman", "run", "--rm", "--interactive", "--network=shared", IMAGE, "--brokers=kafka:9092"]
    output(*neighbour, "produce", "chat", stdin="from next door\n")
    expected = ["from the host", "from next door"]
    assert output(*neighbour, "consume", "chat", "--until-end").splitlines() == expected
    assert consume(PUBLISHED, "chat", "readers") == expected
    assert broker.is_healthy()


def test_an_advertised_address_overrules_the_images_rule():
    Container.start("--publish=127.0.0.1:29092:9092", command=("serve", "--advertise", "localhost:29092"))
    assert advertised("127.0.0.1:29092") == "localhost:29092"
    assert_round_trip("127.0.0.1:29092")


def test_it_needs_no_root_no_capability_and_no_writable_root():
    broker = Container.start(PUBLISH, "--read-only", "--read-only-tmpfs=false", "--cap-drop=all")
    assert broker.shell("cat /proc/1/comm; stat --format=%u /proc/1").split() == ["klamm", "1000"]
    assert_round_trip(PUBLISHED)
    broker.remove()


def test_the_health_check_follows_the_broker():
    idle = Container(podman("run", "--detach", IMAGE, "sleep", "infinity"))
    assert not idle.is_healthy()
    # `start` waits for the check, which has to find the moved port.
    moved = Container.start("--env=KLAMM_HTTP_LISTEN=127.0.0.1:8080")
    assert attempt("podman", "exec", moved.id, "nc", "-z", "127.0.0.1", 9644).returncode == 1
    moved.shell("nc -z localhost 9092")


def test_topics_are_created_from_the_variable():
    broker = Container.start("--env=KAFKA_CREATE_TOPICS=orders:6:1,users:1:1:compact")
    orders = json.loads(broker.shell("klamm topic describe orders --json"))
    assert len(orders["partitions"]) == 6
    assert re.search(r"cleanup\.policy +compact", broker.shell("klamm topic describe users"))


def test_a_gigabyte_passes_through_128_mib_of_memory():
    broker = Container.start(PUBLISH, "--memory=128m", "--memory-swap=128m", "--env=KAFKA_CREATE_TOPICS=load:16:1")
    records = 100_000
    common = ["--bootstrap-server", PUBLISHED, "--topic", "load", "--num-records", records]
    sent = kafka_tool(
        "producer-perf-test",
        *common,
        "--record-size",
        10_000,
        "--throughput",
        -1,
        "--command-property",
        "batch.size=262144",
    )
    assert sent.splitlines()[-1].startswith(f"{records} records sent")
    read = kafka_tool("consumer-perf-test", *common, "--timeout", 60_000)
    assert int(read.splitlines()[-1].split(",")[4]) == records
    print(broker.shell("grep VmHWM /proc/1/status"))
    broker.remove()


def test_the_smoke_test_of_the_workflows():
    output("env", "DOCKER=podman", ROOT.parent / "docker/smoke-test", IMAGE)
