"""Workbooks of Excel and LibreOffice. A sheet is read as the table of text that it would be saved as."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import IO, Any

from anabranch.errors import InputError
from anabranch_connectors.config.reading import MAX_BODY_VALUES, piece_rows
from anabranch_connectors.formats import inputs
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.formats.delimited import table_pieces
from anabranch_connectors.formats.table_layout import table_layout
from anabranch_connectors.records.columns import listed
from anabranch_connectors.records.pieces import Piece, quoted

ZIP_MARK, OLD_EXCEL_MARK = b"PK\x03\x04", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
SEPARATOR = "\x1f"


def _read(content: Content) -> Iterator[Piece]:
    file, columns = content.seekable(), content.columns
    try:
        if content.head.startswith(ZIP_MARK):
            _check_size(file)
        sheet = _sheet(file, columns.options.sheet, content.notices)
    except BaseException as error:
        # Rust's panics are no Exception.
        if isinstance(error, InputError | KeyboardInterrupt | SystemExit):
            raise
        raise InputError(f"it is not a whole workbook, or it has a password ({error}).") from None
    text = replace(content, chunks=_as_text(sheet, columns.options.decimal or "."), file=None)
    yield from table_pieces(text, partial(table_layout, columns=columns, separator=SEPARATOR))


def _check_size(file: IO[bytes]) -> None:
    """A sheet is held whole, with room for every cell up to its last row and column."""
    with zipfile.ZipFile(file) as archive:
        members = archive.infolist()
        inputs.check_expansion(
            sum(each.file_size for each in members), sum(each.compress_size for each in members)
        )
        for member in (each for each in members if "worksheets/" in each.filename):
            width = height = 0
            for chunk in inputs.file_chunks(archive.open(member)):
                letters = {b"Z", *re.findall(rb' r="([A-Z]{2,})', chunk)}
                width = max(width, *(26 ** (len(name) - 1) * (name[0] - 63) for name in letters))
                height = max(height, *map(int, [0, *re.findall(rb'<row r="([0-9]{1,18})', chunk)]))
            if width * height > MAX_BODY_VALUES:
                raise InputError(
                    f"a sheet spans over {MAX_BODY_VALUES:,} cells, which is the limit. Save it as CSV."
                )
    file.seek(0)


def _sheet(file: IO[bytes], wanted: str | None, notices: list[str]) -> Any:
    """The one that is asked for, or else the one with the most rows."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum

    book = CalamineWorkbook.from_filelike(file)
    names = [sheet.name for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None and wanted not in names:
        raise InputError(f"--sheet names {quoted(wanted)}, but the sheets are {listed(names, 50)}.")
    sheet = max(
        map(partial(book.get_sheet_by_name, load_merged_cells=False), [wanted] if wanted else names),
        key=lambda sheet: sheet.height,
    )
    if wanted is None and len(names) > 1:
        notices.append(
            f"Read the sheet {quoted(sheet.name)}, the longest of {listed(names)}. --sheet names another."
        )
    return sheet


def _as_text(sheet: Any, mark: str) -> Iterator[bytes]:
    def spelt(cell: object) -> object:
        cell = cell.total_seconds() if isinstance(cell, timedelta) else cell
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", mark)
        return " ".join(cell.splitlines()) if isinstance(cell, str) else cell

    rows = sheet.iter_rows() if sheet.height else iter(())
    while some := list(islice(rows, piece_rows(4 * sheet.width))):
        csv.writer(text := io.StringIO(), delimiter=SEPARATOR).writerows(map(spelt, row) for row in some)
        yield text.getvalue().encode()


SPREADSHEET = Format(
    read=_read,
    recognises=lambda content: content.head.startswith((ZIP_MARK, OLD_EXCEL_MARK)),
    media_types=("application/vnd.openxmlformats-officedocument.spreadsheetml.sheet",),
    is_text=False,
)
