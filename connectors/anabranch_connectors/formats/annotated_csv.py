"""InfluxDB's CSV: one table for each series, below its annotations, with a value on each line."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from anabranch.errors import InputError
from anabranch_connectors.formats import series
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.records.pieces import Flaw, Piece, with_roles

_START = re.compile(rb'\s*+"?(?:#(?:group|datatype|default)"?,|"?,"?result"?,"?table"?,)')
_BOOKKEEPING = ("", "result", "table", "_start", "_stop", "_time", "_measurement", "_field", "_value")
_NUMERIC = ("double", "long", "unsignedLong", "boolean")


def _read(content: Content) -> Iterator[Piece]:
    pieces = JsonRecords(content.columns).from_values(_records(content), "line")
    for piece in with_roles(pieces, series.LONG_ROLES):
        if series.NAME not in piece.table.column_names:  # pivoted, with a column for each field
            for name in piece.table.column_names:
                piece.roles.setdefault(name, "value")
        yield piece


def _records(content: Content) -> Iterator[tuple[int, Any]]:
    lines = (
        line + "\n"
        for block in content.blocks()
        for line in block.data.decode(errors="replace").split("\n")[:-1]
    )
    rows = csv.reader(lines)
    header: list[str] = []
    types: list[str] = []
    try:
        for row in rows:
            if not any(row) or row[0].startswith("#"):
                header, types = [], row if row[:1] == ["#datatype"] else types
            elif not header or row == header:
                header = row
                fields = [name for name, kind in zip(row, types, strict=False) if kind in _NUMERIC]
                if "_time" not in header:
                    raise InputError(f"line {rows.line_num:,} starts a table of InfluxDB's with no _time.")
            elif len(row) != len(header):
                cause = f"it has {len(row):,} fields, but its table has {len(header):,}."
                yield rows.line_num, Flaw(rows.line_num, cause, ",".join(row))
            else:
                yield (
                    rows.line_num,
                    _record(dict(zip(header, row, strict=True)), fields, content.columns.options.by),
                )
    except csv.Error as error:
        raise InputError(f"line {rows.line_num:,} is not CSV ({error}).") from None


def _record(cells: dict[str, str], fields: list[str], by: tuple[str, ...]) -> dict[str, Any]:
    own = {name: cell for name, cell in cells.items() if name not in _BOOKKEEPING and cell}
    keys, suffix = series.identify({name: cell for name, cell in own.items() if name not in fields}, by)
    measurement = cells.get("_measurement")

    def named(field: str) -> str:
        return series.variable_name(measurement, field, suffix) if measurement else field + suffix

    record = {series.TIME: cells["_time"], **keys}
    if "_value" in cells:
        return record | {series.NAME: named(cells.get("_field", series.VALUE)), series.VALUE: cells["_value"]}
    return record | {named(name): cell for name, cell in own.items() if name in fields}


ANNOTATED_CSV = Format(read=_read, recognises=lambda content: _START.match(content.head))
