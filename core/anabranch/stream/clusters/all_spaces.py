"""One pane in every space, in one call, since a call from Python adds much to a small subspace's work."""

import numpy as np
from numba.typed import List
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.simd import borrow
from anabranch.stream.clusters.one_space import Found, Kept, Output, Pane, cluster_space
from anabranch.stream.graph.scratch import SearchScratch, borrowed
from anabranch.stream.ids.assignment import MOST_SLOTS
from anabranch.stream.points import Doubles, Labels, Singles


def new_output(variables: int, records: int) -> Output:
    """It has twice the room that one space can need."""
    notes = np.zeros((2 * (MOST_SLOTS + records + 2 * variables), 5))
    return Output(np.zeros((2 * records, 3), np.int32), np.zeros(2 * records, np.int32), notes)


@kernel
def cluster_spaces(
    spaces: list[Kept],
    begin: int,
    options: NDArray[np.void],
    values: Doubles,
    scale: Doubles,
    points: Singles,
    subspace_points: Singles,
    scratch: SearchScratch,
    labels: Labels,
    scores: Singles,
    output: Output,
) -> list[Found]:
    """Clusters one pane of `values` in the spaces from `begin` on, and fills their rows of labels and scores.

    It stops where `output` is half full, and before a space whose `clusters` may be too short.
    The first `context` records are from earlier groups. They link and get labels, but are in no count.
    """
    settings, scratch, labels, scores = options[0], borrowed(scratch), borrow(labels), borrow(scores)
    in_pane = borrow(values)[:, settings.start : settings.start + settings.records]
    pane = Pane(in_pane, borrow(scale), borrow(points), borrow(subspace_points))
    tables, breakers, notes = borrow(output.tables), borrow(output.breakers), borrow(output.notes)
    found = [(0, 0, 0, 0, 0.0) for _ in range(0)]
    rows = flagged = noted = 0
    for row in range(begin, len(spaces)):
        rest = Output(tables[rows:], breakers[flagged:], notes[noted:])
        own = cluster_space(spaces[row], settings, pane, scratch, labels[row], scores[row], labels[0], rest)
        if own[0] < 0:
            break
        rows, flagged, noted = rows + own[0], flagged + own[1], noted + own[2]
        found.append((rows, flagged, noted, own[3], own[4]))
        if 2 * max(rows, flagged) > len(tables) or 2 * noted > len(notes):
            break
    return found


@kernel
def enlist(spaces: list[Kept] | None, row: int, kept: Kept) -> list[Kept]:
    """Starts, extends or amends a typed list, whose own methods would be compiled anew in each process."""
    if spaces is None:
        return List([kept])
    if row < len(spaces):
        spaces[row] = kept
    else:
        spaces.append(kept)
    return spaces
