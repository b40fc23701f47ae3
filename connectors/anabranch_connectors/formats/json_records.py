"""Records as JSON Lines, or as dicts. Nested keys are joined with dots."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice, starmap
from operator import attrgetter, length_hint
from struct import Struct
from struct import error as PackingError
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch_connectors.batches import StatedRole
from anabranch_connectors.config.reading import MAX_COLUMNS, MAX_DEPTH, piece_rows
from anabranch_connectors.formats.inputs import ByteBlock, at_most
from anabranch_connectors.formats.json_dialects import (
    from_telegraf,
    is_telegraf,
    named_readings,
    telegraf_batch,
)
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.numbers import as_arrow
from anabranch_connectors.records.pieces import EXCERPT_CHARACTERS, NOT_UTF8, Flaw, Piece, unique_names

KeyPath = tuple[str | int, ...]
Shape = dict[KeyPath, bool]
"""For each key seen so far, whether it has only held numbers."""

SHAPE_RECORDS = 4
RUN_RECORDS = 2_000
MOST_LESSONS = 4
CACHED_VALUES = 8_000
TOO_DEEP = f"it is nested deeper than the limit of {MAX_DEPTH} levels."


class _Typed(NamedTuple):
    """A struct for records of one shape. `fields` has each column's attribute, and whether it is a number."""

    kind: Any
    decoder: msgspec.json.Decoder
    fields: list[tuple[str, bool]]
    names: list[str]
    packer: Struct | None

    def table(self, records: Iterable[Any], count: int) -> pa.Table:
        """Takes a few records at a time: lazy ones then reuse memory, and cost half as much."""
        wanted = [is_number for _, is_number in self.fields]
        numbers = np.empty((sum(wanted), count))
        others: dict[str, list[Any]] = {
            attribute: [] for attribute, is_number in self.fields if not is_number
        }
        records, step = iter(records), max(1, CACHED_VALUES // len(wanted))
        for start in range(0, count, step):
            some = list(islice(records, step))
            numbers[:, start : start + step] = self._numbers(some, wanted).T
            for attribute, values in others.items():
                values += map(attrgetter(attribute), some)
        columns = map(as_arrow, numbers)
        arrays = [next(columns) if is_number else _array(others[name]) for name, is_number in self.fields]
        return pa.Table.from_arrays(arrays, self.names)

    def _numbers(self, records: list[Any], wanted: list[bool]) -> NDArray[np.float64]:
        if self.packer:
            with suppress(PackingError):  # It takes no null.
                packed = b"".join(starmap(self.packer.pack, map(msgspec.structs.astuple, records)))
                return np.frombuffer(packed).reshape(len(records), -1)[:, wanted]
        numeric = [attribute for attribute, is_number in self.fields if is_number]
        rows = map(attrgetter(*numeric), records) if numeric else ()
        values = rows if len(numeric) == 1 else chain.from_iterable(rows)
        flat = np.fromiter(values, np.float64, len(numeric) * len(records))
        return flat.reshape(len(records), len(numeric))


class JsonRecords:
    """Records that have the keys seen so far go through a typed struct, which is ten times as fast."""

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._shape: Shape = {}
        self._keys_are_new = False

    def from_lines(self, blocks: Iterable[ByteBlock]) -> Iterator[Piece]:
        for whole in blocks:
            if not self._shape:
                self._learn(_decoded(whole.data[: 1 << 16].split(b"\n", SHAPE_RECORDS)[:-1], 1))
            for block in at_most(whole, piece_rows(len(self._shape))):
                if block.data.isspace():
                    continue
                records = []
                if typed := self._typed():
                    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                        records = typed.decoder.decode_lines(block.data)
                if typed and len(records) == block.lines:
                    yield Piece(
                        typed.table(records, len(records)), np.arange(block.first, block.first + block.lines)
                    )
                else:
                    yield from self.from_values(_decoded(block.data.split(b"\n"), block.first), "line")

    def from_messages(self, messages: Sequence[Any]) -> Piece | None:
        """One row for each message, or None unless each is one object that a struct can take."""
        if not self._shape:
            self._learn_objects(messages[:SHAPE_RECORDS])
        for _ in range(MOST_LESSONS):
            typed = self._typed()
            if typed is None or len(messages) > piece_rows(len(self._shape)):
                break
            unread, count = iter(messages), len(messages)
            try:
                return Piece(typed.table(map(typed.decoder.decode, unread), count), np.arange(1, count + 1))
            except msgspec.ValidationError:
                self._learn_objects([messages[count - length_hint(unread) - 1]])
                if self._typed() is typed:
                    break
            except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError):
                break
        return None

    def _learn_objects(self, messages: Sequence[Any]) -> None:
        self._learn(_decoded([message for message in messages if isinstance(message, bytes)], 1))

    def from_values(self, values: Iterable[tuple[int, Any]], unit: str = "record") -> Iterator[Piece]:
        """Takes numbered dicts or lists. A `Flaw` stands for one that could not be decoded."""
        values = iter(values)
        while run := list(islice(values, 1)):
            if not self._shape:
                self._learn(run)
            run += islice(values, min(RUN_RECORDS, piece_rows(4 * len(self._shape))))
            good = {number: value for number, value in run if not isinstance(value, Flaw)}
            records = []
            if typed := self._typed():
                with suppress(msgspec.ValidationError, UnicodeError, OverflowError):
                    records = msgspec.convert(list(good.values()), list[typed.kind])  # type: ignore[name-defined]
            if typed and records:
                flaws = [value for _, value in run if isinstance(value, Flaw)]
                yield Piece(typed.table(records, len(records)), np.array(list(good), np.int64), flaws, unit)
            else:
                known = len(self._shape)
                yield from _flattened_pieces(run, self._shape, unit, self._columns.options.by)
                self._keys_are_new = len(self._shape) > known

    def _learn(self, values: Iterable[tuple[int, Any]]) -> None:
        for _, value in values:
            if isinstance(value, dict) and not is_telegraf(value):
                with suppress(InputError):
                    for path, item in _flattened(value, (), {}).items():
                        self._shape[path] = self._shape.get(path, True) and not isinstance(item, str)

    def _typed(self) -> _Typed | None:
        """Only variables are read straight into numbers, so that a label such as true keeps its spelling."""
        if self._keys_are_new:
            return None  # a struct is slow to make, and would be out of date at once
        variables = set(self._columns.variables)
        named = zip(self._shape.items(), _names(tuple(self._shape)), strict=True)
        return _typed(tuple((path, numeric and name in variables) for (path, numeric), name in named))


