"""Scale: each variable's recent range maps to [0, 1], with asinh beyond it, so no unit or spike matters."""

from typing import Any

import numpy as np

from anabranch.compiling import kernel, leaf, routine, step
from anabranch.simd import (
    WIDTH,
    aligned,
    count,
    greatest,
    larger,
    least,
    load,
    magnitude,
    multiply_add,
    narrow,
    prefetch,
    smaller,
    split_exponent,
    spread,
    square_root,
    store,
    where,
)
from anabranch.stream.points import FAR, Doubles, Integers, Singles, blocks_for, present
from anabranch.stream.scaling import HUGE, scale_functions
from anabranch.stream.variables.quantiles import select
from anabranch.stream.variables.state import RECENT, RING, envelope

BURST_WIDTHS = 5
"""A group this many times wider than the median group is a burst of spikes, and does not set the scale."""

ORIGIN, GAIN, FILL, BOTTOM, TOP, STEP, CLIP_LOW, CLIP_HIGH = SCALE_COLUMNS = range(8)
"""The columns of `scale`, which has a row for each variable: scaled = (raw - origin) * gain, and a gap
takes the raw value `fill`. The group's scaled values lie in [bottom, top], and are rounded to `step`.
Correlations take them as clipped to the last two, which are equal for a variable that is still."""


@step
def learn_range(variable: Any, widths: Doubles, few: Doubles, spare: Integers) -> None:
    """Adds a surveyed group to the variable's history, and sets its `origin` and `width`."""
    slot = variable.seen % RECENT
    variable.lows[slot], variable.highs[slot] = variable.low, variable.high
    variable.minima[slot], variable.maxima[slot] = variable.minimum, variable.maximum
    variable.seen += 1
    narrowest, widest = spread(np.inf), spread(0.0)
    held = 0
    for start in range(0, RING, WIDTH):
        width = load(variable.highs, start) - load(variable.lows, start)
        store(widths, start, width)
        narrowest, widest = smaller(narrowest, width), larger(widest, width)
        held += count(width == width)
    limit = np.inf
    if 0 < BURST_WIDTHS * least(narrowest) < greatest(widest):
        median = select(widths, held, (held - 1) // 2, np.int64(0), least(narrowest), 0.0, few, spare)[0]
        limit = BURST_WIDTHS * median
    low, high = envelope(variable.lows, variable.highs, limit)
    if low == high:
        low, high = envelope(variable.minima, variable.maxima, np.inf)
    variable.origin = low
    # A variable that has gone still keeps its width, or remembered records would lose their distance.
    if high - low > 1 / HUGE:
        variable.width = high - low


@leaf
def _asinh(lanes: Singles) -> Singles:
    """For lanes from 0 up. ln m = 2 atanh((m - 1) / (m + 1)), whose series is short for m in [1, 2)."""
    mantissa, exponent = split_exponent(lanes + square_root(multiply_add(lanes, lanes, 1.0)))
    ratio = (mantissa - 1.0) / (mantissa + 1.0)
    square = ratio * ratio
    series = multiply_add(square, 2 / 9, 2 / 7)
    series = multiply_add(multiply_add(multiply_add(series, square, 2 / 5), square, 2 / 3), square, 2.0)
    return multiply_add(ratio, series, exponent * 0.6931471805599453)


@leaf
def clip(lanes: Singles, low: float, high: float) -> Singles:
    return smaller(larger(lanes, low), high)


_stretch, _bend = map(leaf, scale_functions(where, magnitude, clip, narrow, _asinh))


@leaf
def _is_outside(linear: Singles) -> bool:
    return (linear != clip(linear, 0.0, 1.0)) != 0


@leaf
def scale_with(raw: Doubles, origin: Any, gain: Any, fill: Any) -> Singles:
    linear = _stretch(raw, origin, gain, fill)
    return _bend(linear) if _is_outside(linear) else linear


@leaf
def scale_lanes(raw: Doubles, scale: Doubles, variable: int) -> Singles:
    return scale_with(raw, scale[variable, ORIGIN], scale[variable, GAIN], scale[variable, FILL])


@routine
def scale_column(
    column: Doubles, records: int, scale: Doubles, variable: int, points: Singles, spare: Integers
) -> None:
    """The blocks to bend are listed in `spare` first, since no processor could predict them."""
    origin, gain, fill, outside = scale[variable, ORIGIN], scale[variable, GAIN], scale[variable, FILL], 0
    for block in range(len(points)):
        ahead = (block + 24, variable) if len(points) > 2 * WIDTH else (block, variable + 1)
        prefetch(points, (*ahead, 0))
        prefetch(points, (*ahead, WIDTH // 2))
        linear = _stretch(load(column, block * WIDTH), origin, gain, fill)
        store(points, (block, variable, 0), linear)
        spare[np.uint64(outside)] = block
        outside += _is_outside(linear)
    for block in spare[:outside]:
        store(points, (block, variable, 0), _bend(load(points, (block, variable, 0))))
    last = len(points) - 1
    store(points, (last, variable, 0), where(present(records, last), load(points, (last, variable, 0)), FAR))


def scaled_points(values: Doubles, scale: Doubles) -> Singles:
    """Of raw `values`, whose shape is (variables, records)."""
    points = aligned((blocks_for(values.shape[1]), len(values), WIDTH))
    scale_some(
        np.ascontiguousarray(values), np.arange(len(values)), np.arange(values.shape[1]), scale, points
    )
    return points


@kernel
def scale_some(
    values: Doubles, variables: Integers, records: Integers, scale: Doubles, points: Singles
) -> bool:
    """Fills `points` from these rows and columns of raw `values`. Says whether any of them is a gap."""
    column, spare, gaps = np.zeros(len(points) * WIDTH), np.empty(len(points) + 1, np.int64), False
    for index in range(len(variables) if len(points) else 0):
        row = values[variables[index]]
        for place in range(len(records)):
            column[place] = value = row[np.uint64(records[place])]
            gaps |= not abs(value) < HUGE
        scale_column(column, len(records), scale, index, points, spare)
    return gaps
