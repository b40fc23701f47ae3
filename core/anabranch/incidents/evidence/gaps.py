"""A rise in missing values: whether the value is missing, less the usual share of gaps."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.evidence.level import follow
from anabranch.incidents.state import GAP_SHARE, GAPS, RESIDUAL, SEEN, VALUE
from anabranch.simd import load, spread, store, where

KIND = EvidenceKind(
    name="gaps",
    span=64,
    weight=0,
    limit=2.6,
    growth=0,
    least_record=0.1,
    departures=lambda recent: np.isnan(recent.values).astype(float),
    one="was missing more often than usual",
    several="were missing more often than usual",
)


@leaf
def measure(rows: NDArray, work: NDArray, at: int) -> None:
    value = load(work, (VALUE, at))
    missing = where(value == value, 0, spread(np.float32(1)))
    known = load(rows, (SEEN, at)) > 0
    store(work, (RESIDUAL + GAPS, at), where(known, missing - load(rows, (GAP_SHARE, at)), np.nan))


@leaf
def learn(rows: NDArray, work: NDArray, at: int) -> None:
    follow(rows, work, at, GAP_SHARE, GAPS)
