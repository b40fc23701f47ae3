"""Home: every stream at a glance, and the jobs."""

import asyncio
import time
from dataclasses import dataclass, field
from threading import Lock
from typing import Any

import numpy as np
from markupsafe import Markup
from redis import RedisError

from anabranch.stream.results import FULL_SPACE
from anabranch_connectors.queries.answers import StreamStatus
from anabranch_connectors.queries.streams import statuses, stream_view
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard import jobs
from anabranch_dashboard.jobs.panel import jobs_panel
from anabranch_dashboard.layout import card, join, live_html, notice
from anabranch_dashboard.pages import STORE_AWAY, Screen, Visit
from anabranch_dashboard.stream import bands
from anabranch_dashboard.stream.scene import RECENT_GROUPS
from anabranch_dashboard.templating import render

REFRESH = 0.5
_SPARK_POINTS, _SPARK_HEIGHT = 64, 36
_MOST_SPARKLINES = 50


@dataclass
class StreamTable:
    """The table of streams, built once for all tabs."""

    store: Any
    _html: Markup = field(default_factory=Markup)
    _built: float = -REFRESH
    _sparklines: dict[tuple[str, int], Markup] = field(default_factory=dict)
    _lock: Lock = field(default_factory=Lock)

    def html(self) -> Markup:
        """Empty while there is no stream."""
        with self._lock:
            if time.monotonic() - self._built >= 0.9 * REFRESH:
                self._built = time.monotonic()
                try:
                    self._html = self._table(statuses(self.store))
                except RedisError:
                    self._html = notice(STORE_AWAY, "bad")
            return self._html

    def _table(self, streams: list[StreamStatus]) -> Markup:
        known = self._sparklines
        self._sparklines = {
            (status.uid, status.groups): known.get((status.uid, status.groups)) or self._sparkline(status)
            for status in streams[:_MOST_SPARKLINES]
        }
        rows = [(status, self._sparklines.get((status.uid, status.groups), "")) for status in streams]
        return render("streams", rows=rows) if rows else Markup()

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
        visit.state.overview = StreamTable(visit.state.store)
    overview: StreamTable = visit.state.overview
    welcome = render("welcome", url=visit.base_url)
    streams = live_html(overview.html() or welcome)

    async def refresh() -> None:
        streams.text = await asyncio.to_thread(overview.html) or welcome

    visit.every(REFRESH, refresh)
    body = join(card("Streams", streams, note="Open one to see what changed, and why."), jobs_panel(visit))
    return Screen("Streams", body, "Streams", [*jobs.ASSETS])
