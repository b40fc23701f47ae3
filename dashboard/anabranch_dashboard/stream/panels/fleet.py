"""A fleet: its keys' surprise over time, worst first, and one key beside its peers."""

from bisect import bisect
from collections.abc import Iterator
from itertools import groupby, islice
from urllib.parse import urlencode

from anabranch_connectors.queries.matching import RecordQuery
from anabranch_connectors.queries.series import read_series
from anabranch_connectors.store.fleet import FleetSummary, KeySummary, fleet_of
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.formats import clock_labels, count, shortened_apart
from anabranch_dashboard.palette import HEAT
from anabranch_dashboard.stream.charts import Chart, draw_chart
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.panels import incidents
from anabranch_dashboard.stream.panels.incident import MOST_CHARTED
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

PER_PAGE = 25
LEVELS = (2, 5, 10, 20)
"""The surprise at which each colour of `HEAT` gives way to the next."""
_TICKS = (0.1, 0.3, 0.5, 0.7, 0.9)
_MOST_INCIDENTS = 5


def build(scene: Scene) -> Frame:
    fleet = fleet_of(scene.view.storage)
    if not fleet.keys:
        raise NotFound("This stream is no fleet, so it has no keys.")
    pages = -(-len(fleet.keys) // PER_PAGE)
    page = min(scene.focus.page, pages - 1)
    keys = fleet.keys[page * PER_PAGE : (page + 1) * PER_PAGE]
    html = render(
        "stream/fleet",
        fleet=fleet,
        rows=[(key, list(_runs(key))) for key in keys],
        names=shortened_apart([key.key for key in keys]),
        ticks=zip(_TICKS, _labels(fleet), strict=True),
        levels=LEVELS,
        colours=HEAT,
        page=page,
        pages=pages,
    )
    return Frame(html={"fleet": html})


def _runs(key: KeySummary) -> Iterator[tuple[int, int, str]]:
    """The start, the width and the colour of each run of like spans."""
    start = 0
    for level, run in groupby(None if value is None else bisect(LEVELS, value) for value in key.surprise):
        width = len(list(run))
        if level is not None:
            yield start, width, HEAT[level]
        start += width


def _labels(fleet: FleetSummary) -> list[str]:
    spans = [int(share * len(fleet.first_rows)) for share in _TICKS]
    times = [time for span in spans if (time := fleet.start_times[span]) is not None]
    if len(times) == len(spans):
        return clock_labels(times)
    return [f"row {count(fleet.first_rows[span])}" for span in spans]


def build_key(scene: Scene) -> Frame:
    key, chosen = scene.focus.key, scene.focus.variable
    if key is None:
        return Frame()
    first, last = scene.extent
    start = max(first, last - scene.charted_groups + 1)
    own = [incident for incident in incidents.in_range(scene) if incident.key == key]
    blamed = [str(name) for incident in own for name in incident.variables]
    names = dict.fromkeys([*([chosen] if chosen else []), *blamed, *scene.status.variables])
    variables = list(islice(names, MOST_CHARTED))
    everyone = read_series(scene.view, variables, RecordQuery(first=start, last=last), key)
    chart = Chart(
        variables=variables,
        own=everyone.part(everyone.own),
        timed=scene.status.time_column is not None,
        marked=[(incident.first_row, incident.last_row) for incident in own],
        peers=everyone.part(~everyone.own),
    )
    html = render(
        "stream/key",
        key=key,
        chart=draw_chart(chart) if everyone.own.any() else "",
        groups=(start, last),
        cut=start > first,
        entries=[(each, urlencode(incidents.destination(scene, each))) for each in own[:_MOST_INCIDENTS]],
        more=len(own) - _MOST_INCIDENTS,
    )
    return Frame(html={"key": html})


PANEL = Panel("fleet", build, tab="fleet", depends=("page",), every=1.0)
KEY = Panel("key", build_key, tab="fleet", depends=("key", "variable", *RANGE), every=2.0)
