"""`run`'s report.html: the stream's page, with the frames of the likeliest clicks stored in it."""

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from threadpoolctl import threadpool_limits

from anabranch.stream.results import WindowSummary
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.fleet import fleet_of
from anabranch_connectors.store.model import NotFound, QueuedFinding
from anabranch_dashboard.stream.blank import report_page
from anabranch_dashboard.stream.focus import Focus
from anabranch_dashboard.stream.panel import Frame, Panel, encode
from anabranch_dashboard.stream.panels import PANELS, clusters, findings, fleet, lanes
from anabranch_dashboard.stream.panels.graphs import chosen_spaces
from anabranch_dashboard.stream.scene import Archive, Scene
from anabranch_dashboard.templating import script_json

_MOST_WINDOWS = 50
_MOST_PAGES = 3
_REMEMBERED = 64
_MOST_KEYS = 10
_NEVER_IGNORED = {
    "chart": ("variable",),
    "graphs": ("space",),
    "picked": ("space",),
    "outliers": ("space", "within"),
    "search": ("space", "within", "key"),
}
"""Fields that would change these panels, so a focus that has one must not get the frame without it."""
_FEWEST_GRAPHS, _MOST_GRAPHS, _GRAPHED_RECORDS, _GRAPHED_VALUES = 2, 12, 4_000, 1_000_000
"""A report has the graphs of as many groups as hold so many records and values."""

Choice = dict[str, Any]
"""The fields of a focus that pick one of a panel's frames."""


def write_report(view: StreamView, path: Path) -> None:
    # The graphs' matrices are small, and waiting for threads made them four times as slow.
    with threadpool_limits(1, "blas"):
        frames = script_json(encode(stored_frames(view)).decode())
    path.write_text(report_page(view.name, frames), encoding="utf-8")


def stored_frames(view: StreamView) -> dict[str, Any]:
    """What `StoredFrames` in static/frames.js reads. The page offers only what it finds here."""
    view = _remembering(view)
    whole = Scene(Archive(view), view.status(), Focus(), offline=True)
    listed, reported = findings.reported(whole), whole.archive.reported_incidents
    windows = view.windows(limit=_MOST_WINDOWS)
    graphs = _graphs(whole, listed)
    modes: list[Choice] = [{}, {"mode": "counts"}]
    each_window: list[Choice] = [{}, *({"window": window.id} for window in windows)]
    each_finding: list[Choice] = [{}, *({"finding": finding.id} for finding in listed)]
    each_incident: list[Choice] = [{"incident": incident.id} for incident in reported]
    keys = [each.key for each in fleet_of(view.storage).keys]
    choices: dict[str, list[Choice]] = {
        "incidents": [{}, {"only": "open"}, {"only": "alerts"}],
        "river": modes,
        "findings": [{}, *({"kind": kind} for kind in findings.KINDS)],
        "incident": each_incident,
        "chart": each_incident,
        "affected": each_incident,
        "fleet": [{}, *({"page": page} for page in range(1, math.ceil(len(keys) / fleet.PER_PAGE)))],
        "key": [{}, *({"key": key} for key in keys[:_MOST_KEYS])],
        "variables": each_window,
        "lanes": [a | b for a, b in product([{}, *_pages(windows)], modes)],
        "agreement": each_window,
        "traces": [*each_finding, *({"variable": name} for name in whole.traceable)],
        "samples": each_finding,
        "graphs": graphs,
        "picked": graphs,
        "search": [{}, *({"cluster": cluster} for cluster in clusters.offered(whole))],
    }
    ranges = {finding.id: findings.destination(whole, finding) for finding in listed}
    panels = {panel.name: _store(panel, whole, ranges, choices.get(panel.name, [{}])) for panel in PANELS}
    for name in ("graphs", "picked"):
        panels[name]["stored"] |= _default_spaces(whole, graphs)
    return {
        "panels": panels,
        "windows": [(window.id, window.first_group, window.last_group) for window in windows],
        "groups": sorted({choice["group"] for choice in graphs if choice}),
        "missing": Frame(problem="This report leaves that out, to stay small."),
    }


def _remembering(view: StreamView) -> StreamView:
    """A run's results no longer change, and many frames ask the same of them."""
    view = copy(view)
    for name in ("progress", "findings", "history", "agreement", "window", "window_at"):
        setattr(view, name, lru_cache(_REMEMBERED)(getattr(view, name)))
    return view


def _store(panel: Panel, whole: Scene, ranges: dict[int, Any], choices: list[Choice]) -> Choice:
    stored = {}
    for choice in choices:
        # A finding's traces are drawn for the range that a click on it zooms to.
        zoom = ranges.get(choice.get("finding", ""), {})
        focus = Focus(**choice, first=zoom.get("first"), last=zoom.get("last"))
        stored[_key(choice)] = msgspec.Raw(panel.encoded(replace(whole, focus=focus)))
    fields = {field for choice in choices for field in choice}.union(_NEVER_IGNORED.get(panel.name, ()))
    return {"tab": panel.tab, "fields": sorted(fields), "stored": stored}


def _key(choice: Choice) -> str:
    return "&".join(f"{field}={choice[field]}" for field in sorted(choice))


def _default_spaces(whole: Scene, graphs: list[Choice]) -> dict[str, str]:
    """A group's frame is also that of the subspace which it shows unasked."""
    plain = [choice for choice in graphs if choice.keys() == {"group"}]
    shown = [chosen_spaces(replace(whole, focus=Focus(**choice)))[-1].id for choice in plain]
    return {
        _key(choice | {"space": id_}): _key(choice) for choice, id_ in zip(plain, shown, strict=True) if id_
    }


def _pages(windows: list[WindowSummary]) -> Iterator[Choice]:
    for window in windows:
        yield {"window": window.id}
    # Only the last window's further pages: each costs as much as a window.
    pages = math.ceil(len(windows[-1].subspaces) / lanes.PER_PAGE) if windows else 0
    for page in range(1, min(pages, _MOST_PAGES)):
        yield {"page": page}
        yield {"page": page, "window": windows[-1].id}


def _graphs(whole: Scene, listed: list[QueuedFinding]) -> list[Choice]:
    """The last group and those of the top findings. Then, if groups are small, others and other subspaces."""
    groups = whole.status.groups
    if not groups:
        return [{}]
    records = min(_GRAPHED_RECORDS, _GRAPHED_VALUES / max(1, len(whole.status.variables)))
    room = max(_FEWEST_GRAPHS, min(_MOST_GRAPHS, round(records / whole.group_size)))
    wanted: list[tuple[Any, Any]] = [(groups - 1, "")]
    for finding in listed:
        destination = findings.destination(whole, finding)
        wanted.append((destination["group"], destination["space"]))
    wanted += [(group, "") for group in range(0, groups, -(-groups // room))]
    held: list[Choice] = []
    for group, space in dict.fromkeys(wanted):
        if len(held) < room and _is_kept(whole, group):
            if {"group": group} not in held:
                held.append({"group": group})
            if space:
                held.append({"group": group, "space": space})
    return held


def _is_kept(whole: Scene, group: int) -> bool:
    try:
        whole.archive.group(group)
    except NotFound:
        return False
    return True
