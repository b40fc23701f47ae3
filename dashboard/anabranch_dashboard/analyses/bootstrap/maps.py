"""The maps of the field's parts and of its errors. A frame is the result at one time."""

import numpy as np
import xarray as xr
from bokeh import plotting
from bokeh.palettes import Magma256, RdBu11, interp_palette
from markupsafe import Markup

from anabranch_dashboard.analyses.bootstrap.flow import FlowMap, Vector
from anabranch_dashboard.analyses.parts import ImagePanel, is_geographic, value_range, with_units
from anabranch_dashboard.layout import Block, card, wrap

PARTS = {
    "field": "The field",
    "divergence_free": "Divergence-free: vortices",
    "curl_free": "Curl-free: sources and sinks",
    "harmonic": "Harmonic: driven from outside",
}
ERRORS = {
    "velocity_error": "Error of u and of v",
    "curl_error": "Curl and divergence error",
}
SOURCES = {"curl": "Curl", "divergence": "Divergence"}
SPREADS = {
    "curl_rmse": "Spread of the curl",
    "divergence_rmse": "Spread of the divergence",
    "velocity_rmse": "Spread of the velocity",
    "coverage": "Share of the reference covered",
}
DIVERGING = interp_palette(RdBu11, 255)
LEAST_WIDTH, AXIS_WIDTH, LEAST_HEIGHT, MAIN_HEIGHT = 300, 60, 115, 170
"""Pixels. Four maps can go two by two with no gap, so they are given more height."""
CLIP = 0.5
"""Percent. A few wild vectors must not take the whole colour range."""


def vector(frame: xr.Dataset, name: str) -> Vector:
    return frame[f"{name}_u"].load(), frame[f"{name}_v"].load()


def top_speed(field: Vector) -> float:
    return value_range(np.append(np.hypot(*(part.to_numpy() for part in field)), 0), CLIP)[1]


def tiled(figures: list[plotting.figure], field: xr.DataArray, room: float = 1.0) -> Block:
    """Maps in as many columns as leave each a useful height. `room` is the card's share of the page."""
    width, height = (float(np.ptp(field[axis].to_numpy())) for axis in "xy")
    if is_geographic(field):
        width *= np.cos(np.radians(field.y.to_numpy().mean()))
    needed = max(
        LEAST_WIDTH, AXIS_WIDTH + (MAIN_HEIGHT if len(figures) == 4 else LEAST_HEIGHT) * width / height
    )

    def across(page: int) -> int:
        fitting = max(1, min(len(figures), int(room * page / needed)))
        return 2 if (fitting, len(figures)) == (3, 4) else fitting

    return wrap(
        Markup('<div class="maps" style="--wide: {}; --narrow: {}">').format(across(1_350), across(950)),
        figures,
    )


class PartMaps:
    """The field and its three parts, which add up to it."""

    def __init__(self, frame: xr.Dataset) -> None:
        self.maps: dict[str, FlowMap] = {}
        self.field = vector(frame, "field")
        for name, title in PARTS.items():
            like = self.maps["field"].figure if self.maps else None
            if name == "harmonic" and frame.attrs.get("whole_globe"):
                title = "The rest: a globe has no harmonic part"
            self.maps[name] = FlowMap(self.field[0], title, like, name=name)
        self.show(frame)

    def show(self, frame: xr.Dataset) -> None:
        self.field = vector(frame, "field")
        self.high = top_speed(self.field)
        for name, flow in self.maps.items():
            flow.show_flow(self.field if name == "field" else vector(frame, name), self.high)

    def card(self) -> Block:
        speed = with_units("speed", self.field[0])
        note = f"The parts add up to the field. Lines follow the flow; colour is {speed}, on one scale."
        maps = tiled([flow.figure for flow in self.maps.values()], self.field[0])
        return card("The field and its three parts", maps, note=note)


class ScalarMaps:
    """Linked maps of those of the named variables that the result holds."""

    def __init__(self, frame: xr.Dataset, titles: dict[str, str]) -> None:
        self._grid = frame.field_u
        self.maps: dict[str, ImagePanel] = {}
        like = None
        for name in (name for name in titles if name in frame):
            title, palette = with_units(titles[name], frame[name]), DIVERGING if name in SOURCES else Magma256
            self.maps[name] = ImagePanel(frame[name], title, palette, like=like, name=name)
            like = like or self.maps[name].figure
        self.show(frame)

    def show(self, frame: xr.Dataset) -> None:
        for name, panel in self.maps.items():
            values = frame[name].load()
            high = 1 if name == "coverage" else value_range(np.append(np.abs(values), 0), CLIP)[1]
            panel.show(values, low=-high if name in SOURCES else 0, high=high)

    def tiles(self) -> Block:
        return tiled([panel.figure for panel in self.maps.values()], self._grid)
