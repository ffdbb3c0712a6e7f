"""TLS, logins and ACLs, with real clients, Kafka's tools and Klamm's commands."""

import json
import os
import re
import ssl
import subprocess
from base64 import b64encode
from contextlib import ExitStack, closing
from http.client import HTTPConnection, HTTPSConnection

import confluent_kafka as ck
import kafka
import pytest

from harness import ROOT
from harness.applications import write_properties
from harness.brokers import HOST, Kafka, Klamm, claim_ports, kafka_tool
from harness.clients import Consumer, Producer, Record, numbered, unique
from harness.cluster import QUICK, OwnCluster
from harness.drivers import CONFLUENT, FRANZ_GO, JAVA, KAFKA_PYTHON, KAFKA_PYTHON_2, ClientError
from harness.security import MECHANISMS, certificate, login, login_module
from harness.waiting import DEADLINE_SECONDS, wait_until

PASSWORD = "pass,word=1"


def klamm(address, line, stdin="", status=0, **variables):
    command = [os.environ["KLAMM"], "--brokers", address, *line.split()]
    environment = os.environ | {f"KLAMM_{name.upper()}": str(value) for name, value in variables.items()}
    done = subprocess.run(
        command, input=stdin, env=environment, capture_output=True, text=True, timeout=DEADLINE_SECONDS, check=False
    )
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


class Locked:
    """A broker with a listener of each protocol. On the plain one, everybody is a super user."""

    def __init__(self, broker_type, directory, drivers, owned):
        self.drivers, self.directory, self._owned = drivers, directory, owned
        self.trusted, keystore = certificate(directory, "broker")
        carol, self.carol = certificate(directory, "carol")
        self.broker = owned.enter_context(closing(broker_type(directory, {})))
        first, second = (owned.enter_context(claim_ports()).getsockname()[1] for _ in range(2))
        ports = {"SASL_PLAINTEXT": first, "SASL_SSL": first + 1, "SSL": second}
        self.at = {protocol: f"{HOST}:{port}" for protocol, port in ports.items()}
        jaas = {"PLAIN": f'user_alice="{PASSWORD}"', "SCRAM-SHA-256": "", "SCRAM-SHA-512": ""}
        self.broker.settings = {
            "listeners": self.broker.listeners_and(ports),
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "sasl.enabled.mechanisms": ",".join(MECHANISMS),
            # Kafka refuses a renewal that comes within a second of the last.
            "connections.max.reauth.ms": 2000,
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "ssl.truststore.type": "PEM",
            "ssl.truststore.location": carol,
            "ssl.client.auth": "required",
            "klamm.http.token": "token",
        } | {
            f"listener.name.{listener}.{mechanism.lower()}.sasl.jaas.config": login_module(mechanism, options)
            for listener in ("sasl_plaintext", "sasl_ssl")
            for mechanism, options in jaas.items()
        }
        self.broker.start()
        self.cluster = owned.enter_context(closing(OwnCluster(self.broker, drivers)))
        self.run("user set alice", PASSWORD)
        self.run("acl allow alice read write --topic alice- --group alice- --transactional-id alice- --prefix")

    def run(self, line, stdin=""):
        return klamm(self.broker.address, line, stdin)

    def topic(self, prefix="alice"):
        topic = unique(prefix)
        self.cluster.admin.create_topic(topic, 1, {})
        return topic

    def alice(self, client, mechanism="SCRAM-SHA-256", tls=False, password=PASSWORD):
        """The address and the settings."""
        settings = login(client, mechanism, "alice", password, self.trusted if tls else None)
        return self.at[settings["security.protocol"]], settings

    def producer(self, client, address, settings):
        return self._owned.enter_context(closing(Producer(self.drivers[client], brokers=address, settings=settings)))

    def read(self, client, address, settings, topic, count):
        request = {"brokers": address, "topic": topic, "group": unique("alice"), "settings": QUICK | settings}
        with closing(Consumer(self.drivers[client], **request)) as consumer:
            return consumer.wait_for_records(count)