def _decoded(lines: list[bytes], first: int) -> Iterator[tuple[int, Any]]:
    for number, line in enumerate(lines, first):
        if not line.strip():
            continue
        try:
            try:
                yield number, msgspec.json.decode(line)
            except msgspec.DecodeError:
                # Python's own reader takes NaN and Infinity, which its writer produces.
                yield number, json.loads(line.decode().rstrip(", \t"))
        except (RecursionError, ValueError) as error:
            yield number, Flaw(number, _cause(error), line[:EXCERPT_CHARACTERS].decode(errors="replace"))


def _cause(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, UnicodeError):
        return f"it {NOT_UTF8}"
    return f"it is not valid JSON ({getattr(error, 'msg', error)})."


@lru_cache(maxsize=32)
def _typed(shape: tuple[tuple[KeyPath, bool], ...]) -> _Typed | None:
    """None for a shape with lists, or with a key that holds both values and objects."""
    attributes: dict[KeyPath, str] = {}

    def struct(paths: list[tuple[KeyPath, bool]], depth: int, prefix: str) -> Any:
        children: dict[Any, list[tuple[KeyPath, bool]]] = {}
        for path, numeric in paths:
            children.setdefault(path[depth], []).append((path, numeric))
        fields: list[Any] = []
        for index, below in enumerate(children.values()):
            path, numeric = below[0]
            if len(below) == 1 and len(path) == depth + 1:
                attributes[path] = f"{prefix}f{index}"
                kind = float | bool | None if numeric else str | int | float | bool | None
                fields.append((f"f{index}", kind, np.nan if numeric else None))
            else:
                inner = struct(below, depth + 1, f"{prefix}f{index}.")
                fields.append((f"f{index}", inner, inner()))
        keys = {f"f{index}": key for index, key in enumerate(children)}
        return msgspec.defstruct(
            "Record", fields, rename=keys, forbid_unknown_fields=True, frozen=True, gc=False
        )

    if shape and all(isinstance(key, str) for path, _ in shape for key in path):
        with suppress(IndexError, ValueError):
            kind = struct(list(shape), 0, "")
            return _Typed(
                kind,
                msgspec.json.Decoder(kind),
                [(attributes[path], numeric) for path, numeric in shape],
                _names(tuple(path for path, _ in shape)),
                # For flat records, three times as fast as NumPy's conversion. "?" takes any value.
                Struct("=" + "".join("d" if numeric else "?7x" for _, numeric in shape))
                if all(len(path) == 1 for path, _ in shape)
                else None,
            )
    return None


