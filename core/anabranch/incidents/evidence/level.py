"""Small steps and ramps: the value less its long mean."""

from typing import Any

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import BY_SEEN, CENTRED, LEVEL, MEAN, MEMBER, RESIDUAL
from anabranch.incidents.tiles import Tiles
from anabranch.simd import larger, load8, store, where

KIND = EvidenceKind(
    name="level",
    span=32,
    weight=1,
    departures=lambda recent: recent.values - recent.mean,
    one="stayed away from its usual level",
    several="stayed away from their usual levels",
)
MEMORY = 5_000.0


@leaf
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    return load8(work, (CENTRED, at))


@leaf
def follow(rows: Tiles, work: Tiles, at: int, row: int, kind: int) -> None:
    """Moves the long mean in `row` by its residual. A variable in an incident teaches nothing."""
    rate = (1 - load8(rows, (MEMBER, at))) * larger(load8(work, (BY_SEEN, at)), 1 / MEMORY)
    change = rate * load8(work, (RESIDUAL + kind, at))
    store(rows, (row, at), load8(rows, (row, at)) + where(change == change, change, 0))


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    follow(rows, work, at, MEAN, LEVEL)
