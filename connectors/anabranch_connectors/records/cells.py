"""Turns a parser's raw cells into batches, by each column's role."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.batches import Batch, Rejected, Roles
from anabranch_connectors.records import numbers, times
from anabranch_connectors.records.clock import record_times
from anabranch_connectors.records.columns import (
    CALM_VALUES,
    SETTLED_AFTER,
    TEXT_REASON,
    TURNED_AFTER,
    Column,
    Columns,
    is_numeric,
    mixed_reason,
)
from anabranch_connectors.records.decimals import learn_marks
from anabranch_connectors.records.pieces import EXCERPT_CHARACTERS, Flaw, Piece, quoted

SUMMARY_ROWS, SUMMARY = 5, re.compile(r"((grand )?totals?|sum|mean|average):?", re.I)
Values = NDArray[np.float64]
Mask = NDArray[np.bool_]
Causes = dict[int, str]
"""Why each of a piece's bad rows is set aside."""


def to_batches(piece: Piece, columns: Columns, start: int, origin: str, ahead: bool) -> Iterator[Batch]:
    """One batch, and another from each record on at which a column changes its role.

    `start` is the index of the piece's first record, and `origin` names its file in messages.
    """
    cells = {
        name: _plain(array) for name, array in zip(piece.table.column_names, piece.table.columns, strict=True)
    }
    columns.meet(list(cells))
    columns.take_stated(piece.roles)
    known = {name: column for name, column in columns.known.items() if name in cells}
    seen = {name: SETTLED_AFTER if ahead else column.seen for name, column in known.items()}
    seconds, time_parts = record_times(cells, columns, ahead)
    turning = columns.learn(cells)
    if ahead:
        turning = {}
    measured = {name: cells[name] for name in known if known[name].role == "variable" or name in turning}
    plain = {name for name, array in measured.items() if array.type == numbers.FLOAT}
    values, strays = _values(measured, plain, columns)
    causes: Causes = {}
    blemishes: Causes = {}
    doubtful = np.zeros(len(piece.lines), bool)
    for name, found in values.items():
        column, counted = known[name], turning.get(name)
        if name in strays or counted is not None or column.calm < CALM_VALUES:
            counted = np.ones(len(found), bool) if counted is None else counted
            is_stray = counted & strays.get(name, False)
            values[name] = found = np.where(counted, found, np.nan)
            is_rare, is_first, is_text = _weigh_strays(column, is_stray, ~np.isnan(found), seen[name], ahead)
            _blame(causes, is_rare, name, cells[name], "numbers")
            if (unread := is_stray & ~is_rare).any():
                _blame(blemishes, unread, name, cells[name], "numbers")
                column.unread = column.unread or str(cells[name][int(unread.argmax())])[:100]
            doubtful |= is_first
            if is_text.any() or name in turning:
                turning[name] = counted & ~is_text
    time = next(iter(time_parts), None)
    for name, part in time_parts.items():
        if (failed := np.isnan(part)).any():
            filled = numbers.tidied(numbers.strings(cells[name]), columns.options.missing).is_valid()
            _blame(causes, failed & np.asarray(filled), name, cells[name], "times")
    if ahead and cells:
        causes |= _summary_rows(next(iter(cells.values())))
    empty = np.ones(len(piece.lines), bool)
    for variable in values.values():
        if not (empty := empty & np.isnan(variable)).any():
            break
    if time is not None and (columns.options.every or any(c.stated == "identifier" for c in known.values())):
        empty &= np.isnan(seconds)  # in a log, an event needs no number
    for row in np.flatnonzero(empty).tolist():
        causes.setdefault(row, blemishes.get(row, "it holds no number."))

    shown = (name for name in known if known[name].role in ("text", "label") or name in turning)
    texts = {name: numbers.strings(cells[name]) for name in shown}
    _watch_texts(texts, columns)
    kept, positions, rejected = _placed(piece, cells, causes, start, origin)
    places = [item.position for item in rejected]
    changes = (np.flatnonzero(np.diff(is_variable[kept])) + 1 for is_variable in turning.values())
    edges = sorted({0, *(int(row) for rows in changes for row in rows)})
    label = next((name for name in known if known[name].role == "label"), None)
    stated = {name: column.stated for name, column in known.items() if column.stated}
    stop = start + len(kept) + len(rejected)
    for first, last in pairwise([*edges, len(kept)] if stop > start else []):
        rows = kept[first:last]
        as_text = [name for name, is_variable in turning.items() if not is_variable[rows[:1]].all()]
        numeric = {name: found for name, found in values.items() if name not in as_text}
        left_out = dict.fromkeys(as_text, TEXT_REASON) | columns.left_out
        left_out = {name: reason for name, reason in left_out.items() if name not in numeric}
        roles = Roles(variables=tuple(numeric), time=time, label=label, left_out=left_out, stated=stated)
        numeric |= {time: seconds} if time is not None else {}
        # Values that are still a view of their cells need no new array.
        arrays = texts | {
            name: cells[name] if name in plain and found.base is not None else numbers.as_arrow(found)
            for name, found in numeric.items()
        }
        names = [name for name in known if name in arrays]
        table = pa.Table.from_arrays([arrays[name] for name in names], names)
        end = int(positions[last]) if last < len(kept) else stop
        yield Batch(
            table=table.take(rows) if arrays and len(rows) < len(piece.lines) else table,
            roles=roles,
            start=start,
            stop=end,
            rejected=rejected[bisect_left(places, start) : bisect_left(places, end)],
            blemished=positions[first:last][doubtful[rows]].tolist(),
        )
        start = end


