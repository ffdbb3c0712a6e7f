"""One of the two brokers, behind a translation that hides its ids, its clock and its address."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from uuid import UUID

from differential import batches
from differential.connection import CLOSED, Connection
from differential.schema import NO_ID, Message

# Every name that a sequence makes up starts so, and goes on with its seed.
NAMES = "seed"

UNKNOWN_ID = UUID(int=99)
UNKNOWN_PRODUCER = 1 << 50

# What a broker makes up is replaced by an alias, numbered in order of appearance.
_ALIASES: dict[str, Callable[[int], object]] = {
    "topic": lambda number: UUID(int=1000 + number),
    "producer": lambda number: 1000 + number,
    "member": lambda number: f"member-{number}",
    "session": lambda number: 1000 + number,
    "directory": lambda number: f"/directory-{number}",
}
_ID_FIELDS = {
    "TopicId": "topic",
    **dict.fromkeys(["ProducerId", "V3AndBelowProducerId", "ProducerIdFilters"], "producer"),
    **dict.fromkeys(["MemberId", "Leader"], "member"),
    "SessionId": "session",
    **dict.fromkeys(["LogDir", "Path"], "directory"),
}
_NO_IDS: dict[str, object] = {"topic": NO_ID, "producer": -1, "member": "", "session": 0, "directory": ""}
_WORDING = {"ErrorMessage", "AcknowledgeErrorMessage", "BatchIndexErrorMessage", "Documentation"}


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def _order(item: object) -> str:
    """By what an item is about, so that the two sides' items line up even where their codes differ."""
    if isinstance(item, dict):
        return repr([value for name, value in item.items() if not name.startswith("Error")] + [item])
    return repr(item)


class Side:
    def __init__(self, address: str, sasl_port: int, prefix: str) -> None:
        self.address = address
        self.sasl_port = sasl_port
        self._prefix = prefix
        self._started = now_ms()
        self._aliases: dict[str, dict[object, object]] = {kind: {} for kind in _ALIASES}
        self._ids: dict[tuple[str, object], object] = {}
        self.connection = Connection(address)

    def ask(self, api: str, version: int, request: Message) -> Message:
        """Asks without translating."""
        self.connection.send(api, version, request)
        return self.receive()

    def receive(self) -> Message:
        if (answer := self.connection.receive()) is CLOSED:
            self.connection.close()
            self.connection = Connection(self.address)
        return answer

    def localise(self, value: Any, field: str = "") -> Any:
        """A request with this broker's ids in place of aliases."""
        if isinstance(value, dict):
            return {name: self.localise(each, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self.localise(each, field) for each in value]
        if isinstance(value, batches.Batch):
            return replace(value, producer_id=self.localise(value.producer_id, "ProducerId")).encode()
        return self._ids.get((_ID_FIELDS.get(field, ""), value), value)

    def normalise(self, value: Any, field: str = "") -> Any:
        """An answer without what two correct brokers may say differently."""
        if isinstance(value, dict):
            return {name: self.normalise(each, name) for name, each in value.items() if name not in _WORDING}
        # In these two, no client tells null from empty.
        if field == "AbortedTransactions" and value is None:
            return []
        if field == "Records":
            return [self.normalise(batch) for batch in batches.decode(value or b"")]
        if isinstance(value, list):
            own = [each for each in value if not self._is_foreign(each)]
            if field in ("Synonyms", "Contents"):
                return [self.normalise(each) for each in own]
            # Clients find items by name. The first sort makes both sides meet new ids in one order.
            return sorted((self.normalise(each, field) for each in sorted(own, key=_order)), key=_order)
        if field in _ID_FIELDS:
            return self._alias(_ID_FIELDS[field], value)
        if field.endswith(("Timestamp", "TimeMs")) and self._started <= value <= now_ms():
            return "now"
        if field == "Port" and (self.address.endswith(f":{value}") or value == self.sasl_port):
            return "own"
        return value

    def _alias(self, kind: str, value: object) -> object:
        if value in (None, _NO_IDS[kind], UNKNOWN_ID, UNKNOWN_PRODUCER) or str(value).startswith(self._prefix):
            return value
        aliases = self._aliases[kind]
        alias = aliases.setdefault(value, _ALIASES[kind](len(aliases)))
        self._ids[kind, alias] = value
        return alias

    def _is_foreign(self, item: object) -> bool:
        """Another seed's, or the topic in which only Kafka keeps the state of share groups."""
        texts = [each for each in item.values() if isinstance(each, str)] if isinstance(item, dict) else []
        others = (text for text in texts if not text.startswith(self._prefix))
        return any(text.startswith((NAMES, "__share_group_state")) for text in others)
