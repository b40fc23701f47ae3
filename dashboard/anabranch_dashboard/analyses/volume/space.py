"""The physical space: a thinned copy of the grid for the browser, and the slices through it."""

from typing import Any

import numpy as np
import xarray as xr
from bokeh import plotting
from bokeh.events import Tap
from bokeh.models import BasicTicker, ColumnDataSource, CustomJS, FixedTicker

from anabranch.fields.axes import points_down
from anabranch.fields.grid import is_even
from anabranch.volume.stored import drawn_nodes
from anabranch_dashboard.analyses.parts import image_data, map_frame, number, with_units
from anabranch_dashboard.analyses.volume.stops import Stops

OCTAVES = 24
"""The densities that a byte spans, below the highest."""
FLATTEST = 0.3


def thinned(result: xr.Dataset) -> xr.Dataset:
    """The result on every nth node, with "up" the rising index."""
    grid = result["node_bin"]
    result = result.isel(drawn_nodes(grid.sizes, result.sizes["field"]))
    result["node_bin"].load()
    if "preview" in result:
        result["preview"] = ("field", *grid.dims), result["preview"].values
    return (
        result.isel(z=slice(None, None, -1))
        if "z" in grid.dims and points_down("z", result.variables["z"])
        else result
    )


def grid_data(result: xr.Dataset, stops: Stops) -> dict[str, Any]:
    """Each node's atom (one past the last if missing), and its density and values as bytes."""
    tree, grid = stops.tree, result["node_bin"]
    shares, subbins = tree.histogram.shares, tree.placement.subbins
    levels = 255 * (1 + np.log2(np.maximum(shares / shares.max(), 2.0**-OCTAVES)) / OCTAVES)
    if "preview" in result:
        values = list(result["preview"].values)
    else:  # format 1 kept only each node's bin
        steps = ((subbins.indices.T + 0.5) * 256 / subbins.bins).astype(np.uint8)
        values = [tree.placement.on_grid(field, 0).values for field in steps]
    return {
        "atoms": tree.placement.on_grid(stops.atom_of_subbin, len(stops.finest_of_atom)).values.ravel(),
        "levels": tree.on_grid(levels.round().astype(np.uint8), 0).values.ravel(),
        "values": [field.ravel() for field in values],
        "octaves": OCTAVES,
        "sizes": [grid.sizes.get(dim, 1) for dim in "xyz"],
        "extents": _extents(grid) if grid.ndim == 3 else [],
    }


def slice_view(grid: xr.DataArray, across: str, height: int) -> tuple[plotting.figure, dict[str, Any]]:
    """A figure for the planes across one axis, and what the script needs to fill it."""
    nodes = grid.copy(data=np.arange(grid.size).reshape(grid.shape))
    plane = nodes.isel({across: 0}, drop=True, missing_dims="ignore")
    options: dict[str, Any] = {"name": f"slice {across}"}
    by_level = "z" in plane.dims and not _true_to_shape(grid)
    if by_level:
        plane = plane.assign_coords(z=plane["z"].copy(data=np.arange(plane.sizes["z"])))
        options["match_aspect"] = False
    frame = map_frame(plane, height=height, **options)
    if by_level:
        ticks = list(range(plane.sizes["z"] - 1, -1, -max(plane.sizes["z"] // 5, 1)))
        frame.yaxis.ticker = FixedTicker(ticks=ticks)
        frame.yaxis.major_label_overrides = {tick: number(float(grid["z"][tick])) for tick in ticks}
    frame.xaxis.ticker = BasicTicker(desired_num_ticks=3 if grid.ndim == 3 else 6)
    columns = image_data(plane)
    pixels = columns["image"][0].astype(np.uint32)
    source = ColumnDataSource(columns | {"image": [np.zeros_like(pixels)]}, syncable=False)
    frame.image_rgba("image", "x", "y", "dw", "dh", source=source)
    frame.js_on_event(Tap, CustomJS(code="Volume.slices.tap(cb_obj)"))
    positions = grid[across].values.tolist() if across in grid.dims else [0]
    return frame, {
        "axis": "xyz".index(across),
        "figure": frame,
        "source": source,
        # Each pixel's node is the sum of its row's and its column's offsets.
        "rows": pixels[:, 0] - pixels[:, 0].min(),
        "columns": pixels[0] - pixels[0].min(),
        "positions": positions,
        "title": with_units(across, grid[across]) if across in grid.dims else "",
    }


def _spans(grid: xr.DataArray) -> np.ndarray:
    return np.array([np.ptp(grid[dim].values) for dim in "xyz"], float)


def _true_to_shape(grid: xr.DataArray) -> bool:
    """Whether z can be drawn to the scale of x and y. If not, it is drawn level by level."""
    spans, z = _spans(grid), grid["z"]
    same_units = z.attrs.get("units") == grid["x"].attrs.get("units")
    return (
        same_units
        and is_even(z.values)
        and not points_down("z", z.variable)
        and 0.1 < spans[2] / spans[:2].max() < 10
    )


def _extents(grid: xr.DataArray) -> list[float]:
    spans = _spans(grid)
    if not _true_to_shape(grid):
        spans[2] = spans[:2].max() * np.clip(grid.sizes["z"] / max(grid.shape[1:]), FLATTEST, 1)
    return (spans / spans.max()).tolist()
