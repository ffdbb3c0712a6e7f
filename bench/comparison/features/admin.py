"""Jobs with many connections, ACLs or topics."""

from differential.schema import Message

from .. import wire
from ..brokers import METRICS_TOKEN
from ..lab import has_folder
from ..wire import Request
from ..workloads import PARTITIONS, shape
from .records import TOPIC_RESOURCE
from .trial import Job, Trial, check, chunks, expect

ANY, ALL_OPERATIONS, LITERAL, PREFIXED, ALLOW = 1, 2, 3, 4, 3
TOPIC_AUTHORIZATION_FAILED = 29
TO_A_REQUEST = 100
AUTHORIZER = [
    "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
    "allow.everyone.if.no.acl.found=true",
    f"klamm.http.token={METRICS_TOKEN}",
]


def connections(trial: Trial, count: int) -> None:
    topic = trial.topic(PARTITIONS)
    with trial.writing("produce"):
        load = f"{shape(count, 1, 1)} --in-flight 1 --record-size 300 --records {count * 10}"
        trial.generate(topic, "produce", "produce", load)
    hello, opened = Request("ApiVersions", 0), []
    with trial.reading("connect"):
        # A larger crowd would overflow Kafka's queue of 50, and wait for TCP to try again.
        for crowd in chunks(list(range(count)), 40):
            with trial.timed():
                new = [trial.connect() for _ in crowd]
            trial.at_once(dict.fromkeys(new, hello))
            opened += new
    requests = dict.fromkeys(opened, wire.metadata([topic.name]))
    with trial.reading("ask"):
        for _ in range(5):
            replies = trial.at_once(requests)
    expect("different answers", len({reply.frame for reply in replies}), 1)
    replies[0].checked()


def create_acls(names: list[str]) -> list[Request]:
    """Each lets a user of its own do anything to a topic, or to those with a prefix."""

    def acl(number: int, name: str) -> Message:
        pattern = {"ResourceType": TOPIC_RESOURCE, "ResourceName": name}
        pattern["ResourcePatternType"] = PREFIXED if number % 4 == 0 else LITERAL
        return pattern | {
            "Principal": f"User:{name}",
            "Host": "*",
            "Operation": ALL_OPERATIONS,
            "PermissionType": ALLOW,
        }

    every = [acl(number, name) for number, name in enumerate(names)]
    return [Request("CreateAcls", 3, Creations=some) for some in chunks(every, TO_A_REQUEST)]


def acl_filter(name: str | None) -> Message:
    nothing = {"PrincipalFilter": None, "HostFilter": None, "ResourceNameFilter": name}
    return nothing | {
        "ResourceTypeFilter": TOPIC_RESOURCE,
        "PatternTypeFilter": ANY,
        "Operation": ANY,
        "PermissionType": ANY,
    }


def acls(trial: Trial, count: int) -> None:
    prefix = trial.name("guarded")
    names = [f"{prefix}-{number}." for number in range(count)]
    requests, last = create_acls(names), wire.metadata(names[-1:])
    with trial.writing("create"):
        replies = trial.in_turn(requests)
        trial.until(lambda: trial.connection.call(last).errors == {TOPIC_AUTHORIZATION_FAILED})
    check(replies)
    requests = [wire.metadata(some) for some in chunks(names, TO_A_REQUEST)]
    with trial.reading("authorise"):
        replies = trial.in_turn(requests * 5)
    expect("errors", replies[0].errors | replies[-1].errors, {TOPIC_AUTHORIZATION_FAILED})
    with trial.reading("list"):
        replies = trial.in_turn([Request("DescribeAcls", 3, **acl_filter(None))] * 5)
    expect("ACLs", len(replies[0].checked()["Resources"]), count)
    requests = [Request("DeleteAcls", 3, Filters=list(map(acl_filter, some))) for some in chunks(names, TO_A_REQUEST)]
    with trial.writing("delete"):
        replies = trial.in_turn(requests)
    deleted = [result["MatchingAcls"] for message in check(replies) for result in message["FilterResults"]]
    expect("ACLs deleted", sum(map(len, deleted)), count)


