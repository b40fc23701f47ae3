"""Outliers: records apart from every cluster, and records that break their subspace's pattern."""

import math
from typing import Any

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import (
    WIDTH,
    count,
    first,
    larger,
    load,
    magnitude,
    multiply_add,
    spread,
    store,
    total,
    where,
)
from anabranch.stream.graph.ball_index import BallIndex, nearest_member
from anabranch.stream.graph.scratch import CULPRITS, MISSES, RESIDUALS, SearchScratch
from anabranch.stream.notes import APART, BREAKS, note
from anabranch.stream.points import ZERO, Doubles, Integers, Labels, Singles, present, take
from anabranch.stream.subspaces.correlation import DEVIATION, MEAN

BREAK_DEVIATIONS, APART_DEVIATIONS = 5.0, 4.0
"""The second holds in a cluster that is not sizeable, or breakers that recur would hide as one."""
SIZEABLE = 0.03
LEAST_DEVIATION = 0.005
"""In scaled units. Without it, the rounding of a variable that copies another would break the pattern."""
COMPANIONS = 16
"""A variable is predicted from at most this many others, so that a wide subspace costs no more a variable."""
MOST_BREAKERS = 0.1
"""Where a larger share of the group breaks the pattern, there is no such pattern."""
SUBSPACE_SCORE = 1.5
"""Every subspace has a few records just past its threshold. Those under this score are not worth a note."""

COUNT, RECORD, SCORE = range(3)
"""The columns of `blames`, which sums up the outliers by kind and by the variable most to blame: their
number, and the worst one."""


@leaf
def _blame(blames: Doubles, kind: int, variable: int, record: int, score: float) -> None:
    kind -= APART
    blames[kind, variable, COUNT] += 1
    if score > blames[kind, variable, SCORE]:
        blames[kind, variable, RECORD], blames[kind, variable, SCORE] = record, score


@leaf
def note_blames(space: Any, blames: Doubles, notes: Doubles) -> None:
    for kind in range(2):
        for variable in range(blames.shape[1]):
            number, record = blames[kind, variable, COUNT], blames[kind, variable, RECORD]
            slight = space.id and kind != BREAKS - APART and blames[kind, variable, SCORE] < SUBSPACE_SCORE
            if number and not slight:
                note(
                    space,
                    notes,
                    (float(APART + kind), float(variable), number, record, blames[kind, variable, SCORE]),
                )


@routine
def score_outliers(
    balls: BallIndex,
    ball_labels: Labels,
    labels: Labels,
    begin: int,
    known: Labels,
    threshold: float,
    scores: Singles,
    blames: Doubles,
) -> int:
    """Scores and counts the records labelled -1 from `begin` on, and blames those not -1 in `known`."""
    points, query = balls.points, balls.query
    number = 0
    for start in range(begin, len(labels), WIDTH):
        lonely = load(labels, start) == -1
        while lonely:
            record = start + first(lonely)
            lonely &= lonely - 1
            number += 1
            take(points, record, query)
            other, square = nearest_member(balls, ball_labels, ZERO, np.inf)
            if other < 0:
                scores[record] = 1
                continue
            scores[record] = max(math.sqrt(square) / threshold, 1.0)
            culprit, widest = 0, ZERO
            for variable in range(len(query)):
                gap = abs(query[variable] - points[other >> 5, variable, other & 31])
                culprit, widest = variable if gap > widest else culprit, max(gap, widest)
            if known[record] != -1:
                _blame(blames, APART, culprit, record, scores[record])
    return number


@leaf
def _invert(matrix: Doubles, size: int) -> None:
    """Gauss-Jordan in place, which needs no pivoting for a positive definite matrix."""
    for pivot in range(size):
        inverse = 1 / matrix[pivot, pivot]
        matrix[pivot, pivot] = 1
        store(matrix, (pivot, 0), load(matrix, (pivot, 0)) * inverse)
        for row in range(size):
            if row != pivot:
                factor, matrix[row, pivot] = matrix[row, pivot], 0
                store(matrix, (row, 0), load(matrix, (row, 0)) - load(matrix, (pivot, 0)) * factor)


