"""Power cuts of a real file system under traffic. Each comes straight after an acknowledged admin call."""

import random
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import confluent_kafka
import pytest

from harness.clients import Record, by_partition, numbered
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA
from harness.scan import scan
from harness.waiting import wait_for, wait_until

MIB = 1 << 20
PARTITIONS = 4
EAGER = {"reconnect.backoff.max.ms": 100}
FRANZ_GO_EAGER = EAGER | {"metadata.max.age.ms": 100, "compression.type": "none"}


@pytest.fixture
def volume_bytes(pytestconfig):
    if pytestconfig.option.kafka and not pytestconfig.option.cuts:
        pytest.skip("Kafka does not sync what it acknowledges; --cuts N shows it")
    # Sparse, and large enough not to lower the broker's memory for records.
    return 4096 * MIB


@pytest.fixture
def broker_settings():
    # A client that still knows of a deleted topic must not bring it back.
    return {"auto.create.topics.enable": "false", "log.cleaner.backoff.ms": 50, "log.segment.delete.delay.ms": 0}


class Stream:
    """An idempotent producer that sends through the cut, and retries what that interrupts."""

    def __init__(self, cluster, topic, client, settings, make_records, pause_seconds=0):
        self.topic = topic
        self.producer = cluster.producer(client, settings)
        self.make_records = make_records
        self.pause_seconds = pause_seconds
        self.acknowledged = []

    def run(self, stop):
        while not stop.wait(self.pause_seconds):
            records = self.make_records(f"{self.producer}-{len(self.acknowledged)}")
            self.acknowledged += self.producer.send(self.topic, records)


def small_records(prefix):
    return numbered(prefix, random.randint(1, 16), PARTITIONS)


def large_records(prefix):
    """On both sides of the size from which a batch bypasses the journal."""
    return [Record(prefix.ljust(random.randrange(100_000, 700_000)))]


def keyed_records(prefix):
    return [Record(random.choice([f"{prefix}-{n}", None]), key=f"key-{random.randrange(50)}") for n in range(8)]


def table(records):
    latest = {record.key: record for record in records}
    return {key: record for key, record in latest.items() if record.value is not None}


class AsyncFlood:
    """Writes to an async topic as fast as it can, and does not retry."""

    TOPIC = "async"
    RECORD_BYTES = 50_000
    # What may wait for a round, and the one request that was admitted just below that.
    WINDOW_BYTES = 17 * MIB

    def __init__(self, cluster, configs):
        self.admin = cluster.admin
        self.admin.create_topic(self.TOPIC, 1, configs)
        settings = {"linger.ms": 1, "queue.buffering.max.kbytes": 8192, "retries": 0, "log_level": 0}
        self.producer = confluent_kafka.Producer({"bootstrap.servers": cluster.address, **settings})
        self.acknowledged = []

    def run(self, stop):
        value = bytes(self.RECORD_BYTES)
        while not stop.is_set():
            try:
                self.producer.produce(self.TOPIC, value, on_delivery=self.note)
            except BufferError:
                self.producer.poll(0.005)
        self.producer.purge()
        self.producer.flush()

    def note(self, error, message):
        if error is None:
            self.acknowledged.append(message.offset())

    def lost_bytes(self):
        self.admin.wait_for_partitions(self.TOPIC, 1)
        _, end = self.admin.bounds(self.TOPIC)
        self.admin.delete_topic(self.TOPIC)
        return sum(offset >= end for offset in self.acknowledged) * self.RECORD_BYTES


class Operator:
    """Commits and deletions, and what they must have left behind."""

    RECYCLED = "recycled"

    def __init__(self, cluster, large):
        self.cluster, self.admin, self.large = cluster, cluster.admin, large
        self.committed = {}
        self.start = 0
        # None while the topic is deleted.
        self.recycled = None

    def act(self, cut):
        for action in random.sample([self.commit, self.trim, self.recycle], 3):
            action(cut)

    def commit(self, cut):
        # No group commits twice, so a later commit cannot hide the loss of an earlier one.
        self.admin.commit(f"group-{cut}", self.large.topic, 0, cut)
        self.committed[f"group-{cut}"] = {0: cut}

    def trim(self, _cut):
        self.start = max(self.start, len(self.large.acknowledged) - random.randrange(8))
        self.admin.delete_records(self.large.topic, self.start)

    def recycle(self, cut):
        existed = self.recycled is not None
        if existed:
            self.admin.delete_topic(self.RECYCLED)
            self.recycled = None
        if not existed or random.random() < 0.5:
            self.admin.create_topic(self.RECYCLED, 1, {})
            records = numbered(f"life-{cut}", random.randint(1, 9))
            self.recycled = self.cluster.write(self.RECYCLED, records, FRANZ_GO, FRANZ_GO_EAGER)

    def check(self):
        assert self.admin.bounds(self.large.topic) == (self.start, len(self.large.acknowledged))
        # Not compared in the assertion, which would print megabytes.
        intact = scan(self.cluster.address, self.large.topic) == self.large.acknowledged[self.start :]
        assert intact
        assert self.admin.partition_count(self.RECYCLED) == (self.recycled is not None)
        if self.recycled is not None:
            assert scan(self.cluster.address, self.RECYCLED) == self.recycled
        # Only their count is still needed, and a long run would fill the memory.
        self.large.acknowledged[: self.start] = [None] * self.start


