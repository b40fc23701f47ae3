"""The next leaders' sweeps. The first four records that no ball holds are swept for together, since each is
likely to lead a ball in its turn."""

from typing import NamedTuple

from anabranch.compiling import leaf, routine, step
from anabranch.simd import ALL, WIDTH
from anabranch.stream.graph.scratch import (
    CANDIDATES,
    FOUND,
    FOUR_QUERIES,
    FOUR_SQUARES,
    FOUR_SWEEPS,
    SearchScratch,
)
from anabranch.stream.graph.sweeping import Sweep, keep_within, keep_within_four, start_with
from anabranch.stream.points import ZERO, Integers, Singles, lowest, take


class Candidates(NamedTuple):
    """Four records, or -1; their points; and their sweeps, with how many entries each kept."""

    records: Integers
    queries: Singles
    sweeps: Sweep
    numbers: Integers


@step
def new_candidates(scratch: SearchScratch) -> Candidates:
    integers, singles = scratch.integers, scratch.singles
    sweeps = Sweep(integers[FOUR_SWEEPS : FOUR_SWEEPS + 4], singles[FOUR_SQUARES : FOUR_SQUARES + 4])
    return Candidates(integers[CANDIDATES], singles[FOUR_QUERIES : FOUR_QUERIES + 4], sweeps, integers[FOUND])


@leaf
def sweep_of(candidates: Candidates, turn: int) -> Sweep:
    return Sweep(candidates.sweeps.entries[turn], candidates.sweeps.squares[turn])


@routine
def sweep_for_next(
    points: Singles, left: Integers, earliest: int, limit: float, blocks: Integers, candidates: Candidates
) -> int:
    """Sweeps `blocks` for the first records that are `left`, from the block `earliest` on. Returns for how
    many. Records that are close in time are often close in space, and then one sweep does."""
    queries, number = candidates.queries, 0
    for block in range(earliest, len(points)):
        entry = block << WIDTH | left[block]
        while entry & ALL and number < 4:
            candidates.records[number] = lowest(entry)
            take(points, lowest(entry), queries[number])
            entry, number = entry & (entry - 1), number + 1
        if number == 4:
            break
    square = ZERO
    for variable in range(points.shape[1] if number > 1 else 0):
        square += (queries[0, variable] - queries[1, variable]) ** 2
    if square > limit:
        keep_within_four(points, limit, blocks, candidates.sweeps, queries, candidates.numbers)
        return number
    sweep = sweep_of(candidates, 0)
    candidates.numbers[0] = keep_within(points, queries[0], limit, sweep, start_with(blocks, sweep))
    return 1
