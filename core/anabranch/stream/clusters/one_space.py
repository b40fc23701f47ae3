"""One group in one space, from threshold to outliers."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import stage, step
from anabranch.simd import WIDTH, fill, load, spread, store
from anabranch.stream.clusters import threshold
from anabranch.stream.clusters.births import birth_sizes
from anabranch.stream.clusters.breakers import flag_breakers, measure_breaks
from anabranch.stream.clusters.outliers import note_blames, score_outliers
from anabranch.stream.clusters.sharing import share
from anabranch.stream.clusters.threshold import CALM_OUTLIERS, end_calm, learn_threshold
from anabranch.stream.graph.ball_index import (
    EXACT_BLOCKS,
    PADDING,
    BallIndex,
    ball_blocks,
    mark_records,
    new_index,
)
from anabranch.stream.graph.components import find_components
from anabranch.stream.graph.scratch import MEMBERS, PARTS, SHOWN, SUBSPACE, UNITED, SearchScratch, room_for
from anabranch.stream.graph.sweeping import nearest_of
from anabranch.stream.ids import assignment
from anabranch.stream.ids.assignment import (
    MOST_SLOTS,
    Clusters,
    ComponentParts,
    Ties,
    assign_ids,
    count_sighting,
)
from anabranch.stream.ids.memory import find_medoid, land, list_members, remember
from anabranch.stream.points import Doubles, Integers, Labels, Singles
from anabranch.stream.variables.scale import STEP

SPACE = np.dtype(
    [
        *(
            (name, np.int64)
            for name in ("id", "age", "correlated", "window", "window_clusters", "window_outliers")
        ),
        *assignment.FIELDS,
        ("threshold", np.float64),
        *threshold.FIELDS,
    ],
    align=True,
)
SETTINGS = np.dtype(
    [("threshold", np.float64), ("threshold_scale", np.float64)]
    + [(name, np.int64) for name in ("seed", "counters", "group", "start", "records", "context")]
)
TIES = Ties()
MEDOID_VALUES, FEWEST_MEDOID_BLOCKS = 64 * EXACT_BLOCKS, 16
"""In a space of over 64 variables, fewer blocks are searched for an exact medoid."""
Kept = tuple[NDArray[np.void], Clusters, Doubles, Integers, Doubles, Labels]
"""A space's state, clusters, memory, columns, landmarks and their peaks."""
Found = tuple[int, int, int, int, float]
"""Where a space's rows end in each array of `Output`; the number of its outliers; and its threshold."""


class Output(NamedTuple):
    """Arrays that the spaces add rows to, one after another. Arrays of their own would be slow to return."""

    tables: Labels
    breakers: Labels
    notes: Doubles


class Pane(NamedTuple):
    """The records at hand, raw and scaled."""

    values: Doubles
    scale: Doubles
    points: Singles
    subspace_points: Singles  # they differ where a gap is filled from its own subspace


@step
def _unite(parts: ComponentParts, ids: Integers, slots: Integers, known_slots: int) -> Integers:
    """Marks each part with the first part of its cluster, or -1 for outliers. A part with no id of its own
    goes with the largest in its component that has one.

    Ids come last of all, since they outgrow the integers that float32 lanes hold exactly.
    """
    marks, firsts, leads = np.empty(len(ids), np.int64), np.zeros(known_slots, np.int64), parts.wholes.copy()
    for part in range(len(ids) - 1, -1, -1):
        if slots[part] >= 0:
            firsts[slots[part]] = part
        lead = leads[parts.wholes[part]]
        if ids[part] >= 0 and (ids[lead] < 0 or parts.sizes[part] > parts.sizes[lead]):
            leads[parts.wholes[part]] = part
    for part in range(len(ids)):
        own = part if ids[part] >= 0 else leads[parts.wholes[part]]
        marks[part] = -1 if ids[own] < 0 else firsts[slots[own]] if slots[own] >= 0 else own
    return marks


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
    exact_blocks: int,
    seed: int,
    labels: Labels,
    table: Labels,
) -> int:
    """Labels each cluster's records, remembers some, and adds its row to the table. Says how many rows."""
    state, clusters, memory, columns = kept[:4]
    united, shown = scratch.labels[UNITED, : len(labels)], scratch.labels[SHOWN, : len(labels)]
    points, entries, listed = balls.points, scratch.integers[MEMBERS], 0
    for component in range(len(ids)):
        number, size = list_members(united, component, entries) if ids[component] >= 0 else (0, 0)
        if size == 0:
            continue
        members = entries[:number]
        for entry in members:
            fill(labels, (entry >> WIDTH) * WIDTH, entry, ids[component])
        medoid, slot = find_medoid(balls, members, exact_blocks), slots[component]
        if slot >= 0:
            sightings = clusters[slot].sightings
            remember(memory, slot, values, columns, members, size, medoid, sightings, seed + component)
        if context or broken:
            number, size = list_members(shown, component, entries)
        if shown[medoid] != component:
            medoid = nearest_of(points, entries[:number], balls.query, balls.sweep)[0]
        if size:
            table[listed, 0], table[listed, 1], table[listed, 2] = ids[component], size, medoid - context
            listed += 1
        if slot >= 0:
            count_sighting(state[0], clusters[slot], size)
    return listed


