"""Turns a topic's messages into batches. The parsing itself is that of files and request bodies."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, groupby
from typing import NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch import InputError
from anabranch_connectors.batches import PLACES_PER_MESSAGE, Batch, Rejected, Roles
from anabranch_connectors.config.reading import Format
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.ingest.streams import read_bytes
from anabranch_connectors.records.cells import to_batch
from anabranch_connectors.records.columns import Columns

_NAME = "the message"
_EXCERPT = 500
_SHAPE_BATCHES = 100
"""The keys are learnt afresh so often, or one stray message's would slow all later ones."""
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")
_TOMBSTONE = "it is a tombstone: a message with no value."
_NO_RECORD = "it holds no record."
_TOO_MANY = f"it holds more than the limit of {PLACES_PER_MESSAGE:,} records in one message."
_items = msgspec.json.Decoder(list[msgspec.Raw]).decode
_value = msgspec.json.Decoder(msgspec.Raw).decode


class Decoded(NamedTuple):
    """`messages` has, for each position of the batches, the index of the message that it came from.

    The batches' positions run on from 0. Every message takes one position or more.
    """

    batches: list[Batch]
    messages: NDArray[np.int64]


class Unreadable(NamedTuple):
    cause: str
    data: bytes = b""


class MessageDecoder:
    """Never raises for a bad message: it is set aside. `columns` holds what the good ones have taught."""

    def __init__(self, source: TopicSource, columns: Columns) -> None:
        self.format = source.format
        self._options = options = columns.options
        # The stream's own format and header describe its files and request bodies.
        named_by_format = self.format == "csv" and options.format == "kdd99"
        columns = replace(
            columns, options=replace(options, format="kdd99" if named_by_format else None, header=False)
        )
        if self.format == "csv":
            columns.header = source.columns or columns.header
            columns.separator = options.separator or columns.separator or ","
        self.columns, self._json = columns, JsonRecords(columns)
        self._decoded = 0

    def learnt(self) -> bytes:
        """The columns, as the stream stores them."""
        return msgspec.json.encode(replace(self.columns, options=self._options))

    def decode(self, values: Sequence[bytes | None]) -> Decoded:
        if self.format == "arrow":
            parts = [self._arrow(value) for value in values]
            counts = [batches[-1].stop for batches in parts]
            return Decoded(_joined(_chained(parts)), np.repeat(np.arange(len(values)), counts))
        self._decoded += 1
        if self._decoded % _SHAPE_BATCHES == 0:
            self._json = JsonRecords(self.columns)
        if self.format == "json" and (batch := self._objects(values)):
            return Decoded([batch], np.arange(len(values)))
        split = [self._lines(value) for value in values]
        lines = list(chain.from_iterable(split))
        counts = list(map(len, split))
        if self.format == "json" and len(lines) > len(values) and (batch := self._objects(lines)):
            return Decoded([batch], np.repeat(np.arange(len(values)), counts))
        return Decoded(_joined(self._parse_around(lines)), np.repeat(np.arange(len(values)), counts))

    def _objects(self, values: Sequence[object]) -> Batch | None:
        """The usual case, with no loop in Python: each value is one object."""
        with suppress(InputError), self._undone_on_error():
            if piece := self._json.from_messages(values):
                return to_batch(piece, self.columns, 0, _NAME)
        return None

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        before = msgspec.msgpack.encode(self.columns)
        try:
            yield
        except InputError:
            self.columns = msgspec.msgpack.decode(before, type=Columns)
            self._json = JsonRecords(self.columns)
            raise

    def _lines(self, value: bytes | None) -> Sequence[bytes | Unreadable]:
        """One line for each record of the message."""
        if value is None:
            return [Unreadable(_TOMBSTONE)]
        value = value.removeprefix(b"\xef\xbb\xbf").strip(b" \r\n" if self.format == "csv" else None)
        if not value:
            return [Unreadable("it is empty.")]
        lines: Sequence[bytes | Unreadable]
        lines = _json_lines(value) if self.format == "json" else _filled_lines(value)
        if len(lines) > PLACES_PER_MESSAGE:
            return [Unreadable(_TOO_MANY)]
        return lines or [Unreadable(_NO_RECORD, value)]

    def _parse_around(self, lines: list[bytes | Unreadable]) -> list[Batch]:
        """Parses the readable lines together, and gives the others their places among them."""
        places = [place for place, line in enumerate(lines) if isinstance(line, bytes)]
        batches = (
            self._parse([line for line in lines if isinstance(line, bytes)]) if places else [_empty(0, [])]
        )
        edges = [0, *(places[batch.start] for batch in batches[1:]), len(lines)]
        placed = []
        for batch, start, stop in zip(batches, edges, edges[1:], strict=False):
            rejected = [replace(item, position=places[item.position]) for item in batch.rejected]
            rejected += [
                _rejected(place, line)
                for place, line in enumerate(lines[start:stop], start)
                if isinstance(line, Unreadable)
            ]
            rejected.sort(key=lambda item: item.position)
            placed.append(replace(batch, start=start, stop=stop, rejected=rejected))
        return placed

    def _parse(self, lines: Sequence[bytes]) -> list[Batch]:
        """Each line takes one position. Halving finds a line that spoils its block, or takes none."""
        try:
            with self._undone_on_error():
                batches = self._read(b"\n".join([*lines, b""]), "jsonl" if self.format == "json" else "csv")
                if batches[-1].stop != len(lines):
                    raise InputError(_NO_RECORD)
                return batches
        except InputError as error:
            if len(lines) == 1:
                return [_empty(1, [_rejected(0, _because(error, lines[0]))])]
        half = len(lines) // 2
        return _chained([self._parse(lines[:half]), self._parse(lines[half:])])

    def _arrow(self, value: bytes | None) -> list[Batch]:
        flaw = Unreadable(_TOMBSTONE)
        if value is not None:
            try:
                with self._undone_on_error():
                    batches = self._read(value, "arrow")
                    if batches[-1].stop > PLACES_PER_MESSAGE:
                        raise InputError(_TOO_MANY)
                    return batches
            except InputError as error:
                flaw = _because(error, value)
        return [_empty(1, [_rejected(0, flaw)])]

    def _read(self, data: bytes, format: Format) -> list[Batch]:
        if not (batches := read_bytes(data, self.columns, format, _NAME, whole=False)):
            raise InputError(_NO_RECORD)
        return batches


