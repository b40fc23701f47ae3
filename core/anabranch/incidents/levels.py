"""Moves what is normal for a variable: when a change is accepted, and when the old level comes back."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents import onset
from anabranch.incidents.evidence.table import SPANS
from anabranch.incidents.state import (
    BLOCKS,
    BOTTOM,
    BY_RECORD,
    BY_USUAL,
    DAILY,
    FAST,
    FORMER,
    FORMER_HIGH,
    FORMER_LOW,
    FORMER_PACE,
    FORMER_REST,
    GAP_SHARE,
    GAPS,
    HIGH,
    KINDS,
    LAST,
    LOW,
    MEAN,
    MEMBER,
    PACE,
    PEAK,
    PLATEAU,
    REST,
    RESTED,
    SLOW,
    SMOOTHED,
    STUCK,
    SUDDEN_KINDS,
    TOP,
    TRACKS,
    TRAIL,
    UNREST,
    WEEKLY,
    DetectorState,
    part_of,
    rows_of,
)

FEWEST_VALUES = 20
NOISIER = 1.5
_LEARNT = ("rows", "peaks", "records", "usuals")
"""The arrays of which `settle` changes a variable's part."""
_OF_THE_LEVEL = [
    *(MEAN, LOW, HIGH, PACE, GAP_SHARE, FORMER, FORMER_LOW, FORMER_HIGH, FORMER_PACE),
    *(REST, RESTED, FORMER_REST),
    *range(BY_USUAL, BY_USUAL + KINDS),
    *range(BY_RECORD, BY_RECORD + KINDS),
]


@dataclass(slots=True)
class FormerNormal:
    """What was normal for a variable until a user accepted `incident`. `learnt` is by `_LEARNT`."""

    incident: int
    approved: bool
    learnt: list[bytes]


def normal_now(state: DetectorState, slot: int, column: int, incident: int) -> FormerNormal:
    learnt = [part_of(state, name, slot, column).tobytes() for name in _LEARNT]
    return FormerNormal(incident, bool(state.members["approved"][slot, column]), learnt)


def restore(state: DetectorState, slot: int, column: int, former: FormerNormal) -> None:
    """Makes that normal again, and drops what has been learnt of the variable since."""
    for name, learnt in zip(_LEARNT, former.learnt, strict=True):
        part = part_of(state, name, slot, column)
        kept = _OF_THE_LEVEL if name == "rows" else slice(None)
        part[kept] = np.frombuffer(learnt, part.dtype).reshape(part.shape)[kept]
    rows, member = rows_of(state, slot, column), state.members[slot, column]
    # The averages had followed the accepted level, and the peaks of this block have seen it.
    rows[[SLOW, FAST]], rows[PEAK : PEAK + TRACKS] = rows[MEAN], -np.inf
    member["approved"], member["accepted"] = former.approved, 0
    release(state, slot, column)
    # A plateau counts only from a step, and this one is long past.
    rows[SMOOTHED + PLATEAU] = np.nan_to_num(np.sign(rows[LAST] - rows[REST]))


def settle(state: DetectorState, slot: int, column: int, level: float | None) -> None:
    """Takes `level`, or else the level of the records since the variable joined, as normal.

    Those records give the new spread too, if they lie at that level.
    """
    rows = rows_of(state, slot, column)
    lasted = int(state.keys["records"][slot] - state.members["joined"][slot, column]) if rows[MEMBER] else 0
    recent = state.trail[slot, onset.places(state, slot, min(lasted, TRAIL)), column].astype(float)
    values = recent[recent == recent]
    steps = np.abs(values[1:] - values[:-1])
    mean, low, high, pace = (float(rows[row]) for row in (MEAN, LOW, HIGH, PACE))
    state.members["approved"][slot, column] = level is not None
    if level is None:
        level = values.mean() if len(values) else mean
    else:
        level -= state.origin[slot, column]
    if seen_to_last := (
        len(values) >= FEWEST_VALUES
        and values.min() <= level <= values.max()
        and (abs(_median(values) - level) <= max(high - low, 3 * _median(steps)))
    ):
        new_pace = steps.mean()
        half = max(values.max() - level, level - values.min())
        new = values.min() - half / 4, values.max() + half / 4
    else:
        new_pace, new = pace, (level + low - mean, level + high - mean)
    if not low <= level <= high:
        _remember(rows)
    else:
        new = min(new[0], low), max(new[1], high)
    if len(recent) >= FEWEST_VALUES:
        rows[GAP_SHARE] = 1 - len(values) / len(recent)
    if seen_to_last:
        if new_pace > NOISIER * pace:
            _allow_steps(state, slot, column, np.quantile(steps, 0.99))
        state.members["accepted"][slot, column] = state.keys["accepted"][slot] = state.keys["records"][slot]
    rows[FORMER_REST] = rows[REST]
    _move(state, slot, column, level, new, new_pace)


