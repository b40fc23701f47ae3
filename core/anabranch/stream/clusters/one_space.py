"""One group in one space, from threshold to outliers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import stage, step
from anabranch.simd import WIDTH, fill, load, spread, store
from anabranch.stream.clusters import threshold, touching
from anabranch.stream.clusters.outliers import flag_breakers, measure_breaks, note_blames, score_outliers
from anabranch.stream.clusters.threshold import CALM_OUTLIERS, end_calm, learn_thresholds
from anabranch.stream.clusters.touching import SECOND_LOOK, find_parts, would_merge
from anabranch.stream.graph.ball_index import PADDING, BallIndex, ball_blocks, mark_records, new_index
from anabranch.stream.graph.scratch import MEMBERS, SHOWN, SUBSPACE, UNITED, SearchScratch, room_for
from anabranch.stream.ids import assignment
from anabranch.stream.ids.assignment import (
    MOST_SLOTS,
    Clusters,
    Ties,
    assign_ids,
    birth_sizes,
    count_sighting,
)
from anabranch.stream.ids.memory import find_centre, land, list_members, nearest_of, remember
from anabranch.stream.points import Doubles, Integers, Labels, Singles

SPACE = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("id", "age", "correlated", "window", "window_clusters", "window_outliers")
        ),
        *assignment.FIELDS,
        ("threshold", np.float64),
        *touching.FIELDS,
        *threshold.FIELDS,
    ],
    align=True,
)
SETTINGS = np.dtype(
    [("threshold", np.float64), ("threshold_scale", np.float64)]
    + [(name, np.int64) for name in ("seed", "counters", "group", "start", "records", "context")]
)
TIES = Ties()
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
    subspace_points: Singles  # they differ where a gap is filled from its own subspace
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
def describe(
    kept: Kept,
    values: Doubles,
    balls: BallIndex,
    scratch: SearchScratch,
    ids: Integers,
    slots: Integers,
    context: int,
    broken: bool,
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
            sightings = clusters[slot].sightings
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
def points_in(kept: Kept, pane: Pane, scratch: SearchScratch) -> Singles:
    """The pane's points in one space."""
    columns, points = kept[3], pane.points
    if kept[0][0].id:
        points = room_for(scratch.copies[SUBSPACE], len(points), len(columns))
        for block in range(len(points)):
            for index in range(len(columns)):
                store(points, (block, index, 0), load(pane.subspace_points, (block, columns[index], 0)))
    return points


@stage
def name_components(
    kept: Kept,
    settings: Any,
    balls: BallIndex,
    scratch: SearchScratch,
    landings: Labels,
    sizes: Integers,
    needed: Integers,
    ties: Ties,
    notes: Doubles,
    labels: Labels,
) -> tuple[Integers, Integers, Labels]:
    """Each component's id and slot, and each ball's mark. Marks the records in `scratch` too."""
    space, homes = kept[0][0], balls.homes[: ball_blocks(balls) * WIDTH]
    space.notes = 0
    ids, slots = assign_ids(space, kept[1], landings, sizes, needed, homes[0], settings.group, ties, notes)
    united_homes, united = _unite(homes, ids, slots, space.slots), scratch.labels[UNITED, : len(labels)]
    mark_records(balls, united_homes, united)
    for start in range(0, len(labels), WIDTH):
        shown = load(united, start) if start >= settings.context else spread(np.float32(PADDING))
        store(scratch.labels, (SHOWN, start), shown)
        store(labels, start, spread(np.float32(-1)))
    return ids, slots, united_homes


@stage
def cluster_space(
    kept: Kept,
    settings: Any,
    pane: Pane,
    scratch: SearchScratch,
    labels: Labels,
    scores: Singles,
    known: Labels,
    output: Output,
) -> Found:
    """Fills the start of `output`, or ends its table at -1 where `clusters` may be too short."""
    state, clusters, memory, columns = kept
    space, records, context = state[0], settings.records, settings.context
    points, width = points_in(kept, pane, scratch), len(columns)
    seed = (settings.seed << 31) + (settings.group * 4099 + space.id) * 1009 + settings.start

    used = width if space.id else width - settings.counters
    reach = tight = settings.threshold
    if reach == 0:
        reach, tight = learn_thresholds(space, points, records, used, settings.threshold_scale, seed)
    closely = space.measured_at == space.age
    thin_edges = settings.threshold == 0 and (space.id > 0 or used < 4)
    balls, united = new_index(points, scratch), scratch.labels[UNITED, : len(labels)]
    second_look, parts = False, space.parts
    while True:
        sizes = find_parts(space, balls, scratch, records, reach, tight, closely)
        landings = land(memory, space.slots, pane.scale, columns, balls)
        if (
            second_look
            or settings.threshold
            or not would_merge(clusters, landings, len(sizes), settings.group)
        ):
            break
        second_look, closely, tight = True, True, tight * SECOND_LOOK
    needed, candidates = birth_sizes(records, balls.homes[: balls.number[0]], len(sizes), thin_edges), 0
    for component in range(len(sizes)):
        candidates += sizes[component] >= needed[component]
    if len(clusters) < min(space.slots + candidates, MOST_SLOTS):
        space.parts = parts
        return -1, 0, 0, 0, 0.0
    ids, slots, marks = name_components(
        kept, settings, balls, scratch, landings, sizes, needed, TIES, output.notes, labels
    )

    known, blames = known if space.id else balls.owners, np.zeros((2, width, 3))
    outliers = score_outliers(balls, marks, united, context, known, reach, scores, blames)
    if space.notes or outliers > CALM_OUTLIERS * records:
        end_calm(space)
    breakers, shown = output.breakers[:0], scratch.labels[SHOWN, : len(labels)]
    if space.correlated:
        misses, culprits = measure_breaks(points, records, columns, pane.correlation, pane.moments, scratch)
        flagged = flag_breakers(
            misses, culprits, records, balls, sizes, shown, known, scores, blames, output.breakers
        )
        breakers, outliers = output.breakers[:flagged], outliers + flagged
    note_blames(space, blames, output.notes)

    broken = len(breakers) > 0
    listed = describe(
        kept, pane.values, balls, scratch, ids, slots, context, broken, seed, labels, output.tables
    )
    for index in range(len(breakers)):
        labels[breakers[index]] = -1
        breakers[index] -= context
    space.age += 1
    space.last_id = labels[records - 1]
    space.window_outliers += outliers
    space.threshold = reach
    return listed, len(breakers), space.notes, outliers, reach
