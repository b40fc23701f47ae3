"""A sensor that grows noisy or calm: the size of its steps less their mean."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.evidence.level import follow
from anabranch.incidents.state import PACE, RESIDUAL, RESOLUTION, STEP, UNREST
from anabranch.simd import larger, load, magnitude, smaller, store

KIND = EvidenceKind(
    name="unrest",
    span=256,
    weight=1,
    limit=2.6,
    growth=0,
    departures=lambda recent: np.abs(np.diff(recent.values, prepend=np.nan)) - recent.pace,
    one="changed how much it varies",
    several="changed how much they vary",
)
LARGEST_STEP = 4.0  # in paces, so that one spike is no unrest


@leaf
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    pace = load(rows, (PACE, at))
    most = LARGEST_STEP * larger(pace, load(rows, (RESOLUTION, at)))
    store(work, (RESIDUAL + UNREST, at), smaller(magnitude(load(work, (STEP, at))), most) - pace)


@leaf
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    follow(rows, work, at, PACE, UNREST)