@stage
def points_in(kept: Kept, pane: Pane, scratch: SearchScratch) -> Singles:
    """The pane's points in one space."""
    columns, points = kept[3], pane.points
    in_place = len(columns) == points.shape[1]
    for index in range(len(columns) if in_place else 0):
        in_place &= columns[index] == index
    if in_place:
        points = pane.subspace_points if kept[0][0].id else points
    else:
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
    parts: ComponentParts,
    ties: Ties,
    notes: Doubles,
    labels: Labels,
) -> tuple[Integers, Integers, Labels]:
    """Each component's id and slot, and each ball's mark. Marks the records in `scratch` too."""
    space, homes = kept[0][0], balls.homes[: ball_blocks(balls) * WIDTH]
    space.notes = 0
    cut, united = scratch.labels[PARTS, : len(labels)], scratch.labels[UNITED, : len(labels)]
    opening = cut[0] if parts.wholes[-1] != len(parts.wholes) - 1 else homes[0]
    ids, slots = assign_ids(space, kept[1], landings, parts, opening, settings.group, ties, notes)
    marks, united_homes = _unite(parts, ids, slots, space.slots), homes.copy()
    for ball in range(balls.number[0]):
        united_homes[ball] = marks[homes[ball]]
    mark_records(balls, united_homes, united)
    for part in range(len(marks)):
        for start in range(0, len(labels) if parts.wholes[part] != part else 0, WIDTH):
            fill(united, start, load(cut, start) == part, marks[part])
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
    state, clusters, memory, columns, landmarks, peaks = kept
    space, records, context = state[0], settings.records, settings.context
    points, width = points_in(kept, pane, scratch), len(columns)
    seed = (settings.seed << 31) + (settings.group * 4099 + space.id) * 1009 + settings.start

    used = width if space.id else width - settings.counters
    reach = settings.threshold
    if reach == 0:
        rounding = 0.0
        for column in columns:
            rounding = max(rounding, pane.scale[column, STEP])
        reach = settings.threshold_scale * learn_threshold(space, points, records, used, rounding, seed)
    thin_edges = settings.threshold == 0 and (space.id > 0 or used < 4)
    balls, united = new_index(points, scratch), scratch.labels[UNITED, : len(labels)]
    sizes = find_components(balls, scratch, records, reach)
    landings, cut = (
        land(memory, space.slots, pane.scale, columns, balls),
        scratch.labels[PARTS, : len(labels)],
    )
    parts, candidates = birth_sizes(records, balls, sizes, thin_edges), 0
    parts = share(landmarks, peaks, memory, pane.scale, columns, balls, parts, landings, cut)
    for part in range(len(parts.sizes)):
        candidates += parts.sizes[part] >= parts.needed[part]
    if len(clusters) < min(space.slots + candidates, MOST_SLOTS):
        return -1, 0, 0, 0, 0.0
    ids, slots, marks = name_components(
        kept, settings, balls, scratch, landings, parts, TIES, output.notes, labels
    )

    known, blames = known if space.id else balls.owners, np.zeros((2, width, 3))
    outliers = score_outliers(balls, marks, united, context, known, reach, scores, blames)
    if space.notes or outliers > CALM_OUTLIERS * records:
        end_calm(space)
    breakers, shown = output.breakers[:0], scratch.labels[SHOWN, : len(labels)]
    if space.correlated:
        misses, culprits = measure_breaks(points, records, columns, pane.scale, scratch)
        flagged = flag_breakers(
            misses, culprits, records, balls, sizes, shown, known, scores, blames, output.breakers
        )
        breakers, outliers = output.breakers[:flagged], outliers + flagged
    note_blames(space, blames, output.notes)

    broken = len(breakers) > 0
    listed = describe(
        kept,
        pane.values,
        balls,
        scratch,
        ids,
        slots,
        context,
        broken,
        max(min(EXACT_BLOCKS, MEDOID_VALUES // width), FEWEST_MEDOID_BLOCKS),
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
