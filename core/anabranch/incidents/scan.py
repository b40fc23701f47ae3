"""The kernel that reads records one after another."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.incidents import limits, members, peaks, reading, rules, weighing
from anabranch.incidents.evidence import relation, rhythm
from anabranch.incidents.state import AHEAD, HEED, JUMP, ROWS, TRAIL, WORK_ROWS, DetectorState
from anabranch.incidents.tiles import tiles_of
from anabranch.simd import borrow, flush_subnormals

_row_tiles, _work_tiles = tiles_of(ROWS), tiles_of(WORK_ROWS)


@kernel
def scan(
    state: DetectorState,
    values: NDArray[np.float64],
    starts: NDArray[np.int64],
    stride: int,
    excused: NDArray[np.bool_],
    slots: NDArray[np.int64],
    times: NDArray[np.float64],
    numbers: NDArray[np.int64],
    start: int,
    stop: int,
    accept_after: int,
    surprise: NDArray[np.float32],
) -> int:
    """Reads records from `start`, and returns the first that gave a member news, or else `stop`.

    Args:
        values: Flat. `starts` has where each variable's begin, or -1, and they lie `stride` apart.
        slots, times, numbers: Each record's key, time and row number.
        excused: Laid out like `values`, or empty. These values are learnt, but not judged.
        accept_after: In records. -1 is for the default, and 0 for a baseline, which raises nothing.
        surprise: Filled in, up to and including the record returned.
    """
    work, variables, all_rows = _work_tiles(state.work), len(starts), borrow(state.rows)
    origins, trails, weights = borrow(state.origin), borrow(state.trail), borrow(state.weights)
    records, usuals, past = borrow(state.records), borrow(state.usuals), borrow(state.peaks)
    followed, precedents, covariance = (
        borrow(state.members),
        borrow(state.precedents),
        borrow(state.covariance),
    )
    keys, days, weeks, at_home = (
        borrow(state.keys),
        borrow(state.days),
        borrow(state.weeks),
        borrow(state.at_home),
    )
    ahead = borrow(state.ahead)
    for column in range(ahead.shape[1]):
        work[HEED, column] = 1
        for row in range(AHEAD):
            ahead[row, column] = np.nan
    # A still variable's tiny residuals give subnormal products, which are slow.
    flushing, last = flush_subnormals(True), stop
    for record in range(start, stop):
        slot, time = np.uint64(slots[record]), times[record]
        key, rows, origin = keys[slot], _row_tiles(all_rows[slot]), origins[slot]
        if rhythm.tick(key, time):
            rhythm.turn(key, rows, days[slot], weeks[slot], usuals[slot, JUMP])
        place, waiting = np.uint64(key.records % TRAIL), np.uint64((record - start) % AHEAD)
        row, time = numbers[record], time if time == time else key.clock
        key.trail_rows[place], key.trail_times[place], key.records = row, time, key.records + 1
        if not waiting:
            reading.fetch(values, starts, stride, record, stop, ahead)
        gaps, notable = reading.read(key, ahead[waiting], origin, rows, work, trails[slot, place], variables)
        key.has_gaps |= gaps
        for column in range(variables if len(excused) else 0):
            work[HEED, column] = starts[column] < 0 or not excused[starts[column] + record * stride]
        if notable:
            reading.refine(key, rows, work, records[slot], usuals[slot], origin, trails[slot])
        relation.predict(weights[slot], work, variables, gaps)
        surprise[record], broad, ratio = weighing.weigh(key, rows, work, variables)
        news = False
        if accept_after and (key.members or broad >= 0 or ratio > 1):
            news = rules.fire(
                key, rows, work, followed[slot], precedents[slot], past[slot], records[slot], broad
            )
            news = members.follow(key, rows, work, followed[slot], origin, broad, news, row, time)
        if key.records == key.precedent_at + rules.APART and not key.habitual:
            rules.file_precedent(key, trails[slot], precedents[slot])
        weighing.learn(key, rows, work, variables)
        if relation.wants_sample(key):
            relation.learn(key, rows, covariance[slot], work, variables)
        if peaks.block_is_over(key):
            if relation.wants_fit(key):
                relation.fit(key, rows, covariance[slot], weights[slot], variables)
            key.patience = accept_after if accept_after > 0 else limits.default_patience(key)
            peaks.close_block(key, rows, past[slot], usuals[slot], at_home[slot], accept_after != 0)
            peaks.summarise(key, rows, past[slot], records[slot], usuals[slot])
            limits.set_limits(key, rows, records[slot])
        if news:
            last = record
            break
    flush_subnormals(flushing)
    return last
