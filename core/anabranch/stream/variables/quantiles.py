"""Order statistics, found by counting in lanes instead of by sorting.

`values` holds a whole number of blocks, with NaN wherever there is no value. `few` is scratch for 32.
"""

import numpy as np

from anabranch.compiling import leaf, routine
from anabranch.simd import WIDTH, count, first, least, load, smaller, spread, store, where
from anabranch.stream.points import Doubles, Integers, draw


@leaf
def rank_among(few: Doubles, number: int, rank: int) -> float:
    """The value of this rank, from 0, among the first `number` of 32 values; the rest are NaN."""
    values, through = load(few, 0), spread(0.0)
    for lane in range(number):
        through = where(values >= few[lane], through + 1.0, through)
    return least(where(through > rank, values, np.inf))


@leaf
def gather_between(values: Doubles, low: float, high: float, few: Doubles, spare: Integers) -> int:
    """Counts the values strictly between the bounds and, if they fit, puts them in `few`, with NaN
    to the end of their block.

    `spare` is scratch for one more than the blocks. Neither loop branches on the data, for speed.
    """
    number = blocks = 0
    for start in range(0, len(values), WIDTH):
        lanes = load(values, start)
        if low == -np.inf:
            inside = lanes < high
        else:  # One comparison each, since its mask is the dear part.
            inside = lanes > low if high == np.inf else smaller(lanes - low, high - lanes) > 0.0
        spare[blocks] = start << WIDTH | inside
        blocks += inside != 0
        number += count(inside)
    store(few, min(number // WIDTH * WIDTH, len(few) - WIDTH), spread(np.nan))
    at = 0
    for found in range(number if number <= len(few) else 0):
        entry = spare[at]
        few[found] = values[(entry >> WIDTH) + first(entry)]
        spare[at] = entry = entry & (entry - 1)
        at += entry & (2**WIDTH - 1) == 0
    return number


@leaf
def _any_between(values: Doubles, low: float, high: float, turn: int) -> float:
    """The search starts at random, so that sorted data is no worse than any other."""
    blocks = len(values) // WIDTH
    block = draw(0, turn, blocks)
    while True:
        lanes = load(values, block * WIDTH)
        inside = (lanes > low) & (lanes < high)
        if inside:
            return values[block * WIDTH + first(inside)]
        block = block + 1 if block + 1 < blocks else 0


@routine
def select(
    values: Doubles, size: int, rank: int, slack: int, guess: float, gap: float, few: Doubles, spare: Integers
) -> tuple[float, int]:
    """A value within `slack` ranks of this rank among the `size` values, and how many of them equal it.

    The search starts at `guess`, and expects about `gap` between neighbouring values. Both only save time.
    """
    low, high = -np.inf, np.inf
    before, until = 0, size
    pivot = guess
    turn = 0
    while True:
        under = through = 0
        for start in range(0, len(values), WIDTH):
            lanes = load(values, start)
            under += count(lanes < pivot)
            through += count(lanes <= pivot)
        if under - slack <= rank < through + slack:
            return pivot, through - under
        if rank < under:
            high, until = pivot, under
        else:
            low, before = pivot, through
        turn += 1
        if turn == 1:
            pivot += gap * (rank - (under if rank < under else through))
        else:
            pivot = low + (high - low) * (rank + 0.5 - before) / (until - before)
        if until - before <= WIDTH:
            pivot = rank_among(few, gather_between(values, low, high, few, spare), rank - before)
        elif turn % 3 == 0 or not low < pivot < high:
            # Ties and skew defeat interpolation, so it takes turns with values of the data.
            pivot = _any_between(values, low, high, turn)
