"""Small steps and ramps: the value less its long mean."""

from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.state import BY_SEEN, CENTRED, LEVEL, MEAN, MEMBER, RESIDUAL
from anabranch.simd import larger, load, store, where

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
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    store(work, (RESIDUAL + LEVEL, at), load(work, (CENTRED, at)))


@leaf
def follow(rows: NDArray, work: NDArray, at: int, row: int, kind: int) -> None:
    """Moves the long mean in `row` by its residual. A variable in an incident teaches nothing."""
    rate = (1 - load(rows, (MEMBER, at))) * larger(load(work, (BY_SEEN, at)), 1 / MEMORY)
    change = rate * load(work, (RESIDUAL + kind, at))
    store(rows, (row, at), load(rows, (row, at)) + where(change == change, change, 0))


@leaf
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    follow(rows, work, at, MEAN, LEVEL)
