"""The figures of the tree and the attribute space. They start empty, and the page's script fills them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from bokeh import plotting
from bokeh.events import SelectionGeometry
from bokeh.models import (
    BasicTicker,
    BoxSelectTool,
    ColumnDataSource,
    CustomJS,
    FixedTicker,
    HoverTool,
    PlainText,
    PointDrawTool,
    Range1d,
)

from anabranch_dashboard.analyses.parts import number
from anabranch_dashboard.formats import shortened
from anabranch_dashboard.palette import GRID, INK, MUTED, cluster_colour
from anabranch_dashboard.theme import figure

SIDE_BY_SIDE = 5
"""With more fields than this, the parallel coordinates take the whole width."""


def _source(name: str, *columns: str) -> ColumnDataSource:
    return ColumnDataSource({column: [] for column in columns}, name=name, syncable=False)


def _still(name: str, height: int, **options: Any) -> plotting.figure:
    plot = figure(height, name=name, tools="", toolbar_location=None, **options)
    plot.grid.visible = False
    return plot


def _brushable(plot: Any) -> plotting.figure:
    plot.add_tools(brush := BoxSelectTool(renderers=[]))
    plot.toolbar.active_drag = brush
    plot.js_on_event(SelectionGeometry, CustomJS(code="Volume.brush.drag(cb_obj)"))
    return plot


def tree_figure(name: str, side: int) -> plotting.figure:
    plot = _still(
        name,
        side,
        width=side,
        sizing_mode="fixed",
        min_border=0,
        x_range=(-1.16, 1.16),
        y_range=(-1.16, 1.16),
    )
    plot.axis.visible = False
    plot.circle(0, 0, radius=1, fill_color="#f7f9fb", line_color=GRID)
    plot.multi_line(
        "xs",
        "ys",
        color="colour",
        line_width="width",
        source=_source(f"{name} edges", "xs", "ys", "colour", "width"),
    )
    source = _source(f"{name} nodes", "x", "y", "size", "fill", "line", "label", "ink", "about")
    nodes = plot.scatter(
        "x", "y", size="size", fill_color="fill", line_color="line", line_width=1.5, source=source
    )
    plot.text(
        "x",
        "y",
        "label",
        source=source,
        text_color="ink",
        text_font_size="11px",
        text_align="center",
        text_baseline="middle",
    )
    plot.add_tools(HoverTool(renderers=[nodes], tooltips="@about", limit=3))
    return plot


def parallel_figure(names: Sequence[str], ranges: np.ndarray, height: int) -> plotting.figure:
    crowded = len(names) * max(map(len, names)) > (44 if len(names) <= SIDE_BY_SIDE else 90)
    places = list(range(len(names)))
    margin = min(0.14 * (len(names) - 1), 0.7)
    plot = _still(
        "parallel", height + 80 * crowded, x_range=(-margin, len(names) - 1 + margin), y_range=(-0.13, 1.13)
    )
    plot.multi_line(
        "xs",
        "ys",
        color="colour",
        alpha="alpha",
        source=_source("parallel lines", "xs", "ys", "colour", "alpha"),
    )
    plot.segment(places, 0, places, 1, color=INK)
    spans = _source("parallel spans", "x", "bottom", "top")
    plot.segment("x", "bottom", "x", "top", source=spans, color=INK, alpha=0.45, line_width=14)
    # With many axes, the ends' values have room only in two rows.
    offsets = 0.015 + 0.055 * (np.arange(len(names)) % 2) * (len(names) > 9)
    for end, (y, baseline) in enumerate([(-offsets, "top"), (1 + offsets, "bottom")]):
        labels = [number(value) for value in ranges[:, end]]
        style: dict[str, Any] = {"text_align": "center", "text_baseline": baseline, "text_font_size": "11px"}
        plot.text(places, y, labels, text_color=MUTED, **style)
    plot.yaxis.visible = False
    plot.xaxis.update(
        ticker=FixedTicker(ticks=places),
        major_label_overrides={
            place: PlainText(text=shortened(name, 18)) for place, name in enumerate(names)
        },
        major_label_orientation="vertical" if crowded else "horizontal",
        major_label_text_color=INK,
        major_tick_line_color=None,
        axis_line_color=None,
    )
    return _brushable(plot)


def star_figure(names: Sequence[str], height: int) -> plotting.figure:
    """Each sample is the sum of the fields' axes, times its values. The axes' ends can be dragged."""
    plot = _still("star", height, match_aspect=True)
    plot.axis.visible = False
    plot.scatter(
        "x",
        "y",
        color="colour",
        size=4,
        alpha=0.6,
        line_color=None,
        source=_source("star points", "x", "y", "colour"),
    )
    zeros = [0.0] * len(names)
    axes = ColumnDataSource(
        {"x": zeros, "y": zeros, "name": [shortened(name, 18) for name in names]},
        name="star axes",
        syncable=False,
    )
    plot.segment(0, 0, "x", "y", source=axes, color=INK, nonselection_alpha=1)
    ends: Any = plot.scatter(
        "x", "y", source=axes, size=10, color="white", line_color=INK, nonselection_alpha=1
    )
    style: dict[str, Any] = {"text_align": "center", "text_font_size": "11px", "nonselection_text_alpha": 1}
    plot.text("x", "y", "name", source=axes, y_offset=-7, text_color=INK, **style)
    plot.add_tools(mover := PointDrawTool(renderers=[ends], add=False))
    plot.toolbar.update(active_drag=mover, active_tap=None)
    for span in plot.x_range, plot.y_range:
        span.update(range_padding=0.25)
    return plot


def sweep_figure(tried: np.ndarray, modes: np.ndarray, bins: int, height: int) -> plotting.figure:
    """The number of modes against the number of bins, with the run's marked."""
    plot = figure(height, name="sweep", tools="", toolbar_location=None, y_range=(0, 1.15 * modes.max()))
    plot.line(tried, modes, color=MUTED)
    dots = plot.scatter(tried, modes, size=6, color=MUTED)
    plot.scatter([bins], modes[tried == bins], size=12, color=cluster_colour(0), line_color="white")
    plot.add_tools(HoverTool(renderers=[dots], tooltips="@y modes at @x bins"))
    plot.xaxis.axis_label, plot.yaxis.axis_label = "bins for each field", "modes"
    plot.yaxis.ticker = BasicTicker(min_interval=1, num_minor_ticks=0)
    return plot


