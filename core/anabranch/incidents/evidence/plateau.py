"""A step that earlier spikes or changes of mode dwarf: for how long the value has been off its resting level.

Size does not count, so a spike of any height is only as much evidence as it is long. When several variables
leap at once the machine has changed its mode, and their resting levels leap with them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind, Recent
from anabranch.incidents.evidence.level import MEMORY
from anabranch.incidents.evidence.unrest import floored_pace
from anabranch.incidents.state import (
    BY_RECORD,
    BY_SEEN,
    FORMER_REST,
    HIGH,
    LOW,
    MEMBER,
    PACE,
    PLATEAU,
    REST,
    RESTED,
    SCATTER,
    SMOOTHED,
    STEP,
    TINY,
    VALUE,
)
from anabranch.incidents.tiles import Tiles
from anabranch.simd import NARROW, count, larger, load8, magnitude, multiply_add, smaller, store, where


def _since_rest(recent: Recent) -> NDArray[np.float64]:
    """What came before two values at rest may be another mode."""
    offsets = recent.values - recent.rest
    at_rest = np.abs(offsets) < OFF * recent.pace
    twice = at_rest & np.append(at_rest[1:], False)
    return np.where(np.maximum.accumulate(twice[::-1])[::-1], 0, offsets)


KIND = EvidenceKind(
    name="plateau",
    span=1,
    weight=0,
    limit=1,
    growth=0,
    least_record=24,
    departures=_since_rest,
    one="settled at another level",
    several="settled at other levels",
)
MARGIN = 8.0  # it is part of the record and not of the limit, so that a shorter plateau is no evidence at all
LONGEST = 1.6  # in records of that kind. Going on counting would outweigh the evidence that measures size
OFF, LEAP = 3.0, 4.0  # in paces
FEWEST_LEAPING = 3
SETTLING, REST_MEMORY = 8, 1_000  # values


@leaf
def rests(rows: Tiles, column: int) -> bool:
    """False for a variable that wanders, whose plateaus mean nothing."""
    return rows[SCATTER, column] <= rows[PACE, column]


@leaf
def follow_modes(rows: Tiles, work: Tiles, variables: int) -> None:
    """A variable that leaps again before it has settled, as after a spike, starts again too."""
    leaping = unsettled = 0
    for at in range(0, variables, NARROW):
        leaps = magnitude(load8(work, (STEP, at))) > LEAP * floored_pace(rows, at)
        leaping += count(leaps)
        unsettled |= leaps & (load8(rows, (RESTED, at)) < SETTLING)
    together = leaping >= min(FEWEST_LEAPING, max(variables, 2))
    for at in range(0, variables if together or unsettled else 0, NARROW):
        step, rest, rested = load8(work, (STEP, at)), load8(rows, (REST, at)), load8(rows, (RESTED, at))
        leaps = (magnitude(step) > LEAP * floored_pace(rows, at)) & (-1 if together else rested < SETTLING)
        # One that is on a plateau takes that along, unless it has come back or leapt to where no mode lies.
        off = magnitude(load8(rows, (SMOOTHED + PLATEAU, at))) > SETTLING
        value, moved, band = load8(work, (VALUE, at)), rest + step, OFF * floored_pace(rows, at)
        known = (moved > load8(rows, (LOW, at)) - band) & (moved < load8(rows, (HIGH, at)) + band)
        moved = where(known & (magnitude(value - rest) > band), moved, rest)
        store(rows, (REST, at), where(leaps, where(off, moved, value), rest))
        store(rows, (RESTED, at), where((-1 if together else leaps) & ~off, 0, rested))


@leaf
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    """Counts from a step off the resting level, downward if below. A value that is back halves the count."""
    value, step, band = load8(work, (VALUE, at)), load8(work, (STEP, at)), OFF * floored_pace(rows, at)
    offset, before = value - load8(rows, (REST, at)), load8(rows, (SMOOTHED + PLATEAU, at))
    off = magnitude(offset) > band
    back = multiply_add(before, 0.5, multiply_add(offset, 0, TINY))
    if not off:
        return back
    begins = (magnitude(step) > band) & (magnitude(offset - step) < band)
    returns = magnitude(value - load8(rows, (FORMER_REST, at))) < band
    begins &= (load8(rows, (RESTED, at)) > 2 * SETTLING) & ~returns
    so_far = larger(where(offset > 0, before, 0 - before), 0)
    length = where(so_far * load8(rows, (BY_RECORD + PLATEAU, at)) > LONGEST, so_far, so_far + 1)
    return where(off & (begins | (so_far > 0.9)), where(offset > 0, length, 0 - length), back)


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    rest, rested, scatter = load8(rows, (REST, at)), load8(rows, (RESTED, at)), load8(rows, (SCATTER, at))
    offset, band = load8(work, (VALUE, at)) - rest, OFF * floored_pace(rows, at)
    teaches = (offset == offset) & (load8(rows, (MEMBER, at)) == 0)
    offset = larger(smaller(offset, band), 0 - band)
    rested = where(teaches, smaller(rested + 1, REST_MEMORY), rested)
    change = larger(load8(work, (BY_SEEN, at)), 1 / MEMORY) * (magnitude(offset) + TINY - scatter)
    store(rows, (REST, at), where(teaches, rest + offset / rested, rest))
    store(rows, (RESTED, at), rested)
    store(rows, (SCATTER, at), where(teaches, scatter + change, scatter))
