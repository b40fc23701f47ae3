"""What a space has to tell beyond labels: rows of `notes`, each a kind and up to four numbers."""

from typing import Any

from anabranch.compiling import leaf
from anabranch.stream.points import Doubles
from anabranch.stream.results import LineageKind

BIRTH, SPLIT, MERGE, EXPIRY, RETURN = range(5)
"""Followed by the cluster's id, and the other cluster's or -1."""
LINEAGE_KINDS: tuple[LineageKind, ...] = ("birth", "split", "merge", "expiry", "return")

APART, BREAKS = 5, 6
"""Outliers of one kind with the same variable most to blame. Followed by that variable, their number, the
worst one and its score."""


@leaf
def note(space: Any, notes: Doubles, row: tuple[float, float, float, float, float]) -> None:
    for index in range(5):
        notes[space.notes, index] = row[index]
    space.notes += 1
