"""The kernel that reads records one after another."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel, leaf, routine
from anabranch.incidents import members, peaks, rules
from anabranch.incidents.evidence import burst, gaps, jump, level, relation, rhythm, shift, stuck, unrest
from anabranch.incidents.evidence.table import RATES, WEIGHTS
from anabranch.incidents.state import (
    BOTTOM,
    BY_RECORD,
    BY_SEEN,
    BY_USUAL,
    CENTRED,
    FILLED,
    HEED,
    JUMP,
    KINDS,
    LARGEST,
    LAST,
    MEAN,
    MEMBER,
    PEAK,
    RATIO,
    RESIDUAL,
    RESOLUTION,
    SEEN,
    SMOOTHED,
    STEP,
    TINY,
    TOP,
    TRAIL,
    VALUE,
    State,
)
from anabranch.simd import (
    WIDTH,
    borrow,
    greatest,
    larger,
    load,
    magnitude,
    smaller,
    spread,
    store,
    total,
    where,
)

JUMP_FADING = 2 / 17
SCORE_CAP = 4.0
TOPW, MEMW = 0.0, 0.0
FIRST_SAMPLES, SAMPLING = 1_000, 5
REFITTING = 8  # a fit waits for this fraction of new samples


@kernel
def scan(
    state: State,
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
    work, variables = borrow(state.work), len(sources)
    all_rows, origins, trails = borrow(state.rows), borrow(state.origin), borrow(state.trail)
    all_weights, all_members = borrow(state.weights), borrow(state.members)
    records, usuals = borrow(state.records), borrow(state.usuals)
    for column in range(work.shape[1]):
        work[VALUE, column], work[HEED, column] = np.nan, 1
    for record in range(start, stop):
        slot, time = slots[record], times[record]
        key, rows = state.keys[slot], all_rows[slot]
        if rhythm.tick(key, time):
            rhythm.turn(
                key, rows, state.days[slot], state.swings[slot], state.weeks[slot], usuals[slot, JUMP]
            )
        place = key.records % TRAIL
        key.trail_rows[place], key.trail_times[place] = numbers[record], time if time == time else key.clock
        key.records += 1
        _read(key, values, record, sources, origins[slot], work, trails[slot, place])
        for column in range(variables if len(excused) else 0):
            work[HEED, column] = sources[column] < 0 or not excused[sources[column], record]
        if _take_steps(rows, work, variables):
            _refine(key, rows, work, records[slot], usuals[slot], origins[slot])
        relation.measure(rows, all_weights[slot], work, variables, np.int64(FILLED))
        surprise[record], broad, ratio = _weigh(key, rows, work, variables)
        news = False
        if accept_after and (key.members or broad >= 0 or ratio > 1):
            rules.fire(
                key,
                rows,
                work,
                all_members[slot],
                state.precedents[slot],
                state.peaks[slot],
                records[slot],
                broad,
            )
            row, time = key.trail_rows[place], key.trail_times[place]
            news = members.follow(key, rows, work, all_members[slot], origins[slot], broad, row, time)
        _learn(key, rows, work, variables)
        if not key.members and (key.samples < FIRST_SAMPLES or key.records % SAMPLING == 0):
            key.samples += 1
            relation.learn(state.covariance[slot], work, variables, np.int64(FILLED), key.samples)
        if peaks.block_is_over(key):
            due = max(relation.FIRST_FIT, key.fitted_samples + min(key.samples, relation.MEMORY) // REFITTING)
            if key.samples >= due and not key.members:
                key.fitted_samples = key.samples
                relation.fit(rows, state.covariance[slot], all_weights[slot], variables, key.samples)
            peaks.close_block(
                key, rows, state.peaks[slot], records[slot], usuals[slot], state.at_home[slot], accept_after
            )
        if news:
            return record
    return stop


@leaf
def _read(
    key: Any, values: NDArray, record: int, sources: NDArray, origin: NDArray, work: NDArray, trail: NDArray
) -> None:
    for column in range(len(sources)):
        source = sources[column]
        value = values[np.uint64(source), np.uint64(record)] if source >= 0 else np.nan
        centred = value - origin[column]
        if not abs(centred) <= LARGEST:
            if not abs(value) < np.inf:
                centred = np.nan
            elif centred == centred:
                centred = LARGEST if centred > 0 else -LARGEST
            else:
                origin[column], centred = value, 0.0
                key.variables += 1
        work[VALUE, column] = trail[column] = centred


@leaf
def _take_steps(rows: NDArray, work: NDArray, variables: int) -> bool:
    """True if a variable took a smaller step than ever before."""
    finer = 0
    for at in range(0, variables, WIDTH):
        value, last, seen = load(work, (VALUE, at)), load(rows, (LAST, at)), load(rows, (SEEN, at))
        step = value - last
        store(work, (STEP, at), step)
        store(work, (CENTRED, at), value - load(rows, (MEAN, at)))
        store(rows, (LAST, at), where(value == value, value, last))
        store(rows, (SEEN, at), where(value == value, seen + 1, seen))
        store(work, (BY_SEEN, at), 1 / load(rows, (SEEN, at)))
        finer |= where(step == 0, np.inf, magnitude(step)) < load(rows, (RESOLUTION, at))
    return finer != 0


@routine
def _refine(
    key: Any, rows: NDArray, work: NDArray, records: NDArray, usuals: NDArray, origin: NDArray
) -> None:
    for column in range(len(origin)):
        size = abs(work[STEP, column])
        if 0 < size < rows[RESOLUTION, column]:
            rows[RESOLUTION, column] = size
            peaks.rescale(key, rows, records, usuals, column)


@leaf
def _weigh(key: Any, rows: NDArray, work: NDArray, variables: int) -> tuple[float, int, float]:
    """The surprise, a kind that is broadly unusual or -1, and the largest size over its record."""
    zero = spread(np.float32(0))
    for at in range(0, variables, WIDTH):
        jump.measure(rows, work, at)
        burst.measure(rows, work, at)
        shift.measure(rows, work, at)
        level.measure(rows, work, at)
        rhythm.measure(rows, work, at)
        unrest.measure(rows, work, at)
        stuck.measure(rows, work, at)
        gaps.measure(rows, work, at)
        store(work, (RATIO, at), zero)
    score, broad, top = 0.0, -1, zero
    for kind in range(KINDS):
        shares = zero
        for at in range(0, variables, WIDTH):
            before = load(rows, (SMOOTHED + kind, at))
            # TINY keeps a constant variable's averages from sinking into slow subnormal numbers.
            smoothed = before + RATES[kind] * (load(work, (RESIDUAL + kind, at)) + TINY - before)
            store(rows, (SMOOTHED + kind, at), where(smoothed == smoothed, smoothed, before))
            size = magnitude(smoothed)
            store(rows, (PEAK + kind, at), larger(load(rows, (PEAK + kind, at)), size))
            size = larger(zero, size * load(work, (HEED, at)))
            ratio = larger(load(work, (RATIO, at)), size * load(rows, (BY_RECORD + kind, at)))
            store(work, (RATIO, at), ratio)
            top = larger(top, ratio)
            share = smaller(size * load(rows, (BY_USUAL + kind, at)), SCORE_CAP)
            shares = shares + share * share
        together = total(shares)
        key.broad_peak[kind] = max(key.broad_peak[kind], together)
        key.broad_slot_peak[kind] = max(key.broad_slot_peak[kind], together)
        if broad < 0 and together > max(key.broad_limits[kind], key.broad_routine[kind]):
            broad = kind
        if kind == JUMP:
            key.jumpiness += JUMP_FADING * (together + TINY - key.jumpiness)
            together = key.jumpiness
        score += WEIGHTS[kind] * together
    return (
        score / max(key.variables, 1) + TOPW * greatest(top) + MEMW * key.members / max(key.variables, 1),
        broad,
        greatest(top),
    )


@leaf
def _learn(key: Any, rows: NDArray, work: NDArray, variables: int) -> None:
    for at in range(0, variables, WIDTH):
        burst.learn(rows, work, at)
        shift.learn(rows, work, at)
        level.learn(rows, work, at)
        unrest.learn(rows, work, at)
        gaps.learn(rows, work, at)
        rhythm.learn(rows, work, at)
        value = where(load(rows, (MEMBER, at)) == 0, load(work, (VALUE, at)), np.nan)
        store(rows, (PEAK + TOP, at), larger(load(rows, (PEAK + TOP, at)), value))
        store(rows, (PEAK + BOTTOM, at), larger(load(rows, (PEAK + BOTTOM, at)), 0 - value))
