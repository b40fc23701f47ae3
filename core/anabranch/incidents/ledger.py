"""The life of incidents: ids, alerts, verdicts and notices, whatever the evidence."""

import math
from collections import deque
from copy import deepcopy
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents.results import (
    ALERT_SCORE,
    Detection,
    Deviation,
    Incident,
    Notice,
    NoticeKind,
    Verdict,
)

RECENT = 200
MOST_FINDINGS, MOST_DEVIATIONS = 50, 64
MUCH_WORSE = 4.0
LARGER = 1.5  # than a false alarm, which is enough to alert

Subject = tuple[str | None, str]
"""A key, and a word that tells its open incidents apart, such as "silence"."""


@dataclass(slots=True, kw_only=True)
class Report:
    """All that one source of evidence knows of an incident so far. The fields are an `Incident`'s.

    Attributes:
        size: How bad it is, in a unit of the source's choice: 1 is barely an incident, and 2 twice as bad.
        pages: False if it is not worth an alert.
        settling: True while growth is still part of the first alert, and no reason for a second.
    """

    kind: str
    first_row: int
    peak_row: int
    last_row: int
    start_time: float | None = None
    end_time: float | None = None
    size: float = 1.0
    sentence: str
    deviations: list[Deviation] = field(default_factory=list)
    pages: bool = True
    settling: bool = False


@dataclass(slots=True)
class _Entry:
    subject: Subject
    incident: Incident
    alerted_size: float = 0.0


@dataclass(slots=True)
class LedgerState:
    """What a ledger saves."""

    next_id: int
    open: list[_Entry]
    closed: list[Incident]
    false_alarms: list[Incident]


