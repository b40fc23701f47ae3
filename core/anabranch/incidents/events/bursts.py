"""Bursts: of all records in time, and of one text value among the records.

Each record of a burst adds 1 to a level, which drains a good deal faster than it is usually filled. So the
level counts the records that are too many. Values share a fixed number of slots, so memory is bounded.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel, leaf

SLOTS = 2_048
BLOCK = 256  # records, over which a usual share or rate is measured
LEAST_BURST, LEAST_FLOOD, LEAST_LULL = 32.0, 64.0, 12.0
MOST_LEARNT = 200.0  # how far two earlier bursts can raise the limit. Six can raise it without bound
ACCEPT_AFTER = 4_096  # records, after which a burst is the new normal
RARE = 0.04  # the share that any value may have
FASTER, SLOWER = 3.0, 5.0  # than the fastest block, and than the slowest
FADING = 0.999  # for each block
_OVER = 16.0  # a burst ends when its level is this far under its peak
_SET_BACK = 64  # late records in a row
_BLOCK_TIMES = 8

_BURST = [("level", "f4"), ("peak", "f4"), ("onset", "i8"), ("onset_row", "i8"), ("onset_time", "f8")]
_EARLIER = [("peaks", "f8", 6), ("onsets", "i8", 6)]
# Each starts with a field of its own, or numba takes one for a subtype of another, and warns.
VALUE = np.dtype([("last", "i8"), *_BURST, ("usual", "f4"), ("in_block", "f4")])
COLUMN = np.dtype([*_EARLIER, ("records", "i8"), ("changes", "i8"), ("previous", "u8")])
_PACE = ("clock", "block_start", "fastest", "slowest")
_COUNTS = ("records", "in_block", "block_times", "blocks", "late", "spoilt")
RATE = np.dtype([*((name, "f8") for name in _PACE), *_BURST, *_EARLIER, *((name, "i8") for name in _COUNTS)])
LULL = np.dtype(_BURST)
ALARM = np.dtype(
    [("size", "f8"), ("usual", "f8"), ("records", "i8"), ("share", "f8"), ("mixed", "?"), *_BURST[-2:]]
)
"""For one record: its burst over the limit, or 0; the usual rate; the burst's length and share;
and whether its column's values change all the time."""


@leaf
def _add(burst: Any, drained: float, now: int, row: int, time: float) -> None:
    level = burst.level - drained
    if level <= 0 or level < burst.peak - _OVER:
        level, burst.peak, burst.onset, burst.onset_row, burst.onset_time = 0.0, 0, now, row, time
    burst.level = level + 1
    burst.peak = max(burst.peak, burst.level)


@leaf
def _limit(earlier: Any, burst: Any, least: float, in_runs: bool) -> float:
    """Notes the burst among the largest, and returns the level that the others make unusual."""
    peaks, onsets, last = earlier.peaks, earlier.onsets, len(earlier.peaks) - 1
    own = last
    for place in range(last):
        if onsets[place] == burst.onset:
            own = place
    if burst.peak > peaks[own]:
        peaks[own], onsets[own] = burst.peak, burst.onset
        while own and peaks[own] > peaks[own - 1]:
            peaks[own], peaks[own - 1] = peaks[own - 1], peaks[own]
            onsets[own], onsets[own - 1] = onsets[own - 1], onsets[own]
            own -= 1
    first, second = peaks[1 if own == 0 else 0], peaks[2 if own <= 1 else 1]
    return max(least, 2 * first if in_runs else min(2 * second, MOST_LEARNT), 2 * peaks[last])


@leaf
def _raise(alarm: Any, burst: Any, size: float, usual: float, now: int) -> None:
    if size >= 1:
        alarm.size, alarm.usual, alarm.records = size, usual, now - burst.onset + 1
        alarm.share = burst.level / alarm.records
        alarm.onset_row, alarm.onset_time = burst.onset_row, burst.onset_time


@leaf
def _fade(earlier: Any) -> None:
    for place in range(len(earlier.peaks)):
        earlier.peaks[place] *= FADING


