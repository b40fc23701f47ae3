"""Turns a topic's messages into batches. The parsing itself is that of files and request bodies."""

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import chain, groupby, starmap
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch import InputError
from anabranch_connectors.batches import PLACES_PER_MESSAGE, Batch, Rejected, Roles
from anabranch_connectors.config.topics import TopicSource
from anabranch_connectors.formats.choosing import formats
from anabranch_connectors.formats.contract import Unreadable
from anabranch_connectors.ingest.streams import Ingest
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import EXCERPT_CHARACTERS, Piece

_NAME = "the message"
_REGISTERED = ("avro", "protobuf")
_SHAPE_BATCHES = 100
"""The keys are learnt afresh so often, or one stray message's would slow all later ones."""
_TOMBSTONE = "it is a tombstone: a message with no value."
_NO_RECORD = "it holds no record."
_TOO_MANY = f"it holds more than the limit of {PLACES_PER_MESSAGE:,} records in one message."


class Decoded(NamedTuple):
    """`messages` has, for each position of the batches, the index of the message that it came from.

    The batches' positions run on from 0. Every message takes one position or more.
    """

    batches: list[Batch]
    messages: NDArray[np.int64]


def check_registry(source: TopicSource, registry: str | None) -> None:
    if source.format in _REGISTERED and not registry:
        raise InputError(f"A topic of {source.format} needs --schema-registry URL.")


class MessageDecoder:
    """Never raises for a bad message: it is set aside, and teaches `ingest` nothing."""

    def __init__(self, source: TopicSource, ingest: Ingest, registry: str | None = None) -> None:
        self._source, self.ingest, self._decoded = source, ingest, 0
        known, options, columns = formats(), ingest.options, ingest.columns
        # The stream's own format and header describe its files and request bodies.
        name: str = source.format
        check_registry(source, registry)
        self._registry = None
        if registry and name in ("json", *_REGISTERED):
            from anabranch_connectors.ingest.schema_registry import SchemaRegistry

            self._registry, name = SchemaRegistry(registry), "json"
        if options.format and known[options.format].variant_of == name:
            name = options.format
        self._format = known[name]
        lines_format = "jsonl" if name == "json" else name
        columns.options = replace(options, format=lines_format, header=False)
        if "csv" in (name, self._format.variant_of):
            columns.header = source.columns or columns.header
            columns.separator = options.separator or columns.separator or ","
        self._start_afresh()

    def _start_afresh(self) -> None:
        make = self._format.messages
        self._read_messages = make(self.ingest.columns, self._source) if make else lambda values: None

    def _as_json(self, value: bytes | None) -> bytes | Unreadable | None:
        if self._registry is None or value is None or (self._source.format == "json" and value[:1] != b"\0"):
            return value
        try:
            return self._registry.as_json(value)
        except InputError as error:
            return Unreadable(str(error), value)

    def decode(self, values: Sequence[Any]) -> Decoded:
        """Raises ConnectionError, and learns nothing, while a schema cannot be fetched."""
        if self._registry and (batches := self._one_each(values, self._registry.at_once)):
            decoded = Decoded(batches, np.arange(len(values)))
        else:
            decoded = self._decode(list(map(self._as_json, values)) if self._registry else values)
        self.ingest.watch_order(decoded.batches)
        return decoded

    def _decode(self, values: Sequence[Any]) -> Decoded:
        self._decoded += 1
        if self._decoded % _SHAPE_BATCHES == 0:
            self._start_afresh()
        if batches := self._one_each(values):
            return Decoded(batches, np.arange(len(values)))
        if self._format.split is None:
            parts = [self._alone(value) for value in values]
            counts, batches = [part[-1].stop for part in parts], _chained(parts)
        else:
            split = [self._lines(value) for value in values]
            counts, lines = list(map(len, split)), list(chain.from_iterable(split))
            batches = (len(lines) > len(values) and self._one_each(lines)) or self._parse_around(lines)
        return Decoded(_joined(batches), np.repeat(np.arange(len(values)), counts))

    def _one_each(
        self, values: Sequence[object], read: Callable[..., Piece | None] | None = None
    ) -> list[Batch]:
        """The usual case, with no loop in Python: each value is one record."""
        with suppress(InputError), self._undone_on_error():
            if piece := (read or self._read_messages)(values):
                return list(self.ingest.batches([piece], _NAME, whole=False))
        return []

    @contextmanager
    def _undone_on_error(self) -> Iterator[None]:
        before = msgspec.msgpack.encode(self.ingest.columns)
        try:
            yield
        except InputError:
            self.ingest.columns = msgspec.msgpack.decode(before, type=Columns)
            self._start_afresh()
            raise

    def _lines(self, value: bytes | Unreadable | None) -> Sequence[bytes | Unreadable]:
        """One line for each record of the message."""
        assert self._format.split
        if value is None:
            return [Unreadable(_TOMBSTONE)]
        if isinstance(value, Unreadable):
            return [value]
        value = value.removeprefix(b"\xef\xbb\xbf").strip(b" \r\n")
        try:
            lines = self._format.split(value) if value else [Unreadable("it is empty.")]
        except InputError as error:
            return [Unreadable(str(error), value)]
        if len(lines) > PLACES_PER_MESSAGE:
            return [Unreadable(_TOO_MANY)]
        return lines or [Unreadable(_NO_RECORD, value)]

    def _parse_around(self, lines: list[bytes | Unreadable]) -> list[Batch]:
        """Parses the readable lines together, and gives the others their places among them."""
        places = [place for place, line in enumerate(lines) if isinstance(line, bytes)]
        batches = self._parse([line for line in lines if isinstance(line, bytes)]) if places else _set_aside()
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
            return self._read(b"\n".join([*lines, b""]), [len(lines)], _NO_RECORD)
        except InputError as error:
            if len(lines) == 1:
                return _set_aside(Unreadable(str(error), lines[0]))
        half = len(lines) // 2
        return _chained([self._parse(lines[:half]), self._parse(lines[half:])])

    def _alone(self, value: bytes | None) -> list[Batch]:
        if value is None:
            return _set_aside(Unreadable(_TOMBSTONE))
        try:
            return self._read(value, range(PLACES_PER_MESSAGE + 1), _TOO_MANY)
        except InputError as error:
            return _set_aside(Unreadable(str(error), value))

    def _read(self, data: bytes, counts: Container[int], cause: str) -> list[Batch]:
        """Refuses data for that `cause`, unless the positions that it takes are one of `counts`."""
        with self._undone_on_error():
            batches = self.ingest.in_memory(data, _NAME, whole=False)
            if batches[-1].stop not in counts:
                raise InputError(cause)
            return batches


def _rejected(position: int, flaw: Unreadable) -> Rejected:
    return Rejected(position, flaw.cause, flaw.data[:EXCERPT_CHARACTERS].decode(errors="replace"))


def _set_aside(*flaws: Unreadable) -> list[Batch]:
    return [Batch(pa.table({}), Roles(()), 0, len(flaws), list(starmap(_rejected, enumerate(flaws))))]


def _chained(parts: list[list[Batch]]) -> list[Batch]:
    """Renumbers runs of batches, each from 0, so that they follow one another."""
    chained: list[Batch] = []
    for batches in parts:
        shift = chained[-1].stop if chained else 0
        chained += [
            batch.renumbered(batch.start + shift, batch.stop + shift, shift.__add__) for batch in batches
        ]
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
