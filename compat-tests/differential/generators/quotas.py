"""Requests that read and change quotas. None is for the test's own connections, which would be throttled."""

from differential.schema import Message
from differential.world import World, generates

EXACT, DEFAULT, ANY = range(3)
HIGH = 2.0**30
_OF_CLIENTS = ["producer_byte_rate", "consumer_byte_rate", "request_percentage", "controller_mutation_rate"]


def _name(w: World, kind: str) -> str:
    return w.pick("192.0.2.1", "192.0.2.2") if kind == "ip" else w.prefix + w.pick("a", "b c")


def _kinds(w: World) -> list[str]:
    usual = w.pick(["user"], ["client-id"], ["user", "client-id"], ["client-id", "user"], ["ip"])
    return w.odd(usual, [], ["other"], [""], ["ip", "user"], ["user", "user"])


def _entry(w: World) -> Message:
    kinds = _kinds(w)
    keys = ["connection_creation_rate"] if "ip" in kinds else w.some(_OF_CLIENTS)
    keys = w.odd(keys, [], ["other"], ["connection_creation_rate"], _OF_CLIENTS)
    values = [w.odd(w.pick(HIGH, HIGH + 1), 0.0, -1.0, HIGH + 0.5, 2.0**31) for _ in keys]
    return {
        "Entity": [{"EntityType": kind, "EntityName": w.odd(w.pick(_name(w, kind), None), "")} for kind in kinds],
        "Ops": [{"Key": key, "Value": value, "Remove": w.chance(0.2)} for key, value in zip(keys, values, strict=True)],
    }


@generates("AlterClientQuotas", extra=8)
def alter_client_quotas(w: World, version: int) -> None:
    w.call("AlterClientQuotas", version, {"Entries": [_entry(w)], "ValidateOnly": w.chance(0.2)})
    w.call("DescribeClientQuotas", version, {"Components": [], "Strict": False})


@generates("DescribeClientQuotas", extra=6)
def describe_client_quotas(w: World, version: int) -> None:
    components = []
    for kind in _kinds(w):
        match = w.pick(EXACT, DEFAULT, ANY, ANY)
        name = w.odd(_name(w, kind) if match == EXACT else None, None, "other")
        components.append({"EntityType": kind, "MatchType": w.odd(match, 3), "Match": name})
    w.call("DescribeClientQuotas", version, {"Components": components, "Strict": w.chance(0.5)})
