"""Broken relations: what ridge regression on the other variables leaves of a value.

Variables are related within panels of 64, so that a record's cost stays linear in the variables. Row `r`
of `covariance` and of `weights` pairs each variable with the `r`th of its own panel.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine, step
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import CENTRED, FILLED, PANEL, RELATED, RELATION, RESIDUAL, RESOLUTION, SEEN
from anabranch.simd import WIDTH, load, multiply_add, spread, store, where

KIND = EvidenceKind(
    name="relation",
    span=4,
    weight=3,
    growth=0.6,
    reach=64,
    departures=lambda recent: recent.values - recent.expected,
    one="no longer fitted the other variables",
    several="no longer fitted the other variables",
)
RIDGE = 0.03
RIDGE_SAMPLES = 1.0  # more ridge while the samples are few for the variables
FIRST_FIT, MEMORY = 64, 1_000  # samples
SAMPLING = 5  # once the memory is full, one record in this many is a sample
REFITTING = 8  # a fit waits for this fraction of new samples
STEADY = 3  # values after which a variable is past any false start


@routine
def _predict(weights: NDArray, work: NDArray, variables: int) -> None:
    for at in range(0, variables, WIDTH):
        panel = at - at % PANEL
        expected = spread(np.float32(0))
        for other in range(min(PANEL, variables - panel)):
            expected = multiply_add(
                load(weights, (other, at)), work[FILLED, np.uint64(panel + other)], expected
            )
        store(work, (RESIDUAL + RELATION, at), expected)


@leaf
def measure(rows: NDArray, weights: NDArray, work: NDArray, variables: int) -> None:
    """Leaves the centred values, with each gap filled by its prediction, in the row `FILLED`."""
    gaps = 0
    for at in range(0, variables, WIDTH):
        centred = load(work, (CENTRED, at))
        gaps |= (centred != centred) & (load(rows, (SEEN, at)) > 0)
        store(work, (FILLED, at), where(centred == centred, centred, 0))
    for _ in range(2 if gaps else 1):
        _predict(weights, work, variables)
        for at in range(0, variables, WIDTH):
            centred, expected = load(work, (CENTRED, at)), load(work, (RESIDUAL + RELATION, at))
            store(work, (FILLED, at), where(centred == centred, centred, expected))
            store(work, (RESIDUAL + RELATION, at), centred - expected + load(rows, (RELATED, at)))


@leaf
def wants_sample(key: Any) -> bool:
    return key.members == 0 and (key.samples < MEMORY or key.records % SAMPLING == 0)


@leaf
def wants_fit(key: Any) -> bool:
    return key.members == 0 and key.samples >= max(FIRST_FIT, key.next_fit)


@routine
def learn(key: Any, rows: NDArray, covariance: NDArray, work: NDArray, variables: int) -> None:
    key.samples += 1
    rate = np.float32(1 / min(key.samples, MEMORY))
    for at in range(0, variables, WIDTH):
        store(work, (FILLED, at), where(load(rows, (SEEN, at)) > STEADY, load(work, (FILLED, at)), 0))
    for at in range(0, variables, WIDTH):
        panel, centred = at - at % PANEL, load(work, (FILLED, at))
        for other in range(min(PANEL, variables - panel)):
            old = load(covariance, (other, at))
            store(
                covariance, (other, at), old + rate * (centred * work[FILLED, np.uint64(panel + other)] - old)
            )


@step
def fit(key: Any, rows: NDArray, covariance: NDArray, weights: NDArray, variables: int) -> None:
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
            for at in range(0, size, WIDTH):
                store(inverse, (pivot, at), load(inverse, (pivot, at)) * scale)
            for one in range(size):
                if one != pivot:
                    factor, inverse[one, pivot] = inverse[one, pivot], 0
                    for at in range(0, size, WIDTH):
                        store(
                            inverse, (one, at), load(inverse, (one, at)) - factor * load(inverse, (pivot, at))
                        )
        for one in range(size):
            known = used > 1 and deviation[one] < np.inf
            rows[RELATED, panel + one] = 0 if known else np.nan
            for other in range(size):
                weight = -inverse[one, other] / inverse[one, one] * deviation[one] / deviation[other]
                weights[other, panel + one] = weight if known and other != one else 0