def test_a_power_cut_loses_nothing_acknowledged_and_revives_nothing(volume_cluster, volume, pytestconfig):
    cluster, admin, broker = volume_cluster, volume_cluster.admin, volume_cluster.broker
    cuts = pytestconfig.option.cuts or 3
    topic = cluster.topic(PARTITIONS, {"segment.ms": 500})
    small = [
        Stream(cluster, topic, JAVA, EAGER, small_records),
        Stream(cluster, topic, CONFLUENT, EAGER | {"enable.idempotence": True, "linger.ms": 0}, small_records, 0.002),
    ]
    rolling = cluster.topic(configs={"segment.bytes": 2 * MIB})
    large = Stream(cluster, rolling, FRANZ_GO, FRANZ_GO_EAGER, large_records, 0.01)
    compacted = {"cleanup.policy": "compact", "min.cleanable.dirty.ratio": 0, "delete.retention.ms": 100}
    keyed = Stream(cluster, cluster.topic(configs=compacted | {"segment.ms": 50}), JAVA, EAGER, keyed_records)
    streams = [*small, large, keyed]
    consumer = cluster.consumer(JAVA, topic, settings=QUICK | EAGER)
    operator = Operator(cluster, large)
    async_losses = []

    for cut in range(cuts):
        flood = AsyncFlood(cluster, {} if pytestconfig.option.kafka else {"klamm.durability": "async"})
        stop = threading.Event()
        with ThreadPoolExecutor(len(streams) + 1) as pool:
            before = {stream: len(stream.acknowledged) for stream in streams}
            sending = [pool.submit(stream.run, stop) for stream in streams]
            try:
                wait_until(lambda before=before: all(len(s.acknowledged) > count for s, count in before.items()))
                flooding = pool.submit(flood.run, stop)
                wait_until(lambda flood=flood: flood.acknowledged)
                operator.act(cut)
                volume.cut_power()
                broker.lose_power()
            finally:
                stop.set()
            flooding.result()
            volume.remount()
            broker.start()
            admin.reconnect()
            # Before the clients' own errors, since a loss causes those too.
            wait(sending)
            acknowledged = {record for stream in small for record in stream.acknowledged}
            lost = len(acknowledged - set(scan(cluster.address, topic, PARTITIONS)))
            assert not lost, f"cut {cut + 1} lost {lost} of {len(acknowledged)} acknowledged records"
            for job in sending:
                job.result()

        async_losses.append(flood.lost_bytes())
        operator.check()
        log = scan(cluster.address, keyed.topic)
        assert set(log) <= set(keyed.acknowledged)
        assert table(log) == table(keyed.acknowledged)

    log = scan(cluster.address, topic, PARTITIONS)
    assert len(log) == sum(len(stream.acknowledged) for stream in small)
    for stream in small:
        assert [r for r in log if r.value.startswith(stream.producer.name)] == by_partition(stream.acknowledged)
    # A consumer may see a record again after a crash, but never one that the log does not hold.
    wait_for(lambda: set(consumer.records) ^ set(log), set())
    assert {group: admin.committed(group) for group in operator.committed} == operator.committed
    assert max(async_losses) <= AsyncFlood.WINDOW_BYTES
    wait_until(lambda: len(scan(cluster.address, keyed.topic)) < len(keyed.acknowledged))

    print(
        f"\n{cuts} cuts: all of {sum(len(stream.acknowledged) for stream in streams)} acknowledged records are "
        f"accounted for. The async topic lost records in {sum(map(bool, async_losses))} cuts, "
        f"at worst {max(async_losses) / MIB:.1f} MiB."
    )
