"""Home: the open incidents, every stream at a glance, and the jobs."""

import asyncio
import heapq
import time
from contextlib import suppress
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np
from bokeh.core.properties import String
from bokeh.model import DataModel
from bokeh.models import CustomJS
from markupsafe import Markup
from redis import RedisError

from anabranch.stream.results import FULL_SPACE
from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.streams import statuses, stream_view
from anabranch_connectors.store.incidents import StoredIncident
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard import jobs
from anabranch_dashboard.incidents import importance
from anabranch_dashboard.jobs.panel import jobs_panel
from anabranch_dashboard.layout import STATIC, join
from anabranch_dashboard.pages import STORE_AWAY, Screen, Visit
from anabranch_dashboard.stream import bands
from anabranch_dashboard.stream.scene import RECENT_GROUPS
from anabranch_dashboard.templating import render

REFRESH = 0.5
_SPARK_POINTS, _SPARK_HEIGHT = 64, 36
_MOST_SPARKLINES, _MOST_INCIDENTS = 50, 12
_SHOW = "Anabranch.morph(document.querySelector('[data-overview]'), cb_obj.html)"


class OverviewChannel(DataModel):
    """Carries each new overview to a tab."""

    html = String()


@dataclass
class HomeTables:
    """The open incidents and the table of streams, built once for all tabs."""

    store: Any
    _html: Markup = field(default_factory=Markup)
    _built: float = -REFRESH
    _sparklines: dict[tuple[str, int], Markup] = field(default_factory=dict)
    _open: dict[tuple[str, int], list[StoredIncident]] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def html(self, url: str) -> Markup:
        """`url` is the service's, for the commands that are shown while there is no stream."""
        with self._lock:
            if time.monotonic() - self._built >= 0.9 * REFRESH:
                self._built = time.monotonic()
                try:
                    self._html = self._of(statuses(self.store))
                except RedisError:
                    self._html = render("home", rows=[], problem=STORE_AWAY)
            return self._html or render("home", rows=[], problem="", url=url)

    def _of(self, streams: list[StreamStatus]) -> Markup:
        known, read = self._sparklines, self._open
        self._sparklines = {
            (status.uid, status.groups): known.get((status.uid, status.groups)) or self._sparkline(status)
            for status in streams[:_MOST_SPARKLINES]
        }
        troubled = {(status.uid, status.version): status for status in streams if status.open_incidents}
        self._open = {key: read.get(key) or self._incidents(status) for key, status in troubled.items()}
        named = ((troubled[key].name, each) for key, found in self._open.items() for each in found)
        incidents = heapq.nsmallest(_MOST_INCIDENTS, named, key=lambda pair: importance(pair[1]))
        more = sum(status.open_incidents for status in streams) - len(incidents)
        rows = [(status, self._sparklines.get((status.uid, status.groups), "")) for status in streams]
        return render("home", rows=rows, incidents=incidents, more=more, problem="") if rows else Markup()

    def _incidents(self, status: StreamStatus) -> list[StoredIncident]:
        with suppress(NotFound):
            found = stream_view(self.store, status.name).incidents(open=True)
            return heapq.nsmallest(_MOST_INCIDENTS, found, key=importance)
        return []

    def _sparkline(self, status: StreamStatus) -> Markup:
        if not status.groups:
            return Markup()
        first = max(0, status.groups - RECENT_GROUPS)
        try:
            river = stream_view(self.store, status.name).river(
                FULL_SPACE, first, status.groups - 1, _SPARK_POINTS
            )
        except NotFound:
            return Markup()
        shapes = [
            (
                patch.colour,
                " ".join(f"{x:.1f},{y:g}" for x, y in zip(patch.xs - first, patch.ys, strict=True)),
            )
            for patch in bands.patches(river, bands.cluster_bands(river), 0, _SPARK_HEIGHT)
        ]
        lines = river.first_group[1:][np.diff(river.window) > 0] - first
        return render(
            "sparkline", shapes=shapes, lines=lines, width=status.groups - first, height=_SPARK_HEIGHT
        )


def home_page(visit: Visit) -> Screen:
    if not hasattr(visit.state, "overview"):
        visit.state.overview = HomeTables(visit.state.store)
    overview: HomeTables = visit.state.overview
    channel = OverviewChannel()
    channel.js_on_change("html", CustomJS(code=_SHOW))

    async def refresh() -> None:
        channel.update(html=str(await asyncio.to_thread(overview.html, visit.base_url)))

    visit.every(REFRESH, refresh)
    first = Markup("<div data-overview>{}</div>").format(overview.html(visit.base_url))
    body = join(first, jobs_panel(visit), channel)
    return Screen("Streams", body, "Streams", [STATIC / "home.css", *jobs.ASSETS], widgets=False)
