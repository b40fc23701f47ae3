"""What the figures share. Their y is in pixels from the top, so HTML labels line up with them.

They are made of bare models: `bokeh.plotting` would make four glyphs for each one, in every tab.
"""

from typing import Any

from bokeh.events import RangesUpdate, Tap
from bokeh.models import (
    BasicTicker,
    BoxZoomTool,
    ColumnDataSource,
    CustomJS,
    CustomJSHover,
    CustomJSTickFormatter,
    HoverTool,
    LinearAxis,
    Plot,
    Range1d,
    Selection,
)
from bokeh.models.annotations.geometry import BoxAnnotation, Span
from bokeh.models.glyph import Glyph
from bokeh.models.glyphs import Text
from bokeh.models.renderers.glyph_renderer import GlyphRenderer

from anabranch_dashboard.palette import ACCENT, INK
from anabranch_dashboard.theme import FONT

AXIS_HEIGHT = 34
_TIP = (
    '<div style="white-space: pre-line; max-width: 340px; overflow-wrap: anywhere; font-size: 12px">{}</div>'
)


def source(name: str, columns: str) -> ColumnDataSource:
    """`columns` are separated by spaces. What the browser puts in them is not sent back."""
    data: dict[str, Any] = {column: [] for column in columns.split()}
    return ColumnDataSource(data, name=name, syncable=False, selected=Selection(syncable=False))


def axis(start: float, end: float, name: str | None = None) -> Range1d:
    return Range1d(start=start, end=end, name=name, syncable=False)


def label(pixels: float, **options: Any) -> Text:
    font: dict[str, Any] = {"text_font": {"value": FONT}, "text_font_size": f"{pixels}px", "text_color": INK}
    return Text(text_baseline="middle", **(options | font))


def canvas(name: str, height: int, x_range: Range1d, **options: Any) -> Plot:
    return Plot(
        name=name,
        x_range=x_range,
        y_range=axis(height, 0),
        frame_height=height,
        sizing_mode="stretch_width",
        min_border=0,
        syncable=False,
        context_menu=None,
        toolbar_location=None,
        **options,
    )


def hover(plot: Plot, *renderers: GlyphRenderer, text: str = "@tip", **options: Any) -> None:
    tooltips = _TIP.format(text)
    plot.add_tools(HoverTool(renderers=list(renderers), tooltips=tooltips, visible=False, limit=1, **options))


def draw(plot: Plot, data: ColumnDataSource, glyph: Glyph, **options: Any) -> GlyphRenderer:
    renderer = GlyphRenderer(data_source=data, glyph=glyph, **options)
    plot.renderers.append(renderer)
    return renderer


class Timeline:
    """The time axis that figures share. Group g covers x from g to g + 1."""

    def __init__(self) -> None:
        self._range = axis(0, 1, "time")
        self._ticker = BasicTicker(
            name="ticker", syncable=False, min_interval=1, desired_num_ticks=6, num_minor_ticks=0
        )
        self._labels = CustomJSTickFormatter(code="return Anabranch.tickLabel(tick)")
        self._moment = CustomJSHover(code="return Anabranch.describeMoment(value)")
        self._cursor = Span(name="cursor", dimension="height", line_color=INK, line_width=2, syncable=False)
        self._tapped = CustomJS(code="Anabranch.tapped(cb_obj.origin.name, cb_obj.x, cb_obj.y)")
        self._zoomed = CustomJS(code="Anabranch.zoomed(cb_obj.x0, cb_obj.x1)")

    def figure(self, name: str, height: int = 100) -> Plot:
        """A click chooses a group, and a drag zooms."""
        plot = canvas(name, height, self._range, min_border_bottom=AXIS_HEIGHT)
        ticks = LinearAxis(ticker=self._ticker)
        ticks.update(formatter=self._labels)
        plot.add_layout(ticks, "below")
        plot.add_layout(self._cursor)
        box = BoxAnnotation(
            syncable=False, visible=False, level="overlay", fill_color=ACCENT, fill_alpha=0.2, line_color=None
        )
        plot.add_tools(BoxZoomTool(dimensions="width", overlay=box))
        plot.js_on_event(Tap, self._tapped)
        plot.js_on_event(RangesUpdate, self._zoomed)
        return plot

    def hover(self, plot: Plot, *renderers: GlyphRenderer) -> None:
        """Shows the glyph's `tip`, and what the stream held at that moment."""
        text = "<b>@tip</b><br>$x{custom}"
        hover(plot, *renderers, text=text, formatters={"$x": self._moment}, point_policy="follow_mouse")
