"""Maps, images and their labels for the analyses' pages. A field here is a 2D DataArray with axes (y, x)."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from bokeh import plotting
from bokeh.models import (
    AdaptiveTicker,
    BasicTicker,
    ColumnDataSource,
    CompositeTicker,
    CustomJS,
    CustomJSTickFormatter,
    DataRange1d,
    HoverTool,
    Image,
    Line,
    LinearColorMapper,
    PlainText,
    Quad,
    SingleIntervalTicker,
)
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import Viridis256

from anabranch.fields import crs_of
from anabranch.fields.units import metres
from anabranch_dashboard.analyses.coastlines import Extent, coastlines, projected_coastlines
from anabranch_dashboard.palette import INK, OTHER
from anabranch_dashboard.theme import figure

MAX_PIXELS, MAX_AREA = 640, 400 * 400
"""An image is thinned to this side and this area, which is about what a map covers on the screen."""
MIN_FRAME_HEIGHT = 110

# A new height can bring other tick labels, and so another inner width: refitting to that might never end.
_FIT_HEIGHT = """
if (cb_obj.fitted_to === cb_obj.outer_width) return
cb_obj.fitted_to = cb_obj.outer_width
cb_obj.frame_height = Math.round(Math.min(most, Math.max(least, cb_obj.inner_width * shape)))
"""
_SHORT = """
const value = +tick.toPrecision(6), size = Math.abs(value)
return size && (size < 1e-3 || size >= 1e6) ? value.toExponential() : String(value)
"""
_DEGREES = """
const degrees = sides == "WE" ? ((tick % 360) + 540) % 360 - 180 : tick, size = +Math.abs(degrees).toFixed(4)
if (sides == "SN" && size > 90) return ""
return size + "°" + (size == 0 || size == 180 ? "" : sides[+(degrees > 0)])
"""


def number(value: float) -> str:
    """Three significant digits, or a whole number with separators."""
    if not np.isfinite(value):
        return "none"
    whole = isinstance(value, int | np.integer) or 1_000 <= abs(value) < 1e9
    return f"{value:,.0f}" if whole else f"{value:.3g}"


def with_units(text: str, array: xr.DataArray) -> str:
    return in_units(text, array.attrs.get("units"))


def in_units(text: str, units: object) -> str:
    return f"{text} ({typeset(units)})" if units and units != "1" else text


def typeset(units: object) -> str:
    """Units with their negative powers raised: "m s**-1" and "m s-1" both read as m s⁻¹."""
    return re.sub(
        r"(?<=[A-Za-z])(?<!\de)(?:\*\*|\^)?-([123])\b",
        lambda power: "⁻" + "¹²³"[int(power[1]) - 1],
        str(units),
    )


def axis_values(field: xr.DataArray, axis: int) -> np.ndarray:
    """The coordinates along an axis as they are drawn: longitudes run on across the seam."""
    coordinate = field[field.dims[axis]]
    values = coordinate.to_numpy().astype(float)
    return np.unwrap(values, period=360) if _compass(coordinate) == "WE" else values


def is_geographic(field: xr.DataArray) -> bool:
    return [_compass(field[name]) for name in field.dims] == ["SN", "WE"]


def map_frame(
    field: xr.DataArray,
    title: str = "",
    height: int = 380,
    like: plotting.figure | None = None,
    **options: Any,
) -> plotting.figure:
    """An empty figure over the field's grid, true to shape, as wide as its card and at most `height` tall.

    It pans and zooms with `like`, which must have the same width. `options` go to `bokeh.plotting.figure`.
    A geographic or projected map has coastlines, over all else that is drawn on it.
    """
    (south, north), (west, east) = (_edges(axis_values(field, axis)) for axis in (0, 1))
    y, x = (field[name] for name in field.dims)
    scale = float(np.cos(np.radians((south + north) / 2))) if is_geographic(field) else 1.0
    shape = (north - south) / (east - west) / scale
    ranges = (like.x_range, like.y_range) if like else (DataRange1d(), DataRange1d())
    defaults = {
        # A depth in metres against a distance in kilometres has no true shape.
        "match_aspect": x.attrs.get("units") == y.attrs.get("units") or is_geographic(field),
        "aspect_scale": scale,
        "min_border_left": 58,
        "min_border_right": 14,
        "toolbar_location": "above",
        "active_scroll": None,  # The wheel scrolls the page until the zoom tool is chosen.
    }
    frame = figure(
        height=None,  # type: ignore[arg-type]
        frame_height=height - 70,
        title=title or None,
        x_range=ranges[0],
        y_range=ranges[1],
        **(defaults | options),
    )
    frame.grid.visible = False
    # Each model adds to a page's cost. `add_glyph` makes one glyph, where `quad` or `line` would make five.
    box = Quad(left=west, right=east, top=north, bottom=south, fill_alpha=0, line_alpha=0)
    extent = frame.add_glyph(ColumnDataSource({"row": [0]}), box)
    for span in ranges:
        span.update(range_padding=0, renderers=[*span.renderers, extent])  # type: ignore[attr-defined]
    if frame.match_aspect:
        limits = {"shape": shape, "least": MIN_FRAME_HEIGHT, "most": frame.frame_height}
        frame.js_on_change("inner_width", CustomJS(args=limits, code=_FIT_HEIGHT))
    ticker = None
    for place, coordinate in (("below", x), ("left", y)):
        axis = getattr(frame, place)[0]
        if not (sides := _compass(coordinate)):
            axis.axis_label = PlainText(text=with_units(str(coordinate.name), coordinate))
        elif like:
            other = getattr(like, place)[0]
            axis.update(formatter=other.formatter, ticker=other.ticker)
        else:
            ticker = ticker or _degree_ticker()
            axis.update(formatter=CustomJSTickFormatter(args={"sides": sides}, code=_DEGREES), ticker=ticker)
    _add_coastlines(frame, field, (west, east, south, north), like)
    return frame


def _degree_ticker() -> CompositeTicker:
    wide = (SingleIntervalTicker(interval=step) for step in (30, 60, 90))
    return CompositeTicker(tickers=[AdaptiveTicker(max_interval=20), *wide], desired_num_ticks=5)


def _coastlines_of(field: xr.DataArray, extent: Extent) -> np.ndarray | None:
    if (
        tuple(field.dims) == ("y", "x")
        and field.x.attrs.get("standard_name") != "longitude"  # which spares loading pyproj
        and (crs := crs_of(field.coords.to_dataset()))
        and (crs.is_projected or crs.is_derived)
    ):
        return projected_coastlines(extent, crs, metres(field.x.attrs.get("units", "")))
    return coastlines(extent) if is_geographic(field) else None


def _add_coastlines(
    frame: plotting.figure, field: xr.DataArray, extent: Extent, like: plotting.figure | None
) -> None:
    # Linked maps share one copy of the points, and the glyphs.
    renderers: Any = like.renderers if like else ()
    lines = [(line.data_source, line.glyph) for line in renderers if line.name == "coastlines"]
    if not like and (points := _coastlines_of(field, extent)) is not None:
        source = ColumnDataSource({"x": points[0], "y": points[1]}, syncable=False)
        # A dark line on a pale one shows on every colour.
        lines = [
            (source, Line(line_color=colour, line_width=width, line_alpha=alpha, line_join="round"))
            for colour, width, alpha in (("white", 2.4, 0.5), (INK, 0.9, 1.0))
        ]
    for source, glyph in lines:
        frame.add_glyph(source, glyph, level="annotation", name="coastlines")


class ImagePanel:
    """A field as colours on a `map_frame`, with a colour bar and the value under the pointer."""

    def __init__(
        self,
        field: xr.DataArray,
        title: str = "",
        palette: Sequence[str] = Viridis256,
        low: float | None = None,
        high: float | None = None,
        like: plotting.figure | None = None,
        height: int = 380,
        **options: Any,
    ) -> None:
        self.figure = map_frame(field, title, height, like, **options)
        self.mapper = LinearColorMapper(palette=list(palette), nan_color=OTHER)
        self.source = ColumnDataSource(syncable=False)
        self.show(field, low=low, high=high)
        glyph = Image(image="image", x="x", y="y", dw="dw", dh="dh", color_mapper=self.mapper)
        self.renderer = self.figure.add_glyph(self.source, glyph, level="image")
        tooltips = [("value", "@image{%.4g}"), ("at", "$x{%.4g}, $y{%.4g}")]
        formatters = dict.fromkeys(("@image", "$x", "$y"), "printf")
        hover = HoverTool(renderers=[self.renderer], tooltips=tooltips, formatters=formatters, visible=False)  # type: ignore[arg-type]
        self.figure.add_tools(hover)
        # Under the map, a bar's labels do not change the map's width, so linked maps keep one scale.
        bar = ColorBar(color_mapper=self.mapper, height=8, padding=2, margin=0, label_standoff=2)
        bar.update(ticker=BasicTicker(desired_num_ticks=4), formatter=CustomJSTickFormatter(code=_SHORT))
        self.figure.add_layout(bar, "below")

    def show(self, field: xr.DataArray, low: float | None = None, high: float | None = None) -> None:
        """Replaces the image. The colours span its values, unless `low` or `high` is given."""
        self.source.data = image_data(field)
        least, most = value_range(self.source.data["image"][0])
        self.mapper.update(low=least if low is None else low, high=most if high is None else high)


def image_data(field: xr.DataArray) -> dict[str, Any]:
    """The columns of Bokeh's image glyph: evenly spaced float32 pixels that rise along both axes."""
    (south, north), (west, east) = (_edges(axis_values(field, axis)) for axis in (0, 1))
    image = np.ascontiguousarray(field.to_numpy()[pixel_indices(field)], dtype=np.float32)
    return {"image": [image], "x": [west], "y": [south], "dw": [east - west], "dh": [north - south]}


