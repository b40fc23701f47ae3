"""The panels' empty figures. Frames fill their data sources by name.

They are apart from the panels so that frames can be built without importing Bokeh.
"""

from typing import Any

from bokeh.events import SelectionGeometry, Tap
from bokeh.models import BoxSelectTool, ColumnDataSource, CustomJS, Plot, ResetTool, TapTool, WheelZoomTool
from bokeh.models.glyphs import Line, MultiLine, Patches, Quad, Scatter, Segment
from bokeh.models.renderers.glyph_renderer import GlyphRenderer

from anabranch_dashboard.palette import ACCENT, INK, MUTED, OUTLIER
from anabranch_dashboard.stream.bands import PATCH_COLUMNS
from anabranch_dashboard.stream.drawing import Timeline, axis, canvas, draw, hover, label, source
from anabranch_dashboard.stream.panels import clusters, graphs, incidents, moves, river, traces, variables


def empty_figures() -> list[Plot]:
    timeline = Timeline()
    over_time = [make(timeline) for make in (_river, _moves, _lanes, _traces, _lineage)]
    return [*over_time, _variables(), *_graphs()]


def _bands(plot: Plot) -> GlyphRenderer:
    return draw(
        plot, source(f"{plot.name}.bands", PATCH_COLUMNS), Patches(fill_color="colour", line_color=None)
    )


def _river(timeline: Timeline) -> Plot:
    top, bottom, height = river.WINDOWS_TOP, river.WINDOWS_BOTTOM, river.HEIGHT
    plot = timeline.figure("river", height)
    bar = Quad(bottom=height, fill_color=OUTLIER, line_color=None)
    outliers = draw(plot, source("river.outliers", "left right top tip"), bar)
    peak = Quad(bottom=river.MARKS_TOP, fill_color=MUTED, fill_alpha=0.75, line_color=None)
    surprise = draw(plot, source("river.surprise", "left right top tip"), peak)
    timeline.hover(plot, _bands(plot), outliers, surprise)
    span = Quad(
        top=3, bottom=river.INCIDENTS_BOTTOM, fill_color="colour", line_color="colour", line_width=0.5
    )
    spans = draw(plot, source("river.incidents", incidents.STRIP_COLUMNS), span)
    hover(plot, spans, point_policy="follow_mouse")

    strip = Quad(top=top, bottom=bottom, fill_color="colour", line_color=None)
    hover(plot, draw(plot, source("river.windows", river.WINDOW_COLUMNS), strip), point_policy="follow_mouse")
    outline = Quad(top=top, bottom=bottom, fill_color=None, line_color=ACCENT, line_width=2)
    draw(plot, source("river.chosen", "left right"), outline)
    line = Segment(x0="x", x1="x", y0=top, y1=height, line_color=INK, line_alpha=0.45, line_dash=[3, 3])
    draw(plot, source("river.lines", "x"), line)
    draw(plot, source("river.labels", "x text"), label(11, y=(top + bottom) / 2 + 1, text_align="center"))

    mark = Scatter(
        y=(river.MARKS_TOP + top) / 2, marker="marker", size=11, fill_color="colour", line_color="white"
    )
    hover(plot, draw(plot, source("river.marks", river.MARK_COLUMNS), mark))
    return plot


def _variables() -> Plot:
    plot = canvas("variables", 100, axis(0, 1, "variables.width"))
    data = {name: source(f"variables.{name}", columns) for name, columns in variables.SOURCES.items()}
    box = Quad(fill_color="colour", fill_alpha=0.14, line_color="colour")
    box.update(border_radius=6)
    draw(plot, data["boxes"], box)
    draw(plot, data["links"], Segment(line_color=INK, line_alpha="alpha", line_width=1.2))
    node = Scatter(size=10, fill_color="colour", line_color="outline", line_width=1.5)
    hover(plot, draw(plot, data["nodes"], node))
    # A font style from a column can be undefined while Bokeh swaps the data, so titles are a glyph apart.
    draw(plot, data["titles"], label(11.5, text_font_style="bold", x_offset=9))
    draw(plot, data["labels"], label(11.5, text_align="align", x_offset="offset"))
    plot.js_on_event(Tap, CustomJS(code="Anabranch.tappedVariable(cb_obj.x, cb_obj.y)"))
    return plot


