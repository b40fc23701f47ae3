"""Basins, each the records that climb to one summit of the density, and the valleys between them."""

import math
from typing import NamedTuple

import numpy as np

from anabranch.compiling import kernel, leaf, routine
from anabranch.stream.density.neighbours import NEIGHBOURS
from anabranch.stream.points import Doubles, Integers, Labels, Singles, widen

CLIMB = 3
"""A record climbs to one of this many nearest neighbours."""
LEAST_RECORDS = 8
FAINT = 1.1
"""A valley under this score parts nothing."""
STRANGERS = 3.0
"""The score of links whose ends share no neighbours. It shows valleys that many variables would hide."""
ELONGATION = 1.2
"""What a valley's score loses where records lie along a line, since chance cuts a line most easily."""
THIN, THIN_DIMENSIONS = 0.9, 2
"""Where this share of two basins' variance lies along a line, they form a tube. Noise across it makes it seem
to fill many dimensions, which would magnify every chance dip, so it counts as filling no more than these."""
WANDERING = 0.75

SIZE, SHARED, SQUARES, SUMS = range(4)
"""The columns of `Basins.totals`: records, the neighbours that they share with their neighbours, their
squared lengths, and then a sum for each variable."""


class Basins(NamedTuple):
    """A sample's basins as they are joined. One that has become part of another has no links left."""

    points: Singles  # (records, variables), in the stream's order
    of_record: Integers
    owners: Integers  # the basin that each has become part of
    summits: Doubles  # its greatest log density
    totals: Doubles
    links: Doubles  # between each two: how many,
    shared: Doubles  # the neighbours that their ends share,
    saddles: Doubles  # the greatest log density at which one runs,
    valleys: Doubles  # and the valley's score where it is known, else 0
    axis: Doubles  # scratch, with an item for each variable
    dimensions: float  # that the records fill, by which the density was reckoned


@kernel
def climb(neighbours: Labels, density: Doubles, of_record: Integers, summits: Doubles) -> int:
    """Fills in each record's basin, and the start of `summits`. Returns how many basins there are."""
    number = 0
    for record in range(len(density)):
        of_record[record] = record
        for rank in range(CLIMB - 1, -1, -1):
            if density[neighbours[record, rank]] > density[record]:
                of_record[record] = neighbours[record, rank]
        if of_record[record] == record:
            of_record[record], summits[number] = ~number, density[record]
            number += 1
    for record in range(len(density)):
        while of_record[record] >= 0:
            of_record[record] = of_record[of_record[record]]
    for record in range(len(density)):
        of_record[record] = ~of_record[record]
    return number


@leaf
def _link(basins: Basins, one: int, two: int, links: float, shared: float, saddle: float) -> None:
    saddle = max(saddle, basins.saddles[one, two]) if basins.links[one, two] else saddle
    basins.saddles[one, two] = basins.saddles[two, one] = saddle
    basins.links[one, two] = basins.links[two, one] = basins.links[one, two] + links
    basins.shared[one, two] = basins.shared[two, one] = basins.shared[one, two] + shared


@kernel
def measure(basins: Basins, neighbours: Labels, density: Doubles, marks: Integers) -> None:
    """Fills the totals and the links. `marks` is scratch, with -1 for each record."""
    points = basins.points
    for record in range(len(points)):
        one = basins.of_record[record]
        totals = basins.totals[one]
        totals[SIZE] += 1
        for variable in range(points.shape[1]):
            totals[SQUARES] += np.float64(points[record, variable]) ** 2
            totals[SUMS + variable] += points[record, variable]
        for rank in range(NEIGHBOURS):
            marks[np.uint64(neighbours[record, rank])] = record
        for rank in range(NEIGHBOURS):
            neighbour, shared = np.uint64(neighbours[record, rank]), 0
            for further in range(NEIGHBOURS):
                shared += marks[np.uint64(neighbours[neighbour, further])] == record
            totals[SHARED] += shared
            two = basins.of_record[neighbour]
            if one != two:
                _link(basins, one, two, 1.0, float(shared), min(density[record], density[neighbour]))


@leaf
def _depth(basins: Basins, one: int, two: int, weight: float) -> float:
    """How far the density falls between two basins, and how few neighbours the records there share."""
    a, b = basins.totals[one], basins.totals[two]
    usual = (a[SHARED] + b[SHARED]) / (NEIGHBOURS * (a[SIZE] + b[SIZE]))
    strangers = 1 - basins.shared[one, two] / basins.links[one, two] / usual
    fall = min(basins.summits[one], basins.summits[two]) - basins.saddles[one, two]
    return weight * fall + STRANGERS * strangers


@routine
def _valley(basins: Basins, one: int, two: int) -> float:
    """The depth, less for the share of the two basins' variance that lies along the line between them."""
    a, b, axis = basins.totals[one], basins.totals[two], basins.axis
    size, variance = a[SIZE] + b[SIZE], a[SQUARES] + b[SQUARES]
    length, middle, lengthwise = 1e-30, 0.0, 0.0
    for variable in range(len(axis)):
        axis[variable] = step = b[SUMS + variable] / b[SIZE] - a[SUMS + variable] / a[SIZE]
        centre = (a[SUMS + variable] + b[SUMS + variable]) / size
        length, middle, variance = length + step**2, middle + centre * step, variance - size * centre**2
    for record in range(len(basins.points)):
        owner = basins.owners[np.uint64(basins.of_record[record])]
        if owner in (one, two):
            along = -middle
            for variable in range(len(axis)):
                along += basins.points[record, variable] * axis[variable]
            lengthwise += along**2
    share = lengthwise / (length * variance)
    weight = min(THIN_DIMENSIONS / basins.dimensions, 1.0) if share > THIN else 1.0
    return _depth(basins, one, two, weight) - ELONGATION * share


