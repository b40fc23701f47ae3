"""Windows: when groups keep contradicting the variables' places, the subspaces are drawn again."""

import math

import numpy as np

from anabranch.compiling import kernel, leaf, step
from anabranch.simd import WIDTH, load
from anabranch.stream.points import Doubles, Integers, Singles
from anabranch.stream.subspaces.correlation import (
    DEVIATION,
    PERSISTENCE,
    chance_level,
    correlate,
    standardise,
    weigh_links,
)
from anabranch.stream.subspaces.linking import BINS, IDLE_SHARE, STEPPED, connect, valley_depth
from anabranch.stream.variables.state import IDLE, LEFT_OUT, UNLINKED, Variables

CONTRADICTION_MARGIN, DOUBT_MARGIN = 0.2, 0.1
"""How far past the link level a correlation must lie to contradict a place, or to put it in doubt."""
WAKES_AT, IDLES_AT = 0.1, 0.005
WINDOW_SHARE, WINDOW_GROUPS = 0.1, 2
AMENDMENT_GROUPS = 4
VALLEY_EVERY = 8
VALLEY_FOUND, VALLEY_LOST = 4.0, 2.0

STEADY, AMEND, OPEN = range(3)


@step
def _misplaced(strength: Singles, variables: Variables, link: float, cut: float, wrong: Integers) -> None:
    """Marks the variables that this group links across subspaces, cuts from their own, wakes or idles."""
    number = len(variables)
    places, pieces = np.empty(number, np.int64), np.empty(number, np.int64)
    sizes, main = np.zeros(number, np.int64), np.zeros(number, np.int64)
    awake = np.empty(strength.shape[1], np.int32)
    for index in range(len(awake)):
        awake[index] = IDLE
    for index in range(number):
        places[index] = variables[index].place
        awake[index] = places[index] if variables[index].activity >= IDLE_SHARE else IDLE
    connect(strength, cut, places, pieces)
    for index in range(number):
        sizes[pieces[index]] += 1
    for index in range(number):
        place = places[index]
        if place >= 0 and (places[main[place]] != place or sizes[index] > sizes[main[place]]):
            main[place] = index
    for index in range(number):
        place, activity = places[index], variables[index].activity
        if place <= IDLE:
            wrong[index] = place == IDLE and activity > WAKES_AT
            continue
        wrong[index] = activity < IDLES_AT
        if activity < IDLE_SHARE:
            continue
        if place >= 0 and (pieces[index] != main[place] or sizes[pieces[index]] == 1):
            wrong[index] = True
        for start in range(0, number, WIDTH):
            others = load(awake, start)
            across = (others > IDLE) & ((others != place) | (others == UNLINKED))
            wrong[index] |= across & (load(strength, (index, start)) >= link) != 0


@leaf
def _depth(
    units: Singles, moments: Singles, index: int, records: int, activity: float, bins: Integers
) -> float:
    # A slow variable lingers here and there, which makes valleys that mean little.
    slowness = max(moments[index, PERSISTENCE], 0.0)
    if moments[index, DEVIATION] == 0 or slowness > 0.8:
        return 0.0
    return valley_depth(units, index, records, activity < STEPPED, bins) * math.sqrt(
        (1 - slowness) / (1 + slowness)
    )


@kernel
def review(
    points: Singles,
    records: int,
    variables: Variables,
    scale: Doubles,
    level: float,
    group: int,
    units: Singles,
    moments: Singles,
    correlation: Singles,
    strength: Singles,
) -> int:
    """Fills the last four arrays from one group, counts it against the places, and says what is due."""
    number = len(variables)
    standardise(points, records, variables, scale, units, moments)
    correlate(units, moments, correlation)
    weigh_links(units, records, moments, correlation, variables, strength)
    chance = chance_level(records, number)
    doubted, contradicted = np.empty(number, np.int64), np.zeros(number, np.int64)
    link = max(level, chance)
    _misplaced(
        strength,
        variables,
        min(link + DOUBT_MARGIN, (1 + link) / 2),
        max(level - DOUBT_MARGIN, level / 2),
        doubted,
    )
    doubts = 0
    for index in range(number):
        doubts += doubted[index]
    if doubts:
        link = min(link + CONTRADICTION_MARGIN, (1 + link) / 2)
        _misplaced(strength, variables, link, max(level - CONTRADICTION_MARGIN, level / 2), contradicted)
    bins = np.empty(BINS + 1, np.int64)
    watched = confirmed = 0
    due = STEADY
    for index in range(number):
        variable = variables[index]
        variable.doubted_for = variable.doubted_for + 1 if doubted[index] else 0
        variable.contradicted_for = variable.contradicted_for + 1 if contradicted[index] else 0
        if variable.place == UNLINKED and (variable.valley_doubts or group % VALLEY_EVERY == 0):
            depth = _depth(units, moments, index, records, variable.activity, bins)
            differs = depth < VALLEY_LOST if variable.valley else depth > VALLEY_FOUND
            variable.valley_doubts = variable.valley_doubts + 1 if differs else 0
        watched += variable.place != LEFT_OUT
        confirmed += variable.contradicted_for >= WINDOW_GROUPS
        if max(variable.doubted_for, variable.valley_doubts) >= AMENDMENT_GROUPS:
            due = AMEND
    return OPEN if confirmed > max(1, WINDOW_SHARE * watched) else due


@kernel
def rearrange(
    records: int,
    variables: Variables,
    level: float,
    afresh: bool,
    units: Singles,
    moments: Singles,
    strength: Singles,
) -> None:
    """Gives the variables new places from the group that `review` saw; `strength` is spoilt.

    Unless `afresh`, only variables long in doubt move, and those that they take along.
    """
    number = len(variables)
    link = max(level, chance_level(records, number))
    free, sides = np.empty(number, np.bool_), np.empty(number, np.int64)
    for index in range(number):
        variable = variables[index]
        free[index] = afresh or variable.doubted_for >= AMENDMENT_GROUPS or variable.place == LEFT_OUT
        idle = variable.activity < IDLE_SHARE if free[index] else variable.place == IDLE
        sides[index] = LEFT_OUT if variable.counter else IDLE if idle else 0
    for one in range(number):
        for other in range(number):
            if not (free[one] or free[other]):
                strength[one, other] = variables[one].place == variables[other].place >= 0
    pieces, sizes = np.empty(number, np.int64), np.zeros(number, np.int64)
    connect(strength, link, sides, pieces)
    for index in range(number):
        sizes[pieces[index]] += 1
    bins = np.empty(BINS + 1, np.int64)
    for index in range(number):
        variable = variables[index]
        place = sides[index] if sides[index] < 0 else pieces[index] if sizes[pieces[index]] > 1 else UNLINKED
        if place != UNLINKED:
            variable.valley = variable.valley_doubts = 0
        elif variable.valley_doubts >= AMENDMENT_GROUPS:
            variable.valley, variable.valley_doubts = 1 - variable.valley, 0
        elif afresh or variable.place != UNLINKED:
            variable.valley = _depth(units, moments, index, records, variable.activity, bins) > VALLEY_FOUND
            variable.valley_doubts = 0
        if free[index] or place != variable.place:
            variable.doubted_for = variable.contradicted_for = 0
        variable.place = place
