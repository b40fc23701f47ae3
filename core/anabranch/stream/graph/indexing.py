"""Building the index. While that is cheap, each leader sweeps all the records, which shows its links too."""

import math

import numpy as np

from anabranch.compiling import leaf, routine, stage
from anabranch.simd import ALL, WIDTH, count, fill, first, greatest, larger, load, spread, store, where
from anabranch.stream.graph.ball_index import PADDING, UNINDEXED, BallIndex, ball_blocks
from anabranch.stream.graph.scratch import LEFT, MARKS, ORIGINS, POOL, SearchScratch, room_for
from anabranch.stream.graph.sweeping import enter, keep_within
from anabranch.stream.points import ZERO, Integers, Labels, Singles, lowest, present, put, take, widen

LINKING_COST = 300
"""Finding a leader's links afterwards costs about as much as sweeping this many blocks in one variable."""


@leaf
def rename(marks: Labels, old: int, new: int) -> None:
    for start in range(0, len(marks), WIDTH):
        fill(marks, start, load(marks, start) == old, new)


@leaf
def _open_ball(balls: BallIndex, points: Singles, leader: int) -> int:
    ball = balls.number[0]
    balls.number[0] += 1
    take(points, leader, balls.query)
    put(points, leader, balls.centres, ball)
    return ball


@routine
def _index_and_link(balls: BallIndex, records: int, marks: Labels) -> int:
    """Makes balls until it pays to pack the records that are left, and returns how many those are."""
    points, sweep, limit = balls.points, balls.sweep, np.float32(balls.distance[0] ** 2)
    left, start, listed, wasted = records, 0, 0, 0
    while left and wasted <= left * points.shape[1]:
        while count(load(marks, start) == UNINDEXED) == 0:
            start += WIDTH
        mark = ball = _open_ball(balls, points, start + first(load(marks, start) == UNINDEXED))
        for block in range(len(points)):
            sweep.entries[block] = block << WIDTH | ALL
        reach = spread(ZERO)
        for index in range(keep_within(points, balls.query, limit, sweep, len(points))):
            entry = sweep.entries[index]
            at = (entry >> WIDTH) * WIDTH
            lanes = load(marks, at)
            fresh = entry & (lanes == UNINDEXED)
            fill(marks, at, fresh, mark)
            fill(balls.owners, at, fresh, ball)
            listed = enter(balls.entries, listed, entry >> WIDTH, fresh)
            left -= count(fresh)
            reach = where(fresh, larger(reach, load(sweep.squares, index * WIDTH)), reach)
            others = entry & (lanes >= ZERO) & (lanes != mark)
            while others:
                other = widen(marks[at + first(others)])
                if mark == ball:
                    for own in balls.entries[balls.starts[ball] : listed]:
                        fill(marks, (own >> WIDTH) * WIDTH, own, other)
                else:
                    rename(marks, max(mark, other), min(mark, other))
                mark = min(mark, other)
                others &= load(marks, at) != mark
        balls.radii[ball], balls.starts[ball + 1] = math.sqrt(greatest(reach)), listed
        wasted += (len(points) - left // WIDTH) * (points.shape[1] + 2) - LINKING_COST
    for ball in range(balls.number[0]):
        balls.homes[ball] = marks[lowest(balls.entries[balls.starts[ball]])]
    return left


@leaf
def _pack(source: Singles, left: Integers, origins: Integers, pool: Singles) -> None:
    """Moves the records that are `left` to the start of the pool, which may be the source itself."""
    size = 0
    for block in range(len(source)):
        entry = block << WIDTH | left[block]
        while entry & ALL:
            put(source, lowest(entry), pool, size)
            origins[size] = origins[lowest(entry)]
            size += 1
            entry &= entry - 1


@leaf
def _add_member(balls: BallIndex, ball: int, record: int) -> None:
    end, lane = balls.starts[ball + 1], 1 << (record & 31)
    balls.owners[record] = ball
    if end > balls.starts[ball] and balls.entries[end - 1] >> WIDTH == record >> 5:
        balls.entries[end - 1] |= lane
    else:
        balls.starts[ball + 1] = enter(balls.entries, end, record >> 5, lane)


@routine
def _index_the_rest(balls: BallIndex, size: int, left: Integers, origins: Integers, pool: Singles) -> None:
    source, sweep, limit = balls.points, balls.sweep, np.float32(balls.distance[0] ** 2)
    while size:
        _pack(source, left, origins, pool)
        source, wasted = pool[: (size + WIDTH - 1) // WIDTH], 0
        for block in range(len(source)):
            left[block] = present(size, block)
        # Packing costs about as much as sweeping one block for each record.
        while size and wasted <= size:
            number = widen(0)
            for block in range(len(source)):
                number = enter(sweep.entries, number, block, left[block])
            wasted += number - (size + WIDTH - 1) // WIDTH
            ball = _open_ball(balls, pool, lowest(sweep.entries[0]))
            balls.homes[ball], balls.starts[ball + 1] = ball, balls.starts[ball]
            reach = spread(ZERO)
            for index in range(keep_within(pool, balls.query, limit, sweep, number)):
                entry = sweep.entries[index]
                left[entry >> WIDTH] &= ~entry
                size -= count(entry & ALL)
                reach = where(entry, larger(reach, load(sweep.squares, index * WIDTH)), reach)
                while entry & ALL:
                    _add_member(balls, ball, origins[lowest(entry)])
                    entry &= entry - 1
            balls.radii[ball] = math.sqrt(greatest(reach))


@stage
def build_index(balls: BallIndex, scratch: SearchScratch, records: int, distance: float) -> int:
    """Returns the first ball whose leader's links are not yet in `homes`."""
    marks = scratch.labels[MARKS, : len(balls.owners)]
    for block in range(len(balls.points)):
        lanes = where(present(records, block), UNINDEXED, spread(np.float32(PADDING)))
        store(marks, block * WIDTH, lanes)
        store(balls.owners, block * WIDTH, lanes)
    balls.number[0], balls.distance[0], balls.starts[0] = 0, distance, 0
    size = _index_and_link(balls, records, marks)
    linked = balls.number[0]
    if size:
        left, origins = scratch.integers[LEFT, : len(balls.points)], scratch.integers[ORIGINS]
        for block in range(len(left)):
            left[block] = load(marks, block * WIDTH) == UNINDEXED
        for record in range(records):
            origins[record] = record
        pool = room_for(scratch.copies[POOL], len(left), balls.points.shape[1])
        _index_the_rest(balls, size, left, origins, pool)
    for ball in range(balls.number[0], ball_blocks(balls) * WIDTH):
        balls.homes[ball], balls.radii[ball] = PADDING, 0
    return linked
