"""Turns a parser's raw cells into a batch, by each column's role."""

import json
from contextlib import suppress
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.batches import Batch, Rejected, Roles
from anabranch_connectors.records import numbers, times
from anabranch_connectors.records.columns import (
    SETTLED_AFTER,
    TEXT_REASON,
    Columns,
    is_numeric,
    mixed_reason,
)
from anabranch_connectors.records.decimals import learn_marks
from anabranch_connectors.records.pieces import EXCERPT_CHARACTERS, Flaw, Piece, quoted

Causes = dict[int, str]
"""Why each of a piece's bad rows is set aside."""


def to_batch(piece: Piece, columns: Columns, start: int, origin: str) -> Batch:
    """`start` is the index of the piece's first record, and `origin` names its file in messages."""
    cells = {
        name: _plain(array) for name, array in zip(piece.table.column_names, piece.table.columns, strict=True)
    }
    columns.meet(list(cells))
    columns.learn(cells)
    roles = {name: column.role for name, column in columns.known.items() if name in cells}
    causes: Causes = {}
    values = _values({name: cells[name] for name in roles if roles[name] == "variable"}, columns, causes)
    time, seconds = _seconds(cells, columns, causes)
    empty = np.ones(len(piece.lines), bool)
    for variable in values.values():
        if not (empty := empty & np.isnan(variable)).any():
            break
    for row in np.flatnonzero(empty).tolist():
        causes.setdefault(row, "it holds no number.")

    arrays = {name: numbers.strings(cells[name]) for name in roles if roles[name] in ("text", "label")}
    _watch_texts(arrays, columns)
    arrays |= {name: numbers.as_arrow(variable) for name, variable in values.items()}
    if time is not None:
        arrays[time] = numbers.as_arrow(seconds)
    table = pa.Table.from_arrays(
        [arrays[name] for name in roles if name in arrays], [name for name in roles if name in arrays]
    )
    lines, flaws = piece.lines, piece.flaws
    if causes:
        flaws = flaws + _flaws(cells, lines, causes)
        kept = np.delete(np.arange(len(lines)), list(causes))
        lines, table = lines[kept], table.take(kept) if arrays else table

    # Rejected records keep their place in the count, so that results join back to the input.
    flaws = sorted(flaws)
    positions = start + np.arange(len(flaws)) + lines.searchsorted([flaw.line for flaw in flaws])
    rejected = [
        Rejected(position, cause, text[:EXCERPT_CHARACTERS], f"{origin}, {piece.unit} {line:,}")
        for position, (line, cause, text) in zip(positions.tolist(), flaws, strict=True)
    ]
    label = next((name for name in roles if roles[name] == "label"), None)
    return Batch(
        table,
        Roles(tuple(values), time, label, columns.left_out),
        start,
        start + len(lines) + len(flaws),
        rejected,
    )


