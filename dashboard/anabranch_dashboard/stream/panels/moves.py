"""Level 2, over time: the subspace that each variable was in, from one change to the next."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, pairwise

from anabranch.intake.variables import Variable
from anabranch.stream.results import WindowSummary
from anabranch_connectors.store.model import NotFound
from anabranch_dashboard.formats import shortened_apart
from anabranch_dashboard.palette import subspace_colour
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

ROW = 16
_MOST_ROWS = 40
_UNLINKED, _IDLE, _UNKNOWN = -1, -2, -3
_PLACES = {
    _UNLINKED: ("#d3d9e0", "in no subspace"),
    _IDLE: ("#f6f8fa", "idle"),
    _UNKNOWN: ("#ffffff", "no longer known"),
}
CELLS = "left right top bottom colour tip"


def build(scene: Scene) -> Frame:
    first, last = scene.extent
    windows = scene.windows
    starts, places = zip(*(each for window in windows for each in _stretches(scene, window)), strict=True)
    moves = Counter(
        name for old, new in pairwise(places) for name in old | new if old.get(name) != new.get(name)
    )
    known = list({name: None for window in places for name, place in window.items() if place != _IDLE})
    names = sorted(known, key=lambda name: -moves[name])[:_MOST_ROWS]
    now = _places(scene.window)
    names.sort(key=lambda name: (now.get(name, _IDLE) < 0, abs(now.get(name, _IDLE))))

    # The newest window runs past the edge, since the axis moves on between two frames.
    edges = [*starts, 2 * last + 2 - first]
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
            "moves": render("stream/moves", names=shortened_apart(names), row=ROW),
            "moves-note": _note(len(names), len(known), len(windows), len(scene.window_ids)),
        },
        data={
            "moves.cells": as_columns(CELLS, cells),
            "moves.numbers": as_columns("x y text", numbers),
            "moves.amendments": as_columns("x y tip", amendments),
        },
        heights={"moves": ROW * len(names)},
    )


def _stretches(scene: Scene, window: WindowSummary) -> Iterator[tuple[int, dict[Variable, int]]]:
    """Where each arrangement of the window began, and its places, oldest first.

    A summary holds only the last. The earlier ones are read from the group before each amendment.
    """
    starts = [window.change.began_group, *(change.began_group for change in window.amendments)]
    rest: dict[Variable, int] = {}
    arrangements, idle = [_places(window)], set(window.idle)
    for change in reversed(window.amendments):
        idle = idle.union(change.idled).difference(change.woke)
        rest = {name: _IDLE if name in idle else _UNLINKED for name in arrangements[0]}
        arrangements.insert(0, _stored(scene, max(change.began_group - 1, window.first_group), rest))
    # Only the latest amendments are kept, so the window may have begun otherwise.
    if window.amendments and _stored(scene, window.first_group, rest) != arrangements[0]:
        yield starts[0], dict.fromkeys(rest, _UNKNOWN)
        starts[0] = starts[1] - 1
    yield from zip(starts, arrangements, strict=True)


def _stored(scene: Scene, group: int, rest: dict[Variable, int]) -> dict[Variable, int]:
    try:
        return rest | scene.archive.layout(group)
    except NotFound:
        return dict.fromkeys(rest, _UNKNOWN)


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
