"""How a node is chosen: traced on demand on the live page, and from a few drawn ahead in the report."""

import asyncio
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from bokeh.events import Tap
from bokeh.layouts import row
from bokeh.models import ColumnDataSource, CustomJS
from bokeh.models.widgets.inputs import NumericInput, Select, Spinner
from markupsafe import escape

from anabranch.ensemble.explorer import Explorer, Index
from anabranch.ensemble.measures import counts_edits
from anabranch.errors import InputError
from anabranch_dashboard.analyses.ensemble.detail import Detail, Drawing, Knobs, draw
from anabranch_dashboard.analyses.ensemble.overview import Overview
from anabranch_dashboard.analyses.parts import in_units, with_units
from anabranch_dashboard.palette import INK

_SHOW_NEAREST = """
const xs = [...spots.data[x]], ys = spots.data[y]
const apart = xs.map((_, k) => Math.hypot(xs[k] - cb_obj.x, ys[k] - cb_obj.y)).map((d) => (d >= 0 ? d : 1e99))
const nearest = apart.indexOf(Math.min(...apart))
for (const [name, source] of Object.entries(sources)) source.data = drawings[nearest][name].data
caption.text = captions[nearest]
"""


def default_knobs(result: xr.Dataset) -> Knobs:
    """Paths are neighbours if they are closer than the average pair of all but the most uncertain seeds."""
    return Knobs(float(result.attrs["delta"]), float(f"{np.nanquantile(result['lu'], 0.9):.2g}") or 0.1, 2)


def notable_seeds(result: xr.Dataset) -> list[Index]:
    """The most uncertain seed, then on its level the one most unlike its neighbours and a range of others."""
    peak = tuple(map(int, np.unravel_index(np.nanargmax(result["lu"].values), result["lu"].shape)))
    lu, cu = (result[name].values[peak[:-2]] for name in ("lu", "cu"))
    ranked = np.argsort(lu, axis=None)[: np.count_nonzero(~np.isnan(lu))]
    chosen = [
        np.nan_to_num(cu, nan=np.inf).argmin(),
        *ranked[(np.array([0.9, 0.6, 0.3, 0]) * len(ranked)).astype(int)],
    ]
    others = ((*peak[:-2], *map(int, np.unravel_index(flat, lu.shape))) for flat in chosen)
    return list(dict.fromkeys([peak, *others]))


class LiveControls:
    """Draws the node again when it or a setting changes. `panel` holds the settings."""

    def __init__(self, overview: Overview, detail: Detail, explorer: Explorer, index: Index) -> None:
        self.overview, self.detail, self.explorer, self.index = overview, detail, explorer, index
        result = overview.result
        knobs, units = default_knobs(result), result.attrs["length_units"]
        self.drawn = index, knobs
        self.delta = _length("delta", in_units("Delta", units), knobs.delta)
        self.delta.disabled = not counts_edits(result.attrs["measure"])
        self.eps = _length("eps", with_units("Eps", result["lu"]), knobs.eps)
        self.min_points = Spinner(
            name="min_points", title="MinPts", value=knobs.min_points, low=1, mode="int", width=90
        )
        widgets: list[Any] = [self.delta, self.eps, self.min_points]
        for widget in widgets:
            widget.on_change("value", partial(self._change_knob, widget, widget.value))
        if "z" in result.dims:
            levels: list[Any] = [(str(k), f"{z:.6g}") for k, z in enumerate(result["z"].values)]
            widgets.append(
                Select(
                    name="level",
                    title=with_units("Level", result["z"]),
                    options=levels,
                    value=str(index[0]),
                    width=90,
                )
            )
            widgets[-1].on_change("value", self._change_level)
        self.panel = row(widgets)
        overview.map.on_event(Tap, lambda tap: self.choose(overview.seed_at(tap.x, tap.y)))
        overview.scatter.on_event(Tap, self._tap_classification)

    def choose(self, index: Index) -> None:
        self.index = index
        if self.explorer.slow and index != self.drawn[0]:
            self.detail.caption.text = (
                "Tracing. This ensemble is too large to hold, so it is being read again."
            )
        self.overview.map.document.add_next_tick_callback(self._redraw)

    async def _redraw(self) -> None:
        # Clicks that came while the last node was being traced all ask for the newest one.
        wanted = self.index, Knobs(self.delta.value, self.eps.value, int(self.min_points.value))  # type: ignore[arg-type]
        if wanted != self.drawn:
            try:
                self.detail.show(await asyncio.to_thread(self._draw, *wanted))
                self.drawn = wanted
            except InputError as error:
                self.detail.caption.text = escape(f"Paths cannot be traced again. {error}")

    def _draw(self, index: Index, knobs: Knobs) -> Drawing:
        return draw(self.overview.result, self.explorer.around([index], knobs.delta)[0], knobs)

    def _tap_classification(self, tap: Any) -> None:
        if len(self.overview.points.data["lu"]):
            self.choose(self.overview.seed_like(tap.x, tap.y))

    def _change_knob(self, widget: Any, first: float, attr: str, old: Any, new: Any) -> None:
        if not new:  # an emptied box goes back to the value that it began with
            widget.value = first
        self.choose(self.index)

    def _change_level(self, attr: str, old: str, new: str) -> None:
        self.overview.show((int(new),))
        self.choose((int(new), *self.index[1:]))


def _length(name: str, title: str, value: float) -> NumericInput:
    return NumericInput(name=name, title=title, value=value, mode="float", low=1e-12, high=1e15, width=110)


def link_offline(overview: Overview, detail: Detail, drawings: list[Drawing]) -> None:
    """Marks the nodes that were drawn ahead, and makes a click show the nearest of them."""
    markers = [drawing.columns["marker"] for drawing in drawings]
    spots = ColumnDataSource(
        {name: np.concatenate([marker[name] for marker in markers]) for name in markers[0]}, name="spots"
    )
    given = {
        "spots": spots,
        "sources": detail.sources,
        "drawings": [
            {name: ColumnDataSource(data) for name, data in drawing.columns.items()} for drawing in drawings
        ],
        "caption": detail.caption,
        "captions": [str(drawing.caption) for drawing in drawings],
    }
    for plot, x, y in (overview.map, "x", "y"), (overview.scatter, "lu", "nu"):
        plot.scatter(x, y, source=spots, marker="diamond", size=11, color="white", line_color=INK)
        plot.js_on_event(Tap, CustomJS(args=given | {"x": x, "y": y}, code=_SHOW_NEAREST))