class Ledger:
    """Turns reports into incidents and notices.

    Ids follow the order of the reports. So that they do not depend on how records are divided among
    calls, report on a record after the detector has read it, and before it reads the next.

    Examples:
        >>> ledger = Ledger()
        >>> report = Report(kind="door", first_row=5, peak_row=5, last_row=5, sentence="The door is open.")
        >>> ledger.report((None, "door"), report, row=5).alert
        True
        >>> ledger.close((None, "door"), row=9)
        >>> [(notice.kind, notice.row) for notice in ledger.collect().notices]
        [('alert', 5), ('closed', 9)]
    """

    def __init__(self, saved: LedgerState | None = None) -> None:
        saved = saved or LedgerState(0, [], [], [])
        self._next_id = saved.next_id
        self._open = {entry.subject: entry for entry in saved.open}
        self._closed = deque(saved.closed, maxlen=RECENT)
        self._false_alarms = {incident.id: incident for incident in saved.false_alarms}
        self._touched: dict[int, Incident] = {}
        self._notices: list[Notice] = []

    def state(self) -> LedgerState:
        return LedgerState(
            self._next_id, list(self._open.values()), list(self._closed), list(self._false_alarms.values())
        )

    @property
    def incidents(self) -> list[Incident]:
        """The open ones and the last 200 that closed, oldest first. They are not copies."""
        return self.since(-1)

    def since(self, row: int) -> list[Incident]:
        """Those of `incidents` that are open, or lasted until this row."""
        closed = [incident for incident in self._closed if incident.last_row >= row]
        return sorted([*closed, *self.open.values()], key=lambda incident: incident.id)

    @property
    def open(self) -> dict[Subject, Incident]:
        return {subject: entry.incident for subject, entry in self._open.items()}

    def get(self, subject: Subject) -> Incident | None:
        entry = self._open.get(subject)
        return entry.incident if entry else None

    def report(self, subject: Subject, report: Report, row: int) -> Incident:
        """Opens or extends the subject's incident, and alerts if that is due. `row` was the last read."""
        new = subject not in self._open
        if new:
            incident = Incident(
                id=self._next_id,
                key=subject[0],
                kind=report.kind,
                first_row=report.first_row,
                raised_row=row,
                peak_row=row,
                last_row=row,
                start_time=report.start_time,
            )
            self._open[subject], self._next_id = _Entry(subject, incident), self._next_id + 1
        entry = self._open[subject]
        incident = self.revise(subject, report)
        if incident.alert:
            if self.is_news(subject, report.size, report.settling):
                entry.alerted_size = report.size
                self._notify("worse", row, incident)
        elif report.pages and not any(_covers(known, incident) for known in self._false_alarms.values()):
            incident.alert, incident.raised_row, entry.alerted_size = True, row, report.size
            self._notify("alert", row, incident)
        elif new:
            self._notify("opened", row, incident)
        return incident

    def is_news(self, subject: Subject, size: float, settling: bool) -> bool:
        """Notes a size. False if a report of it could give no notice, which saves making one."""
        entry = self._open.get(subject)
        if entry is None or not entry.incident.alert:
            return True
        if settling:
            entry.alerted_size = max(entry.alerted_size, size)
        return size >= MUCH_WORSE * entry.alerted_size

    def revise(self, subject: Subject, report: Report) -> Incident:
        """Brings an open incident's figures up to date. It gives no notice, so any time will do."""
        incident = self._open[subject].incident
        incident.peak_row, incident.last_row = report.peak_row, report.last_row
        incident.end_time, incident.sentence = report.end_time, report.sentence
        incident.score, incident.deviations = score_of(report.size), report.deviations[:MOST_DEVIATIONS]
        incident.variables = [deviation.variable for deviation in incident.deviations]
        self._touched[incident.id] = incident
        return incident

    def close(self, subject: Subject, row: int) -> None:
        """Ends the subject's incident, if it has one."""
        if entry := self._open.pop(subject, None):
            incident = self._touched[entry.incident.id] = entry.incident
            incident.open = False
            self._closed.append(incident)
            self._notify("closed", row, incident)

    def attach(self, incident: Incident, finding: int) -> None:
        if finding not in incident.findings and len(incident.findings) < MOST_FINDINGS:
            incident.findings.append(finding)
            self._touched[incident.id] = incident

    def judge(self, incident: Incident, verdict: Verdict | None) -> None:
        self._false_alarms.pop(incident.id, None)
        if verdict == "false_alarm":
            self._false_alarms[incident.id] = deepcopy(incident)

    def collect(self, surprise: NDArray[np.float32] | None = None) -> Detection:
        """What has happened since the last call."""
        touched, notices, self._touched, self._notices = self._touched, self._notices, {}, []
        return Detection(
            surprise=np.empty(0, np.float32) if surprise is None else surprise,
            incidents=[copy_of(touched[id]) for id in sorted(touched)],
            notices=notices,
        )

    def _notify(self, kind: NoticeKind, row: int, incident: Incident) -> None:
        self._notices.append(Notice(kind=kind, row=row, incident=copy_of(incident)))


def copy_of(incident: Incident) -> Incident:
    """Deviations are replaced and never changed, so copies may share them."""
    return replace(
        incident,
        variables=list(incident.variables),
        findings=list(incident.findings),
        deviations=list(incident.deviations),
    )


def score_of(size: float) -> float:
    """0.8 for a size of 1, 0.9 for 4, 0.98 for 100."""
    return ALERT_SCORE * size if size <= 1 else 1 - (1 - ALERT_SCORE) / math.sqrt(size)


def _covers(false_alarm: Incident, incident: Incident) -> bool:
    """Whether the incident is like the false alarm, and no larger."""
    if false_alarm.key != incident.key:
        return False
    known = {deviation.variable: deviation for deviation in false_alarm.deviations}
    no_larger = (1 - false_alarm.score) ** 2 <= LARGER * (1 - incident.score) ** 2
    if not incident.deviations:
        return false_alarm.kind == incident.kind and no_larger
    for deviation in incident.deviations:
        if (before := known.get(deviation.variable)) is None:
            return False
        if beyond := deviation.beyond:
            # Measured from the middle of the range, since noise alone moves the worst value a little.
            middle = ((deviation.usual_low or 0) + (deviation.usual_high or 0)) / 2
            then = math.copysign(1, beyond) * ((middle if before.worst is None else before.worst) - middle)
            if abs((deviation.worst or 0) - middle) > LARGER * then:
                return False
        elif (not before.beyond and (before.evidence != deviation.evidence or not no_larger)) or (
            before.beyond and deviation.evidence in ("stuck", "gaps")
        ):
            return False
    return True