@pytest.fixture(scope="module")
def locked(pytestconfig, tmp_path_factory, drivers):
    if pytestconfig.option.brokers:
        pytest.skip("needs to start the broker itself")
    with ExitStack() as owned:
        yield Locked(Kafka if pytestconfig.option.kafka else Klamm, tmp_path_factory.mktemp("locked"), drivers, owned)


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("client", [JAVA, CONFLUENT, FRANZ_GO, KAFKA_PYTHON])
def test_each_mechanism_logs_in(locked, client, tls):
    topic, sent = locked.topic(), []
    for mechanism in MECHANISMS:
        producer = locked.producer(client, *locked.alice(client, mechanism, tls))
        sent += producer.send(topic, [Record(mechanism * 20_000)])
        producer.close()
    assert locked.read(client, *locked.alice(client, tls=tls), topic, 3) == sent


@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_an_old_client_logs_in_with_bare_tokens(locked, mechanism):
    topic, producer = locked.topic(), locked.producer(KAFKA_PYTHON_2, *locked.alice(KAFKA_PYTHON_2, mechanism))
    assert producer.send(topic, [Record("old")]) == [Record("old", offset=0)]
    producer.close()


@pytest.mark.parametrize("tls", [False, True], ids=["plain", "tls"])
@pytest.mark.parametrize("mechanism", MECHANISMS)
def test_a_wrong_password_is_reported_as_such(locked, mechanism, tls, caplog):
    errors = {JAVA: "SaslAuthenticationException", FRANZ_GO: "SASL_AUTHENTICATION_FAILED"}
    for client, error in errors.items():
        address, settings = locked.alice(client, mechanism, tls, "wrong")
        with pytest.raises(ClientError, match=error):
            locked.drivers[client].call("create_topic", brokers=address, settings=settings, topic="t", partitions=1)

    # librdkafka tells only its callback.
    (address, settings), heard = locked.alice(CONFLUENT, mechanism, tls, "wrong"), []
    with closing(ck.Producer({"bootstrap.servers": address, "error_cb": heard.append, **settings})) as producer:
        wait_until(lambda: (producer.poll(0.05), heard)[1])
    assert heard[0].code() == ck.KafkaError._AUTHENTICATION

    # kafka-python only logs it, and tries again until its time to bootstrap is up.
    address, settings = locked.alice(KAFKA_PYTHON, mechanism, tls, "wrong")
    options = {key.replace(".", "_"): value for key, value in settings.items()}

    def log_of_an_attempt():
        with pytest.raises(kafka.errors.KafkaTimeoutError):
            kafka.KafkaAdminClient(bootstrap_servers=address, bootstrap_timeout_ms=500, **options)
        return caplog.text

    wait_until(log_of_an_attempt, lambda log: "SaslAuthenticationFailedError" in log)


@pytest.mark.parametrize("client", [JAVA, CONFLUENT, FRANZ_GO])
def test_a_login_is_renewed_on_its_connection(locked, client):
    if isinstance(locked.broker, Kafka):
        pytest.skip("reads Klamm's metrics")
    topic, producer = locked.topic(), locked.producer(client, *locked.alice(client))

    def logins_without_a_new_connection():
        producer.send(topic, [Record("x")])
        with closing(HTTPConnection(HOST, locked.broker.port + 1)) as http:
            http.request("GET", "/metrics", headers={"Authorization": "Bearer token"})
            text = http.getresponse().read().decode()
        shaken, greeted = (re.search(rf'_count{{api="{it}"}} (\d+)', text) for it in ("SaslHandshake", "ApiVersions"))
        return int(shaken[1]) - int(greeted[1])

    before = logins_without_a_new_connection()
    wait_until(logins_without_a_new_connection, lambda count: count >= before + 2)
    producer.close()


def test_a_transaction_needs_only_its_own_resources_and_others_are_denied(locked):
    source, target, foreign = locked.topic(), locked.topic(), locked.topic("bob")
    locked.cluster.write(source, numbered("record", 3))
    address, settings = locked.alice(JAVA)
    copy = {"brokers": address, "topic": source, "count": 3, "commit": True}
    own = settings | {"transactional.id": unique("alice")}
    locked.drivers[JAVA].call("copy", settings=own, group=unique("alice"), target=target, **copy)
    assert len(locked.read(JAVA, address, settings | {"isolation.level": "read_committed"}, target, 3)) == 3

    with pytest.raises(ClientError, match="GroupAuthorizationException"):
        locked.drivers[JAVA].call("copy", settings=own, group="bob", target=target, **copy)
    with pytest.raises(ClientError, match="TransactionalIdAuthorizationException"):
        locked.producer(JAVA, address, settings | {"transactional.id": "bob"})
    with pytest.raises(ClientError, match="TopicAuthorizationException"):
        locked.producer(JAVA, address, settings).send(foreign, [Record("x")])


