"""Picks the parser for some input, by its first bytes."""

import math
import re
from collections.abc import Iterable, Iterator
from pathlib import PurePath
from typing import IO

from anabranch_connectors.config.reading import Format
from anabranch_connectors.formats import arrow, inputs
from anabranch_connectors.formats.delimited import table_pieces
from anabranch_connectors.formats.json_documents import document_records
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.records.columns import Columns
from anabranch_connectors.records.pieces import Piece

MEDIA_TYPES: dict[str, Format] = {
    "text/csv": "csv",
    "application/csv": "csv",
    "text/tab-separated-values": "csv",
    "application/json": "json",
    "application/x-ndjson": "jsonl",
    "application/ndjson": "jsonl",
    "application/jsonl": "jsonl",
    "application/jsonlines": "jsonl",
    "application/x-jsonlines": "jsonl",
    "application/vnd.apache.arrow.stream": "arrow",
    "application/vnd.apache.arrow.file": "arrow",
    "application/vnd.apache.parquet": "parquet",
    "text/x-arff": "arff",
}
SUFFIXES: dict[str, Format] = {".json": "json", ".jsonl": "json", ".ndjson": "json", ".parquet": "parquet"}

_FIRST_LINE = re.compile(rb"(?:^|[\r\n])[ \t]*+(?![\[{]\s)[^\s%][^\r\n]*+[\r\n]")
_ARFF = re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*+@(?:relation|attribute)\s", re.I)
_JSON = re.compile(rb'\s*+(?:\{\s*+["}]|\[\s*+[{\[\]])')
_JSON_LINE = re.compile(rb'^(?:\{ *+"[^\r\n]*\}|\[ *+["\d-][^\r\n]*\]),?[ \t]*+[\r\n]', re.M)
_NESTED = re.compile(rb'":\s*+[\[{]')
_LONGEST_LIVE_RECORD = 1 << 12


def by_suffix(path: str) -> Format | None:
    """For a clearer message where the content is damaged."""
    return SUFFIXES.get(PurePath(path).suffix.lower())


def pieces_of(
    chunks: Iterable[bytes],
    file: IO[bytes] | None,
    columns: Columns,
    notices: list[str],
    hint: Format | None = None,
    most_bytes: float = math.inf,
) -> Iterator[Piece]:
    """`file` is where the chunks come from, if it can seek. `hint` comes from a name or a media type."""
    raw, chunks = inputs.peek(chunks, inputs.shows_kind)
    head, chunks = inputs.peek(inputs.unpacked(chunks, most_bytes), inputs.shows_kind)
    format = columns.options.format or hint
    if not head:
        return
    if head.startswith((b"PAR1\x15", b"ARROW1\0")) or format == "parquet":
        file = file if file and raw[:4] == head[:4] else inputs.seekable(inputs.as_file(chunks))
        yield from (
            arrow.arrow_file_pieces(file) if head.startswith(b"ARROW1") else arrow.parquet_pieces(file)
        )
        return
    if head.startswith(b"\xff\xff\xff\xff") or format == "arrow":
        yield from arrow.arrow_stream_pieces(chunks)
        return
    head, chunks = inputs.peek(inputs.in_utf8(chunks, columns.options.encoding or "utf-8"), _shows_first_line)
    if format in (None, "json"):
        format = _json_format(head, is_live=file is None) or format
    blocks = inputs.gathered(inputs.blocks(chunks)) if file else inputs.blocks(chunks)
    if format == "jsonl":
        yield from JsonRecords(columns).from_lines(blocks)
    elif format == "json":
        yield from JsonRecords(columns).from_values(document_records(chunks))
    else:
        is_arff = format == "arff" or _ARFF.match(head) is not None
        yield from table_pieces(blocks, columns, notices, is_arff)


def _shows_first_line(head: bytes) -> bool:
    """Spares the slow search where there is no line end, as in a JSON array on one line."""
    return (b"\n" in head or b"\r" in head) and _FIRST_LINE.search(head) is not None


def _json_format(head: bytes, is_live: bool) -> Format | None:
    """JSON Lines has a whole value on one of its first lines; the very first may be torn."""
    head = head.lstrip()[: 1 << 20]
    is_json = _JSON.match(head) is not None
    line = _JSON_LINE.search(head, 0, max(1 << 16, head.find(b"\n") + 1))
    if line is None or (is_json and head.startswith(b"[")):
        return "json" if is_json else None
    alone = line.start() == 0 and not head[line.end() :].strip()
    may_wrap_records = (
        alone and _NESTED.search(line[0]) and not (is_live and line.end() < _LONGEST_LIVE_RECORD)
    )
    return "json" if may_wrap_records else "jsonl"
