"""Variables that are not continuous. The functions take raw values of shape (variables, records)."""

import numpy as np
from numpy.typing import NDArray

LEAST_LEVELS = 4
"""Fewer distinct values are states, such as off, idle and on."""
GLANCE = 4
"""A variable that repeats no value in one of every so many records is not sorted whole."""


def _sort_repeating(values: NDArray[np.float64]) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """The variables that may repeat their values, and those values sorted."""
    some = np.sort(values[:, :: GLANCE if values.shape[1] >= 128 * GLANCE else 1])
    variables = np.flatnonzero(~(some[:, 1:] > some[:, :-1]).all(axis=1))
    return variables, np.sort(values[variables])


def _are_flags(ordered: NDArray[np.float64]) -> NDArray[np.bool_]:
    rest = ordered.shape[1] // 4 + 1
    return (ordered[:, :rest] == ordered[:, -rest:]).any(axis=1)


def count_flags(values: NDArray[np.float64]) -> int:
    """How many variables hold one value in three quarters of the records."""
    return int(_are_flags(_sort_repeating(values)[1]).sum())


def rounding_steps(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The step to which each variable is rounded, or 0. Most gaps between its values are one step."""
    (variables, ordered), steps = _sort_repeating(values), np.zeros(len(values))
    if len(variables):
        levels = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) + 1
        rounded = (levels >= LEAST_LEVELS) & (2 * levels < ordered.shape[1]) & ~_are_flags(ordered)
        gaps = np.diff(ordered[rounded])
        gaps = np.sort(np.where(gaps > 0, gaps, np.inf))
        usual = gaps[np.arange(len(gaps)), (levels[rounded] - 1) // 2]
        steps[variables[rounded]] = np.where(usual / 1.5 < gaps[:, 0], gaps[:, 0], 0)
    return steps
