"""A table of text as rows of cells, the slow and careful way."""

import csv
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from anabranch_connectors.batches import StatedRole
from anabranch_connectors.config.reading import MAX_LINE_BYTES

SPACES = " "
MOST_LINES_A_RECORD = 100


@dataclass(frozen=True, slots=True)
class TableLayout:
    """How a table's lines are read.

    Attributes:
        skip: The number of lines before the first record.
        fields: How many most records have, if not one for each name.
        roles: Those that the file states. `zone` is the time zone that it states.
    """

    names: list[str]
    separator: str = ","
    skip: int = 0
    quote: str = '"'
    escape: str | None = None
    comment: str = "#"
    notices: list[str] = field(default_factory=list)
    fields: int | None = None
    zone: str | None = None
    roles: dict[str, StatedRole] = field(default_factory=dict)


class Row(NamedTuple):
    """The lines from `start` up to `stop`. `cells` is None where a quotation mark is never closed."""

    start: int
    stop: int
    cells: list[str] | None


def split_rows(lines: Sequence[str], layout: TableLayout) -> Iterator[Row]:
    """Lets a quoted value span lines, but never lets a torn one swallow the lines after it."""

    def cells(start: int, most: int, strict: bool) -> Row:
        rows = csv.reader(
            (f"{lines[index]}\n" for index in range(start, min(start + most, len(lines)))),
            delimiter=layout.separator,
            quotechar=layout.quote,
            escapechar=layout.escape,
            skipinitialspace=True,
            strict=strict,
        )
        try:
            found = next(rows)
        except csv.Error:
            return Row(start, start + 1, None)
        return Row(start, start + rows.line_num, found)

    if max(map(len, lines), default=0) > csv.field_size_limit():
        csv.field_size_limit(MAX_LINE_BYTES)  # Python's reader has no limit but the whole process's
    start = 0
    while start < len(lines):
        row = cells(start, MOST_LINES_A_RECORD, strict=True)
        if row.cells is None and lines[start].count(layout.quote) % 2 == 0:
            row = cells(start, 1, strict=False)
        yield row
        start = row.stop


def single_spaced(data: bytes) -> bytes:
    """A table aligned with spaces, with one space between fields. A date keeps its time of day."""
    if b":" in data:
        data = re.sub(rb"(?<!\S)(\d{4}-\d\d-\d\d) (?=\d\d:\d\d)", rb"\1T", data)
    return b"\n".join([b" ".join(line.split()) for line in data.split(b"\n")])


def is_undecodable(line: str) -> bool:
    return not line.isascii() and re.search("[\udc80-\udcff]", line) is not None
