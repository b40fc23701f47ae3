"""Steps in a variable that wanders: the value less an average that follows it."""

from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import Kind
from anabranch.incidents.state import RESIDUAL, SEEN, SHIFT, SLOW, VALUE
from anabranch.simd import larger, load, store, where

KIND = Kind(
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
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    slow = load(rows, (SLOW, at))
    moved = slow + larger(1 / load(rows, (SEEN, at)), FOLLOWING) * (load(work, (VALUE, at)) - slow)
    store(rows, (SLOW, at), where(moved == moved, moved, slow))
