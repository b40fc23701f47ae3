"""What the engine keeps for each variable, and what one group says of it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine, step
from anabranch.simd import (
    ALL,
    WIDTH,
    count,
    greatest,
    larger,
    least,
    load,
    magnitude,
    smaller,
    spread,
    store,
    where,
)
from anabranch.stream.points import Doubles, Integers, widen
from anabranch.stream.scaling import HUGE
from anabranch.stream.variables.quantiles import gather_between, rank_among, select

RECENT = 100
"""Groups that count as recent. Their rings have room for 128, with NaN where nothing is held."""
RING = 128

UNLINKED, IDLE, LEFT_OUT = -1, -2, -3
"""A variable's `place` is one of these, or the index of its subspace."""

_RINGS = ("lows", "highs", "minima", "maxima")
_VALUES = ("minimum", "low", "median", "high", "maximum", "origin", "width")
_COUNTS = ("seen", "rises", "falls", "place", "doubted_for", "contradicted_for")
VARIABLE = np.dtype(
    [(name, np.float64, (RING,)) for name in _RINGS]
    + [(name, np.float64) for name in (*_VALUES, "activity", "step")]
    + [(name, np.int64) for name in (*_COUNTS, "valley", "valley_doubts", "counter")]
)
Variables = NDArray[np.void]


def new_variables(number: int) -> Variables:
    variables = np.zeros(number, VARIABLE)
    for name in _RINGS + _VALUES:
        variables[name] = np.nan
    variables["place"] = UNLINKED
    return variables


@leaf
def envelope(lows: Doubles, highs: Doubles, widest: float) -> tuple[float, float]:
    """The range that covers the groups in two rings, but for those wider than `widest`."""
    lowest, highest = spread(np.inf), spread(-np.inf)
    for start in range(0, RING, WIDTH):
        low, high = load(lows, start), load(highs, start)
        kept = high - low <= widest
        lowest, highest = (
            where(kept, smaller(lowest, low), lowest),
            where(kept, larger(highest, high), highest),
        )
    return least(lowest), greatest(highest)


@routine
def _tail(column: Doubles, size: int, top: bool, few: Doubles, many: Doubles, spare: Integers) -> float:
    """The value a hundredth of the way from one end. It is sought among those beyond a bound.

    `few` holds each lane's extreme at that end: in a short column, at least as many values as are needed
    lie beyond the extreme of that rank, and seldom many more. A long column takes its bound from a sample.
    """
    depth, values = size // 100, column
    if depth >= WIDTH // 2:
        sign, extremes = 1.0 if top else -1.0, spread(-np.inf)
        for turn in range(WIDTH):
            extremes = larger(extremes, load(column, turn * (len(column) - WIDTH) // WIDTH) * sign)
        store(few, 0, extremes * sign)
    rank = min(depth, WIDTH // 2)
    bound = rank_among(few, np.int64(WIDTH), WIDTH - 1 - rank if top else rank)
    if abs(bound) < HUGE:
        number = gather_between(column, bound if top else -np.inf, np.inf if top else bound, many, spare)
        if number <= depth < WIDTH // 2:
            return bound
        if depth < number <= WIDTH:
            return rank_among(many, number, number - 1 - depth if top else depth)
        if depth < number <= len(many):
            values, size = many[: (number + WIDTH - 1) // WIDTH * WIDTH], number
    guess = bound if abs(bound) < HUGE else 0.0
    return select(values, size, size - 1 - depth if top else depth, np.int64(0), guess, 0.0, few, spare)[0]


@step
def survey(
    values: Doubles,
    copying: bool,
    variable: Any,
    column: Doubles,
    few: Doubles,
    many: Doubles,
    spare: Integers,
) -> int:
    """Sets the variable's quantiles and activity from one group, and returns how many values are not gaps.

    The median is right to within a percentile, which is about its own sampling error. `column` gets the
    values, with NaN for gaps and up to a whole number of blocks. Unless `copying`, they are in it already.
    """
    records, length = len(values), len(column)
    whole = records - records % WIDTH
    for index in range(whole, length):
        column[index] = values[index] if index < records else np.nan
    lowest, highest = spread(np.inf), spread(-np.inf)
    size = widen(0)
    for start in range(0, length, WIDTH):
        lanes = load(values, start) if start < whole else load(column, start)
        finite = magnitude(lanes) < HUGE
        if finite != ALL or copying:
            lanes = where(finite, lanes, np.nan)
            store(column, start, lanes)
        size += count(finite)
        lowest, highest = smaller(lowest, lanes), larger(highest, lanes)
    variable.activity = 0.0
    if size == 0:
        return 0
    variable.minimum, variable.maximum = least(lowest), greatest(highest)
    if variable.minimum == variable.maximum:
        variable.low = variable.median = variable.high = variable.minimum
        return size

    store(few, 0, lowest)
    variable.low = _tail(column, size, np.bool_(False), few, many, spare)
    store(few, 0, highest)
    variable.high = _tail(column, size, np.bool_(True), few, many, spare)
    guess = variable.median if variable.low <= variable.median <= variable.high else variable.low
    gap = (variable.high - variable.low) / (2 * size)
    variable.median, same = select(column, size, (size - 1) // 2, size // 100, guess, gap, few, spare)
    variable.activity = 1 - same / size
    return size
