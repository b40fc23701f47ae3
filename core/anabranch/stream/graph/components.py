"""The exact components of the graph that links records within the threshold, with no distance matrix.

Each ball of the index is connected, and most are joined to others by a link that ends in a leader. Only
balls that then still come near another component are searched for links between their other records.
"""

import math

import numpy as np

from anabranch.compiling import leaf, routine, stage
from anabranch.simd import (
    ALL,
    WIDTH,
    count,
    first,
    greatest,
    larger,
    least,
    load,
    smaller,
    spread,
    store,
    where,
)
from anabranch.stream.graph.ball_index import (
    SLACK,
    BallIndex,
    ball_blocks,
    choose_balls,
    enter_balls,
    keep_in_reach,
)
from anabranch.stream.graph.indexing import build_index
from anabranch.stream.graph.scratch import TARGET_SQUARES, TARGETS, SearchScratch
from anabranch.stream.graph.sweeping import Sweep, enter, keep_within, start_with
from anabranch.stream.points import (
    ENDLESS,
    Integers,
    lowest,
    present,
    rename,
    squared_distances,
    take,
    widen,
)

LEAST_RADIUS = np.finfo(np.float32).smallest_normal
FIRST_BLOCKS = 8
"""The blocks first searched for a leader's links. Each further search takes twice as many."""


@leaf
def _merge(balls: BallIndex, ball: int, other: int) -> None:
    one, two = widen(balls.homes[ball]), widen(balls.homes[other])
    if one != two:
        rename(balls.homes[: ball_blocks(balls) * WIDTH], max(one, two), min(one, two))


@leaf
def _keep_foreign(balls: BallIndex, ball: int, entries: Integers) -> int:
    """Starts the sweep of balls with those that come before this one, and are not known to link to it."""
    kept = widen(0)
    for entry in entries:
        block = entry >> WIDTH
        if block * WIDTH >= ball:
            break
        foreign = present(ball, block) & (load(balls.homes, block * WIDTH) != balls.homes[ball])
        kept = enter(balls.near.entries, kept, block, entry & foreign)
    return kept


@leaf
def _link_to(balls: BallIndex, ball: int, number: int) -> None:
    """Merges the ball with those that have a record within the distance of its leader, among the sweep's."""
    limit = np.float32(balls.distance[0] ** 2)
    for entry in balls.sweep.entries[: keep_within(balls.points, balls.query, limit, balls.sweep, number)]:
        while entry & ALL:
            other = widen(balls.owners[lowest(entry)])
            _merge(balls, ball, other)
            entry &= ~(load(balls.owners, (entry >> WIDTH) * WIDTH) == other)


@leaf
def _count_entries(balls: BallIndex, chosen: int) -> int:
    total = 0
    for choice in balls.near.entries[:chosen]:
        while choice & ALL:
            total += balls.starts[lowest(choice) + 1] - balls.starts[lowest(choice)]
            choice &= choice - 1
    return total


@routine
def _link_leaders(balls: BallIndex, wide: Integers, begin: int) -> None:
    """A leader took every record in reach that was left, so its links lead to earlier balls, and not to
    their leaders."""
    blocks = len(balls.points)
    for ball in range(begin, balls.number[0]):
        take(balls.centres, ball, balls.query)
        near = keep_in_reach(balls, balls.distance[0], _keep_foreign(balls, ball, wide))
        # Where those balls are large, a few blocks of any records will most likely show the links. Records
        # that are close in time are often close in space, so the blocks go back from the leader's.
        block, done, number = balls.entries[balls.starts[ball]] >> WIDTH, 0, FIRST_BLOCKS
        while near and done < blocks:
            if _count_entries(balls, near) <= 2 * number:
                number, done = enter_balls(balls, near), blocks
            else:
                number = min(number, blocks - done)
                for index in range(number):
                    balls.sweep.entries[index] = block << WIDTH | ALL
                    block = block - 1 if block else blocks - 1
                done += number
            _link_to(balls, ball, number)
            near, number = _keep_foreign(balls, ball, balls.near.entries[:near]), 2 * number


