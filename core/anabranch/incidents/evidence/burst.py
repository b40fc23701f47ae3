"""Spikes that take a few records to build: the value less an average that follows it closely."""

from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.evidence.shift import trail_behind
from anabranch.incidents.state import BURST, CENTRED, DAMPING, FAST, MEAN, MEMBER, RESIDUAL, VALUE
from anabranch.simd import load, magnitude, store, where

KIND = EvidenceKind(
    name="burst",
    span=6,
    weight=1,
    reach=16,
    departures=lambda recent: recent.values - recent.slow,
    one="moved abruptly",
    several="moved abruptly",
)
FOLLOWING = 2 / 17


@leaf
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    fast = load(rows, (FAST, at))
    nearer = magnitude(load(work, (CENTRED, at))) < magnitude(fast - load(rows, (MEAN, at)))
    recovery = where(nearer, load(rows, (MEMBER, at)), 0)
    store(
        work,
        (RESIDUAL + BURST, at),
        (load(work, (VALUE, at)) - fast) * (1 - recovery) * load(rows, (DAMPING, at)),
    )


@leaf
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    trail_behind(rows, work, at, FAST, FOLLOWING)
