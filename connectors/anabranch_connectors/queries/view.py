"""The one way to read a stream's results: for the API, the dashboard and the report alike."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import msgspec
import numpy as np

from anabranch.stream.results import FULL_SPACE, Finding, WindowSummary
from anabranch_connectors.config.stream import StreamInfo
from anabranch_connectors.queries import details, rivers, times
from anabranch_connectors.queries.answers import (
    Agreement,
    ClusterProfile,
    Outlier,
    River,
    SourceProgress,
    StreamStatus,
    Trace,
)
from anabranch_connectors.queries.incidents import mutes_in_force, read_incidents
from anabranch_connectors.queries.matching import RecordQuery
from anabranch_connectors.queries.records import SORTS, RecordPage, page_of_records
from anabranch_connectors.queries.status import status_of
from anabranch_connectors.store import samples, segments
from anabranch_connectors.store.incidents import NOTICES, StoredIncident, StoredNotice, decode_notice
from anabranch_connectors.store.model import (
    Event,
    GroupDetail,
    LineageEntry,
    NotFound,
    Progress,
    ProvisionalLabels,
    QueuedFinding,
    Record,
    RejectedRecord,
    progress_of,
)
from anabranch_connectors.store.points import Point, merge_spaces
from anabranch_connectors.store.storage import StreamStorage
from anabranch_connectors.store.windows import read_windows

AGREEMENT_GROUPS = 24

_finding = msgspec.msgpack.Decoder(QueuedFinding).decode
_lineage = msgspec.msgpack.Decoder(list[LineageEntry]).decode
_rejected = msgspec.msgpack.Decoder(RejectedRecord).decode
_event = msgspec.msgpack.Decoder(Event).decode


class StreamView:
    """Every answer is of committed results, and costs about the same however long the stream has run.

    `first` and `last` are groups, both included. None means from the start, or up to the newest.
    """

    def __init__(self, info: StreamInfo, storage: StreamStorage) -> None:
        self.info, self.storage = info, storage
        self.name = info.name

    def exists(self) -> bool:
        return self.storage.documents("serial") != [None]

    def progress(self) -> Progress:
        return progress_of(*self.storage.documents("progress"))

    def status(self) -> StreamStatus:
        return status_of(self.info, self.storage.snapshot())

    def river(
        self, space: int = FULL_SPACE, first: int | None = None, last: int | None = None, points: int = 300
    ) -> River:
        return self.rivers([space], first, last, points)[0]

    def rivers(
        self, spaces: Sequence[int], first: int | None = None, last: int | None = None, points: int = 300
    ) -> list[River]:
        step, found = self.history(first, last, points)
        return [rivers.river_of(space, step, found) for space in spaces]

    def trace(
        self, variable: str, first: int | None = None, last: int | None = None, points: int = 300
    ) -> Trace:
        return self.traces([variable], first, last, points)[0]

    def traces(
        self, variables: Sequence[str], first: int | None = None, last: int | None = None, points: int = 300
    ) -> list[Trace]:
        step, found = self.history(first, last, points)
        traces = []
        for variable in variables:
            trace = rivers.trace_of(variable, step, found)
            if trace is None and variable not in self.progress().variables:
                raise NotFound(f"The stream {self.name!r} has no variable {variable[:120]!r} in that range.")
            traces.append(trace or rivers.empty_trace(variable, step, found))
        return traces

    def groups_between(self, since: float | None = None, until: float | None = None) -> tuple[int, int]:
        """The first and the last group with a record in this span of time. With none, first is past last."""
        span = (-math.inf if since is None else since), (math.inf if until is None else until)
        return times.groups_between(self.storage, self.progress().groups, *span)

    def window(self, window: int) -> WindowSummary:
        for summary in read_windows(self.storage, window, window):
            return summary
        raise NotFound(f"The stream {self.name!r} has no window {window:,}.")

    def windows_from(self, window: int = 0) -> Iterator[WindowSummary]:
        return read_windows(self.storage, window)

    def window_at(self, group: int) -> WindowSummary:
        newest = self._check_group(group).window or 0
        summary = self.window(newest)
        if summary.first_group <= group:
            return summary
        return self.window(bisect_left(range(newest), group, key=lambda id: self.window(id).last_group))

    def windows(
        self, first: int | None = None, last: int | None = None, limit: int = 100
    ) -> list[WindowSummary]:
        """The newest that overlap the range, oldest first."""
        first, last = self._range(first, last)
        if first > last:
            return []
        newest = self.window_at(last).id
        oldest = max(newest - limit + 1, self.window_at(first).id if first else 0)
        return list(read_windows(self.storage, oldest, newest))

    def findings(
        self,
        limit: int = 100,
        kind: str | None = None,
        muted: bool = False,
        first: int | None = None,
        last: int | None = None,
    ) -> list[QueuedFinding]:
        """Most important first. Those whose subject is muted are left out, unless `muted`."""
        mutes = mutes_in_force(self.storage)
        chosen = []
        for finding in map(_finding, self.storage.rows("findings", -math.inf, math.inf)):
            finding.muted = any(mute.hides(finding) for mute in mutes)
            if (
                (muted or not finding.muted)
                and kind in (None, finding.kind)
                and (first is None or finding.last_group >= first)
                and (last is None or finding.first_group <= last)
            ):
                chosen.append(finding)
        return sorted(chosen, key=lambda finding: (-finding.score, -finding.last_group))[:limit]

    def finding(self, finding: int) -> QueuedFinding:
        for stored in map(_finding, self.storage.rows("findings", finding, finding)):
            stored.muted = any(mute.hides(stored) for mute in mutes_in_force(self.storage))
            return stored
        raise NotFound(f"The stream {self.name!r} has no finding {finding:,}.")

    def incidents(
        self, open: bool | None = None, newest: bool = False, first: int = 0, last: float = math.inf
    ) -> Iterator[StoredIncident]:
        """Those with ids from `first` to `last`, oldest or `newest` first. They are read as they are used."""
        return read_incidents(self.storage, first, last, open, newest)

    def incident(self, incident: int) -> StoredIncident:
        for stored in self.incidents(first=incident, last=incident):
            return stored
        raise NotFound(f"The stream {self.name!r} has no incident {incident:,}.")

    def notices(self, after: int = 0, limit: int = 1_000) -> list[StoredNotice]:
        return list(map(decode_notice, self.storage.rows(NOTICES, after + 1, math.inf, limit)))

    def samples(self, finding: Finding) -> list[Record]:
        return samples.read(self.storage, finding.rows)

    def group(self, index: int) -> GroupDetail:
        self._check_group(index)
        return segments.read_frame(segments.frame_of(self.storage, index))

    def records(self, query: RecordQuery, skip: int = 0, limit: int = 100) -> RecordPage:
        """A page of the records that are still on disk. Its cost grows with the range."""
        return page_of_records(self.storage, self.completed(query), skip, limit)

    def completed(self, query: RecordQuery) -> RecordQuery:
        """With its range filled in, and its key as a condition on the column that holds the keys."""
        progress, where = self.progress(), query.where
        first, last = self._range(query.first, query.last, progress.groups)
        if query.key is not None:
            if progress.shape.key_column is None:
                raise NotFound(f"The stream {self.name!r} is no fleet, so it has no keys.")
            where += ((progress.shape.key_column, query.key),)
        named = {column for column, _ in where} | ({query.sort} - set(SORTS))
        if unknown := named - {*progress.variables, *progress.text_columns}:
            if first <= last:  # an older part of the stream may have had other columns
                oldest = self.group(min(last, max(first, segments.first_stored_group(self.storage) or 0)))
                unknown -= {*oldest.variables, *oldest.text.column_names}
            for name in unknown:
                raise NotFound(f"The stream {self.name!r} has no column {name[:120]!r}.")
        return replace(query, first=first, last=last, key=None, where=where)

    def outliers(
        self,
        limit: int = 100,
        first: int | None = None,
        last: int | None = None,
        space: int = FULL_SPACE,
        skip: int = 0,
    ) -> list[Outlier]:
        """The farthest `limit` among the groups that are still on disk, without the first `skip` of them."""
        first, last = self._range(first, last)
        return details.ranked_outliers(self.storage, first, last, space, limit, skip) if first <= last else []

    def clusters(
        self,
        space: int = FULL_SPACE,
        first: int | None = None,
        last: int | None = None,
        limit: int = 30,
        text: bool = True,
    ) -> list[ClusterProfile]:
        """The largest first. Over a long range, the range is widened to whole buckets of the river.

        Without `text`, `commonest` stays empty, which spares reading the range's records.
        """
        _, found = self.history(first, last, 512)
        total = merge_spaces(
            [point.spaces[space] for point in found if space in point.spaces],
            max(limit, details.COMPARED_CLUSTERS),
        )
        profiles = details.cluster_profiles(self.storage, space, total)[:limit]
        if text:
            details.count_text(self.storage, space, profiles, total)
        return profiles

    def lineage(
        self, space: int = FULL_SPACE, first: int | None = None, last: int | None = None, limit: int = 1_000
    ) -> list[LineageEntry]:
        """The newest in the range, oldest first."""
        first, last = self._range(first, last)
        rows = self.storage.rows(
            "lineage" if space == FULL_SPACE else "lineage:subspaces", first, last, newest=True
        )
        entries = (entry for row in rows for entry in reversed(_lineage(row)) if entry.space == space)
        return list(islice(entries, limit))[::-1]

    def agreement(self, first: int | None = None, last: int | None = None) -> list[Agreement]:
        first, last = self._range(first, last)
        first = max(first, segments.first_stored_group(self.storage) or 0)
        sample = np.linspace(first, last, max(0, min(AGREEMENT_GROUPS, last - first + 1))).round()
        return details.agreements(self.storage, map(int, sample))

    def waiting(self) -> ProvisionalLabels:
        (stored,) = self.storage.documents("waiting")
        return (
            msgspec.msgpack.decode(stored, type=ProvisionalLabels)
            if stored
            else ProvisionalLabels([], [], [])
        )

    def rejected(self, start: int = 0, limit: int = 100) -> list[RejectedRecord]:
        return [_rejected(row) for row in self.storage.rows("rejected", start, math.inf, limit)]

    def events(self, after: int = 0, limit: int = 1_000) -> list[Event]:
        return [_event(row) for row in self.storage.rows("events", after + 1, math.inf, limit)]

    def source_position(self, source: str) -> int:
        """All of the source before this position has been processed."""
        return self.source(source).position

    def source(self, source: str) -> SourceProgress:
        position, digest = self.storage.documents(f"source:{source}", f"digest:{source}")
        return SourceProgress(source, int(position or 0), (digest or b"").decode())

    def _range(self, first: int | None, last: int | None, groups: int | None = None) -> tuple[int, int]:
        newest = (self.progress().groups if groups is None else groups) - 1
        return max(0, int(first or 0)), newest if last is None else min(int(last), newest)

    def history(self, first: int | None, last: int | None, points: int) -> tuple[int, list[Point]]:
        """At most so many points that cover the range, and the groups in each."""
        groups = self.progress().groups
        return rivers.history(self.storage, *self._range(first, last, groups), max(1, points), groups)

    def _check_group(self, index: int) -> Progress:
        progress = self.progress()
        if not 0 <= index < progress.groups:
            raise NotFound(f"The stream {self.name!r} has {progress.groups:,} groups, so none is {index:,}.")
        return progress
