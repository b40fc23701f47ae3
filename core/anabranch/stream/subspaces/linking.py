"""Subspaces: the connected sets of linked variables, and one more of unlinked variables with a valley."""

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import WIDTH, first, load
from anabranch.stream.points import Integers, Labels, Singles, rename, widen

LINK = 0.6
IDLE_SHARE = 0.03
"""A variable is idle when a smaller share of its values than this differs from their median."""
STEPPED = 0.9
"""A variable with less activity than this repeats its values, as a coarse sensor does."""
BINS = 24


@step
def apart(variables: int) -> Labels:
    """Pieces of one variable each, to a whole number of blocks. A piece is numbered by its first variable."""
    pieces = np.empty((variables + WIDTH - 1) // WIDTH * WIDTH, np.int32)
    for index in range(len(pieces)):
        pieces[index] = index
    return pieces


@routine
def unite(pieces: Labels, one: int, start: int, linked: int) -> None:
    """Joins a variable's piece to those of the `linked` ones in the block at `start`."""
    while linked:
        own, other = widen(pieces[one]), widen(pieces[start + first(linked)])
        if own != other:
            rename(pieces, max(own, other), min(own, other))
        linked &= load(pieces, start) != pieces[one]


@step
def connect(strength: Singles, level: float, sides: Labels) -> Labels:
    """The pieces that links make. They stay within a side, and negative sides have none.

    `sides` and the rows of `strength` run to a whole number of blocks, the latter with zeros.
    """
    pieces = apart(len(strength))
    for one in range(len(strength)):
        for start in range(0, one if sides[one] >= 0 else 0, WIDTH):
            linked = (load(strength, (one, start)) >= level) & (load(sides, start) == sides[one])
            if linked:
                unite(pieces, one, start, linked)
    return pieces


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
