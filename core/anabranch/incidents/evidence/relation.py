"""Broken relations: what ridge regression on the other variables leaves of a value.

Variables are related within panels of 64, so that a record's cost stays linear in the variables. Row `r`
of `covariance` and of `weights` pairs each variable with the `r`th of its own panel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine, step
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import (
    CENTRED,
    EXPECTED,
    FILLED,
    PANEL,
    RELATED,
    RESOLUTION,
    SEEN,
)
from anabranch.incidents.tiles import Tiles
from anabranch.simd import NARROW, load8, multiply_add, spread8, store, where

KIND = EvidenceKind(
    name="relation",
    span=4,
    weight=3,
    growth=0.6,
    reach=64,
    departures=lambda recent: recent.values - recent.expected(),
    one="no longer fitted the other variables",
    several="no longer fitted the other variables",
)
RIDGE = 0.03
RIDGE_SAMPLES = 1.0  # more ridge while the samples are few for the variables
FIRST_FIT, MEMORY = 64, 1_000  # samples
SAMPLING = 5  # once the memory is full, one record in this many is a sample
REFITTING = 8  # a fit waits for this fraction of new samples
STEADY = 3  # values after which a variable is past any false start


@leaf
def _four_values(work: Tiles, first: int) -> Any:
    return work[FILLED, first], work[FILLED, first | 1], work[FILLED, first | 2], work[FILLED, first | 3]


@leaf
def _weighed(weights: NDArray, row: int, at: int, values: Any) -> Any:
    part = load8(weights, (row, at)) * values[0]
    for index in range(1, 4):
        part = multiply_add(load8(weights, (row + index, at)), values[index], part)
    return part


@routine
def _predict(weights: NDArray, work: Tiles, variables: int) -> None:
    for at in range(0, variables, NARROW):
        store(work, (EXPECTED, at), spread8(0))
    for first in range(0, variables, NARROW):
        other = first & (PANEL - 1)
        low, high = _four_values(work, first), _four_values(work, first + 4)
        for at in range(first - other, min(first - other + PANEL, variables), NARROW):
            part = _weighed(weights, other, at, low) + _weighed(weights, other + 4, at, high)
            store(work, (EXPECTED, at), load8(work, (EXPECTED, at)) + part)


@leaf
def predict(weights: NDArray, work: Tiles, variables: int, gaps: bool) -> None:
    """Sets the row `EXPECTED`. `FILLED` has the centred values, and each gap in it gets its prediction."""
    for _ in range(2 if gaps else 1):
        _predict(weights, work, variables)
        for at in range(0, variables if gaps else 0, NARROW):
            centred = load8(work, (CENTRED, at))
            store(work, (FILLED, at), where(centred == centred, centred, load8(work, (EXPECTED, at))))


@leaf
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    return load8(work, (CENTRED, at)) - load8(work, (EXPECTED, at)) + load8(rows, (RELATED, at))


@leaf
def wants_sample(key: Any) -> bool:
    return key.members == 0 and (key.samples < MEMORY or key.records % SAMPLING == 0)


@leaf
def wants_fit(key: Any) -> bool:
    return key.members == 0 and key.samples >= max(FIRST_FIT, key.next_fit)


@routine
def learn(key: Any, rows: Tiles, covariance: NDArray, work: Tiles, variables: int) -> None:
    key.samples += 1
    rate = np.float32(1 / min(key.samples, MEMORY))
    for at in range(0, variables, NARROW):
        store(work, (FILLED, at), where(load8(rows, (SEEN, at)) > STEADY, load8(work, (FILLED, at)), 0))
    for at in range(0, variables, NARROW):
        panel, centred = at - at % PANEL, load8(work, (FILLED, at)) * rate
        for other in range(min(PANEL, variables - panel)):
            product = centred * work[FILLED, np.uint64(panel + other)]
            store(covariance, (other, at), multiply_add(load8(covariance, (other, at)), 1 - rate, product))


@step
def fit(key: Any, rows: Tiles, covariance: NDArray, weights: NDArray, variables: int) -> None:
    """Inverts each panel's correlations in place. A row of the inverse is one variable's regression."""
    samples = min(key.samples, MEMORY)
    key.next_fit = key.samples + samples // REFITTING
    inverse, deviation = np.empty((PANEL, PANEL)), np.empty(PANEL)
    for panel in range(0, variables, PANEL):
        size, used = min(PANEL, variables - panel), 0
        for one in range(size):
            variance = np.float64(covariance[one, panel + one])
            ready = variance > 0 and rows[SEEN, panel + one] >= FIRST_FIT
            grain = np.float64(rows[RESOLUTION, panel + one])
            deviation[one] = np.sqrt(variance + grain * grain / 12) if ready else np.inf
            used += deviation[one] < np.inf
        for one in range(size):
            for other in range(PANEL):
                inverse[one, other] = 0
            for other in range(size):
                inverse[one, other] = covariance[one, panel + other] / (deviation[one] * deviation[other])
            inverse[one, one] = 1 + RIDGE + RIDGE_SAMPLES * used / samples
        for pivot in range(size):
            scale, inverse[pivot, pivot] = 1 / inverse[pivot, pivot], 1
            for at in range(0, size, NARROW):
                store(inverse, (pivot, at), load8(inverse, (pivot, at)) * scale)
            for one in range(size):
                if one != pivot:
                    factor, inverse[one, pivot] = inverse[one, pivot], 0
                    for at in range(0, size, NARROW):
                        store(
                            inverse,
                            (one, at),
                            load8(inverse, (one, at)) - factor * load8(inverse, (pivot, at)),
                        )
        for one in range(size):
            known = used > 1 and deviation[one] < np.inf
            rows[RELATED, panel + one] = 0 if known else np.nan
            for other in range(size):
                weight = -inverse[one, other] / inverse[one, one] * deviation[one] / deviation[other]
                weights[other, panel + one] = weight if known and other != one else 0
