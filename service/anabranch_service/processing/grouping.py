"""Turns batches of any length into groups, so that a group does not depend on how its records arrived."""

from collections import deque
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.intake.columns import realign
from anabranch_connectors.batches import Roles
from anabranch_connectors.packing import table_bytes, table_from
from anabranch_connectors.records.numbers import FLOAT, floats, strings
from anabranch_connectors.records.times import YEAR_10000, from_temporal, is_temporal

_NO_TEXT = pa.table({})


@dataclass(slots=True)
class Records:
    """Consecutive records. `values` has shape (variables, records), and `sent` spans their arrival."""

    variables: tuple[str, ...]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64] | None
    text: pa.Table
    label: str | None
    sent: tuple[float, float] | None
    surprise: NDArray[np.float32] | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def part(self, start: int, stop: int) -> "Records":
        return Records(
            self.variables,
            self.values[:, start:stop],
            self.rows[start:stop],
            None if self.times is None else self.times[start:stop],
            self.text.slice(start, stop - start) if self.text.num_columns else _NO_TEXT,
            self.label,
            self.sent,
            None if self.surprise is None else self.surprise[start:stop],
        )

    def span(self) -> tuple[float, float] | None:
        """By the records' own times, or else by their arrival."""
        if self.times is None:
            return self.sent
        start = float(np.fmin.reduce(self.times))
        return None if start != start else (start, float(np.fmax.reduce(self.times)))


class PackedRecords(msgspec.Struct, array_like=True):
    variables: tuple[str, ...]
    values: bytes
    rows: bytes
    times: bytes | None
    text: bytes
    label: str | None
    sent: tuple[float, float] | None
    surprise: bytes | None = None


def records_of(table: pa.Table, roles: Roles, rows: NDArray[np.int64], sent: float | None) -> Records:
    if len(set(roles.variables)) < len(roles.variables):
        raise ValueError("a variable is named twice")
    names, taken = table.column_names, {*roles.variables, roles.time}
    values = _numbers(table if tuple(names) == roles.variables else table.select(roles.variables))
    times = None if roles.time is None else _seconds(table[roles.time].combine_chunks())
    text = {name: strings(table[name].combine_chunks()) for name in names if name not in taken}
    label = roles.label if roles.label in text else None
    arrival = None if sent is None else (sent, sent)
    return Records(roles.variables, values, rows, times, pa.table(text) if text else _NO_TEXT, label, arrival)


def _numbers(table: pa.Table) -> NDArray[np.float64]:
    """Of shape (columns, records), with NaN for nulls. It takes one call however many columns there are."""
    if not table.num_columns:
        return np.empty((0, len(table)))
    if table.schema.types.count(FLOAT) < table.num_columns:
        table = table.cast(pa.schema(dict.fromkeys(table.column_names, FLOAT)), safe=False)
    parts = [part.to_tensor(null_to_nan=True, row_major=False).to_numpy().T for part in table.to_batches()]
    return parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1)


def _seconds(cells: pa.Array) -> NDArray[np.float64]:
    seconds = from_temporal(cells) if is_temporal(cells) else floats(cells)
    return np.where(np.abs(seconds) < YEAR_10000, seconds, np.nan)


def join(parts: list[Records]) -> Records:
    """Matches variables and text by name. Where a part lacks one, its records have gaps."""
    first, last = parts[0], parts[-1]
    if len(parts) == 1:
        return first
    if all(part.variables == first.variables for part in parts):
        variables, values = first.variables, np.concatenate([part.values for part in parts], axis=1)
    else:
        # The newest part's order, which is what one batch of all these records would have had.
        variables = tuple(dict.fromkeys(name for part in reversed(parts) for name in part.variables))
        index = {name: row for row, name in enumerate(variables)}
        values = np.full((len(variables), sum(map(len, parts))), np.nan)
        start = 0
        for part in parts:
            values[[index[name] for name in part.variables], start : start + len(part)] = part.values
            start += len(part)
        # A column that came as numbers may since have proved to be text.
        if not set(variables).isdisjoint(texts := last.text.column_names):
            variables = tuple(name for name in variables if name not in texts)
            values = values[[index[name] for name in variables]]
    times = None
    if any(part.times is not None for part in parts):
        times = np.concatenate([np.full(len(p), np.nan) if p.times is None else p.times for p in parts])
    sent = (first.sent[0], max(first.sent[0], last.sent[1])) if first.sent and last.sent else None
    label = next((part.label for part in reversed(parts) if part.label), None)
    rows = np.concatenate([part.rows for part in parts])
    scores = [part.surprise for part in parts if part.surprise is not None]
    surprise = np.concatenate(scores) if len(scores) == len(parts) else None
    return Records(variables, values, rows, times, _joined_text(parts), label, sent, surprise)


