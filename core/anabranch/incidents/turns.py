"""How evidence that reads many records at once takes its place among the detector's own."""

from typing import NamedTuple

from anabranch.incidents.ledger import Ledger, Report, Subject

TOGETHER = 20
"""Within so many records of its key, two pieces of evidence are of one thing."""
GROWTH = 1.5
"""A size must grow by this factor before it may be worth a notice."""


class Turn(NamedTuple):
    """What became of an incident at the record `index`.

    Attributes:
        urgent: It may give a notice, so the detector must have read up to that record, and no further.
    """

    index: int  # type: ignore[assignment]
    subject: Subject
    report: Report
    urgent: bool
    closes: bool = False

    def enter(self, ledger: Ledger, row: int) -> None:
        if self.urgent and not self.closes:
            ledger.report(self.subject, self.report, row)
        elif ledger.get(self.subject):
            ledger.revise(self.subject, self.report)
        if self.closes:
            ledger.close(self.subject, row)


def known(time: float) -> float | None:
    return float(time) if time == time else None
