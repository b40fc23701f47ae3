"""Tables of text: CSV, TSV and columns aligned with spaces. Arrow parses them, block by block."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from anabranch.errors import InputError
from anabranch_connectors.config.reading import MAX_LINE_BYTES, piece_rows
from anabranch_connectors.formats.contract import Content, Format, Unreadable, filled_lines
from anabranch_connectors.formats.inputs import ByteBlock, at_most, joined
from anabranch_connectors.formats.rows import (
    MOST_LINES_A_RECORD,
    SPACES,
    TableLayout,
    is_undecodable,
    single_spaced,
    split_rows,
)
from anabranch_connectors.formats.table_layout import SAMPLE_LINES, table_layout
from anabranch_connectors.records import numbers
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import NOT_UTF8, Flaw, Piece

_UNCLOSED = "it opens a quotation that is never closed."
_OPENS_QUOTATION = re.compile(rb'(?:^|[,;\t|]) ?"(?:[^"]|"")*+$')

FindLayout = Callable[[list[str], bool], TableLayout | None]
"""Gets a table's first lines, and whether they are all that it will get. None asks for more."""


def table_pieces(content: Content, find: FindLayout, head_lines: int = SAMPLE_LINES) -> Iterator[Piece]:
    """For any format whose records are lines of separated fields."""
    blocks, columns = content.blocks(), content.columns
    layout, head = _start(blocks, find, head_lines)
    if layout is None:
        return
    content.notices += layout.notices
    columns.begin_table(layout.names, layout.separator, layout.zone)
    if layout.fields and layout.fields < len(layout.names):
        columns.short_rows = sorted({*columns.short_rows, layout.fields})
    unclosed = None
    for whole in chain([head], blocks):
        for block in at_most(whole, piece_rows(len(layout.names))):
            if layout.separator == SPACES:
                block = block._replace(data=single_spaced(block.data))
            if unclosed:
                block = joined(unclosed, block)
            if not block.lines or block.data.isspace():
                continue
            piece, unclosed = _by_arrow(block, layout, columns), None
            if piece is None:
                piece, unclosed = _by_rows(block, layout, columns, more_may_come=True)
            yield replace(piece, roles=layout.roles)
    if unclosed:
        yield replace(_by_rows(unclosed, layout, columns, more_may_come=False)[0], roles=layout.roles)


def _start(blocks: Iterator[ByteBlock], find: FindLayout, most: int) -> tuple[TableLayout | None, ByteBlock]:
    """Reads just far enough to know the layout, and returns the lines below the header."""
    head, layout = ByteBlock(b"", 1, 0), None
    for block in chain(blocks, [None]):
        if block:
            head = joined(head, block)
        if not head.data.strip():
            head = ByteBlock(b"", head.first + head.lines, 0)
            continue
        lines = head.data.split(b"\n", most)[:-1]
        text = [line.decode(errors="surrogateescape") for line in lines]
        complete = block is None or head.lines >= most or len(head.data) > MAX_LINE_BYTES
        layout = find(text, complete)
        if layout and layout.names:
            if is_undecodable("".join(layout.names)):
                raise InputError(f"its header {NOT_UTF8}")
            skipped = sum(len(line) + 1 for line in lines[: layout.skip])
            return layout, ByteBlock(head.data[skipped:], head.first + layout.skip, head.lines - layout.skip)
        if complete:
            size = sum(len(line) + 1 for line in lines)
            raise InputError(f"its first {len(lines)} lines ({size:,} bytes) hold no table.")
    return None, head


def _by_arrow(block: ByteBlock, layout: TableLayout, columns: Columns) -> Piece | None:
    """None for a block that does not hold one row on each line, in UTF-8."""
    data, quote = block.data, layout.quote.encode()
    if data.count(quote, data.rfind(b"\n", 0, -1) + 1) % 2:
        return None
    misfits: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        misfits.append(row)
        return "skip"

    if not data.isascii() and is_undecodable(data.decode(errors="surrogateescape")):
        return None
    mark = columns.options.decimal or columns.decimal or "."
    typed = {name: pa.float64() for name in layout.names if columns.is_plain_number(name, mark)}
    table = None
    for types in (typed, {}) if typed else ({},):
        misfits.clear()
        try:
            table = csv.read_csv(
                pa.BufferReader(data),
                csv.ReadOptions(column_names=layout.names, use_threads=False, block_size=len(data) + 1),
                csv.ParseOptions(
                    delimiter=layout.separator,
                    quote_char=layout.quote,
                    escape_char=layout.escape or False,
                    ignore_empty_lines=False,
                    invalid_row_handler=set_aside,
                ),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(layout.names, pa.string()) | types,
                    null_values=numbers.gap_spellings(columns.options.missing),
                    decimal_point=mark,
                ),
            )
            break
        except pa.ArrowInvalid:
            continue
    if table is None or len(table) + len(misfits) != block.lines:
        return None
    if any(mark in row.text for row in misfits for mark in filter(None, (layout.quote, layout.escape))):
        return None
    if misfits and (mended := _mended(block, misfits, layout, columns)):
        return _by_arrow(mended, layout, columns)
    lines = block.first + np.delete(np.arange(block.lines), [row.number - 1 for row in misfits])
    flaws = [
        _misfit(block.first + row.number - 1, row.actual_columns, row.text, layout)
        for row in misfits
        if not (_is_blank(row.text, layout) or row.text.startswith(layout.comment))
    ]
    return _without_blank_rows(Piece(table, lines, flaws), block, layout)


