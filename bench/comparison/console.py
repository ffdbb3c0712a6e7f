"""Times each page of the console on brokers of its own, and fails if a median is a second or more.

A time runs until a headless Chromium shows the page with all its data: from a fresh load, which fetches the console's
files too, and from a click within the console.
"""

import argparse
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from confluent_kafka import ConsumerGroupTopicPartitions, Producer, TopicPartition
from confluent_kafka.admin import NewTopic
from playwright.sync_api import Page

from harness.admin import Admin, only
from harness.console import chromium

from . import ComparisonError
from .brokers import PATIENCE_SECONDS, ROOT, Broker, Kind

TARGET_MILLIS = 1000
TOPICS_AT_ONCE = 500
BUSY_PARTITIONS, BUSY_RECORDS = 12, 100_000

UNTIL_LOADED = """() => new Promise((resolve) => {
  const check = () => {
    const failure = document.querySelector(".notice.bad");
    if (failure || (document.querySelector("h1") && !document.querySelector("[aria-busy]"))) {
      requestAnimationFrame(() => resolve([performance.now(), failure?.textContent]));
    }
  };
  new MutationObserver(check).observe(document, { subtree: true, childList: true, attributes: true });
  check();
})"""


def populate(address: str, topics: int, groups: int) -> None:
    """Each topic has a record and a group that has yet to read it. A further one, `busy`, has many."""
    admin = Admin(address)
    names = [f"topic-{number}" for number in range(topics)]
    for first in range(0, topics, TOPICS_AT_ONCE):
        new = [NewTopic(name, 1) for name in names[first : first + TOPICS_AT_ONCE]]
        for created in admin.client.create_topics(new, request_timeout=PATIENCE_SECONDS).values():
            created.result()
    admin.create_topic("busy", BUSY_PARTITIONS, {})

    settings: dict[str, str | int] = {"bootstrap.servers": address, "queue.buffering.max.messages": 0}
    producer = Producer(settings)
    for name in names:
        producer.produce(name, b"record")
    for number in range(BUSY_RECORDS):
        producer.produce("busy", f'{{"number":{number},"padding":"{"x" * 80}"}}'.encode(), f"key-{number}".encode())
    if producer.flush(PATIENCE_SECONDS):
        raise ComparisonError("the broker did not take all records")

    admin.commit("group-0", "busy", 0, 0)
    for number in range(groups):
        offsets = [TopicPartition(name, 0, 0) for name in names[number::groups]]
        only(admin.client.alter_consumer_group_offsets([ConsumerGroupTopicPartitions(f"group-{number}", offsets)]))


def pages(topics: int) -> dict[str, str]:
    return {
        "Overview": "overview",
        "Topics": "topics",
        "Topics, the last page": f"topics?page={topics}",
        "Topics, a search": "topics?search=99",
        "A topic's newest records": "topic/busy",
        f"A key among {BUSY_RECORDS:,} records": "topic/busy?key=key-7",
        "A topic's partitions": "topic/busy/partitions",
        "A topic's settings": "topic/busy/settings",
        "Groups": "groups",
        "Groups, a search": "groups?search=9",
        "A group": "group/group-0",
        "A group's settings": "group/group-0/settings",
        "Policies": "policies",
        "Quotas": "quotas",
    }


def load_millis(page: Page, root: str, path: str) -> tuple[float, float]:
    """For a fresh load, and for a click."""

    def loaded() -> float:
        millis, failure = page.evaluate(UNTIL_LOADED)
        if failure:
            raise ComparisonError(f"the page {path} says: {failure}")
        return float(millis)

    page.goto("about:blank")
    page.goto(f"{root}/#/{path}", wait_until="commit")
    fresh = loaded()
    page.goto(f"{root}/#/nowhere")
    page.wait_for_selector("h1", state="detached")
    clicked = page.evaluate("(path) => ((location.hash = `#/${path}`), performance.now())", path)
    return fresh, loaded() - clicked


def measure(args: argparse.Namespace, size: int) -> bool:
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Broker(Kind.KLAMM, size, args.klamm, Path(scratch, "data"), Path(scratch, "log"), [])) as broker,
    ):
        broker.wait_for_metadata()
        populate(broker.address, args.topics, args.groups)
        print(f"{size} node(s), {args.topics:,} topics, {args.groups:,} groups, {args.runs} runs")
        print(f"{'':36}{'Fresh':>11}{'Slowest':>11}{'Click':>11}")
        all_hold = True
        with chromium() as browser:
            page = browser.new_page()
            for name, path in pages(args.topics).items():
                root = f"http://127.0.0.1:{broker.port + 1}"
                fresh, clicks = zip(*(load_millis(page, root, path) for _ in range(args.runs)), strict=True)
                holds = statistics.median(fresh) < TARGET_MILLIS
                all_hold &= holds
                figures = (statistics.median(fresh), max(fresh), statistics.median(clicks))
                row = "".join(f"{millis:8.0f} ms" for millis in figures)
                print(f"{'ok  ' if holds else 'MISS'}  {name:<30}{row}", flush=True)
        return all_hold


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/console", description=__doc__)
    parser.add_argument("--klamm", type=Path, default=ROOT / "target/release/klamm")
    parser.add_argument("--nodes", type=int, nargs="+", default=[1, 3], help="sizes of cluster (default: 1 3)")
    parser.add_argument("--topics", type=int, default=10_000, help="(default: %(default)s)")
    parser.add_argument("--groups", type=int, default=1000, help="at most one for each topic (default: %(default)s)")
    parser.add_argument("--runs", type=int, default=5, help="loads of each page (default: %(default)s)")
    args = parser.parse_args()
    if not 0 < args.groups <= args.topics or args.runs < 1:
        parser.error("give at least one run, and from one group to as many as topics")
    outcomes = [measure(args, size) for size in args.nodes]
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
