"""The records in JSON that is not one value a line: an array of any length, or a document that wraps them."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from anabranch.errors import InputError
from anabranch_connectors.config.reading import MAX_DOCUMENT_BYTES
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.formats.json_dialects import named_readings
from anabranch_connectors.formats.json_lines import JSON_LINES
from anabranch_connectors.formats.json_records import TOO_DEEP, JsonRecords
from anabranch_connectors.records.pieces import NOT_UTF8, Piece

WRAPPERS = ("data", "records", "rows", "items", "results", "values")
ITEM_START = re.compile(r'\{\s*"[^"]*"|\[')
BETWEEN_VALUES = re.compile(r"[\s,]*")
_JSON = re.compile(rb'\s*+(?:\{\s*+["}]|\[\s*+[{\[\]])')
_JSON_LINE = re.compile(rb'^(?:\{ *+"[^\r\n]*\}|\[ *+["\d-][^\r\n]*\]),?[ \t]*+[\r\n]', re.M)
_NESTED = re.compile(rb'":\s*+[\[{]')
_LONGEST_LIVE_RECORD = 1 << 12


def _read(content: Content) -> Iterable[Piece]:
    if _layout(content) == "lines":
        return JSON_LINES.read(content)
    return JsonRecords(content.columns).from_values(document_records(content.chunks))


def _layout(content: Content) -> str | None:
    """JSON Lines has a whole value on one of its first lines; the very first may be torn."""
    head, is_live = content.head.lstrip()[: 1 << 20], content.file is None
    is_json = _JSON.match(head) is not None
    line = _JSON_LINE.search(head, 0, max(1 << 16, head.find(b"\n") + 1))
    if line is None or (is_json and head.startswith(b"[")):
        return "document" if is_json else None
    alone = line.start() == 0 and not head[line.end() :].strip()
    may_wrap_records = (
        alone and _NESTED.search(line[0]) and not (is_live and line.end() < _LONGEST_LIVE_RECORD)
    )
    return "document" if may_wrap_records else "lines"


def document_records(chunks: Iterable[bytes]) -> Iterator[tuple[int, Any]]:
    """The items of a JSON array, one by one; or the records in JSON objects that span lines."""
    values = _values(chunks)
    in_array = next(values, None)
    if not in_array:
        head = [value for _, value in zip(range(2), values, strict=False)]
        values = iter(_unwrapped(head[0])) if len(head) == 1 else chain(head, values)
    return enumerate(values, 1)


def _values(chunks: Iterable[bytes]) -> Iterator[Any]:
    """First whether the input is an array, then its items or its top-level values."""
    texts, decode = codecs.iterdecode(chunks, "utf-8"), json.JSONDecoder().raw_decode
    text, at, lines = "", 0, 1
    in_array, closed, ended, is_fresh = None, False, False, False
    while True:
        at = BETWEEN_VALUES.match(text, at).end()  # type: ignore[union-attr]
        try:
            if at < len(text) and in_array is None:
                yield (in_array := text[at] == "[")
                at += in_array
                continue
            if in_array and text.startswith("[" if closed else "]", at):
                at, closed = at + 1, not closed
                continue
            if ended and at == len(text) and (closed or not in_array):
                return
            if in_array and is_fresh:
                items, at, is_fresh = *_whole_items(text, at), False
                yield from items
                continue
            value, end = decode(text, at)
            if ended or end < len(text) or isinstance(value, dict):
                yield value
                at = end
                continue
        except RecursionError:
            raise InputError(TOO_DEEP) from None
        except ValueError as error:
            where = getattr(error, "pos", at)
            # An error well before the end of what has been read is not for want of more.
            if ended or (text.find("\n", where) > 0 and where + 20 < len(text)):
                line = lines + text.count("\n", 0, where)
                raise InputError(
                    f"line {line:,} is not valid JSON ({getattr(error, 'msg', error)})."
                ) from None
        lines, text, at = lines + text.count("\n", 0, at), text[at:], 0
        if len(text) > MAX_DOCUMENT_BYTES:
            raise InputError(
                f"it holds one JSON value of over {MAX_DOCUMENT_BYTES >> 20} MiB, which is the limit. "
                "Write it as JSON Lines, or as an array of records."
            )
        # Doubling keeps the time linear where one value takes many chunks.
        is_fresh, wanted = True, min(2 * len(text), MAX_DOCUMENT_BYTES)
        while not ended and len(text) <= wanted:
            try:
                text += next(texts)
            except StopIteration:
                ended = True
            except UnicodeError:
                raise InputError(f"it {NOT_UTF8}") from None


def _whole_items(text: str, at: int) -> tuple[list[Any], int]:
    """At once, the items from `at` to the last that starts alike. If that is no item's start, none."""
    start = ITEM_START.match(text, at)
    end = text.rfind(start[0], at) if start else at
    try:
        return msgspec.json.decode(f"[{text[at:end].rstrip().removesuffix(',')}]"), end
    except (msgspec.DecodeError, RecursionError):
        return [], at


def _unwrapped(document: Any) -> Iterable[Any]:
    """The records of one object: a list under a key, or the layouts that pandas and R write."""
    if not isinstance(document, dict) or not document:
        return [document]
    for key, value in document.items():
        if isinstance(value, list) and len(document) > 1 and named_readings(value):
            return [document]
        wraps = key in WRAPPERS or len(document) == 1 or (isinstance(value, list) and len(value) >= 30)
        if wraps and isinstance(value, list) and value and isinstance(value[0], dict | list):
            names = document.get("columns")
            if isinstance(names, list) and all(
                isinstance(row, list) and len(row) == len(names) for row in value
            ):
                return (dict(zip(map(str, names), row, strict=True)) for row in value)
            return value
    columns = list(document.values())
    if all(isinstance(column, list) and len(column) == len(columns[0]) for column in columns):
        return (dict(zip(document, row, strict=True)) for row in zip(*columns, strict=True))
    if all(isinstance(column, dict) for column in columns):
        if all(key.isdecimal() for key in document) and len(document) > len(columns[0]):
            return columns
        if all(key[:1].isdecimal() for key in columns[0]):
            return ({name: column.get(row) for name, column in document.items()} for row in columns[0])
    return [document]


JSON = Format(
    read=_read,
    recognises=lambda content: content.hint not in ("jsonl", "csv") and _layout(content),
    media_types=("application/json",),
    suffixes=(".json", ".jsonl", ".ndjson"),
    split=JSON_LINES.split,
    messages=JSON_LINES.messages,
)
