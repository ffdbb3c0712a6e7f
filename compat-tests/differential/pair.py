"""The two brokers as one: a request goes to both, and comes back with the answer that they agree on."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from random import Random
from typing import Any

from differential import allowed, outsiders, settle
from differential.connection import CLOSED, Connection
from differential.schema import Message, layout
from differential.side import Side, now_ms
from harness.waiting import wait_until

SILENT: Message = {"Connection": "open"}


class Difference(AssertionError):
    """The brokers disagree. Their states may have parted, so the sequence ends."""


@dataclass
class Pending:
    """A request that may have to wait for another, on connections of its own."""

    api: str
    version: int
    request: Message
    connections: list[Connection]


class Pair:
    def __init__(self, sides: list[Side], seed: int) -> None:
        self.sides = sides
        self._random = Random(seed)
        self._outsiders: dict[str, list[Connection]] = {}
        self.history: list[str] = []
        self._connections: list[Connection] = []
        self._exchanges: list[allowed.Exchange] = []
        self.outcomes: Counter[tuple[str, int, int]] = Counter()
        """How many answers in each version of each API had each error code."""
        for side in self.sides:
            settle.warm_up(side)

    def call_as_outsider(self, api: str, version: int, request: Message) -> None:
        request = layout(f"{api}Request", version).complete(request)
        if not (users := outsiders.who_may_try(api, request)):
            return
        user = self._random.choice(users)
        self.history.append(f"{api} v{version} as {user} {request}")
        connections = self._outsiders.pop(user, None) or [outsiders.log_in(side.sasl_port, user) for side in self.sides]
        self._connections += [each for each in connections if each not in self._connections]
        for side, connection in zip(self.sides, connections, strict=True):
            connection.send(api, version, side.localise(request))
        if self._compare(api, version, request, [connection.receive() for connection in connections]) != CLOSED:
            self._outsiders[user] = connections
        # It has changed nothing, so no rule must look back on it.
        self._exchanges.pop()

    def call(self, api: str, version: int, request: Message) -> Message:
        request = layout(f"{api}Request", version).complete(request)
        self.history.append(f"{api} v{version} {request}")
        answers = []
        for side in self.sides:
            side.connection.send(api, version, side.localise(request))
        for side in self.sides:
            if request.get("Acks") == 0:
                # Only the next request shows whether the connection was closed.
                answers.append(CLOSED if side.ask("ApiVersions", 0, {}) is CLOSED else SILENT)
                continue
            answers.append(settle.outlast_markers(side, api, version, side.localise(request), side.receive()))
            settle.settle(side, api, answers[-1])
        return self._compare(api, version, request, answers)

    def start(self, api: str, version: int, request: Message) -> Pending:
        request = layout(f"{api}Request", version).complete(request)
        connections = [Connection(side.address) for side in self.sides]
        for side, connection in zip(self.sides, connections, strict=True):
            connection.send(api, version, side.localise(request))
        self._connections += connections
        self.history.append(f"{api} v{version} starts: {request}")
        return Pending(api, version, request, connections)

    def finish(self, pending: Pending) -> Message:
        answers = [connection.receive() for connection in pending.connections]
        for connection in pending.connections:
            connection.close()
        return self._compare(pending.api, pending.version, pending.request, answers)

    def close(self) -> None:
        for connection in self._connections + [side.connection for side in self.sides]:
            connection.close()

    def _compare(self, api: str, version: int, request: Message, answers: list[Message]) -> Message:
        # No two requests share a millisecond, or the latest record could be another on each side.
        answered = now_ms()
        kafka, klamm = (side.normalise(answer) for side, answer in zip(self.sides, answers, strict=True))
        self.history.append(f"  Kafka's answer to {api}: {kafka!s:.1500}")
        exchange = allowed.Exchange(api, version, request, kafka, klamm, self._exchanges)
        allowed.reconcile(exchange)
        self._exchanges.append(exchange)
        if kafka != klamm:
            raise Difference("\n".join([f"{api} v{version} {request}", *_differences(api, kafka, klamm)]))
        self.outcomes.update((api, version, code) for code in set(settle.error_codes(kafka)) or [0])
        wait_until(now_ms, lambda now: now > answered, settle.POLL_SECONDS)
        agreed: Message = kafka
        return agreed


def _differences(path: str, kafka: Any, klamm: Any) -> Iterator[str]:
    if isinstance(kafka, dict) and isinstance(klamm, dict) and kafka.keys() == klamm.keys():
        for name in kafka:
            yield from _differences(f"{path}.{name}", kafka[name], klamm[name])
    elif isinstance(kafka, list) and isinstance(klamm, list):
        unmatched = [each for each in kafka if each not in klamm], [each for each in klamm if each not in kafka]
        for one, other in zip_longest(*(unmatched if any(unmatched) else (kafka, klamm)), fillvalue="nothing"):
            yield from _differences(f"{path}[]", one, other)
    elif kafka != klamm:
        yield f"{path}: Kafka has {kafka!r:.500}, Klamm {klamm!r:.500}"
