"""The nearest neighbours of some of the points, exactly."""

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import ALL, WIDTH, count, least, load, smaller, spread, store, where
from anabranch.stream.graph.sweeping import enter
from anabranch.stream.points import (
    ENDLESS,
    ZERO,
    Integers,
    Labels,
    Singles,
    four_squares,
    four_zeros,
    lowest,
    take,
)

TILE, STRETCH = 16, 96
"""So many queries are measured against so many of a block's variables, while those are in cache."""


@leaf
def _measure(points: Singles, queries: Singles, number: int, rows: Singles) -> None:
    for begin in range(0, points.shape[1], STRETCH):
        end = min(begin + STRETCH, points.shape[1])
        for block in range(len(points)):
            at = block * WIDTH
            for row in range(0, number, 4):
                sums = four_zeros()
                if begin:
                    sums = (
                        load(rows, (row, at)),
                        load(rows, (row + 1, at)),
                        load(rows, (row + 2, at)),
                        load(rows, (row + 3, at)),
                    )
                sums = four_squares(points, block, begin, end, queries, row, sums)
                for index in range(4):
                    store(rows, (row + index, at), sums[index])


@routine
def _keep_least(row: Singles, near: Singles, places: Integers, neighbours: Labels, squares: Singles) -> None:
    """Each lane's least value is a different record's, so the k-th of them bounds the k-th neighbour. The
    few within that bound are ranked by counting. Hardly anything branches on the data, for speed."""
    wanted, lanes = len(squares), spread(ENDLESS)
    for start in range(0, len(row), WIDTH):
        lanes = smaller(lanes, load(row, start))
    store(near, 0, lanes)
    through = spread(ZERO)
    for lane in range(WIDTH):
        through = through + where(lanes >= near[lane], spread(np.float32(1)), ZERO)
    bound = least(where(through >= wanted, lanes, ENDLESS))
    entries, blocks = places[len(row) + 1 :], 0
    for block in range(len(row) // WIDTH):
        blocks = enter(entries, blocks, block, load(row, block * WIDTH) <= bound)
    at = number = 0
    while at < blocks and (bound > 0 or number < wanted):
        entry = entries[np.uint64(at)]
        square = row[np.uint64(lowest(entry))]
        near[np.uint64(number)], places[np.uint64(number)] = square, lowest(entry)
        number += (square < bound) | (number < wanted)
        entries[np.uint64(at)] = entry = entry & (entry - 1)
        at += entry & ALL == 0
    store(near, number, spread(ENDLESS))
    ranked = entries[:number]
    for rank in range(number):
        ranked[rank] = -1
    for index in range(number):
        rank = 0
        for start in range(0, number, WIDTH):
            rank += count(load(near, start) < near[index])
        while ranked[np.uint64(rank)] >= 0:  # ties go to the earliest
            rank += 1
        ranked[np.uint64(rank)] = places[index]
    for rank in range(wanted):
        neighbours[rank], squares[rank] = ranked[rank], row[np.uint64(ranked[rank])]


@step
def find_neighbours(points: Singles, records: Integers, neighbours: Labels, squares: Singles) -> None:
    """Fills a row of the last two for each of `records`, nearest first. A row holds at most 32."""
    length = len(points) * WIDTH
    # The spare line keeps the rows out of each other's sets in the processor's cache.
    queries, rows = np.empty((TILE, points.shape[1]), np.float32), np.empty((TILE, length + 16), np.float32)
    near, places = np.empty(length + WIDTH, np.float32), np.empty(2 * length + WIDTH, np.int64)
    for begin in range(0, len(records), TILE):
        for index in range(TILE):
            take(points, records[min(begin + index, len(records) - 1)], queries[index])
        _measure(points, queries, min(TILE, len(records) - begin), rows)
        for index in range(begin, min(begin + TILE, len(records))):
            rows[index - begin, records[index]] = ENDLESS
            _keep_least(rows[index - begin, :length], near, places, neighbours[index], squares[index])
