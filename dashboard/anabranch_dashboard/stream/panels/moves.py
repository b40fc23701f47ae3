"""Level 2, over time: the subspace that each variable was in, window by window."""

from collections import Counter
from itertools import groupby, pairwise

from anabranch.intake.variables import Variable
from anabranch.stream.results import WindowSummary
from anabranch_dashboard.palette import subspace_colour
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

ROW = 16
_MOST_ROWS = 40
_UNLINKED, _IDLE = -1, -2
_PLACES = {_UNLINKED: ("#d3d9e0", "in no subspace"), _IDLE: ("#f6f8fa", "idle")}
CELLS = "left right top bottom colour tip"


def build(scene: Scene) -> Frame:
    first, last = scene.extent
    windows = scene.windows
    places = [_places(window) for window in windows]
    moves = Counter(
        name for old, new in pairwise(places) for name in old | new if old.get(name) != new.get(name)
    )
    moves.update(name for w in windows for change in w.amendments for name in (*change.joined, *change.left))
    known = list({name: None for window in places for name, place in window.items() if place != _IDLE})
    names = sorted(known, key=lambda name: -moves[name])[:_MOST_ROWS]
    now = _places(scene.window)
    names.sort(key=lambda name: (now.get(name, _IDLE) < 0, abs(now.get(name, _IDLE))))

    # The newest window runs past the edge, since the axis moves on between two frames.
    edges = [*(window.change.began_group for window in windows), 2 * last + 2 - first]
    cells, numbers = [], []
    for row, name in enumerate(names):
        start = 0
        for place, run in groupby(window.get(name) for window in places):
            stop = start + len(list(run))
            if place is not None:
                colour, words = _PLACES.get(place) or (subspace_colour(place), f"subspace {place}")
                cells.append(
                    (edges[start], edges[stop], row * ROW, (row + 1) * ROW - 1, colour, f"{name}: {words}")
                )
                left = max(edges[start], first)
                if place > 0 and min(edges[stop], last + 1) - left > 0.04 * (last + 1 - first):
                    numbers.append((left, (row + 0.55) * ROW, str(place)))
            start = stop
    amendments = [
        (change.began_group, (names.index(name) + 0.5) * ROW, change.sentence)
        for window in windows
        for change in window.amendments
        for name in {*change.joined, *change.left, *change.woke, *change.idled}
        if name in names
    ]
    return Frame(
        html={
            "moves": render("stream/moves", names=names, row=ROW),
            "moves-note": _note(len(names), len(known), len(windows), len(scene.window_ids)),
        },
        data={
            "moves.cells": as_columns(CELLS, cells),
            "moves.numbers": as_columns("x y text", numbers),
            "moves.amendments": as_columns("x y tip", amendments),
        },
        heights={"moves": ROW * len(names)},
    )


def _places(window: WindowSummary) -> dict[Variable, int]:
    places = {name: subspace.id for subspace in window.subspaces for name in subspace.variables}
    return places | dict.fromkeys(window.unlinked, _UNLINKED) | dict.fromkeys(window.idle, _IDLE)


def _note(rows: int, variables: int, windows: int, all_windows: int) -> str:
    note = (
        f"These are the {rows} of {variables:,} active variables that moved most. "
        if rows < variables
        else ""
    )
    return note + (
        f"Only the last {windows} of {all_windows:,} windows are drawn." if windows < all_windows else ""
    )


PANEL = Panel("moves", build, tab="variables", depends=("window", "group", *RANGE), every=1.0)
