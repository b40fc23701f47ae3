"""Building the index. While that is cheap, each leader sweeps all the records, which shows its links too."""

import math

import numpy as np

from anabranch.compiling import leaf, routine, stage
from anabranch.simd import ALL, WIDTH, count, fill, first, greatest, larger, load, spread, store, where
from anabranch.stream.graph.ball_index import PADDING, UNINDEXED, BallIndex, ball_blocks
from anabranch.stream.graph.leaders import Candidates, new_candidates, sweep_for_next, sweep_of
from anabranch.stream.graph.scratch import LEFT, MAIN, MARKS, ORIGINS, POOL, SearchScratch, room_for
from anabranch.stream.graph.sweeping import enter, keep_within
from anabranch.stream.points import ZERO, Integers, Labels, Singles, lowest, present, put, rename, widen

LINKING_COST = 300
"""Finding a leader's links afterwards costs about as much as sweeping this many blocks in one variable."""


@leaf
def _open_ball(balls: BallIndex, query: Singles) -> int:
    ball = balls.number[0]
    balls.number[0] += 1
    for variable in range(balls.points.shape[1]):
        balls.centres[ball >> 5, variable, ball & 31] = query[variable]
    return ball


@leaf
def _join(marks: Labels, main: Integers, one: int, other: int) -> int:
    """Unites two components under the lower mark, and returns that."""
    kept, lost = min(one, other), max(one, other)
    if kept:
        rename(marks, lost, kept)
    for block in range(0 if kept else len(main)):
        main[block] |= load(marks, block * WIDTH) == lost
    return kept


@leaf
def _join_others(
    entries: Integers, marks: Labels, left: Integers, main: Integers, ball: int, mark: int
) -> int:
    """Unites the new ball with each component of `marks` that the entries reach. Returns its mark then."""
    for entry in entries:
        block = entry >> WIDTH
        while True:
            strangers = entry & ~(left[block] | main[block]) & (load(marks, block * WIDTH) != mark)
            if not strangers:
                break
            other = widen(marks[block * WIDTH + first(strangers)])
            mark = other if mark == ball else _join(marks, main, mark, other)
    return mark


