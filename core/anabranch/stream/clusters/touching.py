"""Clusters that only touch are parted where nothing but long links joins them.

Records are linked at a tighter distance than the threshold. That also cuts off each cluster's thin edge, so
a small piece rejoins a much larger one within the threshold. It links nothing else, and so is no bridge.
"""

from typing import Any

import numpy as np

from anabranch.compiling import stage, step
from anabranch.simd import WIDTH
from anabranch.stream.graph.ball_index import BallIndex, ball_blocks, nearest_member
from anabranch.stream.graph.components import find_components
from anabranch.stream.graph.scratch import SearchScratch
from anabranch.stream.ids.assignment import BIRTH_SIZE, Clusters
from anabranch.stream.ids.memory import MEDOID
from anabranch.stream.points import Integers, Labels, take

SIZE_RATIO = 3
SECOND_LOOK = 0.8
"""A chance link must not merge two lasting clusters, so records are then linked again, this much tighter."""
LARGE_SHARE, LATELY = 0.1, 8
SMALL_PANE = 2_048
FIELDS = [("parts", np.int64)]


@step
def would_merge(clusters: Clusters, landings: Labels, components: int, group: int) -> bool:
    """Whether the medoids of two large clusters, both seen lately, land in one component."""
    taken = np.zeros(components, np.int64)
    for slot in range(len(landings)):
        cluster, home = clusters[slot], landings[slot, MEDOID]
        if home >= 0 and cluster.share >= LARGE_SHARE and group - cluster.last_seen <= LATELY:
            if taken[home]:
                return True
            taken[home] = 1
    return False


@step
def _rejoin(balls: BallIndex, sizes: Integers, threshold: float) -> Integers:
    """Renumbers `homes`, and returns the sizes of the components that are left."""
    homes, masses = balls.homes, np.zeros(ball_blocks(balls) * WIDTH, np.int32)
    for ball in range(balls.number[0]):
        masses[ball] = sizes[homes[ball]]
    hosts, squares = np.empty(len(sizes), np.int64), np.empty(len(sizes))
    largest = 0
    for component in range(len(sizes)):
        hosts[component], squares[component] = component, threshold * threshold
        largest = max(largest, sizes[component])
    for ball in range(balls.number[0]):
        if SIZE_RATIO * masses[ball] <= largest:
            take(balls.centres, ball, balls.query)
            other, square = nearest_member(balls, masses, np.float32(SIZE_RATIO * masses[ball]), threshold)
            if square <= squares[homes[ball]]:
                hosts[homes[ball]], squares[homes[ball]] = homes[balls.owners[other]], square
    numbers, left = np.empty(len(sizes), np.int64), 0
    for component in range(len(sizes)):
        numbers[component] = left
        left += hosts[component] == component
    joined = np.zeros(left, np.int64)
    for component in range(len(sizes)):
        while hosts[hosts[component]] != hosts[component]:
            hosts[component] = hosts[hosts[component]]
        joined[numbers[hosts[component]]] += sizes[component]
    for ball in range(balls.number[0]):
        homes[ball] = numbers[hosts[homes[ball]]]
    return joined


@stage
def find_parts(
    space: Any,
    balls: BallIndex,
    scratch: SearchScratch,
    records: int,
    threshold: float,
    tight: float,
    closely: bool,
) -> Integers:
    """What `find_components` returns, at the distance that the index has.

    The tighter distance costs several times more. It is used when asked for `closely`, and where there are
    several clusters. A large pane is spared it while the threshold finds as many as there were last time.
    """
    small = records <= SMALL_PANE
    distance = tight if small and (closely or space.parts > 1) else threshold
    while True:
        sizes = find_components(balls, scratch, records, distance)
        if distance < threshold and len(sizes) > 1:
            sizes = _rejoin(balls, sizes, threshold)
        clusters = 0
        for size in sizes:
            clusters += size >= BIRTH_SIZE
        if distance == tight or not (closely or (clusters > 1 and small) or clusters != space.parts):
            break
        distance = tight
    space.parts = clusters
    return sizes
