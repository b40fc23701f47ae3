"""Level 2: a window's summary, and its subspaces as a graph of variables."""

import math
from collections.abc import Iterator
from typing import NamedTuple

from anabranch.stream.results import SubspaceSummary, WindowSummary
from anabranch_connectors.queries.answers import StreamStatus
from anabranch_dashboard.formats import count, shortened, shortened_apart
from anabranch_dashboard.palette import INK, subspace_colour
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Frame, Panel, as_columns
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

_MOST_SUBSPACES, _MOST_VARIABLES, _MOST_LETTERS = 60, 40, 32
_TITLE, _GAP, _LETTER, _MARGIN, _SMALLEST_RADIUS = 26, 8, 5.8, 15, 16
_ROOMY = 24
"""Up to this many variables are spaced out."""
SOURCES = {
    "boxes": "left right top bottom colour",
    "links": "x0 y0 x1 y1 alpha",
    "nodes": "x y colour outline tip variable",
    "titles": "x y text",
    "labels": "x y text align offset",
}


class Box(NamedTuple):
    subspace: SubspaceSummary
    left: float
    top: float
    width: float
    height: float
    row: float


def build(scene: Scene) -> Frame:
    window = scene.window
    boxes = list(arrange(window.subspaces[:_MOST_SUBSPACES], scene.focus.width))
    rows = _draw(window, boxes, set(scene.traceable))
    values = {
        "window": window,
        "left_out": _left_out(scene.status),
        "notices": [
            text for text in scene.status.notices if window.open and text != scene.status.shape.sentence
        ],
        "zoom": scene.window_zoom,
        "undrawn": len(window.subspaces) - len(boxes),
    }
    return Frame(
        html={
            "window": render("stream/window", **values),
            "window-rest": render("stream/window_rest", **values),
        },
        data={f"variables.{name}": as_columns(columns, rows[name]) for name, columns in SOURCES.items()},
        facts={"width": scene.focus.width},
        heights={"variables": math.ceil(max((box.top + box.height + 1 for box in boxes), default=0))},
    )


def _left_out(status: StreamStatus) -> dict[str, str]:
    """Text, labels and times are expected not to be variables, and need no mention."""
    expected = {*status.text_columns, status.label_column, status.time_column}
    return {name: reason for name, reason in status.left_out.items() if name not in expected}


def arrange(subspaces: list[SubspaceSummary], pixels: int) -> Iterator[Box]:
    """Boxes in as many columns as the longest name allows, each put in the column that is shortest so far."""
    letters = max((len(shortened(name, _MOST_LETTERS)) for s in subspaces for name in s.variables), default=0)
    columns = max(1, min(len(subspaces), round(pixels / (2 * letters * _LETTER + 110))))
    row = 26 if sum(len(subspace.variables) for subspace in subspaces) <= _ROOMY else 18
    width = (pixels - 2 + _GAP) / columns
    depths = [1.0] * columns
    for subspace in sorted(subspaces, key=lambda s: -len(s.variables)):
        column = depths.index(min(depths))
        height = _TITLE + row * math.ceil(min(len(subspace.variables), _MOST_VARIABLES) / 2) + 8
        yield Box(subspace, 1 + column * width, depths[column], width - _GAP, height, row)
        depths[column] += height + _GAP


def _draw(
    window: WindowSummary, boxes: list[Box], traceable: set[str]
) -> dict[str, list[tuple[object, ...]]]:
    rows: dict[str, list[tuple[object, ...]]] = {name: [] for name in SOURCES}
    changes = [*([window.change] if window.id else []), *window.amendments]
    moved = {name for change in changes for name in (*change.joined, *change.woke, *change.added)}
    places = {}
    for box in boxes:
        subspace, colour = box.subspace, subspace_colour(box.subspace.id)
        rows["boxes"].append((box.left, box.left + box.width, box.top, box.top + box.height, colour))
        rows["titles"].append((box.left, box.top + 14, _title(subspace)))
        if box.width > 300:
            tally = f"{count(subspace.clusters, 'cluster')}, {count(subspace.outliers, 'outlier')}"
            rows["labels"].append((box.left + box.width, box.top + 14, tally, "right", -9))
        for name, (label, x, y, side) in zip(subspace.variables, _ring(box), strict=False):
            places[name] = x, y
            traced = str(name) if str(name) in traceable else ""
            tip = f"{name}\n{'Moved here in this window. ' if name in moved else ''}"
            tip += "Click for its trace." if traced else ""
            rows["nodes"].append((x, y, colour, INK if name in moved else "white", tip, traced))
            rows["labels"].append((x, y, label, "left" if side > 0 else "right", 9 * side))
    for one, other, correlation in window.links:
        if one in places and other in places:
            rows["links"].append((*places[one], *places[other], round(0.1 + 0.4 * correlation**2, 2)))
    return rows


def _ring(box: Box) -> Iterator[tuple[str, float, float, int]]:
    """Labels and places on the two sides of an oval. Each has a row of its own, so labels cannot overlap."""
    names = box.subspace.variables[:_MOST_VARIABLES]
    lines = math.ceil(len(names) / 2)
    sides = names[:lines], names[lines:]
    room = int((box.width - 2 * _MARGIN - 2 * _SMALLEST_RADIUS) / _LETTER)
    most = min(
        _MOST_LETTERS, max(room // 2, room - min(max(map(len, map(str, s)), default=0) for s in sides))
    )
    left, right = (_LETTER * max((len(shortened(name, most)) for name in side), default=0) for side in sides)
    radius = min((box.width - left - right) / 2 - _MARGIN, 20 + 9 * lines, 110)
    middle = box.left + min(max(box.width / 2, _MARGIN + left + radius), box.width - _MARGIN - right - radius)
    labels = shortened_apart(names, most)
    for index, name in enumerate(names):
        side, line = (-1, index) if index < lines else (1, len(names) - 1 - index)
        x = middle + side * radius * math.sqrt(1 - ((2 * line + 1 - lines) / lines) ** 2)
        yield labels[str(name)], round(x, 1), box.top + _TITLE + box.row * (line + 0.5), side


def _title(subspace: SubspaceSummary) -> str:
    size = len(subspace.variables)
    if size > _MOST_VARIABLES:
        return f"Subspace {subspace.id}: {_MOST_VARIABLES} of {count(size, 'variable')}"
    return f"Subspace {subspace.id}{'' if subspace.correlated else ', uncorrelated'}"


PANEL = Panel("variables", build, tab="variables", depends=("window", "group", "width", *RANGE), every=1.0)