def pixel_indices(field: xr.DataArray) -> tuple[np.ndarray, ...]:
    """What picks the image's pixels from an array on the field's grid."""
    y, x = axis_values(field, 0), axis_values(field, 1)
    rows, columns = _wanted_pixels(y), _wanted_pixels(x)
    scale = min(1.0, (MAX_AREA / (rows * columns)) ** 0.5)
    return np.ix_(_nearest_nodes(y, round(rows * scale)), _nearest_nodes(x, round(columns * scale)))


def value_range(values: np.ndarray, clip: float = 0.0) -> tuple[float, float]:
    """A colour range that is never empty. `clip` is the percentage left out at each end."""
    finite = values[np.isfinite(values)]
    low, high = map(float, np.percentile(finite, [clip, 100 - clip])) if finite.size else (0.0, 0.0)
    return (low, high) if high > low else (low, low + (abs(low) or 1.0))


def _wanted_pixels(values: np.ndarray) -> int:
    steps = np.diff(np.sort(values))
    return min(len(values), MAX_PIXELS) if np.allclose(steps, steps[:1], rtol=0.02, atol=0) else MAX_PIXELS


def _nearest_nodes(values: np.ndarray, pixels: int) -> np.ndarray:
    order = np.argsort(values)
    nodes, (start, end) = values[order], _edges(values)
    centres = start + (np.arange(pixels) + 0.5) * (end - start) / pixels
    return order[np.searchsorted((nodes[:-1] + nodes[1:]) / 2, centres)]


def _edges(values: np.ndarray) -> tuple[float, float]:
    nodes = np.sort(values)
    first, last = np.diff(nodes)[[0, -1]] if len(nodes) > 1 else (1.0, 1.0)
    return float(nodes[0] - first / 2), float(nodes[-1] + last / 2)


def _compass(coordinate: xr.DataArray) -> str:
    """The letters for the two sides of a longitude ("WE") or a latitude ("SN"). Empty for other axes."""
    words = {
        str(coordinate.name).lower(),
        *(str(coordinate.attrs.get(key)) for key in ("units", "standard_name")),
    }
    if words & {"lon", "longitude", "degrees_east"}:
        return "WE"
    return "SN" if words & {"lat", "latitude", "degrees_north"} else ""
