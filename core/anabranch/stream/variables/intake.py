"""The pass over a group's raw columns. The rules about one variable run while its column is in cache."""

import numpy as np

from anabranch.compiling import kernel
from anabranch.simd import WIDTH, greatest, spread
from anabranch.stream.points import Doubles, Singles
from anabranch.stream.results import ProfileRow
from anabranch.stream.variables.counters import watch_for_counter
from anabranch.stream.variables.scale import (
    BOTTOM,
    FILL,
    GAIN,
    ORIGIN,
    STEP,
    TOP,
    learn_range,
    scale_column,
    scale_lanes,
)
from anabranch.stream.variables.state import LEFT_OUT, RING, Variables, survey

_SCALE_LOW, _SCALE_HIGH = ProfileRow.SCALE_LOW, ProfileRow.SCALE_HIGH
_LOW, _MEDIAN, _HIGH = ProfileRow.LOW, ProfileRow.MEDIAN, ProfileRow.HIGH
_USUAL_LOW, _USUAL_HIGH = ProfileRow.USUAL_LOW, ProfileRow.USUAL_HIGH


@kernel
def take_in(
    values: Doubles,
    variables: Variables,
    column: Doubles,
    scale: Doubles,
    points: Singles,
    profile: Doubles,
) -> tuple[int, bool]:
    """Teaches `variables` one group of raw `values` (variables, records), and fills the last three arrays.

    `column` is scratch for a whole number of blocks. Returns the number of gaps, and whether the set of
    counters changed.
    """
    records = values.shape[1]
    few, widths, spare = np.empty(WIDTH), np.empty(RING), np.empty(len(points) + RING // WIDTH + 1, np.int64)
    many = np.empty((len(points) // 8 + 1) * WIDTH)
    gaps, counters_changed = 0, False
    for index in range(len(variables)):
        variable = variables[index]
        previous_maximum = variable.maximum
        size = survey(values[index], variable, column, few, many, spare)

        gaps += records - size
        if size:
            watch_for_counter(variable, column, previous_maximum)
            learn_range(variable, widths, few, spare)

        counters_changed |= variable.counter != (variable.place == LEFT_OUT)

        usable = variable.width > 0 and not variable.counter
        scale[index, ORIGIN] = variable.origin if variable.seen else 0.0
        scale[index, GAIN] = 1 / variable.width if usable else 0.0
        scale[index, FILL] = variable.median if variable.seen else 0.0
        scale[index, BOTTOM] = greatest(scale_lanes(spread(variable.minimum), scale, index))
        scale[index, TOP] = greatest(scale_lanes(spread(variable.maximum), scale, index))
        scale[index, STEP] = variable.step * scale[index, GAIN]
        scale_column(column, records, scale, index, points)

        profile[_SCALE_LOW, index] = variable.origin
        profile[_SCALE_HIGH, index] = variable.origin + (variable.width if usable else 0.0)
        profile[_LOW, index], profile[_HIGH, index] = variable.low, variable.high
        profile[_MEDIAN, index] = variable.median
        profile[_USUAL_LOW, index], profile[_USUAL_HIGH, index] = (
            profile[_SCALE_LOW, index],
            profile[_SCALE_HIGH, index],
        )
    return gaps, counters_changed
