"""The pass over a group's raw columns. The rules about one variable run while its column is in cache."""

from typing import Any

import numpy as np

from anabranch.compiling import kernel, leaf
from anabranch.simd import WIDTH, borrow, prefetch, spread, store, where
from anabranch.stream.points import ZERO, Doubles, Singles
from anabranch.stream.results import ProfileRow
from anabranch.stream.variables.counters import watch_for_counter
from anabranch.stream.variables.scale import (
    BOTTOM,
    CLIP_HIGH,
    CLIP_LOW,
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
from anabranch.stream.variables.transposing import strip_width, transpose

_SCALE_LOW, _SCALE_HIGH = ProfileRow.SCALE_LOW, ProfileRow.SCALE_HIGH
_LOW, _MEDIAN, _HIGH = ProfileRow.LOW, ProfileRow.MEDIAN, ProfileRow.HIGH
_USUAL_LOW, _USUAL_HIGH = ProfileRow.USUAL_LOW, ProfileRow.USUAL_HIGH


@leaf
def _set_scale(variable: Any, scale: Doubles, index: int, room: Singles) -> None:
    usable = variable.width > 0 and not variable.counter
    scale[index, ORIGIN] = variable.origin if variable.seen else 0.0
    scale[index, GAIN] = 1 / variable.width if usable else 0.0
    scale[index, FILL] = variable.median if variable.seen else 0.0
    scale[index, STEP] = variable.step * scale[index, GAIN]
    raw = where(
        1, variable.minimum, where(2, variable.maximum, where(4, variable.low, spread(variable.high)))
    )
    store(room, 0, scale_lanes(raw, scale, index))
    scale[index, BOTTOM], scale[index, TOP], low, high = room[0], room[1], room[2], room[3]
    if low < 1 and high > 0:
        low, high = max(low, ZERO), min(high, np.float32(1))
    scale[index, CLIP_LOW], scale[index, CLIP_HIGH] = low, high if variable.activity > 0 else low


@kernel
def take_in(
    flat: Doubles,
    by_record: bool,
    variables: Variables,
    columns: Doubles,
    scale: Doubles,
    points: Singles,
    profile: Doubles,
) -> tuple[int, bool]:
    """Teaches `variables` one group, and fills the last four arrays. Its raw values lie in `flat`, one
    record after another or one variable after another, and `columns` gets a row of them for each variable.

    Returns the number of gaps, and whether the set of counters changed.
    """
    flat, variables, columns, scale, points = (
        borrow(flat),
        borrow(variables),
        borrow(columns),
        borrow(scale),
        borrow(points),
    )
    records = len(flat) // len(variables)
    few, widths, spare = np.empty(WIDTH), np.empty(RING), np.empty(len(points) + RING // WIDTH + 1, np.int64)
    many, room = np.empty((len(points) // 8 + 1) * WIDTH), np.empty(WIDTH, np.float32)
    gaps, counters_changed, strip = 0, False, strip_width(records, len(variables))
    for index in range(len(variables)):
        variable, column = variables[index], columns[index, : len(points) * WIDTH]
        if by_record and index % strip == 0:
            transpose(flat, records, index, min(index + strip, len(variables)), columns)
        for start in range(0, 2 * RING, 8):
            prefetch(variable.lows, start)
        values = column[:records] if by_record else flat[index * records : (index + 1) * records]
        previous_maximum = variable.maximum
        size = survey(values, not by_record, variable, column, few, many, spare)

        gaps += records - size
        if size:
            watch_for_counter(variable, column, previous_maximum)
            learn_range(variable, widths, few, spare)

        counters_changed |= variable.counter != (variable.place == LEFT_OUT)

        _set_scale(variable, scale, index, room)
        scale_column(column, records, scale, index, points, spare)

        profile[_SCALE_LOW, index] = variable.origin
        profile[_SCALE_HIGH, index] = variable.origin + (variable.width if scale[index, GAIN] else 0.0)
        profile[_LOW, index], profile[_HIGH, index] = variable.low, variable.high
        profile[_MEDIAN, index] = variable.median
        profile[_USUAL_LOW, index], profile[_USUAL_HIGH, index] = (
            profile[_SCALE_LOW, index],
            profile[_SCALE_HIGH, index],
        )
    return gaps, counters_changed
