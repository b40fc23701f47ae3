"""The MDS plot of the realizations, and the one that was clicked."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import plotting
from bokeh.models import ColumnDataSource, CustomJS, HoverTool, TapTool

from anabranch_dashboard.analyses.bootstrap.flow import FlowMap
from anabranch_dashboard.analyses.bootstrap.maps import PartMaps, tiled
from anabranch_dashboard.analyses.parts import number, pixel_indices
from anabranch_dashboard.layout import Block, card, columns
from anabranch_dashboard.palette import ACCENT, HUES, INK, OTHER, OUTLIER
from anabranch_dashboard.theme import figure

REPORT_VALUES = 8_000_000
"""The bytes that a report may spend on realizations."""
REDRAWN_NODES = 2_000_000
"""What it may draw again from the seed, where result.nc holds no realizations."""

_CLICKED = """
const row = points.selected.indices[0]
if (row === undefined || !points.data.held[row]) return
chosen.data = {x: [points.data.x[row]], y: [points.data.y[row]]}
title.text = points.data.title[row]
if (report) AnabranchFlow.showStored({...report, member: points.data.member[row]})
"""


class Realizations:
    """The live page reads a realization when it is clicked. A report holds as many as fit."""

    def __init__(self, result: xr.Dataset, parts: PartMaps, live: bool) -> None:
        self._result, self._parts, self._time = result, parts, 0
        self._member = int(result.attrs["farthest"])
        self._points = ColumnDataSource(self._placed(), name="members")
        members = self._points.data["member"]
        row = int(np.flatnonzero(members == self._member)[0])
        self._points.selected.indices = [row]
        grid, title = parts.field[0], self._points.data["title"][row]
        self._realization = FlowMap(grid, title, name="realization")
        self._difference = FlowMap(
            grid, "Its difference from the field", self._realization.figure, name="difference"
        )
        self._show()
        self._chosen = ColumnDataSource({key: [self._points.data[key][row]] for key in "xy"}, syncable=False)
        report = None
        if live:
            self._points.selected.on_change("indices", self._clicked)
        else:
            stored = self._stored()
            self._points.data["held"] = np.isin(members, stored.data["member"]).astype(np.uint8)
            self._points.data["colour"] = [
                colour if held else OTHER
                for colour, held in zip(self._points.data["colour"], self._points.data["held"], strict=True)
            ]
            maps = {
                "field": parts.maps["field"],
                "realization": self._realization,
                "difference": self._difference,
            }
            report = {"stored": stored} | {name: flow.source for name, flow in maps.items()}
        args = {
            "points": self._points,
            "chosen": self._chosen,
            "title": self._realization.figure.title,
            "report": report,
        }
        self._points.selected.js_on_change("indices", CustomJS(args=args, code=_CLICKED))

    def show_time(self, index: int) -> None:
        self._time = index
        self._show()

    def cards(self) -> Block:
        placed, held = len(self._points.data["held"]), int(np.sum(self._points.data["held"]))
        note = "Near dots are alike (MDS). Click one to see it."
        if placed < self._result.sizes["member"]:
            note += f" {placed:,} of {self._result.sizes['member']:,} are placed."
        if held < placed:
            note += " The grey ones are left out of this file, for their size."
        maps = tiled([self._realization.figure, self._difference.figure], self._parts.field[0], room=0.64)
        noise = self._result.attrs["form"] == "noise"
        change = "noise like its own added" if noise else "its curl and divergence resampled in blocks"
        return columns(
            card("The realizations", self._plot(), note=note),
            card("One realization", maps, note=f"The field, with {change}."),
            widths=(1, 2),
        )

    def _placed(self) -> dict[str, Any]:
        result = self._result
        xy, distance = result.mds.to_numpy(), result.distance.to_numpy()
        members = np.flatnonzero(np.isfinite(xy).all(axis=1))
        marked = {int(result.attrs["closest"]): "closest", int(result.attrs["farthest"]): "farthest"}
        # These two come last, so that every report holds them.
        members = np.array(sorted(members, key=lambda member: member in marked), np.int32)
        return {
            "member": members,
            "x": xy[members, 0],
            "y": xy[members, 1],
            "colour": [ACCENT] * len(members),
            "distance": [number(value) for value in distance[members]],
            "title": [
                f"Realization {m}" + (f", the {marked[m]}" if m in marked else "") for m in members.tolist()
            ],
            "held": np.ones(len(members), np.uint8),
        }

    def _plot(self) -> plotting.figure:
        plot = figure(
            350,
            match_aspect=True,
            toolbar_location="above",
            active_scroll=None,
            tools="pan,wheel_zoom,reset,save",
            name="mds",
        )
        dots = plot.scatter(
            "x",
            "y",
            source=self._points,
            size=9 if len(self._points.data["x"]) < 200 else 6,
            fill_color="colour",
            line_color="white",
            fill_alpha=0.85,
        )
        dots.selection_glyph = dots.nonselection_glyph = None
        if "reference_mds" in self._result:
            x, y = self._result.reference_mds.to_numpy().T
            plot.scatter(x, y, marker="x", size=8, color=HUES[3], line_width=2, legend_label="reference")
        plot.scatter([0], [0], marker="square", size=9, color=INK, legend_label="the field")
        for role, colour in (("closest", HUES[1]), ("farthest", OUTLIER)):
            x, y = self._result.mds.to_numpy()[int(self._result.attrs[role])]
            plot.scatter([x], [y], size=10, color=colour, legend_label=role)
        plot.scatter("x", "y", source=self._chosen, size=18, fill_color=None, line_color=INK, line_width=1.5)
        tooltips = [("realization", "@member"), ("RMS distance from the field", "@distance")]
        plot.add_tools(
            TapTool(renderers=[dots], mode="replace", visible=False),
            HoverTool(renderers=[dots], tooltips=tooltips, visible=False),
        )
        plot.legend.update(
            orientation="horizontal", padding=0, margin=0, spacing=8, label_standoff=0, location="center"
        )
        plot.add_layout(plot.legend[0], "below")
        return plot

    def _clicked(self, _attribute: str, _old: list[int], rows: list[int]) -> None:
        if rows:
            self._member = int(self._points.data["member"][rows[0]])
            self._show()

    def _read(self, member: int) -> np.ndarray:
        """A realization, as (2, y, x)."""
        if "u" not in self._result:
            from anabranch import bootstrap

            return bootstrap.realization(self._result, member, self._time)
        at = {"member": member, "time": self._time}
        return np.stack(
            [self._result.variables[name].isel(at, missing_dims="ignore").to_numpy() for name in "uv"]
        )

    def _show(self) -> None:
        (east, north), (u, v) = self._parts.field, self._read(self._member)
        self._realization.show_flow((east.copy(data=u), north.copy(data=v)), self._parts.high)
        difference = east.copy(data=u - east.to_numpy()), north.copy(data=v - north.to_numpy())
        # One scale for every realization, so that a close one looks closer.
        self._difference.show_flow(difference, 4 * self._result.attrs["spread"] or 1.0)

    def _stored(self) -> ColumnDataSource:
        """The drawn pixels of each realization's difference from the field, in one byte for each value."""
        pixels: Any = (slice(None), *pixel_indices(self._parts.field[0]))
        field = np.stack([part.to_numpy() for part in self._parts.field])[pixels]
        most = REPORT_VALUES // field.size
        if "u" not in self._result:
            most = min(most, REDRAWN_NODES // self._parts.field[0].size)
        members = list(map(int, self._points.data["member"][-max(2, most) :]))
        data: dict[str, list[Any]] = {"member": members, "step": [], "u": [], "v": []}
        for member in members:
            difference = np.nan_to_num(self._read(member)[pixels] - field)
            step = float(np.abs(difference).max()) / 127 or 1.0
            u, v = np.rint(difference / step).astype(np.int8).reshape(2, -1)
            for key, value in (("step", step), ("u", u), ("v", v)):
                data[key].append(value)
        return ColumnDataSource(data)
