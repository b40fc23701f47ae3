"""Each point's nearest neighbours, exactly."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel, leaf
from anabranch.simd import WIDTH, aligned, count, first, load, smaller, spread, store
from anabranch.stream.points import ENDLESS, FAR, ZERO, Labels, Singles, add_square, blocks_for

NEIGHBOURS = 16


def nearest_neighbours(columns: NDArray[np.float32]) -> tuple[Labels, Singles]:
    """For points of shape (variables, records): the neighbours, nearest first, and squared distances."""
    width, records = columns.shape
    padded = np.full((width, blocks_for(records) * WIDTH), FAR)
    padded[:, :records] = columns
    points = aligned((blocks_for(records), width, WIDTH))
    points[:] = padded.reshape(width, -1, WIDTH).transpose(1, 0, 2)
    shape = records + records % 2, NEIGHBOURS
    neighbours, squares = np.zeros(shape, np.int32), np.full(shape, ENDLESS)
    _search(points, aligned((2, padded.shape[1])), aligned((WIDTH,)), neighbours, squares)
    return neighbours[:records], squares[:records]


@leaf
def _keep_least(row: Singles, lows: Singles, neighbours: Labels, squares: Singles) -> None:
    """Each lane's least value is a different record's, so the 16th of them bounds the 16th neighbour."""
    lanes, bound = spread(ENDLESS), ENDLESS
    for start in range(0, len(row), WIDTH):
        lanes = smaller(lanes, load(row, start))
    store(lows, 0, lanes)
    for low in lows:
        bound = min(bound, low if count(lanes <= low) >= NEIGHBOURS else ENDLESS)
    for start in range(0, len(row), WIDTH):
        near = load(row, start) <= bound
        while near:
            other, at = start + first(near), NEIGHBOURS - 1
            near &= near - 1
            if row[other] < squares[at]:
                while at and squares[at - 1] > row[other]:
                    neighbours[at], squares[at] = neighbours[at - 1], squares[at - 1]
                    at -= 1
                neighbours[at], squares[at] = other, row[other]


@kernel
def _search(points: Singles, rows: Singles, lows: Singles, neighbours: Labels, squares: Singles) -> None:
    # Two records at a time, or each sum would wait for its own last term.
    for record in range(0, len(neighbours), 2):
        own, lane = np.uint64(record >> 5), np.uint64(record & 30)
        for block in range(len(points)):
            one = two = spread(ZERO)
            for variable in range(points.shape[1]):
                lanes = load(points, (block, variable, 0))
                one = add_square(one, lanes - points[own, variable, lane])
                two = add_square(two, lanes - points[own, variable, lane + np.uint64(1)])
            store(rows, (0, block * WIDTH), one)
            store(rows, (1, block * WIDTH), two)
        for turn in range(2):
            rows[turn, record + turn] = ENDLESS
            _keep_least(rows[turn], lows, neighbours[record + turn], squares[record + turn])
