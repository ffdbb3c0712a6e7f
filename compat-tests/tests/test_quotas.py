"""Quotas and the throughput limit, with Kafka's tool, `klamm quota` and real clients."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.request import urlopen

import pytest

from harness.clients import by_partition, numbered, unique
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA, KAFKA_PYTHON, KAFKAJS, SARAMA
from harness.nodes import klamm
from harness.waiting import wait_for, wait_until


@pytest.fixture
def only_klamm(pytestconfig):
    if pytestconfig.option.kafka:
        pytest.skip("Kafka has no throughput limit and no status")


def quota(address, *args):
    return json.loads(klamm("-b", address, "quota", *args, "--json").stdout)


def metric(broker, pattern):
    with urlopen(f"http://127.0.0.1:{broker.port + 1}/metrics") as page:
        return {key: float(value) for key, value in re.findall(rf"(?m)^{pattern} (\S+)$", page.read().decode())}


def test_kafka_configs_and_klamm_quota_see_each_others_changes(cluster):
    user = unique("user")
    entity = {"user": user, "client-id": None}

    def listed():
        return [each["quotas"] for each in quota(cluster.address, "list") if each["entity"] == entity]

    named = ["--entity-type", "users", "--entity-name", user, "--entity-type", "clients", "--entity-default"]
    cluster.tool("configs", "--alter", *named, "--add-config", "producer_byte_rate=1024,request_percentage=12.5")
    wait_for(listed, [{"producer_byte_rate": 1024, "request_percentage": 12.5}])

    flags = ["--user", user, "--default-client-id"]
    quota(cluster.address, "set", *flags, "consumer_byte_rate=2KiB")
    quota(cluster.address, "delete", *flags, "producer_byte_rate")
    wait_for(listed, [{"consumer_byte_rate": 2048, "request_percentage": 12.5}])
    described = cluster.tool("configs", "--describe", *named)
    assert sorted(re.findall(r"\w+=[\d.]+", described)) == ["consumer_byte_rate=2048.0", "request_percentage=12.5"]
    table = klamm("-b", cluster.address, "quota", "list").stdout
    assert re.search(rf"{user} +<default> +- +consumer_byte_rate +2.0 KiB/s", table)

    quota(cluster.address, "delete", *flags)
    wait_for(listed, [])
    assert "has no such quota" in klamm("-b", cluster.address, "quota", "delete", *flags, status=1).stderr


@pytest.mark.usefixtures("only_klamm")
def test_throttled_clients_lose_nothing(own_cluster):
    clients = [JAVA, CONFLUENT, FRANZ_GO, SARAMA, KAFKA_PYTHON, KAFKAJS]
    topics = [own_cluster.topic() for _ in clients]
    # Each client's first records are a little more than a window holds.
    quota(own_cluster.address, "set", "--default-client-id", "producer_byte_rate=2500", "consumer_byte_rate=2500")

    def round_trip(client, topic):
        producer = own_cluster.producer(client)
        sent = producer.send(topic, numbered("x" * 1000, 25)) + producer.send(topic, numbered("second", 5))
        assert own_cluster.read(topic, len(sent), client) == by_partition(sent)

    with ThreadPoolExecutor(len(clients)) as pool:
        list(pool.map(round_trip, clients, topics))
    throttled = metric(own_cluster.broker, r'klamm_quota_throttled_seconds_total\{quota="(\w+)"\}')
    assert throttled["producer_byte_rate"] > 0
    assert throttled["consumer_byte_rate"] > 0


@pytest.mark.usefixtures("only_klamm")
def test_quotas_and_the_limit_outlive_the_controller_and_any_node_explains_them(three):
    quota(three.addresses(), "set", "--default-ip", "connection_creation_rate=1000")
    quota(three.addresses(), "limit", 20, "--split", "6:4")
    controller = three.controller()
    controller.kill()
    first, second = (node for node in three.all if node is not controller)
    wait_until(lambda: three.status(first), lambda status: sum(node["up"] for node in status["nodes"]) == 2)

    shape = ["--connections=1", "--partitions=1", "--batch-size=5", "--records=5", "--record-size=100KiB"]
    klamm("-b", first.address, "topic", "create", "large", "--partitions=1", "--replicas=2")
    klamm("-b", first.address, "bench", "produce", "--topic=large", *shape)
    for node in (first, second):
        assert quota(node.address, "list")[0]["quotas"] == {"connection_creation_rate": 1000}
        assert "large records. Each counted as 25.0 messages" in klamm("-b", node.address, "quota", "status").stdout
        causes = metric(node, r'klamm_throughput_cause\{flow="produce",cause="(\w+)"\}')
        assert causes == {"large_records": 1, "burst": 0, "split": 0, "overload": 0}