def _flaws(cells: dict[str, pa.Array], lines: NDArray[np.int64], causes: Causes) -> list[Flaw]:
    rows = list(causes)
    shown = {
        name: numbers.strings(array.take(rows))
        for name, array in islice(cells.items(), EXCERPT_CHARACTERS // 8)
    }
    records = pa.table(shown).to_pylist() or [{}] * len(rows)
    return [
        Flaw(int(lines[row]), causes[row], json.dumps(record, ensure_ascii=False))
        for row, record in zip(rows, records, strict=True)
    ]


def _plain(column: pa.ChunkedArray) -> pa.Array:
    """One array, in one type for all kinds of string."""
    cells = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if cells.type == numbers.FLOAT:
        return cells
    if pa.types.is_dictionary(cells.type):
        values = _plain(pa.chunked_array([cells.dictionary]))
        return values.take(cells.indices)
    if pa.types.is_duration(cells.type):
        return pa.array(times.from_temporal(cells))
    if cells.type in (pa.large_string(), pa.string_view()) or pa.types.is_time(cells.type):
        cells = cells.cast(pa.string())
    return numbers.without_empty(pc.utf8_trim_whitespace(cells)) if cells.type == pa.string() else cells


def _values(cells: dict[str, pa.Array], columns: Columns, causes: Causes) -> dict[str, NDArray[np.float64]]:
    spelt = {name: numbers.strings(array) for name, array in cells.items() if not is_numeric(array)}
    learn_marks(spelt, columns)
    values = {
        name: _from_strings(name, spelt[name], columns, causes) if name in spelt else numbers.floats(array)
        for name, array in cells.items()
    }
    if gaps := numbers.gap_numbers(columns.options.missing):
        return {name: np.where(np.isin(found, gaps), np.nan, found) for name, found in values.items()}
    return values


def _from_strings(name: str, cells: pa.Array, columns: Columns, causes: Causes) -> NDArray[np.float64]:
    column, missing = columns.known[name], columns.options.missing
    mark = columns.options.decimal or column.notation or columns.decimal or "."
    with suppress(pa.ArrowInvalid):
        return numbers.plainly_parsed(cells, mark, missing)
    values, bad = numbers.parsed(numbers.tidied(cells, missing), mark)
    _blame(causes, bad, name, cells, "numbers")
    column.dressed = column.dressed or not bad.any()
    return values


def _seconds(
    cells: dict[str, pa.Array], columns: Columns, causes: Causes
) -> tuple[str | None, NDArray[np.float64]]:
    """The time column's name, and its values with any separate time of day added."""
    first, total = None, np.empty(0)
    for name in columns.named("time", "clock"):
        column, array = columns.known[name], cells.get(name)
        if array is None or (column.role == "time" and column.notation is None):
            continue
        in_numbers = column.notation in (*times.UNITS, "days")
        if times.is_temporal(array):
            seconds = times.from_temporal(array)
        elif in_numbers and is_numeric(array):
            seconds = times.from_numbers(numbers.floats(array), column.notation or "")
        else:
            array = numbers.strings(array)
            if column.role == "clock":
                seconds = times.from_clock(array)
            elif in_numbers:
                plain = pc.replace_substring(array, ",", ".")
                seconds = times.from_numbers(
                    numbers.parsed(pc.utf8_lower(plain), ".")[0], column.notation or ""
                )
            else:
                seconds = times.from_text(array, column.notation or "")
            if (failed := np.isnan(seconds)).any():
                filled = np.asarray(numbers.tidied(array, columns.options.missing).is_valid())
                _blame(causes, failed & filled, name, array, "times")
        if first is None:
            first, total = name, seconds
        else:
            date, clock = (total, seconds) if column.role == "clock" else (seconds, total)
            total = np.where(date % times.SECONDS_A_DAY == 0, date + clock, date)
    return first, np.where(np.abs(total) < times.YEAR_10000, total, np.nan)


def _blame(causes: Causes, bad: NDArray[np.bool_], name: str, cells: pa.Array, held: str) -> None:
    rows = np.flatnonzero(bad)
    for row, cell in zip(rows.tolist(), cells.take(rows).to_pylist(), strict=True):
        if str(cell).strip() == name:
            causes[row] = "it repeats the header."
        elif row not in causes:
            causes[row] = (
                f"column {quoted(name)} holds {quoted(cell)}, but it otherwise holds {held}. "
                f"Pass --missing {quoted(cell)} to read it as a gap."
            )


def _watch_texts(texts: dict[str, pa.Array], columns: Columns) -> None:
    """Says so when a column that began as text turns to numbers, as a sensor that starts faulty does."""
    for name, text in texts.items():
        column = columns.known[name]
        if column.reason == TEXT_REASON and column.seen >= SETTLED_AFTER:
            last = text[-10:].drop_null().to_pylist()
            if last and all(numbers.kinds(last, columns.options.missing)):
                column.reason = mixed_reason(column.strays[0])