@pytest.mark.parametrize("client", [JAVA, CONFLUENT])
def test_a_pattern_gives_a_member_only_the_topics_that_it_may_see(locked, client):
    mark = unique("mark")
    own, foreign = locked.topic(f"alice-{mark}"), locked.topic(f"bob-{mark}")
    sent = locked.cluster.write(own, numbered("own", 2))
    locked.cluster.write(foreign, numbered("foreign", 2))
    address, settings = locked.alice(client)
    request = {"brokers": address, "topic": f"^.*{mark}.*", "group": unique("alice")}
    with closing(Consumer(locked.drivers[client], settings=settings | {"group.protocol": "consumer"}, **request)) as it:
        assert (it.wait_for_records(2), it.errors) == (sent, [])


def test_a_certificate_is_a_login(locked):
    topic, address = locked.topic("carol"), locked.at["SSL"]
    locked.run(f"acl allow CN=carol,O=Tests write --topic {topic}")
    java = {"security.protocol": "SSL", "ssl.truststore.type": "PEM", "ssl.truststore.location": str(locked.trusted)}
    java |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": str(locked.carol), "ssl.enabled.protocols": "TLSv1.2"}
    assert locked.producer(JAVA, address, java).send(topic, [Record("x")]) == [Record("x", offset=0)]

    from_file = f"--command-config {write_properties(locked.directory / 'carol.properties', java)}"
    assert klamm(address, f"topic list --names {from_file}").split() == [topic]
    assert klamm(address, f"topic list --names --tls-ca {locked.trusted} --tls-cert {locked.carol}").split() == [topic]
    assert address in klamm(address, f"topic list --tls-ca {locked.trusted}", status=1)


def test_kafkas_tools_manage_users_and_acls(locked):
    user, topic, tool = unique("user"), locked.topic("other"), locked.cluster.tool
    entity = ["--entity-type", "users", "--entity-name", user]
    tool("configs", "--alter", *entity, "--add-config", "SCRAM-SHA-512=[iterations=8192,password=secret]")
    assert "SCRAM-SHA-512=iterations=8192" in tool("configs", "--describe", *entity)
    rule = ["--allow-principal", f"User:{user}", "--consumer", "--topic", topic, "--group", user]
    tool("acls", "--add", *rule)
    listed = tool("acls", "--list", "--principal", f"User:{user}")
    assert sorted(re.findall(r"operation=(\w+)", listed)) == ["DESCRIBE", "READ", "READ"]

    own = write_properties(locked.directory / user, login(JAVA, "SCRAM-SHA-512", user, "secret", locked.trusted))
    address = locked.at["SASL_SSL"]
    assert kafka_tool("topics", "--bootstrap-server", address, "--command-config", own, "--list").split() == [topic]
    tool("acls", "--remove", "--force", *rule)
    wait_until(lambda: not klamm(address, f"topic list --names --command-config {own}"))


def test_our_commands_say_what_a_locked_port_needs(locked):
    plain, tls, alice = locked.at["SASL_PLAINTEXT"], locked.at["SASL_SSL"], {"username": "alice", "password": PASSWORD}
    for address, line, variables, advice in [
        (plain, "topic list", {}, "--username"),
        (tls, "topic list", alice, "--tls"),
        (tls, f"topic list --tls-ca {locked.carol}", alice, "--tls-ca"),
        (plain, "topic list", {"username": "alice"}, "KLAMM_PASSWORD"),
        (plain, "topic list", alice | {"password": "wrong"}, "SaslAuthenticationFailed"),
        (plain, "user list", alice, "ask for an ACL"),
        (locked.broker.address, "topic list", alice, "asks for no login"),
        (locked.broker.address, "acl allow alice write --group g", {}, "operations on a group"),
    ]:
        assert advice in klamm(address, line, status=1, **variables)


def test_the_load_generator_renews_its_logins_under_load(locked):
    locked.run("user set loader", PASSWORD)
    locked.run("acl allow loader all --topic * --group * --cluster")
    loader = {"username": "loader", "password": PASSWORD, "tls_ca": locked.trusted}
    report = json.loads(
        klamm(locked.at["SASL_SSL"], "bench e2e --rate 1000 --warmup 1ms --duration 4s --json", **loader)
    )
    assert (report["produce"]["errors"], report["produce"]["retries"]) == ({}, {})


