"""One incident: its onset, its variables against what is usual, and its evidence."""

import math
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np

from anabranch_connectors.queries.matching import RecordQuery
from anabranch_connectors.queries.series import Series, read_series
from anabranch_connectors.store.incidents import SILENCE, StoredIncident
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.stream.charts import Chart, Usual, draw_chart
from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.panels import findings
from anabranch_dashboard.stream.panels.incidents import by_the_clock
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

MOST_CHARTED = 4
_CONTEXT = 200
"""The fewest records that are drawn before the onset."""
_DAY, _EARLIER_DAYS = 86_400, 3
_OF_A_MOMENT = ("daily", "weekly", "peers")
"""Evidence whose usual range is that of the worst record alone, and so is no band."""
_MOST_EVIDENCE, _MOST_DEVIATIONS = 8, 12


def build(scene: Scene) -> Frame:
    incident, evidence = scene.incident, []
    for id_ in incident.findings[:_MOST_EVIDENCE] if scene.status.groups else ():
        with suppress(NotFound):
            if (finding := scene.view.finding(id_)).incident is None:
                go = urlencode(findings.destination(scene, finding))
                evidence.append((finding, findings.KINDS[finding.kind], go))
    values = {"incident": incident, "offline": scene.offline}
    return Frame(
        html={
            "incident": render("stream/incident", **values),
            "evidence": render("stream/evidence", **values, evidence=evidence, most=_MOST_DEVIATIONS),
        }
    )


def build_chart(scene: Scene) -> Frame:
    incident, chosen = scene.incident, scene.focus.variable
    if incident.kind == SILENCE:
        return Frame()
    names = [str(name) for name in incident.variables] or scene.status.variables
    names = list(dict.fromkeys([*([chosen] if chosen else []), *names]))[:MOST_CHARTED]
    first, last = _groups(scene, incident)
    waiting = scene.view.waiting().records if last >= scene.status.groups else []
    everyone = read_series(scene.view, names, RecordQuery(first=first, last=last), incident.key, waiting)
    own = _near(everyone.part(everyone.own), incident)
    if not own.rows.size or own.rows[0] > incident.last_row:
        return Frame(html={"chart": render("stream/note", text="Its records are no longer kept.")})
    chart = Chart(
        variables=names,
        own=own,
        timed=scene.status.time_column is not None,
        marked=[(incident.first_row, incident.last_row)],
        usual={
            str(each.variable): Usual(each.usual_low, each.usual_high)
            for each in incident.deviations
            if each.usual_low is not None
            and each.usual_high is not None
            and each.evidence not in _OF_A_MOMENT
        },
        peers=None if everyone.own.all() else everyone.part(~everyone.own),
        earlier=_earlier_days(scene, names, own, incident.key),
    )
    note = ""
    if last < incident.last_group:
        note = f"It is long, so it is drawn up to row {own.rows[-1]:,.0f}."
    elif scene.status.shape.keys > 1 and incident.key is None:
        note = "It is of the whole fleet, so the line runs through the records of every key."
    return Frame(html={"chart": draw_chart(chart) + render("stream/note", text=note)})


def _groups(scene: Scene, incident: StoredIncident) -> tuple[int, int]:
    """The incident's, with some before and after, as far as one chart may read."""
    most = scene.charted_groups
    context = _CONTEXT * max(1, scene.status.shape.keys) / scene.group_size
    margin = min(math.ceil(max(context, (incident.last_group - incident.first_group) / 2)), most // 4)
    first = max(0, incident.first_group - margin)
    return first, min(incident.last_group + margin, first + most - 1)


def _near(own: Series, incident: StoredIncident) -> Series:
    start, stop = own.rows.searchsorted([incident.first_row, incident.last_row + 1])
    margin = max(_CONTEXT, (stop - start) // 2)
    return own.part(slice(max(0, start - margin), stop + margin // 2))


def _earlier_days(scene: Scene, names: list[str], own: Series, key: str | None) -> Series | None:
    """The same hours on the days before, which show the daily rhythm."""
    start, end = own.times.min(), own.times.max()
    if scene.status.time_column is None or not 0 < end - start < _EARLIER_DAYS * _DAY:
        return None
    days = []
    for back in _DAY * (np.arange(_EARLIER_DAYS) + math.ceil((end - start) / _DAY)):
        first, last = scene.view.groups_between(start - back, end - back)
        query = RecordQuery(first=first, last=min(last, first + scene.charted_groups), key=key)
        day = read_series(scene.view, names, query)
        days.append(vars(replace(day, times=day.times + back)))
    return Series(**{name: np.concatenate([day[name] for day in days], axis=-1) for name in days[0]})


PANEL = Panel("incident", build, tab="incident", depends=("incident",), every=0.5, stamp=by_the_clock)
CHART = Panel("chart", build_chart, tab="incident", depends=("incident", "variable"), every=1.0)
