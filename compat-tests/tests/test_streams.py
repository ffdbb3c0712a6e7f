"""A Kafka Streams application with `exactly_once_v2`, while it and the broker are killed in turn."""

import itertools
import time
from collections import Counter, defaultdict
from contextlib import closing

from harness.applications import Application, write_properties
from harness.brokers import JAVA_COMMAND
from harness.clients import Record
from harness.cluster import QUICK
from harness.drivers import CONFLUENT, FRANZ_GO
from harness.scan import scan
from harness.waiting import wait_until

PARTITIONS = 2
ROUNDS = 3
WINDOW_MS = 60_000

EAGER = {"reconnect.backoff.max.ms": 200}
SETTINGS = EAGER | {
    "application.id": "paid-orders",
    "processing.guarantee": "exactly_once_v2",
    # Without a cache every count is written, so that one counted twice or not at all shows.
    "statestore.cache.max.bytes": 0,
    # Long enough that a kill comes before the commit.
    "commit.interval.ms": 500,
    "repartition.purge.interval.ms": 500,
    # The group need not wait for a killed process's session to end.
    "group.instance.id": "only",
    "heartbeat.interval.ms": 500,
}


class Shop:
    """Writes orders and payments, and works out what the application must make of them."""

    def __init__(self, cluster):
        self._producer = cluster.producer(FRANZ_GO, EAGER | {"metadata.max.age.ms": 500})
        self._numbers = itertools.count()
        self._opened_ms = time.time_ns() // 1_000_000 - 6 * 3_600_000
        self.paid = []
        self.counts = Counter()

    def sell(self):
        """One order in five is never paid, and one is paid too late for the join."""
        orders, payments = [], []
        for delay_ms in (0, 1000, WINDOW_MS, WINDOW_MS + 1, None):
            number = next(self._numbers)
            order, customer = f"order-{number}", f"customer-{number % 7}"
            partition, placed_ms = number % PARTITIONS, self._opened_ms + number * 500
            orders.append(Record(customer, order, partition=partition, timestamp=placed_ms))
            if delay_ms is None:
                continue
            paid_ms = placed_ms + delay_ms
            payments.append(Record(str(number), order, partition=partition, timestamp=paid_ms))
            if delay_ms <= WINDOW_MS:
                self.paid.append((order, f"{customer}:{number}"))
                self.counts[f"{customer}@{paid_ms - paid_ms % WINDOW_MS}"] += 1
        self._producer.send("orders", orders)
        self._producer.send("payments", payments)


def test_results_are_exact_through_kills(own_cluster, tmp_path):
    address, admin = own_cluster.address, own_cluster.admin
    for topic in ("orders", "payments", "paid", "counts"):
        admin.create_topic(topic, PARTITIONS, {})
    shop = Shop(own_cluster)
    watcher = own_cluster.consumer(CONFLUENT, "counts", settings=QUICK | EAGER | {"isolation.level": "read_committed"})

    def counted():
        application.assert_running()
        return len(set(watcher.records))

    def sell_and_count():
        shop.sell()
        return counted()

    def sell_until_work_is_under_way():
        """The application has caught up, and is in the middle of a transaction."""
        backlog = len(shop.paid)
        wait_until(sell_and_count, lambda count: count > backlog and admin.has_open_transaction("counts"))

    def some_work_was_aborted():
        committed = scan(address, "counts", PARTITIONS)
        ends = {record.partition: record.offset for record in committed}
        written = scan(address, "counts", PARTITIONS, "read_uncommitted")
        return sum(record.offset <= ends.get(record.partition, -1) for record in written) > len(committed)

    settings = SETTINGS | {"bootstrap.servers": address, "state.dir": tmp_path / "state"}
    java = (JAVA_COMMAND, "-Xmx256M", "--enable-native-access=ALL-UNNAMED", f"-Djava.io.tmpdir={tmp_path}")
    java += ("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", ".cache/streams:.cache/jars-streams/*")
    with closing(Application(*java, "PaidOrders", write_properties(tmp_path / "settings", settings))) as application:
        sell_until_work_is_under_way()
        for rounds in itertools.count(1):
            application.kill()
            application.start()
            sell_until_work_is_under_way()
            own_cluster.restart(kill=True)
            sell_until_work_is_under_way()
            if rounds >= ROUNDS and some_work_was_aborted():
                break
            assert rounds < 3 * ROUNDS, "no kill interrupted a transaction"
        wait_until(counted, lambda count: count >= len(shop.paid))

        # Streams trims its repartition topic with DeleteRecords.
        (repartition,) = (name for name in admin.topics() if name.endswith("-repartition"))
        wait_until(lambda: admin.bounds(repartition)[0] > 0)

    assert Counter((r.key, r.value) for r in scan(address, "paid", PARTITIONS)) == Counter(shop.paid)
    counts = defaultdict(list)
    for record in scan(address, "counts", PARTITIONS):
        counts[record.key].append(int(record.value))
    assert counts == {window: list(range(1, total + 1)) for window, total in shop.counts.items()}
