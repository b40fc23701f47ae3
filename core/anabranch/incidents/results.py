"""What the detector reports. Plain dataclasses: msgspec turns them into JSON and back."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from anabranch.intake.variables import Variable

ALERT_SCORE = 0.8
"""An incident that pages scores at least this. One that a verdict has quieted may, too."""

Verdict = Literal["real", "false_alarm"]
NoticeKind = Literal["opened", "alert", "worse", "closed"]


@dataclass(slots=True, kw_only=True)
class Deviation:
    """How one variable departed from its usual behaviour, in its own units.

    Attributes:
        evidence: The kind of evidence that blames it most.
        value: Its level at the incident's latest unusual records.
        worst: The value farthest from the usual ones.
    """

    variable: Variable
    evidence: str
    value: float | None = None
    worst: float | None = None
    usual_low: float | None = None
    usual_high: float | None = None
    usual_mean: float | None = None

    @property
    def beyond(self) -> float:
        """How far `worst` lies above the usual range, or below it if negative."""
        if self.worst is None or self.usual_low is None or self.usual_high is None:
            return 0.0
        return self.worst - min(max(self.worst, self.usual_low), self.usual_high)


@dataclass(slots=True, kw_only=True)
class Incident:
    """One thing that went wrong. Ids count from 0, rows from 0, and times are seconds since the epoch.

    Attributes:
        key: Its member of a fleet.
        kind: The kind of evidence that raised it.
        first_row: The onset.
        raised_row: The last record read when it became an alert, or else an incident.
        score: Its peak, between 0 and 1.
        alert: True if default settings would page.
        variables: The most to blame first. `deviations` has their figures.
        findings: The ids of the findings that are its evidence.
    """

    id: int
    key: str | None = None
    kind: str
    first_row: int
    raised_row: int
    peak_row: int
    last_row: int
    start_time: float | None = None
    end_time: float | None = None
    open: bool = True
    score: float = 0.0
    alert: bool = False
    variables: list[Variable] = field(default_factory=list)
    sentence: str = ""
    findings: list[int] = field(default_factory=list)
    deviations: list[Deviation] = field(default_factory=list)


@dataclass(slots=True, kw_only=True)
class Notice:
    """A turn in an incident's life. `incident` is a copy, as it stood when record `row` had been read.

    An incident that pages from its first record has an "alert" and no "opened". "worse" follows only an
    "alert". The notices do not depend on how the records were divided among calls.
    """

    kind: NoticeKind
    row: int
    incident: Incident


@dataclass(slots=True, kw_only=True)
class Detection:
    """What some records showed.

    Attributes:
        surprise: One score for each record, from that record and earlier ones only.
        incidents: Those that the records opened, extended or closed, as they now stand, oldest first.
    """

    surprise: NDArray[np.float32]
    incidents: list[Incident] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)