@leaf
def _facing(balls: BallIndex, ball: int, other: int, sweep: Sweep) -> int:
    """Sweeps for the ball's records that may be linked to the other ball, whose leader becomes the query."""
    take(balls.centres, other, balls.query)
    limit = np.float32(((balls.distance[0] + balls.radii[other]) * SLACK) ** 2)
    number = start_with(balls.entries[balls.starts[ball] : balls.starts[ball + 1]], sweep)
    return keep_within(balls.points, balls.query, limit, sweep, number)


@routine
def _meet(balls: BallIndex, ball: int, other: int, targets: Sweep) -> bool:
    """Whether any record of one ball is linked to any of the other."""
    points, query, suspects, threshold = balls.points, balls.query, balls.sweep, balls.distance[0]
    number = _facing(balls, ball, other, suspects)
    blocks = _facing(balls, other, ball, targets) if number else 0
    take(balls.centres, other, query)
    for index in range(blocks):
        store(
            targets.squares, index * WIDTH, squared_distances(points, targets.entries[index] >> WIDTH, query)
        )
    for index in range(number if blocks else 0):
        while suspects.entries[index] & ALL:
            span = math.sqrt(suspects.squares[index * WIDTH + first(suspects.entries[index])])
            take(points, lowest(suspects.entries[index]), query)
            suspects.entries[index] &= suspects.entries[index] - 1
            nearest, foremost = spread(ENDLESS), spread(-ENDLESS)
            for target in range(blocks):
                entry = targets.entries[target]
                squares = squared_distances(points, entry >> WIDTH, query)
                if (squares <= np.float32(threshold**2)) & entry:
                    return True
                nearest = where(entry, smaller(nearest, squares), nearest)
                foremost = where(
                    entry, larger(foremost, load(targets.squares, target * WIDTH) - squares), foremost
                )
            # The difference of the two squares measures along the line from the other leader to the suspect.
            # Records too far along it, or too near the suspect, cannot reach the targets either.
            beyond = greatest(foremost) + 2 * span * threshold * SLACK
            clear = max(math.sqrt(least(nearest)) - threshold * SLACK, 0.0) ** 2
            for later in range(index, number):
                if suspects.entries[later] & ALL:
                    squares = squared_distances(points, suspects.entries[later] >> WIDTH, query)
                    along = load(suspects.squares, later * WIDTH) - squares
                    suspects.entries[later] &= ~ALL | (along <= beyond) & (squares > clear)
    return False


@routine
def _link_members(balls: BallIndex, wide: Integers, targets: Sweep) -> None:
    for ball in range(balls.number[0]):
        number = _keep_foreign(balls, ball, wide) if balls.radii[ball] > 0 else 0
        if not number:
            continue
        take(balls.centres, ball, balls.query)
        number = keep_in_reach(balls, balls.distance[0] + balls.radii[ball], number)
        for entry in balls.near.entries[:number]:
            while entry & ALL:
                other = lowest(entry)
                entry &= entry - 1
                if balls.homes[other] != balls.homes[ball] and _meet(balls, ball, other, targets):
                    _merge(balls, ball, other)


@stage
def find_components(balls: BallIndex, scratch: SearchScratch, records: int, threshold: float) -> Integers:
    """Builds the index, with `homes` numbered by first record. Returns the components' sizes."""
    linked = build_index(balls, scratch, records, threshold)
    wide = balls.chosen[: choose_balls(balls, balls.radii, LEAST_RADIUS)]
    _link_leaders(balls, wide, linked)
    _link_members(balls, wide, Sweep(scratch.integers[TARGETS], scratch.singles[TARGET_SQUARES]))
    homes, sizes, components = balls.homes, np.zeros(balls.number[0], np.int64), 0
    for ball in range(len(sizes)):
        homes[ball] = components if homes[ball] == ball else homes[homes[ball]]
        components += homes[ball] == components
        size = 0
        for index in range(balls.starts[ball], balls.starts[ball + 1]):
            size += count(balls.entries[index] & ALL)
        sizes[homes[ball]] += size
    return sizes[:components]
