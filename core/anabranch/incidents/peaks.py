"""Each residual is judged against its own past peaks, so no unit or distribution matters.

The past is cut into blocks, which grow with the stream. A residual's *record* is the second highest
peak of the last 64 blocks, and its *usual* peak is their mean.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine, step
from anabranch.incidents.evidence.table import BROADS, GROWTHS, LEAST_RECORDS, LIMITS, SPANS
from anabranch.incidents.state import (
    BLOCKS,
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
    RESOLUTION,
    SEEN,
    SMOOTHED,
    TINY,
    TOP,
    TRACKS,
    UNREST,
    WEEKLY,
)

SHORTEST_BLOCK = 32
GROWTH = 32  # a block is this fraction of the stream so far, until it is a full one
FULL_BLOCK, FULL_SECONDS, UNTIMED_BLOCK = 256, 4 * 3_600, 16_384
WARM_BLOCKS = 3.0
RHYTHM_BLOCKS = 8.0
DOUBT = 1.5
FEW_BLOCKS = 4.0
AWAY = 1.5
LEAST_PATIENCE, MOST_PATIENCE, PATIENT_SECONDS = 1_000, 25_000, 6 * 3_600
WHITE, WHITE_RECORD, WHITE_SHARE, LEAPY = 0.6, 2.0, 0.85, 0.0
BROAD_RANK = 0.97
WANDER, TAIL, RHYTHM_FLOOR, GROSS, BROAD_RECORD, FLOOR, BASE_SPAN, WIDE_TAIL = (
    300.0,
    0.0,
    0.7,
    8.0,
    0.0,
    1.0,
    16.0,
    0.0,
)
BROAD, BROAD_GROWTH, BROAD_USUAL = 9.0, 0.6, 2.0


@leaf
def block_is_over(key: Any) -> bool:
    length = key.records - key.block_start
    if length >= max(SHORTEST_BLOCK, key.block_start // GROWTH):
        return True
    if key.clock != key.clock:
        return length >= UNTIMED_BLOCK
    return length >= FULL_BLOCK and key.clock - key.block_time >= FULL_SECONDS


@leaf
def _patience(key: Any) -> int:
    seconds = key.clock - key.block_time
    if not seconds > 0:
        return max(key.patience, LEAST_PATIENCE)
    return int(min(max(PATIENT_SECONDS * key.block_length / seconds, LEAST_PATIENCE), MOST_PATIENCE))


@routine
def rescale(key: Any, rows: NDArray, records: NDArray, usuals: NDArray, column: int) -> None:
    """Turns a variable's records into factors. They are floored by its resolution, and wide while young."""
    for kind in range(KINDS):
        if records[kind, column] > 0:
            floor = LEAST_RECORDS[kind] or FLOOR * rows[RESOLUTION, column] / np.sqrt(SPANS[kind])
            rows[BY_RECORD + kind, column] = 1 / max(records[kind, column], floor)
            rows[BY_USUAL + kind, column] = 1 / max(usuals[kind, column], floor)


@step
def close_block(
    key: Any,
    rows: NDArray,
    peaks: NDArray,
    records: NDArray,
    usuals: NDArray,
    at_home: NDArray,
    accept_after: int,
) -> None:
    variables, place = peaks.shape[2], key.blocks % BLOCKS
    key.block_length = key.records - key.block_start
    key.patience = accept_after if accept_after > 0 else _patience(key)
    key.block_start, key.block_time, key.blocks = key.records, key.clock, key.blocks + 1
    hold = max(min(key.patience, LEAST_PATIENCE), 4 * key.block_length) if accept_after else 0
    for track in range(TRACKS):
        for column in range(variables):
            if track < KINDS:
                # An excursion is remembered once, when it is over or has outlasted the hold.
                usual = usuals[track, column]
                if not abs(rows[SMOOTHED + track, column]) * rows[BY_USUAL + track, column] > AWAY:
                    at_home[track, column] = key.records
                elif rows[MEMBER, column] or key.records - at_home[track, column] < hold:
                    peaks[place, track, column] = usual
                    continue
                if hold and rows[BY_RECORD + track, column] > 0 and track == JUMP:
                    rows[PEAK + track, column] = min(
                        rows[PEAK + track, column], GROSS / rows[BY_RECORD + track, column]
                    )
            peaks[place, track, column], rows[PEAK + track, column] = rows[PEAK + track, column], -np.inf
    _summarise(key, rows, peaks, records, usuals)
    white = moving = 0
    for column in range(variables):
        if rows[HIGH, column] > rows[LOW, column]:
            moving += 1
            if records[JUMP, column] > WHITE * (rows[HIGH, column] - rows[LOW, column]):
                white += 1
    _set_limits(key, place, white > WHITE_SHARE * moving)


