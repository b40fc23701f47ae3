"""A stream at one moment, seen with one focus: all that panels read."""

import heapq
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from urllib.parse import urlencode

from anabranch.intake.variables import Variable
from anabranch.stream.results import FULL_SPACE, WindowSummary
from anabranch_connectors.queries.answers import River, StreamStatus
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.incidents import StoredIncident
from anabranch_connectors.store.model import GroupDetail, NotFound, QueuedFinding
from anabranch_dashboard.incidents import importance
from anabranch_dashboard.palette import cluster_colour
from anabranch_dashboard.stream.bands import colours_of
from anabranch_dashboard.stream.focus import Focus

RECENT_GROUPS = 200
MOST_WINDOWS = 80
"""More windows than this in a range are too narrow to tell apart."""
_LIVE_POINTS, _REPORT_POINTS = 600, 2_000
_CHARTED_RECORDS, _CHARTED_GROUPS = 150_000, 400
_REPORTED_INCIDENTS, _REPORTED_TRACES = 20, 50


class Archive:
    """Keeps what never changes once written, so that frames do not read it again."""

    def __init__(self, view: StreamView) -> None:
        self.view = view
        self.group: Callable[[int], GroupDetail] = lru_cache(maxsize=2)(view.group)
        self.closed_window: Callable[[int], WindowSummary] = lru_cache(2 * MOST_WINDOWS)(view.window)
        self.river: Callable[[int, int, int, int], River] = lru_cache(maxsize=8)(view.river)
        self.layout: Callable[[int], dict[Variable, int]] = lru_cache(maxsize=512)(self._layout)

    @cached_property
    def reported_incidents(self) -> list[StoredIncident]:
        """Those that a report holds, the most important first."""
        return heapq.nsmallest(_REPORTED_INCIDENTS, self.view.incidents(), key=importance)

    def _layout(self, group: int) -> dict[Variable, int]:
        """The subspace that each variable was in."""
        return {name: space.id for space in self.view.group(group).spaces[1:] for name in space.variables}


@dataclass
class Scene:
    """`offline` is true in a report, which cannot ask for more detail later."""

    archive: Archive
    status: StreamStatus
    focus: Focus
    offline: bool = False

    @property
    def view(self) -> StreamView:
        return self.archive.view

    @property
    def newest(self) -> int:
        if not self.status.groups:
            raise NotFound("There is nothing to show until the first group of records is complete.")
        return self.status.groups - 1

    @property
    def last(self) -> int:
        return self.newest if self.focus.last is None else min(self.focus.last, self.newest)

    @cached_property
    def extent(self) -> tuple[int, int]:
        """The first and last group on the time axis."""
        focus, end_time = self.focus, self.status.end_time
        last = self.last
        if focus.first is not None:
            first = focus.first
        elif focus.span == 0 or self.offline:
            first = 0
        elif focus.span is None or end_time is None:
            first = last - RECENT_GROUPS + 1
        else:
            first = self.view.groups_between(end_time - focus.span, end_time)[0]
        return max(0, min(first, last)), last

    @property
    def group_index(self) -> int:
        """The chosen group, or else the last of the chosen window or of the range."""
        if self.focus.group is not None:
            return self.focus.group
        return self.last if self.focus.window is None else min(self.window.last_group, self.newest)

    @property
    def group_size(self) -> float:
        """As groups have turned out, since those of a slow stream close early."""
        return self.status.records / self.status.groups if self.status.groups else 1_000

    @property
    def charted_groups(self) -> int:
        """How many groups a chart of single records may read."""
        return max(4, min(_CHARTED_GROUPS, int(_CHARTED_RECORDS / self.group_size)))

    @cached_property
    def traceable(self) -> list[str]:
        """The variables that a click shows the trace of."""
        return self.status.variables[: _REPORTED_TRACES if self.offline else None]

    def river(self, space: int = FULL_SPACE) -> River:
        return self.archive.river(space, *self.extent, _REPORT_POINTS if self.offline else _LIVE_POINTS)

    def colour(self, cluster: int, space: int = FULL_SPACE) -> str:
        """The same in every view of this range."""
        if space not in self._colours:
            self._colours[space] = colours_of(self.river(space))
        return self._colours[space].get(cluster) or cluster_colour(cluster, space)

    @cached_property
    def _colours(self) -> dict[int, dict[int, str]]:
        return {}

    @cached_property
    def incident(self) -> StoredIncident:
        if self.focus.incident is None:
            raise NotFound("Choose an incident from the list.")
        return self.view.incident(self.focus.incident)

    @property
    def expired(self) -> bool:
        return self.group_index < self.status.first_detailed_group

    @cached_property
    def group(self) -> GroupDetail:
        return (self.view if self.expired else self.archive).group(self.group_index)

    @cached_property
    def finding(self) -> QueuedFinding | None:
        return None if self.focus.finding is None else self.view.finding(self.focus.finding)

    @cached_property
    def window(self) -> WindowSummary:
        """The chosen window, or else that of the chosen group or of the range's end."""
        if self.focus.window is not None:
            return self._window(self.focus.window)
        return self.view.window_at(self.group_index)

    @cached_property
    def window_ids(self) -> range:
        first, last = self.extent
        newest = self.status.window if last == self.newest else None
        last_id = self.view.window_at(last).id if newest is None else newest
        return range(self.view.window_at(first).id if first else 0, last_id + 1)

    @cached_property
    def windows(self) -> list[WindowSummary]:
        """The range's newest windows, oldest first."""
        return [self._window(id_) for id_ in self.window_ids[-MOST_WINDOWS:]]

    @property
    def space(self) -> int:
        return self.focus.space or FULL_SPACE

    @property
    def window_zoom(self) -> str:
        return urlencode(self.around(self.window.change.began_group, self.window.last_group))

    def around(self, first: int, last: int) -> dict[str, int]:
        """A range that shows these groups with what led up to them."""
        margin = max(20, (last - first) // 4)
        return {
            "first": max(0, min(first, self.newest) - 2 * margin),
            "last": min(self.newest, last + margin),
        }

    def _window(self, id_: int) -> WindowSummary:
        closed = id_ < (self.status.window or 0)
        return self.archive.closed_window(id_) if closed else self.view.window(id_)
