"""Follows each variable from joining an incident to leaving it."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.rules import (
    BROAD,
    FIRED,
    GREW,
    LEFT,
    NAMED,
    OUTLASTED,
    every_lane,
    limit_of,
    share_of,
    size_of,
)
from anabranch.incidents.state import (
    BY_RECORD,
    DAMPING,
    DAY_HIGH,
    DAY_LOW,
    HIGH,
    KINDS,
    LOW,
    MEAN,
    MEMBER,
    PACE,
    PLATEAU,
    RATIO,
    RESIDUAL,
    RESOLUTION,
    REST,
    ROUTINE,
    SHIFT,
    SLOW,
    SMOOTHED,
    STUCK,
    UNREST,
    VALUE,
)
from anabranch.incidents.tiles import Tiles
from anabranch.simd import NARROW, first, load8

CALM = 20.0  # records without evidence after which a variable leaves
NOTABLE = 0.6  # the severity from which a variable is named
BROAD_SHARE = 1.5  # a share in the broad rule that counts as a severity of 1
LINGERING = 3.0  # times its record that a smoothed residual may keep once its cause has gone
GROWTH = 1.25  # of a variable's size, which is news
VALUE_SPAN = 64
NOISE = 2.5  # paces by which single values stray from a slot's mean


@routine
def follow(
    key: Any,
    rows: Tiles,
    work: Tiles,
    members: NDArray,
    origin: NDArray,
    broad: int,
    fired: bool,
    row: int,
    time: float,
) -> bool:
    """Adds to the news that the rules have set if they `fired`, and says if there is any."""
    news = 0
    for at in range(0, len(members), NARROW):
        due = every_lane(len(members) - at) if fired else load8(rows, (MEMBER, at)) != 0
        due |= load8(work, (RATIO, at)) > 1 if key.records - key.fired <= CALM else 0
        while due:
            column, due = at + first(due), due & (due - 1)
            member = members[column]
            if not rows[MEMBER, column]:
                # A bystander joins too, so that it does not learn from the incident.
                if not (member.news or (work[RATIO, column] > 1 and key.records - key.fired <= CALM)):
                    continue
                _join(key, rows, member, origin[column], column)
            if member.news & BROAD:
                share = share_of(rows, work, member, broad, column) / BROAD_SHARE
                member.severity[broad] = max(member.severity[broad], share)
            hot, pushed = member.hot, _weigh(key, rows, work, member, column)
            if member.rest == origin[column] + rows[REST, column] or not _is_mainly_a_plateau(member):
                _note_value(key, member, origin[column] + work[VALUE, column], pushed, row, time)
            # The machine has changed its mode. Only the plateau counts, with the first mode's figures.
            elif size_of(rows, work, PLATEAU, column) * rows[BY_RECORD + PLATEAU, column] > 1:
                member.unusual, member.last_row, member.last_time = key.records, row, time
            else:
                member.hot = hot
            if member.news & FIRED:
                member.fired = True
            if not member.named:
                member.news &= ~GREW
            if key.records - member.hot > CALM:
                member.news |= LEFT if member.named else 0
                rows[MEMBER, column] = 0
                key.members -= 1
            elif max(member.unusual, key.records - key.patience) - member.joined >= key.patience:
                member.news |= OUTLASTED
            news |= member.news
    return news != 0


@leaf
def _is_mainly_a_plateau(member: Any) -> bool:
    stronger = 0
    for kind in range(KINDS):
        stronger += member.severity[kind] > member.severity[PLATEAU]
    return member.severity[PLATEAU] > 0 and not stronger


@leaf
def _join(key: Any, rows: Tiles, member: Any, origin: float, column: int) -> None:
    rows[MEMBER, column] = 1
    key.members += 1
    member.joined = member.hot = member.unusual = key.records
    member.fired = member.named = False
    member.slow, member.mean = rows[SLOW, column], origin + rows[MEAN, column]
    member.rest = origin + rows[REST, column]
    rows[ROUTINE, column] = rows[DAMPING, column] < 0.5
    low, high, noise = rows[LOW, column], rows[HIGH, column], NOISE * rows[PACE, column]
    member.low, member.high = origin + low, origin + high
    member.width = max(high - low, min(rows[RESOLUTION, column], 1e30))
    for cycle in range(2):
        least, most = rows[DAY_LOW + 2 * cycle, column], rows[DAY_HIGH + 2 * cycle, column]
        member.rhythm[cycle, 0] = origin + max(least - noise, min(least, low))
        member.rhythm[cycle, 1] = origin + min(most + noise, max(most, high))
    member.least, member.greatest, member.value = np.inf, -np.inf, np.nan
    member.outside = member.size = member.told = member.weight = 0
    for kind in range(KINDS):
        member.worst[kind] = member.severity[kind] = 0


@leaf
def _weigh(key: Any, rows: Tiles, work: Tiles, member: Any, column: int) -> bool:
    """Keeps the worst residuals. True if this record adds to a strong one that is past its record."""
    value = work[VALUE, column]
    if abs(value - member.slow) < abs(value - rows[SLOW, column]):
        rows[SLOW, column], work[RESIDUAL + SHIFT, column] = member.slow, value - member.slow
    pushed, strongest = False, np.float32(0)
    for kind in range(KINDS):
        strongest = max(strongest, member.severity[kind])
    for kind in range(KINDS):
        size, factor = size_of(rows, work, kind, column), rows[BY_RECORD + kind, column]
        member.worst[kind] = max(member.worst[kind], size)
        if size * factor > 1:
            member.hot = key.records
            member.severity[kind] = max(
                member.severity[kind], size * factor / limit_of(key, rows, kind, column)
            )
            residual, sign = work[RESIDUAL + kind, column], np.sign(rows[SMOOTHED + kind, column])
            pushed |= residual * sign >= size and 4 * member.severity[kind] >= strongest
            if kind == STUCK:
                member.weight = 0
            # Or an incident would outlive its cause for as long as an average takes to forget.
            lingering = LINGERING / 2 if kind == UNREST else LINGERING
            rows[SMOOTHED + kind, column] = sign * min(size, max(abs(residual), lingering / factor))
        if member.severity[kind] >= NOTABLE and not member.named:
            member.named = True
            member.news |= NAMED
    return pushed


@leaf
def _note_value(key: Any, member: Any, value: float, pushed: bool, row: int, time: float) -> None:
    beyond = max(value - member.high, member.low - value) / member.width if value == value else 0.0
    # After values far outside the range, one that is barely outside is chance.
    outside = beyond > min(0.25, member.size / 8)
    member.outside += outside
    mostly_outside = 2 * member.outside > member.unusual - member.joined
    fading = (mostly_outside or member.size >= 2) and key.records - member.unusual < 3 * CALM
    joining = member.joined == key.records
    if outside or joining or (pushed and not fading):
        member.unusual, member.last_row, member.last_time = key.records, row, time
        member.size = max(member.size, beyond)
        if joining:
            member.least_row = member.greatest_row = row
        if value == value and (outside or member.size < 1):
            moved = not abs(value - member.value) <= max(2 * member.width, abs(member.value - member.low) / 2)
            member.weight = 1 if moved else min(member.weight + 1, VALUE_SPAN)
            member.value = (
                value if member.weight == 1 else member.value + (value - member.value) / member.weight
            )
            if value < member.least:
                member.least, member.least_row = value, row
            if value > member.greatest:
                member.greatest, member.greatest_row = value, row
    if member.size > max(GROWTH * member.told, 0.1):
        member.told = member.size
        member.news |= GREW
