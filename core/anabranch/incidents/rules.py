"""The two rules that raise an incident. They run only while something is unusual.

Narrow: one residual passes its record by a wide margin. Broad: many variables pass their usual peaks at
once, in a way that has no precedent.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.peaks import AWAY
from anabranch.incidents.state import (
    BLOCKS,
    BOTTOM,
    BY_RECORD,
    BY_USUAL,
    FORMER_HIGH,
    FORMER_LOW,
    GAPS,
    HEED,
    HIGH,
    KINDS,
    LAST,
    LEVEL,
    LOW,
    MEMBER,
    PACE,
    PEAK,
    PRECEDENTS,
    RATIO,
    RESIDUAL,
    SMOOTHED,
    STEP,
    SUDDEN_KINDS,
    TINY,
    TOP,
    TRAIL,
    UNREST,
    VALUE,
)
from anabranch.incidents.tiles import Tiles
from anabranch.simd import NARROW, first, greatest, larger, load8, magnitude, spread8, total, where

FIRED, SUDDEN, BROAD, NAMED, GREW, LEFT, OUTLASTED, RETURNED = (1 << bit for bit in range(8))
"""The news that a record can hold for a variable."""

ESCALATION = 2.0  # by which a variable that has fired must outdo itself to fire again
CAP = 4.0  # of one variable's share in the broad rule, in usual peaks
LIKENESS = 6.0  # the squared difference between two like moves, in paces for each variable
LIGHT_TAIL, HEAVIEST_TAIL = 1.4, 2.0  # a record over the usual peak, and the most that it adds to a limit
GRACE = 256  # records
HABIT = 2  # precedents that make a first habit. After that, one does
APART = 20  # records between two precedents


@leaf
def size_of(rows: Tiles, work: Tiles, kind: int, column: int) -> Any:
    """The smoothed residual's size, or 0 if this record is no evidence."""
    smoothed, residual = rows[SMOOTHED + kind, column], work[RESIDUAL + kind, column]
    counts = residual == residual and (kind != GAPS or smoothed > 0)
    return abs(smoothed) * work[HEED, column] if counts else np.float32(0)


@leaf
def limit_of(key: Any, rows: Tiles, kind: int, column: int) -> float:
    """Among separate events, a new mix of ordinary values counts sooner, and a heavy tail later."""
    if key.mix_limit == np.inf or kind >= UNREST:
        return key.limits[kind]
    top = max(rows[PEAK + TOP, column], rows[LAST, column])
    bottom = min(-rows[PEAK + BOTTOM, column], rows[LAST, column])
    if rows[LOW, column] <= bottom and top <= rows[HIGH, column]:
        return key.mix_limit if kind == LEVEL else key.limits[kind]
    tail = rows[BY_USUAL + kind, column] / (rows[BY_RECORD + kind, column] + TINY)
    return key.limits[kind] * min(max(tail / LIGHT_TAIL, 1), HEAVIEST_TAIL)


@leaf
def share_of(rows: Tiles, work: Tiles, member: Any, kind: int, column: int) -> float:
    """The size in usual peaks. For a variable that has fired, only as far as it outdoes itself."""
    size = size_of(rows, work, kind, column)
    share = min(size * rows[BY_USUAL + kind, column], CAP)
    if rows[MEMBER, column] and member.fired:
        return min(share, size / (ESCALATION * member.worst[kind] + TINY))
    return share


@routine
def fire(
    key: Any,
    rows: Tiles,
    work: Tiles,
    members: NDArray,
    precedents: NDArray,
    peaks: NDArray,
    records: NDArray,
    broad: int,
) -> bool:
    """Gives variables their news, and says if any has. `broad` is a kind that is broadly unusual, or -1."""
    if broad >= 0:
        together = 0.0
        for column in range(len(members)):
            together += share_of(rows, work, members[column], broad, column) ** 2
        limit = max(key.broad_limits[broad], key.broad_routine[broad])
        if together <= limit or _is_habit(key, rows, work, precedents):
            broad = -1
    news = False
    for at in range(0, len(members), NARROW):
        due = load8(work, (RATIO, at)) > 1 if broad < 0 else every_lane(len(members) - at)
        suspects = _suspects(key, rows, at, greatest(load8(work, (RATIO, at)))) if due else 0
        if broad < 0 and key.records - key.accepted > GRACE:
            value, low = load8(work, (VALUE, at)), load8(rows, (FORMER_LOW, at))
            due &= suspects | ((value >= low) & (value <= load8(rows, (FORMER_HIGH, at))))
        while due:
            lane, due = first(due), due & (due - 1)
            column, member = at + lane, members[at + lane]
            if member.accepted and key.records - member.accepted <= GRACE and not rows[MEMBER, column]:
                _absorb(key, rows, work, member, peaks, records, column)
            if broad >= 0 and share_of(rows, work, member, broad, column) > 1:
                member.news = FIRED | SUDDEN | BROAD
            for kind in range(KINDS if suspects >> lane & 1 else 0):
                size = size_of(rows, work, kind, column)
                fresh = not (rows[MEMBER, column] and member.fired) or size > ESCALATION * member.worst[kind]
                if fresh and size * rows[BY_RECORD + kind, column] > limit_of(key, rows, kind, column):
                    member.news |= FIRED | SUDDEN if kind < SUDDEN_KINDS else FIRED
            if member.news:
                key.fired = key.records
            if _has_returned(rows, work, member, column):
                member.news |= RETURNED
            news |= member.news != 0
    return news


