"""Reads a request's body or a topic's messages, with what the stream has learnt of its columns."""

import io
from dataclasses import replace
from email.message import Message

import msgspec

from anabranch.errors import InputError
from anabranch_connectors.batches import Batch
from anabranch_connectors.config.reading import MAX_BODY_BYTES, MAX_BODY_VALUES, Format
from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.formats import choosing, inputs
from anabranch_connectors.ingest.reader import batches_of, naming
from anabranch_connectors.records import numbers
from anabranch_connectors.records.columns import Columns


def read_bytes(
    data: bytes, columns: Columns, format: Format | None = None, name: str = "the body", whole: bool = True
) -> list[Batch]:
    """Reads a request's body, or messages joined by line feeds. Its records are numbered from 0.

    Args:
        columns: The stream's own, which this updates. Throw it away if `InputError` is raised.
        format: Found from the content when None.
        whole: Refuses input that holds no good record. False only sets its records aside.
    """
    file, batches, values = io.BytesIO(data), [], 0
    with naming(name):
        pieces = choosing.pieces_of(inputs.file_chunks(file), file, columns, [], format, MAX_BODY_BYTES)
        for batch in batches_of(pieces, columns, name, 0, whole):
            batches.append(batch)
            values += (batch.stop - batch.start) * max(len(columns.known), 8) + 100 * len(batch.rejected)
            values += sum(text.nbytes for text in batch.table.columns if text.type == numbers.TEXT) // 8
            if values > MAX_BODY_VALUES:
                raise InputError(
                    f"it holds over {MAX_BODY_VALUES:,} values, which is the limit. Send it in parts."
                )
        if whole and not batches:
            raise InputError("it holds no records.")
    return batches


def read_body(data: bytes, content_type: str | None, columns: Columns) -> list[Batch]:
    """As `read_bytes`, by a Content-Type's media type and charset. For other types, by the content."""
    header = Message()
    header["content-type"] = content_type or "application/octet-stream"
    options = columns.options
    columns.options = replace(options, encoding=header.get_content_charset(options.encoding))
    batches = read_bytes(data, columns, choosing.MEDIA_TYPES.get(header.get_content_type()))
    columns.options = options
    return batches


def stream_columns(config: StreamConfig, stored: bytes | None = None) -> Columns:
    """For reading a stream's bodies. `stored` is `msgspec.json.encode(columns)` after the last one."""
    options = config.reading
    columns = msgspec.json.decode(stored, type=Columns) if stored else None
    return columns if columns and columns.options == options else Columns(options, lenient=True)
