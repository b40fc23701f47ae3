"""Where a table of text starts, and what its columns are called.

The records start where the numbers do, and the header is the row of words above those numbers. The sniffers
of DuckDB and of Python's `csv` take a title for the header, or a decimal comma for the separator, so only
the separator is left to a sniffer, CleverCSV's.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from anabranch.errors import InputError
from anabranch_connectors.config.reading import MAX_COLUMNS
from anabranch_connectors.config.zones import zone_stated_in
from anabranch_connectors.formats.rows import SPACES, TableLayout, is_undecodable, single_spaced, split_rows
from anabranch_connectors.records import numbers
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.dates import are_dates
from anabranch_connectors.records.pieces import NOT_UTF8, quoted, unique_names
from anabranch_connectors.records.times import is_named_like_time

SEPARATORS = [",", ";", "\t", "|"]
SAMPLE_LINES = 1_000
FEWEST_RECORDS, SAMPLE_RECORDS, SAMPLE_CELLS = 8, 100, 2_000
SNIFF_LINES, SNIFF_CHARACTERS = 7, 3_000
MOST_NOTICES = 3
JOINED_DATE = re.compile(r"\d{4}-\d\d-\d\dT")


@dataclass(slots=True)
class _Row:
    """`kinds` has True for a cell that is a number, False for a word and None for a gap."""

    start: int
    stop: int
    cells: list[str]
    kinds: list[bool | None]
    is_comment: bool

    def __len__(self) -> int:
        return len(self.cells)

    def words(self, columns: list[int]) -> int:
        return sum(self.kinds[column] is False for column in columns if column < len(self))


def table_layout(
    lines: list[str],
    complete: bool,
    columns: Columns,
    usual_names: Sequence[str] = (),
    separator: str | None = None,
) -> TableLayout | None:
    """None while more lines may come and these hold no record yet. `usual_names` stand in for a header."""
    options = columns.options
    _refuse_other_than_text(lines)
    # A stream's later requests start as its first did, and need only a glance.
    is_familiar = (
        bool(columns.separator) and lines[0].count(columns.separator or "") == len(columns.header) - 1 > 0
    )
    separator = separator or options.separator or (is_familiar and columns.separator) or _separator(lines)
    rows = _sample(lines, separator, options.missing, FEWEST_RECORDS if is_familiar else SAMPLE_RECORDS)
    records = _usual_records(rows)
    if not rows or not (records or complete):
        return None
    header, first = (
        _header_and_first(rows, records, options.header) if records else _of_text(rows, options.header)
    )
    names = _names(header, lines[header.start], separator, records) if header else []
    if len(records) > 2 and not _fits(
        names, rows[rows.index(header) + 1 :] if header else [], records, separator
    ):
        header = None  # a title
    if header is None:
        names = [str(index) for index in range(len((records or rows)[0]))]
        if usual_names:
            names = list(usual_names)
        elif columns.header and (len(columns.header) == len(names) or len(rows) < 3):
            names = columns.header
    elif is_undecodable(lines[header.start]):
        raise InputError(f"line {header.start + 1} {NOT_UTF8}")
    skipped = [row for row in rows if row.start < first and row is not header and not row.is_comment]
    notices = [
        f"Skipped line {row.start + 1}, which is not a record or the header: {quoted(lines[row.start])}."
        for row in skipped[:MOST_NOTICES]
    ]
    if len(skipped) > MOST_NOTICES:
        notices.append(f"Skipped {len(skipped) - MOST_NOTICES:,} more before line {first + 1}.")
    if header and any(header.kinds) and options.header is None:
        notices.append(f"Took line {header.start + 1} as the header. If it is a record, pass --no-header.")
    fields = len(records[0]) if header and records and separator != SPACES else None
    if fields and fields < len(names):
        notices.append(
            f"Most records end before the column {quoted(names[fields])}. The rest is read as gaps."
        )
    above = (row for row in rows if row.start < first and row is not header)
    zone = next(filter(None, (_zone(row, lines[row.start], header) for row in above)), None)
    return TableLayout(unique_names(names), separator, first, notices=notices, fields=fields, zone=zone)


def _fits(names: list[str], below: list[_Row], records: list[_Row], separator: str) -> bool:
    """Records may leave off a header's last columns, if some have them, or its time stands over theirs."""
    if abs(len(names) - len(records[0])) <= 1:
        return True
    is_dated = any(
        is_named_like_time(name) and are_dates([cell])
        for name, cell in zip(names, records[0].cells, strict=False)
    )
    has_full = any(len(row) == len(names) and any(row.kinds) for row in below)
    return len(names) > len(records[0]) and separator != SPACES and (is_dated or has_full)


