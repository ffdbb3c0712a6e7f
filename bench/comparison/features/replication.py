"""A follower that was away catches up."""

import signal

from .. import wire
from ..lab import Topic
from ..wire import Request
from ..workloads import shape
from .trial import Job, Trial

PARTITIONS = 6


def catch_up(trial: Trial, megabytes: int) -> None:
    """The follower is frozen rather than stopped, so that a JVM's start does not count."""
    topic = Topic(trial.broker, trial.name("behind"), PARTITIONS, tls=False)
    places = [{"PartitionIndex": index, "BrokerIds": [1 + index % 2, 2 - index % 2, 3]} for index in range(PARTITIONS)]
    new = {"Name": topic.name, "NumPartitions": -1, "ReplicationFactor": -1, "Assignments": places}
    trial.ask(Request("CreateTopics", 7, Topics=[new], timeoutMs=wire.TIMEOUT_MS))
    trial.lab.topics[trial.broker, topic.name] = topic
    describe = wire.metadata([topic.name])

    def in_sync() -> set[int]:
        return {len(each["IsrNodes"]) for each in trial.connection.call(describe).message["Topics"][0]["Partitions"]}

    load = f"produce {shape(2, 3, 50)} --record-size 1000"
    trial.generate(topic, "produce", load, "--records 3000")
    follower = trial.broker.nodes[2].process
    follower.send_signal(signal.SIGSTOP)
    trial.until(lambda: in_sync() == {2})
    trial.generate(topic, "produce", load, f"--records {megabytes * 1000}")
    trial.lab.fill_cache()
    # Not `writing`, whose checkpoint needs every node. So Kafka is spared its write-back.
    with trial.reading("catch up"):
        follower.send_signal(signal.SIGCONT)
        trial.until(lambda: in_sync() == {3})


JOBS = [
    Job(
        "catch-up",
        "one of three nodes has missed 500 MB",
        catch_up,
        500,
        kafka_settings=[
            # Kafka would otherwise wait up to 2 s for the follower's next heartbeat.
            "broker.heartbeat.interval.ms=200",
            "broker.session.timeout.ms=3000",
            "replica.socket.receive.buffer.bytes=-1",
        ],
        nodes=3,
    )
]
