"""Requests as Prometheus writes them."""

import struct

import pyarrow as pa


def _varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _field(number, data):
    return _varint(number << 3 | 2) + _varint(len(data)) + data


def write_request(samples, metadata=()):
    """Protobuf, from (labels, milliseconds, value). It is encoded by hand, as specified."""
    series = (
        b"".join(
            _field(1, _field(1, name.encode()) + _field(2, text.encode()))
            for name, text in sorted(labels.items())
        )
        + _field(2, b"\x09" + struct.pack("<d", value) + b"\x10" + _varint(stamp))
        for labels, stamp, value in samples
    )
    return b"".join([*(_field(1, one) for one in series), *(_field(3, _field(2, name)) for name in metadata)])


def remote_write(samples, metadata=()):
    """A request's body."""
    return pa.compress(write_request(samples, metadata), "snappy", asbytes=True)


REMOTE_WRITE_HEADERS = {
    "Content-Type": "application/x-protobuf",
    "Content-Encoding": "snappy",
    "X-Prometheus-Remote-Write-Version": "0.1.0",
}
