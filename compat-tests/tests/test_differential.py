"""Kafka and Klamm answer the same random requests alike, but for the differences that the docs list."""

import re
from collections import Counter
from contextlib import ExitStack, closing

import pytest

from differential import allowed, sequence
from harness import ROOT
from harness.brokers import Kafka, Klamm, claim_ports


def test_the_answers_are_kafkas(pytestconfig, tmp_path):
    if pytestconfig.option.kafka or pytestconfig.option.brokers:
        pytest.skip("starts both brokers itself")
    first, last = pytestconfig.option.seeds
    outcomes = Counter()
    with ExitStack() as owned:
        ends = []
        for broker_type, settings in ((Kafka, sequence.KAFKA_SETTINGS), (Klamm, sequence.KLAMM_SETTINGS)):
            broker = owned.enter_context(closing(broker_type(tmp_path / broker_type.__name__, {})))
            port = owned.enter_context(claim_ports()).getsockname()[1]
            broker.settings = settings | {"listeners": broker.listeners_and({"SASL_PLAINTEXT": port})}
            broker.start()
            ends.append((broker.address, port))
        for seed in range(first, last + 1):
            print(f"seed {seed}")
            outcomes += sequence.run(*ends, seed)

    apis, versions = {api for api, _, _ in outcomes}, {(api, version) for api, version, _ in outcomes}
    assert {api for api, _, code in outcomes if code == 0} >= apis - sequence.ALWAYS_REFUSED
    codes = {(api, code) for api, _, code in outcomes if code}
    denied = {api for api, code in codes if code in (29, 30, 31, 53)}
    assert len(denied) > 0.8 * len(apis), f"never denied: {apis - denied}"
    print(f"{len(apis)} APIs in {len(versions)} versions gave {len(codes)} pairs of API and error code")


def test_the_allowed_differences_are_those_in_the_docs():
    def subjects(text):
        return set(re.findall(r"(?m)^\| (.+?) \|", text)) - {"Subject", "---"}

    pages = [
        (ROOT.parent / "docs" / f"{name}.md").read_text()
        for name in ("compatibility", "groups", "queues", "transactions")
    ]
    cited = {subject for subject, _, _ in allowed.RULES} | set(allowed.NOT_SENT)
    assert cited <= subjects("".join(pages))
    assert subjects(pages[0].partition("## Smaller differences")[2].partition("\n## ")[0]) <= cited
