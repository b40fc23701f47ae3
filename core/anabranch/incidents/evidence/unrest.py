"""A sensor that grows noisy or calm: the size of its steps less their mean."""

from typing import Any

import numpy as np

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.evidence.level import follow
from anabranch.incidents.state import PACE, RESOLUTION, STEP, UNREST
from anabranch.incidents.tiles import Tiles
from anabranch.simd import larger, load8, magnitude, smaller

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
def floored_pace(rows: Tiles, at: int) -> Any:
    """The mean size of a step, but no less than the smallest one."""
    return larger(load8(rows, (PACE, at)), load8(rows, (RESOLUTION, at)))


@leaf
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    pace = load8(rows, (PACE, at))
    most = LARGEST_STEP * floored_pace(rows, at)
    return smaller(magnitude(load8(work, (STEP, at))), most) - pace


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    follow(rows, work, at, PACE, UNREST)