def _moves(timeline: Timeline) -> Plot:
    plot = timeline.figure("moves")
    cell = Quad(fill_color="colour", line_color=None)
    timeline.hover(plot, draw(plot, source("moves.cells", moves.CELLS), cell))
    draw(plot, source("moves.numbers", "x y text"), label(10, x_offset=4))
    mark = Scatter(marker="inverted_triangle", size=8, fill_color=INK, line_color=None)
    timeline.hover(plot, draw(plot, source("moves.amendments", "x y tip"), mark))
    return plot


def _lanes(timeline: Timeline) -> Plot:
    plot = timeline.figure("lanes")
    timeline.hover(plot, _bands(plot))
    return plot


def _traces(timeline: Timeline) -> Plot:
    plot = timeline.figure("traces")
    area = Patches(fill_color="colour", fill_alpha="alpha", line_color="colour", line_alpha="alpha")
    timeline.hover(plot, draw(plot, source("traces.areas", traces.AREAS), area))
    draw(plot, source("traces.lines", traces.LINES), MultiLine(line_color="colour", line_width="width"))
    sample = Scatter(marker="triangle", size=9, fill_color=OUTLIER, line_color="white")
    timeline.hover(plot, draw(plot, source("traces.samples", "x y tip"), sample))
    return plot


def _lineage(timeline: Timeline) -> Plot:
    plot = timeline.figure("lineage")
    lives = _bands(plot)
    tie = Segment(x0="x", x1="x", line_color="colour", line_width=1.5)
    draw(plot, source("lineage.ties", clusters.TIES), tie)
    mark = Scatter(marker="marker", size=7, fill_color="white", line_color=INK, line_width=1.2)
    timeline.hover(plot, lives, draw(plot, source("lineage.marks", clusters.MARKS), mark))
    return plot


def _graphs() -> list[Plot]:
    # Both draw from one source, which links their selections.
    styles = (f"{side}_{name}" for side in graphs.SIDES for name in graphs.STYLE)
    nodes = source("graphs.nodes", " ".join(["row", *styles]))
    rings = source("graphs.rings", " ".join(f"{side}_{xy}" for side in graphs.SIDES for xy in "xy"))
    return [_graph(side, nodes, rings) for side in graphs.SIDES]


def _graph(side: str, nodes: ColumnDataSource, rings: ColumnDataSource) -> Plot:
    plot = canvas(f"graph-{side}", graphs.SIZE, axis(0, graphs.SIZE))
    plot.toolbar_location = "right"
    draw(plot, source(f"graphs.{side}", "x y"), Line(line_color="#b3bdc8", line_width=0.7))
    look: dict[str, Any] = {name: f"{side}_{name}" for name in ("x", "y", "marker", "size")}
    look["fill_color"] = f"{side}_colour"
    dots = draw(
        plot,
        nodes,
        Scatter(**look, line_color=f"{side}_outline"),
        selection_glyph=Scatter(**look, line_color=INK),
        nonselection_glyph=Scatter(**look, line_color=f"{side}_outline", fill_alpha=0.55),
    )
    ring = Scatter(x=look["x"], y=look["y"], size=24, fill_color=None, line_color=ACCENT, line_width=2)
    draw(plot, rings, ring)
    hover(plot, dots, text=f"<b>Row @row{{0,0}}</b><br>@{side}_verdict")
    zoom, tap = WheelZoomTool(modifiers="ctrl"), TapTool(renderers=[dots], visible=False)
    plot.add_tools(BoxSelectTool(renderers=[dots]), tap, zoom, ResetTool())
    plot.toolbar.active_scroll = zoom
    plot.js_on_event(SelectionGeometry, CustomJS(code="if (cb_obj.final) Anabranch.selected()"))
    return plot
