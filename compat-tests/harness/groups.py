"""A consumer group whose members a test adds and removes."""

import itertools
from collections.abc import Sequence

from harness.brokers import Settings
from harness.clients import Consumer, Record, unique
from harness.cluster import DEFAULTS, QUICK, Cluster, close_all
from harness.drivers import Client
from harness.waiting import wait_until

CONSUMER_PROTOCOL: Settings = {"group.protocol": "consumer"}
# Under the consumer protocol the broker sets the pace. librdkafka gives a heartbeat one interval to be answered.
QUICK_BROKER: Settings = {
    "group.consumer.min.heartbeat.interval.ms": 300,
    "group.consumer.heartbeat.interval.ms": 300,
    "group.consumer.assignment.interval.ms": 100,
}


class Group:
    """New members take turns among `clients`."""

    def __init__(self, cluster: Cluster, topic: str, clients: Sequence[Client], settings: Settings = DEFAULTS) -> None:
        self.name = unique("group")
        self.members: list[Consumer] = []
        self._all_time: list[Consumer] = []
        self._cluster = cluster
        self._topic = topic
        self._clients = itertools.cycle(clients)
        self._settings = {**QUICK, **settings}

    def add(self, settings: Settings = DEFAULTS) -> Consumer:
        settings = {**self._settings, **settings}
        if settings.get("group.protocol") == "consumer":
            # Clients refuse these, which are the broker's to choose.
            del settings["heartbeat.interval.ms"]
            settings.pop("partition.assignment.strategy", None)
        member = self._cluster.consumer(next(self._clients), self._topic, self.name, settings)
        self.members.append(member)
        self._all_time.append(member)
        return member

    def remove(self, *members: Consumer) -> None:
        close_all(members)
        self.members = [member for member in self.members if member not in members]

    def resize(self, size: int) -> None:
        """The oldest members go first, and the group's leader with them."""
        self.remove(*self.members[: max(len(self.members) - size, 0)])
        while len(self.members) < size:
            self.add()

    def settle(self, partitions: int) -> list[frozenset[int]]:
        """Waits until the broker calls the group stable and the members hold what it says. Returns their shares."""

        def views() -> tuple[list[list[int]] | None, dict[Consumer, frozenset[int] | None]]:
            held = {member: member.partitions for member in self.members}
            # Under the consumer protocol, librdkafka may not report a first assignment that is empty.
            return (self._described_shares() if any(held.values()) else None), held

        def agreed(both: tuple[list[list[int]] | None, dict[Consumer, frozenset[int] | None]]) -> bool:
            described, held = both
            shares = sorted(sorted(share or ()) for share in held.values())
            return described == shares and sorted(itertools.chain(*shares)) == list(range(partitions))

        return [share or frozenset() for share in wait_until(views, agreed)[1].values()]

    def _described_shares(self) -> list[list[int]] | None:
        group = self._cluster.admin.describe_group(self.name)
        if group.state.name != "STABLE":
            return None
        return sorted(sorted(p.partition for p in member.assignment.topic_partitions) for member in group.members)

    def records(self) -> list[Record]:
        """All that present and past members have consumed."""
        return [record for member in self._all_time for record in member.records]

    def assert_no_partition_had_two_owners(self) -> None:
        history = [(change, member) for member in self._all_time for change in member.changes]
        owners: dict[int, Consumer] = {}
        for change, member in sorted(history, key=lambda entry: entry[0].at_micros):
            for partition in change.partitions:
                if change.gained:
                    owner = owners.setdefault(partition, member)
                    assert owner is member, f"{member} was given partition {partition} while {owner} held it"
                elif owners.get(partition) is member:
                    del owners[partition]
