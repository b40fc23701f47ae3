"""JSON Lines: one record on each line. A topic's message may also hold an array of them."""

import json
import re
from collections.abc import Sequence

import msgspec

from anabranch.errors import InputError
from anabranch_connectors.formats.contract import Format, filled_lines
from anabranch_connectors.formats.json_records import JsonRecords

_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")
_TELEGRAF_BATCH = re.compile(rb'\{\s*"metrics":\s*(\[\s*\{\s*"fields".*\])\s*\}', re.S)
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_value = msgspec.json.Decoder(msgspec.Raw).decode


def _split(value: bytes) -> Sequence[bytes]:
    """An object, an array of records, an array of numbers that is one record, or JSON Lines."""
    if value[:1] == b"\0" and value[5:6] == b"{":  # JSON Schema's id, which the values do not need
        value = value[5:]
    if batch := _TELEGRAF_BATCH.fullmatch(value):
        value = batch[1]
    if not (value := value.strip()).startswith((b"{", b"[")):
        framed = value.startswith(b"\0")
        hint = " It starts as a schema registry's messages do: pass --schema-registry." if framed else ""
        raise InputError(f"it is not a JSON object or array.{hint}")
    try:
        if value.startswith(b"{"):
            records = [bytes(_value(value))] if b"\n" in value or b"\r" in value else [value]
        else:
            records = [bytes(item) for item in _items(value)]
    except (msgspec.DecodeError, RecursionError):
        records = _lenient_records(value)
    if records and not any(record.startswith((b"{", b"[")) for record in records):
        records = [value]
    return [record.translate(_ONE_LINE) for record in records]


def _lenient_records(value: bytes) -> list[bytes]:
    """For NaN, which Python writes and msgspec refuses, and for several records on lines of their own."""
    try:
        parsed = json.loads(value)
        return [json.dumps(each).encode() for each in (parsed if isinstance(parsed, list) else [parsed])]
    except (ValueError, RecursionError):
        lines = filled_lines(value)
        return lines if all(line.lstrip().startswith(b"{") for line in lines) else [value]


JSON_LINES = Format(
    read=lambda content: JsonRecords(content.columns).from_lines(content.blocks()),
    media_types=tuple(
        f"application/{name}" for name in ("x-ndjson", "ndjson", "jsonl", "jsonlines", "x-jsonlines")
    ),
    variant_of="json",
    split=_split,
    messages=lambda columns, source: JsonRecords(columns).from_messages,
)
