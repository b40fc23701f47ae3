"""One variable's part in an incident, read from what the kernel keeps of it."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from anabranch.incidents.evidence.table import EVIDENCE
from anabranch.incidents.members import NOTABLE
from anabranch.incidents.results import Deviation
from anabranch.incidents.state import DAILY, GAPS, LEVEL, PLATEAU, RELATION, STUCK, WEEKLY
from anabranch.intake.variables import Variable

MINOR = 0.6  # of the greatest blame, below which a variable is named only if it passed its own limit


@dataclass(slots=True, kw_only=True)
class Share:
    """`blame` is its strongest evidence over the limit, and `size` how far it strayed, in usual ranges."""

    column: int
    blame: float
    size: float
    peak_row: int
    last_row: int
    last_time: float | None
    deviation: Deviation


def read_share(member: np.void, column: int, variable: Variable) -> Share:
    facts: dict[str, Any] = dict(zip(member.dtype.names or (), member.item(), strict=True))
    severities, low, high = facts["severity"].tolist(), facts["low"], facts["high"]
    kind, direct = severities.index(max(severities)), max(severities[: LEVEL + 1])
    mostly_outside = 2 * facts["outside"] > facts["unusual"] - facts["joined"]
    if (direct >= NOTABLE and mostly_outside) or (direct >= 1 and facts["size"] >= 1):
        kind = severities.index(direct)
    elif max(severities[STUCK], severities[GAPS]) >= 1:
        kind = STUCK if severities[STUCK] > severities[GAPS] else GAPS
    if kind in (DAILY, WEEKLY):
        low, high = facts["rhythm"][kind - DAILY].tolist()
    least, greatest, mean = facts["least"], facts["greatest"], facts["rest" if kind == PLATEAU else "mean"]
    inside = low <= least and greatest <= high
    rose = facts["value"] >= mean if inside else greatest - high >= low - least
    return Share(
        column=column,
        blame=max(severities),
        size=facts["size"],
        peak_row=facts["greatest_row" if rose else "least_row"],
        last_row=facts["last_row"],
        last_time=or_none(facts["last_time"]),
        deviation=Deviation(
            variable=variable,
            evidence=EVIDENCE[kind].name,
            value=or_none(facts["value"]),
            worst=or_none(greatest if rose else least),
            usual_low=or_none(low),
            usual_high=or_none(high),
            usual_mean=or_none(mean),
        ),
    )


def to_blame(shares: list[Share]) -> list[Share]:
    """The shares that a user is told of: one for each variable, the most to blame first."""
    # A variable that leaves its range upsets every relation that it is part of.
    direct = [share for share in shares if share.deviation.evidence != EVIDENCE[RELATION].name]
    best: dict[int, Share] = {}
    for share in sorted(
        direct if any(one.size > 0.25 for one in direct) else shares, key=lambda one: -one.blame
    ):
        best.setdefault(share.column, share)
    least = min(1.0, MINOR * max(share.blame for share in best.values()))
    return [share for share in best.values() if share.blame >= least]


def or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