@leaf
def _core_spread(residuals: Singles, records: int, limit: float) -> float:
    """The standard deviation of the residuals within the limit, corrected for the tails that it cuts."""
    squares, number = spread(ZERO), 0
    for block in range(len(residuals) // WIDTH):
        lanes = load(residuals, block * WIDTH)
        kept = (magnitude(lanes) <= limit) & present(records, block)
        squares, number = where(kept, multiply_add(lanes, lanes, squares), squares), number + count(kept)
    return 1.05 * math.sqrt(total(squares) / max(number, 1))


@step
def measure_breaks(
    points: Singles,
    records: int,
    columns: Integers,
    correlation: Singles,
    moments: Singles,
    scratch: SearchScratch,
) -> tuple[Singles, Labels]:
    """For each record, the most standard deviations by which a variable misses what the others predict,
    and that variable."""
    length = len(points) * WIDTH
    worst, residuals, culprits = (
        scratch.singles[MISSES, :length],
        scratch.singles[RESIDUALS, :length],
        scratch.labels[CULPRITS],
    )
    for start in range(0, length, WIDTH):
        store(worst, start, spread(ZERO))
    weights = np.empty(COMPANIONS, np.float32)
    precision = np.zeros((COMPANIONS, WIDTH))
    parts = -(-len(columns) // min(COMPANIONS, records // 8))
    for part in range(parts):
        begin = part * len(columns) // parts
        size = (part + 1) * len(columns) // parts - begin
        for row in range(size):
            for other in range(size):
                precision[row, other] = correlation[columns[begin + row], columns[begin + other]]
            precision[row, row] = 1.001
        _invert(precision, size)
        for row in range(size):
            deviation = moments[columns[begin + row], DEVIATION]
            if deviation == 0:
                continue
            offset = 0.0
            for other in range(size):
                column = columns[begin + other]
                ratio = deviation / moments[column, DEVIATION] if moments[column, DEVIATION] > 0 else 0.0
                weights[other] = precision[row, other] / precision[row, row] * ratio
                offset -= weights[other] * moments[column, MEAN]
            for block in range(0, len(points), 2):
                # Two blocks at a time, or each sum would wait for its own last term.
                second = min(block + 1, len(points) - 1)
                one = two = spread(np.float32(offset))
                for other in range(size):
                    one = multiply_add(load(points, (block, begin + other, 0)), weights[other], one)
                    two = multiply_add(load(points, (second, begin + other, 0)), weights[other], two)
                store(residuals, block * WIDTH, one)
                store(residuals, second * WIDTH, two)
            usual = _core_spread(residuals, records, 2.5 * deviation / math.sqrt(precision[row, row]))
            usual = max(_core_spread(residuals, records, 2.5 * usual), LEAST_DEVIATION)
            for start in range(0, length, WIDTH):
                misses = magnitude(load(residuals, start)) * (1 / usual)
                store(culprits, start, where(misses > load(worst, start), begin + row, load(culprits, start)))
                store(worst, start, larger(load(worst, start), misses))
    return worst, culprits


@step
def flag_breakers(
    worst: Singles,
    culprits: Labels,
    records: int,
    balls: BallIndex,
    sizes: Integers,
    labels: Labels,
    known: Labels,
    scores: Singles,
    blames: Doubles,
    breakers: Labels,
) -> int:
    """Makes outliers of the clustered records that break the pattern. Lists them, and says how many."""
    number, broken, owners, homes = 0, np.zeros(len(sizes), np.int64), balls.owners, balls.homes
    for block in range(len(worst) // WIDTH):
        far = (load(worst, block * WIDTH) > APART_DEVIATIONS) & present(records, block)
        while far:
            record = block * WIDTH + first(far)
            far &= far - 1
            if worst[record] > BREAK_DEVIATIONS or sizes[homes[owners[record]]] <= SIZEABLE * records:
                breakers[number] = record
                broken[homes[owners[record]]] += 1
                number += 1
    flagged = 0
    for record in breakers[: number if number <= MOST_BREAKERS * records else 0]:
        size = sizes[homes[owners[record]]]
        # A sizeable cluster that lies off the pattern as a whole is a cluster, not a set of accidents.
        if labels[record] < 0 or (2 * broken[homes[owners[record]]] > size and size > SIZEABLE * records):
            continue
        breakers[flagged] = record
        flagged += 1
        labels[record], scores[record] = -1, max(worst[record] / BREAK_DEVIATIONS, 1.0)
        if known[record] != -1:
            _blame(blames, BREAKS, np.int64(culprits[record]), np.int64(record), scores[record])
    return flagged
