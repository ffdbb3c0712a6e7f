"""Waiting for a condition, up to a deadline."""

import time
from collections.abc import Callable
from typing import TypeVar

# Only a failing test waits this long, so it can be far more than a loaded machine needs.
DEADLINE_SECONDS = 90
POLL_SECONDS = 0.02

T = TypeVar("T")


def wait_until(probe: Callable[[], T], accept: Callable[[T], object] = bool, poll_seconds: float = POLL_SECONDS) -> T:
    """Returns the first value of `probe` that `accept` takes."""
    __tracebackhide__ = True
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not accept(value := probe()):
        if time.monotonic() > deadline:
            raise AssertionError(f"after {DEADLINE_SECONDS} s the value is still {value!r:.2000}")
        time.sleep(poll_seconds)
    return value


def wait_for(probe: Callable[[], T], expected: T, poll_seconds: float = POLL_SECONDS) -> None:
    __tracebackhide__ = True
    wait_until(probe, lambda value: value == expected, poll_seconds)
