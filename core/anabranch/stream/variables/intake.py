"""The pass over a group's raw columns. The rules about one variable run while its column is in cache."""

import numpy as np

from anabranch.compiling import kernel
from anabranch.simd import WIDTH, greatest, spread
from anabranch.stream.points import Doubles, Integers, Singles
from anabranch.stream.results import ProfileRow
from anabranch.stream.variables.counters import watch_for_counter
from anabranch.stream.variables.scale import (
    BOTTOM,
    FILL,
    GAIN,
    ORIGIN,
    TOP,
    learn_range,
    scale_column,
    scale_lanes,
)
from anabranch.stream.variables.shifts import CLEARED, LASTS, QUIET, watch_for_shift
from anabranch.stream.variables.state import LEFT_OUT, RING, Variables, survey

_SCALE_LOW, _SCALE_HIGH = ProfileRow.SCALE_LOW, ProfileRow.SCALE_HIGH
_LOW, _MEDIAN, _HIGH = ProfileRow.LOW, ProfileRow.MEDIAN, ProfileRow.HIGH
_USUAL_LOW, _USUAL_HIGH = ProfileRow.USUAL_LOW, ProfileRow.USUAL_HIGH


@kernel
def take_in(
    values: Doubles,
    variables: Variables,
    learning: bool,
    accept_after: int,
    column: Doubles,
    scale: Doubles,
    points: Singles,
    profile: Doubles,
    shift_news: Integers,
) -> tuple[int, bool, bool]:
    """Teaches `variables` one group of raw `values` (variables, records), and fills the last four arrays.

    `column` is scratch for a whole number of blocks. Returns the number of gaps, whether a shift began or
    ended, and whether the set of counters changed.
    """
    records = values.shape[1]
    few, widths, spare = np.empty(WIDTH), np.empty(RING), np.empty(len(points) + RING // WIDTH + 1, np.int64)
    many = np.empty((len(points) // 8 + 1) * WIDTH)
    gaps, shifts_changed, counters_changed = 0, False, False
    for index in range(len(variables)):
        variable = variables[index]
        previous_maximum = variable.maximum
        size = survey(values[index], variable, column, few, many, spare)

        gaps += records - size
        news = LASTS if variable.shifted_for else QUIET
        if size:
            watch_for_counter(variable, column, previous_maximum)
            if not variable.counter:
                news = watch_for_shift(variable, column, size, learning, accept_after)
            elif variable.shifted_for:
                news, variable.shifted_for = CLEARED, 0
            learn_range(variable, widths, few, spare)

        shift_news[index] = news
        shifts_changed |= news != QUIET and news != LASTS
        counters_changed |= variable.counter != (variable.place == LEFT_OUT)

        usable = variable.width > 0 and not variable.counter
        scale[index, ORIGIN] = variable.origin if variable.seen else 0.0
        scale[index, GAIN] = 1 / variable.width if usable else 0.0
        scale[index, FILL] = variable.median if variable.seen else 0.0
        scale[index, BOTTOM] = greatest(scale_lanes(spread(variable.minimum), scale, index))
        scale[index, TOP] = greatest(scale_lanes(spread(variable.maximum), scale, index))
        scale_column(column, records, scale, index, points)

        profile[_SCALE_LOW, index] = variable.origin
        profile[_SCALE_HIGH, index] = variable.origin + (variable.width if usable else 0.0)
        profile[_LOW, index], profile[_HIGH, index] = variable.low, variable.high
        profile[_MEDIAN, index] = variable.median
        profile[_USUAL_LOW, index], profile[_USUAL_HIGH, index] = variable.usual_low, variable.usual_high
    return gaps, shifts_changed, counters_changed
