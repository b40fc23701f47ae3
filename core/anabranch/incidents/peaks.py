"""Each residual is judged against its own past peaks, so no unit or distribution matters.

The past is cut into blocks, which grow with the stream. A residual's *record* is the second highest
peak of the last 64 blocks, and its *usual* peak is their mean.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine, step
from anabranch.incidents.evidence import plateau
from anabranch.incidents.evidence.table import LEAST_RECORDS, SPANS
from anabranch.incidents.limits import LEAST_PATIENCE
from anabranch.incidents.state import (
    BLOCKS,
    BOTTOM,
    BY_RECORD,
    BY_USUAL,
    DAILY,
    HIGH,
    JUMP,
    KINDS,
    LEVEL,
    LOW,
    MEMBER,
    PEAK,
    PLATEAU,
    RESOLUTION,
    ROUTINE,
    SEEN,
    SHIFT,
    SMOOTHED,
    TINY,
    TOP,
    TRACKS,
    UNREST,
    WEEKLY,
)
from anabranch.incidents.tiles import Tiles

SHORTEST_BLOCK = 32
GROWTH = 32  # a block is this fraction of the stream so far, until it is a full one
FULL_BLOCK, FULL_SECONDS, UNTIMED_BLOCK = 256, 4 * 3_600, 16_384
WARM_BLOCKS, SETTLED_BLOCKS = 3, 8
AWAY = 1.5  # usual peaks, beyond which a residual is on an excursion
GROSS = 4.0  # times its record that one excursion may teach, so that an outage is still news when it recurs
DOUBT, FEW_BLOCKS, BASE_SPAN = 1.5, 4.0, 16.0
WANDERING, MOST_WANDERING = 600.0, 4.0
RHYTHM_FLOOR = 1.2  # of what the record jump would leave in a rhythm's residual
ROUTINE_UNREST = 0.1  # of the record jump: a machine is noisier in its daily run than at rest

HIGHEST, SECOND, TOTAL, COUNT = range(4)


@leaf
def block_is_over(key: Any) -> bool:
    length = key.records - key.block_start
    if length >= max(SHORTEST_BLOCK, key.block_start // GROWTH):
        return True
    if key.clock != key.clock:
        return length >= UNTIMED_BLOCK
    return length >= FULL_BLOCK and key.clock - key.block_time >= FULL_SECONDS


@routine
def close_block(key: Any, rows: Tiles, peaks: NDArray, usuals: NDArray, at_home: NDArray, wary: bool) -> None:
    """Files the block's peaks. Unless `wary`, as in a baseline, all of them count as normal."""
    place, key.block_length = key.blocks % BLOCKS, key.records - key.block_start
    key.block_start, key.block_time, key.blocks = key.records, key.clock, key.blocks + 1
    hold = max(min(key.patience, LEAST_PATIENCE), 4 * key.block_length)
    for track in range(TRACKS):
        for column in range(peaks.shape[2]):
            peak = rows[PEAK + track, column]
            if track < KINDS:
                # An excursion is remembered once, when it is over or has outlasted the hold.
                if not (wary and abs(rows[SMOOTHED + track, column]) * rows[BY_USUAL + track, column] > AWAY):
                    at_home[track, column] = key.records
                elif rows[MEMBER, column] or key.records - at_home[track, column] < hold:
                    peaks[place, track, column] = usuals[track, column]
                    continue
            if wary and track in (JUMP, LEVEL) and peak * rows[BY_RECORD + track, column] > GROSS:
                if rows[ROUTINE, column]:
                    peaks[place - 1, track, column] = peak
                else:
                    peak = GROSS / rows[BY_RECORD + track, column]
            peaks[place, track, column], rows[PEAK + track, column] = peak, -np.inf


@step
def summarise(key: Any, rows: Tiles, peaks: NDArray, records: NDArray, usuals: NDArray) -> None:
    """Sets each residual's record and usual peak, and each variable's usual range."""
    variables = peaks.shape[2]
    tally = np.empty((4, TRACKS * variables), np.float32)
    _tally(peaks.reshape(BLOCKS, TRACKS * variables), min(key.blocks, BLOCKS), tally)
    for column in range(variables):
        jumps, levels = tally[TOTAL, JUMP * variables + column], tally[TOTAL, LEVEL * variables + column]
        for kind in range(KINDS):
            at, rhythmic = kind * variables + column, DAILY <= kind <= WEEKLY
            blocks = tally[COUNT, at]
            record = usual = 0.0
            ready = blocks >= (SETTLED_BLOCKS if rhythmic or kind == PLATEAU else WARM_BLOCKS)
            if ready and (kind != PLATEAU or plateau.rests(rows, column)):
                # A short past has not shown its worst, least of all that of a variable that wanders.
                span = SPANS[kind] + BASE_SPAN
                if SHIFT <= kind <= WEEKLY and jumps:
                    span += WANDERING * min((min(levels, tally[TOTAL, at]) / jumps) ** 2, MOST_WANDERING)
                age = min(rows[SEEN, column], blocks * key.block_length)
                doubt = 1 + DOUBT * np.sqrt(span / age) + FEW_BLOCKS / blocks**2
                doubt *= plateau.MARGIN if kind == PLATEAU else 1
                least = RHYTHM_FLOOR * records[JUMP, column] / np.sqrt(SPANS[kind]) if rhythmic else 0.0
                if kind == UNREST and rows[ROUTINE, column]:
                    least = ROUTINE_UNREST * records[JUMP, column]
                record = max(tally[SECOND, at] * doubt, least, TINY)  # type: ignore[assignment]
                usual = max(tally[TOTAL, at] / blocks * doubt, TINY)  # type: ignore[assignment]
            records[kind, column], usuals[kind, column] = record, usual
        rescale(rows, records, usuals, column, rows[RESOLUTION, column])
        top, bottom = TOP * variables + column, BOTTOM * variables + column
        if tally[COUNT, top]:
            edge = SECOND if tally[COUNT, top] >= SETTLED_BLOCKS else HIGHEST
            rows[LOW, column], rows[HIGH, column] = -tally[edge, bottom], tally[edge, top]


@routine
def rescale(rows: Tiles, records: NDArray, usuals: NDArray, column: int, resolution: float) -> None:
    """Turns a variable's records into factors, which are 0 for evidence that is not ready."""
    for kind in range(KINDS):
        least = LEAST_RECORDS[kind] or resolution / np.sqrt(SPANS[kind])
        ready = records[kind, column] > 0
        rows[BY_RECORD + kind, column] = ready / max(records[kind, column], least)
        rows[BY_USUAL + kind, column] = ready / max(usuals[kind, column], least)


@routine
def _tally(peaks: NDArray, blocks: int, tally: NDArray) -> None:
    """Minus infinity marks a block with no measure. In the total, the highest peak counts as the second."""
    highest, second, total, count = tally[HIGHEST], tally[SECOND], tally[TOTAL], tally[COUNT]
    for at in range(len(highest)):
        highest[at] = second[at] = -np.inf
        total[at] = count[at] = 0
    for block in range(blocks):
        row = peaks[block]
        for at in range(len(row)):
            peak, top = row[at], highest[at]
            lower = peak if peak < top else top
            highest[at], second[at] = peak if peak > top else top, lower if lower > second[at] else second[at]
            total[at] += lower if lower > 0 else np.float32(0)
            count[at] += np.float32(peak > -np.inf)
    for at in range(len(highest)):
        total[at] += second[at] if second[at] > 0 else np.float32(0)
