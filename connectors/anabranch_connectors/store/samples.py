"""The sample records of findings, which outlive the disk budget. Their variables' names are stored once."""

import hashlib
from collections.abc import Iterable
from functools import cache

import msgspec
import numpy as np

from anabranch_connectors.store.model import GroupDetail, Record, record_values
from anabranch_connectors.store.storage import StreamStorage, Writes

_VALUES = 2_000
"""A finding keeps about this many values, so those of a wide stream keep fewer records, down to two."""
_TEXT = 1_000


class _Sample(msgspec.Struct, array_like=True, gc=False):
    row: int
    group: int
    time: float | None
    names: int
    values: bytes
    text: dict[str, str | None]


_sample = msgspec.msgpack.Decoder(_Sample).decode


def kept_rows(variables: int) -> int:
    return max(2, _VALUES // max(1, variables))


def keep(stored: dict[int, int], group: GroupDetail, rows: Iterable[int], writes: Writes) -> None:
    """Stores those of the group's records. `stored` maps each stored row to the key of its names."""
    packed = msgspec.msgpack.encode(group.variables)
    names = int.from_bytes(hashlib.blake2b(packed, digest_size=6).digest())
    if names != next(reversed(stored.values()), None):
        writes.replace("sample-names", names, packed)
    for row in rows:
        index = int(group.rows.searchsorted(row))
        text = {name: value and value[:_TEXT] for name, value in group.text_of(index).items()}
        sample = _Sample(row, group.index, group.time_of(index), names, group.values[index].tobytes(), text)
        writes.append("samples", row, msgspec.msgpack.encode(sample))
        stored[row] = names


def forget(stored: dict[int, int], needed: set[int], writes: Writes) -> None:
    names = set(stored.values())
    for row in stored.keys() - needed:
        del stored[row]
        writes.remove("samples", row)
    for key in names - set(stored.values()):
        writes.remove("sample-names", key)


def read(storage: StreamStorage, rows: Iterable[int]) -> list[Record]:
    @cache
    def variables(key: int) -> list[list[str]]:
        return [msgspec.msgpack.decode(packed) for packed in storage.rows("sample-names", key, key)]

    return [
        Record(
            each.row,
            each.group,
            each.time,
            record_values(names, np.frombuffer(each.values)[None])[0],
            each.text,
        )
        for row in rows
        for each in map(_sample, storage.rows("samples", row, row))
        for names in variables(each.names)
    ]
