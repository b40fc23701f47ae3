"""One group in one space, from threshold to outliers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import stage, step
from anabranch.simd import WIDTH, fill, load, spread, store
from anabranch.stream.rules import lasting_ids, necks, threshold
from anabranch.stream.rules.cover import PADDING, Cover, ball_blocks, mark_records, new_cover
from anabranch.stream.rules.gaps import fill_gaps
from anabranch.stream.rules.lasting_ids import MOST_SLOTS, Clusters, assign_ids, birth_sizes, count_sighting
from anabranch.stream.rules.memory import find_centre, land, list_members, nearest_of, remember
from anabranch.stream.rules.necks import SECOND_LOOK, find_parts, would_merge
from anabranch.stream.rules.outliers import (
    flag_breakers,
    measure_breaks,
    note_blames,
    score_outliers,
)
from anabranch.stream.rules.paper import tie_by_medoids
from anabranch.stream.rules.points import Doubles, Integers, Labels, Singles
from anabranch.stream.rules.scratch import MEMBERS, SHOWN, SUBSPACE, UNITED, Scratch, room_for
from anabranch.stream.rules.threshold import CALM_OUTLIERS, end_calm, learn_thresholds

SPACE = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("id", "age", "correlated", "window", "window_clusters", "window_outliers")
        ),
        *lasting_ids.FIELDS,
        ("threshold", np.float64),
        *necks.FIELDS,
        *threshold.FIELDS,
    ],
    align=True,
)
SETTINGS = np.dtype(
    [("threshold", np.float64), ("threshold_scale", np.float64)]
    + [
        (name, np.int64)
        for name in ("literal", "seed", "counters", "group", "start", "records", "context", "gaps")
    ]
)
Kept = tuple[NDArray[np.void], Clusters, Doubles, Integers]
"""A space's state, clusters, memory and columns."""
Found = tuple[int, int, int, int, float]
"""Where a space's rows end in each array of `Output`; the number of its outliers; and its threshold."""


class Output(NamedTuple):
    """Arrays that the spaces add rows to, one after another. Arrays of their own would be slow to return."""

    tables: Labels
    breakers: Labels
    notes: Doubles


class Pane(NamedTuple):
    """The records at hand, raw and scaled, and what the survey of their group found."""

    values: Doubles
    scale: Doubles
    points: Singles
    correlation: Singles
    moments: Singles


@step
def _unite(homes: Labels, ids: Integers, slots: Integers, known_slots: int) -> Labels:
    """Marks the balls of each cluster with its first component, and outliers with -1.

    Ids come last of all, since they outgrow the integers that float32 lanes hold exactly.
    """
    united, firsts = homes.copy(), np.zeros(known_slots, np.int64)
    for component in range(len(ids) - 1, -1, -1):
        if slots[component] >= 0:
            firsts[slots[component]] = component
    for ball, home in enumerate(homes):
        if home >= 0:
            united[ball] = -1 if ids[home] < 0 else firsts[slots[home]] if slots[home] >= 0 else home
    return united


@step
def _describe(
    kept: Kept,
    values: Doubles,
    balls: Cover,
    scratch: Scratch,
    ids: Integers,
    slots: Integers,
    context: int,
    broken: bool,
    literal: bool,
    seed: int,
    labels: Labels,
    table: Labels,
) -> int:
    """Labels each cluster's records, remembers some, and adds its row to the table. Says how many rows."""
    state, clusters, memory, columns = kept
    united, shown = scratch.labels[UNITED, : len(labels)], scratch.labels[SHOWN, : len(labels)]
    points, entries, listed = balls.points, scratch.integers[MEMBERS], 0
    for component in range(len(ids)):
        number, size = list_members(united, component, entries) if ids[component] >= 0 else (0, 0)
        if size == 0:
            continue
        members = entries[:number]
        for entry in members:
            fill(labels, (entry >> WIDTH) * WIDTH, entry, ids[component])
        find_centre(points, members, size, balls.query)
        medoid, slot = nearest_of(points, members, balls.query, balls.sweep), slots[component]
        if slot >= 0:
            sightings = -1 if literal else clusters[slot].sightings
            remember(memory, slot, values, columns, members, size, medoid, sightings, seed + component)
        if context or broken:
            number, size = list_members(shown, component, entries)
        if shown[medoid] != component:
            medoid = nearest_of(points, entries[:number], balls.query, balls.sweep)
        if size:
            table[listed, 0], table[listed, 1], table[listed, 2] = ids[component], size, medoid - context
            listed += 1
        if slot >= 0:
            count_sighting(state[0], clusters[slot], size, size / (values.shape[1] - context))
    return listed