def _summary_rows(first_column: pa.Array) -> Causes:
    """Totals below a table. Where such a word also heads earlier records, it is a name like any other."""
    start = len(first_column) - SUMMARY_ROWS
    last = first_column[start:].to_pylist() if start > 0 and first_column.type == numbers.TEXT else []
    return {
        row: "it sums up the records above it."
        for row, cell in enumerate(last, start)
        if SUMMARY.fullmatch(cell or "") and pc.equal(first_column, cell).true_count == 1
    }


def _placed(
    piece: Piece, cells: dict[str, pa.Array], causes: Causes, start: int, origin: str
) -> tuple[NDArray[np.int64], NDArray[np.int64], list[Rejected]]:
    """The rows that are kept, their positions, and the rejected, which keep their place in the count."""
    kept = np.arange(len(piece.lines))
    if not causes and not piece.flaws:
        return kept, start + kept, []
    flaws = sorted(piece.flaws + _flaws(cells, piece.lines, causes) if causes else piece.flaws)
    kept = np.delete(kept, list(causes))
    places = np.arange(len(flaws)) + piece.lines[kept].searchsorted([flaw.line for flaw in flaws])
    rejected = [
        Rejected(start + place, cause, text[:EXCERPT_CHARACTERS], f"{origin}, {piece.unit} {line:,}")
        for place, (line, cause, text) in zip(places.tolist(), flaws, strict=True)
    ]
    return kept, start + np.delete(np.arange(len(kept) + len(flaws)), places), rejected


def _weigh_strays(
    column: Column, is_stray: Mask, is_number: Mask, seen: int, ahead: bool
) -> tuple[Mask, Mask, Mask]:
    """The rows whose text is rare, and so marks damage; is the first for a while; and has taken over.

    Text is rare only among a column's settled values: before that, it may yet prove to be the rule.
    """
    rows = np.flatnonzero(is_stray | is_number)
    order, strays = np.arange(len(rows)), np.flatnonzero(is_stray[rows])
    *before, calm = np.diff([-1 - column.calm, *strays, len(rows)]) - 1
    is_calm = np.array(before) >= CALM_VALUES
    rare = is_calm & (np.append(is_calm[1:], True) if ahead else seen + strays >= SETTLED_AFTER)
    last_number = np.maximum.accumulate(np.where(is_stray[rows], -1 - column.run, order))
    runs = np.append(column.run, order - last_number)
    column.calm, column.run = int(min(calm, CALM_VALUES)), int(min(runs[-1], TURNED_AFTER))
    is_rare, is_first = np.zeros((2, len(is_stray)), bool)
    is_rare[rows[strays]], is_first[rows[strays]] = rare, is_calm
    return is_rare, is_first, runs[np.cumsum(is_stray | is_number)] >= TURNED_AFTER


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


def _values(
    cells: dict[str, pa.Array], plain: set[str], columns: Columns
) -> tuple[dict[str, Values], dict[str, Mask]]:
    """Each column's numbers; and for those that also hold text, where. The `plain` ones are floats."""
    spelt = {
        name: numbers.strings(array)
        for name, array in cells.items()
        if name not in plain and not is_numeric(array)
    }
    learn_marks(spelt, columns)
    values, strays, missing = {}, {}, columns.options.missing
    for name, array in cells.items():
        column = columns.known[name]
        mark = columns.options.decimal or column.notation or columns.decimal or "."
        try:
            values[name] = (
                numbers.plainly_parsed(spelt[name], mark, missing) if name in spelt else numbers.floats(array)
            )
        except pa.ArrowInvalid:
            values[name], is_stray = numbers.parsed(numbers.tidied(spelt[name], missing), mark)
            if is_stray.any():
                strays[name] = is_stray
            else:
                column.dressed = True
    if gaps := numbers.gap_numbers(missing):
        values = {name: np.where(np.isin(found, gaps), np.nan, found) for name, found in values.items()}
    return values, strays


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