@routine
def _wandered(basins: Basins, rows: Integers, one: int, two: int) -> bool:
    """Whether the stream seldom passes between two basins, and then in short steps at its usual pace.

    A slow variable lingers here and there, which makes peaks that mean nothing.
    """
    a, b, points = basins.totals[one], basins.totals[two], basins.points
    way, chance = a[SQUARES] / a[SIZE] + b[SQUARES] / b[SIZE], 2 * a[SIZE] * b[SIZE] / (a[SIZE] + b[SIZE])
    for variable in range(points.shape[1]):
        way -= 2 * a[SUMS + variable] / a[SIZE] * b[SUMS + variable] / b[SIZE]
    previous, before = -1, -1
    crossings = stays = crossed = pace_across = pace_within = 0.0
    for record in range(len(points)):
        owner = basins.owners[np.uint64(basins.of_record[record])]
        if owner not in (one, two):
            continue
        if previous >= 0:
            square = 0.0
            for variable in range(points.shape[1]):
                square += (points[record, variable] - points[previous, variable]) ** 2
            pace = math.sqrt(square / (rows[record] - rows[previous]))
            if owner == before:
                stays, pace_within = stays + 1, pace_within + pace
            else:
                crossings, crossed, pace_across = (
                    crossings + 1,
                    crossed + math.sqrt(square),
                    pace_across + pace,
                )
            if 2 * crossings >= chance:
                return False
        previous, before = record, owner
    return crossed / crossings / math.sqrt(way) * (pace_across / crossings) < WANDERING * pace_within / stays


@routine
def _absorb(basins: Basins, one: int, two: int) -> None:
    links = basins.links
    basins.summits[one] = max(basins.summits[one], basins.summits[two])
    for column in range(basins.totals.shape[1]):
        basins.totals[one, column] += basins.totals[two, column]
    for other in range(len(links)):
        if basins.owners[other] == two:
            basins.owners[other] = one
        if links[two, other]:
            if other != one:
                _link(
                    basins,
                    one,
                    other,
                    links[two, other],
                    basins.shared[two, other],
                    basins.saddles[two, other],
                )
            links[two, other] = links[other, two] = 0
        if basins.valleys[one, other]:
            basins.valleys[one, other] = basins.valleys[other, one] = 0


@routine
def _partner(basins: Basins, one: int) -> int:
    """The basin that this one has most links to, and no valley with; failing one, itself."""
    best, most = one, 0.0
    for other in range(len(basins.links)):
        if basins.links[one, other] > most and not basins.valleys[one, other]:
            best, most = other, basins.links[one, other]
    return best


@kernel
def join(basins: Basins, rows: Integers, partners: Integers, tried: Doubles) -> None:
    """Joins basins, the best linked first, until only valleys are left. Then joins those that the stream
    wandered between. `rows` are the records' places in the stream; the last two are zeros, as scratch."""
    links, owners, sizes = basins.links, basins.owners, basins.totals[:, SIZE]
    for one in range(len(links)):
        partners[one] = _partner(basins, one)
    while True:
        two, best = widen(0), 0.0
        for other in range(len(links)):
            if links[other, partners[other]] > best * sizes[other]:
                two, best = other, links[other, partners[other]] / sizes[other]
        if best == 0:
            break
        one = partners[two]
        deep = min(sizes[one], sizes[two]) >= LEAST_RECORDS and _depth(basins, one, two, 1.0) > FAINT
        valley = _valley(basins, one, two) if deep else 0.0
        if valley > FAINT:
            basins.valleys[one, two] = basins.valleys[two, one] = valley
        else:
            _absorb(basins, one, two)
        for other in range(len(links)):
            if other in (one, two) or links[one, other]:
                partners[other] = _partner(basins, other)
    for record in range(1, len(rows)):
        one, two = owners[basins.of_record[record - 1]], owners[basins.of_record[record]]
        if one != two and not tried[one, two]:
            tried[one, two] = tried[two, one] = 1
            if _wandered(basins, rows, one, two):
                _absorb(basins, one, two)


@kernel
def join_across_valleys(basins: Basins, parents: Integers, scores: Doubles) -> None:
    """Goes on, faintest valley first, until no link is left. For each basin that joins another, notes that
    parent, and the greatest score that was crossed to unite the two."""
    links, valleys = basins.links, basins.valleys
    while True:
        one, two, faintest = widen(0), widen(0), np.inf
        for a in range(len(links)):
            for b in range(a if basins.owners[a] == a else 0):
                if links[a, b] and not valleys[a, b]:
                    valleys[a, b] = valleys[b, a] = _valley(basins, a, b)
                if links[a, b] and valleys[a, b] < faintest:
                    one, two, faintest = a, b, valleys[a, b]
        if one == two:
            return
        parents[two] = one
        scores[one] = scores[two] = max(faintest, scores[one], scores[two])
        _absorb(basins, one, two)
