"""What one space after another is clustered in. Allocating it would cost a small space more than its work."""

from typing import NamedTuple

import numpy as np

from anabranch.compiling import step
from anabranch.simd import WIDTH, aligned, borrow
from anabranch.stream.points import Doubles, Integers, Labels, Singles, blocks_for

# The rows of each array. Python hands a kernel six arrays much faster than it would thirty.
SUBSPACE, CENTRES, POOL = COPIES = range(3)
RADII, QUERY, NEAR_SQUARES, SWEEP_SQUARES, TARGET_SQUARES, MISSES = range(6)
FOUR_QUERIES, FOUR_SQUARES, SINGLES = range(6, 15, 4)
HOMES, OWNERS, MARKS, UNITED, SHOWN, CULPRITS, PARTS = LABELS = range(7)
NUMBER, STARTS, ENTRIES, NEAR, SWEEP, TARGETS, MASKS, LEFT, MAIN, ORIGINS, MEMBERS = range(11)
CHOSEN, CANDIDATES, FOUND, FOUR_SWEEPS, INTEGERS = 11, 12, 13, 14, 18
COMPANIONS = 16
"""A variable is predicted from at most this many others, so that a wide subspace costs no more a variable."""
SAMPLE_BLOCKS = 32
"""In a pane of twice as many, that regression and its usual miss come from evenly spaced blocks."""


class SearchScratch(NamedTuple):
    """A row of `copies` has room for all the points. Any other row has an item for each, or each variable."""

    copies: Singles
    singles: Singles
    labels: Labels
    integers: Integers
    doubles: Doubles
    companions: Singles


def new_scratch(variables: int, blocks: int) -> SearchScratch:
    room = (max(blocks, blocks_for(variables)) + 4) * WIDTH
    return SearchScratch(
        aligned((len(COPIES), variables * blocks * WIDTH)),
        aligned((SINGLES, room)),
        aligned((len(LABELS), room), np.int32),
        aligned((INTEGERS, room), np.int64),
        np.zeros(1),
        aligned((COMPANIONS, (2 * SAMPLE_BLOCKS + 1) * WIDTH)),
    )


@step
def borrowed(scratch: SearchScratch) -> SearchScratch:
    copies, singles, labels, integers, doubles, companions = scratch
    return SearchScratch(
        borrow(copies), borrow(singles), borrow(labels), borrow(integers), borrow(doubles), borrow(companions)
    )


@step
def room_for(row: Singles, blocks: int, width: int) -> Singles:
    return row[: blocks * width * WIDTH].reshape((blocks, width, WIDTH))