@stage
def cluster_space(
    kept: Kept,
    settings: Any,
    pane: Pane,
    scratch: Scratch,
    labels: Labels,
    scores: Singles,
    known: Labels,
    output: Output,
) -> Found:
    """Fills the start of `output`, or ends its table at -1 where `clusters` may be too short."""
    state, clusters, memory, columns = kept
    space, records, context, literal = state[0], settings.records, settings.context, settings.literal != 0
    values, scale, points, width = pane.values, pane.scale, pane.points, len(columns)
    if space.id:
        points = room_for(scratch.copies[SUBSPACE], len(points), width)
        for block in range(len(points)):
            for index in range(width):
                store(points, (block, index, 0), load(pane.points, (block, columns[index], 0)))
    if settings.gaps and not literal:
        fill_gaps(points, values, scale, columns)
    seed = (settings.seed << 31) + (settings.group * 4099 + space.id) * 1009 + settings.start

    used = width if space.id else width - settings.counters
    reach = neck = settings.threshold
    if reach == 0:
        reach, neck = learn_thresholds(space, points, records, used, settings.threshold_scale, seed)
    closely = space.measured_at == space.age
    wary = settings.threshold == 0 and (space.id > 0 or used < 4)
    balls, united = new_cover(points, scratch), scratch.labels[UNITED, : len(labels)]
    second_look, parts = False, space.parts
    while True:
        sizes = find_parts(space, balls, scratch, records, reach, neck, closely)
        if literal:
            landings = tie_by_medoids(memory, space.slots, scale, columns, balls, united, sizes)
        else:
            landings = land(memory, space.slots, scale, columns, balls)
        if (
            second_look
            or settings.threshold
            or not would_merge(clusters, landings, len(sizes), settings.group)
        ):
            break
        second_look, closely, neck = True, True, neck * SECOND_LOOK
    homes = balls.homes[: ball_blocks(balls) * WIDTH]
    needed, candidates = birth_sizes(records, homes[: balls.number[0]], len(sizes), wary), 0
    for component in range(len(sizes)):
        needed[component] = 2 if literal else needed[component]
        candidates += sizes[component] >= needed[component]
    if len(clusters) < min(space.slots + candidates, MOST_SLOTS):
        space.parts = parts
        return -1, 0, 0, 0, 0.0
    notes, space.notes = output.notes, 0
    ids, slots = assign_ids(
        space, clusters, landings, sizes, needed, homes[0], settings.group, literal, notes
    )
    united_homes = _unite(homes, ids, slots, space.slots)
    mark_records(balls, united_homes, united)

    shown = scratch.labels[SHOWN, : len(labels)]
    for start in range(0, len(shown), WIDTH):
        store(shown, start, load(united, start) if start >= context else spread(np.float32(PADDING)))
        store(labels, start, spread(np.float32(-1)))
    known, blames = known if space.id else balls.owners, np.zeros((2, width, 3))
    outliers = score_outliers(balls, united_homes, united, context, known, reach, scores, blames)
    if space.notes or outliers > CALM_OUTLIERS * records:
        end_calm(space)
    breakers = output.breakers[:0]
    if space.correlated and not literal:
        misses, culprits = measure_breaks(points, records, columns, pane.correlation, pane.moments, scratch)
        flagged = flag_breakers(
            misses, culprits, records, balls, sizes, shown, known, scores, blames, output.breakers
        )
        breakers, outliers = output.breakers[:flagged], outliers + flagged
    note_blames(space, blames, notes)

    listed = _describe(
        kept,
        values,
        balls,
        scratch,
        ids,
        slots,
        context,
        len(breakers) > 0,
        literal,
        seed,
        labels,
        output.tables,
    )
    for index in range(len(breakers)):
        labels[breakers[index]] = -1
        breakers[index] -= context
    space.age += 1
    space.last_id = labels[records - 1]
    space.window_outliers += outliers
    space.threshold = reach
    return listed, len(breakers), space.notes, outliers, reach
