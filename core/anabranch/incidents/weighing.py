"""Measures every kind of evidence in the record in hand, sums it up, and learns from the record."""

from typing import Any

import numpy as np

from anabranch.compiling import leaf
from anabranch.incidents.evidence import (
    burst,
    gaps,
    jump,
    level,
    plateau,
    relation,
    rhythm,
    shift,
    stuck,
    unrest,
)
from anabranch.incidents.evidence.table import RATES, WEIGHTS
from anabranch.incidents.rules import CAP
from anabranch.incidents.state import (
    BOTTOM,
    BURST,
    BY_RECORD,
    BY_USUAL,
    DAILY,
    DAY_LOW,
    GAPS,
    HEED,
    JUMP,
    LEVEL,
    MEMBER,
    PEAK,
    PLATEAU,
    RATIO,
    RELATION,
    RESIDUAL,
    SHIFT,
    SMOOTHED,
    STUCK,
    SUDDEN_KINDS,
    TINY,
    TOP,
    UNREST,
    VALUE,
    WEEK_LOW,
    WEEKLY,
)
from anabranch.incidents.tiles import Tiles
from anabranch.simd import (
    NARROW,
    greatest,
    larger,
    load8,
    magnitude,
    multiply_add,
    smaller,
    spread8,
    store,
    total,
    where,
)

JUMP_FADING = 2 / 17
AFTERGLOW, AFTERGLOW_FADING = 100.0, 0.013
WORST_WEIGHT = 0.3


@leaf
def weigh(key: Any, rows: Tiles, work: Tiles, variables: int) -> tuple[float, int, float]:
    """The surprise, a kind that is broadly unusual or -1, and the largest residual over its record."""
    zero = jumps = bursts = others = worst = spread8(0)
    knows_day, knows_week, has_gaps = key.knows_day, key.knows_week, _minds_gaps(key)
    plateau.follow_modes(rows, work, variables)
    for at in range(0, variables, NARROW):
        heed = load8(work, (HEED, at))
        ratio, part = _judge(rows, work, at, np.int64(JUMP), jump.measure(rows, work, at), zero, zero)
        jumps = multiply_add(part, heed, jumps)
        ratio, part = _judge(rows, work, at, np.int64(BURST), burst.measure(rows, work, at), ratio, zero)
        bursts = multiply_add(part, heed, bursts)
        sums = _judge(rows, work, at, np.int64(SHIFT), shift.measure(rows, work, at), ratio, zero)
        sums = _judge(rows, work, at, np.int64(LEVEL), level.measure(rows, work, at), *sums)
        sums = _judge(rows, work, at, np.int64(RELATION), relation.measure(rows, work, at), *sums)
        sums = _judge(rows, work, at, np.int64(UNREST), unrest.measure(rows, work, at), *sums)
        sums = _judge(rows, work, at, np.int64(STUCK), stuck.measure(rows, work, at), *sums)
        sums = _judge(rows, work, at, np.int64(PLATEAU), plateau.measure(rows, work, at), *sums)
        if knows_day:
            sums = _judge(rows, work, at, np.int64(DAILY), rhythm.measure(rows, work, at, DAY_LOW), *sums)
        else:
            store(work, (RESIDUAL + DAILY, at), spread8(np.nan))
        if knows_week:
            sums = _judge(rows, work, at, np.int64(WEEKLY), rhythm.measure(rows, work, at, WEEK_LOW), *sums)
        else:
            store(work, (RESIDUAL + WEEKLY, at), spread8(np.nan))
        if has_gaps:
            sums = _judge(rows, work, at, np.int64(GAPS), gaps.measure(rows, work, at), *sums)
        else:
            store(work, (RESIDUAL + GAPS, at), spread8(np.nan))
        ratio, others = smaller(sums[0], 1e30) * heed, multiply_add(sums[1], heed, others)
        store(work, (RATIO, at), ratio)
        worst = larger(worst, ratio)
    score, broad = total(others), -1
    for kind in range(SUDDEN_KINDS):
        together = total(jumps if kind == JUMP else bursts)
        score += _note_sudden(key, kind, together)
        if broad < 0 and together > max(key.broad_limits[kind], key.broad_routine[kind]):
            broad = kind
    highest, count = greatest(worst), max(key.variables, 1)
    # With few variables one record says little, so the evidence of the last few hundred counts too.
    score += AFTERGLOW * key.afterglow / count**2
    return min(score / count + WORST_WEIGHT * highest, 1e30), broad, highest


@leaf
def _minds_gaps(key: Any) -> bool:
    """Until a value is missing, a block's first record gives all the peak that there is."""
    return key.has_gaps or key.records == key.block_start + 1


@leaf
def _judge(
    rows: Tiles, work: Tiles, at: int, kind: int, residual: Any, ratio: Any, squares: Any
) -> tuple[Any, Any]:
    """Smooths a residual. Returns the larger `ratio` over a record, and `squares` with its share's added."""
    store(work, (RESIDUAL + kind, at), residual)
    before = load8(rows, (SMOOTHED + kind, at))
    smoothed, rate = residual, RATES[kind]
    if rate < 1:
        smoothed = multiply_add(residual, rate, multiply_add(before, 1 - rate, rate * TINY))
    store(rows, (SMOOTHED + kind, at), where(smoothed == smoothed, smoothed, before))
    size = magnitude(smoothed)
    store(rows, (PEAK + kind, at), larger(load8(rows, (PEAK + kind, at)), size))
    if WEIGHTS[kind]:
        share = smaller(larger(spread8(0), size * load8(rows, (BY_USUAL + kind, at))), CAP)
        squares = multiply_add(share, share * (WEIGHTS[kind] if kind >= SUDDEN_KINDS else 1), squares)
    return larger(ratio, size * load8(rows, (BY_RECORD + kind, at))), squares


@leaf
def _note_sudden(key: Any, kind: int, together: float) -> float:
    """Keeps the peaks that the broad rule needs, and returns the kind's part of the score."""
    key.broad_peak[kind] = max(key.broad_peak[kind], together)
    key.broad_slot_peak[kind] = max(key.broad_slot_peak[kind], together)
    if kind == JUMP:
        key.jumpiness = _faded(key.jumpiness, together, JUMP_FADING)
        return WEIGHTS[JUMP] * key.jumpiness
    key.afterglow = _faded(key.afterglow, together, AFTERGLOW_FADING)
    return WEIGHTS[BURST] * together


@leaf
def _faded(average: float, value: float, rate: float) -> float:
    return (average if average > TINY else 0.0) * (1 - rate) + rate * value


@leaf
def learn(key: Any, rows: Tiles, work: Tiles, variables: int) -> None:
    timed, has_gaps = key.clock == key.clock, key.has_gaps
    for at in range(0, variables, NARROW):
        burst.learn(rows, work, at)
        shift.learn(rows, work, at)
        level.learn(rows, work, at)
        plateau.learn(rows, work, at)
        unrest.learn(rows, work, at)
        if timed:
            rhythm.learn(rows, work, at)
        if has_gaps:
            gaps.learn(rows, work, at)
        value = where(load8(rows, (MEMBER, at)) == 0, load8(work, (VALUE, at)), np.nan)
        store(rows, (PEAK + TOP, at), larger(load8(rows, (PEAK + TOP, at)), value))
        store(rows, (PEAK + BOTTOM, at), larger(load8(rows, (PEAK + BOTTOM, at)), 0 - value))
