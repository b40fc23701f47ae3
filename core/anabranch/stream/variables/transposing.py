"""Records to columns."""

import numpy as np

from anabranch.compiling import routine
from anabranch.simd import NARROW, load8, prefetch, store, transposed
from anabranch.stream.points import Doubles

STRIP_VALUES = 65_536
"""So many values are transposed at once, and are still in cache when their turn comes."""


@routine
def strip_width(records: int, variables: int) -> int:
    """A long group is transposed whole, since narrow strips would read each of its lines twice."""
    return STRIP_VALUES // records // NARROW * NARROW or variables


@routine
def transpose(flat: Doubles, records: int, begin: int, end: int, columns: Doubles) -> None:
    """Fills the rows from `begin` to `end` of `columns`, from values that lie one record after another."""
    width, whole = len(columns), records - records % NARROW
    squares, ahead = end - (end - begin) % NARROW, (NARROW + 1536 // (end - begin)) * width
    for start in range(0, whole, NARROW):
        for variable in range(begin, squares, NARROW):
            at = start * width + variable
            for row in range(NARROW):
                prefetch(flat, at + row * width + ahead + NARROW - 1)
            square = transposed(
                (
                    load8(flat, at),
                    load8(flat, at + width),
                    load8(flat, at + 2 * width),
                    load8(flat, at + 3 * width),
                    load8(flat, at + 4 * width),
                    load8(flat, at + 5 * width),
                    load8(flat, at + 6 * width),
                    load8(flat, at + 7 * width),
                )
            )
            for row in range(NARROW):
                store(columns, (variable + row, start), square[row])
        for variable in range(squares, end):
            for row in range(NARROW):
                columns[variable, np.uint64(start + row)] = flat[np.uint64((start + row) * width + variable)]
    for record in range(whole, records):
        for variable in range(begin, end):
            columns[variable, record] = flat[record * width + variable]
