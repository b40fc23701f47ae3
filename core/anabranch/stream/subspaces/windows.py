"""Windows: when groups keep contradicting the variables' places, the subspaces are drawn again."""

import math

import numpy as np

from anabranch.compiling import kernel, leaf, step
from anabranch.simd import WIDTH, load
from anabranch.stream.points import Doubles, Integers, Singles, draw, put
from anabranch.stream.subspaces.correlation import (
    DEVIATION,
    PERSISTENCE,
    SKETCH,
    chance_level,
    correlate,
    sketch,
    standardise,
    unsigned,
    weigh_links,
)
from anabranch.stream.subspaces.linking import BINS, IDLE_SHARE, STEPPED, connect, valley_depth
from anabranch.stream.variables.state import IDLE, LEFT_OUT, UNLINKED, Variables

CONTRADICTION_MARGIN, DOUBT_MARGIN = 0.2, 0.1
"""How far past the link level a correlation must lie to contradict a place, or to put it in doubt."""
WAKES_AT, IDLES_AT = 0.1, 0.005
WINDOW_SHARE, WINDOW_GROUPS = 0.1, 2
AMENDMENT_GROUPS = 4
REVIEWED_RECORDS = 2_048
"""A group of twice as many is reviewed on a sample of at least this size."""
SKETCHED_VARIABLES = 32
VALLEY_EVERY = 8
VALLEY_FOUND, VALLEY_LOST = 4.0, 2.0

STEADY, AMEND, OPEN = range(3)


@step
def _misplaced(strength: Singles, variables: Variables, link: float, cut: float, wrong: Integers) -> bool:
    """Marks the variables that this group links across subspaces, cuts from their own, wakes or idles.
    Says whether there are any."""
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
    marked = 0
    for index in range(number):
        marked += wrong[index]
    return marked > 0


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


@step
def _thinned(points: Singles, stride: int, records: int, seed: int, room: Singles) -> Singles:
    """One record in every `stride`, taken at random so that no period of the stream shows through."""
    for index in range(records):
        put(points, index * stride + draw(seed, index, stride), room, index)
    return room[: (records + WIDTH - 1) // WIDTH]


@kernel
def review(
    points: Singles,
    stride: int,
    records: int,
    variables: Variables,
    scale: Doubles,
    level: float,
    group: int,
    exactly: bool,
    room: Singles,
    units: Singles,
    moments: Singles,
    sketches: Singles,
    correlation: Singles,
    strength: Singles,
) -> int:
    """Fills the last five arrays from `records` of one group, counts them against the places, and says
    what is due.

    While no place is in doubt, sketches of the variables are tried first, with no margin. Only if they
    disagree with a place, or something is due, or `exactly`, are the correlations exact.
    """
    if stride > 1:
        points = _thinned(points, stride, records, group, room)
    number, length = len(variables), len(points) * WIDTH
    standardise(points, records, variables, scale, units, moments)
    bins, due = np.empty(BINS + 1, np.int64), STEADY
    for index in range(number):
        variable = variables[index]
        if variable.place == UNLINKED and (variable.valley_doubts or group % VALLEY_EVERY == 0):
            depth = _depth(units, moments, index, records, variable.activity, bins)
            differs = depth < VALLEY_LOST if variable.valley else depth > VALLEY_FOUND
            variable.valley_doubts = variable.valley_doubts + 1 if differs else 0
        exactly |= variable.doubted_for > 0 or variable.valley_doubts >= AMENDMENT_GROUPS
    doubted, contradicted = np.empty(number, np.int64), np.zeros(number, np.int64)
    if not exactly and number >= SKETCHED_VARIABLES and length >= 4 * SKETCH:
        sketch(units, length, moments, group, sketches)
        correlate(sketches, np.int64(SKETCH), moments, correlation)
        unsigned(correlation, strength)
        if not _misplaced(strength, variables, level, level, doubted):
            return STEADY
    correlate(units, length, moments, correlation)
    weigh_links(units, records, moments, correlation, variables, strength)
    link = max(level, chance_level(records, number))
    if _misplaced(
        strength,
        variables,
        min(link + DOUBT_MARGIN, (1 + link) / 2),
        max(level - DOUBT_MARGIN, level / 2),
        doubted,
    ):
        link = min(link + CONTRADICTION_MARGIN, (1 + link) / 2)
        _misplaced(strength, variables, link, max(level - CONTRADICTION_MARGIN, level / 2), contradicted)
    watched = confirmed = 0
    for index in range(number):
        variable = variables[index]
        variable.doubted_for = variable.doubted_for + 1 if doubted[index] else 0
        variable.contradicted_for = variable.contradicted_for + 1 if contradicted[index] else 0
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
