"""Sweeps: which of some points are within a distance of a query. It is the method's hottest loop.

A set of points is a list of entries. Each is a block's index above the mask of the lanes that it takes.
"""

from typing import NamedTuple

import numpy as np

from anabranch.compiling import leaf, routine
from anabranch.simd import ALL, WIDTH, least, load, smaller, spread, store, where
from anabranch.stream.points import ENDLESS, ZERO, Integers, Singles, add_square, lowest

FIRST_LOOK = 8
"""Blocks that are out of reach in this many variables are dropped, and again at eight times as many."""


class Sweep(NamedTuple):
    """Room for an entry for each block, and for the squared distances of each entry's lanes."""

    entries: Integers
    squares: Singles


@leaf
def enter(entries: Integers, number: int, block: int, mask: int) -> int:
    """Adds an entry unless its mask is empty, with no branch. Returns how many there are then."""
    entries[np.uint64(number)] = block << WIDTH | mask
    return number + (mask != 0)


@leaf
def _grow(squares: Singles, points: Singles, entry: int, variable: int, value: float) -> Singles:
    return add_square(squares, value - load(points, (entry >> WIDTH, variable, 0)))


@leaf
def _keep(sweep: Sweep, kept: int, entry: int, squares: Singles, limit: float) -> int:
    store(sweep.squares, kept * WIDTH, squares)
    return enter(sweep.entries, kept, entry >> WIDTH, (squares <= limit) & entry)


@leaf
def _extend(
    points: Singles, query: Singles, limit: float, sweep: Sweep, number: int, begin: int, end: int
) -> int:
    """Adds some variables to the sums: of three blocks at a time, or each would wait for its last term."""
    entries, kept = sweep.entries, 0
    entries[np.uint64(number)] = entries[np.uint64(number + 1)] = entries[0] & ~ALL
    for index in range(0, number, 3):
        a, b, c = entries[np.uint64(index)], entries[np.uint64(index + 1)], entries[np.uint64(index + 2)]
        to_a = to_b = to_c = spread(ZERO)
        if begin:
            at = np.uint64(index * WIDTH)
            to_a, to_b = load(sweep.squares, at), load(sweep.squares, at + np.uint64(WIDTH))
            to_c = load(sweep.squares, at + np.uint64(2 * WIDTH))
        for variable in range(np.uint64(begin), np.uint64(end)):
            value = query[variable]
            to_a, to_b = _grow(to_a, points, a, variable, value), _grow(to_b, points, b, variable, value)
            to_c = _grow(to_c, points, c, variable, value)
        kept = _keep(sweep, _keep(sweep, kept, a, to_a, limit), b, to_b, limit)
        kept = _keep(sweep, kept, c, to_c, limit)
    return kept


@routine
def keep_within(points: Singles, query: Singles, limit: float, sweep: Sweep, number: int) -> int:
    """Narrows the first `number` entries to the points whose squared distance is within the limit, and
    returns how many entries are left."""
    width = points.shape[1]
    done = width if width < 2 * FIRST_LOOK else FIRST_LOOK
    number = _extend(points, query, limit, sweep, number, np.int64(0), done)
    while number and done < width:
        end = min(FIRST_LOOK * done, width)
        number, done = _extend(points, query, limit, sweep, number, done, end), end
    return number


@routine
def closest(sweep: Sweep, number: int) -> tuple[int, float]:
    """The nearest point that a sweep kept, and its squared distance; or (-1, infinity)."""
    best = spread(ENDLESS)
    for index in range(number):
        best = smaller(best, where(sweep.entries[index], load(sweep.squares, index * WIDTH), ENDLESS))
    square, record = least(best), -1
    for index in range(number if square < ENDLESS else 0):
        entry = sweep.entries[index] & (~ALL | (load(sweep.squares, index * WIDTH) == square))
        if entry & ALL and not 0 <= record < lowest(entry):
            record = lowest(entry)
    return record, square
