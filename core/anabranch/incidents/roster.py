"""Gives each key a slot in the kernel's arrays, and each variable a column."""

import heapq
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.incidents.state import (
    GAP_SHARE,
    KEPT,
    MEMBER,
    PANEL,
    blank,
    clear,
    part_of,
    place,
    row_of,
    rows_of,
)
from anabranch.intake.variables import MAX_VARIABLES, Variable

SHARD = 16  # keys that are saved together


class Roster:
    """`changed` holds the shards whose keys have changed since they were last saved."""

    def __init__(self) -> None:
        self.state = blank(1, 0)
        self.names: list[Variable] = []
        self.columns: dict[Variable, int] = {}
        self.keys: list[str | None] = []
        self.slots: dict[str | None, int] = {}
        self.free: list[int] = []
        self.changed: set[int] = set()

    def sources(self, values: NDArray[np.float64], names: Sequence[Variable]) -> NDArray[np.int64]:
        """Each column's row of `values`, or -1. New variables take columns as their first values come."""
        if list(names) == self.names:
            return np.arange(len(names))
        arrivals = []
        for source, name in enumerate(names):
            if name not in self.columns and (finite := np.isfinite(values[source])).any():
                arrivals.append((int(finite.argmax()), isinstance(name, str), name))
        if arrivals:
            self.add_variables([name for _, _, name in sorted(arrivals)])
        return self.rows_of(names)

    def rows_of(self, names: Sequence[Variable]) -> NDArray[np.int64]:
        given = {name: source for source, name in enumerate(names)}
        return np.array([given.get(name, -1) for name in self.names], np.int64)

    def successions(
        self, values: NDArray[np.float64], names: Sequence[Variable]
    ) -> list[tuple[int, Variable]]:
        """For each new variable past the limit, the column of an absent one: the quietest, and least seen."""
        if len(self.names) + len(names) <= MAX_VARIABLES:
            return []
        present = {name for name, row in zip(names, values, strict=True) if np.isfinite(row).any()}
        homeless = sorted(present - self.columns.keys(), key=str)[MAX_VARIABLES - len(self.names) :]
        used, columns = slice(max(1, len(self.keys))), slice(len(self.names))
        gaps, members = (row_of(self.state, used, row)[:, columns] for row in (GAP_SHARE, MEMBER))
        order = np.lexsort((-gaps.min(axis=0), members.max(axis=0))).tolist()
        return list(
            zip((column for column in order if self.names[column] not in present), homeless, strict=False)
        )

    def rename(self, column: int, name: Variable) -> None:
        del self.columns[self.names[column]]
        self.names[column], self.columns[name] = name, column

    def add_variables(self, names: Sequence[Variable]) -> None:
        if (count := len(self.names) + len(names)) > MAX_VARIABLES:
            raise InputError(
                f"The stream has had {count:,} variables, but at most {MAX_VARIABLES:,} are watched."
            )
        self.names += names
        self.columns = {name: column for column, name in enumerate(self.names)}
        self.resize(len(self.state.keys))

    def slots_of(self, codes: NDArray[np.integer], keys: Sequence[str | None]) -> NDArray[np.int64]:
        """Each record's slot. New keys take slots as their first records come."""
        if len(keys) == 1 and (slot := self.slots.get(keys[0])) is not None:
            self.changed.add(slot // SHARD)
            return np.full(len(codes), slot)
        used, firsts = np.unique(codes, return_index=True)
        used = used[np.argsort(firsts)].tolist()
        if (needed := len(self.slots) + sum(keys[code] not in self.slots for code in used)) > len(
            self.state.keys
        ):
            self.resize(4 * needed - 3)
        table = np.zeros(len(keys), np.int64)
        table[used] = slots = [self._slot(keys[code]) for code in used]
        self.changed.update(slot // SHARD for slot in slots)
        return table[codes]

    def forget(self, key: str | None) -> None:
        slot = self.slots.pop(key)
        heapq.heappush(self.free, slot)
        clear(self.state, slice(slot, slot + 1))
        self.changed.add(slot // SHARD)

    def restart(self, column: int) -> None:
        """Makes every key forget a variable."""
        state, used, fresh = self.state, slice(len(self.keys)), blank(1, min(len(self.names), PANEL))
        clear(fresh, slice(1))
        state.keys["variables"][used] -= np.isfinite(state.origin[used, column])
        state.keys["members"][used] -= rows_of(state, used, column)[:, MEMBER].astype(int)
        for name in KEPT[1:]:
            part_of(state, name, used, column)[:] = part_of(fresh, name, 0, 0)
        panel = column - column % PANEL
        for pairs in (state.covariance, state.weights):
            pairs[used, column - panel, panel : panel + PANEL] = 0
        self.changed.update(slot // SHARD for slot in range(len(self.keys)))

    def resize(self, room: int) -> None:
        old, used = self.state, slice(len(self.keys))
        self.state = blank(room, len(self.names))
        clear(self.state, used)
        place(self.state, used, {name: getattr(old, name)[used] for name in KEPT})

    def _slot(self, key: str | None) -> int:
        if (slot := self.slots.get(key)) is None:
            slot = self.slots[key] = heapq.heappop(self.free) if self.free else len(self.keys)
            self.keys[slot : slot + 1] = [key]
            clear(self.state, slice(slot, slot + 1))
        return slot