@routine
def _index_and_link(
    balls: BallIndex, candidates: Candidates, records: int, marks: Labels, left: Integers, main: Integers
) -> int:
    """Makes balls until it pays to pack the records that are `left`, and returns how many those are.

    A component's mark is its first ball. Most balls join the first component, so its records are held as
    the masks `main`, and only the others are in `marks`.
    """
    points, blocks, limit = balls.points, balls.sweep.entries, np.float32(balls.distance[0] ** 2)
    size, earliest, listed, wasted = records, 0, 0, 0
    turn = turns = swept = widen(0)
    while size and (turn < turns or wasted <= size * points.shape[1]):
        while not left[earliest]:
            earliest += 1
        leader = earliest * WIDTH + first(left[earliest])
        while turn < turns and candidates.records[turn] != leader:
            turn += 1
        if turn == turns:
            turn = swept = widen(0)
            for block in range(len(points)):
                swept = enter(blocks, swept, block, ALL if main[block] != ALL else 0)
            turns = sweep_for_next(points, left, earliest, limit, blocks[:swept], candidates)
        query, sweep, number = candidates.queries[turn], sweep_of(candidates, turn), candidates.numbers[turn]
        ball, turn = _open_ball(balls, query), turn + 1
        begin, in_main, others = listed, 0, 0
        for index in range(number):
            entry = sweep.entries[index]
            at = np.uint64(entry >> WIDTH)
            balls.near.entries[np.uint64(listed - begin)] = index
            listed = enter(balls.entries, listed, entry >> WIDTH, entry & left[at])
            in_main |= entry & main[at]
            others |= entry & ALL & ~(left[at] | main[at])
        mark = 0 if in_main else ball
        if others:
            mark = _join_others(sweep.entries[:number], marks, left, main, ball, mark)
        reach = spread(ZERO)
        for index in range(listed - begin):
            entry = balls.entries[np.uint64(begin + index)]
            at = np.uint64(entry >> WIDTH)
            left[at] &= ~entry
            size -= count(entry & ALL)
            fill(balls.owners, (entry >> WIDTH) * WIDTH, entry, ball)
            reach = larger(reach, where(entry, load(sweep.squares, balls.near.entries[index] * WIDTH), ZERO))
            if mark:
                fill(marks, (entry >> WIDTH) * WIDTH, entry, mark)
            else:
                main[at] |= entry & ALL
        balls.radii[ball], balls.starts[ball + 1] = math.sqrt(greatest(reach)), listed
        # The blocks that lie wholly in the main component can show nothing but a link to it.
        if mark and swept < len(points):
            number = widen(0)
            for block in range(len(points)):
                number = enter(sweep.entries, number, block, ALL if main[block] == ALL else 0)
            wasted += number * (points.shape[1] + 2)
            if keep_within(points, query, limit, sweep, number):
                _join(marks, main, mark, widen(0))
        wasted += (swept - size // WIDTH) * (points.shape[1] + 2) - LINKING_COST
    for ball in range(balls.number[0]):
        entry = balls.entries[balls.starts[ball]]
        balls.homes[ball] = 0 if entry & main[entry >> WIDTH] else marks[lowest(entry)]
    return size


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
def _fill_ball(balls: BallIndex, candidates: Candidates, turn: int, left: Integers, origins: Integers) -> int:
    """Makes a ball of the packed records that are `left` in a candidate's sweep, and returns their number.
    Any other record in the sweep links it to an earlier ball, which spares most searches for links."""
    ball, sweep = _open_ball(balls, candidates.queries[turn]), sweep_of(candidates, turn)
    reach, size, end, entry, linked = spread(ZERO), 0, balls.starts[ball], -1, 0
    for index in range(candidates.numbers[turn]):
        found = sweep.entries[index]
        block = np.uint64(found >> WIDTH)
        lanes = found & left[block]
        linked = found ^ lanes if (found ^ lanes) & ALL else linked
        left[block], size = left[block] ^ lanes, size + count(lanes)
        reach = larger(reach, where(lanes, load(sweep.squares, index * WIDTH), ZERO))
        while lanes:
            record = origins[np.uint64((found >> WIDTH) * WIDTH + first(lanes))]
            balls.owners[np.uint64(record)], fresh = ball, entry >> WIDTH != record >> 5
            entry, end = (record >> 5 << WIDTH if fresh else entry) | 1 << (record & 31), end + fresh
            balls.entries[np.uint64(end - 1)] = entry
            lanes &= lanes - 1
    balls.homes[ball] = balls.homes[balls.owners[origins[lowest(linked)]]] if linked else ball
    balls.radii[ball], balls.starts[ball + 1] = math.sqrt(greatest(reach)), end
    return size


@routine
def _index_the_rest(
    balls: BallIndex, candidates: Candidates, size: int, left: Integers, origins: Integers, pool: Singles
) -> None:
    source, blocks, limit = balls.points, balls.sweep.entries, np.float32(balls.distance[0] ** 2)
    while size:
        _pack(source, left, origins, pool)
        source, packed, wasted = pool[: (size + WIDTH - 1) // WIDTH], size, 0
        for block in range(len(source)):
            left[block] = present(size, block)
        # Packing costs about as much as sweeping one block for each record.
        while size and wasted <= size:
            number = widen(0)
            for block in range(len(source)):
                number = enter(blocks, number, block, present(packed, block) if left[block] else 0)
            wasted += 2 * (number - (size + WIDTH - 1) // WIDTH)
            for turn in range(
                sweep_for_next(source, left, blocks[0] >> WIDTH, limit, blocks[:number], candidates)
            ):
                leader = candidates.records[turn]
                if left[leader >> 5] >> (leader & 31) & 1:
                    size -= _fill_ball(balls, candidates, turn, left, origins)


@stage
def build_index(balls: BallIndex, scratch: SearchScratch, records: int, distance: float) -> int:
    """Returns the first ball whose leader's links are not yet in `homes`."""
    blocks = len(balls.points)
    marks, left = scratch.labels[MARKS, : blocks * WIDTH], scratch.integers[LEFT, :blocks]
    main, candidates = scratch.integers[MAIN, :blocks], new_candidates(scratch)
    for block in range(blocks):
        left[block], main[block] = present(records, block), 0
        lanes = where(left[block], UNINDEXED, spread(np.float32(PADDING)))
        store(marks, block * WIDTH, lanes)
        store(balls.owners, block * WIDTH, lanes)
    balls.number[0], balls.distance[0], balls.starts[0] = 0, distance, 0
    size = _index_and_link(balls, candidates, records, marks, left, main)
    linked = balls.number[0]
    if size:
        origins = scratch.integers[ORIGINS]
        for record in range(records):
            origins[record] = record
        pool = room_for(scratch.copies[POOL], len(left), balls.points.shape[1])
        _index_the_rest(balls, candidates, size, left, origins, pool)
    for ball in range(balls.number[0], ball_blocks(balls) * WIDTH):
        balls.homes[ball], balls.radii[ball] = PADDING, 0
    return linked
