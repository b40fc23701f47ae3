"""The index through which records are searched: balls that hold every record between them.

The first record that no ball holds leads the next one, which takes all that are left within the distance.
"""

import math
from typing import NamedTuple

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import ALL, WIDTH, fill, load, spread, store, where
from anabranch.stream.graph import scratch as rows
from anabranch.stream.graph.scratch import SearchScratch, room_for
from anabranch.stream.graph.sweeping import Sweep, closest, enter, keep_within, nearest_of, start_with
from anabranch.stream.points import ENDLESS, Doubles, Integers, Labels, Singles, lowest, widen

UNINDEXED, PADDING = -1, -2
SLACK = 1.001
"""Bounds that spare work are widened by this, so that rounding never hides a link."""
REMOTE = 8
"""A query this many of the index's distances from every leader is about as far from all of a cluster, so
no ball could be ruled out. It is measured to the nearest leader, which errs by under 1/7."""
EXACT_BLOCKS = 64
"""In a pane of no more blocks, every search is exact."""


class BallIndex(NamedTuple):
    """An index of `points`, with the scratch to search it. Only the arrays' starts are in use."""

    points: Singles
    number: Integers  # of balls, as its one item
    distance: Doubles  # likewise
    centres: Singles  # the leaders, as points
    radii: Singles
    homes: Labels  # each ball's component
    starts: Integers  # where each ball's entries begin
    entries: Integers
    owners: Labels  # each record's ball
    query: Singles
    near: Sweep  # of balls
    sweep: Sweep  # of records
    masks: Integers  # a zero for each block
    chosen: Integers  # entries of balls


@step
def new_index(points: Singles, scratch: SearchScratch) -> BallIndex:
    singles, labels, integers = scratch.singles, scratch.labels, scratch.integers
    return BallIndex(
        points,
        integers[rows.NUMBER],
        scratch.doubles,
        room_for(scratch.copies[rows.CENTRES], len(points), points.shape[1]),
        singles[rows.RADII],
        labels[rows.HOMES],
        integers[rows.STARTS],
        integers[rows.ENTRIES],
        labels[rows.OWNERS, : len(points) * WIDTH],
        singles[rows.QUERY, : points.shape[1]],
        Sweep(integers[rows.NEAR], singles[rows.NEAR_SQUARES]),
        Sweep(integers[rows.SWEEP], singles[rows.SWEEP_SQUARES]),
        integers[rows.MASKS],
        integers[rows.CHOSEN],
    )


@leaf
def ball_blocks(balls: BallIndex) -> int:
    return (balls.number[0] + WIDTH - 1) // WIDTH


@routine
def mark_records(balls: BallIndex, values: Labels, marks: Labels) -> None:
    """Gives each record its ball's item of `values`."""
    for start in range(0, len(marks), WIDTH):
        store(
            marks, start, where(load(balls.owners, start) == PADDING, PADDING, spread(np.float32(values[0])))
        )
    for ball in range(balls.number[0]):
        if values[ball] != values[0]:
            for entry in balls.entries[balls.starts[ball] : balls.starts[ball + 1]]:
                fill(marks, (entry >> WIDTH) * WIDTH, entry, values[ball])


@leaf
def keep_in_reach(balls: BallIndex, distance: float, number: int) -> int:
    """Narrows the sweep of balls to those that may hold a record within the distance of the query."""
    near, kept, limit = balls.near, 0, np.float32(((distance + balls.distance[0]) * SLACK) ** 2)
    for index in range(keep_within(balls.centres, balls.query, limit, near, number)):
        entry, squares = near.entries[index], load(near.squares, index * WIDTH)
        reach = (load(balls.radii, (entry >> WIDTH) * WIDTH) + distance) * SLACK
        store(near.squares, kept * WIDTH, squares)
        kept = enter(near.entries, kept, entry >> WIDTH, (squares <= reach * reach) & entry)
    return kept


@leaf
def enter_balls(balls: BallIndex, chosen: int) -> int:
    """Starts the sweep of records with those of the balls in the first `chosen` entries of `near`."""
    entries, masks, number = balls.sweep.entries, balls.masks, 0
    for choice in balls.near.entries[:chosen]:
        while choice & ALL:
            ball = lowest(choice)
            for entry in balls.entries[balls.starts[ball] : balls.starts[ball + 1]]:
                block = np.uint64(entry >> WIDTH)
                entries[np.uint64(number)] = block
                number += masks[block] == 0
                masks[block] |= entry
            choice &= choice - 1
    for index in range(number):
        block = np.uint64(entries[index])
        entries[index], masks[block] = masks[block], 0
    return number


@routine
def choose_balls(balls: BallIndex, marks: Labels, low: float) -> int:
    """Enters in `chosen` the balls whose mark is at least `low`. Returns the number of entries."""
    number = widen(0)
    for block in range(ball_blocks(balls)):
        number = enter(balls.chosen, number, block, load(marks, block * WIDTH) >= low)
    return number


@routine
def nearest_member(balls: BallIndex, entries: int, bound: float) -> tuple[int, float]:
    """The record of the chosen balls that is nearest to the query, within `bound`, and its squared distance;
    or (-1, infinity)."""
    chosen = balls.chosen[:entries]
    if bound == ENDLESS:
        ball, square = nearest_of(balls.centres, chosen, balls.query, balls.near)
        if ball < 0:
            return ball, square
        bound = math.sqrt(square) * SLACK
        if len(balls.points) > EXACT_BLOCKS and bound > REMOTE * balls.distance[0]:
            return lowest(balls.entries[balls.starts[ball]]), square
    number = enter_balls(balls, keep_in_reach(balls, bound, start_with(chosen, balls.near)))
    return closest(
        balls.sweep, keep_within(balls.points, balls.query, np.float32(bound * bound), balls.sweep, number)
    )
