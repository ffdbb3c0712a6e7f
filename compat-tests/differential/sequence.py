"""One seed's requests, and the brokers' settings that make their answers repeatable."""

from collections import Counter
from contextlib import closing

from differential import outsiders
from differential.generators import (
    classic,
    cluster,
    configs,
    consumer,
    offsets,
    quotas,
    records,
    replicas,
    security,
    share,
    topics,
    transactions,
)
from differential.pair import Pair
from differential.schema import api_name
from differential.side import NAMES, Side
from differential.world import GENERATORS, LONG_MS, World

# Importing a module registers its generators.
__all__ = [
    "classic",
    "cluster",
    "configs",
    "consumer",
    "offsets",
    "quotas",
    "records",
    "replicas",
    "security",
    "share",
    "topics",
    "transactions",
]

ALWAYS_REFUSED = {"WriteTxnMarkers", "UnregisterBroker", "AddRaftVoter", "RemoveRaftVoter"}
ALWAYS_REFUSED |= {"SaslHandshake", "SaslAuthenticate"}

_NEVER = 2**31 - 1
_BOTH = {
    **outsiders.SETTINGS,
    # Kafka would create the topic at some time after its answer.
    "auto.create.topics.enable": "false",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.consumer.assignment.interval.ms": 0,
    "group.consumer.session.timeout.ms": LONG_MS,
    "group.consumer.max.session.timeout.ms": 2 * LONG_MS,
    "group.share.assignment.interval.ms": 0,
    "group.share.session.timeout.ms": LONG_MS,
    "group.share.max.session.timeout.ms": LONG_MS,
    "max.incremental.fetch.session.cache.slots": 1_000_000,
    "log.retention.check.interval.ms": _NEVER,
    "log.cleaner.backoff.ms": _NEVER,
    # One fetch from Kafka stays within a segment.
    "log.roll.ms": 2**62,
}
KAFKA_SETTINGS = _BOTH | {
    "producer.id.expiration.check.interval.ms": _NEVER,
    "group.consumer.assignor.offload.enable": "false",
    "group.share.assignor.offload.enable": "false",
    # These only shorten waits.
    "share.coordinator.state.topic.num.partitions": 1,
    "share.coordinator.append.linger.ms": 0,
    "controller.quorum.append.linger.ms": 0,
    "group.coordinator.append.linger.ms": 0,
}
KLAMM_SETTINGS = _BOTH | {"klamm.cluster.id": cluster.CLUSTER_ID}


def advertised(pair: Pair) -> dict[str, range]:
    """The versions of each API that Klamm offers."""
    keys = pair.sides[1].ask("ApiVersions", 0, {})["ApiKeys"]
    return {api_name(each["ApiKey"]): range(each["MinVersion"], each["MaxVersion"] + 1) for each in keys}


def run(kafka: tuple[str, int], klamm: tuple[str, int], seed: int) -> Counter[tuple[str, int, int]]:
    """Takes each broker's address and SASL port. Raises `Difference` at the first one, and prints what led to it."""
    prefix = f"{NAMES}{seed}-"
    with closing(Pair([Side(*kafka, prefix), Side(*klamm, prefix)], seed)) as pair:
        try:
            play(World(pair, seed, prefix))
        except Exception:
            print(*pair.history, sep="\n")
            raise
        return pair.outcomes


def play(world: World) -> None:
    apis = advertised(world.pair)
    assert not apis.keys() - GENERATORS.keys(), f"no generator for {apis.keys() - GENERATORS.keys()}"
    steps = [(api, version) for api, versions in apis.items() for version in versions]
    steps += [(api, world.choice(versions)) for api, versions in apis.items() for _ in range(GENERATORS[api][1])]
    world.shuffle(steps)
    topics.create_first(world)
    opening = [(api, apis[api][-1]) for api in ("DescribeLogDirs", *["InitProducerId"] * 3)]
    for number, (api, version) in enumerate(opening + steps):
        world.may_err = number >= len(opening)
        GENERATORS[api][0](world, version)
        classic.collect_joins(world)
    assert {outcome[:2] for outcome in world.pair.outcomes} >= set(steps), "a generator sent nothing"