def test_the_commands_for_quotas_policies_and_nodes_log_in_and_need_rights(locked):
    if isinstance(locked.broker, Kafka):
        pytest.skip("is about Klamm's own commands")
    locked.run("user set operator", PASSWORD)
    locked.run("acl allow operator all --cluster")
    address, shared = locked.at["SASL_SSL"], {"password": PASSWORD, "tls_ca": locked.trusted}
    for line in [
        "quota set --user nobody producer_byte_rate=1000",
        "quota list",
        "quota status",
        "policy set nothing ^nothing$ --replicas 1",
        "policy list",
        "cluster moves",
        "cluster status",
    ]:
        klamm(address, line, username="operator", **shared)
        assert "ask for an ACL" in klamm(address, line, status=1, username="alice", **shared), line
    topic = locked.topic()
    locked.run(f"acl allow alice describe-configs --topic {topic}")
    assert topic in klamm(address, f"topic describe {topic}", username="alice", **shared)


def test_a_node_set_up_as_for_kafkas_images_follows_its_certificate_and_shows_no_secret(
    pytestconfig, tmp_path, monkeypatch, capfd
):
    if pytestconfig.option.brokers or pytestconfig.option.kafka:
        pytest.skip("reads Klamm's log and metrics")
    (old, keystore), (new, renewed) = (certificate(tmp_path, name) for name in ("old", "new"))
    jaas = tmp_path / "jaas.conf"
    jaas.write_text("KafkaServer {\n" + login_module("PLAIN", 'user_filed="hunter-file"') + "\n};\n")
    with closing(Klamm(tmp_path, {"klamm.log.level": "trace"})) as broker, claim_ports() as claim:
        inner, outer = broker.address, f"{HOST}:{claim.getsockname()[1]}"
        broker.listeners = f"INNER://{inner},OUTER://{outer},CONTROLLER://{HOST}:{claim.getsockname()[1] + 1}"
        for name, value in {
            "PROCESS_ROLES": "broker,controller",
            "CONTROLLER_LISTENER_NAMES": "CONTROLLER",
            "LISTENER_SECURITY_PROTOCOL_MAP": "INNER:SASL_PLAINTEXT,OUTER:SASL_SSL,CONTROLLER:SASL_PLAINTEXT",
            "INTER_BROKER_LISTENER_NAME": "INNER",
            "SASL_ENABLED_MECHANISMS": "PLAIN",
            "SASL_MECHANISM_INTER_BROKER_PROTOCOL": "PLAIN",
            "SASL_MECHANISM_CONTROLLER_PROTOCOL": "PLAIN",
            "LISTENER_NAME_INNER_PLAIN_SASL_JAAS_CONFIG": login_module(
                "PLAIN", 'username="admin" password="hunter-admin" user_admin="hunter-admin"'
            ),
            "LISTENER_NAME_CONTROLLER_PLAIN_SASL_JAAS_CONFIG": login_module("PLAIN", 'user_admin="hunter-admin"'),
            "OPTS": f"-Djava.security.auth.login.config={jaas}",
            "AUTHORIZER_CLASS_NAME": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "SUPER_USERS": "User:admin;User:ANONYMOUS",
            "ALLOW_EVERYONE_IF_NO_ACL_FOUND": "false",
            "SSL_KEYSTORE_TYPE": "PEM",
            "SSL_KEYSTORE_LOCATION": keystore,
            "SSL_KEY_PASSWORD": "hunter-key",
            "SSL_TRUSTSTORE_PASSWORD": "hunter-store",
            "SSL_ENDPOINT_IDENTIFICATION_ALGORITHM": "https",
        }.items():
            monkeypatch.setenv(f"KAFKA_{name}", str(value))
        monkeypatch.setenv("KLAMM_HTTP_TOKEN", "hunter-token")
        monkeypatch.setenv("KLAMM_SASL_MECHANISM", "PLAIN")
        broker.start()
        admin, filed = (
            {"username": "admin", "password": "hunter-admin"},
            {"username": "filed", "password": "hunter-file"},
        )
        klamm(inner, "user set stored", "hunter-stored", **admin)
        klamm(outer, "topic create denied", status=1, tls_ca=old, **filed)
        klamm(outer, "topic list", status=1, tls_ca=old, username="stored", password="hunter-wrong")

        renewed.replace(keystore)
        served = ssl.PEM_cert_to_DER_cert
        wait_until(lambda: served(ssl.get_server_certificate(claim.getsockname())) == served(new.read_text()))
        klamm(outer, "topic list", tls_ca=new, username="stored", password="hunter-stored")

        own = write_properties(tmp_path / "admin.properties", login(JAVA, "PLAIN", *admin.values()))
        everything = ["--describe", "--all", "--entity-type", "brokers", "--entity-name", 1]
        configs = kafka_tool("configs", "--bootstrap-server", inner, "--command-config", own, *everything)
        with closing(HTTPConnection(HOST, broker.port + 1)) as http:
            http.request("GET", "/metrics", headers={"Authorization": "Bearer hunter-token"})
            metrics = http.getresponse().read().decode()
        broker.stop()
    log = "".join(capfd.readouterr())
    assert "klamm.http.token=null sensitive=true" in configs
    assert 'api="SaslAuthenticate"' in metrics
    assert re.search(rf'refused a client.* user="stored" from={HOST}', log)
    assert re.search(rf'denied CreateTopic principal="User:filed" from={HOST} .*name="denied"', log)
    assert not re.findall(r".*(?:hunter|PRIVATE KEY).*", configs + metrics + log)