def _mended(
    block: ByteBlock, misfits: list[csv.InvalidRow], layout: TableLayout, columns: Columns
) -> ByteBlock | None:
    """The block with those of its misfits that are whole records at full width. None if there is none."""
    separator, width = layout.separator, len(layout.names)
    lines: list[bytes] = []
    records = [row for row in misfits if not row.text.startswith(layout.comment)]
    _learn_short_rows([row.actual_columns for row in records], block.lines, layout, columns)
    for row in records:
        if cells := _at_full_width(row.text.split(separator), width, columns):
            lines = lines or block.data.split(b"\n")
            lines[row.number - 1] = separator.join(cells).encode()
    return block._replace(data=b"\n".join(lines)) if lines else None


def _learn_short_rows(widths: list[int], lines: int, layout: TableLayout, columns: Columns) -> None:
    """A torn line is rare, and may end anywhere. Lines that keep ending at one field leave the rest off."""
    width = len(layout.names)
    for fields, count in Counter(widths).items():
        is_usual = count >= max(2, lines / 200) and width / 2 <= fields < width and fields > 1
        if is_usual and layout.separator != SPACES and fields not in columns.short_rows:
            columns.short_rows.append(fields)


def _at_full_width(cells: list[str], width: int, columns: Columns) -> list[str] | None:
    if len(cells) < width:
        return cells + [""] * (width - len(cells)) if len(cells) in columns.short_rows else None
    return None if "".join(cells[width:]).strip() else cells[:width]


def _without_blank_rows(piece: Piece, block: ByteBlock, layout: TableLayout) -> Piece:
    first = next((column for column in piece.table.columns if column.type == pa.float64()), None)
    if first is not None and not first.null_count:
        return piece
    if first is None:
        first = pc.utf8_length(pc.utf8_trim_whitespace(piece.table.column(0)))
    suspects = np.flatnonzero(~(numbers.floats(first.combine_chunks()) > 0))
    lines = block.data.split(b"\n") if len(suspects) else []
    blank = [
        row for row in suspects.tolist() if _is_blank(lines[piece.lines[row] - block.first].decode(), layout)
    ]
    if not blank:
        return piece
    kept = np.delete(np.arange(len(piece.lines)), blank)
    return Piece(piece.table.take(kept), piece.lines[kept], piece.flaws)


def _by_rows(
    block: ByteBlock, layout: TableLayout, columns: Columns, more_may_come: bool
) -> tuple[Piece, ByteBlock | None]:
    """The careful way. Also returns the last lines, if they open a quotation that the next may close."""
    lines = block.data.decode(errors="surrogateescape").split("\n")[:-1]
    records, positions, flaws, unclosed = [], [], [], None
    rows = list(split_rows(lines, layout))
    widths = [len(row.cells) for row in rows if row.cells and not lines[row.start].startswith(layout.comment)]
    _learn_short_rows(widths, block.lines, layout, columns)
    for start, stop, cells in rows:
        text = "\n".join(lines[start:stop])
        if _is_blank(text, layout) or (
            text.startswith(layout.comment) and len(cells or ()) != len(layout.names)
        ):
            continue
        if cells is None and more_may_come and len(lines) - start < MOST_LINES_A_RECORD:
            rest = "".join(f"{line}\n" for line in lines[start:]).encode(errors="surrogateescape")
            unclosed = ByteBlock(rest, block.first + start, len(lines) - start)
            break
        if is_undecodable(text):
            shown = text.encode(errors="surrogateescape").decode(errors="replace")
            flaws.append(Flaw(block.first + start, f"it {NOT_UTF8}", shown))
        elif cells is None:
            flaws.append(Flaw(block.first + start, _UNCLOSED, text))
        elif record := _at_full_width(cells, len(layout.names), columns):
            records.append(record)
            positions.append(block.first + start)
        else:
            flaws.append(_misfit(block.first + start, len(cells), text, layout))
    by_column = zip(*records, strict=True) if records else [[]] * len(layout.names)
    table = pa.table([pa.array(cells, pa.string()) for cells in by_column], layout.names)
    return Piece(table, np.array(positions, np.int64), flaws), unclosed


def _is_blank(text: str, layout: TableLayout) -> bool:
    return not text.strip(f"{layout.separator}{layout.quote} \t\x1a")


def _misfit(line: int, fields: int, text: str, layout: TableLayout) -> Flaw:
    return Flaw(
        line, f"it has {fields:,} field{'s' * (fields != 1)}, but the table has {len(layout.names):,}.", text
    )


def split_message(message: bytes) -> Sequence[bytes | Unreadable]:
    """A line with an open quotation would swallow the next, and finding each by halving takes long."""
    lines = filled_lines(message)
    if b'"' not in message:
        return lines
    return [
        Unreadable(_UNCLOSED, line) if line.count(b'"') % 2 and _OPENS_QUOTATION.search(line) else line
        for line in lines
    ]


CSV = Format(
    read=lambda content: table_pieces(content, partial(table_layout, columns=content.columns)),
    media_types=("text/csv", "application/csv", "text/tab-separated-values"),
    split=split_message,
)
