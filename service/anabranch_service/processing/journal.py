"""Turns what the engine finds into the writes of the next commit."""

import time
from collections.abc import Callable
from dataclasses import fields
from typing import Any

import msgspec

from anabranch import SubspaceStream
from anabranch.stream.results import FULL_SPACE, Finding, GroupResult, WindowSummary
from anabranch_connectors.packing import plain
from anabranch_connectors.store import samples, windows
from anabranch_connectors.store.model import (
    Event,
    EventKind,
    GroupDetail,
    LatestChange,
    LineageEntry,
    QueuedFinding,
    RejectedRecord,
)
from anabranch_connectors.store.points import point_of, roll_up
from anabranch_connectors.store.segments import SegmentWriter
from anabranch_connectors.store.storage import Writes
from anabranch_service.processing.state import Announced, State

KEPT_EVENTS = 10_000
KEPT_REJECTED = 10_000
KEPT_LINEAGE = 5_000
"""Groups with any birth, split, merge, expiry or return."""
_RECALLED_STARTS = 32
_NEWSWORTHY = 0.05  # the gain in score that earns a finding another event
_FINDING_FIELDS = [field.name for field in fields(Finding)]


encode = msgspec.msgpack.Encoder(enc_hook=plain).encode


class Journal:
    """Collects results until `close`. During a replay `segments` is None, and `discard` drops the rest."""

    def __init__(self, state: State, engine: SubspaceStream) -> None:
        self._state, self._engine = state, engine
        self.segments: SegmentWriter | None = None
        self.discard()

    def discard(self) -> None:
        self.writes = Writes()
        self._events: list[tuple[EventKind, Any]] = []
        self._findings: dict[int, Finding] = {}
        self._news: dict[int, None] = {}
        self._later: dict[tuple[str, int], Callable[[], Any] | None] = {}
        self._groups: list[tuple[int, int, int, int]] = []
        self._rejected: list[str] = []

    def event(self, kind: EventKind, data: Any) -> None:
        self._events.append((kind, data))

    def replace_later(self, table: str, key: int, make: Callable[[], Any] | None) -> None:
        """For a row that may change many times before the commit. None removes it."""
        self._later[table, key] = make

    def group(self, result: GroupResult, detail: GroupDetail) -> None:
        state = self._state
        span = (
            None if detail.start_time is None else (detail.start_time, detail.end_time or detail.start_time)
        )
        point = point_of(result, span, None if detail.surprise is None else float(detail.surprise.max()))
        if self.segments:
            self.segments.add(point, detail)
        roll_up(state.unfinished, point, self.writes)
        state.starts = [*state.starts[1 - _RECALLED_STARTS :], detail.start_time]
        self._groups.append((result.group, len(detail.rows), int(result.full.outliers), result.window))
        if result.closed_window:
            self._window(result.closed_window)
        if result.restructured and (window := self._engine.window):
            self._window(window)
            change = window.amendments[-1] if window.amendments else window.change
            state.progress.latest_change = LatestChange(change.sentence, result.group, detail.start_time)
        if result.lineage:
            self._lineage(result, detail.start_time)
        most = samples.kept_rows(len(detail.variables))
        rows: set[int] = set()
        for finding in result.findings:
            self.finding(finding)
            sampled = zip(finding.rows[:most], finding.groups, strict=False)
            rows.update(int(row) for row, group in sampled if group == result.group)
        if rows:
            samples.keep(state.sampled, detail, sorted(rows), self.writes)

    def finding(self, finding: Finding) -> None:
        state, progress = self._state, self._state.progress
        known = state.announced.get(finding.id)
        if known is None:
            age = min(len(state.starts), max(1, progress.groups - finding.first_group))
            known = Announced(-1.0, finding.active, state.starts[-age] if age else None, None)
            state.announced[finding.id] = known
        if finding.last_group >= progress.groups - 1 or known.end_time is None:
            known.end_time = progress.end_time
        if finding.score >= known.score + _NEWSWORTHY or finding.active != known.active:
            known.score, known.active = float(finding.score), bool(finding.active)
            self._news[finding.id] = None
        self._findings[finding.id] = finding

    def rejected(self, record: RejectedRecord) -> None:
        self.writes.append("rejected", record.id, encode(record), KEPT_REJECTED)
        self.writes.rows["rejected"].pop(record.id - KEPT_REJECTED, None)
        self._rejected.append(record.cause)

    def forget_findings(self) -> None:
        """Removes the findings that the engine no longer keeps, and the samples that none refers to."""
        state, kept = self._state, self._engine.findings
        for key in state.announced.keys() - {finding.id for finding in kept}:
            if key < 0:
                continue  # a silence of format 1, which the engine never kept
            del state.announced[key]
            self._findings.pop(key, None)
            self.writes.remove("findings", key)
        most = samples.kept_rows(len(state.order))
        needed = {row for finding in kept for row in finding.rows[:most]}
        needed.update(row for followed in state.followed.values() for row in followed.rows[:most])
        samples.forget(state.sampled, needed, self.writes)

    def close(self) -> Writes:
        """Writes the segment files, and returns the rest for the commit."""
        writes, progress = self.writes, self._state.progress
        if self.segments:
            self.segments.flush(writes)
        if self._groups and (window := self._engine.window):
            writes.replace(windows.TABLE, window.id, encode(window))
        for (table, key), make in self._later.items():
            if make:
                writes.replace(table, key, encode(make()))
            else:
                writes.remove(table, key)
        for key, finding in self._findings.items():
            queued = self._queued(finding)
            writes.replace("findings", key, encode(queued))
            if key in self._news:
                self.event("finding", queued)
        if self._rejected:
            self.event("rejected", {"count": len(self._rejected), "cause": self._rejected[-1]})
        if self._groups:
            groups, *columns = zip(*self._groups, strict=True)
            data = dict(zip(("records", "outliers", "windows"), columns, strict=True))
            self.event("groups", {"first_group": groups[0], "last_group": groups[-1], **data})
        now = time.time()
        for kind, payload in self._events:
            progress.last_event += 1
            event = Event(progress.last_event, kind, now, payload)
            writes.append("events", event.id, encode(event), KEPT_EVENTS)
        self.discard()
        return writes

    def _queued(self, finding: Finding) -> QueuedFinding:
        known = self._state.announced[finding.id]
        values = [getattr(finding, name) for name in _FINDING_FIELDS]
        return QueuedFinding(*values, known.start_time, known.end_time)  # type: ignore[call-arg]

    def _window(self, window: WindowSummary) -> None:
        packed = encode(window)
        self.writes.replace(windows.TABLE, window.id, packed)
        self.event("window", msgspec.Raw(packed))

    def _lineage(self, result: GroupResult, moment: float | None) -> None:
        entries = [
            LineageEntry(result.group, moment, kind, space, cluster, None if other < 0 else other)
            for kind, space, cluster, other in result.lineage
        ]
        for table, full in (("lineage", True), ("lineage:subspaces", False)):
            if chosen := [entry for entry in entries if (entry.space == FULL_SPACE) == full]:
                self.writes.append(table, result.group, encode(chosen), KEPT_LINEAGE)
