"""A sensor that sticks: for how many records its value has not changed."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind, Recent
from anabranch.incidents.state import REPEATS, RESIDUAL, STEP, STUCK
from anabranch.simd import load, store, where


def _repeats_to_the_end(recent: Recent) -> NDArray[np.float64]:
    changed = np.abs(recent.values - recent.values[-1]) > 0
    return 1.0 - np.maximum.accumulate(changed[::-1])[::-1]


KIND = EvidenceKind(
    name="stuck",
    span=1,
    weight=0,
    limit=8,
    growth=0,
    least_record=2,
    departures=_repeats_to_the_end,
    one="stopped changing",
    several="stopped changing",
)


@leaf
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    step, before = load(work, (STEP, at)), load(rows, (REPEATS, at))
    repeats = where(step == 0, before + 1, step * 0)
    store(work, (RESIDUAL + STUCK, at), repeats)
    store(rows, (REPEATS, at), where(step == step, repeats, before))
