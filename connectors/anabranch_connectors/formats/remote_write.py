"""Prometheus's remote write, version 1: Protobuf under Snappy. Each sample is a record in long form."""

from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
from cramjam import DecompressionError, snappy

from anabranch.errors import InputError
from anabranch_connectors.formats import series
from anabranch_connectors.formats.contract import Content, Format, NoRecords
from anabranch_connectors.formats.prometheus import name_series
from anabranch_connectors.records.numbers import as_arrow
from anabranch_connectors.records.pieces import Piece

MEDIA_TYPE = "application/x-protobuf"
_MOST_EXPANSION = 22  # Snappy's longest copy is 64 bytes for 3
_MESSAGES = {
    "Label": {"name": (1, "string"), "value": (2, "string")},
    "Sample": {"value": (1, "double"), "timestamp": (2, "int64")},
    # Labels stay bytes, so that a series that came before is known without reading them.
    "Series": {"labels": (1, "repeated bytes"), "samples": (2, "repeated Sample")},
    "Request": {
        "series": (1, "repeated Series"),
        "metadata": (3, "repeated bytes"),
        "symbols": (4, "repeated bytes"),
    },
}


@cache
def _message(name: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="remote.proto", syntax="proto3")
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for attribute, (number, declared) in fields.items():
            *repeated, kind = declared.split()
            typed = {"type_name": kind} if kind in _MESSAGES else {"type": f"TYPE_{kind.upper()}"}
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            described.field.add(name=attribute, number=number, label=label, **typed)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def _unpacked(data: bytes) -> bytes:
    if snappy.decompress_raw_len(data) > _MOST_EXPANSION * len(data):
        raise ValueError("it is not Snappy")
    return bytes(snappy.decompress_raw(data))


@lru_cache(maxsize=200_000)
def _named(labels: tuple[bytes, ...], by: tuple[str, ...]) -> tuple[dict[str, str], str]:
    return name_series({label.name: label.value for label in map(_message("Label").FromString, labels)}, by)


def _read(content: Content) -> Iterator[Piece]:
    from google.protobuf.message import DecodeError

    by = content.columns.options.by
    try:
        request = _message("Request").FromString(_unpacked(b"".join(content.chunks)))
        samples = [
            (named, sample.timestamp, sample.value)
            for one in request.series
            for named in (_named(tuple(one.labels), by),)
            for sample in one.samples
        ]
    except (DecodeError, DecompressionError, ValueError) as error:
        raise InputError(f"it is not a remote write of Prometheus's ({error}).") from None
    if request.symbols:
        raise InputError("it is remote write 2.0. Set protobuf_message: prometheus.WriteRequest.")
    # NaN marks a series that has gone stale.
    if not (samples := [sample for sample in samples if sample[2] == sample[2]]):
        raise NoRecords("it holds no samples.")
    samples.sort(key=lambda sample: sample[1])
    named, stamps, values = zip(*samples, strict=True)
    columns = {series.TIME: as_arrow(np.array(stamps) / 1e3)}
    columns |= {
        tag: pa.array([keys.get(tag) for keys, _ in named], pa.string()) for tag in by or [series.SOURCE]
    }
    columns |= {series.NAME: pa.array([name for _, name in named]), series.VALUE: as_arrow(np.array(values))}
    yield Piece(pa.table(columns), np.arange(1, len(samples) + 1), unit="sample", roles=series.LONG_ROLES)


REMOTE_WRITE = Format(read=_read, media_types=(MEDIA_TYPE,), is_text=False)
