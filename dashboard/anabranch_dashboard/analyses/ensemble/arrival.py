"""The map of where each release goes, or came from, under its members' paths."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh.models import ColumnDataSource, CustomJS
from bokeh.models.widgets.inputs import Select
from bokeh.palettes import Blues256

from anabranch.ensemble.retracing import MOST_SHOWN
from anabranch_dashboard.analyses.ensemble.shapes import on_map
from anabranch_dashboard.analyses.parts import ImagePanel, image_data
from anabranch_dashboard.layout import Part, card
from anabranch_dashboard.palette import INK

MOST_RELEASES = 12
PATH_COLOUR = "#d55e00"

_SHOW = """
const chosen = +cb_obj.value
image.data = {...image.data, image: [images.data.image[chosen]]}
paths.data = all[chosen].data
"""


def arrival_card(result: xr.Dataset) -> Part:
    shown = result.isel(release=slice(MOST_RELEASES), path_member=slice(MOST_SHOWN))
    releases = [shown.isel(release=k) for k in range(shown.sizes["release"])]
    panel = ImagePanel(
        releases[0]["arrival"], palette=Blues256[::-1], low=0, high=1, height=420, name="arrival"
    )
    lines = [_lines(release) for release in releases]
    paths = ColumnDataSource(lines[0], name="released")
    panel.figure.multi_line(source=paths, color=PATH_COLOUR, alpha=0.45)
    panel.figure.scatter("end_x", "end_y", source=paths, size=6, color=PATH_COLOUR, line_color="white")
    panel.figure.scatter("x", "y", source=paths, marker="star", size=15, color=INK, line_color="white")
    parts: list[Part] = [panel.figure]
    if len(releases) > 1:
        options: list[Any] = [
            (str(k), f"{k}: {each['x'][0]:.6g}, {each['y'][0]:.6g}") for k, each in enumerate(lines)
        ]
        chooser = Select(name="release", title="Release", options=options, value="0", margin=0)
        images = ColumnDataSource({"image": [image_data(each["arrival"])["image"][0] for each in releases]})
        models = {
            "image": panel.source,
            "images": images,
            "paths": paths,
            "all": list(map(ColumnDataSource, lines)),
        }
        chooser.js_on_change("value", CustomJS(args=models, code=_SHOW))
        parts.insert(0, chooser)
    note = "The share of the members whose path enters each cell. Dots mark where the paths end."
    for dim, things in ("release", "releases"), ("path_member", "members' paths"):
        if shown.sizes[dim] < result.sizes[dim]:
            note += f" The first {shown.sizes[dim]} of {result.sizes[dim]} {things} are drawn."
    return card("Where it came from" if result.attrs["duration"] < 0 else "Where it goes", *parts, note=note)


def _lines(release: xr.Dataset) -> dict[str, Any]:
    paths = np.stack([release["path_x"].values, release["path_y"].values], axis=-1)
    paths = paths[~np.isnan(paths[:, 0, 0])]
    if not len(paths):  # only members that were left out have data there
        paths = np.full((1, 1, 2), np.nan)
    ends = paths[np.arange(len(paths)), np.count_nonzero(~np.isnan(paths[..., 0]), axis=1) - 1]
    drawn, ends = on_map(paths, release), on_map(ends[:, None], release)[:, 0]
    return {
        "xs": list(drawn[..., 0]),
        "ys": list(drawn[..., 1]),
        "x": drawn[:, 0, 0],
        "y": drawn[:, 0, 1],
        "end_x": ends[:, 0],
        "end_y": ends[:, 1],
    }
