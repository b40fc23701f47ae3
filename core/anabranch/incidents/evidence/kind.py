"""What a kind of evidence must say about itself."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Recent(NamedTuple):
    """One variable's latest records, oldest first, from which an onset is sought.

    Attributes:
        values: NaN for gaps. The other figures are in the same units.
        slow: Its slow average before the incident.
        rest: Its resting level.
        expected: Works out what the other variables predict for each record.
        low, high: Its usual range, at this time of day if the evidence is about rhythm.
    """

    values: NDArray[np.float64]
    mean: float
    slow: float
    rest: float
    pace: float
    expected: Callable[[], NDArray[np.float64]]
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class EvidenceKind:
    """One way in which a variable can be unusual. Its module has the kernel that measures a residual.

    Attributes:
        span: The residual is smoothed over about this many records.
        weight: Its share in the surprise.
        limit: How many times its record raises an incident.
        growth: What each e-fold of variables adds to that limit, since more of them have more bad luck.
        least_record: The lowest record, if the residual has no unit. Otherwise the resolution sets it.
        departures: A series that is near 0 before the onset and away from it after. None for "this record".
        reach: How many records back the onset may lie.
        one, several: What a sentence says of one variable, and of several, that stay in their usual range.
    """

    name: str
    span: float
    weight: float
    limit: float = 1.6
    growth: float = 0.85
    least_record: float = 0.0
    departures: Callable[[Recent], NDArray[np.float64]] | None
    reach: int = 256
    one: str
    several: str
