"""Windows: when groups keep contradicting the variables' places, the subspaces are drawn again."""

import math

import numpy as np

from anabranch.compiling import kernel, leaf, step
from anabranch.simd import WIDTH, load
from anabranch.stream.points import Doubles, Integers, Labels, Singles, draw, put
from anabranch.stream.subspaces.correlation import (
    DEVIATION,
    PERSISTENCE,
    chance_level,
    correlate,
    standardise,
    weigh_links,
)
from anabranch.stream.subspaces.linking import BINS, IDLE_SHARE, STEPPED, apart, connect, valley_depth
from anabranch.stream.subspaces.sketches import SKETCH, crosses, sketch, sketched_pieces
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
def _places(variables: Variables) -> tuple[Labels, Labels]:
    """Each variable's place, and the same but `IDLE` where it is so in this group, in whole blocks."""
    places, awake = apart(len(variables)), apart(len(variables))
    for index in range(len(places)):
        places[index] = awake[index] = IDLE
    for index in range(len(variables)):
        places[index] = variables[index].place
        awake[index] = places[index] if variables[index].activity >= IDLE_SHARE else IDLE
    return places, awake


@step
def _mark_strays(variables: Variables, places: Labels, pieces: Labels, wrong: Integers) -> bool:
    """Adds to `wrong` the variables that are cut from their subspace, or that wake or idle. Says whether it
    then marks any."""
    number, marked = len(variables), 0
    sizes, main = np.zeros(number, np.int64), np.zeros(number, np.int64)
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
        elif activity < IDLE_SHARE:
            wrong[index] = activity < IDLES_AT
        elif place >= 0 and (pieces[index] != main[place] or sizes[pieces[index]] == 1):
            wrong[index] = True
        marked += wrong[index]
    return marked > 0


@step
def _misplaced(strength: Singles, variables: Variables, link: float, cut: float, wrong: Integers) -> bool:
    """Marks the strays, and the variables that this group links across subspaces. Says if there are any."""
    places, awake = _places(variables)
    for index in range(len(variables)):
        wrong[index] = False
        for start in range(0, len(variables), WIDTH):
            linked = load(strength, (index, start)) >= link
            if linked:
                wrong[index] |= linked & crosses(awake, index, start) != 0
    return _mark_strays(variables, places, connect(strength, cut, places), wrong)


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
    """Counts `records` of one group against the places, and says what is due.

    Sketches of the variables are tried first, with no margin. Only the variables that they misplace, or that
    are in doubt, are measured exactly. If something is due, or `exactly`, all are, into the last two arrays.
    """
    number, (places, awake) = len(variables), _places(variables)
    suspects, doubted, contradicted = (
        np.zeros(number, np.int64),
        np.zeros(number, np.int64),
        np.zeros(number, np.int64),
    )
    exactly |= (number < SKETCHED_VARIABLES and stride == 1) or records <= 4 * SKETCH - WIDTH
    if not exactly:
        sketch(points, records // WIDTH, stride, scale, group, sketches)
        _mark_strays(variables, places, sketched_pieces(sketches, level, places, awake, suspects), suspects)
    suspected, valleys_due = 0, False
    for index in range(number):
        variable = variables[index]
        valleys_due |= variable.place == UNLINKED and (variable.valley_doubts or group % VALLEY_EVERY == 0)
        suspects[index] |= exactly or variable.doubted_for > 0
        suspected += suspects[index]
    if not (suspected or valleys_due):
        return STEADY
    if stride > 1:
        points = _thinned(points, stride, records, group, room)
    standardise(points, records, scale, units, moments)
    bins, due, length = np.empty(BINS + 1, np.int64), STEADY, len(points) * WIDTH
    for index in range(number):
        variable = variables[index]
        if variable.place == UNLINKED and (variable.valley_doubts or group % VALLEY_EVERY == 0):
            depth = _depth(units, moments, index, records, variable.activity, bins)
            differs = depth < VALLEY_LOST if variable.valley else depth > VALLEY_FOUND
            variable.valley_doubts = variable.valley_doubts + 1 if differs else 0
    if suspected:
        correlate(units, length, moments, places, suspects, correlation)
        weigh_links(units, records, moments, correlation, variables, strength)
        link = max(level, chance_level(records, number))
        above, below = min(link + DOUBT_MARGIN, (1 + link) / 2), max(level - DOUBT_MARGIN, level / 2)
        if _misplaced(strength, variables, above, below, doubted):
            above = min(link + CONTRADICTION_MARGIN, (1 + link) / 2)
            _misplaced(strength, variables, above, max(level - CONTRADICTION_MARGIN, level / 2), contradicted)
    watched = confirmed = 0
    for index in range(number):
        variable = variables[index]
        variable.doubted_for = variable.doubted_for + 1 if doubted[index] else 0
        variable.contradicted_for = variable.contradicted_for + 1 if contradicted[index] else 0
        watched += variable.place != LEFT_OUT
        confirmed += variable.contradicted_for >= WINDOW_GROUPS
        if max(variable.doubted_for, variable.valley_doubts) >= AMENDMENT_GROUPS:
            due = AMEND
    due = OPEN if confirmed > max(1, WINDOW_SHARE * watched) else due
    if due and suspected < number:
        for index in range(number):
            suspects[index] = True
        correlate(units, length, moments, places, suspects, correlation)
        weigh_links(units, records, moments, correlation, variables, strength)
    return due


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
    free, sides = np.empty(number, np.bool_), apart(number)
    for index in range(number):
        variable = variables[index]
        free[index] = afresh or variable.doubted_for >= AMENDMENT_GROUPS or variable.place == LEFT_OUT
        idle = variable.activity < IDLE_SHARE if free[index] else variable.place == IDLE
        sides[index] = LEFT_OUT if variable.counter else IDLE if idle else 0
    for one in range(number):
        for other in range(number):
            if not (free[one] or free[other]):
                strength[one, other] = variables[one].place == variables[other].place >= 0
    pieces, sizes = connect(strength, link, sides), np.zeros(number, np.int64)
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
