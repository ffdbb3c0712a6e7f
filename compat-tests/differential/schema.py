"""Kafka's messages as dictionaries, encoded by the schemas in Kafka's own client jar."""

import json
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import Any
from uuid import UUID
from zipfile import ZipFile

from harness import ROOT

Message = dict[str, Any]

NO_ID = UUID(int=0)
_NUMBERS = {"bool": "?", "int8": "b", "int16": "h", "uint16": "H", "int32": "i", "int64": "q", "float64": "d"}
_EMPTY = {"string": "", "bytes": b"", "records": None, "uuid": NO_ID}


@cache
def _schemas() -> dict[str, Message]:
    with ZipFile(next((ROOT / ".cache/jars").glob("kafka-clients-*.jar"))) as jar:
        texts = [jar.read(name).decode() for name in jar.namelist() if re.match(r"common/message/.*json", name)]
    schemas = (json.loads(re.sub(r"(?m)^\s*//.*", "", text)) for text in texts)
    return {schema["name"]: schema for schema in schemas}


def api_name(key: int) -> str:
    (name,) = (name for name, each in _schemas().items() if each.get("apiKey") == key and each["type"] == "request")
    return name.removesuffix("Request")


def api_key(name: str) -> int:
    return int(_schemas()[f"{name}Request"]["apiKey"])


def _within(versions: str, version: int) -> bool:
    if versions == "none":
        return False
    first, _, last = versions.replace("+", "-32767").partition("-")
    return int(first) <= version <= int(last or first)


def _write_varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _write_varint(value >> 7)


def _read_varint(data: BytesIO) -> int:
    (byte,) = data.read(1)
    return byte if byte < 0x80 else byte & 0x7F | _read_varint(data) << 7


def _read_number(form: str, data: BytesIO) -> Any:
    return struct.unpack(f">{form}", data.read(struct.calcsize(f">{form}")))[0]


@dataclass
class Field:
    """A field as one version has it."""

    name: str
    kind: str
    default: Any
    nullable: bool
    flexible: bool
    tag: int | None
    item: "Field | None"
    fields: list["Field"]
    names: set[str]
    """Those of its fields in any version."""

    def write(self, value: Any) -> bytes:
        if self.kind in _NUMBERS:
            return struct.pack(f">{_NUMBERS[self.kind]}", value)
        if self.kind == "uuid":
            return bytes(value.bytes)
        if self.kind == "struct":
            presence = b"\x01" if self.nullable else b""
            return b"\xff" if value is None else presence + self._write_fields(value)
        if value is None:
            return self._write_length(-1)
        if self.item:
            return self._write_length(len(value)) + b"".join(map(self.item.write, value))
        data: bytes = value.encode() if self.kind == "string" else value
        return self._write_length(len(data)) + data

    def read(self, data: BytesIO) -> Any:
        if self.kind in _NUMBERS:
            return _read_number(_NUMBERS[self.kind], data)
        if self.kind == "uuid":
            return UUID(bytes=data.read(16))
        if self.kind == "struct":
            return None if self.nullable and _read_number("b", data) < 0 else self._read_fields(data)
        length = _read_varint(data) - 1 if self.flexible else _read_number(self._length_form, data)
        if length < 0:
            assert self.nullable, f"{self.name} may not be null"
            return None
        if self.item:
            return [self.item.read(data) for _ in range(length)]
        return data.read(length).decode() if self.kind == "string" else data.read(length)

    def complete(self, value: Any) -> Any:
        """What a broker reads when it is sent `value`: only this version's fields, and each of them."""
        if value is None or not (self.item or self.kind == "struct"):
            return value
        if self.item:
            return [self.item.complete(each) for each in value]
        assert self.names >= value.keys(), f"{self.name} has no {value.keys() - self.names}"
        return {field.name: field.complete(value.get(field.name, field.default)) for field in self.fields}

    @property
    def _length_form(self) -> str:
        return "h" if self.kind == "string" else "i"

    def _write_length(self, length: int) -> bytes:
        return _write_varint(length + 1) if self.flexible else struct.pack(f">{self._length_form}", length)

    def _write_fields(self, value: Message) -> bytes:
        parts = [field.write(value[field.name]) for field in self.fields if field.tag is None]
        if self.flexible:
            tagged = {
                field.tag: field.write(value[field.name])
                for field in self.fields
                if field.tag is not None and value[field.name] != field.complete(field.default)
            }
            parts.append(_write_varint(len(tagged)))
            parts += [_write_varint(tag) + _write_varint(len(data)) + data for tag, data in sorted(tagged.items())]
        return b"".join(parts)

    def _read_fields(self, data: BytesIO) -> Message:
        value = {f.name: f.read(data) if f.tag is None else f.complete(f.default) for f in self.fields}
        for _ in range(_read_varint(data) if self.flexible else 0):
            tag, _ = _read_varint(data), _read_varint(data)
            (field,) = (field for field in self.fields if field.tag == tag)
            value[field.name] = field.read(data)
        return value


def _default(spec: Message, kind: str) -> Any:
    given = str(spec.get("default", ""))
    if given == "null":
        return None
    if kind == "bool":
        return given.lower() == "true"
    if kind in _NUMBERS:
        return int(given or "0", 0)
    return given or {**_EMPTY, "list": [], "struct": {}}[kind]


def _field(spec: Message, version: int, flexible: bool, common: Mapping[str, list[Message]]) -> Field:
    item = None
    members: list[Message] = []
    if (kind := spec["type"]).startswith("[]"):
        item_spec = {"name": spec["name"], "type": kind[2:], "fields": spec.get("fields")}
        kind, item = "list", _field(item_spec, version, flexible, common)
    elif kind not in _NUMBERS and kind not in _EMPTY:
        kind, members = "struct", spec.get("fields") or common.get(kind, [])
    return Field(
        name=spec["name"],
        kind=kind,
        default=_default(spec, kind),
        nullable=_within(spec.get("nullableVersions", "none"), version),
        flexible=flexible and _within(spec.get("flexibleVersions", "0+"), version),
        tag=spec.get("tag"),
        item=item,
        fields=[_field(each, version, flexible, common) for each in members if _within(each["versions"], version)],
        names={each["name"] for each in members},
    )


@cache
def layout(name: str, version: int) -> Field:
    """A whole message, such as `FetchRequest`."""
    schema = _schemas()[name]
    common = {each["name"]: each["fields"] for each in schema.get("commonStructs", [])}
    return _field(schema, version, _within(schema["flexibleVersions"], version), common)


def encode(name: str, version: int, message: Message) -> bytes:
    whole = layout(name, version)
    return whole.write(whole.complete(message))


def write_request(api: str, version: int, client_id: str, request: Message) -> bytes:
    """With its length and its header."""
    header = {"RequestApiKey": api_key(api), "RequestApiVersion": version, "ClientId": client_id}
    header_version = 2 if layout(f"{api}Request", version).flexible else 1
    frame = encode("RequestHeader", header_version, header) + encode(f"{api}Request", version, request)
    return len(frame).to_bytes(4) + frame


def read_response(api: str, version: int, frame: BytesIO) -> Message:
    """From what follows the length."""
    body = layout(f"{api}Response", version)
    layout("ResponseHeader", int(body.flexible and api != "ApiVersions")).read(frame)
    answer: Message = body.read(frame)
    assert not frame.read(), f"bytes follow the answer to {api} v{version}"
    return answer
