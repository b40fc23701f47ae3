"""Every list of stored records: of the range, its outliers, one group's and one incident's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import urlencode

import numpy as np

from anabranch import InputError
from anabranch.stream import explain
from anabranch.stream.results import FULL_SPACE, OUTLIER
from anabranch_connectors.queries.matching import RecordQuery
from anabranch_connectors.queries.records import MAX_SORTED, LabelledRecord, RecordPage
from anabranch_connectors.store.incidents import SILENCE
from anabranch_connectors.store.model import Expired
from anabranch_dashboard.formats import count, shortened
from anabranch_dashboard.stream.focus import FILTERS, RANGE
from anabranch_dashboard.stream.panel import Frame, Panel
from anabranch_dashboard.stream.panels import graphs
from anabranch_dashboard.stream.panels.spaces import space_menu
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.stream.table import PER_PAGE, Entry, Table, table_of

_REPORTED, _REPORTED_OUTLIERS = 20, 50


def build_search(scene: Scene) -> Frame:
    query, words = _range(scene)
    table = _filtered(scene, query, f"Records {words}", "row")
    return Frame(tables={"search": table}, html={"search-space": space_menu(scene)})


def build_outliers(scene: Scene) -> Frame:
    query, words = _range(scene)
    query = replace(query, outliers=True)
    table = _filtered(scene, query, f"Outliers {words}", "-outlier_score", held=_REPORTED_OUTLIERS)
    return Frame(tables={"outliers": table}, html={"outliers-space": space_menu(scene)})


def build_picked(scene: Scene) -> Frame:
    """The selected records, or else the group's. A report holds those that its graphs draw."""
    index, rows = scene.group_index, scene.focus.selected
    if scene.offline:
        rows = tuple(scene.group.rows[graphs.drawn_records(scene)].tolist())
    query = RecordQuery(first=index, last=index, rows=rows)
    subspace = graphs.chosen_spaces(scene)[-1].id
    table = _filtered(
        scene, query, f"Records of group {index:,}", "-outlier_score", subspace, len(rows or ())
    )
    if scene.offline:
        table.total = len(scene.group.rows)
    elif rows:
        table.chips = [(count(len(rows), "selected record"), "rows="), *table.chips]
    return Frame(tables={"picked": table})


def build_incident(scene: Scene) -> Frame:
    incident = scene.incident
    if incident.kind == SILENCE:
        return Frame()
    query = RecordQuery(
        first=incident.first_group,
        last=incident.last_group,
        first_row=incident.first_row,
        last_row=incident.last_row,
        key=incident.key,
    )
    table = _filtered(scene, query, "Its records", "-surprise", first=list(map(str, incident.variables)))
    if incident.last_group >= scene.status.groups:
        table.note += " Its newest records wait for their group, and are listed once that is complete."
    return Frame(tables={"affected": table})


def _range(scene: Scene) -> tuple[RecordQuery, str]:
    if scene.focus.within == "group":
        first = last = scene.group_index
        words = f"of group {first:,}"
    elif scene.focus.within == "window":
        first, last = scene.window.first_group, scene.window.last_group
        words = f"of window {scene.window.id:,}"
    else:
        first, last = scene.extent
        words = f"of groups {first:,} to {last:,}"
    where = f", in subspace {scene.space}" if scene.space else ""
    return RecordQuery(first=first, last=last, space=scene.space), words + where


def _filtered(
    scene: Scene,
    scope: RecordQuery,
    title: str,
    order: str,
    subspace: int = FULL_SPACE,
    held: int = _REPORTED,
    first: Sequence[str] = (),
) -> Table:
    """The scope's records, as the focus filters, sorts and pages them. A report holds the first `held`."""
    focus = scene.focus
    order = focus.sort or order
    query = replace(
        scope,
        cluster=focus.cluster,
        key=scope.key if focus.key is None else focus.key,
        where=focus.conditions,
        search=focus.search or "",
        sort=order.removeprefix("-"),
        descending=order.startswith("-"),
    )
    skip, notes = focus.skip if query.sort == "row" else min(focus.skip, MAX_SORTED - PER_PAGE), []
    try:
        page = scene.view.records(query, skip, held if scene.offline else PER_PAGE)
    except InputError as error:
        page, notes = RecordPage(), [str(error)]
    table = table_of(scene, _entries(scene, page.items, query.space, subspace), first, focus.columns or "")
    if (scope.first or 0) < (kept := scene.status.first_detailed_group):
        notes.append(f"The records before group {kept:,} are no longer kept, and are not counted.")
    if query.sort != "row" and page.total > MAX_SORTED and not scene.offline:
        notes.append(f"In this order the list ends after {MAX_SORTED:,}. An export holds all, by row.")
    table.title, table.note = title, " ".join([table.note, *notes]).strip()
    table.total, table.skip, table.sort = page.total, skip, order
    table.chips, table.export = list(_chips(scene)), _export(query, order)
    return table


def _chips(scene: Scene) -> Iterator[tuple[str, str]]:
    focus = scene.focus
    if focus.within:
        yield f"Only this {focus.within}", "within="
    if focus.cluster is not None:
        yield f"Cluster {focus.cluster}", "cluster="
    if focus.key is not None:
        yield f"Key {shortened(focus.key, 60)}", "key="


def _export(query: RecordQuery, order: str) -> str:
    params = {
        "first_group": query.first,
        "last_group": query.last,
        "first_row": query.first_row,
        "last_row": query.last_row,
        "space": query.space,
        "cluster": query.cluster,
        "outliers": "true" if query.outliers else None,
        "key": query.key,
        "where": [f"{column}={value}" for column, value in query.where],
        "search": query.search or None,
        "row": query.rows,
        "sort": order,
    }
    return urlencode({name: value for name, value in params.items() if value is not None}, doseq=True)


def _entries(scene: Scene, records: list[LabelledRecord], space: int, subspace: int) -> list[Entry]:
    """Outliers of `space`, and those that only `subspace` sees, get the variables to blame."""
    entries, suspects = {}, defaultdict(list)
    for record in records:
        verdict = "Outlier" if record.cluster == OUTLIER else f"Cluster {record.cluster}"
        entries[record.row] = Entry(
            record, verdict, record.cluster, record.outlier_score, record.surprise, space=space
        )
        if record.cluster == OUTLIER or subspace:
            suspects[record.group, space if record.cluster == OUTLIER else subspace].append(record.row)
    for (index, judge), rows in suspects.items():
        with suppress(Expired):
            group = scene.archive.group(index)
            result = group.space(judge)
            places = np.flatnonzero(np.isin(group.rows, rows) & (result.labels == OUTLIER))
            reasons = explain.blame(group.points(result), result.labels, places) if places.size else []
            for row, shares in zip(group.rows[places].tolist(), reasons, strict=True):
                entry, blame = entries[row], [str(result.variables[column]) for column, _ in shares]
                also = "" if judge == space else f", outlier in subspace {judge}"
                entries[row] = entry._replace(blame=blame, verdict=entry.verdict + also)
    return list(entries.values())


_SCOPE = ("space", "within", "group", "window", *RANGE, *FILTERS)
SEARCH = Panel("search", build_search, tab="search", depends=_SCOPE, every=2.0)
OUTLIERS = Panel("outliers", build_outliers, tab="outliers", depends=_SCOPE, every=2.0)
PICKED = Panel(
    "picked", build_picked, tab="records", depends=("rows", *_SCOPE), every=1.0, stamp=graphs.stamp
)
AFFECTED = Panel(
    "affected", build_incident, tab="incident", depends=("incident", *RANGE, *FILTERS), every=2.0
)
