"""Spikes and onsets: the step from the last value, damped where steps are routine at this time of day."""

from typing import Any

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import CENTRED, DAMPING, MEMBER, STEP
from anabranch.incidents.tiles import Tiles
from anabranch.simd import load8, magnitude, where

KIND = EvidenceKind(name="jump", span=1, weight=30, departures=None, reach=1, one="jumped", several="jumped")


@leaf
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    step, centred = load8(work, (STEP, at)), load8(work, (CENTRED, at))
    # The way back from an incident is no news.
    recovery = where(magnitude(centred) < magnitude(centred - step), load8(rows, (MEMBER, at)), 0)
    return step * load8(rows, (DAMPING, at)) * (1 - recovery)
