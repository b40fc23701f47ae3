"""The views of one node: its pathlines, their projection, the shuttlecock and its neighbours' tiles."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import BoxSelectTool, ColumnDataSource, CustomJS, HoverTool, LinearColorMapper, PlainText
from markupsafe import Markup

from anabranch.ensemble.explorer import Around
from anabranch.ensemble.summary import on_globe, where_is
from anabranch.ensemble.trends import Patterns, patterns, project
from anabranch_dashboard.analyses.ensemble.shapes import (
    TILE_RADIUS,
    Columns,
    feather_columns,
    member_columns,
    tile_columns,
)
from anabranch_dashboard.analyses.parts import number, with_units
from anabranch_dashboard.layout import live_html
from anabranch_dashboard.palette import INK
from anabranch_dashboard.theme import figure

SOURCES = ("marker", "members", "feathers", "tiles", "tile_paths")
HEIGHT = 320

# A view that was zoomed in on one node would miss the next one's paths.
_RESET = """
for (const plot of plots) if (plot.x_range.have_updated_interactively) plot.reset.emit()
members.selected.clear()
"""
_LIST = """
const names = [...cb_obj.indices].sort((a, b) => a - b).map((row) => members.data.member[row])
const count = `${names.length} of ${members.get_length()}`
picked.text = names.length ? `Picked ${count} members: ${names.join(", ")}` : ""
"""


@dataclass(frozen=True)
class Knobs:
    delta: float
    eps: float
    min_points: int


@dataclass(frozen=True)
class Drawing:
    """All that changes with the node: the columns of each of `SOURCES`, and a sentence."""

    columns: dict[str, Columns]
    caption: Markup


def draw(result: xr.Dataset, nodes: Around, knobs: Knobs) -> Drawing:
    """Clusters a node and its neighbours. It touches no model, so it can run in any thread."""
    found = {step: patterns(node.distances, knobs.eps, knobs.min_points) for step, node in nodes.items()}
    node = nodes[0, 0]
    here = result[["lu", "nu", "cu", "spread", "survival"]].isel(
        dict(zip(result["lu"].dims, node.index, strict=True))
    )
    marker = {name: np.array([float(here[name])]) for name in ("x", "y", "lu", "nu")}
    seen_x, seen_y = (np.zeros(1), np.zeros(1)) if on_globe(result) else (marker["x"], marker["y"])
    remeasured = knobs.delta != result.attrs["delta"]
    lu = np.array([result["lu"].values[each.index] for each in nodes.values()], float)
    if remeasured:
        lu = np.where(np.isnan(lu), np.nan, [each.lu for each in nodes.values()])
    columns = {
        "marker": marker | {"seen_x": seen_x, "seen_y": seen_y},
        "members": member_columns(node, found[0, 0], project(node.distances), result),
        "feathers": feather_columns(node, found[0, 0]),
        "tiles": {
            "x": [step[1] for step in nodes],
            "y": [step[0] for step in nodes],
            "lu": lu,
            "patterns": [len(each.medoids) for each in found.values()],
            "alpha": 0.02
            + 0.2 * np.nan_to_num(lu / (np.fmax.reduce(lu, initial=float(result["lu"].max())) or 1)),
            "border": [float(step == (0, 0)) for step in nodes],
        },
        "tile_paths": tile_columns(nodes, found),
    }
    return Drawing(columns, _caption(here, found[0, 0], (knobs.delta, node.lu) if remeasured else None))


def _caption(here: xr.Dataset, found: Patterns, remeasured: tuple[float, float] | None) -> Markup:
    """`remeasured` is a delta other than the run's, and the LU at it."""
    place = where_is(here)
    if not len(found.labels):
        return Markup("<b>{}</b>: no member has data here.").format(place)
    figures = [f"{name.upper()} {number(float(here[name]))}" for name in ("lu", "nu", "cu")]
    if remeasured:
        at_run = f"at the run's delta of {here.attrs['delta']:g}: {', '.join(figures)}"
        figures = [f"LU {number(remeasured[1])} at delta {remeasured[0]:g} ({at_run})"]
    figures.append(f"spread {number(float(here['spread']))} {here.attrs['length_units']}".strip())
    sizes = ", ".join(map(str, np.bincount(found.labels[found.labels >= 0])[:12])) or "none"
    return Markup(
        "<b>{}</b>: {}, survival {:.0%}.<br>Members in each pattern: {}. In no pattern: {}."
    ).format(
        place,
        "masked" if here["lu"].isnull() else ", ".join(figures),
        float(here["survival"]),
        sizes,
        np.count_nonzero(found.labels < 0),
    )


