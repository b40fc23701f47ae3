"""The paper's own tie between groups: a cluster continues the one whose medoid is nearest to its medoid."""

import numpy as np

from anabranch.compiling import step
from anabranch.simd import WIDTH, least, spread, store
from anabranch.stream.rules.cover import Cover, mark_records
from anabranch.stream.rules.memory import find_centre, list_members, nearest_of, scale_if_near
from anabranch.stream.rules.points import (
    ENDLESS,
    Doubles,
    Integers,
    Labels,
    squared_distances,
    take,
)


@step
def tie_by_medoids(
    memory: Doubles,
    slots: int,
    scale: Doubles,
    columns: Integers,
    balls: Cover,
    marks: Labels,
    sizes: Integers,
) -> Labels:
    """What `memory.land` returns, with one vote for each tie. Every lane of `memory` holds the medoid."""
    width, points, query = len(columns), balls.points, balls.query
    mark_records(balls, balls.homes, marks)
    landings, ties = np.empty((slots, WIDTH), np.int32), np.zeros(slots, np.int64)
    remembered, entries = np.empty((slots, width, WIDTH), np.float32), np.empty(len(points), np.int64)
    for slot in range(slots):
        store(landings, (slot, 0), spread(np.float32(-1)))
        scale_if_near(
            memory, slot, scale, columns, np.float64(ENDLESS), np.int64(0), remembered[slot : slot + 1]
        )
    for component in range(len(sizes)):
        if sizes[component] < 2:
            continue
        number, size = list_members(marks, component, entries)
        find_centre(points, entries[:number], size, query)
        take(points, nearest_of(points, entries[:number], query, balls.sweep), query)
        best, best_square = -1, balls.distance[0] ** 2
        for slot in range(slots):
            square = least(squared_distances(remembered, slot, query))
            if square <= best_square and ties[slot] < WIDTH:
                best, best_square = slot, square
        if best >= 0:
            landings[best, ties[best]] = component
            ties[best] += 1
    return landings
