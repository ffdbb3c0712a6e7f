"""The web console, as a user meets it in a browser."""

import re
from contextlib import closing
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from harness.clients import Record, numbered
from harness.console import Console, chromium
from harness.drivers import CONFLUENT, FRANZ_GO
from harness.nodes import klamm
from harness.waiting import DEADLINE_SECONDS, wait_for, wait_until
from harness.workers import Workers

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
NOON = datetime(2027, 1, 2, 12, tzinfo=UTC)
MINUTE_MILLIS = 60_000

expect.set_options(timeout=DEADLINE_SECONDS * 1000)


@pytest.fixture(scope="module")
def browser(pytestconfig):
    if pytestconfig.option.kafka or pytestconfig.option.brokers:
        pytest.skip("only Klamm has a console")
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    """Fails its test on a script's error, a breach of the content policy, or a request to another address."""
    faults = []
    with closing(browser.new_context(timezone_id="Europe/Vienna")) as context:
        page = context.new_page()
        page.set_default_timeout(DEADLINE_SECONDS * 1000)
        page.on("pageerror", faults.append)
        page.on("dialog", faults.append)
        page.on("console", lambda it: it.text.startswith("Failed to load resource") or faults.append(it.text))
        page.on("request", lambda it: re.match(r"http://127.0.0.1:|data:", it.url) or faults.append(it.url))
        yield page
    assert faults == []


def press(where, name):
    where.get_by_role("button", name=name, exact=True).click()


def fill(where, fields):
    for label, value in fields.items():
        where.get_by_label(label, exact=True).fill(value)


def submit(page, opener, fields, action):
    press(page, opener)
    dialog = page.get_by_role("dialog")
    fill(dialog, fields)
    press(dialog, action)
    return dialog


def assert_markup_is_text(page, where):
    expect(where).to_contain_text(MARKUP)
    assert page.locator("main img, dialog img, b:text-is('bold')").count() == 0


def test_a_topic_is_created_and_its_records_are_sent_found_and_tailed(page, own_cluster):
    page.goto(Console(own_cluster.broker).url)
    expect(page.get_by_text("Healthy.")).to_be_visible()
    page.get_by_role("link", name="Topics").click()
    expect(page.get_by_text("No topics yet")).to_be_visible()

    dialog = submit(page, "Create topic", {"Name": "orders", "Partitions": "2", "Settings": "retention.ms=x"}, "Create")
    expect(dialog.get_by_role("alert")).to_contain_text("retention.ms")
    fill(dialog, {"Settings": "retention.ms=86400000"})
    dialog.get_by_label("Name").press("Enter")
    expect(page.get_by_text("No records yet")).to_be_visible()
    assert own_cluster.admin.configs("orders")["retention.ms"].value == "86400000"

    value = f'{{"id":12345678901234567890,"note":"{MARKUP}"}}'
    fields = {"Key": MARKUP, "Tag": "paid", "Partition": "1", "Value": value, "Headers": f"note={MARKUP}"}
    expect(submit(page, "Send a record", fields, "Send")).to_be_hidden()
    sent = Record(value, MARKUP, (("note", MARKUP), ("tag", "paid")), partition=1, offset=0)
    assert own_cluster.read("orders", 1) == [sent]

    own_cluster.write("orders", numbered("filler", 120, 2), FRANZ_GO)
    records, search = page.locator(".record"), page.get_by_role("search")
    press(page, "Search")
    expect(records).to_have_count(50)
    press(page, "Show more")
    expect(records).to_have_count(100)
    for fields in ({"Key": MARKUP}, {"Key": "", "Tag": "paid"}):
        fill(search, fields)
        press(page, "Search")
        expect(page.get_by_text("1 record found among 121 read")).to_be_visible()
    records.locator("summary").press("Enter")
    expect(records.locator("pre").last).to_contain_text('"id": 12345678901234567890,')
    assert_markup_is_text(page, records.locator("pre").last)
    assert_markup_is_text(page, records.locator("dd").first)

    fill(search, {"Tag": ""})
    press(page, "Live tail")
    expect(page.get_by_text("Waiting for records")).to_be_visible()
    own_cluster.write("orders", [Record("\x00\x01binary"), Record("later")], FRANZ_GO)
    expect(records).to_contain_text(["later", "hex 00 01 62 69"])

    klamm("-b", own_cluster.address, "topic", "create", "paid-orders", "--view-of=orders", "--tags=paid")
    own_cluster.read("paid-orders", 1)
    page.get_by_role("main").get_by_role("link", name="Topics").click()
    page.get_by_role("row", name="View of orders").get_by_role("link").click()
    expect(page.get_by_text("the records of orders that are tagged paid")).to_be_visible()
    expect(records).to_have_count(1)


