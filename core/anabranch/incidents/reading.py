"""Takes one record's values into the kernel's `work`, with each one's step and distance from its mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.peaks import rescale
from anabranch.incidents.state import (
    BY_SEEN,
    CENTRED,
    KINDS,
    LARGEST,
    LAST,
    MEAN,
    PACE,
    PEAK,
    RESOLUTION,
    SEEN,
    SLOT_COUNT,
    SLOT_SUM,
    SMOOTHED,
    STEP,
    TRACKS,
    VALUE,
)
from anabranch.simd import WIDTH, load, magnitude, store, where

FALSE_START = 1_000  # times the second step, which the first is if the first value was a placeholder


@leaf
def read(
    key: Any, values: NDArray, record: int, sources: NDArray, origin: NDArray, work: NDArray, trail: NDArray
) -> None:
    for column in range(len(sources)):
        source = sources[column]
        value = values[np.uint64(source), np.uint64(record)] if source >= 0 else np.nan
        relative = value - origin[column]
        if not abs(relative) <= LARGEST:
            if not abs(value) < np.inf:
                relative = np.nan
            elif relative == relative:
                relative = LARGEST if relative > 0 else -LARGEST
            else:
                origin[column], relative = value, 0.0
                key.variables += 1
        work[VALUE, column] = trail[column] = relative


@leaf
def take_steps(rows: NDArray, work: NDArray, variables: int) -> bool:
    """True if a variable took a smaller step than ever before, or has its third value."""
    notable = 0
    for at in range(0, variables, WIDTH):
        value, last, seen = load(work, (VALUE, at)), load(rows, (LAST, at)), load(rows, (SEEN, at))
        step, seen = value - last, where(value == value, seen + 1, seen)
        store(work, (STEP, at), step)
        store(work, (CENTRED, at), value - load(rows, (MEAN, at)))
        store(work, (BY_SEEN, at), 1 / seen)
        store(rows, (LAST, at), where(value == value, value, last))
        store(rows, (SEEN, at), seen)
        notable |= where(step == 0, np.inf, magnitude(step)) < load(rows, (RESOLUTION, at))
        notable |= seen == 3
    return notable != 0


@routine
def refine(
    key: Any,
    rows: NDArray,
    work: NDArray,
    records: NDArray,
    usuals: NDArray,
    origin: NDArray,
    trail: NDArray,
) -> None:
    """Does what `take_steps` has found to be due."""
    for column in range(len(origin)):
        value, size = work[VALUE, column], abs(work[STEP, column])
        if rows[SEEN, column] == 3 and abs(value) > FALSE_START * size and (size or abs(value) > 2**24):
            key.variables, origin[column] = key.variables - 1, np.nan
            _start_again(rows, work, trail, column)
        elif 0 < size < rows[RESOLUTION, column]:
            # A constant's first change says little of its resolution, but a count's is known.
            counted = rows[RESOLUTION, column] == np.inf and size % 1 == 0 and origin[column] % 1 == 0
            rows[RESOLUTION, column] = size
            rescale(rows, records, usuals, column, np.float32(1) if counted else size)


@leaf
def _start_again(rows: NDArray, work: NDArray, trail: NDArray, column: int) -> None:
    work[VALUE, column] = work[CENTRED, column] = work[STEP, column] = rows[LAST, column] = np.nan
    rows[SEEN, column] = rows[SLOT_SUM, column] = rows[SLOT_COUNT, column] = 0
    rows[RESOLUTION, column] = np.inf
    for place in range(len(trail)):
        trail[place, column] = np.nan
    for row in range(MEAN, PACE + 1):
        rows[row, column] = 0
    for track in range(TRACKS):
        rows[PEAK + track, column] = -np.inf
    for kind in range(KINDS):
        rows[SMOOTHED + kind, column] = 0
