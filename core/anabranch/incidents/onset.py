"""Finds the record at which an incident began, among those that a key still remembers."""

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents.evidence.kind import Recent
from anabranch.incidents.evidence.table import EVIDENCE
from anabranch.incidents.state import MEAN, PACE, PANEL, TRAIL, State

REACH = 6  # in spans of the evidence


def places(state: State, slot: int, count: int) -> NDArray[np.int64]:
    """Where the key's last `count` records lie in its trail, oldest first."""
    records = int(state.keys["records"][slot])
    return np.arange(records - min(count, records, TRAIL), records) % TRAIL


def records_since_onset(
    state: State, slot: int, blamed: list[tuple[int, int, float, float]], most: int
) -> int:
    """How many of the latest records, at most `most`, best fit a constant departure from the usual.

    Args:
        blamed: For each variable: its column, its kind of evidence, and its usual range less its origin.
    """
    count = min(most, max(int(REACH * EVIDENCE[kind].span) for _, kind, _, _ in blamed))
    trail = state.trail[slot, places(state, slot, count)].astype(float)
    rows, fit = state.rows[slot], np.zeros(len(trail))
    for column, kind, low, high in blamed:
        if (departures := EVIDENCE[kind].departures) is None:
            continue
        panel = column - column % PANEL
        others = slice(panel, min(panel + PANEL, trail.shape[1]))
        centred = np.nan_to_num(trail[:, others] - rows[MEAN, others])
        series = departures(
            Recent(
                values=trail[:, column],
                mean=rows[MEAN, column],
                slow=state.members["slow"][slot, column],
                pace=rows[PACE, column],
                expected=rows[MEAN, column]
                + (centred * state.weights[slot, : centred.shape[1], column]).sum(1),
                low=low,
                high=high,
            )
        )[::-1]
        gains = np.nancumsum(series) ** 2 / np.maximum(np.cumsum(series == series), 1)
        # Over what the best fit leaves, so that a clear variable outvotes a doubtful one.
        fit += gains / (np.nansum(series**2) - 0.999 * gains.max() + 1e-300)
    return int(fit.argmax()) + 1