def test_a_topic_is_grown_and_deleted_by_keyboard(page, own_cluster):
    topic = own_cluster.topic()
    page.goto(f"{Console(own_cluster.broker).url}/#/topic/{topic}/partitions")
    page.get_by_role("button", name="Add partitions").press("Enter")
    page.keyboard.type("3\n")
    expect(page.locator("tbody tr")).to_have_count(3)
    expect(page.get_by_role("button", name="Add partitions")).to_be_focused()

    page.get_by_role("button", name="Delete").press("Enter")
    page.keyboard.type(f"{topic}\n")
    expect(page.get_by_text("No topics yet")).to_be_visible()


def test_a_setting_that_is_not_listed_can_be_added(page, own_cluster):
    topic = own_cluster.topic()
    own_cluster.admin.commit("workers", topic, 0, 0)
    for place, name, value in [
        (f"topic/{topic}", "klamm.durability", "async"),
        ("group/workers", "klamm.retry.backoff", "10s,1m"),
    ]:
        page.goto(f"{Console(own_cluster.broker).url}/#/{place}/settings")
        expect(page.get_by_role("heading", level=1)).to_have_text(place.split("/")[1])
        expect(submit(page, "Add a setting", {"Name": name, "Value": value}, "Save")).to_be_hidden()
        expect(page.get_by_role("row", name=name)).to_contain_text(value)


def test_a_reset_by_time_is_refused_while_a_member_is_live_and_then_allowed(page, own_cluster):
    topic, group = own_cluster.topic(), f"billing/{MARKUP}"
    start = int(NOON.timestamp() * 1000)
    own_cluster.write(topic, [Record(str(n), timestamp=start + n * MINUTE_MILLIS) for n in range(10)], FRANZ_GO)
    member = own_cluster.consumer(CONFLUENT, topic, group, {"client.id": MARKUP, "auto.commit.interval.ms": 100})
    member.wait_for_records(10)
    wait_for(lambda: own_cluster.admin.committed(group), {0: 10})

    page.goto(f"{Console(own_cluster.broker).url}/#/groups")
    page.get_by_role("link", name=group).click()
    assert_markup_is_text(page, page.get_by_role("row").last.get_by_role("cell").first)
    dialog = submit(page, "Reset offsets", {"Local time": "2027-01-02T13:04"}, "Preview")
    expect(dialog.get_by_role("alert")).to_contain_text("while it has 1 live member")
    assert_markup_is_text(page, dialog.get_by_role("alert"))
    expect(dialog.get_by_role("button", name="Reset")).to_have_count(0)
    status, text = Console(own_cluster.broker).post("reset", {"name": group, "offsets": [[topic, 0, 4]]})
    assert (status, "live member" in text) == (400, True)

    member.close()
    press(dialog, "Preview")
    expect(dialog.get_by_text("Rereads 6")).to_be_visible()
    assert own_cluster.admin.committed(group) == {0: 10}
    press(dialog, "Reset")
    expect(dialog.get_by_text("Changed 1 offset.")).to_be_visible()
    assert own_cluster.admin.committed(group) == {0: 4}
    press(dialog, "Undo")
    expect(dialog).to_be_hidden()
    assert own_cluster.admin.committed(group) == {0: 10}


