"""What the kernels keep, in arrays whose first axis is the key and whose last is the variable.

Arrays that are read in vectors have spare columns. `rows` and `work` are laid out as `tiles` has it.
Values are float32, less their variable's `origin`, so that a large offset costs no precision.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.simd import NARROW, aligned

KINDS = 11
JUMP, BURST, SHIFT, LEVEL, RELATION, DAILY, WEEKLY, UNREST, STUCK, GAPS, PLATEAU = range(KINDS)
SUDDEN_KINDS = 2  # the first ones, to which the broad rule applies
TOP, BOTTOM = KINDS, KINDS + 1  # the value and its negative have peaks too, which give the usual range
TRACKS = KINDS + 2

# The rows of `DetectorState.rows`. Each of the first four names the first of a run, with a row for each kind.
SMOOTHED, BY_USUAL, BY_RECORD, PEAK = 0, KINDS, 2 * KINDS, 3 * KINDS
(
    LAST,  # the latest value
    SEEN,  # how many values there have been
    RESOLUTION,  # the smallest step so far
    MEAN,
    SLOW,  # an average that follows the value
    FAST,  # and one that follows it closely
    REST,  # the level at which it rests in the present mode
    RESTED,  # how many values that is the mean of
    SCATTER,  # the mean distance from it
    PACE,  # the mean size of a step
    REPEATS,  # how long the value has not changed
    GAP_SHARE,
    MEMBER,  # 1 while the variable is part of an incident
    ROUTINE,  # 1 if its last incident began at a time of day at which it had moved before
    DAMPING,
    DAY_LOW,
    DAY_HIGH,
    WEEK_LOW,
    WEEK_HIGH,
    SLOT_SUM,
    SLOT_COUNT,
    LOW,  # the usual range
    HIGH,
    RELATED,  # 0 once other variables predict this one, and NaN until then
    FORMER,  # the mean before a change was accepted
    FORMER_LOW,
    FORMER_HIGH,
    FORMER_PACE,
    FORMER_REST,
    ROWS,
) = range(PEAK + TRACKS, PEAK + TRACKS + 30)

# The rows of `DetectorState.work`, which describe the record in hand. NaN stands for "not measured".
RESIDUAL = 0
VALUE, STEP, CENTRED, FILLED, EXPECTED, HEED, BY_SEEN, RATIO, WORK_ROWS = range(KINDS, KINDS + 9)

AHEAD = 8  # records that are fetched at once
BLOCKS = 64
TRAIL = 256
PRECEDENTS = 32
PANEL = 64
DAY_SLOTS, WEEK_SLOTS = 200, 344
LARGEST = 1e18  # its square is still a float32
TINY = np.float32(1e-30)  # added to an average, it keeps that from sinking into slow subnormal numbers

KEY = np.dtype(
    [
        ("records", "i8"),
        ("variables", "i8"),
        ("members", "i8"),
        ("fired", "i8"),  # the count of records when a rule last fired
        ("accepted", "i8"),  # likewise, when a change last became normal
        ("blocks", "i8"),
        ("block_start", "i8"),
        ("block_length", "i8"),
        ("block_time", "f8"),
        ("clock", "f8"),
        ("doubted_time", "f8"),
        ("first_time", "f8"),
        ("slot", "i8"),
        ("patience", "i8"),  # records after which a change is accepted
        ("precedents", "i8"),
        ("precedent_at", "i8"),
        ("habitual", "i8"),
        ("has_modes", "i8"),
        ("samples", "i8"),  # of the covariance
        ("next_fit", "i8"),
        ("knows_day", "?"),  # whether an earlier day has this time. So for the week
        ("knows_week", "?"),
        ("has_gaps", "?"),
        ("limits", "f4", KINDS),
        ("mix_limit", "f4"),
        ("broad_limits", "f4", SUDDEN_KINDS),
        ("broad_routine", "f4", SUDDEN_KINDS),
        ("broad_peak", "f4", SUDDEN_KINDS),
        ("broad_slot_peak", "f4", SUDDEN_KINDS),
        ("jumpiness", "f8"),
        ("afterglow", "f8"),
        ("broad_peaks", "f4", (SUDDEN_KINDS, BLOCKS)),
        ("broad_slots", "f4", (DAY_SLOTS, SUDDEN_KINDS)),
        ("day_tags", "i4", DAY_SLOTS),
        ("week_tags", "i4", WEEK_SLOTS),
        ("trail_rows", "i8", TRAIL),
        ("trail_times", "f8", TRAIL),
    ],
    align=True,
)

MEMBERSHIP = np.dtype(
    [
        ("news", "i8"),  # what the latest record did to it, as the flags in `rules`, until that is taken
        ("joined", "i8"),  # counts of the key's records, like the next two
        ("hot", "i8"),
        ("unusual", "i8"),
        ("accepted", "i8"),
        ("outside", "i8"),  # how many of its values lay outside the range
        ("last_row", "i8"),
        ("last_time", "f8"),
        ("least_row", "i8"),
        ("greatest_row", "i8"),
        ("low", "f8"),  # from here to `width`, in the variable's own units
        ("high", "f8"),
        ("mean", "f8"),
        ("rest", "f8"),
        ("least", "f8"),
        ("greatest", "f8"),
        ("value", "f8"),
        ("width", "f8"),
        ("size", "f8"),  # the farthest that it has strayed from the range, in widths
        ("told", "f8"),  # the size when that was last news
        ("approved", "?"),  # a user accepted its level
        ("fired", "?"),
        ("named", "?"),
        ("weight", "f8"),  # of `value`, in records
        ("rhythm", "f8", (2, 2)),  # the usual range at this time of day, and of the week
        ("slow", "f4"),
        ("worst", "f4", KINDS),  # each smoothed residual's largest size
        ("severity", "f4", KINDS),  # the same, over its limit
    ],
    align=True,
)


class DetectorState(NamedTuple):
    """The shapes are in `blank`. `work` and `ahead` belong to no key."""

    keys: NDArray[np.void]
    origin: NDArray[np.float64]
    rows: NDArray[np.float32]
    peaks: NDArray[np.float32]
    records: NDArray[np.float32]
    usuals: NDArray[np.float32]
    at_home: NDArray[np.int64]
    days: NDArray[np.float32]
    weeks: NDArray[np.float32]
    covariance: NDArray[np.float32]
    weights: NDArray[np.float32]
    trail: NDArray[np.float32]
    precedents: NDArray[np.float32]
    members: NDArray[np.void]
    work: NDArray[np.float32]
    ahead: NDArray[np.float64]


KEPT = DetectorState._fields[:-2]


def blank(keys: int, variables: int) -> DetectorState:
    """Room for that many keys. It takes no memory until `clear` makes a key ready."""
    width = -(-max(variables, 1) // NARROW) * NARROW
    others = min(width, PANEL)
    if width % 128 == 0:
        width += 16  # or all the rows of an array would compete for a few sets of the processor's cache
    return DetectorState(
        keys=np.zeros(keys, KEY),
        origin=np.zeros((keys, width)),
        rows=aligned((keys, width // NARROW, ROWS, NARROW)),
        peaks=np.zeros((keys, BLOCKS, TRACKS, variables), np.float32),
        records=np.zeros((keys, KINDS, variables), np.float32),
        usuals=np.zeros((keys, KINDS, variables), np.float32),
        at_home=np.zeros((keys, KINDS, variables), np.int64),
        days=np.zeros((keys, DAY_SLOTS, variables), np.float32),
        weeks=np.zeros((keys, WEEK_SLOTS, variables), np.float32),
        covariance=aligned((keys, others, width)),
        weights=aligned((keys, others, width)),
        trail=np.zeros((keys, TRAIL, width), np.float32),
        precedents=np.zeros((keys, PRECEDENTS, width), np.float32),
        members=np.zeros((keys, variables), MEMBERSHIP),
        work=aligned((width // NARROW, WORK_ROWS, NARROW)),
        ahead=aligned((AHEAD, width), np.float64),
    )


def rows_of(state: DetectorState, slot: int | slice, column: int) -> NDArray[np.float32]:
    """A view of one variable's `rows`."""
    return state.rows[slot, column // NARROW, :, column % NARROW]


def row_of(state: DetectorState, slot: int | slice, row: int) -> NDArray[np.float32]:
    """One row, for every column."""
    tiles = state.rows[slot, :, row]
    return tiles.reshape(*tiles.shape[:-2], -1)


def part_of(state: DetectorState, name: str, slot: int | slice, column: int) -> NDArray:
    """A view of one variable's part in the array of that name."""
    return rows_of(state, slot, column) if name == "rows" else getattr(state, name)[slot, ..., column]


def clear(state: DetectorState, keys: slice) -> None:
    """Makes these keys as if they had had no record."""
    for name in KEPT:
        getattr(state, name)[keys] = 0
    for array in (state.origin, state.days, state.weeks, state.trail):
        array[keys] = np.nan
    state.peaks[keys] = -np.inf
    rows = np.moveaxis(state.rows[keys], -2, 1)
    rows[:, PEAK : PEAK + TRACKS] = -np.inf
    rows[:, [LAST, DAY_LOW, DAY_HIGH, WEEK_LOW, WEEK_HIGH, LOW, HIGH, RELATED]] = np.nan
    rows[:, [FORMER_LOW, FORMER_REST]] = np.nan
    rows[:, RESOLUTION], rows[:, DAMPING] = np.inf, 1
    scalars = state.keys[keys]
    for name in ("clock", "doubted_time", "first_time", "block_time"):
        scalars[name] = np.nan
    scalars["day_tags"] = scalars["week_tags"] = scalars["slot"] = scalars["fired"] = scalars[
        "precedent_at"
    ] = -(2**30)
    scalars["limits"] = scalars["mix_limit"] = scalars["broad_limits"] = np.inf


def place(state: DetectorState, keys: slice | NDArray[np.intp], arrays: dict[str, NDArray]) -> None:
    """Copies in the arrays of some keys, which may know fewer variables."""
    for name, array in arrays.items():
        getattr(state, name)[(keys, *map(slice, array.shape[1:]))] = array