def _zone(row: _Row, line: str, header: _Row | None) -> str | None:
    """From a line such as "Time zone: UTC+2", or from a row of units."""
    if said := re.search(r"(?:time.?zone|times?(?:tamps)? (?:are )?in)\W*?([\w+-].*)", line[:200], re.I):
        return zone_stated_in(re.sub(r'[,;\t"\x1f ]+$', "", said[1]))
    names = header.cells if header and row.start > header.start else []
    units = (unit for name, unit in zip(names, row.cells, strict=False) if is_named_like_time(name))
    return next(filter(None, map(zone_stated_in, units)), None)


def _refuse_other_than_text(lines: list[str]) -> None:
    start = "".join(lines[:5])
    if start.count("\0") > (2 if is_undecodable(start) else len(start) // 3):
        raise InputError("it is not text, Parquet or Arrow. If it is UTF-16, pass --encoding utf-16-le.")
    # One such line may be torn, and is set aside. More are another encoding.
    if len(foreign := [number for number, line in enumerate(lines, 1) if is_undecodable(line)]) > 1:
        raise InputError(f"line {foreign[0]} {NOT_UTF8}")


def _separator(lines: list[str]) -> str:
    """CleverCSV's choice, from the last lines, which lie below any title."""
    filled = [line for line in lines if line.strip() and not line.startswith("#")] or lines[:]
    sample: list[str] = []
    while filled and (len(sample) < SNIFF_LINES or sum(map(len, sample)) < SNIFF_CHARACTERS):
        line = filled.pop()[:SNIFF_CHARACTERS].strip(" ").replace("\0", "")
        sample.insert(0, line.encode(errors="replace").decode())
    # A separator is on most lines. With one such character or none, there is nothing to choose between.
    found = [mark for mark in SEPARATORS if 2 * sum(mark in line for line in sample) > len(sample)]
    if found == ["\t"] and re.search(r"\d  +-?\d", sample[-1]):
        return SPACES
    if found in ([], [","]) and _is_spaced(sample, has_commas=bool(found)):
        return SPACES
    if len(found) > 1:
        from clevercsv import Sniffer

        dialect = Sniffer().sniff("\n".join(sample), delimiters=found)
        if dialect and dialect.delimiter:
            return dialect.delimiter
    return found[0] if found else ","


def _is_spaced(lines: list[str], has_commas: bool) -> bool:
    """The sniffer knows no runs of spaces. Between them, a comma can only be part of a number."""
    marked = [word for word in lines[-1].split() if "," in word]
    if has_commas:
        return len(marked) > 1 and all(
            re.fullmatch(r"[+-]?\d+,\d+(e[+-]?\d+)?", word, re.I) for word in marked
        )
    return 2 * sum(SPACES in line for line in lines) > len(lines)


def _sample(lines: list[str], separator: str, missing: tuple[str, ...], enough: int) -> list[_Row]:
    """The rows that hold something, up to a good run of rows with numbers."""
    if separator == SPACES:
        lines = single_spaced("\n".join(lines).encode(errors="replace")).decode().split("\n")
    rows: list[_Row] = []
    run = 0
    for start, stop, found in split_rows(lines, TableLayout([], separator)):
        cells = [lines[start]] if found is None else found
        if len(cells) > MAX_COLUMNS:
            raise InputError(f"line {start + 1} has {len(cells):,} columns; the limit is {MAX_COLUMNS:,}.")
        if any(map(str.strip, cells)):
            kinds = numbers.kinds(cells, missing)
            is_comment = re.match(r"#(?!\d)|sep=", lines[start]) is not None and kinds[0] is False
            if is_comment and cells[0].startswith("#"):
                # A comment may be the header, as NumPy writes it.
                cells = [cells[0].lstrip("# "), *cells[1:]][separator == SPACES and cells[0] == "#" :]
                kinds = kinds[len(kinds) - len(cells) :]
            run = run + 1 if any(kinds) and not is_comment else 0
            rows.append(_Row(start, stop, cells, kinds, is_comment))
        if run >= enough or (run >= FEWEST_RECORDS and run * len(cells) > SAMPLE_CELLS):
            break
    return rows


def _usual_records(rows: list[_Row]) -> list[_Row]:
    """Among the later rows that hold numbers, those of the commonest width."""
    numeric = [row for row in rows if any(row.kinds)]
    numeric = [row for row in numeric if not row.is_comment] or numeric
    later = numeric[len(numeric) // 2 :] if len(numeric) > 6 else numeric
    widths = Counter(map(len, later))
    usual = max(widths, key=lambda width: (widths[width], width), default=0)
    return [row for row in later if len(row) == usual]


def _filled(row: _Row) -> int:
    """Its length without the empty cells at its end."""
    return max(index for index, cell in enumerate([" x", *row.cells]) if cell.strip())


def _of_text(rows: list[_Row], has_header: bool | None) -> tuple[_Row | None, int]:
    """For a table that shows no number yet."""
    widest = max(rows, key=len)
    return (None, widest.start) if has_header is False else (widest, widest.stop)


def _header_and_first(
    rows: list[_Row], records: list[_Row], has_header: bool | None
) -> tuple[_Row | None, int]:
    """The header, and the index of the first line of records."""
    width = len(records[0])
    counts = [Counter(row.kinds[column] for row in records) for column in range(width)]
    numeric = [column for column, count in enumerate(counts) if count[True] >= max(1, count[False])]
    dated = [
        column for column, cell in enumerate(records[0].cells) if counts[column][False] and are_dates([cell])
    ]
    fewest = min(row.kinds.count(True) for row in records)

    def is_record(row: _Row) -> bool:
        is_full = len(row) == width and 2 * row.kinds.count(True) > fewest
        has_dates = is_full and all(row.kinds[at] is None or re.search(r"\d", row.cells[at]) for at in dated)
        return has_dates and 2 * row.words(numeric) < len(numeric)

    def may_be_header(row: _Row) -> bool:
        if row.is_comment and len(row) != width:
            return False
        if len(row) == width and any(has_header or is_named_like_time(row.cells[at]) for at in dated):
            return True  # its other names may be numbers, such as wavelengths
        mostly_words = 2 * row.kinds.count(False) > max(width, 2) and not any(row.kinds)
        return 2 * row.words(numeric) >= len(numeric) or (mostly_words and row.words(numeric) > 0)

    def is_units(row: _Row) -> bool:
        has_units = row.words(numeric) > 0 or "-" in row.cells
        return row.is_comment or (has_units and not any(row.kinds) and len(row) >= filled - 1)

    def is_damaged_record(row: _Row) -> bool:
        only_gaps = len(row) == width and not row.words(numeric)
        return not row.is_comment and (only_gaps or row.kinds.count(True) > row.kinds.count(False))

    def has_all_names(row: _Row) -> bool:
        return not row.is_comment and row.kinds.count(False) == len(set(row.cells) - {""}) >= max(filled, 2)

    def fitness(row: _Row) -> tuple[int, ...]:
        """A title, a row of units and a row of group names each have fewer distinct words than the header."""
        names_time = any(is_named_like_time(row.cells[column]) for column in dated if column < len(row))
        fits, distinct = len(row) >= filled - 1, len(set(row.cells) - {""})
        return fits, not any(row.kinds), names_time, row.start >= last_part, len(row) <= width + 1, distinct

    filled = max(map(_filled, records))
    first = next(filter(is_record, rows), records[0])
    # A logger's own settings may look like a record or two, above the real header.
    for row in [row for row in rows if first.start < row.start < records[0].start][:2]:
        if has_all_names(row) and all(row.cells != other.cells for other in rows[: rows.index(row)]):
            first = next(filter(is_record, rows[rows.index(row) :]), records[0])
    above = [row for row in rows if row.start < first.start]
    # A blank line, or one of settings with numbers, ends a preamble.
    parts = (row for before, row in pairwise(above) if row.start > before.stop or any(before.kinds))
    last_part = max((row.start for row in parts if has_all_names(row)), default=0)
    header = max(filter(may_be_header, above), key=fitness, default=None) if has_header is not False else None
    if header:
        below = (row for row in above if row.start > header.start and not is_units(row))
        return header, next(below, first).start
    if has_header or (has_header is None and _is_numbered_header(first, numeric, records)):
        return first, first.stop
    return None, next(filter(is_damaged_record, above), first).start


def _is_numbered_header(row: _Row, numeric: list[int], records: list[_Row]) -> bool:
    """Such as pandas writes for an array (0, 1, 2), or "id, 2021, 2022"."""
    digits = [int(cell) for cell in row.cells if cell.isdecimal() and len(cell) < 10]
    if not digits or digits != sorted(set(digits)) or len(digits) < row.kinds.count(True):
        return False
    if row.words(numeric):
        return len(digits) > 1
    has_decimals = any(not cell.lstrip("-").isdecimal() for cell in (other.cells[-1] for other in records))
    return digits == list(range(len(digits))) and (len(digits) > 3 or not row.cells[0] or has_decimals)


def _names(header: _Row, line: str, separator: str, records: list[_Row]) -> list[str]:
    cells, width = header.cells, len((records or [header])[0])
    if separator == SPACES:
        # Names may hold single spaces, where the columns are further apart.
        spread = re.split(r"\s{2,}|\t", line.strip("# \t"))
        has_index = line.startswith("  ") and all(row.cells[0].isdecimal() for row in records)
        dates = [
            index for row in records[:1] for index, cell in enumerate(row.cells) if JOINED_DATE.match(cell)
        ]
        cells = spread if width - has_index <= len(spread) <= width + bool(dates) else cells
        if dates and len(cells) == width + 1:
            del cells[dates[0] + 1]  # the name of the time of day, which is now part of the date
    if len(cells) > width == sum(map(bool, cells)):
        return list(filter(None, cells))  # aligned with several tabs, or ended by a separator
    if len(cells) < width and all(kind is None for row in records for kind in row.kinds[len(cells) :]):
        return cells + [""] * (width - len(cells))
    if len(cells) == width + 1 and not cells[-1].strip():
        return cells[:-1]
    index = [row.cells[0] for row in records if row.cells[0].isdecimal() or not row.kinds[0]]
    if len(cells) == width - 1 > 1 and len(set(index)) == len(records) > 1:
        return ["", *cells]  # R and pandas name no index column
    # A date and its time of day under two names would put each later value under the wrong one.
    may_lack_last = (
        len(cells) > width
        and separator != SPACES
        and not (sum(map(is_named_like_time, cells[:2])) == 2 and records[0].kinds[1:2] == [True])
    )
    if abs(len(cells) - width) == 1 and len(records) > 2 and not may_lack_last:
        raise InputError(
            f"line {header.start + 1} ({quoted(line)}) has {len(cells):,} names, "
            f"but the records have {width:,} fields. If it is a title, pass --no-header. "
            "If commas mark decimals, pass --separator ';'."
        )
    return cells
