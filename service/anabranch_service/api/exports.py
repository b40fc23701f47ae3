"""Answers as CSV or Parquet files."""

import io
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import is_dataclass
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet
from fastapi import Depends, Header, Query, Response
from fastapi.responses import StreamingResponse

from anabranch_connectors.store.model import Record

Format = Literal["json", "csv", "parquet"]
MEDIA_TYPES: dict[Format, str] = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}
EXPORT_RESPONSES: dict[int | str, dict[str, Any]] = {
    200: {"content": {media_type: {} for media_type in MEDIA_TYPES.values()}}
}
_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"  # noqa: RUF001 (spreadsheets read the full-width signs too)
_NUMBER = r"^[+-]?[0-9]*\.?[0-9]+$"


async def _format(
    format: Annotated[Format | None, Query(description="JSON, unless this or Accept says otherwise.")] = None,
    accept: Annotated[str, Header(include_in_schema=False)] = "",
) -> Format:
    accepted = (name for name, media_type in MEDIA_TYPES.items() if accept.startswith(media_type))
    return format or next(accepted, "json")


TheFormat = Annotated[Format, Depends(_format)]


def export(columns: Iterable[tuple[str, Any]], format: Format, name: str) -> Response:
    return Response(
        b"".join(_written([columns], format)), headers=_headers(name, format), media_type=MEDIA_TYPES[format]
    )


def export_parts(parts: Iterable[Iterable[tuple[str, Any]]], format: Format, name: str) -> Response:
    """In flat memory. There must be one part or more, each with the same columns."""
    return StreamingResponse(
        _written(parts, format), headers=_headers(name, format), media_type=MEDIA_TYPES[format]
    )


def _headers(name: str, format: Format) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}.{format}"'}


class _Outflow(io.RawIOBase):
    """A file whose bytes are taken away as they are written."""

    def __init__(self) -> None:
        self._parts: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._parts.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        parts, self._parts = self._parts, []
        return b"".join(parts)


def _written(parts: Iterable[Iterable[tuple[str, Any]]], format: Format) -> Iterator[bytes]:
    """A column whose name is taken by an earlier one gets an underscore after it."""
    sink, writer = _Outflow(), None
    if format == "csv":
        sink.write("\ufeff".encode())  # without it, Excel reads UTF-8 as its own code page
    for columns in parts:
        named: dict[str, Any] = {}
        for column, values in columns:
            while column in named:
                column += "_"
            named[column] = values
        table = pa.table(named)
        if format == "csv":
            texts = [_inert(column) if column.type == pa.string() else column for column in table.columns]
            table = pa.table(texts, _inert(pa.array(table.column_names)).to_pylist())
        kind = pyarrow.csv.CSVWriter if format == "csv" else pyarrow.parquet.ParquetWriter
        writer = writer or kind(pa.PythonFile(sink, "w"), table.schema)
        writer.write_table(table)
        yield sink.take()
    if writer:
        writer.close()
    yield sink.take()


def _inert(texts: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Puts an apostrophe before text that a spreadsheet would run as a formula."""
    risky = pc.and_not(pc.match_substring_regex(texts, _FORMULA), pc.match_substring_regex(texts, _NUMBER))
    return pc.if_else(risky, pc.binary_join_element_wise("'", texts, ""), texts)


def timestamps(seconds: Sequence[float | None] | np.ndarray) -> pa.Array:
    milliseconds = np.array(seconds, np.float64) * 1_000
    missing = np.isnan(milliseconds)
    return pa.array(
        np.nan_to_num(milliseconds).round().astype(np.int64), pa.timestamp("ms", "UTC"), mask=missing
    )


def field_columns(items: Sequence[Any], *names: str) -> list[tuple[str, Any]]:
    """Those attributes of the items. `time` becomes a timestamp, and what is nested becomes JSON."""
    columns = []
    for name in names:
        values = [_flat(getattr(item, name)) for item in items]
        columns.append((name, timestamps(values) if name == "time" else values))
    return columns


def record_columns(records: Sequence[Record | None]) -> list[tuple[str, Any]]:
    return [
        *_spread([record.text if record else {} for record in records], pa.string()),
        *_spread([record.values if record else {} for record in records], pa.float64()),
    ]


def _spread(mappings: Sequence[Mapping[str, Any]], kind: pa.DataType) -> list[tuple[str, Any]]:
    names = dict.fromkeys(name for mapping in mappings for name in mapping)
    return [(name, pa.array([mapping.get(name) for mapping in mappings], kind)) for name in names]


def _flat(value: Any) -> Any:
    nested = isinstance(value, list | dict) or is_dataclass(value)
    return msgspec.json.encode(value).decode() if nested else value
