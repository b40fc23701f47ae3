"""Variables that are not continuous. Both functions take raw values of shape (variables, records), sorted."""

import numpy as np
from numpy.typing import NDArray

LEAST_LEVELS = 4
"""Fewer distinct values are states, such as off, idle and on."""


def flags_among(ordered: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Which variables hold one value in three quarters of the records."""
    rest = ordered.shape[1] // 4 + 1
    return np.any(ordered[:, :rest] == ordered[:, -rest:], axis=1)


def rounding_steps(ordered: NDArray[np.float64]) -> NDArray[np.float64]:
    """The step to which each variable is rounded, or 0. Most gaps between its values are one step."""
    levels, steps = np.count_nonzero(ordered[:, 1:] > ordered[:, :-1], axis=1) + 1, np.zeros(len(ordered))
    repeating = (levels >= LEAST_LEVELS) & (2 * levels < ordered.shape[1])
    for variable in np.flatnonzero(repeating & ~flags_among(ordered)):
        with np.errstate(all="ignore"):
            gaps = np.diff(ordered[variable])
        own = np.sort(gaps[gaps > 0])
        if own[len(own) // 2] / 1.5 < own[0]:
            steps[variable] = own[0]
    return steps
