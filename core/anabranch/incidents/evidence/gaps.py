"""A rise in missing values: whether the value is missing, less the usual share of gaps."""

from typing import Any

import numpy as np

from anabranch.compiling import leaf
from anabranch.incidents.evidence.kind import EvidenceKind
from anabranch.incidents.evidence.level import follow
from anabranch.incidents.state import GAP_SHARE, GAPS, SEEN, VALUE
from anabranch.incidents.tiles import Tiles
from anabranch.simd import load8, spread8, where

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
def measure(rows: Tiles, work: Tiles, at: int) -> Any:
    value = load8(work, (VALUE, at))
    missing = where(value == value, 0, spread8(1))
    known = load8(rows, (SEEN, at)) > 0
    return where(known, missing - load8(rows, (GAP_SHARE, at)), np.nan)


@leaf
def learn(rows: Tiles, work: Tiles, at: int) -> None:
    follow(rows, work, at, GAP_SHARE, GAPS)
