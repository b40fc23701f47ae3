"""Arrow's streams and files (Feather), and pieces of any table whose columns have types already."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anabranch.errors import InputError
from anabranch_connectors.config.reading import MAX_COLUMNS, piece_rows
from anabranch_connectors.formats import inputs
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.records.pieces import Piece, unique_names

FILE_MARK, STREAM_MARK = b"ARROW1\0", b"\xff\xff\xff\xff"
PIECE_TEXT_BYTES = 32 << 20
LZ4_MARK, ZSTANDARD_MARK = 0x184D2204, 0xFD2FB528


@contextmanager
def refusing_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"it is not a whole {kind} file ({error}).") from None


def _read(content: Content) -> Iterator[Piece]:
    with refusing_damage("Arrow"):
        if not content.head.startswith(FILE_MARK):
            yield from typed_pieces(pa.ipc.open_stream(inputs.as_file(_checked(content.chunks))))
            return
        file = content.seekable()
        for _ in _checked(inputs.file_chunks(file)):
            pass
        batches = pa.ipc.open_file(file)
        yield from typed_pieces(map(batches.get_batch, range(batches.num_record_batches)))


def _checked(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Refuses a compression bomb before Arrow, which sets no limit, unpacks it.

    A compressed buffer starts on a multiple of 8 bytes with its unpacked length, and then its codec's mark.
    """
    rest, packed, unpacked = b"", 0, 0
    for chunk in chunks:
        data, packed = rest + chunk, packed + len(chunk)
        words = np.frombuffer(data, "<u8", len(data) // 8)
        marks = words[1:].astype(np.uint32)
        lengths = words[np.flatnonzero((marks == LZ4_MARK) | (marks == ZSTANDARD_MARK))]
        unpacked += int(lengths[lengths < 1 << 48].sum())
        inputs.check_expansion(unpacked, packed)
        rest = data[max(0, len(words) - 1) * 8 :]
        yield chunk


def typed_pieces(batches: Iterable[pa.RecordBatch]) -> Iterator[Piece]:
    first = 1
    for batch in batches:
        batch.validate(full=True)
        table = pa.Table.from_batches([batch])
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        if table.num_columns > MAX_COLUMNS:
            raise InputError(f"it has {table.num_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
        table = table.rename_columns(unique_names(table.column_names))
        step = min(piece_rows(table.num_columns), max(1, PIECE_TEXT_BYTES // (1 + _longest_texts(table))))
        for start in range(0, len(table), step):
            part = table.slice(start, step)
            yield Piece(part, np.arange(first, first + len(part)), unit="record")
            first += len(part)


def _longest_texts(table: pa.Table) -> int:
    """The most bytes that one record's dictionary-encoded strings can take."""
    kinds = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
    return sum(
        pc.max(pc.binary_length(chunk.dictionary)).as_py() or 0
        for column in table.columns
        if pa.types.is_dictionary(column.type) and column.type.value_type in kinds
        for chunk in column.chunks
    )


ARROW = Format(
    read=_read,
    recognises=lambda content: content.head.startswith((FILE_MARK, STREAM_MARK)),
    media_types=("application/vnd.apache.arrow.stream", "application/vnd.apache.arrow.file"),
    is_text=False,
)
