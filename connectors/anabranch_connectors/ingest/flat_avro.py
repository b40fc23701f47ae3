"""Avro messages of one flat schema, decoded together by Polars, which is ten times as fast as one by one."""

import io
from collections.abc import Callable, Sequence
from importlib.util import find_spec
from typing import Any

import fastavro
import numpy as np

from anabranch_connectors.records.pieces import Piece

BatchReader = Callable[[Sequence[Any]], Piece | None]
_PLAIN = ("boolean", "int", "long", "float", "double", "string")
_TIMES = ("timestamp-millis", "timestamp-micros")
_HEADER = "header__"
_SYNC = bytes(16)


def _is_flat(kind: Any) -> bool:
    """One value, which may be null. With a list or a map, a damaged length could claim any memory."""
    if isinstance(kind, list):
        return len(kind) == 2 and "null" in kind and _is_flat(kind[kind[0] == "null"])
    if isinstance(kind, dict):
        return kind["type"] in _PLAIN and kind.get("logicalType") in (None, *_TIMES)
    return kind in _PLAIN


def batch_reader(schema: Any, header: bytes) -> BatchReader | None:
    """For messages that start with `header`. None without Polars, or for a schema that is not flat.

    The reader gives None unless all the messages have this schema, and the length that it calls for.
    """
    own = schema.get("fields", []) if isinstance(schema, dict) else []
    fields = [{"name": field["name"], "type": field["type"]} for field in own]
    if not fields or not all(_is_flat(field["type"]) for field in fields) or not find_spec("polars"):
        return None
    import polars

    # The messages become one block of a file. Their headers, as a field, show that none ran into the next.
    fields.insert(0, {"name": _HEADER, "type": {"type": "fixed", "name": _HEADER, "size": len(header)}})
    fastavro.writer(
        start := io.BytesIO(), {"type": "record", "name": "r", "fields": fields}, [], sync_marker=_SYNC
    )

    def read(messages: Sequence[Any]) -> Piece | None:
        if not all(messages):
            return None
        block, count = io.BytesIO(), len(messages)
        # The first comes again, so that a header follows the last one too.
        fastavro.schemaless_writer(block, "long", count + 1)
        fastavro.schemaless_writer(block, "bytes", b"".join([*messages, messages[0]]))
        try:
            frame = polars.read_avro(io.BytesIO(start.getvalue() + block.getvalue() + _SYNC))
        except (polars.exceptions.PolarsError, polars.exceptions.PanicException, OSError):
            return None
        if len(frame) != count + 1 or frame[_HEADER].unique().to_list() != [header]:
            return None
        return Piece(frame.drop(_HEADER).to_arrow()[:count], np.arange(1, count + 1))

    return read
