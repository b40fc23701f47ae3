"""`SubspaceStream`: groups in, results out."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.columns import as_columns, realign
from anabranch.intake.variables import Variable
from anabranch.simd import WIDTH, aligned
from anabranch.stream import display, snapshot
from anabranch.stream.clusters.prediction import Predictor
from anabranch.stream.clusters.workspace import Workspace
from anabranch.stream.density.change import count_one_sided
from anabranch.stream.findings.queue import FindingQueue
from anabranch.stream.findings.reporting import Reporter
from anabranch.stream.paper import model_for
from anabranch.stream.points import as_rows
from anabranch.stream.results import (
    FULL_SPACE,
    OUTLIER,
    Change,
    Finding,
    GroupResult,
    Prediction,
    ProfileRow,
    SpaceResult,
    WindowSummary,
)
from anabranch.stream.settings import MIN_GROUP_SIZE, StreamSettings, check_size
from anabranch.stream.subspaces import windows
from anabranch.stream.subspaces.arrangement import Arrangement, compare, opening
from anabranch.stream.subspaces.trees import strongest_links

Span = tuple[float, float]
MOST_AMENDMENTS = 100
"""A window's summary keeps this many of its latest amendments."""


class SubspaceStream:
    """Clusters a stream group by group, in the space of all its variables and in each subspace.

    No setting is needed; `StreamSettings` lists those that exist. The same groups always give the same
    results. One thread at a time may use a stream.

    >>> import numpy as np
    >>> group = np.random.default_rng(0).normal(size=(1000, 3))
    >>> group[:500, :2] += 20
    >>> result = SubspaceStream().update(group)
    >>> result.labels[[0, 999]].tolist(), [subspace.variables for subspace in result.subspaces]
    ([0, 1], [(0, 1)])
    """

    def __init__(self, **settings: Any) -> None:
        self.settings = StreamSettings(**settings)
        self.groups = 0
        self.records = 0
        self._model = model_for(self.settings)
        self._queue = FindingQueue()
        self._window: WindowSummary | None = None

    def update(
        self,
        group: Any,
        variables: Sequence[Variable] | None = None,
        rows: NDArray[np.int64] | None = None,
        span: Span | None = None,
    ) -> GroupResult:
        """Labels one group and learns from it. A group of under 30 records is only labelled.

        Args:
            group: A 2D array, a pandas or polars data frame, or an Arrow table. NaN and infinity are gaps.
            variables: Names for an array's columns, or the columns to take from a frame.
            rows: Each record's index in the input, for the findings' samples. By default they count from 0.
            span: The times of the first and last records, in seconds since the epoch, for the windows.
        """
        values, names = as_columns(group, variables)
        check_size(*values.shape)
        records = values.shape[1]
        if rows is not None and len(rows) != records:
            raise InputError(f"The group has {records:,} records, but rows names {len(rows):,}.")
        if records < MIN_GROUP_SIZE:
            result = self._label_only(values, names, span)
        else:
            result = self._learn(values, names, self.records if rows is None else rows, span)
        window = self._window
        assert window is not None
        window.last_group = self.groups
        window.records += records
        if span is not None:
            window.end_time = span[1]
        self.groups += 1
        self.records += records
        return result

    def learn_baseline(self, group: Any, variables: Sequence[Variable] | None = None) -> None:
        """Learns a group of normal records before the first update. It appears in no result."""
        if self.groups:
            raise InputError("A baseline must come before the stream's first group.")
        values, names = as_columns(group, variables)
        check_size(*values.shape)
        if values.shape[1] >= MIN_GROUP_SIZE:
            self._model.has_baseline = True
            self._learn(values, names, 0, None)
            self._queue = FindingQueue()

    def predict(self, records: Any, variables: Sequence[Variable] | None = None) -> Prediction:
        """Provisional full-space labels for any number of records. Nothing is learnt."""
        values, names = as_columns(records, variables)
        if not self._model.groups:
            return Prediction(
                np.full(values.shape[1], OUTLIER, np.int32), np.zeros(values.shape[1], np.float32)
            )
        return self._model.predictor(0).many(realign(values, names, self._model.names))

    def predictor(self) -> Predictor | None:
        """What `predict` uses, for callers with one record at a time. It is good until the next update."""
        return self._model.predictor(0) if self._model.groups else None

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self._model.names

    @property
    def learning(self) -> bool:
        """True until the stream has 4 groups and 400 records, or a baseline. Its scale is rough till then."""
        return self._model.learning

    @property
    def left_out(self) -> dict[Variable, str]:
        return dict.fromkeys(self._model.layout.left_out, "it only rises, like a counter or a clock")

    @property
    def findings(self) -> list[Finding]:
        """The most important first."""
        return self._queue.ranked()

    @property
    def window(self) -> WindowSummary | None:
        """The open window, or None before the first group."""
        if self._window is None or not self.groups:
            return None
        return self._summary(self._window)

    @property
    def notices(self) -> list[str]:
        """What a user should know about how the method fits this stream."""
        model, window, notices = self._model, self.window, []
        if window is None:
            return []
        if not model.groups:
            return [f"Nothing is learnt until a group has {MIN_GROUP_SIZE} records."]
        if 2 * window.outliers > window.records:
            notices.append("Most records are outliers, so the threshold is too tight for this stream.")
        elif window.clusters == 1:
            notices.append(
                "One cluster holds all the records but the outliers. Watch its incidents and subspaces."
            )
        if len(model.used) > 2 and any(len(block) == len(model.used) for block in model.layout.blocks):
            notices.append("One subspace holds all the variables: they all move together.")
        return notices

    def to_bytes(self) -> bytes:
        """The whole state. `from_bytes` gives a stream that goes on exactly as this one would."""
        return snapshot.save(
            self._model, snapshot.StreamProgress(self.groups, self.records, self._window, self._queue)
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "SubspaceStream":
        stream = cls()
        stream._model, progress = snapshot.restore(data)
        stream.settings = stream._model.settings
        stream.groups, stream.records, stream._window, stream._queue = progress
        return stream

    def _repr_html_(self) -> str:
        return display.stream_html(self)

    def __reduce__(self) -> tuple[Callable[[bytes], "SubspaceStream"], tuple[bytes]]:
        return SubspaceStream.from_bytes, (self.to_bytes(),)

    def _learn(
        self,
        values: NDArray[np.float64],
        names: tuple[Variable, ...],
        rows: NDArray[np.int64] | int,
        span: Span | None,
    ) -> GroupResult:
        model, queue = self._model, self._queue
        learning = model.learning
        findings: list[Finding] = []
        renamed = names != model.names
        other_variables = renamed and set(names) != set(model.names)
        if renamed:
            model.take_names(names, values)
        work, gaps, due = model.survey(values, renamed)
        closed, restructured = None, False
        if due or renamed:
            closed, restructured = self._restructure(work, due, other_variables, span, findings)
        if not self.groups:
            self._begin(span)
            restructured = True

        records = values.shape[1]
        model.look(records)
        reporter = Reporter(queue, model, self.groups, values, rows, findings, [])
        results = model.cluster(work, records, gaps > 0, reporter.pane)
        model.groups += 1
        model.records += records

        if findings:
            queue.trim()
            findings = list({finding.id: finding for finding in findings}.values())
        assert self._window is not None
        return GroupResult(
            group=self.groups,
            window=self._window.id,
            learning=learning,
            taught=True,
            variables=names,
            full=results[0],
            subspaces=results[1:],
            profile=model.profile,
            gaps=gaps,
            lineage=reporter.lineage,
            findings=findings,
            closed_window=closed,
            restructured=restructured,
        )

    def _restructure(
        self,
        work: Workspace,
        due: int,
        other_variables: bool,
        span: Span | None,
        findings: list[Finding],
    ) -> tuple[WindowSummary | None, bool]:
        """Draws the subspaces again. Returns the window that this closed, and whether anything changed."""
        model, before, window = self._model, self._model.layout, self._window
        afresh = due == windows.OPEN or other_variables
        summary = self._summary(window) if window and afresh else None
        model.rearrange(work, afresh)
        if model.layout.same_as(before):
            return None, False
        links = strongest_links(model.layout.blocks, model.names, work.correlation)
        if window is None or not self.groups or not model.groups:
            self._window = window = window or self._new_window(0, opening(model.layout, 0), span)
            window.change, summary = opening(model.layout, 0), None
        else:
            sudden = other_variables or not model.waits or model.layout.left_out != before.left_out
            waited = 0 if sudden else (windows.WINDOW_GROUPS if afresh else windows.AMENDMENT_GROUPS) - 1
            change = compare(before, model.layout, max(self.groups - waited, window.first_group))
            if summary is None:
                window.amendments = [*window.amendments[1 - MOST_AMENDMENTS :], change]
            else:
                summary.open = False
                self._window = window = self._new_window(window.id + 1, change, span)
                model.open_window()
            findings.append(
                self._queue.note_change(
                    "window" if summary else "amendment", self.groups, change, len(model.names)
                )
            )
        window.links = links
        for space in model.spaces:
            space.enter_window(window.id + 1)
        return summary, True

    def _new_window(self, id: int, change: Change, span: Span | None) -> WindowSummary:
        start, end = span or (None, None)
        return WindowSummary(
            id=id,
            open=True,
            first_group=self.groups,
            last_group=self.groups,
            records=0,
            start_time=start,
            end_time=end,
            clusters=0,
            outliers=0,
            subspaces=[],
            unlinked=[],
            idle=[],
            links=[],
            change=change,
        )

    def _begin(self, span: Span | None) -> None:
        """The first window starts here: what a baseline counted in it is dropped."""
        self._window = self._window or self._new_window(0, Change(0, "The stream began."), span)
        self._window.start_time = span[0] if span else None
        for space in [*self._model.spaces, *self._model.dormant.values()]:
            space.forget_window()
        for space in self._model.spaces:
            space.enter_window(1)

    def _summary(self, window: WindowSummary) -> WindowSummary:
        layout: Arrangement = self._model.layout
        summaries = [space.summary() for space in self._model.spaces]
        return replace(
            window,
            clusters=summaries[0].clusters if summaries else 0,
            outliers=summaries[0].outliers if summaries else window.records,
            subspaces=summaries[1:],
            unlinked=list(layout.unlinked),
            idle=list(layout.idle),
        )

    def _label_only(
        self, values: NDArray[np.float64], names: tuple[Variable, ...], span: Span | None
    ) -> GroupResult:
        model = self._model
        if not self.groups:
            self._begin(span)
        assert self._window is not None
        if model.groups:
            results = model.label(values, names)
            profile = realign(model.profile.T, model.names, names).T
        else:
            labels, scores = self.predict(values.T)
            none = np.zeros((0, 3), np.int32)
            results = [
                SpaceResult(
                    id=FULL_SPACE,
                    variables=names,
                    threshold=0.0,
                    labels=labels,
                    scores=scores,
                    clusters=none,
                    outliers=len(labels),
                    breakers=none[:, 0],
                )
            ]
            profile = np.full((ProfileRow.COUNT, len(names)), np.nan)
        gaps = values.size - int(np.isfinite(values).sum())
        return GroupResult(
            group=self.groups,
            window=self._window.id,
            learning=model.learning,
            taught=False,
            variables=names,
            full=results[0],
            subspaces=results[1:],
            profile=profile,
            gaps=gaps,
            lineage=[],
            findings=[],
            closed_window=None,
            restructured=not self.groups,
        )


def warm_up() -> None:
    """Loads every kernel, and compiles those that are not cached yet."""
    stream = SubspaceStream()
    group = np.sin(np.arange(MIN_GROUP_SIZE)).repeat(2).reshape(-1, 2)  # with a subspace
    stream.update(group)
    stream.predict(group)
    count_one_sided(points := aligned((2, 1, WIDTH)), as_rows(points, 2 * WIDTH))
