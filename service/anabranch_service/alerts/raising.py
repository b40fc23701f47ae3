"""Decides which of a stream's events are worth waking someone for."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal
from urllib.parse import quote

import msgspec

from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.bookmarks import Bookmarks
from anabranch_connectors.store.model import Event, NotFound, QueuedFinding
from anabranch_service.alerts.outbox import Outbox
from anabranch_service.alerts.surge import REMEMBERED_GROUPS, SurgeWatch

AlertType = Literal["finding", "cleared", "silent", "resumed", "surge"]

MOST_IN_COOL_DOWN = 10
"""Beyond so many subjects within one cool-down, only a finding that outscores them all raises an alert."""
OLD_NEWS_SECONDS = 3_600
"""When a stream is first watched, its events before this are history."""
_STEP_EVENTS, _REMEMBERED_FINDINGS = 1_000, 2_000


class Alert(msgspec.Struct, kw_only=True):
    """A webhook's body. `held_back` counts the alerts that cool-downs have stopped since the last one."""

    id: str
    type: AlertType
    stream: str
    time: float
    sentence: str
    link: str
    group: int
    held_back: int = 0
    finding: QueuedFinding | None = None


class Memory(msgspec.Struct):
    """What has been seen and said of one stream.

    Attributes:
        event, group: The last that were seen.
        lasting: The findings that an alert has said to last. Their end raises another.
        cooling: The time and score of each subject's last alert.
        held: The findings that a cool-down stopped, and whether each lasts.
    """

    watched_since: float = msgspec.field(default_factory=time.time)
    event: int = 0
    group: int = -1
    lasting: set[int] = set()
    cooling: dict[str, tuple[float, float]] = {}
    held: dict[int, bool] = {}
    held_back: int = 0


class Alerts:
    def __init__(self, outbox: Outbox, base_url: str) -> None:
        self._outbox, self._base_url = outbox, base_url.rstrip("/")
        self._watches: dict[str, tuple[str, int, SurgeWatch]] = {}

    def visit(self, view: StreamView, bookmarks: Bookmarks) -> bool:
        """Queues the alerts of some new events, in one step with its place. True if there may be more."""
        memory = bookmarks.get("alerts", Memory)
        before = msgspec.json.encode(memory)
        events = view.events(memory.event, _STEP_EVENTS)
        review = _Review(view, memory, self._watch(view, memory.group), self._base_url)
        alerts = list(review.alerts(events))
        if msgspec.json.encode(memory) != before:
            with self._outbox.adding([(alert.id, msgspec.json.encode(alert)) for alert in alerts]) as step:
                bookmarks.put("alerts", memory, step)
        self._watches[view.name] = view.info.uid, memory.group, review.surges
        return len(events) == _STEP_EVENTS

    def _watch(self, view: StreamView, group: int) -> SurgeWatch:
        """River's detectors can be saved only as pickles, so a new one is shown the latest groups again."""
        uid, seen, watch = self._watches.pop(view.name, ("", -1, SurgeWatch()))
        if (uid, seen) == (view.info.uid, group):
            return watch
        watch = SurgeWatch()
        if group >= 0:
            river = view.river(first=max(0, group - REMEMBERED_GROUPS), last=group)
            for records, outliers in zip(river.records.tolist(), river.outliers.tolist(), strict=True):
                watch.update(records, outliers)
        return watch