def test_policies_and_quotas_are_set_for_a_cluster_from_any_node(page, three):
    three.command("topic", "create", "orders.eu", "--replicas=3")
    page.goto(f"{Console(three.all[2]).url}/#/policies")
    dialog = submit(page, "New policy", {"Name": "thin", "Pattern": r"^orders\.", "Number": "2"}, "Save")
    expect(dialog.get_by_text("Submit it again")).to_be_visible()
    assert "thin" not in three.command("policy", "list").stdout
    press(dialog, "Save")
    expect(page.get_by_role("row", name="thin").get_by_role("cell")).to_contain_text(["thin", r"^orders\.", "2"])
    wait_until(lambda: re.search(r"orders.eu +1 +2", three.command("topic", "list").stdout), poll_seconds=0.2)

    page.get_by_role("link", name="Quotas").click()
    submit(page, "Set a quota", {"User": MARKUP, "Limit": "2MiB"}, "Set")
    assert_markup_is_text(page, page.get_by_role("row", name="2 MiB/s"))
    submit(page, "Change the limit", {"Messages a second": "5000"}, "Save")
    expect(page.get_by_text("5,000 messages a second")).to_be_visible()

    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_text("Up", exact=True)).to_have_count(3)
    three.all[0].kill()
    expect(page.get_by_role("row", name=three.all[0].address)).to_contain_text("Down")


def test_dead_letters_are_shown_and_redriven(page, own_cluster):
    topic = own_cluster.topic()
    own_cluster.admin.create_topic("dlq.jobs", 1, {"errors.deadletterqueue.group.enable": "true"})
    settings = ["--set=share.auto.offset.reset=earliest", "--set=errors.deadletterqueue.topic.name=dlq.jobs"]
    klamm("-b", own_cluster.address, "group", "config", "workers", *settings)
    own_cluster.write(topic, [Record("accept-0"), Record("reject-1")], FRANZ_GO)
    with closing(Workers(FRANZ_GO, own_cluster.address, topic, "workers", 1)) as workers:
        own_cluster.read("dlq.jobs", 1)
        page.goto(f"{Console(own_cluster.broker).url}/#/group/workers")
        page.get_by_role("link", name="Dead letters").click()
        expect(page.locator(".record")).to_contain_text([f"Rejected{topic} partition 0, offset 1"])
        press(page, "Redrive")
        expect(page.get_by_text("1 record would come back.")).to_be_visible()
        press(page.get_by_role("dialog"), "Redrive")
        wait_until(lambda: [event.offset for event in workers.since(0, "got")] == [0, 1, 1])


class TestWithUsers:
    @pytest.fixture
    def broker_settings(self):
        return {
            "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
            "super.users": "User:ANONYMOUS",
            "klamm.sasl.users": "alice",
            "klamm.sasl.passwords": "right",
        }

    def test_a_user_logs_in_and_sees_what_the_acls_allow(self, page, own_cluster):
        for topic in ("open", "secret"):
            own_cluster.admin.create_topic(topic, 1, {})
        own_cluster.write("open", [Record("hello")], FRANZ_GO)
        klamm("-b", own_cluster.address, "acl", "allow", "alice", "read", "--topic", "open")

        page.goto(Console(own_cluster.broker).url)
        expect(page.get_by_label("User")).to_be_focused()
        page.keyboard.type("alice")
        page.keyboard.press("Tab")
        page.keyboard.type("wrong\n")
        expect(page.get_by_role("alert")).to_have_text("The user or the password is wrong")
        page.keyboard.type("right\n")
        expect(page.locator("tbody a")).to_have_text(["open"])
        page.get_by_role("link", name="open").click()
        expect(page.locator(".record")).to_contain_text(["hello"])
        dialog = submit(page, "Send a record", {"Value": "no"}, "Send")
        expect(dialog.get_by_role("alert")).to_contain_text("ask for an ACL")

        page.keyboard.press("Escape")
        press(page, "Log out")
        expect(page.get_by_label("Password")).to_be_visible()


def test_beyond_loopback_the_logged_link_lets_a_visitor_in(page, capfd, own_cluster):
    broker, console = own_cluster.broker, Console(own_cluster.broker)
    broker.stop()
    broker.http_host = "0.0.0.0"
    capfd.readouterr()
    broker.start()
    (link,) = wait_until(lambda: re.findall(r"the console is at (\S+)", capfd.readouterr().out))
    assert link.startswith(f"{console.url}/#token=")
    assert console.post("topics", {})[0] == 401
    assert page.request.get(f"{console.url}/metrics").ok

    page.goto(f"{console.url}/#token=wrong")
    expect(page.get_by_role("alert")).to_contain_text("The token is wrong")
    page.goto(link)
    expect(page.get_by_text("Healthy.")).to_be_visible()
    assert "token" not in page.url
