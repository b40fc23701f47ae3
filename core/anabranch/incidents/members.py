"""Which variables are part of an incident. This runs only while something is unusual."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.evidence.table import LIMITS
from anabranch.incidents.state import (
    BY_RECORD,
    BY_USUAL,
    DAY_HIGH,
    DAY_LOW,
    FORMER,
    FORMER_HIGH,
    FORMER_LOW,
    GAPS,
    HEED,
    HIGH,
    JUMP,
    KINDS,
    LOW,
    MEMBER,
    PACE,
    RATIO,
    RESIDUAL,
    SHIFT,
    SLOW,
    SMOOTHED,
    STUCK,
    TINY,
    VALUE,
)

JOINED, FIRED, SUDDEN, GREW, LEFT, OUTLASTED, RETURNED = (1 << bit for bit in range(7))

CALM = 20.0  # records
ESCALATION = 2.0
CAP = 4.0  # of one variable's jump in the broad rule, in usual peaks
SHARE = 1.5  # the jump that makes a variable part of a broad incident, likewise
LINGERING = 3.0  # records that a smoothed residual may keep once its cause has gone
GROWTH = 1.25
VALUE_SPAN = 64
NOISE = 2.5  # paces by which single values stray from a slot's mean


@leaf
def _size(rows: NDArray, work: NDArray, kind: int, column: int) -> Any:
    smoothed = rows[SMOOTHED + kind, column]
    measured = work[RESIDUAL + kind, column] == work[RESIDUAL + kind, column]
    return (
        abs(smoothed) * work[HEED, column] if measured and (kind != GAPS or smoothed > 0) else np.float32(0)
    )


@leaf
def _jump(rows: NDArray, work: NDArray, member: Any, column: int) -> float:
    """In usual peaks. A member's counts only as far as it outdoes those that it has had."""
    size = _size(rows, work, JUMP, column)
    jump = min(size * rows[BY_USUAL + JUMP, column], CAP)
    return min(jump, size / (ESCALATION * member.worst[JUMP] + TINY)) if rows[MEMBER, column] else jump


@routine
def review(
    key: Any,
    rows: NDArray,
    work: NDArray,
    members: NDArray,
    origin: NDArray,
    broad: bool,
    row: int,
    time: float,
    accept_after: int,
) -> bool:
    """Lets variables join and leave. `work` has their values as given. True if any member has news."""
    if broad:
        total = 0.0
        for column in range(len(members)):
            total += _jump(rows, work, members[column], column) ** 2
        broad = total > max(key.broad_limit, key.broad_routine)
    for column in range(len(members)):
        member = members[column]
        member.news = 0
        if broad and _jump(rows, work, member, column) > 1:
            member.news = FIRED | SUDDEN
        if work[RATIO, column] > 1:
            for kind in range(KINDS):
                size = _size(rows, work, kind, column)
                fresh = not rows[MEMBER, column] or size > ESCALATION * member.worst[kind]
                if fresh and size * rows[BY_RECORD + kind, column] > (LIMITS[kind] or key.limit):
                    member.news |= FIRED | SUDDEN if kind == JUMP else FIRED
        if member.news:
            key.fired = key.records
    news = 0
    for column in range(len(members)):
        member = members[column]
        value = origin[column] + work[VALUE, column]
        if not rows[MEMBER, column]:
            if not (member.news or (work[RATIO, column] > 1 and key.records - key.fired <= CALM)):
                continue
            _join(key, rows, member, origin[column], column, row, time)
        if broad and member.news & SUDDEN:
            member.severity[JUMP] = max(member.severity[JUMP], _jump(rows, work, member, column) / SHARE)
        _follow(key, rows, work, member, value, column, row, time)
        back = rows[FORMER_LOW, column] <= work[VALUE, column] <= rows[FORMER_HIGH, column]
        if back and member.news & FIRED and rows[FORMER, column] == rows[FORMER, column]:
            member.news |= RETURNED
        if key.records - member.hot > CALM:
            member.news |= LEFT
            rows[MEMBER, column] = 0
            key.members -= 1
        elif key.records - member.joined >= accept_after:
            member.news |= OUTLASTED
        news |= member.news
    return news != 0


@leaf
def _join(key: Any, rows: NDArray, member: Any, origin: float, column: int, row: int, time: float) -> None:
    rows[MEMBER, column] = 1
    key.members += 1
    member.news |= JOINED
    member.joined = member.hot = member.unusual = key.records
    member.last_row = member.peak_row = row
    member.last_time, member.slow = time, rows[SLOW, column]
    member.low, member.high = origin + rows[LOW, column], origin + rows[HIGH, column]
    noise = NOISE * rows[PACE, column]
    for cycle in range(2):
        low, high = rows[DAY_LOW + 2 * cycle, column] - noise, rows[DAY_HIGH + 2 * cycle, column] + noise
        member.rhythm[cycle, 0] = origin + max(low, min(rows[LOW, column], low + noise))
        member.rhythm[cycle, 1] = origin + min(high, max(rows[HIGH, column], high - noise))
    member.least, member.greatest, member.value = np.inf, -np.inf, np.nan
    member.outside = member.told = member.weight = 0
    for kind in range(KINDS):
        member.worst[kind] = member.severity[kind] = 0


@leaf
def _follow(
    key: Any, rows: NDArray, work: NDArray, member: Any, value: float, column: int, row: int, time: float
) -> None:
    centred = work[VALUE, column]
    if abs(centred - member.slow) < abs(centred - rows[SLOW, column]):
        rows[SLOW, column] = member.slow
        work[RESIDUAL + SHIFT, column] = centred - member.slow
    pushed, stuck = False, False
    for kind in range(KINDS):
        size, factor = _size(rows, work, kind, column), rows[BY_RECORD + kind, column]
        residual, smoothed = work[RESIDUAL + kind, column], rows[SMOOTHED + kind, column]
        severity = size * factor / (LIMITS[kind] or key.limit)
        if severity >= 1 > member.severity[kind]:
            member.news |= GREW
        member.worst[kind], member.severity[kind] = (
            max(member.worst[kind], size),
            max(member.severity[kind], severity),
        )
        if size * factor > 1:
            member.hot = key.records
            pushed |= residual * np.sign(smoothed) >= size
            stuck |= kind == STUCK
            # Or an incident would outlive its cause for as long as an average takes to forget.
            rows[SMOOTHED + kind, column] = np.sign(smoothed) * min(
                size, max(abs(residual), LINGERING / factor)
            )
    width = member.high - member.low
    beyond = max(value - member.high, member.low - value) if value == value else 0.0
    # After values far outside the range, one that is barely outside is chance.
    outside = beyond > min(width / 4, member.told / 8)
    member.outside += outside
    mostly_outside = (
        2 * member.outside > member.unusual - member.joined and key.records - member.unusual < 3 * CALM
    )
    if outside or (pushed and not mostly_outside) or member.news & JOINED:
        member.unusual, member.last_row, member.last_time = key.records, row, time
        if value == value:
            restart = not abs(value - member.value) <= max(2 * width, abs(member.value - member.low) / 2)
            member.weight = 1 if restart or stuck else min(member.weight + 1, VALUE_SPAN)
            member.value = (
                value if member.weight == 1 else member.value + (value - member.value) / member.weight
            )
            if beyond > max(member.greatest - member.high, member.low - member.least):
                member.peak_row = row
            member.least, member.greatest = min(member.least, value), max(member.greatest, value)
    if beyond > GROWTH * member.told:
        member.told = beyond
        member.news |= GREW
