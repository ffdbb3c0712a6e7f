"""The web console: through a headless Chromium, or by the calls that its pages make."""

import json
import os
import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from typing import Any

from playwright.sync_api import Browser, sync_playwright

from harness.brokers import HOST, Broker
from harness.waiting import DEADLINE_SECONDS

# Without these it calls its maker's servers.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one that CHROMIUM names, or else the system's."""
    path = shutil.which(os.environ.get("CHROMIUM", "chromium"))
    assert path, "chromium is not on the PATH; install it, or name a browser in CHROMIUM"
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=path, args=FLAGS)) as browser,
    ):
        yield browser


class Console:
    """One visitor's calls to one node."""

    def __init__(self, broker: Broker) -> None:
        self.port = broker.port + 1
        self.url = f"http://{HOST}:{self.port}"
        self.headers = {"Content-Type": "application/json"}

    def post(self, operation: str, request: object, headers: dict[str, str] | None = None) -> tuple[int, str]:
        with closing(HTTPConnection(HOST, self.port, timeout=DEADLINE_SECONDS)) as http:
            http.request("POST", f"/api/{operation}", json.dumps(request), self.headers | (headers or {}))
            response = http.getresponse()
            return response.status, response.read().decode()

    def call(self, operation: str, **request: object) -> Any:
        status, text = self.post(operation, request)
        assert status == 200, text
        return json.loads(text)

    def log_in(self, user: str, secret: str) -> "Console":
        self.headers["Klamm-Session"] = self.call("log-in", user=user, secret=secret)
        return self

    def find(self, topic: str, scope: object, **filters: object) -> list[Any]:
        """Goes on to the end of the search."""
        records = []
        while scope:
            finds = self.call("records", topic=topic, scope=scope, **filters)
            assert len(finds["records"]) <= 50
            records += finds["records"]
            scope = finds["rest"]
        return records
