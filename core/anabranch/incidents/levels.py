"""Moves what is normal for a variable: when a change is accepted, and when the old level comes back."""

import numpy as np

from anabranch.incidents import onset
from anabranch.incidents.state import (
    BLOCKS,
    BOTTOM,
    BY_RECORD,
    BY_USUAL,
    DAILY,
    FORMER,
    FORMER_HIGH,
    FORMER_LOW,
    FORMER_PACE,
    GAP_SHARE,
    GAPS,
    HIGH,
    KINDS,
    LOW,
    MEAN,
    MEMBER,
    PACE,
    PEAK,
    RESOLUTION,
    SLOW,
    SMOOTHED,
    STUCK,
    TOP,
    TRAIL,
    WEEKLY,
    State,
)

FEWEST_VALUES = 20


def settle(state: State, slot: int, column: int, level: float | None, lasted: int) -> None:
    """Takes `level`, or else the level of the last `lasted` records, as normal.

    Those records give the new spread too, if they lie at that level.
    """
    rows = state.rows[slot, :, column]
    recent = state.trail[slot, onset.places(state, slot, min(lasted, TRAIL)), column].astype(float)
    values = recent[recent == recent]
    mean, low, high, pace = (float(rows[row]) for row in (MEAN, LOW, HIGH, PACE))
    if level is None:
        level = values.mean() if len(values) else mean
    else:
        level -= state.origin[slot, column]
    if (
        len(values) >= FEWEST_VALUES
        and values.min() <= level <= values.max()
        and (abs(np.median(values) - level) <= max(high - low, 3 * np.median(np.abs(np.diff(values)))))
    ):
        new_pace = np.abs(np.diff(values)).mean()
        half = max(values.max() - level, level - values.min())
        new = values.min() - half / 4, values.max() + half / 4
    else:
        new_pace, new = pace, (level + low - mean, level + high - mean)
    if not low <= level <= high:
        margin = (high - low) / 4
        rows[[FORMER, FORMER_LOW, FORMER_HIGH, FORMER_PACE]] = mean, low - margin, high + margin, pace
    else:
        new = min(new[0], low), max(new[1], high)
    if len(recent) >= FEWEST_VALUES:
        rows[GAP_SHARE] = 1 - len(values) / len(recent)
    _widen(state, slot, column, new_pace / max(pace, min(float(rows[RESOLUTION]), new_pace), 1e-30))
    _move(state, slot, column, level, new, new_pace)


def go_back(state: State, slot: int, column: int) -> None:
    """Returns to the level before the last accepted change, which will be news again if it recurs."""
    rows = state.rows[slot, :, column]
    mean, low, high, pace = rows[[FORMER, FORMER_LOW, FORMER_HIGH, FORMER_PACE]]
    margin, rows[FORMER] = (high - low) / 6, np.nan
    rows[PEAK : PEAK + KINDS] = -np.inf
    _move(state, slot, column, mean, (low + margin, high - margin), pace)


def _widen(state: State, slot: int, column: int, factor: float) -> None:
    """A noisier level has higher peaks of every kind that has a unit."""
    if factor > 1.5:
        rows = state.rows[slot, :, column]
        state.peaks[slot, :, :STUCK, column] *= factor
        state.records[slot, :STUCK, column] *= factor
        state.usuals[slot, :STUCK, column] *= factor
        rows[BY_RECORD : BY_RECORD + STUCK] /= factor
        rows[BY_USUAL : BY_USUAL + STUCK] /= factor


def _move(state: State, slot: int, column: int, mean: float, usual: tuple[float, float], pace: float) -> None:
    rows, peaks = state.rows[slot, :, column], state.peaks[slot, :, :, column]
    # What cannot be moved starts afresh: the rhythm held the old level, and gaps and repeats have no unit.
    for kind in (DAILY, WEEKLY, STUCK, GAPS):
        if abs(rows[SMOOTHED + kind]) * rows[BY_RECORD + kind] > 1:
            peaks[:, kind] = -np.inf
            rows[BY_RECORD + kind] = rows[BY_USUAL + kind] = state.records[slot, kind, column] = 0
    rows[[MEAN, SLOW, LOW, HIGH, PACE]] = mean, mean, *usual, pace
    rows[[PEAK + TOP, PEAK + BOTTOM]] = -np.inf
    blocks = min(int(state.keys["blocks"][slot]), BLOCKS)
    peaks[:blocks, TOP], peaks[:blocks, BOTTOM] = usual[1], -usual[0]
    release(state, slot, column)


def release(state: State, slot: int, column: int) -> None:
    """Takes a variable out of its incident, with a clean slate."""
    rows = state.rows[slot, :, column]
    rows[SMOOTHED : SMOOTHED + KINDS] = 0
    if rows[MEMBER]:
        rows[MEMBER] = 0
        state.keys["members"][slot] -= 1


def rhythm_range(state: State, slot: int, column: int, kind: int) -> tuple[float, float]:
    """The usual range at the time of day, or of the week, at which the variable joined its incident."""
    low, high = state.members["rhythm"][slot, column, kind - DAILY].tolist()
    return low, high
