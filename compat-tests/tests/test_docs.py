"""The manual's links, its table of APIs, its commands as written, and claims that no other test reaches."""

import os
import pty
import re
import socket
import subprocess
from contextlib import closing, contextmanager, suppress

import pytest

from harness import ROOT
from harness.brokers import HOST, Klamm
from harness.nodes import klamm
from harness.waiting import DEADLINE_SECONDS

REPOSITORY = ROOT.parent
DOCS = REPOSITORY / "docs"
CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


@pytest.fixture
def broker(pytestconfig, tmp_path):
    """Not yet started, so that a test can give it settings."""
    if pytestconfig.option.brokers or pytestconfig.option.kafka:
        pytest.skip("is about Klamm's own commands and settings")
    with closing(Klamm(tmp_path, {})) as broker:
        yield broker


def prose(page):
    return CODE_BLOCK.sub("", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_has_a_target_and_the_readme_links_every_page():
    readme = REPOSITORY / "README.md"
    links = [
        (page, (page.parent / path).resolve() if path else page, anchor)
        for page in [readme, ROOT / "README.md", *DOCS.glob("*.md")]
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    ]
    broken = [
        (page.name, target.name, anchor)
        for page, target, anchor in links
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []
    assert {target for page, target, _ in links if page == readme} >= set(DOCS.glob("*.md"))


def test_the_table_of_apis_has_those_that_are_served():
    table = (DOCS / "compatibility.md").read_text().partition("## APIs\n\n")[2].partition("\n\n")[0]
    listed = {(api, first, last or first) for api, first, last in re.findall(r"(\w+) (\d+)-?(\d*)", table)}
    served = re.findall(r"(?m)^ +(\w+) (\d+)\.\.=(\d+),", (REPOSITORY / "src/protocol/apis.rs").read_text())
    assert served
    assert listed == set(served)


@pytest.mark.parametrize(
    ("page", "printed"),
    [
        ("cli.md", ["alice\tpaid\n", "Deleted topic refunds.", "Wrote 2 records to orders-new."]),
        ("queues.md", ["Created topic dlq.jobs."]),
        ("quotas.md", ["14000/s", "6000/s"]),
    ],
)
def test_a_pages_commands_run_in_their_order(broker, page, printed):
    broker.start()
    script = "".join(code for language, code in CODE_BLOCK.findall((DOCS / page).read_text()) if language == "sh")
    output = subprocess.check_output(
        ["bash", "-euo", "pipefail", "-c", f'klamm() {{ "$KLAMM" "$@"; }}\n{script}'],
        env=os.environ | {"KLAMM_BROKERS": broker.address},
        stderr=subprocess.STDOUT,
        text=True,
        timeout=DEADLINE_SECONDS,
    )
    assert [text for text in printed if text not in output] == [], output


@contextmanager
def terminal():
    near, far = pty.openpty()
    with open(near, "r+b", buffering=0) as screen, open(far, "r+b", buffering=0) as device:
        yield screen, device


def at_a_terminal(*args, typed=b""):
    """The exit status of a command, and what it showed."""
    with terminal() as (screen, device):
        screen.write(typed)
        command = [os.environ["KLAMM"], *args]
        done = subprocess.run(command, stdin=device, stdout=device, stderr=device, timeout=DEADLINE_SECONDS)
        device.close()
        shown = b""
        # Linux ends a terminal's output with an error.
        with suppress(OSError):
            while piece := screen.read(4096):
                shown += piece
        return done.returncode, shown


def test_a_destructive_command_asks_at_a_terminal_and_only_yes_agrees(broker):
    broker.start()
    klamm("-b", broker.address, "topic", "create", "orders")
    for answer, status, left in [(b"\n", 1, "orders\n"), (b"n\n", 1, "orders\n"), (b"y\n", 0, "")]:
        outcome, shown = at_a_terminal("-b", broker.address, "topic", "delete", "orders", typed=answer)
        assert b"Go ahead? [y/N]" in shown
        assert (outcome, klamm("-b", broker.address, "topic", "list", "--names").stdout) == (status, left), answer


def test_a_pipe_gets_a_records_bytes_and_a_terminal_their_spelling(broker):
    broker.start()
    line = b"a\x1b[2Jb\xff\n"
    command = [os.environ["KLAMM"], "-b", broker.address]
    subprocess.run([*command, "produce", "t"], input=line, check=True, timeout=DEADLINE_SECONDS)
    assert subprocess.check_output([*command, "consume", "t", "--until-end"], timeout=DEADLINE_SECONDS) == line
    assert at_a_terminal(*command[1:], "consume", "t", "--until-end") == (0, b"a\\u{1b}[2Jb\\xff\r\n")


def test_a_dead_letter_topic_needs_the_prefix(broker):
    broker.start()
    setting = "errors.deadletterqueue.topic.name=failed"
    assert '"dlq."' in klamm("-b", broker.address, "group", "config", "workers", "--set", setting, status=1).stderr


def test_an_idle_connection_is_closed(broker):
    broker.settings = {"connections.max.idle.ms": 100}
    broker.start()
    with socket.create_connection((HOST, broker.port), timeout=DEADLINE_SECONDS) as connection:
        assert connection.recv(1) == b""


def test_a_stored_admin_password_can_be_undone_or_got_around(broker):
    def run(user, password, *args, typed=""):
        login = {"KLAMM_BROKERS": broker.address, "KLAMM_USERNAME": user, "KLAMM_PASSWORD": password}
        command = [os.environ["KLAMM"], "user", *args]
        done = subprocess.run(command, env=os.environ | login, input=typed, text=True, timeout=DEADLINE_SECONDS)
        return done.returncode

    broker.listeners = f"SASL_PLAINTEXT://{broker.address}"
    broker.settings = {"klamm.admin.password": "first"}
    broker.start()
    assert run("admin", "first", "set", "admin", typed="second") == 0
    assert run("admin", "first", "list") == 1
    assert run("admin", "second", "delete", "admin", "--yes") == 0
    assert run("admin", "first", "set", "admin", typed="forgotten") == 0

    broker.stop()
    broker.settings |= {"klamm.admin.user": "rescuer"}
    broker.start()
    assert run("rescuer", "first", "delete", "admin", "--yes") == 0