@kernel
def watch_mix(
    hashes: NDArray[np.uint64],
    rows: NDArray[np.int64],
    times: NDArray[np.float64],
    first: int,
    values: Any,
    columns: Any,
    alarms: Any,
) -> int:
    """Reads one column, from the stream's record number `first`. Returns how many `alarms` it filled in."""
    column, count = columns[0], 0
    for index in range(len(hashes)):
        if not hashes[index]:
            continue
        now, value = first + index, values[hashes[index] % np.uint64(SLOTS)]
        column.records += 1
        column.changes += hashes[index] != column.previous
        column.previous = hashes[index]
        if column.records % BLOCK == 0:
            _fade(column)
        blocks = now // BLOCK - value.last // BLOCK
        if blocks:
            value.usual = max(value.usual * FADING ** float(blocks), value.in_block / BLOCK)
            value.in_block = 0
        usual, waited = value.usual, now - value.last
        value.last = now
        value.in_block += 1
        if now < BLOCK or column.records < BLOCK // 4:
            continue
        spacing = (now - waited - value.onset + 1) / max(value.peak, 1)
        if value.peak >= _OVER and waited > _OVER * spacing:
            value.level = 0  # it has stopped, though its level would drain only slowly
        _add(value, waited * min(1.5 * usual + RARE, (1 + usual) / 2), now, rows[index], times[index])
        if value.peak >= LEAST_BURST / 4:
            # A column such as a batch's number holds one value after another, and each is a burst.
            limit = _limit(column, value, LEAST_BURST, 50 * column.changes < column.records)
            if now - value.onset >= ACCEPT_AFTER:
                value.usual, value.level = (
                    max(usual, min(1.0, value.peak / (now - value.onset) + usual + RARE)),
                    0,
                )
            elif value.peak >= LEAST_BURST / 2:
                value.in_block = 0
                _raise(
                    alarms[index],
                    value,
                    value.level / limit * (value.level >= value.peak - spacing),
                    usual,
                    now,
                )
                alarms[index].mixed = 5 * column.changes > column.records
                count += value.level >= limit
    return count


@kernel
def watch_rate(
    rows: NDArray[np.int64], times: NDArray[np.float64], rates: Any, lulls: Any, floods: Any, ebbs: Any
) -> int:
    """Fills in the alarms `floods` and `ebbs`, and returns how many. A late record counts for neither."""
    rate, lull, count = rates[0], lulls[0], 0
    for index in range(len(times)):
        time = times[index]
        rate.records += 1
        now = rate.records
        rate.late = rate.late + 1 if time < rate.clock else 0
        if time != time or 0 < rate.late < _SET_BACK:
            continue
        if rate.late or not rate.blocks + rate.in_block:
            rate.clock = rate.block_start = time
            rate.in_block = rate.block_times = 0
        waited, rate.clock = time - rate.clock, time
        rate.in_block += 1
        rate.block_times += waited > 0
        if rate.blocks:
            _add(rate, waited * FASTER * rate.fastest, now, rows[index], time)
            _add(lull, 0.0 if waited * rate.slowest > SLOWER else 3.0, now, rows[index], time)
            limit = _limit(rate, rate, LEAST_FLOOD, False) if rate.peak >= LEAST_FLOOD / 4 else LEAST_FLOOD
            if rate.blocks > 1:
                _raise(floods[index], rate, rate.level / limit * (rate.level >= rate.peak), rate.fastest, now)
                _raise(ebbs[index], lull, lull.level / LEAST_LULL, rate.slowest, now)
                count += rate.level >= limit or lull.level >= LEAST_LULL
            # A flood is accepted only once it has lasted as long as those records would usually take.
            accepted = (time - rate.onset_time) * rate.fastest >= ACCEPT_AFTER
            rate.spoilt |= rate.level >= limit and rate.blocks > 1 and not accepted
        if rate.in_block >= BLOCK and rate.block_times >= _BLOCK_TIMES:
            pace = rate.in_block / (time - rate.block_start)
            if not rate.spoilt:
                rate.fastest = max(pace, rate.fastest * FADING)
                rate.slowest = min(pace, rate.slowest / FADING) if rate.blocks else pace
                _fade(rate)
            rate.blocks += 1
            rate.block_start, rate.in_block, rate.block_times, rate.spoilt = time, 0, 0, 0
    return count
