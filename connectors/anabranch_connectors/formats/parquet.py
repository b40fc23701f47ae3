"""Parquet files."""

import os
from collections.abc import Iterator

from anabranch_connectors.config.reading import piece_rows
from anabranch_connectors.formats import inputs
from anabranch_connectors.formats.arrow import refusing_damage, typed_pieces
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.records.pieces import Piece


def _read(content: Content) -> Iterator[Piece]:
    from pyarrow import parquet

    file = content.seekable()
    with refusing_damage("Parquet"):
        metadata = parquet.read_metadata(file)
        unpacked = sum(metadata.row_group(index).total_byte_size for index in range(metadata.num_row_groups))
        inputs.check_expansion(unpacked, file.seek(0, os.SEEK_END))
        # Read as dictionaries, repeated strings take no room until their length is known.
        strings = [column.path for column in metadata.schema if column.physical_type == "BYTE_ARRAY"]
        table = parquet.ParquetFile(
            file, metadata=metadata, read_dictionary=strings, buffer_size=1 << 16, pre_buffer=False
        )
        yield from typed_pieces(table.iter_batches(piece_rows(metadata.num_columns), use_threads=False))


PARQUET = Format(
    read=_read,
    recognises=lambda content: content.head.startswith(b"PAR1\x15"),
    media_types=("application/vnd.apache.parquet",),
    suffixes=(".parquet",),
    is_text=False,
)
