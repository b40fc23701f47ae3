"""A missed start or a missing peak: how far a value lies outside what this time held on earlier days.

Each quarter of an hour is kept for two days, and each hour for two weeks. A slot's tag says which one
it holds, so a pause or a clock that is set back needs no cleaning up.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.evidence.kind import EvidenceKind, Recent
from anabranch.incidents.state import (
    DAMPING,
    DAY_HIGH,
    DAY_LOW,
    DAY_SLOTS,
    MEMBER,
    SLOT_COUNT,
    SLOT_SUM,
    SUDDEN_KINDS,
    VALUE,
    WEEK_HIGH,
    WEEK_LOW,
    WEEK_SLOTS,
)
from anabranch.incidents.tiles import Tiles
from anabranch.simd import larger, load8, smaller, store, where


def _beyond(recent: Recent) -> NDArray[np.float64]:
    return recent.values - np.clip(recent.values, recent.low, recent.high)


DAILY_KIND = EvidenceKind(
    name="daily",
    span=8,
    weight=1,
    departures=_beyond,
    one="was unusual for the time of day",
    several="were unusual for the time of day",
)
WEEKLY_KIND = EvidenceKind(
    name="weekly",
    span=4,
    weight=2,
    departures=_beyond,
    one="was unusual for the time of the week",
    several="were unusual for the time of the week",
)
SLOT_SECONDS = 900
SLOTS_A_DAY, HOURS_A_WEEK = 96, 168
REACH = 2  # slots either way
TRUSTED_SECONDS = 4 * 3_600
ROUTINE = 1.2  # by which the broad rule must beat what this time held on both of the last two days


@leaf
def measure(rows: Tiles, work: Tiles, at: int, low: int) -> Any:
    """`low` is the row `DAY_LOW` or `WEEK_LOW`."""
    value = load8(work, (VALUE, at))
    return value - smaller(larger(load8(rows, (low, at)), value), load8(rows, (low + 1, at)))


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    value, count = load8(work, (VALUE, at)), load8(rows, (SLOT_COUNT, at))
    store(rows, (SLOT_SUM, at), load8(rows, (SLOT_SUM, at)) + where(value == value, value, 0))
    store(rows, (SLOT_COUNT, at), where(value == value, count + 1, count))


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
def _widen(rows: Tiles, low: int, table: NDArray, tags: NDArray, centre: int, reach: int) -> bool:
    """Makes the rows `low` and `low + 1` cover the slots around `centre`. False if none of them is known."""
    known = False
    for slot in range(centre - reach, centre + reach + 1):
        place = slot % len(tags)
        if tags[place] == slot:
            known = True
            for column in range(table.shape[1]):
                value = table[place, column]
                if value < np.inf:
                    rows[low, column] = rows[low, column] if rows[low, column] < value else value
                    rows[low + 1, column] = rows[low + 1, column] if rows[low + 1, column] > value else value
    return known


@routine
def _close_slot(key: Any, rows: Tiles, days: NDArray, weeks: NDArray) -> None:
    place, hour = key.slot % DAY_SLOTS, key.slot // 4
    hour_began = key.week_tags[hour % WEEK_SLOTS] == hour
    key.day_tags[place], key.week_tags[hour % WEEK_SLOTS] = key.slot, hour
    for kind in range(SUDDEN_KINDS):
        key.broad_slots[place, kind], key.broad_slot_peak[kind] = key.broad_slot_peak[kind], 0
    for column in range(days.shape[1]):
        days[place, column] = rows[SLOT_SUM, column] / rows[SLOT_COUNT, column]
        rows[SLOT_SUM, column] = rows[SLOT_COUNT, column] = 0
        total = count = np.float32(0)
        for slot in range(4 * hour, key.slot + 1):
            value = days[slot % DAY_SLOTS, column]
            if key.day_tags[slot % DAY_SLOTS] == slot and value == value:
                total, count = total + value, count + np.float32(1)
        # An hour of an incident is left out, or its absence would be one a week later.
        spoilt = rows[MEMBER, column] or (hour_began and weeks[hour % WEEK_SLOTS, column] == np.inf)
        weeks[hour % WEEK_SLOTS, column] = np.inf if spoilt else total / count


@routine
def turn(key: Any, rows: Tiles, days: NDArray, weeks: NDArray, usual: NDArray) -> None:
    """Files the slot that has ended, and looks up what to expect of the next. `usual` is of the jumps."""
    if key.records:
        _close_slot(key, rows, days, weeks)
    slot = key.slot = np.int64(np.floor(key.clock / SLOT_SECONDS))
    age = (key.clock - key.first_time) / SLOT_SECONDS
    variables = days.shape[1]
    for column in range(variables):
        rows[DAY_LOW, column] = rows[DAY_HIGH, column] = np.nan
        rows[WEEK_LOW, column] = rows[WEEK_HIGH, column] = np.nan
    key.knows_day = key.knows_week = False
    if age > SLOTS_A_DAY + 1:
        # numba would compile `_widen` anew for each literal.
        day, week, day_reach, week_reach = np.int64(DAY_LOW), np.int64(WEEK_LOW), np.int64(REACH), np.int64(1)
        for back in range(1, 3):
            key.knows_day |= _widen(rows, day, days, key.day_tags, slot - back * SLOTS_A_DAY, day_reach)
            key.knows_week |= _widen(
                rows, week, weeks, key.week_tags, slot // 4 - back * HOURS_A_WEEK, week_reach
            )
        key.knows_day |= _widen(rows, day, weeks, key.week_tags, slot // 4 - HOURS_A_WEEK, week_reach)
    _expect_jumps(key, rows, days, usual)


@leaf
def _expect_jumps(key: Any, rows: Tiles, days: NDArray, usual: NDArray) -> None:
    """Damps a variable's jumps where it moved fast at this time on earlier days, as at a morning's start."""
    for column in range(days.shape[1]):
        damping = 1.0
        for back in range(1, 3):
            fastest = usual[column]
            for slot in range(key.slot - back * SLOTS_A_DAY - 1, key.slot - back * SLOTS_A_DAY + 3):
                place, before = slot % DAY_SLOTS, (slot - 1) % DAY_SLOTS
                move = abs(days[place, column] - days[before, column])
                if key.day_tags[place] == slot and key.day_tags[before] == slot - 1 and move > fastest:
                    fastest = move
            damping *= (usual[column] / fastest) ** 2 if usual[column] else 1.0
        rows[DAMPING, column] = damping
    for kind in range(SUDDEN_KINDS):
        both = np.inf
        for back in range(1, 3):
            peak = 0.0
            for slot in range(key.slot - back * SLOTS_A_DAY - 1, key.slot - back * SLOTS_A_DAY + 2):
                if key.day_tags[slot % DAY_SLOTS] == slot:
                    peak = max(peak, key.broad_slots[slot % DAY_SLOTS, kind])
            both = min(both, peak)
        key.broad_routine[kind] = ROUTINE * both
