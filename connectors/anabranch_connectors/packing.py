"""Bytes and tables in the form in which they are stored and sent."""

import struct
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

Bytes = bytes | memoryview

_LZ4 = pa.Codec("lz4_raw")
_SIZE = struct.Struct("<Q")
_END_SIZE = 8  # of the marker that ends an Arrow stream


def plain(value: Any) -> Any:
    """msgspec's `enc_hook` for NumPy's arrays and scalars."""
    return value.tolist()


def compress(data: Bytes) -> bytes:
    return b"".join((_SIZE.pack(memoryview(data).nbytes), _LZ4.compress(data)))


def decompress(data: Bytes, limit: int = 2**31) -> memoryview:
    size = int.from_bytes(data[: _SIZE.size], "little")
    if size > limit:
        raise ValueError(f"it would take {size:,} bytes, over the limit of {limit:,}")
    return memoryview(_LZ4.decompress(memoryview(data)[_SIZE.size :], size)).cast("B")


def table_bytes(table: pa.Table) -> memoryview:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return memoryview(sink.getvalue()).cast("B")


def table_from(data: Bytes) -> pa.Table:
    return pa.ipc.open_stream(pa.py_buffer(data)).read_all() if len(data) else pa.table({})


def joined_table_from(parts: Sequence[Bytes]) -> pa.Table:
    """Tables of one `schema_of` as one. Opening each by itself would cost six times as much."""
    head = len(schema_of(parts[0]))
    return table_from(b"".join([parts[0][:head], *(part[head:-_END_SIZE] for part in parts)]))


def schema_of(data: Bytes) -> bytes:
    """The first message of an Arrow stream: four bytes of a marker, four of its size, and the schema."""
    return bytes(data[: 8 + int.from_bytes(data[4:8], "little")])
