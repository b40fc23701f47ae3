"""Measures every kind of evidence in the record in hand, sums it up, and learns from the record."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence import burst, gaps, jump, level, rhythm, shift, stuck, unrest
from anabranch.incidents.evidence.table import RATES, WEIGHTS
from anabranch.incidents.rules import CAP
from anabranch.incidents.state import (
    BOTTOM,
    BURST,
    BY_RECORD,
    BY_USUAL,
    DAILY,
    HEED,
    JUMP,
    KINDS,
    MEMBER,
    PEAK,
    RATIO,
    RESIDUAL,
    SMOOTHED,
    STUCK,
    SUDDEN_KINDS,
    TINY,
    TOP,
    VALUE,
    WEEKLY,
)
from anabranch.simd import WIDTH, greatest, larger, load, magnitude, smaller, spread, store, total, where

JUMP_FADING = 2 / 17
AFTERGLOW, AFTERGLOW_FADING = 100.0, 0.013
WORST_WEIGHT = 0.3


@leaf
def weigh(key: Any, rows: NDArray, work: NDArray, variables: int) -> tuple[float, int, float]:
    """The surprise, a kind that is broadly unusual or -1, and the largest residual over its record.

    The residuals of the relations must be in `work` already.
    """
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
    score, broad, rest = 0.0, -1, zero
    for kind in range(KINDS):
        if DAILY <= kind <= WEEKLY and key.clock != key.clock:
            continue
        squares = zero
        for at in range(0, variables, WIDTH):
            size = _smooth(rows, work, kind, at)
            ratio = size * load(rows, (BY_RECORD + kind, at))
            store(work, (RATIO, at), larger(load(work, (RATIO, at)), ratio))
            if kind < STUCK:
                share = smaller(size * load(rows, (BY_USUAL + kind, at)), CAP)
                squares = squares + share * share
        if kind < SUDDEN_KINDS:
            together = total(squares)
            score += _note_sudden(key, kind, together)
            if broad < 0 and together > max(key.broad_limits[kind], key.broad_routine[kind]):
                broad = kind
        else:
            rest = rest + WEIGHTS[kind] * squares
    worst = zero
    for at in range(0, variables, WIDTH):
        worst = larger(worst, load(work, (RATIO, at)))
    ratio, count = greatest(worst), max(key.variables, 1)
    # With few variables one record says little, so the evidence of the last few hundred counts too.
    score += total(rest) + AFTERGLOW * key.afterglow / count**2
    return min(score / count + WORST_WEIGHT * ratio, 1e30), broad, ratio


@leaf
def _smooth(rows: NDArray, work: NDArray, kind: int, at: int) -> Any:
    """The smoothed residuals' sizes, which are 0 where the record is no evidence."""
    before = load(rows, (SMOOTHED + kind, at))
    # TINY keeps a constant variable's averages from sinking into slow subnormal numbers.
    smoothed = before + RATES[kind] * (load(work, (RESIDUAL + kind, at)) + TINY - before)
    store(rows, (SMOOTHED + kind, at), where(smoothed == smoothed, smoothed, before))
    size = magnitude(smoothed)
    store(rows, (PEAK + kind, at), larger(load(rows, (PEAK + kind, at)), size))
    return larger(spread(np.float32(0)), size * load(work, (HEED, at)))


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
def learn(rows: NDArray, work: NDArray, variables: int) -> None:
    for at in range(0, variables, WIDTH):
        burst.learn(rows, work, at)
        shift.learn(rows, work, at)
        level.learn(rows, work, at)
        rhythm.learn(rows, work, at)
        unrest.learn(rows, work, at)
        gaps.learn(rows, work, at)
        value = where(load(rows, (MEMBER, at)) == 0, load(work, (VALUE, at)), np.nan)
        store(rows, (PEAK + TOP, at), larger(load(rows, (PEAK + TOP, at)), value))
        store(rows, (PEAK + BOTTOM, at), larger(load(rows, (PEAK + BOTTOM, at)), 0 - value))