class _Review:
    def __init__(self, view: StreamView, memory: Memory, surges: SurgeWatch, base_url: str) -> None:
        self.view, self.memory, self.surges = view, memory, surges
        self.settings = view.info.config.alerts
        self.page = f"{base_url}/streams/{quote(view.name)}"
        self.now = time.time()

    def alerts(self, events: list[Event]) -> Iterator[Alert]:
        memory = self.memory
        since = self.now - self.settings.cool_down
        memory.cooling = {subject: last for subject, last in memory.cooling.items() if last[0] > since}
        muted = self.view.storage.muted()
        for finding in self._findings(events):
            if self.settings.enabled and finding.subject not in muted:
                yield from self._on_finding(finding)
        for event in events:
            if event.kind == "groups":
                yield from self._on_groups(event)
        memory.event = events[-1].id if events else memory.event
        memory.held = _newest(memory.held)

    def _is_news(self, event: Event) -> bool:
        return event.time > self.memory.watched_since - OLD_NEWS_SECONDS

    def _findings(self, events: list[Event]) -> Iterator[QueuedFinding]:
        memory = self.memory
        if events and memory.event and events[0].id > memory.event + 1:  # The log has moved on meanwhile.
            yield from self.view.findings(_REMEMBERED_FINDINGS, first=memory.group)
        for event in filter(self._is_news, events):
            if event.kind == "finding":
                yield msgspec.convert(event.data, QueuedFinding)
        # What still lasts is told once its cool-down ends, or the last word on it would be "cleared".
        for number in [number for number, lasts in memory.held.items() if lasts]:
            memory.held[number] = False
            with suppress(NotFound):
                if (finding := self.view.finding(number)).active:
                    yield finding

    def _on_finding(self, finding: QueuedFinding) -> Iterator[Alert]:
        memory, silent = self.memory, finding.kind == "silent"
        if finding.id in memory.lasting:
            if not finding.active:
                memory.lasting.remove(finding.id)
                yield self._about(finding, "resumed" if silent else "cleared")
        elif finding.active if silent else finding.score >= self.settings.min_score:
            if self._may_tell(finding.subject, finding.score, capped=not silent):
                if finding.active:
                    memory.lasting.add(finding.id)
                memory.held.pop(finding.id, None)
                yield self._about(finding, "silent" if silent else "finding")
            else:
                memory.held_back += finding.id not in memory.held
                memory.held[finding.id] = finding.active

    def _on_groups(self, event: Event) -> Iterator[Alert]:
        counts = zip(event.data["records"], event.data["outliers"], strict=True)
        for group, (records, outliers) in enumerate(counts, event.data["first_group"]):
            self.memory.group = group
            usual = self.surges.update(records, outliers)
            if usual is None or not self.settings.enabled or not self._is_news(event):
                continue
            if not self._may_tell("outlier surge", 0.0, capped=False):
                self.memory.held_back += 1
                continue
            sentence = (
                f"Outliers have surged to {outliers / records:.1%} of the records, from a usual {usual:.1%}."
            )
            yield self._alert("surge", str(group), sentence, f"group={group}", group)

    def _may_tell(self, subject: str, score: float, capped: bool) -> bool:
        cooling = self.memory.cooling
        crowded = len(cooling) >= MOST_IN_COOL_DOWN and score <= max(last for _, last in cooling.values())
        if subject in cooling or (capped and crowded):
            return False
        if self.settings.cool_down:
            cooling[subject] = self.now, score
        return True

    def _about(self, finding: QueuedFinding, kind: AlertType) -> Alert:
        # A finding can return under its own id, so its group is part of the alert's.
        group = finding.last_group if kind == "cleared" else finding.first_group
        alert = self._alert(
            kind, f"{finding.id}-{finding.last_group}", finding.sentence, f"finding={finding.id}", group
        )
        alert.finding = finding
        return alert

    def _alert(self, kind: AlertType, key: str, sentence: str, query: str, group: int) -> Alert:
        held_back, self.memory.held_back = self.memory.held_back, 0
        return Alert(
            id=f"{self.view.info.uid}-{kind}-{key}",
            type=kind,
            stream=self.view.name,
            time=self.now,
            sentence=sentence,
            link=f"{self.page}?{query}",
            group=group,
            held_back=held_back,
        )


def _newest(findings: dict[int, bool]) -> dict[int, bool]:
    """Those that last are never forgotten."""
    over = [number for number, lasts in findings.items() if not lasts]
    forgotten = set(over[:-_REMEMBERED_FINDINGS])
    return {number: lasts for number, lasts in findings.items() if number not in forgotten}