def test_the_first_screen_of_the_docs_locks_a_broker(pytestconfig, tmp_path, monkeypatch):
    if pytestconfig.option.brokers or pytestconfig.option.kafka:
        pytest.skip("is about Klamm's own settings")
    page = (ROOT.parent / "docs/security.md").read_text()
    prepare, serve, use = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)[:3]
    environment = os.environ | {"PATH": f"{os.path.dirname(os.environ['KLAMM'])}:{os.environ['PATH']}"}

    def shell(script):
        return subprocess.check_output(["bash", "-euc", script], env=environment, text=True)

    monkeypatch.chdir(tmp_path)
    shell(prepare)
    with closing(Klamm(tmp_path, {})) as broker:
        broker.settings = dict(re.findall(r"--set (\S+?)=(\S+)", serve.replace("9093", str(broker.port))))
        broker.start()
        assert shell(use.replace("9093", str(broker.port))).endswith("hello\n")

        def status(user, password):
            context = ssl.create_default_context(cafile=tmp_path / "broker.crt")
            with closing(HTTPSConnection("localhost", broker.port + 1, context=context)) as http:
                offered = b64encode(f"{user}:{password}".encode()).decode()
                http.request("GET", "/metrics", headers={"Authorization": f"Basic {offered}"})
                return http.getresponse().status

        admin, alice = ((tmp_path / f"{user}.password").read_text().strip() for user in ("admin", "alice"))
        assert [status("admin", admin), status("alice", alice), status("admin", alice)] == [200, 403, 401]
        stored = b"".join(path.read_bytes() for path in broker.data_dir.rglob("*") if path.is_file())
        assert admin.encode() not in stored
        assert alice.encode() not in stored


def test_three_locked_nodes_keep_users_acls_and_transactions_through_a_failure(nodes, drivers, monkeypatch):
    monkeypatch.setenv("KLAMM_USERNAME", "admin")
    monkeypatch.setenv("KLAMM_PASSWORD", PASSWORD)
    for node in map(nodes.new, (1, 2, 3)):
        node.settings = node.settings | {
            "listeners": f"SASL_PLAINTEXT://{node.address}",
            "klamm.admin.password": PASSWORD,
        }
    nodes.found()
    brokers, alice = nodes.addresses(), {"username": "alice", "password": "hers"}
    klamm(brokers, "user set alice", "hers")
    klamm(brokers, "acl allow alice read write --topic orders --group g --transactional-id t")
    klamm(brokers, "topic create orders other --partitions 3")
    nodes.wait_until_whole()

    failed = nodes.controller()
    failed.kill()
    settings = login(FRANZ_GO, "SCRAM-SHA-512", "alice", "hers") | {"transactional.id": "t"}
    with closing(Producer(drivers[FRANZ_GO], brokers=brokers, settings=settings)) as producer:
        producer.begin()
        producer.send("orders", numbered("record", 6, 3))
        producer.end(commit=True)
    assert len(klamm(brokers, "consume orders --group g --count 6", **alice).split()) == 6
    klamm(brokers, "acl allow alice describe --topic other")
    klamm(brokers, "acl remove alice --topic orders --yes")

    failed.start()
    assert klamm(failed.address, "topic list --names", **alice).split() == ["other"]
    klamm(failed.address, "user delete alice --yes")
    assert "SaslAuthenticationFailed" in klamm(failed.address, "topic list", status=1, **alice)
