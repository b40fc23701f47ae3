"""Scaled records as the kernels hold them, and the distances between them.

`points` is float32 of shape (blocks, variables, 32). Record i is lane i % 32 of block i // 32, and lanes
past the last record hold `FAR`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.simd import WIDTH, fill, first, holds_four, least, load, multiply_add, spread, where

Singles = NDArray[np.float32]
Doubles = NDArray[np.float64]
Integers = NDArray[np.int64]
Labels = NDArray[np.int32]
Four = tuple[Singles, Singles, Singles, Singles]

FAR = np.float32(1e15)
ZERO = np.float32(0)
ENDLESS = np.float32(np.inf)
FLOOR = 0.02
"""Scaled values that differ by less than this are as good as equal."""
widen: Any = np.int64
"""A step is compiled again for each type that it is given, so int32 marks are widened first."""


def blocks_for(records: int) -> int:
    return -(-records // WIDTH)


def as_rows(points: Singles, records: int) -> Singles:
    """Of shape (records, variables)."""
    return np.ascontiguousarray(points.transpose(0, 2, 1)).reshape(-1, points.shape[1])[:records]


@leaf
def present(records: int, block: int) -> int:
    """The mask of the lanes of a block that hold records."""
    return (1 << min(WIDTH, records - block * WIDTH)) - 1


@leaf
def lowest(entry: int) -> int:
    """The first point of an entry, as `sweeping` has them."""
    return (entry >> WIDTH) * WIDTH + first(entry)


@leaf
def take(points: Singles, record: int, query: Singles) -> None:
    for variable in range(points.shape[1]):
        query[variable] = points[record >> 5, variable, record & 31]


@leaf
def put(points: Singles, record: int, target: Singles, at: int) -> None:
    for variable in range(points.shape[1]):
        target[at >> 5, variable, at & 31] = points[record >> 5, variable, record & 31]


@leaf
def add_square(squares: Singles, gap: Singles) -> Singles:
    return multiply_add(gap, gap, squares)


@leaf
def squared_distances(points: Singles, block: int, query: Singles) -> Singles:
    squares = spread(ZERO)
    for variable in range(points.shape[1]):
        squares = add_square(squares, query[variable] - load(points, (block, variable, 0)))
    return squares


@leaf
def _add_two(
    a: Singles, b: Singles, lanes: Singles, queries: Singles, row: int, variable: Any
) -> tuple[Singles, Singles]:
    one, two = queries[np.uint64(row), variable], queries[np.uint64(row + 1), variable]
    return add_square(a, lanes - one), add_square(b, lanes - two)


@leaf
def four_squares(
    points: Singles, block: int, begin: int, end: int, queries: Singles, row: int, sums: Four
) -> Four:
    """Adds some variables to a block's squared distances from four rows of `queries`. They run side by side,
    as many as the registers hold, or the processor would wait for each sum's last term, or for memory."""
    a, b, c, d = sums
    for variable in range(np.uint64(begin), np.uint64(end)):
        lanes = load(points, (block, variable, 0))
        a, b = _add_two(a, b, lanes, queries, row, variable)
        if holds_four():
            c, d = _add_two(c, d, lanes, queries, row + 2, variable)
    if not holds_four():
        for variable in range(np.uint64(begin), np.uint64(end)):
            c, d = _add_two(c, d, load(points, (block, variable, 0)), queries, row + 2, variable)
    return a, b, c, d


@leaf
def four_zeros() -> Four:
    return spread(ZERO), spread(ZERO), spread(ZERO), spread(ZERO)


@leaf
def _weigh_two(
    a: Singles, b: Singles, lanes: Singles, weights: Singles, row: int, index: Any
) -> tuple[Singles, Singles]:
    one, two = weights[np.uint64(row), index], weights[np.uint64(row + 1), index]
    return multiply_add(lanes, one, a), multiply_add(lanes, two, b)


@leaf
def four_sums(points: Singles, block: int, begin: int, end: int, weights: Singles, row: int) -> Four:
    """A block's sums over some variables, by each of four rows of weights."""
    a = b = c = d = spread(ZERO)
    for index in range(np.uint64(end - begin)):
        lanes = load(points, (block, np.uint64(begin) + index, 0))
        a, b = _weigh_two(a, b, lanes, weights, row, index)
        if holds_four():
            c, d = _weigh_two(c, d, lanes, weights, row + 2, index)
    if not holds_four():
        for index in range(np.uint64(end - begin)):
            c, d = _weigh_two(
                c, d, load(points, (block, np.uint64(begin) + index, 0)), weights, row + 2, index
            )
    return a, b, c, d


@leaf
def rename(marks: Labels, old: int, new: int) -> None:
    for start in range(0, len(marks), WIDTH):
        fill(marks, start, load(marks, start) == old, new)


@leaf
def nearest(points: Singles, query: Singles, marks: Labels) -> tuple[int, float]:
    """The nearest record whose mark is not negative, and its squared distance; or (-1, infinity)."""
    best, best_block = spread(ENDLESS), spread(ZERO)
    for block in range(points.shape[0]):
        eligible = load(marks, block * WIDTH) >= ZERO
        if eligible:
            squares = where(eligible, squared_distances(points, block, query), ENDLESS)
            closer = squares < best
            best, best_block = where(closer, squares, best), where(closer, block, best_block)
    # Ties go to the earliest, so that lanes do not show.
    square = least(best)
    if square == ENDLESS:
        return -1, square
    blocks = where(best == square, best_block, ENDLESS)
    return int(least(blocks)) * WIDTH + first(blocks == least(blocks)), square


@leaf
def draw(seed: int, number: int, limit: int) -> int:
    """A repeatable random integer under `limit` (SplitMix64's mixing), so that sampling needs no state."""
    mixed = np.uint64(seed) * np.uint64(0xD1342543DE82EF95) + np.uint64(number) * np.uint64(
        0x9E3779B97F4A7C15
    )
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return widen(((mixed >> np.uint64(32)) * np.uint64(limit)) >> np.uint64(32))
