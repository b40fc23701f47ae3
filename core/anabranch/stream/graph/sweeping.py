"""Sweeps: which of some points are within a distance of a query. It is the method's hottest loop.

A set of points is a list of entries. Each is a block's index above the mask of the lanes that it takes.
"""

from typing import NamedTuple

import numpy as np

from anabranch.compiling import leaf, routine
from anabranch.simd import ALL, WIDTH, least, load, smaller, spread, store, where
from anabranch.stream.points import (
    ENDLESS,
    ZERO,
    Integers,
    Singles,
    add_square,
    four_squares,
    four_zeros,
    lowest,
)

FIRST_LOOK = 8
"""Blocks that are out of reach in this many variables are dropped, and again at eight times as many."""
SIFTED_BLOCKS = 8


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
def start_with(entries: Integers, sweep: Sweep) -> int:
    for index in range(len(entries)):
        sweep.entries[index] = entries[index]
    return len(entries)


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


@leaf
def _sift(points: Singles, query: Singles, limit: float, entries: Integers, number: int) -> int:
    """Few points lie beyond the scale, so where the query does, that variable alone rules out most."""
    extreme, widest = 0, ZERO
    for variable in range(points.shape[1]):
        gap = abs(query[variable] - np.float32(0.5))
        extreme, widest = variable if gap > widest else extreme, max(gap, widest)
    if widest <= 0.5 or widest * widest <= limit:
        return number
    kept = 0
    for entry in entries[:number]:
        squares = _grow(spread(ZERO), points, entry, extreme, query[extreme])
        kept = enter(entries, kept, entry >> WIDTH, (squares <= limit) & entry)
    return kept


@routine
def keep_within(points: Singles, query: Singles, limit: float, sweep: Sweep, number: int) -> int:
    """Narrows the first `number` entries to the points whose squared distance is within the limit, and
    returns how many entries are left."""
    width = points.shape[1]
    if number >= SIFTED_BLOCKS:
        number = _sift(points, query, limit, sweep.entries, number)
    done = width if width < 2 * FIRST_LOOK else FIRST_LOOK
    number = _extend(points, query, limit, sweep, number, np.int64(0), done)
    while number and done < width:
        end = min(FIRST_LOOK * done, width)
        number, done = _extend(points, query, limit, sweep, number, done, end), end
    return number


@routine
def keep_within_four(
    points: Singles, limit: float, blocks: Integers, fours: Sweep, queries: Singles, numbers: Integers
) -> None:
    """As `keep_within`, for four queries at once. Each has a row of `fours`, and an item of `numbers`."""
    width, entries, squares = points.shape[1], fours.entries, fours.squares
    to_a, to_b, to_c, to_d = (
        Sweep(entries[0], squares[0]),
        Sweep(entries[1], squares[1]),
        Sweep(entries[2], squares[2]),
        Sweep(entries[3], squares[3]),
    )
    a = b = c = d = 0
    for entry in blocks:
        done = width if width < FIRST_LOOK else FIRST_LOOK // 2
        sums = four_squares(points, entry >> WIDTH, 0, done, queries, 0, four_zeros())
        while done < width and smaller(smaller(sums[0], sums[1]), smaller(sums[2], sums[3])) <= limit:
            end = min(4 * done, width)
            sums, done = four_squares(points, entry >> WIDTH, done, end, queries, 0, sums), end
        if done == width:
            a, b = _keep(to_a, a, entry, sums[0], limit), _keep(to_b, b, entry, sums[1], limit)
            c, d = _keep(to_c, c, entry, sums[2], limit), _keep(to_d, d, entry, sums[3], limit)
    numbers[0], numbers[1], numbers[2], numbers[3] = a, b, c, d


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


@routine
def nearest_of(points: Singles, entries: Integers, query: Singles, sweep: Sweep) -> tuple[int, float]:
    return closest(sweep, keep_within(points, query, ENDLESS, sweep, start_with(entries, sweep)))
