"""The join to NNG-Stream: its findings explain incidents, and raise those that no variable gives away."""

import math
from dataclasses import dataclass, field
from statistics import median

from anabranch.incidents.ledger import Ledger, Report
from anabranch.incidents.results import Deviation, Incident
from anabranch.stream.results import Finding, GroupResult

SUBJECT = None, "groups"
REMEMBERED_GROUPS = 100
WARM_GROUPS, WARM_RECORDS = 5, 2_000
SMALLEST_SURGE = 0.1  # as a share of a group
FEWEST_RECORDS = 20
ECHO_GROUPS = 5  # the engine may take this long to confirm what the detector has seen


@dataclass(slots=True)
class GroupSpan:
    first_row: int
    last_row: int
    start_time: float | None
    end_time: float | None


@dataclass(slots=True)
class GroupWatch:
    """What earlier groups held. `starts` are the first rows of the latest ones."""

    records: int = 0
    starts: list[int] = field(default_factory=list)
    outlier_shares: list[float] = field(default_factory=list)
    newcomer_shares: list[float] = field(default_factory=list)
    newest_finding: int = -1
    worst: float = 0.0

    def note(self, result: GroupResult, span: GroupSpan, ledger: Ledger) -> None:
        self.starts = [*self.starts[-ECHO_GROUPS:], span.first_row]
        recent = ledger.since(self.starts[0])
        current = ledger.get(SUBJECT)
        recent = [one for one in recent if one.kind != "silence" and one is not current]
        unexplained = []
        for finding in result.findings:
            explained = [incident for incident in recent if _explains(finding, incident, span)]
            for incident in explained:
                ledger.attach(incident, finding.id)
            if not explained:
                unexplained.append(finding)
        report = self._report(result, unexplained, span) if result.taught else None
        self.newest_finding = max([self.newest_finding, *(finding.id for finding in result.findings)])
        if report is None or recent or (current and current.alert and not report.pages):
            ledger.close(SUBJECT, span.last_row)
            return
        if current and current.alert and report.size < self.worst:
            # It goes on, but is still told by its worst group.
            report.size, report.sentence, report.deviations = self.worst, current.sentence, current.deviations
            report.peak_row = current.peak_row
        self.worst = report.size
        incident = ledger.report(SUBJECT, report, span.last_row)
        for finding in sorted(unexplained, key=lambda finding: finding.kind != report.kind):
            ledger.attach(incident, finding.id)

    def _report(self, result: GroupResult, findings: list[Finding], span: GroupSpan) -> Report | None:
        records, outliers = len(result.labels), result.full.outliers
        new = [finding for finding in findings if finding.id > self.newest_finding]
        clusters = [
            one for one in result.findings if one.kind == "new_cluster" and one.id > self.newest_finding
        ]
        newcomers = min(max((finding.count for finding in clusters), default=0), records)
        ready = (
            len(self.outlier_shares) >= WARM_GROUPS and self.records >= WARM_RECORDS and not result.learning
        )
        earlier = self.outlier_shares
        surge = _excess(outliers, records, self.outlier_shares)
        arrival = _excess(newcomers, records, self.newcomer_shares)
        self.records += records
        self.outlier_shares = [*self.outlier_shares[1 - REMEMBERED_GROUPS :], outliers / records]
        self.newcomer_shares = [*self.newcomer_shares[1 - REMEMBERED_GROUPS :], newcomers / records]
        if not ready:
            return None
        if arrival >= 1:
            finding = max(clusters, key=lambda finding: finding.count)
            return _report("new_cluster", finding.sentence, finding, arrival, span, pages=True)
        if surge >= 1:
            words = f"{outliers:,} of {records:,} records fitted no cluster (usually {median(earlier):.1%})."
            cause = next((finding for finding in findings if finding.kind == "outlier"), None)
            return _report("surge", words, cause, surge, span, pages=True)
        if window := next((finding for finding in new if finding.kind == "window"), None):
            return _report("window", window.sentence, window, 0.5, span, pages=False)
        return None


def _excess(count: int, records: int, shares: list[float]) -> float:
    """The count over what would be a surge: twice the second highest share so far, and more than chance.

    It is 0 for a count that is too small for any past.
    """
    if count < max(SMALLEST_SURGE * records, FEWEST_RECORDS):
        return 0.0
    expected = records * (sorted(shares)[-2:] or [0.0])[0]
    return count / max(2 * expected + 4 * math.sqrt(expected), SMALLEST_SURGE * records, FEWEST_RECORDS)


def _explains(finding: Finding, incident: Incident, span: GroupSpan) -> bool:
    if finding.kind in ("outlier", "new_cluster") and finding.rows:
        for row in finding.rows:
            if incident.first_row <= row <= incident.last_row:
                return True
        if incident.last_row < span.first_row:
            return False
    return not set(finding.variables).isdisjoint(incident.variables)


def _report(
    kind: str, words: str, cause: Finding | None, size: float, span: GroupSpan, pages: bool
) -> Report:
    return Report(
        kind=kind,
        first_row=span.first_row,
        peak_row=span.last_row,
        last_row=span.last_row,
        start_time=span.start_time,
        end_time=span.end_time,
        size=size,
        sentence=words,
        deviations=[Deviation(variable=name, evidence=kind) for name in (cause.variables if cause else [])],
        pages=pages,
    )
