"""Spikes and onsets: the step from the last value, damped where steps are routine at this time of day."""

from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import CENTRED, DAMPING, JUMP, MEMBER, RESIDUAL, STEP
from anabranch.simd import load, magnitude, store, where

KIND = EvidenceKind(name="jump", span=1, weight=30, departures=None, reach=1, one="jumped", several="jumped")


@leaf
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    step, centred = load(work, (STEP, at)), load(work, (CENTRED, at))
    # The way back from an incident is no news.
    recovery = where(magnitude(centred) < magnitude(centred - step), load(rows, (MEMBER, at)), 0)
    store(work, (RESIDUAL + JUMP, at), step * load(rows, (DAMPING, at)) * (1 - recovery))
