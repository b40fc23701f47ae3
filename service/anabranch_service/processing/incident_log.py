"""Turns what the detector finds into the writes of the next commit: incidents, notices and their findings."""

import time
from bisect import bisect_right
from dataclasses import fields
from functools import partial

import msgspec

from anabranch.incidents.results import ALERT_SCORE, Detection, Incident, Notice
from anabranch_connectors.store import samples
from anabranch_connectors.store.incidents import (
    CLOSED,
    NOTICES,
    OPEN,
    SILENCE,
    StoredIncident,
    StoredNotice,
    subject_of,
)
from anabranch_connectors.store.model import GroupDetail, QueuedFinding
from anabranch_service.processing.journal import Journal, encode
from anabranch_service.processing.state import Followed, State

KEPT_INCIDENTS = KEPT_NOTICES = 10_000
KEPT_FINDINGS = 500
"""Of closed incidents: the newest keep their own finding, and its sample records."""
_SAMPLES, _RECALLED_GROUPS = 4, 256
_RAISED_BY_GROUPS = ("new_cluster", "surge", "window")
_FIELDS = [field.name for field in fields(Incident)]


class IncidentLog:
    def __init__(self, state: State, journal: Journal) -> None:
        self._state, self._progress, self._journal = state, state.progress, journal
        self.kept: int | None = KEPT_INCIDENTS

    def note(self, detection: Detection, sent: float | None) -> None:
        """`sent` is when the records arrived, which stands in for times that they lack."""
        for notice in detection.notices:
            self._follow(notice.incident, sent)
            self._announce(notice)
        for incident in detection.incidents:
            self._follow(incident, sent)
            self._state.unsettled[incident.id] = incident
            self._store(incident)

    def settle(self, group: GroupDetail) -> None:
        """Once a group has closed, the findings of its incidents can name it and show its records."""
        state = self._state
        first, last = int(group.rows[0]), int(group.rows[-1])
        for incident in state.unsettled.values():
            followed = state.followed[incident.id]
            for row in (
                (incident.first_row, incident.peak_row)
                if _has_finding(incident) and incident.kind != SILENCE
                else ()
            ):
                if first <= row <= last and row not in followed.rows and row in group.rows:
                    samples.keep(state.sampled, group, [row], self._journal.writes)
                    # The worst first, and the onset stays last.
                    followed.rows.insert(0, row)
                    followed.groups.insert(0, group.index)
                    del followed.rows[_SAMPLES - 1 : -1], followed.groups[_SAMPLES - 1 : -1]
            self._store(incident)
        state.unsettled = {}
        state.first_rows = [*state.first_rows[1 - _RECALLED_GROUPS :], last + 1]
        if (excess := len(state.followed) - self._progress.open_incidents - KEPT_FINDINGS) > 0:
            for number in [number for number, each in state.followed.items() if not each.open][:excess]:
                del state.followed[number]
                self._journal.replace_later("findings", state.finding_base - number, None)

    def _follow(self, incident: Incident, sent: float | None) -> None:
        progress, followed = self._progress, self._state.followed.get(incident.id)
        if followed is None:
            first = self._group_of(incident.first_row)
            followed = self._state.followed[incident.id] = Followed(first, first, -1, sent, sent)
            progress.incidents = max(progress.incidents, incident.id + 1)
            progress.open_incidents += 1
        if incident.last_row != followed.last_row:
            followed.last_row, followed.last_group = incident.last_row, self._group_of(incident.last_row)
            followed.last_sent = sent or followed.last_sent
        progress.open_incidents += incident.open - followed.open
        paged = incident.alert or followed.paged
        progress.alerts += paged - followed.paged
        progress.open_alerts += (paged and incident.open) - (followed.paged and followed.open)
        followed.open, followed.paged = incident.open, paged

    def _group_of(self, row: int) -> int:
        """Of a recent row. The last of `first_rows` is that of the group that is filling."""
        first_rows = self._state.first_rows
        return max(0, self._progress.groups - len(first_rows) + max(1, bisect_right(first_rows, row)))

    def _announce(self, notice: Notice) -> None:
        progress, journal = self._progress, self._journal
        incident = self._stored(notice.incident, self._state.followed[notice.incident.id])
        progress.last_notice += 1
        stored = StoredNotice(
            id=progress.last_notice,
            kind=notice.kind,
            row=notice.row,
            group=self._group_of(notice.row),
            time=time.time(),
            incident=incident,
        )
        journal.writes.append(NOTICES, stored.id, encode(stored), KEPT_NOTICES)
        journal.event("incident", {"change": notice.kind, **msgspec.msgpack.decode(encode(incident))})
        if _has_finding(incident):
            journal.event("finding", self._finding(notice.incident, self._state.followed[incident.id]))

    def _store(self, incident: Incident) -> None:
        journal, followed = self._journal, self._state.followed[incident.id]
        journal.replace_later(
            OPEN if incident.open else CLOSED, incident.id, partial(self._stored, incident, followed)
        )
        if not incident.open:
            journal.replace_later(OPEN, incident.id, None)
            if self.kept:
                journal.writes.caps[CLOSED] = self.kept
        if _has_finding(incident):
            number = self._state.finding_base - incident.id
            journal.replace_later("findings", number, partial(self._finding, incident, followed))

    def _stored(self, incident: Incident, followed: Followed) -> StoredIncident:
        values = {name: getattr(incident, name) for name in _FIELDS}
        stored = StoredIncident(**values, first_group=followed.first_group, last_group=followed.last_group)
        if stored.start_time is None:
            stored.start_time, stored.end_time = followed.first_sent, followed.last_sent
        if _has_finding(incident):
            stored.findings = [self._state.finding_base - incident.id, *incident.findings]
        return stored

    def _finding(self, incident: Incident, followed: Followed) -> QueuedFinding:
        """It names only groups that have closed, since others cannot be shown."""
        stored, newest = self._stored(incident, followed), max(0, self._progress.groups - 1)
        first, last = min(followed.first_group, newest), min(followed.last_group, newest)
        return QueuedFinding(
            id=stored.findings[0],
            kind="silent" if incident.kind == SILENCE else "shift",
            subject=subject_of(incident),
            score=incident.score if incident.alert else min(incident.score, ALERT_SCORE - 0.01),
            first_group=first,
            last_group=last,
            count=last - first + 1,
            variables=list(incident.variables),
            rows=list(followed.rows),
            groups=list(followed.groups),
            sentence=incident.sentence,
            active=incident.open,
            start_time=stored.start_time,
            end_time=stored.end_time,
            incident=incident.id,
        )


def _has_finding(incident: Incident) -> bool:
    """Those that a group raised have the engine's findings instead."""
    return incident.kind not in _RAISED_BY_GROUPS
