"""What a space remembers of each lasting cluster: 32 of its records, in raw units, and where they land now.

`memory` has the shape (slots, variables, 32). Lane 0 is the cluster's medoid and lane 1 its latest record,
which keeps the id of a cluster that wanders.
"""

import math

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import (
    ALL,
    WIDTH,
    count,
    first,
    greatest,
    larger,
    load,
    multiply_add,
    prefetch,
    spread,
    store,
    total,
    where,
)
from anabranch.stream.graph.ball_index import (
    EXACT_BLOCKS,
    SLACK,
    BallIndex,
    ball_blocks,
    choose_balls,
    nearest_member,
)
from anabranch.stream.graph.sweeping import enter, nearest_of
from anabranch.stream.points import (
    ENDLESS,
    ZERO,
    Doubles,
    Integers,
    Labels,
    Singles,
    draw,
    lowest,
    present,
    squared_distances,
    take,
)
from anabranch.stream.variables.scale import BOTTOM, TOP, scale_lanes

MEDOID, LATEST = 0, 1
RENEWED = 2
"""Sampled records replaced in each group."""
MOST_MISSES = 4
"""A record near no leader takes a search of the whole group. This many vain ones end a cluster's turn,
and fewer in a pane of over `EXACT_BLOCKS`, where each is dearer and most records land by a leader."""


@leaf
def scale_if_near(
    memory: Doubles, slot: int, scale: Doubles, columns: Integers, limit: float, start: int, out: Singles
) -> tuple[int, int]:
    """Scales a slot's records into `out`. Returns the mask of those near the group's bounding box.

    It stops when none is left, and returns that variable: the best `start` for the next slot.
    """
    squares = spread(ZERO)
    for turn in range(start, start + len(columns)):
        index = turn if turn < len(columns) else turn - len(columns)
        column = columns[index]
        lanes = scale_lanes(load(memory, (slot, index, 0)), scale, column)
        store(out, (0, index, 0), lanes)
        gap = larger(larger(lanes - scale[column, TOP], scale[column, BOTTOM] - lanes), ZERO)
        squares = multiply_add(gap, gap, squares)
        if not squares <= limit:
            return 0, index
    return squares <= limit, start


@step
def land(
    memory: Doubles,
    slots: int,
    scale: Doubles,
    columns: Integers,
    balls: BallIndex,
) -> Labels:
    """The component in which each remembered record lands, or -1 where no record is within the threshold.

    It is that of the nearest leader within the threshold; failing one, that of the nearest record.
    """
    homes, query, threshold = balls.homes, balls.query, balls.distance[0]
    width, limit = len(columns), np.float32(threshold * threshold)
    landings = np.empty((slots, WIDTH), np.int32)
    remembered = np.empty((1, width, WIDTH), np.float32)
    medoid, start = np.empty(width, np.float32), np.int64(0)
    every = choose_balls(balls, homes, ZERO)
    most_misses = min(MOST_MISSES, MOST_MISSES * EXACT_BLOCKS // len(balls.points) + 1)
    for slot in range(slots):
        for line in range(0, WIDTH, 8):  # Most slots are dormant, and fail at this variable.
            prefetch(memory, (slot + 4, start, line))
        landed = spread(np.float32(-1))
        possible, start = scale_if_near(memory, slot, scale, columns, limit * SLACK, start, remembered)
        unsure = 0
        if possible:
            best = spread(np.nextafter(limit, ENDLESS))
            take(remembered, first(possible), medoid)
            extent = math.sqrt(greatest(where(possible, squared_distances(remembered, 0, medoid), ZERO)))
            for block in range(ball_blocks(balls)):
                close = (
                    squared_distances(balls.centres, block, medoid) <= ((extent + 2 * threshold) * SLACK) ** 2
                )
                close &= present(balls.number[0], block)
                while close:
                    ball = block * WIDTH + first(close)
                    close &= close - 1
                    take(balls.centres, ball, query)
                    squares = squared_distances(remembered, 0, query)
                    better = squares < best
                    best, landed = where(better, squares, best), where(better, homes[ball], landed)
                    unsure |= squares <= ((threshold + balls.radii[ball]) * SLACK) ** 2
            unsure &= possible & (landed < ZERO)
        store(landings, (slot, 0), landed)
        misses = 0
        while unsure and misses < most_misses:
            lane = first(unsure)
            unsure &= unsure - 1
            take(remembered, lane, query)
            record, square = nearest_member(balls, every, threshold)
            if square <= limit:
                landings[slot, lane] = homes[balls.owners[record]]
            misses += square > limit
    return landings


@leaf
def list_members(labels: Labels, label: int, entries: Integers) -> tuple[int, int]:
    """Makes entries of the records with this label. Returns the number of entries, and of records."""
    number = size = 0
    for block in range(len(labels) // WIDTH):
        mask = load(labels, block * WIDTH) == label
        number, size = enter(entries, number, block, mask), size + count(mask)
    return number, size


@leaf
def _find_centre(points: Singles, members: Integers, centre: Singles, weights: Singles) -> None:
    """`weights` is scratch for the members' lanes."""
    size = 0
    for index, entry in enumerate(members):
        store(weights, index * WIDTH, where(entry, spread(np.float32(1)), ZERO))
        size += count(entry & ALL)
    for variable in range(points.shape[1]):
        sums = spread(ZERO)
        for index, entry in enumerate(members):
            sums = multiply_add(
                load(points, (entry >> WIDTH, variable, 0)), load(weights, index * WIDTH), sums
            )
        centre[variable] = total(sums) / size


@routine
def find_medoid(balls: BallIndex, members: Integers, most: int) -> int:
    """The member nearest to their centre, which becomes the query. Of over `most` entries, half that many
    stand for all."""
    chosen = balls.near.entries[: len(members) if len(members) <= most else most // 2]
    for index in range(len(chosen)):
        chosen[index] = members[index * len(members) // len(chosen)]
    _find_centre(balls.points, chosen, balls.query, balls.sweep.squares)
    return nearest_of(balls.points, chosen, balls.query, balls.sweep)[0]


@leaf
def _member(members: Integers, rank: int) -> int:
    index = 0
    while rank >= count(members[index] & ALL):
        rank -= count(members[index] & ALL)
        index += 1
    entry = members[index]
    for _ in range(rank):
        entry &= entry - 1
    return lowest(entry)


@leaf
def remember(
    memory: Doubles,
    slot: int,
    values: Doubles,
    columns: Integers,
    members: Integers,
    size: int,
    medoid: int,
    sightings: int,
    seed: int,
) -> None:
    """Renews a few of a cluster's remembered records from its members, or all on its first sighting."""
    for turn in range(WIDTH if sightings == 0 else 2 + RENEWED):
        lane = turn if turn < 2 else 2 + (sightings * RENEWED + turn - 2) % (WIDTH - 2)
        record = medoid
        if turn != MEDOID:
            record = _member(members, size - 1 if turn == LATEST else draw(seed, turn, size))
        for index in range(len(columns)):
            memory[slot, index, lane] = values[columns[index], record]
