"""Sizes and durations in a log have long tails: a healthy one keeps setting records by wide margins."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

LONG_TAIL = 20.0  # the largest value so far, over the mean
FAR_BEYOND = 30.0  # a value that is news even then, over the largest so far


@dataclass
class Tails:
    """`seen` has each variable's count of values, and the sum and the largest of their sizes."""

    seen: dict[str, tuple[float, float, float]] = field(default_factory=dict)

    def within(self, variables: Sequence[str], values: NDArray[np.float64]) -> NDArray[np.bool_]:
        """For values of shape (variables, records): which are no surprise in a tail as long as theirs."""
        found = np.empty(values.shape, np.bool_)
        for row, name in enumerate(variables):
            count, total, largest = self.seen.get(name, (0.0, 0.0, 0.0))
            present = np.abs(values[row]) < 1e150
            sizes = np.where(present, np.abs(values[row]), 0)
            counts, totals = np.append(count, present).cumsum(), np.append(total, sizes).cumsum()
            highs = np.maximum.accumulate(np.append(largest, sizes))
            found[row] = (highs * counts > LONG_TAIL * totals)[:-1] & (sizes < FAR_BEYOND * highs[:-1])
            self.seen[name] = float(counts[-1]), float(totals[-1]), float(highs[-1])
        return found