def _flattened_pieces(
    records: Iterable[tuple[int, Any]], shape: Shape, unit: str, by: tuple[str, ...]
) -> Iterator[Piece]:
    """The careful way, for records with any keys. It teaches `shape`."""
    rows: list[dict[KeyPath, Any]] = []
    lines: list[int] = []
    flaws: list[Flaw] = []
    paths: dict[KeyPath, Any] = {}
    roles: dict[str, StatedRole] = {}

    def piece() -> Piece:
        arrays = [_array([row.get(path) for row in rows]) for path in paths]
        for path, array in zip(paths, arrays, strict=True):
            shape[path] = shape.get(path, True) and array.type != pa.string()
        return Piece(
            pa.table(arrays, _names(tuple(paths))), np.array(lines, np.int64), flaws, unit, dict(roles)
        )

    for number, record in _one_by_one(records):
        if is_telegraf(record):
            record = from_telegraf(record, by, roles)
        if isinstance(record, Flaw):
            flaws.append(record)
        elif not isinstance(record, dict | list):
            flaws.append(
                Flaw(number, "it is a single value, but a record is an object or an array.", ascii(record))
            )
        else:
            try:
                rows.append(_flattened(record, (), {}))
                lines.append(number)
                paths.update(rows[-1])
            except InputError as error:
                flaws.append(Flaw(number, str(error), ""))
        if 4 * (len(rows) + len(flaws)) > piece_rows(len(paths)):
            yield piece()
            rows, lines, flaws, paths = [], [], [], {}
    if rows or flaws:
        yield piece()


def _one_by_one(records: Iterable[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
    for number, record in records:
        for one in telegraf_batch(record) or (record,):
            yield number, one


def _flattened(
    value: dict[str, Any] | list[Any], prefix: KeyPath, flat: dict[KeyPath, Any]
) -> dict[KeyPath, Any]:
    if len(prefix) >= MAX_DEPTH:
        raise InputError(TOO_DEEP)
    if len(flat) + len(value) > MAX_COLUMNS:
        raise InputError(f"it has more than the limit of {MAX_COLUMNS:,} values.")
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if not isinstance(item, dict | list):
            flat[*prefix, key] = item
        elif isinstance(item, list) and all(isinstance(entry, str) for entry in item):
            flat[*prefix, key] = ", ".join(item) or None
        elif isinstance(item, list) and (readings := named_readings(item)):
            _flattened(readings, prefix, flat)
        else:
            _flattened(item, (*prefix, key), flat)
    return flat


@lru_cache(maxsize=32)
def _names(paths: tuple[KeyPath, ...]) -> list[str]:
    return unique_names([".".join(map(str, path)).encode(errors="replace").decode() for path in paths])


def _array(values: list[Any]) -> pa.Array:
    """Values of mixed kinds become strings, which are then read as a table's cells are."""
    try:
        return pa.array(values)
    except (pa.ArrowException, OverflowError, UnicodeError, TypeError):
        return pa.array(
            [None if value is None else str(value).encode(errors="replace") for value in values], pa.string()
        )
