"""Moves the alerts that the pipeline has committed to the outbox, but for those that are held back."""

import time
from collections.abc import Iterator
from urllib.parse import quote

import msgspec

from anabranch.incidents.results import ALERT_SCORE
from anabranch_connectors.queries.incidents import mutes_in_force
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.bookmarks import Bookmarks
from anabranch_connectors.store.incidents import SILENCE, StoredIncident, StoredNotice, subject_of
from anabranch_service.alerts.message import Alert, AlertType
from anabranch_service.alerts.outbox import Outbox

OLD_NEWS_SECONDS = 3_600
"""When a stream is first watched, what closed before this is history."""
_STEP = 1_000


class Told(msgspec.Struct):
    """What has been said of one stream.

    Attributes:
        notice: The last that was seen.
        lasting: The open incidents that were told. Their end is told too.
        held: The open incidents that are told as soon as nothing holds them back.
        cooling: When each subject was last told.
    """

    watched_since: float = msgspec.field(default_factory=time.time)
    notice: int = 0
    lasting: set[int] = set()
    held: set[int] = set()
    cooling: dict[str, float] = {}
    held_back: int = 0


class Alerts:
    def __init__(self, outbox: Outbox, base_url: str) -> None:
        self._outbox, self._base_url = outbox, base_url.rstrip("/")

    def visit(self, view: StreamView, bookmarks: Bookmarks) -> bool:
        """Queues the alerts of some new notices, in one step with its place. True if there may be more."""
        told = bookmarks.get("alerts", Told)
        before = msgspec.json.encode(told)
        notices = view.notices(told.notice, _STEP)
        alerts = list(_Visit(view, told, self._base_url).alerts(notices))
        if msgspec.json.encode(told) != before:
            with self._outbox.adding(
                view.name, [(alert.id, msgspec.json.encode(alert)) for alert in alerts]
            ) as step:
                bookmarks.put("alerts", told, step)
        return len(notices) == _STEP


class _Visit:
    def __init__(self, view: StreamView, told: Told, base_url: str) -> None:
        self.view, self.told, self.now = view, told, time.time()
        self.settings, self.mutes = view.info.config.alerts, mutes_in_force(view.storage)
        self.page = f"{base_url}/streams/{quote(view.name)}"

    def alerts(self, notices: list[StoredNotice]) -> Iterator[Alert]:
        told, since = self.told, self.now - self.settings.cool_down
        told.cooling = {subject: last for subject, last in told.cooling.items() if last > since}
        for notice in notices:
            yield from self._on_notice(notice)
            told.notice = notice.id
        if told.held and len(notices) < _STEP:
            for incident in self.view.incidents(open=True, first=min(told.held), last=max(told.held)):
                if (
                    incident.id in told.held
                    and incident.verdict != "false_alarm"
                    and self._may_tell(incident)
                ):
                    yield self._first_word(incident, incident.last_group)

    def _on_notice(self, notice: StoredNotice) -> Iterator[Alert]:
        told, incident = self.told, notice.incident
        if incident.id in told.lasting:
            if notice.kind == "closed":
                told.lasting.remove(incident.id)
                yield self._alert(
                    "resumed" if incident.kind == SILENCE else "cleared", incident, notice.group
                )
            elif self._may_tell(incident, again=True):
                yield self._alert("worse", incident, notice.group, f"-{notice.row}")
        elif notice.kind == "closed":
            told.held_back += incident.id in told.held
            told.held.discard(incident.id)
        elif incident.alert or self.settings.min_score <= incident.score < ALERT_SCORE:
            if notice.time > told.watched_since - OLD_NEWS_SECONDS and self._may_tell(incident):
                yield self._first_word(incident, notice.group)
            else:
                told.held.add(incident.id)

    def _may_tell(self, incident: StoredIncident, again: bool = False) -> bool:
        return (
            self.settings.enabled
            and (incident.score >= self.settings.min_score or incident.kind == SILENCE)
            and (again or subject_of(incident) not in self.told.cooling)
            and not any(mute.holds_back(incident) for mute in self.mutes)
        )

    def _first_word(self, incident: StoredIncident, group: int) -> Alert:
        self.told.held.discard(incident.id)
        self.told.lasting.add(incident.id)
        if self.settings.cool_down:
            self.told.cooling[subject_of(incident)] = self.now
        return self._alert("silent" if incident.kind == SILENCE else "incident", incident, group)

    def _alert(self, kind: AlertType, incident: StoredIncident, group: int, turn: str = "") -> Alert:
        held_back, self.told.held_back = self.told.held_back, 0
        return Alert(
            id=f"{self.view.info.uid}-{kind}-{incident.id}{turn}",
            type=kind,
            stream=self.view.name,
            time=self.now,
            sentence=incident.sentence,
            link=f"{self.page}?incident={incident.id}",
            group=group,
            held_back=held_back,
            incident=incident,
        )
