"""`run`'s report.html: the stream's page, with the frames of the likeliest clicks stored in it."""

import math
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import msgspec
from threadpoolctl import threadpool_limits

from anabranch.stream.results import WindowSummary
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.model import NotFound, QueuedFinding
from anabranch_dashboard.stream.blank import report_page
from anabranch_dashboard.stream.focus import Focus
from anabranch_dashboard.stream.panel import Frame, Panel, encode
from anabranch_dashboard.stream.panels import PANELS, findings, lanes
from anabranch_dashboard.stream.scene import Archive, Scene
from anabranch_dashboard.templating import script_json

_MOST_WINDOWS = 50
_MOST_PAGES = 8
_MOST_TRACED = 50
_GRAPHS, _GRAPHS_OF_SMALL_GROUPS, _SMALL_GROUP = 8, 24, 200

Choice = dict[str, Any]
"""The fields of a focus that pick one of a panel's frames."""


def write_report(view: StreamView, path: Path) -> None:
    # The graphs' matrices are small, and waiting for threads made them four times as slow.
    with threadpool_limits(1, "blas"):
        frames = script_json(encode(stored_frames(view)).decode())
    path.write_text(report_page(view.name, frames), encoding="utf-8")


def stored_frames(view: StreamView) -> dict[str, Any]:
    """What `StoredFrames` in static/frames.js reads."""
    whole = Scene(Archive(view), view.status(), Focus(), offline=True)
    listed = findings.listed(whole)
    windows = view.windows(limit=_MOST_WINDOWS)
    graphs = _graphs(whole, listed)
    modes: list[Choice] = [{}, {"mode": "counts"}]
    each_window: list[Choice] = [{}, *({"window": window.id} for window in windows)]
    each_finding: list[Choice] = [{}, *({"finding": finding.id} for finding in listed)]
    groups = sorted({choice["group"] for choice in graphs if choice})
    no_window = (
        "This report leaves that out, to stay small. windows.json describes every window and subspace."
    )
    no_graph = "This report holds the graphs of only a few groups. Click the river for the nearest one."
    no_trace = "This report holds the traces of only its top findings and their variables."
    choices: dict[str, tuple[list[Choice], str]] = {
        "river": (modes, ""),
        "findings": ([{}, *({"kind": kind} for kind in findings.KINDS)], ""),
        "variables": (each_window, no_window),
        "lanes": ([a | b for a, b in product([{}, *_pages(windows)], modes)], no_window),
        "agreement": (each_window, ""),
        "traces": ([*each_finding, *_variables(whole, listed)], no_trace),
        "samples": (each_finding, ""),
        "graphs": (graphs, no_graph),
        "picked": (graphs, ""),
    }
    ranges = {finding.id: findings.destination(whole, finding) for finding in listed}
    return {
        "panels": {p.name: _store(p, whole, ranges, *choices.get(p.name, ([{}], ""))) for p in PANELS},
        "windows": [(window.id, window.first_group) for window in windows],
        "groups": groups,
    }


def _store(panel: Panel, whole: Scene, ranges: dict[int, Any], choices: list[Choice], missing: str) -> Choice:
    stored = {}
    for choice in choices:
        # A finding's traces are drawn for the range that a click on it zooms to.
        zoom = ranges.get(choice.get("finding", ""), {})
        focus = Focus(**choice, first=zoom.get("first"), last=zoom.get("last"))
        key = "&".join(f"{field}={choice[field]}" for field in sorted(choice))
        stored[key] = msgspec.Raw(panel.encoded(Scene(whole.archive, whole.status, focus, offline=True)))
    fields = sorted({field for choice in choices for field in choice})
    return {"tab": panel.tab, "fields": fields, "stored": stored, "missing": Frame(problem=missing)}


def _pages(windows: list[WindowSummary]) -> Iterator[Choice]:
    for window in windows:
        yield {"window": window.id}
    # Only the last window's further pages: each costs as much as a window.
    pages = math.ceil(len(windows[-1].subspaces) / lanes.PER_PAGE) if windows else 0
    for page in range(1, min(pages, _MOST_PAGES)):
        yield {"page": page}
        yield {"page": page, "window": windows[-1].id}


def _variables(whole: Scene, listed: list[QueuedFinding]) -> list[Choice]:
    blamed = [str(name) for finding in listed for name in finding.variables]
    names = list(dict.fromkeys([*blamed, *whole.status.variables]))
    return [{"variable": name} for name in names[:_MOST_TRACED]]


def _graphs(whole: Scene, listed: list[QueuedFinding]) -> list[Choice]:
    """The last group and those of the top findings. Then, if groups are small, others and other subspaces."""
    groups = whole.status.groups
    if not groups:
        return [{}]
    room = _GRAPHS_OF_SMALL_GROUPS if whole.status.records <= _SMALL_GROUP * groups else _GRAPHS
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
