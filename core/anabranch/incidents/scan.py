"""The kernel that reads records one after another."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.incidents import limits, members, peaks, reading, rules, weighing
from anabranch.incidents.evidence import relation, rhythm
from anabranch.incidents.state import HEED, JUMP, TRAIL, VALUE, DetectorState
from anabranch.simd import borrow


@kernel
def scan(
    state: DetectorState,
    values: NDArray[np.float64],
    sources: NDArray[np.int64],
    slots: NDArray[np.int64],
    times: NDArray[np.float64],
    numbers: NDArray[np.int64],
    excused: NDArray[np.bool_],
    start: int,
    stop: int,
    accept_after: int,
    surprise: NDArray[np.float32],
) -> int:
    """Reads records from `start`, and returns the first that gave a member news, or else `stop`.

    Args:
        values: Of shape (given variables, records). `sources` has each variable's row of it, or -1.
        slots, times, numbers: Each record's key, time and row number.
        excused: Shaped like `values`, or empty. These values are learnt, but not judged.
        accept_after: In records. -1 is for the default, and 0 for a baseline, which raises nothing.
        surprise: Filled in, up to and including the record returned.
    """
    work, variables, all_rows = borrow(state.work), len(sources), borrow(state.rows)
    origins, trails, weights = borrow(state.origin), borrow(state.trail), borrow(state.weights)
    records, usuals, past = borrow(state.records), borrow(state.usuals), borrow(state.peaks)
    followed, precedents, covariance = (
        borrow(state.members),
        borrow(state.precedents),
        borrow(state.covariance),
    )
    for column in range(work.shape[1]):
        work[VALUE, column], work[HEED, column] = np.nan, 1
    for record in range(start, stop):
        slot, time = slots[record], times[record]
        key, rows, origin = state.keys[slot], all_rows[slot], origins[slot]
        if rhythm.tick(key, time):
            rhythm.turn(key, rows, state.days[slot], state.weeks[slot], usuals[slot, JUMP])
        place, row, time = key.records % TRAIL, numbers[record], time if time == time else key.clock
        key.trail_rows[place], key.trail_times[place], key.records = row, time, key.records + 1
        reading.read(key, values, record, sources, origin, work, trails[slot, place])
        for column in range(variables if len(excused) else 0):
            work[HEED, column] = sources[column] < 0 or not excused[sources[column], record]
        if reading.take_steps(rows, work, variables):
            reading.refine(key, rows, work, records[slot], usuals[slot], origin, trails[slot])
        relation.measure(rows, weights[slot], work, variables)
        surprise[record], broad, ratio = weighing.weigh(key, rows, work, variables)
        news = False
        if accept_after and (key.members or broad >= 0 or ratio > 1):
            rules.fire(key, rows, work, followed[slot], precedents[slot], past[slot], records[slot], broad)
            news = members.follow(key, rows, work, followed[slot], origin, broad, row, time)
        if key.records == key.precedent_at + rules.APART and not key.habitual:
            rules.file_precedent(key, trails[slot], precedents[slot])
        weighing.learn(rows, work, variables)
        if relation.wants_sample(key):
            relation.learn(key, rows, covariance[slot], work, variables)
        if peaks.block_is_over(key):
            if relation.wants_fit(key):
                relation.fit(key, rows, covariance[slot], weights[slot], variables)
            key.patience = accept_after if accept_after > 0 else limits.default_patience(key)
            peaks.close_block(key, rows, past[slot], usuals[slot], state.at_home[slot], accept_after != 0)
            peaks.summarise(key, rows, past[slot], records[slot], usuals[slot])
            limits.set_limits(key, rows, records[slot])
        if news:
            return record
    return stop
