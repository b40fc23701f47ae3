"""The peaks of a sample's density, from its graph of nearest neighbours.

Each record climbs to a denser neighbour, which gives many small basins. They are joined unless a valley
lies between them, and what is left are the peaks.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.stream.density.basins import SIZE, SUMS, Basins, climb, join, join_across_valleys, measure
from anabranch.stream.density.neighbours import NEIGHBOURS, nearest_neighbours
from anabranch.stream.points import Doubles, Integers, Singles, as_rows

MOST_DIMENSIONS, FLAT_DIMENSIONS = 10, 2.5
CLEAR, EASING = 2.5, 0.35
"""A score that chance hardly reaches, and how much less each further valley needs after the second."""
CLEAR_IN_DEPTH = 2.25
"""Where records are not flat, chance valleys are faint, so one with this score vouches for the rest."""
DROP = 3.0
"""Valleys do not vouch for those that are this many times fainter than the last of them."""


class Peaks(NamedTuple):
    """Each basin's centre and peak; how many valleys there were, and how many of them part peaks."""

    centres: Doubles
    peaks: Integers
    valleys: int
    real_valleys: int


def find_peaks(points: Singles, rows: Integers, earlier: int = 0) -> Peaks:
    """For a sample's points, and their rising `rows` in the stream.

    If the `earlier` look found several real valleys, as many need less to stay.
    """
    neighbours, squares = nearest_neighbours(points, len(rows))
    # In D dimensions, a ball that holds four times the records is 4^(1/D) times as wide.
    ratios = np.sort(squares[:, -1] / squares[:, NEIGHBOURS // 4 - 1])
    growth = math.log(ratios[len(rows) // 2]) / 2
    dimensions = math.log(4) / max(growth, math.log(4) / MOST_DIMENSIONS)
    density = -dimensions / 2 * np.log(squares @ np.full(NEIGHBOURS, 1 / NEIGHBOURS))

    of_record, summits = np.empty(len(rows), np.int64), np.empty(len(rows))
    number, width = climb(neighbours, density, of_record, summits), points.shape[1]
    links, shared, saddles, valleys, tried = np.zeros((5, number, number))
    basins = Basins(
        points=as_rows(points, len(rows)),
        of_record=of_record,
        owners=np.arange(number),
        summits=summits[:number],
        totals=np.zeros((number, SUMS + width)),
        links=links,
        shared=shared,
        saddles=saddles,
        valleys=valleys,
        axis=np.zeros(width),
        dimensions=dimensions,
    )
    measure(basins, neighbours, density, np.full(len(rows), -1))
    centres = basins.totals[:, SUMS:] / basins.totals[:, SIZE, None]
    join(basins, rows, np.zeros(number, np.int64), tried)

    peaks, parents, scores = basins.owners.copy(), np.arange(number), np.zeros(number)
    join_across_valleys(basins, parents, scores)
    joined = np.flatnonzero(parents != np.arange(number))
    if not len(joined):
        return Peaks(centres=centres, peaks=peaks, valleys=0, real_valleys=0)
    joined = joined[np.argsort(-scores[joined], kind="stable")]
    credit, parting = EASING * min(max(earlier - 1, 0), 2), 0
    for massif in set(basins.owners[joined].tolist()):
        own = joined[basins.owners[joined] == massif]
        real = own[: real_valleys(scores[own] + credit * (np.arange(len(own)) < earlier), dimensions)]
        parents[real], parting = real, parting + len(real)
    return Peaks(centres=centres, peaks=_roots(parents)[peaks], valleys=len(joined), real_valleys=parting)


def real_valleys(scores: Doubles, dimensions: float) -> int:
    """How many of the valleys among linked peaks, deepest first, are real. Many vouch for each other."""
    drops = np.flatnonzero(scores[:-1] > DROP * scores[1:]) + 1
    if len(drops):
        return int(drops[0]) + real_valleys(scores[drops[0] :], dimensions)
    if dimensions > FLAT_DIMENSIONS and scores[0] > CLEAR_IN_DEPTH:
        return len(scores)
    needed = CLEAR - EASING * np.maximum(np.arange(len(scores)) - 1, 0)
    return int(np.flatnonzero(scores > needed).max(initial=-1)) + 1


def _roots(parents: NDArray[np.integer]) -> Integers:
    while not np.array_equal(parents, further := parents[parents]):
        parents = further
    return parents.astype(np.int64)
