"""Incidents as they are stored, the log of their turns, and what users have said of them."""

import hashlib
from dataclasses import dataclass, field

import msgspec

from anabranch.incidents.results import ALERT_SCORE, Incident, NoticeKind, Verdict
from anabranch_connectors.store.model import QueuedFinding

OPEN, CLOSED, NOTICES = "incidents:open", "incidents:closed", "notices"
"""Tables. Open incidents have their own, so that no cap on history drops one."""
SILENCE = "silence"


@dataclass(slots=True, kw_only=True)
class StoredIncident(Incident):
    """An incident with the groups that it spans, and what users have said of it.

    Attributes:
        last_group: It may be the group that is still filling.
        accepted: True if a user has taken its level as normal.
        muted: True while a mute holds back its alerts.
    """

    first_group: int = 0
    last_group: int = 0
    verdict: Verdict | None = None
    note: str = ""
    accepted: bool = False
    muted: bool = False


@dataclass(slots=True, kw_only=True)
class StoredNotice:
    """A turn in an incident's life, committed with the records that caused it. Ids count from 1.

    `time` is that of the commit. `incident` is as it stood when record `row`, of `group`, had been read.
    """

    id: int
    kind: NoticeKind
    row: int
    group: int
    time: float
    incident: StoredIncident


@dataclass(slots=True)
class Review:
    """A user's word on an incident."""

    verdict: Verdict | None
    note: str = ""
    accepted: bool = False


@dataclass(slots=True, kw_only=True)
class Mute:
    """Holds back alerts from `start` to `until`: of one key or all, and of some variables or all.

    One that was set on a `finding` has its `subject`, and hides the findings that say the same. Only such a
    mute may have no end. It then holds back no alert but a silence's: the verdict that goes with it quiets
    what is no larger.
    """

    id: str
    start: float = 0.0
    until: float | None = None
    key: str | None = None
    variables: list[str] = field(default_factory=list)
    note: str = ""
    subject: str | None = None
    finding: int | None = None

    def is_over(self, now: float) -> bool:
        return self.until is not None and self.until <= now

    def holds_back(self, incident: Incident) -> bool:
        if self.subject is not None:
            return self.subject == subject_of(incident) and (
                self.until is not None or incident.kind == SILENCE
            )
        named = not self.variables or (incident.variables and set(incident.variables) <= set(self.variables))
        return bool(named) and self.key in (None, incident.key)

    def hides(self, finding: QueuedFinding) -> bool:
        outgrown = finding.kind == "shift" and finding.incident is not None and finding.score >= ALERT_SCORE
        return self.subject == finding.subject and (
            self.until is not None or finding.id == self.finding or not outgrown
        )


def finding_mute(subject: str, finding: int | None = None, until: float | None = None) -> Mute:
    """A subject has one mute at most, so its id follows from it."""
    return Mute(
        id=hashlib.sha256(subject.encode()).hexdigest()[:16], subject=subject, finding=finding, until=until
    )


def subject_of(incident: Incident) -> str:
    """The same for incidents that say the same thing at different times."""
    subject = "silent" if incident.kind == SILENCE else f"shift:{sorted(map(str, incident.variables))}"
    return subject if incident.key is None else f"{subject}:{incident.key}"


decode_incident = msgspec.msgpack.Decoder(StoredIncident).decode
decode_notice = msgspec.msgpack.Decoder(StoredNotice).decode
