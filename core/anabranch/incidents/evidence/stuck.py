"""A sensor that sticks: for how many records its value has not changed."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind, Recent
from anabranch.incidents.state import REPEATS, STEP
from anabranch.incidents.tiles import Tiles
from anabranch.simd import load8, store, where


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
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    step, before = load8(work, (STEP, at)), load8(rows, (REPEATS, at))
    repeats = where(step == 0, before + 1, step * 0)
    store(rows, (REPEATS, at), where(step == step, repeats, before))
    return repeats
