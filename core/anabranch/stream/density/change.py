"""Whether a sample's new records lie elsewhere than its old ones."""

import numpy as np

from anabranch.compiling import kernel
from anabranch.simd import count, larger, smaller, spread, where
from anabranch.stream.density.neighbours import NEIGHBOURS
from anabranch.stream.points import ENDLESS, ZERO, Singles, four_squares, four_zeros


@kernel
def count_one_sided(points: Singles, rows: Singles) -> int:
    """How many records have all their neighbours but one in their own half of the blocks.

    `rows` holds the points again, by record. Such a record has all those nearer than the second of the
    other half, so nothing need be sorted.
    """
    half, width, found = len(rows) // 2, points.shape[1], 0
    for block in range(len(points)):
        own = half if 2 * block >= len(points) else 0
        nearest = second = spread(ENDLESS)
        nearer = spread(ZERO)
        for row in range(half - own, 2 * half - own, 4):
            squares = four_squares(points, block, 0, width, rows, row, four_zeros())
            for index in range(4):
                second = smaller(second, larger(nearest, squares[index]))
                nearest = smaller(nearest, squares[index])
        for row in range(own, own + half, 4):
            squares = four_squares(points, block, 0, width, rows, row, four_zeros())
            for index in range(4):
                nearer = where(squares[index] < second, nearer + np.float32(1), nearer)
        found += count(nearer >= NEIGHBOURS)  # The record itself is one of them.
    return found
