"""Breakers: records with a variable far from what the rest of their subspace predicts."""

import math

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import (
    WIDTH,
    count,
    fill,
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
from anabranch.stream.clusters.outliers import blame
from anabranch.stream.graph.ball_index import BallIndex
from anabranch.stream.graph.scratch import COMPANIONS, CULPRITS, MISSES, SAMPLE_BLOCKS, SearchScratch
from anabranch.stream.notes import BREAKS
from anabranch.stream.points import ZERO, Doubles, Integers, Labels, Singles, four_sums, present
from anabranch.stream.subspaces.correlation import products, standardise_one

BREAK_DEVIATIONS, APART_DEVIATIONS = 5.0, 4.0
"""The second holds in a cluster that is not sizeable, or breakers that recur would hide as one."""
SIZEABLE = 0.03
LEAST_DEVIATION = 0.005
"""In scaled units. Without it, the rounding of a variable that copies another would break the pattern."""
MOST_BREAKERS = 0.1
"""Where a larger share of the group breaks the pattern, there is no such pattern."""
RUN_BLOCKS = 16
"""So many blocks' misses stay in cache."""
MEAN, DEVIATION, OFFSET, USUAL = range(COMPANIONS, COMPANIONS + 4)
"""The columns of a variable's regression, after its companions' weights."""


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


@routine
def _regress(units: Singles, length: int, size: int, precision: Doubles, weights: Singles) -> None:
    """Fills a row of `weights` for each unit. Its sum over a record's values is that variable's miss."""
    for row in range(size):
        for begin in range(0, row, 3):
            found = products(units, length, row, (begin, min(begin + 1, row), min(begin + 2, row)))
            for other in range(begin, min(begin + 3, row)):
                moving = min(weights[row, DEVIATION], weights[other, DEVIATION]) > 0
                precision[row, other] = precision[other, row] = found[other - begin] if moving else ZERO
        precision[row, row] = 1.001
    _invert(precision, size)
    for row in range(size):
        deviation, offset = weights[row, DEVIATION], 0.0
        for other in range(size):
            ratio = deviation / weights[other, DEVIATION] if weights[other, DEVIATION] > 0 else 0.0
            weights[row, other] = precision[row, other] / precision[row, row] * ratio
            offset -= weights[row, other] * weights[other, MEAN]
        weights[row, OFFSET], weights[row, USUAL] = offset, deviation / math.sqrt(precision[row, row])


@leaf
def _core_spread(residuals: Singles, blocks: int, limit: float) -> float:
    """The standard deviation of the residuals within the limit, corrected for the tails that it cuts.
    Those of padding are far beyond it."""
    squares, number = spread(ZERO), 0
    for block in range(blocks):
        lanes = load(residuals, block * WIDTH)
        kept = magnitude(lanes) <= limit
        lanes = where(kept, lanes, ZERO)
        squares, number = multiply_add(lanes, lanes, squares), number + count(kept)
    return 1.05 * math.sqrt(total(squares) / max(number, 1))


@routine
def _find_residuals(
    points: Singles, stride: int, begin: int, end: int, weights: Singles, rows: Singles
) -> None:
    """Fills `rows` with the misses of the variables from `begin` to `end`, in every so many blocks."""
    for index in range((len(points) + stride - 1) // stride):
        for row in range(0, end - begin, 4):
            sums = four_sums(points, index * stride, begin, end, weights, row)
            for at in range(4):
                store(rows, (row + at, index * WIDTH), sums[at] + weights[np.uint64(row + at), OFFSET])


@step
def measure_breaks(
    points: Singles, records: int, columns: Integers, scale: Doubles, scratch: SearchScratch
) -> tuple[Singles, Labels]:
    """For each record, the most standard deviations by which a variable misses what the others predict,
    and that variable. Misses under `APART_DEVIATIONS` count as that."""
    worst, rows = scratch.singles[MISSES, : len(points) * WIDTH], scratch.companions
    for start in range(0, len(worst), WIDTH):
        store(worst, start, spread(np.float32(APART_DEVIATIONS)))
    weights, precision = np.zeros((COMPANIONS, USUAL + 1), np.float32), np.zeros((COMPANIONS, WIDTH))
    parts, stride = -(-len(columns) // min(COMPANIONS, records // 8)), max(len(points) // SAMPLE_BLOCKS, 1)
    sampled = (len(points) + stride - 1) // stride
    for part in range(parts):
        begin, end = part * len(columns) // parts, (part + 1) * len(columns) // parts
        for row in range(end - begin):
            weights[row, MEAN], weights[row, DEVIATION] = standardise_one(
                points, begin + row, records, stride, scale, columns[begin + row], rows[row]
            )
        _regress(rows, sampled * WIDTH, end - begin, precision, weights)
        _find_residuals(points, stride, begin, end, weights, rows)
        for row in range(end - begin):
            if weights[row, USUAL]:
                usual = _core_spread(rows[row], sampled, 2.5 * weights[row, USUAL])
                weights[row, USUAL] = max(_core_spread(rows[row], sampled, 2.5 * usual), LEAST_DEVIATION)
        run = sampled if stride == 1 else RUN_BLOCKS
        for block in range(0, len(points), run):
            if stride > 1:
                _find_residuals(points[block : block + run], np.int64(1), begin, end, weights, rows)
            for row in range(end - begin):
                gain, least = 1 / weights[row, USUAL], weights[row, USUAL] * np.float32(APART_DEVIATIONS)
                for index in range(min(run, len(points) - block) if least else 0):
                    misses, at = magnitude(load(rows, (row, index * WIDTH))), (block + index) * WIDTH
                    if misses > least:
                        fill(scratch.labels, (CULPRITS, at), misses * gain > load(worst, at), begin + row)
                        store(worst, at, larger(load(worst, at), misses * gain))
    return worst, scratch.labels[CULPRITS]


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
            blame(blames, BREAKS, np.int64(culprits[record]), np.int64(record), scores[record])
    return flagged