def _median(values: NDArray[np.float64]) -> float:
    """NumPy's takes ten times as long on so few."""
    ordered = np.sort(values)
    return (ordered[len(values) // 2] + ordered[(len(values) - 1) // 2]) / 2


def go_back(state: DetectorState, slot: int, column: int) -> None:
    """Returns to the level before the last accepted change, which is news again unless a user accepted it."""
    rows = rows_of(state, slot, column)
    mean, low, high, pace = rows[[FORMER, FORMER_LOW, FORMER_HIGH, FORMER_PACE]]
    margin, rows[[FORMER_LOW, FORMER_REST]] = (high - low) / 6, np.nan
    rows[PEAK + UNREST] = max(rows[PEAK + UNREST], abs(rows[PACE] - pace))
    if state.members["approved"][slot, column]:
        _remember(rows)
    _move(state, slot, column, mean, (low + margin, high - margin), pace)


def _allow_steps(state: DetectorState, slot: int, column: int, size: float) -> None:
    """Makes steps of this size usual, or a noisier level would set off the broad rule at once."""
    rows = rows_of(state, slot, column)
    for kind in range(SUDDEN_KINDS):
        peaks, least = state.peaks[slot, :, kind, column], size / np.sqrt(SPANS[kind])
        peaks[(peaks >= 0) & (peaks < least)] = least
        for sizes, row in ((state.usuals, BY_USUAL + kind), (state.records, BY_RECORD + kind)):
            if 0 < sizes[slot, kind, column] < least:
                sizes[slot, kind, column], rows[row] = least, min(rows[row], 1 / least)


def _remember(rows: NDArray[np.float32]) -> None:
    """Keeps the level that is being left, with a quarter of its range as a margin on each side."""
    margin = (rows[HIGH] - rows[LOW]) / 4
    rows[[FORMER, FORMER_LOW, FORMER_HIGH, FORMER_PACE]] = (
        rows[MEAN],
        rows[LOW] - margin,
        rows[HIGH] + margin,
        rows[PACE],
    )


def _move(
    state: DetectorState, slot: int, column: int, mean: float, usual: tuple[float, float], pace: float
) -> None:
    rows, peaks = rows_of(state, slot, column), state.peaks[slot, :, :, column]
    # What cannot be moved starts afresh: the rhythm held the old level, and gaps and repeats have no unit.
    for kind in (DAILY, WEEKLY, STUCK, GAPS):
        if abs(rows[SMOOTHED + kind]) * rows[BY_RECORD + kind] > 1:
            peaks[:, kind] = -np.inf
            rows[BY_RECORD + kind] = rows[BY_USUAL + kind] = state.records[slot, kind, column] = 0
    rows[[MEAN, SLOW, FAST, LOW, HIGH, PACE]] = mean, mean, mean, *usual, pace
    rows[[REST, RESTED]] = np.nan_to_num(rows[LAST]), 0
    rows[[PEAK + TOP, PEAK + BOTTOM]] = -np.inf
    blocks = min(int(state.keys["blocks"][slot]), BLOCKS)
    peaks[:blocks, TOP], peaks[:blocks, BOTTOM] = usual[1], -usual[0]
    release(state, slot, column)


def release(state: DetectorState, slot: int, column: int) -> None:
    """Takes a variable out of its incident, with a clean slate."""
    rows = rows_of(state, slot, column)
    rows[SMOOTHED : SMOOTHED + KINDS] = 0
    if rows[MEMBER]:
        rows[MEMBER] = 0
        state.keys["members"][slot] -= 1
