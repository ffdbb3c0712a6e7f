"""Work that goes on while a test disturbs the cluster."""

import itertools
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

from harness.waiting import wait_until

PAUSE_SECONDS = 0.05


@contextmanager
def repeating(*rounds: Callable[[int], object]) -> Iterator[Callable[[], None]]:
    """Calls each of `rounds` again and again, on a thread of its own, with the number of the round. Yields a wait
    for a whole further round of each, and waits so at the start and at the end. A round that fails fails the test."""
    done, ended = threading.Event(), [0] * len(rounds)

    def repeat(index: int) -> None:
        for number in itertools.takewhile(lambda _: not done.wait(PAUSE_SECONDS), itertools.count()):
            rounds[index](number)
            ended[index] += 1

    def has_ended(index: int, count: int) -> bool:
        if jobs[index].done():
            jobs[index].result()
        return ended[index] >= count

    def flows() -> None:
        # The first round to end may have been acknowledged earlier.
        for index, count in enumerate(ended.copy()):
            wait_until(partial(has_ended, index, count + 2))

    with ThreadPoolExecutor(len(rounds)) as pool:
        jobs = [pool.submit(repeat, index) for index in range(len(rounds))]
        try:
            flows()
            yield flows
            flows()
        finally:
            done.set()
    for job in jobs:
        job.result()