@leaf
def every_lane(variables: int) -> int:
    """The mask of the next vector, when so many variables are left."""
    return (1 << min(variables, NARROW)) - 1


@leaf
def _suspects(key: Any, rows: Tiles, at: int, ratio: float) -> int:
    """A mask of the variables, from `at` on, that may be past a limit. `ratio` is their greatest."""
    past = 0
    for kind in range(KINDS):
        least = min(key.limits[kind], key.mix_limit) if kind == LEVEL else key.limits[kind]
        if ratio > least:
            past |= (
                magnitude(load8(rows, (SMOOTHED + kind, at))) * load8(rows, (BY_RECORD + kind, at)) > least
            )
    return past


@leaf
def _has_returned(rows: Tiles, work: Tiles, member: Any, column: int) -> bool:
    """Whether the variable has left an accepted level for the one before it."""
    value = work[VALUE, column]
    if not rows[FORMER_LOW, column] <= value <= rows[FORMER_HIGH, column]:
        return False
    moved = member.news or size_of(rows, work, LEVEL, column) * rows[BY_RECORD + LEVEL, column] > AWAY
    return bool(moved) and not rows[LOW, column] <= value <= rows[HIGH, column]


@leaf
def _absorb(
    key: Any, rows: Tiles, work: Tiles, member: Any, peaks: NDArray, records: NDArray, column: int
) -> None:
    """Just after a change has become normal, what its incident had already shown raises the records."""
    for kind in range(KINDS):
        size = size_of(rows, work, kind, column)
        if size * rows[BY_RECORD + kind, column] > 1 and size <= ESCALATION * member.worst[kind]:
            records[kind, column], rows[BY_RECORD + kind, column] = size, 1 / size
            for block in range(key.blocks - 2, key.blocks):
                peaks[block % BLOCKS, kind, column] = max(peaks[block % BLOCKS, kind, column], size)


@leaf
def _is_habit(key: Any, rows: Tiles, work: Tiles, precedents: NDArray) -> bool:
    """Whether the same variables have often moved as far at once, as when a machine changes mode."""
    if key.records - key.precedent_at <= APART and key.habitual:
        return True
    alike = 0
    for place in range(min(key.precedents, PRECEDENTS)):
        squares = products = spread8(0)
        for at in range(0, precedents.shape[1], NARROW):
            pace, step = load8(rows, (PACE, at)), load8(work, (STEP, at))
            by_pace = where(pace > 0, 1 / larger(pace, TINY), 0)
            now, then = where(step == step, step, 0) * by_pace, load8(precedents, (place, at)) * by_pace
            squares, products = squares + now * now + then * then, products + now * then
        alike += total(squares) - 2 * abs(total(products)) < LIKENESS * key.variables
    habitual = alike >= (1 if key.has_modes else HABIT)
    key.has_modes |= habitual
    if key.records - key.precedent_at > APART:
        key.precedent_at, key.habitual = key.records, habitual
    return habitual


@routine
def file_precedent(key: Any, trail: NDArray, precedents: NDArray) -> None:
    """Keeps what is left, `APART` records later, of the move that set off the broad rule."""
    place, before = key.precedents % PRECEDENTS, trail[(key.precedent_at - 2) % TRAIL]
    key.precedents += 1
    for column in range(len(before)):
        move = trail[(key.records - 1) % TRAIL, column] - before[column]
        precedents[place, column] = move if move == move else 0
