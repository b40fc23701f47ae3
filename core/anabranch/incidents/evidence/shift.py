"""Steps in a variable that wanders: the value less an average that follows it."""

from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import BY_SEEN, RESIDUAL, SHIFT, SLOW, VALUE
from anabranch.simd import larger, load, store, where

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
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    store(work, (RESIDUAL + SHIFT, at), load(work, (VALUE, at)) - load(rows, (SLOW, at)))


@leaf
def trail_behind(rows: NDArray, work: NDArray, at: int, row: int, rate: float) -> None:
    """Moves the average in `row` toward the value."""
    average = load(rows, (row, at))
    moved = average + larger(load(work, (BY_SEEN, at)), rate) * (load(work, (VALUE, at)) - average)
    store(rows, (row, at), where(moved == moved, moved, average))


@leaf
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    trail_behind(rows, work, at, SLOW, FOLLOWING)
