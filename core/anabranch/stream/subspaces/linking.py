"""Subspaces: the connected sets of linked variables, and one more of unlinked variables with a valley."""

import numpy as np

from anabranch.compiling import leaf, step
from anabranch.simd import WIDTH, first, load
from anabranch.stream.points import Integers, Singles

LINK = 0.6
IDLE_SHARE = 0.03
"""A variable is idle when a smaller share of its values than this differs from their median."""
STEPPED = 0.9
"""A variable with less activity than this repeats its values, as a coarse sensor does."""
BINS = 24


@step
def connect(strength: Singles, level: float, sides: Integers, pieces: Integers) -> None:
    """Numbers each variable's piece by its first variable. Links stay within a side, and negative
    sides have none.

    `strength` has zeros beyond the last variable, up to a whole number of blocks.
    """
    number = len(sides)
    waiting, reached = np.empty(number, np.int64), np.zeros(number // WIDTH + 1, np.int64)
    for index in range(number):
        pieces[index] = -1
    for seed in range(number):
        if pieces[seed] >= 0:
            continue
        pieces[seed] = waiting[0] = seed
        left = 1 if sides[seed] >= 0 else 0
        while left:
            left -= 1
            one = waiting[left]
            for start in range(0, number, WIDTH):
                linked = (load(strength, (one, start)) >= level) & ~reached[start // WIDTH]
                while linked:
                    other = start + first(linked)
                    linked &= linked - 1
                    if pieces[other] < 0 and sides[other] == sides[seed]:
                        pieces[other], waiting[left] = seed, other
                        reached[start // WIDTH] |= 1 << (other - start)
                        left += 1


@leaf
def valley_depth(units: Singles, variable: int, records: int, stepped: bool, bins: Integers) -> float:
    """How far the values thin out between two peaks, in standard errors; 0 unless they halve at least."""
    sample = min(records, 2048)
    stride = records // sample
    low = high = units[variable, 0]
    for index in range(sample):
        low, high = min(low, units[variable, index * stride]), max(high, units[variable, index * stride])
    for index in range(BINS + 1):
        bins[index] = 0
    gain = BINS * 0.9999 / max(high - low, 1e-30)
    for index in range(sample):
        bins[int((units[variable, index * stride] - low) * gain)] += 1
    filled = 0
    for index in range(BINS):
        filled += bins[index] > 0
    if stepped and filled > 2:  # the gaps between a coarse sensor's steps are no valleys
        filled = 0
        for index in range(BINS):
            bins[index], bins[filled] = 0, bins[index]
            filled += bins[filled] > 0
    # Pairs of bins, so that whole numbers that skip a bin make no valley.
    depth, left = 0.0, 0
    for middle in range(2, BINS - 3):
        left = max(left, bins[middle - 2] + bins[middle - 1])
        right = 0
        for index in range(middle + 2, BINS - 1):
            right = max(right, bins[index] + bins[index + 1])
        peak, floor = min(left, right), bins[middle] + bins[middle + 1]
        if 2 * floor < peak and peak >= 0.05 * sample:
            depth = max(depth, (peak - floor) / np.sqrt(peak + floor))
    return depth