def create_topics(trial: Trial, step: str, names: list[str], to_a_request: int) -> None:
    """Until the last can be read, since Kafka answers before it has made the logs."""
    topics = [{"Name": name, "NumPartitions": 1, "ReplicationFactor": 1} for name in names]
    requests = [
        Request("CreateTopics", 7, Topics=some, timeoutMs=wire.TIMEOUT_MS) for some in chunks(topics, to_a_request)
    ]
    with trial.writing(step):
        replies = trial.in_turn(requests)
        trial.until(lambda: wire.record_count(trial.broker.port, names[-1], 1) == 0)
    check(replies)


def write_to_each(trial: Trial, names: list[str]) -> None:
    """Klamm makes a partition's files only now."""
    place = {"Topic": trial.topic(1).name, "Partitions": [{"PartitionMaxBytes": 1 << 20}]}
    [[read]] = (topic["Partitions"] for topic in trial.ask(Request("Fetch", 12, Topics=[place]))["Responses"])
    data = [{"Name": name, "PartitionData": [{"Records": read["Records"]}]} for name in names]
    requests = [
        Request("Produce", 9, Acks=-1, TimeoutMs=wire.TIMEOUT_MS, TopicData=some) for some in chunks(data, TO_A_REQUEST)
    ]
    with trial.writing("a record to each"):
        replies = trial.in_turn(requests)
    check(replies)


def topics(trial: Trial, count: int) -> None:
    prefix = trial.name("many")
    names = [f"{prefix}-{number}" for number in range(count + count // 50)]
    create_topics(trial, "create", names[:count], TO_A_REQUEST)
    create_topics(trial, "create 2% singly", names[count:], 1)
    write_to_each(trial, names)

    with trial.reading("list"):
        replies = trial.in_turn([wire.metadata(None)] * 10)
    expect("topics", sum(topic["Name"].startswith(prefix) for topic in replies[0].checked()["Topics"]), len(names))
    pages = [{"TopicName": page[0], "PartitionIndex": 0} for page in chunks(sorted(names), 2000)]
    requests = [Request("DescribeTopicPartitions", 0, Cursor=cursor) for cursor in pages]
    with trial.reading("describe"):
        replies = trial.in_turn(requests * 10)
    expect("topics on a page", len(replies[0].checked()["Topics"]), min(2000, len(names)))
    resources = [{"ResourceType": TOPIC_RESOURCE, "ResourceName": name, "ConfigurationKeys": None} for name in names]
    requests = [Request("DescribeConfigs", 4, Resources=some) for some in chunks(resources, TO_A_REQUEST)]
    with trial.reading("settings"):
        replies = trial.in_turn(requests)
    replies[-1].checked()
    if trial.on_klamm:
        with trial.reading("scrape"), trial.timed():
            for _ in range(5):
                trial.broker.nodes[0].scrape()

    requests = [wire.delete_topics(some) for some in chunks(names, TO_A_REQUEST)]
    last = wire.metadata(names[-1:])
    with trial.writing("delete"):
        replies = trial.in_turn(requests)
        trial.until(lambda: trial.connection.call(last).errors)
        seconds = trial.cost.seconds
        # Removing the files is part of the CPU, but nobody waits for it.
        trial.until(lambda: not has_folder(trial.broker.directory, prefix))
        trial.cost.seconds = seconds
    check(replies)


JOBS = [
    Job("connections", "5,000 connections write 10 records each, and ask 5 times", connections, 5000, size_max=9000),
    Job("acls", "10,000 ACLs, 100 to a request", acls, 10_000, settings=AUTHORIZER),
    Job("topics", "10,000 topics, 100 to a request", topics, 10_000),
]
