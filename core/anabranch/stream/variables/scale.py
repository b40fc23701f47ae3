"""Scale: each variable's recent range maps to [0, 1], with asinh beyond it, so no unit or spike matters."""

from typing import Any

import numpy as np

from anabranch.compiling import kernel, leaf, step
from anabranch.simd import (
    WIDTH,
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
from anabranch.stream.points import FAR, Doubles, Integers, Singles, present
from anabranch.stream.scaling import HUGE, scale_function
from anabranch.stream.variables.quantiles import select
from anabranch.stream.variables.state import RECENT, RING, envelope

BURST_WIDTHS = 5
"""A group this many times wider than the median group is a burst of spikes, and does not set the scale."""

ORIGIN, GAIN, FILL, BOTTOM, TOP, STEP = SCALE_COLUMNS = range(6)
"""The columns of `scale`, which has a row for each variable: scaled = (raw - origin) * gain, and a gap
takes the raw value `fill`. The group's scaled values lie in [bottom, top], and are rounded to `step`."""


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
def _clip(lanes: Singles, low: float, high: float) -> Singles:
    return smaller(larger(lanes, low), high)


scale_with = leaf(scale_function(where, magnitude, _clip, narrow, _asinh, count))


@leaf
def scale_lanes(raw: Doubles, scale: Doubles, variable: int) -> Singles:
    return scale_with(raw, scale[variable, ORIGIN], scale[variable, GAIN], scale[variable, FILL])


@leaf
def scale_column(column: Doubles, records: int, scale: Doubles, variable: int, points: Singles) -> None:
    for block in range(points.shape[0]):
        prefetch(points, (block + 8, variable, 0))
        prefetch(points, (block + 8, variable, WIDTH // 2))
        lanes = scale_lanes(load(column, block * WIDTH), scale, variable)
        if block == len(points) - 1:
            lanes = where(present(records, block), lanes, FAR)
        store(points, (block, variable, 0), lanes)


@kernel
def scale_records(values: Doubles, scale: Doubles, points: Singles) -> None:
    """Fills `points` from raw `values`, of shape (variables, records)."""
    column = np.zeros(points.shape[0] * WIDTH)
    for variable in range(values.shape[0]):
        for record in range(values.shape[1]):
            column[record] = values[variable, record]
        scale_column(column, values.shape[1], scale, variable, points)
