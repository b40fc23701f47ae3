"""The two views of all the seeds: the map, and the classification by LU and NU."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import (
    AdaptiveTicker,
    BoxSelectTool,
    ColumnDataSource,
    CustomJS,
    LinearColorMapper,
    Range1d,
)
from bokeh.models.annotations.geometry import BoxAnnotation
from bokeh.models.annotations.legends import ColorBar
from bokeh.models.text import PlainText
from bokeh.models.widgets.groups import RadioButtonGroup
from bokeh.palettes import Cividis256, RdBu11, Viridis256, interp_palette

from anabranch.ensemble.summary import on_globe
from anabranch_dashboard.analyses.parts import ImagePanel, image_data, value_range, with_units
from anabranch_dashboard.palette import INK
from anabranch_dashboard.theme import figure

MOST_POINTS = 4000
LAYERS = {
    "lu": ("LU", "Local uncertainty, LU"),
    "nu": ("NU", "Neighbourhood uncertainty, NU"),
    "cu": ("CU", "Correlation of uncertainty, CU"),
    "region": ("Regions", "Regions of low and high LU and NU"),
    "spread": ("Spread", "Spread of the members at the end"),
    "survival": ("Survival", "Mean share of the duration that paths last"),
    "exits": ("Exits", "Share of the paths that leave the data"),
    "exit_spread": ("Exit times", "Spread of the times for which paths last"),
}
"""Each map's button and title. A result of format 1 lacks the last two."""
REGION_COLOURS = ("#0072b2", "#009e73", "#f0c242", "#c23b22")
REGION_NAMES = ("both low", "NU high", "LU high", "both high")
DIVERGING = interp_palette(RdBu11, 255)

_SHOW_LAYER = """
const name = names[buttons.active], scale = scales[name]
image.data = {...image.data, image: layers.data[name]}
mapper.setv({palette: scale.palette, low: scale.low, high: scale.high})
bar.setv({title: scale.title, major_label_overrides: new Map(scale.labels)})
"""


