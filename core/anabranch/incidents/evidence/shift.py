"""Steps in a variable that wanders: the value less an average that follows it."""

from typing import Any

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import BY_SEEN, SLOW, TINY, VALUE
from anabranch.incidents.tiles import Tiles
from anabranch.simd import larger, load8, multiply_add, store, where

KIND = EvidenceKind(
    name="shift",
    span=32,
    weight=1,
    departures=lambda recent: recent.values - recent.slow,
    one="moved unusually fast",
    several="moved unusually fast",
)
FOLLOWING = 2 / 129


@leaf
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    return load8(work, (VALUE, at)) - load8(rows, (SLOW, at))


@leaf
def trail_behind(rows: Tiles, work: Tiles, at: int, row: int, rate: float) -> None:
    """Moves the average in `row` toward the value."""
    average = load8(rows, (row, at))
    moved = multiply_add(
        larger(load8(work, (BY_SEEN, at)), rate), load8(work, (VALUE, at)) + TINY - average, average
    )
    store(rows, (row, at), where(moved == moved, moved, average))


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    trail_behind(rows, work, at, SLOW, FOLLOWING)
