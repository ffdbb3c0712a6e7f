"""A full ext4 file system: only records are refused, and each way of freeing space lets them in again."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka.admin import AlterConfigOpType

from harness.clients import Record, numbered
from harness.drivers import CONFLUENT, JAVA, ClientError
from harness.nodes import SETTINGS, klamm
from harness.scan import scan
from harness.waiting import wait_until

MIB = 1 << 20


@pytest.fixture
def volume_bytes(pytestconfig):
    if pytestconfig.option.kafka:
        pytest.skip("Kafka exits when its disk is full")
    return 64 * MIB


def delete_topic(admin, topic):
    admin.delete_topic(topic)


def delete_records(admin, topic):
    admin.delete_records(topic, admin.bounds(topic)[1])


def lower_retention(admin, topic):
    admin.alter_config(topic, AlterConfigOpType.SET, "retention.bytes", "1")


@pytest.mark.parametrize(
    ("filler", "free_space"),
    [("klamm", lower_retention), ("other", lower_retention), ("other", delete_records), ("other", delete_topic)],
)
def test_a_full_disk_stops_only_records(volume_cluster, volume, filler, free_space):
    cluster, admin = volume_cluster, volume_cluster.admin
    bulk, kept = cluster.topic(configs={"segment.bytes": 4 * MIB}), cluster.topic()
    producer = cluster.producer(CONFLUENT, {"retries": 0, "linger.ms": 0})
    stored = []

    def is_refused():
        try:
            stored.extend(producer.send(bulk, [Record(str(len(stored)).ljust(MIB // 2))]))
        except ClientError as error:
            if "KAFKA_STORAGE_ERROR" not in str(error):
                raise
            return True
        return False

    def crowd():
        if filler == "other":
            volume.fill()

    while len(stored) < 50:
        assert not is_refused()
    # These are still only in the journal when the disk fills.
    written = producer.send(kept, numbered("kept", 1000))
    crowd()
    wait_until(is_refused)
    if filler == "klamm":
        assert volume.free_bytes() > 0
        assert len(stored) * MIB // 2 > 32 * MIB

    for offset, kill in enumerate([True, False]):
        crowd()
        admin.commit("group", kept, 0, offset)
        crowd()
        cluster.restart(kill=kill)
        assert admin.committed("group") == {0: offset}
        assert is_refused()
    crowd()
    assert cluster.read(kept, len(written)) == written
    assert scan(cluster.address, bulk) == stored

    with ThreadPoolExecutor(1) as pool:
        # With its defaults, a client retries until there is room.
        waiting = pool.submit(cluster.write, kept, [Record("waited")], JAVA)
        crowd()
        free_space(admin, bulk)
        written += waiting.result()
    assert scan(cluster.address, kept) == written


def test_a_follower_with_a_full_disk_stays_out_of_sync_until_there_is_room(volume, nodes):
    for node_id in (1, 2, 3):
        nodes.new(node_id).settings = SETTINGS | {"replica.lag.time.max.ms": 500}
    healthy, _, full = nodes.all
    full.data_dir = volume.path / "data"
    nodes.found()
    cluster = nodes.clients()
    topic, sent = cluster.topic(), []
    volume.fill()
    sent += cluster.write(topic, numbered("before", 10), CONFLUENT)
    # More changes than the metadata log has room of its own for.
    for number in range(400):
        volume.fill()
        klamm("-b", healthy.address, "topic", "alter", topic, f"--set=retention.ms={10**9 + number}")
    sent += cluster.write(topic, numbered("after", 10), CONFLUENT)
    status = nodes.status(healthy)["nodes"][2]
    assert status["in_sync"] < status["replicas"]

    (volume.path / "ballast").unlink()
    nodes.wait_until_whole()
    healthy.kill()
    assert cluster.read(topic, len(sent), CONFLUENT) == sent
