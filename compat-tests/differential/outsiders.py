"""Users who lack the rights to change anything. They try a request before the super user sends it."""

from differential.connection import Connection
from differential.schema import Message
from harness.brokers import HOST, Settings

TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID = 2, 3, 4, 5
ALL, DESCRIBE, DESCRIBE_CONFIGS = 2, 8, 10
LITERAL = ALLOW = 3

# What each may do to all the resources of a type.
RIGHTS = {
    "nobody": [],
    "viewer": [(on, it) for on in (TOPIC, GROUP, CLUSTER, TRANSACTIONAL_ID) for it in (DESCRIBE, DESCRIBE_CONFIGS)],
    "topicless": [(GROUP, ALL), (TRANSACTIONAL_ID, ALL)],
}
# With its rights, `topicless` could get other requests carried out.
NEED_TOPICS = {
    *("Produce", "AddPartitionsToTxn", "DescribeTransactions", "ConsumerGroupDescribe"),
    *("OffsetCommit", "OffsetFetch", "OffsetDelete", "ShareGroupDescribe", "DescribeShareGroupOffsets"),
}

ACLS = [
    {
        "ResourceType": on,
        "ResourceName": "kafka-cluster" if on == CLUSTER else "*",
        "ResourcePatternType": LITERAL,
        "Principal": f"User:{user}",
        "Host": "*",
        "Operation": operation,
        "PermissionType": ALLOW,
    }
    for user, rights in RIGHTS.items()
    for on, operation in rights
]

_PASSWORDS = " ".join(f'user_{user}="{user}"' for user in RIGHTS)
SETTINGS: Settings = {
    "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "super.users": "User:ANONYMOUS",
    "sasl.enabled.mechanisms": "PLAIN",
    "listener.name.sasl_plaintext.plain.sasl.jaas.config": (
        f"org.apache.kafka.common.security.plain.PlainLoginModule required {_PASSWORDS};"
    ),
}


def log_in(port: int, user: str) -> Connection:
    connection = Connection(f"{HOST}:{port}")
    steps: dict[str, Message] = {
        "SaslHandshake": {"Mechanism": "PLAIN"},
        "SaslAuthenticate": {"AuthBytes": f"\0{user}\0{user}".encode()},
    }
    for api, request in steps.items():
        connection.send(api, 1, request)
        assert connection.receive()["ErrorCode"] == 0
    return connection


def who_may_try(api: str, request: Message) -> list[str]:
    """A login, a fetch session and a write that is not answered each change the connection or the broker."""
    if api.startswith("Sasl") or request.get("Acks") == 0 or request.get("SessionEpoch", -1) != -1:
        return []
    if request.get("SessionId"):
        return []
    # Kafka fails while it denies this one, and never answers.
    if api == "DescribeUserScramCredentials" and request["Users"] is None:
        return []
    return [user for user in RIGHTS if user != "topicless" or api in NEED_TOPICS]