@step
def _summarise(key: Any, rows: NDArray, peaks: NDArray, records: NDArray, usuals: NDArray) -> None:
    variables, blocks = peaks.shape[2], min(key.blocks, BLOCKS)
    size = TRACKS * variables
    flat, table = peaks.reshape(BLOCKS, size), np.empty((4, size), np.float32)
    highest, second, total, count = table[0], table[1], table[2], table[3]
    for at in range(size):
        highest[at] = second[at] = -np.inf
        total[at] = count[at] = 0
    for block in range(blocks):
        row = flat[block]
        for at in range(size):
            peak, top = row[at], highest[at]
            lower = peak if peak < top else top
            second[at] = lower if lower > second[at] else second[at]
            highest[at] = peak if peak > top else top
    for block in range(blocks):
        row = flat[block]
        for at in range(size):
            peak = row[at] if row[at] < second[at] else second[at]
            total[at] += peak if peak > 0 else np.float32(0)
            count[at] += np.float32(1) if row[at] > -np.inf else np.float32(0)
    for column in range(variables):
        for kind in range(KINDS):
            at = kind * variables + column
            records[kind, column] = usuals[kind, column] = 0
            rows[BY_RECORD + kind, column] = rows[BY_USUAL + kind, column] = 0
            if count[at] >= (RHYTHM_BLOCKS if DAILY <= kind <= WEEKLY else WARM_BLOCKS):
                age = min(rows[SEEN, column], count[at] * key.block_length)
                span = SPANS[kind] + BASE_SPAN
                if JUMP + 1 < kind < UNREST and total[column] > 0:
                    span += WANDER * min((total[LEVEL * variables + column] / total[column]) ** 2, 4.0)
                doubt = 1 + DOUBT * np.sqrt(span / age) + FEW_BLOCKS / count[at] ** 2
                tail = min(second[at] * count[at] / total[at], 8.0) ** TAIL if total[at] > 0 else 1.0
                records[kind, column] = max(second[at] * doubt * tail, TINY)
                if DAILY <= kind <= WEEKLY:
                    records[kind, column] = max(
                        records[kind, column], RHYTHM_FLOOR * records[JUMP, column] / np.sqrt(SPANS[kind])
                    )
                usuals[kind, column] = max(total[at] / count[at] * doubt, TINY)
        rescale(key, rows, records, usuals, column)
        top, bottom = TOP * variables + column, (TOP + 1) * variables + column
        if count[top]:
            edges = second if count[top] >= RHYTHM_BLOCKS else highest
            rows[LOW, column], rows[HIGH, column] = -edges[bottom], edges[top]


@routine
def _set_limits(key: Any, place: int, white: bool) -> None:
    for kind in range(KINDS):
        key.limits[kind] = LIMITS[kind] + GROWTHS[kind] * np.log(max(key.variables, 1))
        key.broad_peaks[kind, place], key.broad_peak[kind] = key.broad_peak[kind], 0
        if BROADS[kind] == np.inf or key.variables < 2:
            continue
        peaks, measured, median, record = key.broad_peaks[kind], 0, np.inf, np.inf
        for peak in peaks:
            measured += peak > 0
        for peak in peaks:
            below = 0
            for other in peaks:
                below += (other > 0) & (other <= peak)
            if peak > 0 and 2 * below >= measured:
                median = min(median, peak)
            if peak > 0 and below >= BROAD_RANK * measured:
                record = min(record, peak)
        least = BROAD + BROAD_GROWTH * key.variables
        key.broad_limits[kind] = BROADS[kind] * max(
            least, BROAD_USUAL * median, (WHITE_RECORD if white else BROAD_RECORD) * record
        )
