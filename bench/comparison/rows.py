"""The workloads, and Klamm's targets for them.

Unless a row says otherwise, producers are idempotent with acks=all and 5 requests in flight, and write 1 KiB records of
random bytes to 16 partitions. "4 x 16" is a request to 4 partitions with 16 records for each.
"""

from dataclasses import replace
from signal import SIGKILL, SIGSTOP, SIGTERM

from .brokers import Kind
from .failover import Failover
from .figures import CPU, FAILED, IDLE_CPU, MEMORY, P50, P99, PAUSE, RATE, READ_CPU, READ_RATE, THROUGHPUT, TIME, Line
from .footprint import Crash, FirstRecord, Memory, Partitions, Start
from .workloads import GB, Backlog, Load, PerfTest, Replay, Row, Sharing, shape

ALL = tuple(Kind)
JSON = f"produce {shape(4, 4, 300)} --record-size 200 --payload json"
STEADY = f"e2e {shape(10, 8, 1)}"

ONE_NODE: list[Row] = [
    Load(
        "single",
        "50 connections, 1 in flight, 1 x 1",
        [Line(RATE, "1"), Line(RATE, "8", Kind.SYNCED), Line(CPU, "1/2")],
        f"produce {shape(50, 1, 1)} --in-flight 1",
        kinds=ALL,
    ),
    Load(
        "keyed",
        "50 connections, 100 partitions, 16 x 1",
        [Line(RATE, "3"), Line(CPU, "1/4")],
        f"produce {shape(50, 16, 1)}",
        partitions=100,
        kinds=ALL,
    ),
    Load(
        "wide",
        "10 connections, 1,000 partitions, 100 x 1",
        [Line(RATE, "3"), Line(CPU, "1/4")],
        f"produce {shape(10, 100, 1)}",
        partitions=1000,
        kinds=ALL,
    ),
    Load(
        "batched",
        "4 connections, 4 x 16",
        [Line(RATE, "1.3"), Line(CPU, "1/3")],
        f"produce {shape(4, 4, 16)}",
        kinds=ALL,
    ),
    Load(
        "tiny",
        "4 connections, 4 x 150 of 100 B",
        [Line(RATE, "1.3"), Line(CPU, "1/2")],
        f"produce {shape(4, 4, 150)} --record-size 100",
        kinds=ALL,
    ),
    Load(
        "lz4",
        "4 connections, 4 x 300 of 200 B of JSON",
        [Line(RATE), Line(CPU, "2/3")],
        f"{JSON} --codec lz4",
        kinds=ALL,
    ),
    Load(
        "zstd",
        "4 connections, 4 x 300 of 200 B of JSON",
        [Line(RATE), Line(CPU, "3/4")],
        f"{JSON} --codec zstd",
        kinds=ALL,
    ),
    Load(
        "large",
        "4 connections, 1 x 500",
        [Line(RATE, "2.5", Kind.SYNCED), Line(THROUGHPUT), Line(CPU, "1/2")],
        f"produce {shape(4, 1, 500)}",
        kinds=ALL,
    ),
    Load(
        "lone",
        "1 connection, 1 in flight, 1 x 1",
        [Line(P50, "1/2", Kind.SYNCED)],
        f"produce {shape(1, 1, 1)} --in-flight 1",
        kinds=ALL,
    ),
    Load(
        "steady",
        "50k/s, 10 connections, 8 x 1, one consumer",
        [Line(RATE), Line(P99, "1/3"), Line(CPU, "1/2")],
        f"{STEADY} --rate 50k",
        kinds=ALL,
    ),
    Load(
        "retention",
        "steady, with 4 MiB segments deleted every second",
        [Line(P99, "1/3")],
        f"{STEADY} --rate 50k",
        configs=["segment.bytes=4194304", "retention.bytes=4194304"],
    ),
    Backlog(
        "backlog",
        "steady at 20k/s, while another consumer reads 8 GB that is not in memory",
        [Line(P99, "1/2"), Line(READ_RATE)],
        f"{STEADY} --rate 20k",
    ),
    Load(
        "fan-out",
        "50k/s, 4 connections, 1 x 16, four consumers of everything",
        [Line(P99, "1/2"), Line(CPU, "1/2")],
        f"e2e {shape(4, 1, 16)} --rate 50k --consumers 4",
    ),
    Load(
        "tls",
        "100k/s over TLS, 4 connections, 4 x 16, one consumer",
        [Line(P99, "1/2"), Line(CPU, "1/2")],
        f"e2e {shape(4, 4, 16)} --rate 100k",
        tls=True,
    ),
    Replay("replay", "one consumer reads the 2 GB just written", [Line(RATE, "1"), Line(CPU, "1")], "consume", 2 * GB),
    Load(
        "commits",
        "50 groups, 4 partitions a commit, each awaited",
        [Line(RATE, "1"), Line(CPU, "1/2")],
        "commit --groups 50 --partitions-per-commit 4",
        kinds=ALL,
    ),
    Load(
        "transactions",
        "20 producers, 4 x 1 a transaction",
        [Line(RATE, "2"), Line(CPU, "1/2")],
        "transact --producers 20 --partitions-per-transaction 4",
        kinds=ALL,
    ),
    Sharing(
        "share-group",
        "8 members accept 1 GB from 4 partitions, 500 records a fetch",
        [Line(RATE, "2"), Line(CPU, "1/3")],
        "share --members 8 --records-per-fetch 500",
        GB,
        partitions=4,
    ),
]

