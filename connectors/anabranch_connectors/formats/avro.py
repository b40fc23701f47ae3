"""Avro's files, which carry their schema. Its records are then read as JSON's are."""

from collections.abc import Iterator
from typing import Any

import msgspec

from anabranch.errors import InputError
from anabranch_connectors.formats import inputs
from anabranch_connectors.formats.contract import Content, Format
from anabranch_connectors.formats.json_records import JsonRecords
from anabranch_connectors.records.pieces import Piece


def _records(content: Content) -> Iterator[Any]:
    import fastavro

    try:
        yield from map(msgspec.to_builtins, fastavro.reader(inputs.as_file(content.chunks)))
    except InputError:
        raise
    except Exception as error:  # fastavro lets through whatever a codec or a bad length raises
        raise InputError(
            f"it is not a whole Avro file ({str(error)[:200] or type(error).__name__})."
        ) from None


def _read(content: Content) -> Iterator[Piece]:
    return JsonRecords(content.columns).from_values(enumerate(_records(content), 1))


def _refuse(content: Content) -> Iterator[Piece]:
    raise InputError("Protobuf does not carry its schema. Read it from a topic, with --schema-registry.")


AVRO = Format(
    read=_read,
    recognises=lambda content: content.head.startswith(b"Obj\1"),
    media_types=("application/avro",),
    is_text=False,
)
PROTOBUF = Format(read=_refuse, is_text=False)
