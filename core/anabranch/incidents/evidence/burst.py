"""Spikes that take a few records to build: the value less an average that follows it closely."""

from typing import Any

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.evidence.shift import trail_behind
from anabranch.incidents.state import CENTRED, DAMPING, FAST, MEAN, MEMBER, VALUE
from anabranch.incidents.tiles import Tiles
from anabranch.simd import load8, magnitude, where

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
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    fast = load8(rows, (FAST, at))
    nearer = magnitude(load8(work, (CENTRED, at))) < magnitude(fast - load8(rows, (MEAN, at)))
    recovery = where(nearer, load8(rows, (MEMBER, at)), 0)
    return (load8(work, (VALUE, at)) - fast) * (1 - recovery) * load8(rows, (DAMPING, at))


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    trail_behind(rows, work, at, FAST, FOLLOWING)