FOOTPRINT: list[Row] = [
    Memory("memory", "after the rows above", [Line(MEMORY, "1/5")], once=True),
    FirstRecord("first-record", "a new classic group's first record, from one partition", [Line(TIME, "1/10")]),
    Start("start", "first start, to the first Metadata reply; then idle", [Line(TIME, "1/30"), Line(MEMORY, "1/20")]),
    Crash("crash", "kill -9 with 10 GB stored, until every partition answers", [Line(TIME, "1/10")], once=True),
    Partitions(
        "partitions",
        "100,000 partitions with a record each, at rest",
        [Line(MEMORY, "512", None), Line(IDLE_CPU, "1", None)],
        kinds=[Kind.KLAMM],
        once=True,
    ),
]

TOOL_LINES = [Line(RATE), Line(CPU), Line(READ_RATE), Line(READ_CPU)]

PERF_TEST: list[Row] = [
    PerfTest("java-batched", "Kafka's perf-test tools, 2 GB", TOOL_LINES, 2_000_000, once=True),
    PerfTest("java-tiny", "the same, 1 GB of 100 B records", TOOL_LINES, 10_000_000, record_bytes=100, once=True),
    PerfTest(
        "java-keyed",
        "the same, 100 partitions, one record to a batch",
        TOOL_LINES,
        500_000,
        partitions=100,
        producer_settings="acks=all batch.size=0",
        once=True,
    ),
]

CLUSTER_NODES = 3

# Each has three replicas, of which two must be in sync. CPU is that of all nodes.
REPLICATED: list[Row] = [
    Load(
        "keyed",
        "48 connections, 99 partitions, 16 x 1",
        [Line(RATE, "4"), Line(CPU, "1/4")],
        f"produce {shape(48, 16, 1)}",
        partitions=99,
        # Three JVMs compile on the same cores, and Kafka has half its rate in its first minute.
        warm_factor=3,
    ),
    Load(
        "batched",
        "6 connections, 18 partitions, 4 x 16",
        [Line(RATE, "2"), Line(CPU, "1/3")],
        f"produce {shape(6, 4, 16)}",
        partitions=18,
    ),
    Load(
        "steady",
        "10k/s, 6 connections, 18 partitions, 6 x 2, one consumer",
        [Line(P99, "1/3"), Line(CPU)],
        f"e2e {shape(6, 6, 2)} --rate 10k",
        partitions=18,
    ),
    Load(
        "lone",
        "1 connection, 1 partition, 1 in flight, 1 x 1",
        [Line(P50, "1/2", Kind.SYNCED)],
        f"produce {shape(1, 1, 1)} --in-flight 1",
        # The generator opens a connection to each leader.
        partitions=1,
        kinds=ALL,
    ),
    Failover("kill", "each node in turn gets SIGKILL", [Line(PAUSE, "1/5"), Line(FAILED)], SIGKILL, once=True),
    Failover("freeze", "the same with SIGSTOP", [Line(PAUSE, "1/3"), Line(FAILED)], SIGSTOP, once=True),
    Failover("stop", "the same with SIGTERM", [Line(PAUSE, "1"), Line(FAILED, "0", None)], SIGTERM, once=True),
]
CLUSTER = [replace(row, name=f"cluster-{row.name}", nodes=CLUSTER_NODES) for row in REPLICATED]

ROWS = [*ONE_NODE, *FOOTPRINT, *PERF_TEST, *CLUSTER]
SETS = {"one-node": ONE_NODE, "footprint": FOOTPRINT, "perf-test": PERF_TEST, "cluster": CLUSTER}
SETS |= {row.name: [row] for row in ROWS}
