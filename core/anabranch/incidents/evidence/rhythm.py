"""A missed start or a missing peak: how far a value lies outside what this time held on earlier days.

Each quarter of an hour is kept for two days, and each hour for two weeks. A slot's tag says which one
it holds, so a pause or a clock that is set back needs no cleaning up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.evidence.kind import Kind, Recent
from anabranch.incidents.state import (
    DAILY,
    DAMPING,
    DAY_HIGH,
    DAY_LOW,
    DAY_SLOTS,
    RESIDUAL,
    SLOT_COUNT,
    SLOT_SUM,
    SLOT_SWING,
    STEP,
    VALUE,
    WEEK_HIGH,
    WEEK_LOW,
    WEEK_SLOTS,
    WEEKLY,
)
from anabranch.simd import larger, load, magnitude, smaller, store, where


def _beyond(recent: Recent) -> NDArray[np.float64]:
    return recent.values - np.clip(recent.values, recent.low, recent.high)


DAILY_KIND = Kind(
    name="daily",
    span=8,
    weight=1,
    departures=_beyond,
    one="was unusual for the time of day",
    several="were unusual for the time of day",
)
WEEKLY_KIND = Kind(
    name="weekly",
    span=4,
    weight=0,
    departures=_beyond,
    one="was unusual for the time of the week",
    several="were unusual for the time of the week",
)
SLOT_SECONDS = 900
SLOTS_A_DAY, HOURS_A_WEEK = 96, 168
REACH = 2  # slots either way
TRUSTED_SECONDS = 4 * 3_600
ROUTINE = 1.5
DAMP, NEAR, EITHER = 1.0, 1.0, 0.0


@leaf
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    value = load(work, (VALUE, at))
    day = smaller(larger(load(rows, (DAY_LOW, at)), value), load(rows, (DAY_HIGH, at)))
    week = smaller(larger(load(rows, (WEEK_LOW, at)), value), load(rows, (WEEK_HIGH, at)))
    store(work, (RESIDUAL + DAILY, at), value - day)
    store(work, (RESIDUAL + WEEKLY, at), value - week)


@leaf
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    value, count = load(work, (VALUE, at)), load(rows, (SLOT_COUNT, at))
    store(rows, (SLOT_SUM, at), load(rows, (SLOT_SUM, at)) + where(value == value, value, 0))
    store(rows, (SLOT_COUNT, at), where(value == value, count + 1, count))
    store(rows, (SLOT_SWING, at), larger(load(rows, (SLOT_SWING, at)), magnitude(load(work, (STEP, at)))))


@leaf
def tick(key: Any, time: float) -> bool:
    """Moves the key's clock, and says if it has left its slot. A leap counts once a second record agrees."""
    if time != time:
        return False
    if abs(time - key.clock) <= TRUSTED_SECONDS:
        key.clock, key.doubted_time = max(key.clock, time), np.nan
    elif abs(time - key.doubted_time) < abs(time - key.clock) or key.clock != key.clock:
        key.clock = key.doubted_time = time
        if not time >= key.first_time:
            key.first_time = key.block_time = time
    else:
        key.doubted_time = time
    return np.floor(key.clock / SLOT_SECONDS) != key.slot


@routine
def _widen(rows: NDArray, low: int, table: NDArray, tags: NDArray, centre: int, reach: int) -> None:
    """Makes the rows `low` and `low + 1` cover the slots around `centre`."""
    for slot in range(centre - reach, centre + reach + 1):
        place = slot % len(tags)
        if tags[place] == slot:
            for column in range(table.shape[1]):
                value = table[place, column]
                if value == value:
                    rows[low, column] = rows[low, column] if rows[low, column] < value else value
                    rows[low + 1, column] = rows[low + 1, column] if rows[low + 1, column] > value else value


@routine
def _close_slot(key: Any, rows: NDArray, days: NDArray, swings: NDArray, weeks: NDArray) -> None:
    place, hour = key.slot % DAY_SLOTS, key.slot // 4
    key.day_tags[place], key.week_tags[hour % WEEK_SLOTS] = key.slot, hour
    for kind in range(2):
        key.broad_slots[place, kind], key.broad_slot_peak[kind] = key.broad_slot_peak[kind], 0
    for column in range(days.shape[1]):
        days[place, column] = rows[SLOT_SUM, column] / rows[SLOT_COUNT, column]
        swings[place, column] = rows[SLOT_SWING, column] if rows[SLOT_COUNT, column] else np.nan
        rows[SLOT_SUM, column] = rows[SLOT_COUNT, column] = rows[SLOT_SWING, column] = 0
        total = count = np.float32(0)
        for slot in range(4 * hour, key.slot + 1):
            value = days[slot % DAY_SLOTS, column]
            if key.day_tags[slot % DAY_SLOTS] == slot and value == value:
                total, count = total + value, count + np.float32(1)
        weeks[hour % WEEK_SLOTS, column] = total / count


@routine
def turn(key: Any, rows: NDArray, days: NDArray, swings: NDArray, weeks: NDArray, usual: NDArray) -> None:
    """Files the slot that has ended, and looks up what to expect of the next. `usual` is of the jumps."""
    if key.records:
        _close_slot(key, rows, days, swings, weeks)
    slot = key.slot = np.int64(np.floor(key.clock / SLOT_SECONDS))
    age = (key.clock - key.first_time) / SLOT_SECONDS
    variables = days.shape[1]
    for column in range(variables):
        rows[DAY_LOW, column] = rows[DAY_HIGH, column] = np.nan
        rows[WEEK_LOW, column] = rows[WEEK_HIGH, column] = np.nan
    if age > SLOTS_A_DAY + 1:
        for back in range(1, 3):
            _widen(rows, DAY_LOW, days, key.day_tags, slot - back * SLOTS_A_DAY, REACH + 0 * back)
            _widen(rows, WEEK_LOW, weeks, key.week_tags, slot // 4 - back * HOURS_A_WEEK, 1 + 0 * back)
        _widen(rows, DAY_LOW, weeks, key.week_tags, slot // 4 - HOURS_A_WEEK, 1 + 0 * slot)
    for kind in range(2):
        key.broad_routine[kind] = ROUTINE * _routine_peak(key, key.broad_slots, kind)
    for column in range(variables):
        swing = _routine_peak(key, swings, column)
        rows[DAMPING, column] = (usual[column] / swing) ** DAMP if swing > usual[column] > 0 else 1


@routine
def _routine_peak(key: Any, table: NDArray, column: int) -> float:
    """The peak that both of the last two days reached around this time."""
    least, most = np.inf, 0.0
    for back in range(1, 3):
        peak, then = 0.0, key.slot - back * SLOTS_A_DAY
        for near in range(then - int(NEAR), then + int(NEAR) + 1):
            if key.day_tags[near % DAY_SLOTS] == near and table[near % DAY_SLOTS, column] > peak:
                peak = table[near % DAY_SLOTS, column]
        least, most = min(least, peak), max(most, peak)
    return least + EITHER * (most - least)
