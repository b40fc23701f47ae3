"""A detector's state as MessagePack, in parts: one for the whole, and one for each shard of keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeVar

import msgspec
import numpy as np

from anabranch.errors import InputError
from anabranch.incidents.episodes import Casebook
from anabranch.incidents.groups import GroupWatch
from anabranch.incidents.ledger import LedgerState
from anabranch.incidents.roster import SHARD, Roster
from anabranch.incidents.state import KEPT, clear, place
from anabranch.intake.variables import Variable

FORMAT = 2
HEAD = "head"
Saved = TypeVar("Saved")


@dataclass
class _Formatted:
    format: int


@dataclass
class Head(_Formatted):
    accept_after: int | None
    next_row: int
    names: list[Variable]
    rates: list[Variable]
    slots: int
    ledger: LedgerState
    groups: GroupWatch


@dataclass
class _Shard:
    keys: list[tuple[int, str | None, Casebook | None]]
    arrays: dict[str, tuple[tuple[int, ...], memoryview]]


def save_shard(roster: Roster, books: Mapping[int, Casebook], shard: int) -> bytes:
    slots = range(shard * SHARD, min((shard + 1) * SHARD, len(roster.keys)))
    arrays = {name: getattr(roster.state, name)[slots.start : slots.stop] for name in KEPT}
    return msgspec.msgpack.encode(
        _Shard(
            keys=[
                (slot, roster.keys[slot], books.get(slot))
                for slot in slots
                if roster.slots.get(roster.keys[slot]) == slot
            ],
            arrays={
                name: (array.shape, array.reshape(-1).view(np.uint8).data) for name, array in arrays.items()
            },
        )
    )


def restore(parts: Mapping[str, bytes]) -> tuple[Head, Roster, dict[int, Casebook]]:
    if (version := decode(_part(parts, HEAD), _Formatted).format) != FORMAT:
        raise InputError(
            f"This state has format {version}, but this Anabranch reads format {FORMAT}. Upgrade it."
        )
    head, roster, books = decode(parts[HEAD], Head), Roster(), {}
    roster.add_variables(head.names)
    roster.resize(max(head.slots, 1))
    roster.keys = [None] * head.slots
    clear(roster.state, slice(head.slots))
    for start in range(0, head.slots, SHARD):
        shard = decode(_part(parts, str(start // SHARD)), _Shard)
        arrays = {
            name: np.frombuffer(contents, getattr(roster.state, name).dtype).reshape(shape)
            for name, (shape, contents) in shard.arrays.items()
        }
        place(roster.state, slice(start, start + len(arrays["keys"])), arrays)
        for slot, key, book in shard.keys:
            roster.keys[slot], roster.slots[key] = key, slot
            if book is not None:
                books[slot] = book
    roster.free = sorted(set(range(head.slots)) - set(roster.slots.values()))
    return head, roster, books


def decode(data: bytes, kind: type[Saved]) -> Saved:
    try:
        return msgspec.msgpack.decode(data, type=kind)
    except msgspec.DecodeError as error:
        raise InputError(f"These bytes are not a detector's saved state: {error}.") from error


def _part(parts: Mapping[str, bytes], name: str) -> bytes:
    if name not in parts:
        raise InputError(f'The detector\'s saved state lacks its part "{name}".')
    return parts[name]
