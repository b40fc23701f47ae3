"""Takes one record's values into the kernel's `work`, with each one's step and distance from its mean."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.peaks import rescale
from anabranch.incidents.state import (
    AHEAD,
    BY_SEEN,
    CENTRED,
    FILLED,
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
from anabranch.incidents.tiles import Tiles
from anabranch.simd import NARROW, load8, magnitude, narrow, prefetch, store, where

FALSE_START = 1_000  # times the second step, which the first is if the first value was a placeholder


@leaf
def fetch(values: NDArray, starts: NDArray, stride: int, record: int, stop: int, ahead: NDArray) -> None:
    """Copies the next records into the rows of `ahead`. They are a cache line of each variable."""
    for column in range(len(starts)):
        if starts[column] < 0:
            continue
        start = starts[column] + record * stride
        prefetch(values, start + 2 * AHEAD * stride + (AHEAD - 1) * column * (stride > 1))
        if record + AHEAD <= stop:
            for row in range(AHEAD):
                ahead[row, column] = values[np.uint64(start + row * stride)]
        else:
            for row in range(stop - record):
                ahead[row, column] = values[np.uint64(start + row * stride)]


@leaf
def read(
    key: Any, given: NDArray, origin: NDArray, rows: Tiles, work: Tiles, trail: NDArray, variables: int
) -> tuple[bool, bool]:
    """Says whether a value is missing, and whether `refine` is due."""
    gaps = notable = 0
    for at in range(0, variables, NARROW):
        raw = load8(given, at)
        value = narrow(raw - load8(origin, at))
        if (raw == raw) & ~(magnitude(value) <= LARGEST):
            _read_odd(key, given, origin, work, at)
            value = load8(work, (VALUE, at))
        last, seen = load8(rows, (LAST, at)), load8(rows, (SEEN, at))
        step, centred = value - last, value - load8(rows, (MEAN, at))
        gaps |= (value != value) & (seen > 0)
        seen = where(value == value, seen + 1, seen)
        notable |= where(step == 0, np.inf, magnitude(step)) < load8(rows, (RESOLUTION, at))
        notable |= seen == 3
        store(trail, at, value)
        store(work, (VALUE, at), value)
        store(work, (STEP, at), step)
        store(work, (CENTRED, at), centred)
        store(work, (FILLED, at), where(value == value, centred, 0))
        store(work, (BY_SEEN, at), 1 / seen)
        store(rows, (LAST, at), where(value == value, value, last))
        store(rows, (SEEN, at), seen)
    return gaps != 0, notable != 0


@routine
def _read_odd(key: Any, given: NDArray, origin: NDArray, work: Tiles, at: int) -> None:
    """Among these values is a variable's first, or one that is huge or infinite."""
    for column in range(at, at + NARROW):
        if not abs(given[column]) < np.inf:
            work[VALUE, column] = np.nan
            continue
        if origin[column] != origin[column]:
            origin[column] = given[column]
            key.variables += 1
        work[VALUE, column] = min(max(given[column] - origin[column], -LARGEST), LARGEST)


@routine
def refine(
    key: Any,
    rows: Tiles,
    work: Tiles,
    records: NDArray,
    usuals: NDArray,
    origin: NDArray,
    trail: NDArray,
) -> None:
    """For a variable that took a smaller step than ever before, or has its third value."""
    for column in range(records.shape[1]):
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
def _start_again(rows: Tiles, work: Tiles, trail: NDArray, column: int) -> None:
    work[VALUE, column] = work[CENTRED, column] = work[STEP, column] = rows[LAST, column] = np.nan
    rows[SEEN, column] = rows[SLOT_SUM, column] = rows[SLOT_COUNT, column] = work[FILLED, column] = 0
    rows[RESOLUTION, column] = np.inf
    for place in range(len(trail)):
        trail[place, column] = np.nan
    for row in range(MEAN, PACE + 1):
        rows[row, column] = 0
    for track in range(TRACKS):
        rows[PEAK + track, column] = -np.inf
    for kind in range(KINDS):
        rows[SMOOTHED + kind, column] = 0