def _joined_text(parts: list[Records]) -> pa.Table:
    names = list(dict.fromkeys(name for part in parts for name in part.text.column_names))
    if not names:
        return _NO_TEXT
    tables = [
        part.text if part.text.num_columns else pa.table({names[0]: pa.nulls(len(part), pa.string())})
        for part in parts
    ]
    joined = pa.concat_tables(tables, promote_options="default")
    return joined.combine_chunks()


def in_order(group: Records, order: tuple[str, ...], keep: bool = False) -> Records:
    """Drops the variables that have no value in the group, and puts the rest in the stream's own order.

    Which of those a batch lists, and in what order, depends on where its sender happened to cut it.
    With `keep`, a variable that the stream has had stays, as gaps. One that has proved to be text goes.
    """
    text = set(group.text.column_names)
    suspects = np.flatnonzero(np.isnan(group.values[:, 0])).tolist()
    absent = {row for row in suspects if np.isnan(group.values[row]).all()}
    absent.update(row for row, name in enumerate(group.variables) if name in text)
    if absent or group.variables != order:
        index = {name: row for row, name in enumerate(group.variables) if row not in absent}
        names = tuple(
            name for name in dict.fromkeys((*order, *index)) if name in index or (keep and name not in text)
        )
        group.variables, group.values = names, realign(group.values, group.variables, names)
    else:
        group.variables, group.values = order, np.ascontiguousarray(group.values)
    return group


class Waiting:
    """Records that are in no group yet."""

    def __init__(self, packed: PackedRecords | None = None) -> None:
        self._parts: deque[Records] = deque()
        self.count = 0
        if packed:
            rows = np.frombuffer(packed.rows, "<i8").copy()
            values = np.frombuffer(packed.values, "<f8").reshape(-1, len(rows)).copy()
            times = None if packed.times is None else np.frombuffer(packed.times, "<f8")
            text = table_from(packed.text)
            surprise = None if packed.surprise is None else np.frombuffer(packed.surprise, "<f4")
            self.add(
                Records(packed.variables, values, rows, times, text, packed.label, packed.sent, surprise)
            )

    def add(self, records: Records) -> None:
        if len(records):
            self._parts.append(records)
            self.count += len(records)

    @property
    def since(self) -> float | None:
        """When the oldest was sent."""
        return self._parts[0].sent[0] if self._parts and self._parts[0].sent else None

    def take(self, count: int) -> Records:
        taken = []
        self.count -= count
        while count:
            part = self._parts.popleft()
            if len(part) > count:
                self._parts.appendleft(part.part(count, len(part)))
                part = part.part(0, count)
            taken.append(part)
            count -= len(part)
        return join(taken)

    def everything(self) -> Records:
        """All of them, left in place. They are kept joined, so that a trickle is not joined over and over."""
        self._parts = deque([join(list(self._parts))])
        return self._parts[0]

    def pack(self) -> PackedRecords | None:
        if not self.count:
            return None
        records = self.everything()
        return PackedRecords(
            records.variables,
            records.values.tobytes(),
            records.rows.tobytes(),
            None if records.times is None else records.times.tobytes(),
            bytes(table_bytes(records.text)),
            records.label,
            records.sent,
            None if records.surprise is None else records.surprise.tobytes(),
        )
