"""Finds the record at which an incident began, among those that a key still remembers."""

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents.evidence.kind import Recent
from anabranch.incidents.evidence.table import EVIDENCE
from anabranch.incidents.state import (
    DAY_LOW,
    MEAN,
    PACE,
    PANEL,
    REST,
    TRAIL,
    WEEK_LOW,
    WEEKLY,
    DetectorState,
    row_of,
    rows_of,
)

LATEST = 8


def places(state: DetectorState, slot: int, count: int) -> NDArray[np.int64]:
    """Where the key's last `count` records lie in its trail, oldest first."""
    records = int(state.keys["records"][slot])
    return np.arange(records - min(count, records, TRAIL), records) % TRAIL


def find(state: DetectorState, slot: int, columns: list[int], most: int) -> tuple[int, int]:
    """The strongest kind of evidence in these variables, and how many of the latest records it spans.

    Those are the records, at most `most`, that best fit a constant departure from the usual.
    """
    severities = state.members["severity"][slot, columns]
    kinds, strongest = severities.argmax(axis=1).tolist(), int(severities.max(axis=0).argmax())
    if EVIDENCE[strongest].departures is None:
        return strongest, 1
    count = min(most, max(EVIDENCE[kind].reach for kind in kinds))
    trail = state.trail[slot, places(state, slot, count)].astype(float)
    fit = np.zeros(len(trail))
    for column, kind in zip(columns, kinds, strict=True):
        if (departures := EVIDENCE[kind].departures) is not None:
            series = departures(_recent(state, slot, column, kind, trail))[::-1]
            series = np.where(known := series == series, series, 0)
            gains = series.cumsum() ** 2 / np.maximum(known.cumsum(), 1)
            # Over what the best fit leaves, so that a clear variable outvotes a doubtful one.
            fit += gains / ((series**2).sum() - 0.999 * gains.max() + 1e-300)
    return strongest, int(fit.argmax()) + 1


def look_back(state: DetectorState, slot: int, columns: list[int], count: int) -> None:
    """Tells these members of their values since the onset, which the kernel took for normal ones."""
    recent = places(state, slot, count)
    for column in columns if count > 1 else ():
        member = state.members[slot, column]
        values = state.origin[slot, column] + state.trail[slot, recent, column].astype(float)
        if len(known := values[values == values]):
            beyond = np.maximum(values - member["high"], member["low"] - values) / member["width"]
            member["least"], member["greatest"] = known.min(), known.max()
            extremes = recent[[np.nanargmin(values), np.nanargmax(values)]]
            member["least_row"], member["greatest_row"] = state.keys["trail_rows"][slot, extremes]
            member["size"] = np.fmax.reduce(beyond, initial=0)
            if member["size"] < 1:
                member["value"], member["weight"] = known[-LATEST:].mean(), len(known[-LATEST:])


def _recent(state: DetectorState, slot: int, column: int, kind: int, trail: NDArray[np.float64]) -> Recent:
    rows, panel = rows_of(state, slot, column), column - column % PANEL
    others = slice(panel, min(panel + PANEL, state.members.shape[1]))

    def expected() -> NDArray[np.float64]:
        centred = np.nan_to_num(trail[:, others] - row_of(state, slot, MEAN)[others])
        return rows[MEAN] + (centred * state.weights[slot, : centred.shape[1], column]).sum(1)

    low = WEEK_LOW if kind == WEEKLY else DAY_LOW
    return Recent(
        values=trail[:, column],
        mean=rows[MEAN],
        slow=state.members["slow"][slot, column],
        rest=rows[REST],
        pace=rows[PACE],
        expected=expected,
        low=rows[low],
        high=rows[low + 1],
    )