def _json_lines(value: bytes) -> Sequence[bytes | Unreadable]:
    """An object, an array of records, an array of numbers that is one record, or JSON Lines."""
    if not value.startswith((b"{", b"[")):
        framed = value.startswith(b"\0")
        hint = " It starts as a schema registry's messages do, which cannot be read." if framed else ""
        return [Unreadable(f"it is not a JSON object or array.{hint}", value)]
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
        lines = _filled_lines(value)
        return lines if all(line.lstrip().startswith(b"{") for line in lines) else [value]


def _filled_lines(value: bytes) -> list[bytes]:
    return [line for line in value.splitlines() if line.strip()]


def _because(error: InputError, data: bytes) -> Unreadable:
    return Unreadable(str(error).removeprefix(f"{_NAME}: "), data)


def _rejected(position: int, flaw: Unreadable) -> Rejected:
    return Rejected(position, flaw.cause, flaw.data[:_EXCERPT].decode(errors="replace"))


def _empty(count: int, rejected: list[Rejected]) -> Batch:
    return Batch(pa.table({}), Roles(()), 0, count, rejected)


def _chained(parts: list[list[Batch]]) -> list[Batch]:
    """Renumbers runs of batches, each from 0, so that they follow one another."""
    chained: list[Batch] = []
    for batches in parts:
        shift = chained[-1].stop if chained else 0
        for batch in batches:
            rejected = [replace(item, position=item.position + shift) for item in batch.rejected]
            chained.append(
                replace(batch, start=batch.start + shift, stop=batch.stop + shift, rejected=rejected)
            )
    return chained


def _joined(batches: list[Batch]) -> list[Batch]:
    """Neighbours with the same columns become one, since each batch is a message on the bus."""
    joined = []
    for _, alike in groupby(batches, lambda batch: (batch.roles, batch.table.schema)):
        run = list(alike)
        table = pa.concat_tables([batch.table for batch in run]).combine_chunks()
        rejected = [item for batch in run for item in batch.rejected]
        joined.append(replace(run[0], table=table, stop=run[-1].stop, rejected=rejected))
    return joined
