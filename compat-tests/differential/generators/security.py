"""Requests about users and ACLs. Those of one seed concern only its own users."""

from differential.schema import Message
from differential.world import World, generates

ANY, MATCH, LITERAL, PREFIXED = 1, 2, 3, 4
CLUSTER = 4


def _users(w: World) -> list[str]:
    return [f"{w.prefix}{name}" for name in ("u", "v")]


def _name(w: World) -> str:
    return w.pick("*", w.prefix, *w.topic_names()[:2])


def _filter(w: World) -> Message:
    return {
        "ResourceTypeFilter": w.pick(ANY, ANY, 2, 3),
        "ResourceNameFilter": w.pick(None, _name(w)),
        "PatternTypeFilter": w.pick(ANY, MATCH, MATCH, LITERAL, PREFIXED),
        "PrincipalFilter": f"User:{w.choice(_users(w))}",
        "HostFilter": w.pick(None, None, "*"),
        "Operation": w.pick(ANY, ANY, ANY, 2, 3),
        "PermissionType": w.pick(ANY, ANY, 2, 3),
    }


@generates("CreateAcls", extra=6)
def create_acls(w: World, version: int) -> None:
    """Never with a filter's value in a field, for which Kafka fails the valid ACLs too."""
    creations = [
        {
            "ResourceType": w.odd(w.pick(2, 2, 3, 5), CLUSTER),
            "ResourceName": w.odd(_name(w), ""),
            "ResourcePatternType": w.pick(LITERAL, PREFIXED),
            "Principal": w.odd(f"User:{user}", user),
            "Host": w.odd(w.pick("*", "*", "10.0.0.1", "10.0.0.0/8"), "", "10.0.0.0/33"),
            "Operation": w.randint(2, 5),
            "PermissionType": w.pick(2, 3),
        }
        for user in w.some(_users(w) * 2, 4)
    ]
    w.call("CreateAcls", version, {"Creations": creations})


@generates("DescribeAcls", extra=8)
def describe_acls(w: World, version: int) -> None:
    w.call("DescribeAcls", version, _filter(w))


@generates("DeleteAcls", extra=1)
def delete_acls(w: World, version: int) -> None:
    w.call("DeleteAcls", version, {"Filters": w.odd([_filter(w)], [])})


@generates("AlterUserScramCredentials", extra=7)
def alter_user_scram_credentials(w: World, version: int) -> None:
    request: dict[str, list[Message]] = {"Deletions": [], "Upsertions": []}
    users = w.some(_users(w))
    for user in w.odd(users, users * 2, [""]):
        change = {"Name": user, "Mechanism": w.odd(w.pick(1, 2), 0, 3)}
        if w.chance(0.4):
            request["Deletions"].append(change)
        else:
            iterations = w.odd(w.pick(4096, 16384), 4095, 16385, -1)
            request["Upsertions"].append(change | {"Iterations": iterations, "Salt": b"s", "SaltedPassword": b"p" * 32})
    w.call("AlterUserScramCredentials", version, request)


@generates("DescribeUserScramCredentials", extra=5)
def describe_user_scram_credentials(w: World, version: int) -> None:
    users = [{"Name": user} for user in w.some(_users(w))]
    w.call("DescribeUserScramCredentials", version, {"Users": w.odd(w.pick(users, None, []), users * 2)})


@generates("SaslHandshake")
def sasl_handshake(w: World, version: int) -> None:
    """On a listener without SASL."""
    w.call("SaslHandshake", version, {"Mechanism": "PLAIN"})


@generates("SaslAuthenticate")
def sasl_authenticate(w: World, version: int) -> None:
    w.call("SaslAuthenticate", version, {"AuthBytes": b"\0a\0b"})