def scatter_figure(height: int) -> plotting.figure:
    plot = figure(
        height,
        name="scatter",
        x_range=Range1d(),
        y_range=Range1d(),
        toolbar_location="above",
    )
    plot.grid.visible = False
    plot.xaxis.ticker = BasicTicker(desired_num_ticks=4)
    source = ColumnDataSource(
        {"image": [np.zeros((1, 1), np.uint32)], "x": [0], "y": [0], "dw": [1], "dh": [1]},
        name="scatter image",
        syncable=False,
    )
    plot.image_rgba("image", "x", "y", "dw", "dh", source=source)
    return _brushable(plot)


def histogram_figure(
    title: str, raw_centres: np.ndarray, raw_shares: np.ndarray, height: int
) -> plotting.figure:
    """For one field: the upsampled histogram as bars, and the nodes' own as dots."""
    plot = figure(height, name="histogram", y_axis_type="log", toolbar_location="above")
    source = _source("histogram bars", "left", "right", "bottom", "top", "colour")
    plot.quad("left", "right", "top", "bottom", fill_color="colour", line_color=None, source=source)
    plot.scatter(raw_centres, raw_shares, size=4, color=INK)
    plot.xaxis.axis_label, plot.yaxis.axis_label = PlainText(text=title), "share of the volume"
    return _brushable(plot)