class Detail:
    def __init__(
        self, result: xr.Dataset, marker: ColumnDataSource, lu_scale: dict[str, Any], first: Drawing
    ) -> None:
        self.sources = {name: marker if name == "marker" else ColumnDataSource(name=name) for name in SOURCES}
        self.caption = live_html(name="caption", min_height=40)
        self.show(first)
        labels = (
            ("km east", "km north")
            if on_globe(result)
            else tuple(with_units(name, result[name]) for name in "xy")
        )
        members, feathers, tiles = (self.sources[name] for name in ("members", "feathers", "tiles"))
        about_member = [("member", "@member"), ("pattern", "@pattern")]

        self.pathlines = _plot("pathlines", labels)
        lines = self.pathlines.multi_line(
            source=members,
            color="colour",
            alpha=0.8,
            line_width=1.3,
            selection_line_width=2.5,
            nonselection_alpha=0.08,
        )
        self.pathlines.scatter("seen_x", "seen_y", source=marker, size=8, color=INK)
        _hover(self.pathlines, lines, about_member)

        self.projection = _plot("projection", tools="box_select,lasso_select,tap,reset")
        self.projection.toolbar.active_drag = self.projection.select_one(BoxSelectTool)
        dots = self.projection.scatter(
            source=members, size=11, color="colour", line_color="white", nonselection_alpha=0.2
        )
        _hover(self.projection, dots, about_member)
        self.picked = live_html(name="picked", render_as_text=True)
        members.selected.js_on_change(
            "indices", CustomJS(args={"members": members, "picked": self.picked}, code=_LIST)
        )

        self.shuttlecock = _plot("shuttlecock", labels)
        vanes = self.shuttlecock.multi_polygons(
            "outline_xs", "outline_ys", source=feathers, color="colour", fill_alpha=0.25, line_alpha=0.5
        )
        self.shuttlecock.multi_line(
            source=feathers, color="colour", line_width="width", line_cap="round", line_join="round"
        )
        mapper = LinearColorMapper(palette=lu_scale["palette"], low=lu_scale["low"], high=lu_scale["high"])
        self.shuttlecock.scatter(
            "seen_x",
            "seen_y",
            source=marker,
            size=16,
            fill_color={"field": "lu", "transform": mapper},
            line_color=INK,
        )
        _hover(self.shuttlecock, vanes, [("pattern", "@pattern"), ("members", "@count")])

        self.tiles = _plot("comparison")
        self.tiles.quad(-2.4, 2.4, 2.4, -2.4, alpha=0)
        discs = self.tiles.circle(
            "x",
            "y",
            TILE_RADIUS,
            source=tiles,
            color=INK,
            fill_alpha="alpha",
            line_alpha="border",
            line_width=2,
        )
        self.tiles.multi_line(source=self.sources["tile_paths"], color="colour", alpha=0.9)
        _hover(self.tiles, discs, [("local uncertainty", "@lu{0.000}"), ("patterns", "@patterns")])

        plots = [self.pathlines, self.projection, self.shuttlecock, self.tiles]
        members.js_on_change("data", CustomJS(args={"plots": plots, "members": members}, code=_RESET))

    def show(self, drawing: Drawing) -> None:
        for name, columns in drawing.columns.items():
            self.sources[name].data = columns
        self.caption.text = drawing.caption


def _plot(name: str, labels: tuple[str, ...] = (), tools: str = "pan,wheel_zoom,reset,save") -> Any:
    plot: Any = figure(
        height=HEIGHT,
        name=name,
        tools=tools,
        match_aspect=True,
        toolbar_location="above",
        min_border=2,
    )
    plot.axis.visible = plot.grid.visible = bool(labels)
    for axis, text in zip((plot.xaxis, plot.yaxis), labels, strict=False):
        axis.axis_label, axis.ticker.desired_num_ticks = PlainText(text=text), 3
    return plot


def _hover(plot: Any, renderer: Any, tooltips: list[tuple[str, str]]) -> None:
    plot.add_tools(HoverTool(renderers=[renderer], tooltips=tooltips, visible=False))
