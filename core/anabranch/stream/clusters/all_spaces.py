"""One pane in every space, in one call, since a call from Python adds much to a small subspace's work."""

from typing import NamedTuple

import numpy as np
from numba.typed import List
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.simd import WIDTH, borrow
from anabranch.stream.clusters.one_space import Found, Kept, Output, Pane, cluster_space
from anabranch.stream.graph.scratch import SearchScratch, borrowed
from anabranch.stream.ids.assignment import MOST_SLOTS
from anabranch.stream.points import Doubles, Labels, Singles


class Clustered(NamedTuple):
    """What the kernel found, with an item for each space. `notes` has only the rows of those with any."""

    tables: list[Labels]
    breakers: list[Labels]
    notes: dict[int, list[list[float]]]
    outliers: list[int]
    thresholds: list[float]

    def add(self, found: list[Found], output: Output) -> None:
        """Parts the output of one call among its spaces."""
        tables, breakers = output.tables[: found[-1][0]].copy(), output.breakers[: found[-1][1]].copy()
        none, rows, flagged, noted = breakers[:0], 0, 0, 0
        for rows_end, flagged_end, noted_end, outliers, threshold in found:
            if noted_end > noted:
                self.notes[len(self.tables)] = output.notes[noted:noted_end].tolist()
            self.tables.append(tables[rows:rows_end])
            self.breakers.append(breakers[flagged:flagged_end] if flagged_end > flagged else none)
            self.outliers.append(outliers)
            self.thresholds.append(threshold)
            rows, flagged, noted = rows_end, flagged_end, noted_end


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
    """Clusters one pane of `values` in the spaces from `begin` on, and fills its labels and scores in each.

    It stops where `output` is half full, and before a space whose `clusters` may be too short.
    The first `context` records are from earlier groups. They link and get labels, but are in no count.
    """
    settings, scratch, labels, scores = options[0], borrowed(scratch), borrow(labels), borrow(scores)
    in_pane = borrow(values)[:, settings.start : settings.start + settings.records]
    pane = Pane(in_pane, borrow(scale), borrow(points), borrow(subspace_points))
    tables, breakers, notes = borrow(output.tables), borrow(output.breakers), borrow(output.notes)
    found = [(0, 0, 0, 0, 0.0) for _ in range(0)]
    rows = flagged = noted = 0
    start, stop = settings.start, settings.start + len(points) * WIDTH
    for row in range(begin, len(spaces)):
        rest = Output(tables[rows:], breakers[flagged:], notes[noted:])
        own_labels, own_scores, known = (
            labels[row, start:stop],
            scores[row, start:stop],
            labels[0, start:stop],
        )
        own = cluster_space(spaces[row], settings, pane, scratch, own_labels, own_scores, known, rest)
        if own[0] < 0:
            break
        rows, flagged, noted = rows + own[0], flagged + own[1], noted + own[2]
        found.append((rows, flagged, noted, own[3], own[4]))
        if 2 * max(rows, flagged) > len(tables) or 2 * noted > len(notes):
            break
    return found


@kernel
def enlist(spaces: list[Kept] | None, row: int, kept: Kept) -> list[Kept] | None:
    """Starts, extends or amends a typed list, whose own methods would be compiled anew in each process.
    Only a new one is returned, since that is slow."""
    if spaces is None:
        return List([kept])
    if row < len(spaces):
        spaces[row] = kept
    else:
        spaces.append(kept)
    return None
