"""Kafka Connect in distributed mode: two workers, an exactly-once source and a sink."""

import json
from contextlib import closing
from urllib.request import Request, urlopen

from harness import ROOT
from harness.applications import ENVIRONMENT, Application, write_properties
from harness.brokers import HOST, claim_ports
from harness.scan import scan
from harness.waiting import DEADLINE_SECONDS, wait_for, wait_until

TASKS = 2
TOPIC = "numbers"

SETTINGS = {
    "group.id": "connect",
    "exactly.once.source.support": "enabled",
    "key.converter": "org.apache.kafka.connect.storage.StringConverter",
    "value.converter": "org.apache.kafka.connect.storage.StringConverter",
    "consumer.isolation.level": "read_committed",
    **{f"{kind}.storage.topic": f"connect-{kind}" for kind in ("config", "offset", "status")},
    **{f"{kind}.storage.replication.factor": -1 for kind in ("config", "offset", "status")},
    # The rest only shorten waits.
    "plugin.discovery": "service_load",
    "scheduled.rebalance.max.delay.ms": 0,
    "offset.flush.interval.ms": 1000,
    **{f"{client}session.timeout.ms": 6000 for client in ("", "consumer.")},
    **{f"{client}heartbeat.interval.ms": 500 for client in ("", "consumer.")},
}


class Worker(Application):
    def __init__(self, address, directory):
        self._claim = claim_ports()
        port = self._claim.getsockname()[1]
        self.id = f"{HOST}:{port}"
        settings = SETTINGS | {"bootstrap.servers": address, "listeners": f"http://{self.id}"}
        file = write_properties(directory / f"worker-{port}", settings)
        super().__init__(
            ROOT / "kafka", "connect-distributed", file, env=ENVIRONMENT | {"CLASSPATH": ".cache/connectors"}
        )

    def call(self, method, path, body=None):
        """Returns the answer, or the error: a worker refuses requests while it starts or rebalances."""
        self.assert_running()
        data = None if body is None else json.dumps(body).encode()
        request = Request(f"http://{self.id}{path}", data, {"Content-Type": "application/json"}, method=method)
        try:
            with urlopen(request, timeout=DEADLINE_SECONDS) as response:
                return json.loads(response.read() or "{}")
        except OSError as error:
            return error

    def insist(self, *request):
        return wait_until(lambda: self.call(*request), lambda answer: not isinstance(answer, OSError))

    def tasks(self, connector):
        status = self.insist("GET", f"/connectors/{connector}/status")
        return sorted((task["state"], task["worker_id"], task.get("trace", "")) for task in status["tasks"])

    def close(self):
        super().close()
        self._claim.close()


def running_on(*workers):
    return sorted(("RUNNING", worker.id, "") for worker in workers)


def test_connectors_outlive_a_killed_broker_and_a_killed_worker(own_cluster, tmp_path):
    address, file = own_cluster.address, tmp_path / "sink"
    file.touch()
    source = {
        "connector.class": "CountingSource",
        "topic": TOPIC,
        "exactly.once.support": "required",
        "topic.creation.default.partitions": TASKS,
        "topic.creation.default.replication.factor": -1,
    }
    sink = {"connector.class": "FileSink", "topics": TOPIC, "file": str(file)}

    def sunk():
        return set(file.read_text().split())

    def wait_for_new_records_to_be_sunk():
        written = {record.value for record in scan(address, TOPIC, TASKS, "read_uncommitted")}
        wait_for(lambda: {value.split("-")[0] for value in sunk() - written}, {str(task) for task in range(TASKS)})

    with closing(Worker(address, tmp_path)) as first, closing(Worker(address, tmp_path)) as second:
        for worker in (first, second):
            worker.insist("GET", "/health")
        # One of the two is not the leader, and forwards its request.
        first.insist("PUT", "/connectors/source/config", source | {"tasks.max": TASKS})
        own_cluster.admin.wait_for_partitions(TOPIC, TASKS)
        second.insist("PUT", "/connectors/sink/config", sink | {"tasks.max": TASKS})
        for connector in ("source", "sink"):
            wait_for(lambda connector=connector: first.tasks(connector), running_on(first, second))
        wait_for_new_records_to_be_sunk()

        own_cluster.restart(kill=True)
        wait_for_new_records_to_be_sunk()

        first.kill()
        for connector in ("source", "sink"):
            wait_for(lambda connector=connector: second.tasks(connector), running_on(second, second))
        wait_for_new_records_to_be_sunk()

        second.insist("PUT", "/connectors/source/stop")
        wait_for(lambda: second.tasks("source"), [])

        def progress():
            """What the source's stored offsets say that it has written, and what it has."""
            offsets = second.insist("GET", "/connectors/source/offsets")["offsets"]
            ends = sorted((entry["partition"]["partition"], entry["offset"]["next"]) for entry in offsets)
            claimed = [f"{task}-{n}" for task, end in ends for n in range(end)]
            return claimed, [record.value for record in scan(address, TOPIC, TASKS)]

        # A task may still be committing its last transaction.
        wait_until(progress, lambda found: found[0] == found[1] and set(found[1]) == sunk())
        wait_for(lambda: set(own_cluster.admin.committed("connect-sink")), set(range(TASKS)))
