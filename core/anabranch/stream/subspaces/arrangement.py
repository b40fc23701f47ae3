"""Which variables form which subspace, and how one such layout differs from another."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from anabranch.intake.variables import Variable
from anabranch.stream.results import Change
from anabranch.stream.sentences import counted, listing, opening_sentence, sentence
from anabranch.stream.variables.state import IDLE, LEFT_OUT, UNLINKED


@dataclass(slots=True)
class Arrangement:
    """Every variable stands in one list. `valleys` are unlinked, but form a subspace of their own."""

    blocks: list[list[Variable]] = field(default_factory=list)
    valleys: list[Variable] = field(default_factory=list)
    unlinked: list[Variable] = field(default_factory=list)
    idle: list[Variable] = field(default_factory=list)
    left_out: list[Variable] = field(default_factory=list)

    @classmethod
    def of(cls, names: tuple[Variable, ...], variables: NDArray[np.void]) -> "Arrangement":
        layout = cls()
        lists = {UNLINKED: layout.unlinked, IDLE: layout.idle, LEFT_OUT: layout.left_out}
        for name, place, valley in zip(
            names, variables["place"].tolist(), variables["valley"].tolist(), strict=True
        ):
            if place not in lists:
                layout.blocks.append(lists.setdefault(place, []))
            (layout.valleys if valley else lists[place]).append(name)
        return layout

    def names(self) -> list[Variable]:
        return [
            name
            for names in (*self.blocks, self.valleys, self.unlinked, self.idle, self.left_out)
            for name in names
        ]

    def same_as(self, other: "Arrangement") -> bool:
        return self._sets() == other._sets()

    def _sets(self) -> tuple[object, ...]:
        return {frozenset(block) for block in self.blocks}, *map(
            set, (self.valleys, self.unlinked, self.idle, self.left_out)
        )


def opening(layout: Arrangement, group: int) -> Change:
    return Change(group, opening_sentence(layout.blocks, layout.valleys, len(layout.names())))


def compare(before: Arrangement, after: Arrangement, began_group: int) -> Change:
    """A subspace continues the earlier one with which it shares most; the other variables joined or left."""
    homes = {name: index for index, block in enumerate(before.blocks) for name in block}
    shared = Counter(
        (homes[name], index) for index, block in enumerate(after.blocks) for name in block if name in homes
    )
    continues: dict[int, int] = {}
    for (old, new), size in shared.most_common():
        if size > 1 and new not in continues and old not in continues.values():
            continues[new] = old
    stayed = {name for new, old in continues.items() for name in after.blocks[new] if homes.get(name) == old}
    stayed |= set(before.valleys) & set(after.valleys)
    known, present = set(before.names()), set(after.names())
    was_idle, is_idle = set(before.idle), set(after.idle)

    def moved(layout: Arrangement) -> list[Variable]:
        return [name for block in (*layout.blocks, layout.valleys) for name in block if name not in stayed]

    change = Change(
        began_group,
        "",
        joined=moved(after),
        left=[name for name in moved(before) if name in present],
        woke=[
            name
            for name in before.idle
            if name in present and name not in is_idle and name not in after.left_out
        ],
        idled=[
            name
            for name in after.idle
            if name in known and name not in was_idle and name not in before.left_out
        ],
        added=[name for name in after.names() if name not in known],
        removed=[name for name in before.names() if name not in present],
    )
    counters = [name for name in after.left_out if name not in before.left_out]
    released = [name for name in before.left_out if name in present and name not in after.left_out]
    change.sentence = _change_sentence(change, after.blocks, counters, released)
    return change


def _change_sentence(
    change: Change, blocks: list[list[Variable]], counters: list[Variable], released: list[Variable]
) -> str:
    joined, still = set(change.joined), {*change.joined, *change.idled, *counters}
    regrouped = sorted((block for block in blocks if joined & set(block)), key=len, reverse=True)
    clauses = []
    for block in regrouped[:2]:
        new, old = [name for name in block if name in joined], [name for name in block if name not in joined]
        verb = "moves" if len(new) == 1 else "move"
        clauses.append(f"{listing(new)} now {verb} {f'with {listing(old, 2)}' if old else 'together'}")
    if len(regrouped) > 2:
        clauses.append(f"{counted(len(regrouped) - 2, 'other subspace')} formed or grew")
    linked = {name for block in blocks for name in block}
    for names, one, several in (
        (
            [name for name in change.joined if name not in linked],
            "now switches between distinct levels",
            "now switch between distinct levels",
        ),
        ([name for name in change.left if name not in still], "left its subspace", "left their subspaces"),
        (change.woke, "began to vary", "began to vary"),
        (change.idled, "stopped varying", "stopped varying"),
        (change.added, "is new", "are new"),
        (change.removed, "is gone", "are gone"),
        (counters, "only rises, so it is left out", "only rise, so they are left out"),
        (released, "no longer only rises, so it is used", "no longer only rise, so they are used"),
    ):
        if names:
            clauses.append(f"{listing(names)} {one if len(names) == 1 else several}")
    return sentence(clauses)