class Overview:
    """Shows one level of the result. `level` is empty in 2D, and holds the level's index in 3D."""

    def __init__(self, result: xr.Dataset, marker: ColumnDataSource, level: tuple[int, ...]) -> None:
        self.result, self.names = result, [name for name in LAYERS if name in result]
        self.layers, self.points = ColumnDataSource(name="layers"), ColumnDataSource(name="seeds")
        self.show(level)
        scales = {name: self._scale(name) for name in self.names}
        self.lu_scale = scales["lu"]
        panel = ImagePanel(
            result["lu"][level],
            height=400,
            name="map",
            toolbar_inner=False,
            low=self.lu_scale["low"],
            high=self.lu_scale["high"],
        )
        self.map: Any = panel.figure
        bar: Any = next(part for part in self.map.below if isinstance(part, ColorBar))
        bar.title = scales["lu"]["title"]
        if on_globe(result):
            self._add_graticule()
        self.buttons = RadioButtonGroup(
            labels=[LAYERS[name][0] for name in self.names], active=0, name="layer", margin=0
        )
        models = {
            "buttons": self.buttons,
            "image": panel.source,
            "layers": self.layers,
            "mapper": panel.mapper,
            "bar": bar,
        }
        given = {"names": self.names, "scales": scales}
        show_layer = CustomJS(args=models | given, code=_SHOW_LAYER)
        self.buttons.js_on_change("active", show_layer)
        self.layers.js_on_change("data", show_layer)

        brushed = self.map.scatter(
            "x",
            "y",
            source=self.points,
            size=4,
            color="white",
            line_color=INK,
            visible=False,
            nonselection_alpha=0,
        )
        self.points.selected.js_on_change(
            "indices", CustomJS(args={"brushed": brushed}, code="brushed.visible = cb_obj.indices.length > 0")
        )
        self.scatter = self._classification(scales["cu"])
        # On the overlay, the marker moves with no repainting of what lies under it.
        for plot, x, y in (self.map, "x", "y"), (self.scatter, "lu", "nu"):
            for colour, width in ("white", 5), (INK, 2):
                plot.scatter(
                    x,
                    y,
                    source=marker,
                    size=12,
                    fill_alpha=0,
                    line_color=colour,
                    line_width=width,
                    level="overlay",
                )

    def show(self, level: tuple[int, ...]) -> None:
        self.level = level
        maps = {name: self.result[name][level] for name in self.names}
        maps["region"] = maps["region"].where(maps["region"] >= 0)
        self.layers.data = {name: image_data(field)["image"] for name, field in maps.items()}
        lu, nu, cu = (maps[name].values.ravel() for name in ("lu", "nu", "cu"))
        known = np.flatnonzero(~np.isnan(cu))
        # The seeds that differ most from their neighbours are the ones to look at, so they always stay.
        odd = known[np.argsort(cu[known])[: MOST_POINTS // 10]]
        rest = np.random.default_rng(0).permutation(np.setdiff1d(known, odd))[: MOST_POINTS - len(odd)]
        kept = np.concatenate([rest, odd])
        rows, columns = np.unravel_index(kept, maps["lu"].shape)
        self.points.selected.indices = []
        self.points.data = {
            "x": self.result["x"].values[columns],
            "y": self.result["y"].values[rows],
            "lu": lu[kept],
            "nu": nu[kept],
            "cu": cu[kept],
        }

    def seed_at(self, x: float, y: float) -> tuple[int, ...]:
        return (
            *self.level,
            *(int(np.abs(self.result[name].values - at).argmin()) for name, at in (("y", y), ("x", x))),
        )

    def seed_like(self, lu: float, nu: float) -> tuple[int, ...]:
        """The drawn seed that is nearest in the classification."""
        drawn = {name: np.asarray(values) for name, values in self.points.data.items()}
        nearest = np.hypot(drawn["lu"] - lu, drawn["nu"] - nu).argmin()
        return self.seed_at(drawn["x"][nearest], drawn["y"][nearest])

    def _add_graticule(self) -> None:
        self.map.axis.ticker = self.map.grid.ticker = AdaptiveTicker(mantissas=[1, 3, 6], desired_num_ticks=7)
        for grid in self.map.grid:
            grid.update(visible=True, grid_line_color="white", grid_line_alpha=0.25, level="glyph")

    def _scale(self, name: str) -> dict[str, Any]:
        field = self.result[name]
        low, high = value_range(field.values, clip=1 if name in ("cu", "spread") else 0)
        scale = {
            "palette": list(Viridis256),
            "low": low,
            "high": high,
            "labels": [],
            "title": with_units(LAYERS[name][1], field),
        }
        if name == "cu":
            return scale | {"palette": list(DIVERGING), "low": -max(high, -low), "high": max(high, -low)}
        if name == "region":
            return scale | {
                "palette": list(REGION_COLOURS),
                "low": -0.5,
                "high": 3.5,
                "labels": [*enumerate(REGION_NAMES), *((edge - 0.5, "") for edge in range(5))],
            }
        return (
            scale | {"palette": list(Cividis256), "low": 0, "high": 1}
            if name in ("survival", "exits")
            else scale
        )

    def _classification(self, cu_scale: dict[str, Any]) -> Any:
        low, high = self.lu_scale["low"], self.lu_scale["high"]
        x_range, y_range = (Range1d(low - 0.04 * (high - low), high + 0.04 * (high - low)) for _ in "xy")
        plot: Any = figure(
            height=450,
            tools="box_select,pan,wheel_zoom,reset",
            x_range=x_range,
            y_range=y_range,
            name="classification",
            toolbar_location="above",
        )
        plot.xaxis.axis_label, plot.yaxis.axis_label = (
            PlainText(text=with_units(LAYERS[name][1], self.result[name])) for name in ("lu", "nu")
        )
        plot.grid.visible = False
        splits = np.nan_to_num([self.result.attrs["lu_split"], self.result.attrs["nu_split"]])
        for code, colour in enumerate(REGION_COLOURS):
            sides = {"left" if code & 2 else "right": splits[0], "bottom" if code & 1 else "top": splits[1]}
            plot.add_layout(
                BoxAnnotation(fill_color=colour, fill_alpha=0.13, line_alpha=0, level="underlay", **sides)
            )
        mapper = LinearColorMapper(palette=cu_scale["palette"], low=cu_scale["low"], high=cu_scale["high"])
        dots = plot.scatter(
            "lu",
            "nu",
            source=self.points,
            size=5,
            fill_color={"field": "cu", "transform": mapper},
            line_color=INK,
            line_alpha=0.3,
            line_width=0.5,
        )
        plot.toolbar.active_drag = brush = plot.select_one(BoxSelectTool)
        brush.renderers = [dots]
        plot.add_layout(
            ColorBar(
                color_mapper=mapper, title=LAYERS["cu"][1], height=8, padding=2, margin=0, label_standoff=2
            ),
            "below",
        )
        return plot
