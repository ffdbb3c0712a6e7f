"""What a sequence knows of the brokers' state, and its random choices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from random import Random
from typing import Any, TypeVar, cast
from uuid import UUID

from differential.batches import Batch
from differential.pair import Pair, Pending
from differential.schema import Message
from differential.side import UNKNOWN_ID, UNKNOWN_PRODUCER

T = TypeVar("T")

# Longer than any run, so that no timer decides an answer.
LONG_MS = 900_000


@dataclass
class Topic:
    name: str
    id: UUID = UNKNOWN_ID
    partitions: int = 1
    ends: dict[int, int] = field(default_factory=dict)
    """Roughly where each partition ends."""


@dataclass
class Producer:
    transactional_id: str | None
    id: int = UNKNOWN_PRODUCER
    epoch: int = 0
    sequences: dict[tuple[UUID, int], int] = field(default_factory=dict)
    last: dict[tuple[UUID, int], Batch] = field(default_factory=dict)
    written: set[tuple[UUID, int]] = field(default_factory=set)
    """The partitions that have records of its open transaction."""
    added: list[tuple[Topic, int]] = field(default_factory=list)

    def become(self, answer: Message) -> None:
        """Takes the id and epoch in an answer."""
        self.id, self.epoch = answer["ProducerId"], answer["ProducerEpoch"]
        self.sequences, self.added, self.written = {}, [], set()


@dataclass
class Member:
    id: str = ""
    instance_id: str | None = None
    epoch: int = 0
    """Or its generation, under the classic protocol."""
    missed: int | None = None
    """What it would send had it missed the last answer, if that raised its epoch."""
    rack: str | None = None
    assignor: str | None = None
    topics: list[str] = field(default_factory=list)
    owned: list[Message] = field(default_factory=list)


@dataclass
class Group:
    id: str
    is_mixed: bool = False
    """Whether members of both protocols join it."""
    members: list[Member] = field(default_factory=list)
    consumers: list[Member] = field(default_factory=list)
    """The members that speak the consumer protocol."""
    leader: str = ""
    protocol: str = ""
    waiting: tuple[Member, Pending, object] | None = None
    """A member whose JoinGroup waits for the other's, and how the group looked then."""


class World(Random):
    def __init__(self, pair: Pair, seed: int, prefix: str) -> None:
        super().__init__(seed)
        self.pair = pair
        self.prefix = prefix
        self.topics: dict[str, Topic] = {}
        self.producers = [Producer(None), Producer(f"{prefix}x"), Producer(f"{prefix}y")]
        mixed = Group(f"{prefix}mixed", is_mixed=True)
        self.classic_groups = [Group(f"{prefix}classic"), mixed]
        self.consumer_groups = [Group(f"{prefix}consumer"), mixed]
        self.plain_group = Group(f"{prefix}plain")
        self.share_group = Group(f"{prefix}share")
        self.queue_prefix = f"{prefix}queue-"
        """Of the topics that only share groups may use."""
        self.queue: Topic | None = None
        """The share group's topic, once it has one."""
        self.has_shared = False
        """Whether the group has fetched from it."""
        self.session = (0, 0, False)
        """A fetch session's id, its next epoch, and whether it names topics by id."""
        self.directory = "/unknown"
        self.may_err = False

    def call(self, api: str, version: int, request: Message) -> Message:
        # A denial would be a second fault in a request that has an odd value.
        if self.may_err:
            self.pair.call_as_outsider(api, version, request)
        return self.pair.call(api, version, request)

    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *choices: T) -> T:
        return self.choice(choices)

    def odd(self, usual: T, *unusual: Any) -> T:
        """Mostly `usual`. A request gets at most one odd value: with two faults, either error would be right."""
        if self.may_err and self.chance(0.07):
            self.may_err = False
            return cast(T, self.choice(unusual))
        return usual

    def some(self, choices: Sequence[T], most: int = 2) -> list[T]:
        return self.sample(choices, min(len(choices), self.randint(1, most)))

    def topic_names(self) -> list[str]:
        return [f"{self.prefix}{letter}" for letter in "abcd"]

    def some_topics(self) -> list[Topic]:
        """Different ones, mostly of those that exist."""
        topics = self.some(list(self.topics.values()))
        topics[0] = self.odd(topics[0], *(Topic(name) for name in (f"{self.prefix}absent", "a b", "")))
        return topics

    def some_partitions(self, topic: Topic) -> list[int]:
        indexes = self.some(range(topic.partitions))
        indexes[0] = self.odd(indexes[0], topic.partitions, -1)
        return indexes

    def offset(self, topic: Topic, index: int) -> int:
        end = topic.ends.get(index, 0)
        return self.odd(self.pick(0, end, self.randint(0, end)), end + 100, -1, -2)

    def groups(self) -> list[Group]:
        return [*self.classic_groups, self.consumer_groups[0], self.plain_group]

    def group_id(self, group: Group) -> str:
        return self.odd(group.id, f"{self.prefix}absent", "")

    def some_group_ids(self) -> list[str]:
        return [self.group_id(group) for group in self.some(self.groups(), 3)]

    def identity(self, group: Group, *, classic: bool = False) -> Member:
        """Mostly a member of the group as it is, or else an outsider."""
        member = self.choice(group.members + ([] if classic else group.consumers) or [Member(epoch=-1)])
        return Member(
            self.odd(member.id, "", f"{self.prefix}stranger"),
            self.odd(member.instance_id, None, "other"),
            self.odd(member.epoch, member.epoch - 1, member.epoch + 1, -1),
        )


Generator = Callable[[World, int], object]
GENERATORS: dict[str, tuple[Generator, int]] = {}


def generates(api: str, extra: int = 0) -> Callable[[Generator], Generator]:
    """Registers what sends one request of an API. A sequence has it once for each version, and `extra` times more."""

    def register(generator: Generator) -> Generator:
        GENERATORS[api] = generator, extra
        return generator

    return register
