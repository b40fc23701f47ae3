"""Where something that is released at a point goes, or came from: its paths, and the places they reach."""

import math
from itertools import pairwise
from typing import Any

import numpy as np
import xarray as xr
from scipy.interpolate import RegularGridInterpolator

from anabranch.ensemble.flow import Flow
from anabranch.ensemble.plan import Seeds
from anabranch.errors import InputError
from anabranch.fields import Fields, crs_of, units
from anabranch.fields.selection import label

PATH_DIMS = ("release", "path_member", "path_time")
_COMPASS = {"longitude": "degrees_east", "latitude": "degrees_north"}
LOOKS_A_CELL = 4
MOST_LOOKS, MOST_LOOKS_A_PATH = 2**23, 50_000


def release_positions(flow: Flow, points: list[tuple[float, ...]]) -> np.ndarray:
    """The points as the tracer takes them. Each must have data at the start, in some member."""
    axes = dict(reversed(flow.fields.grid.axes.items()))
    spans = ", ".join(f"{name} runs from {values[0]:g} to {values[-1]:g}" for name, values in axes.items())
    for point in points:
        if len(point) != len(axes):
            raise InputError(
                f"The release at {_typed(point)} has {len(point)} numbers, but this flow needs "
                f"{','.join(axes).upper()}: {spans}."
            )
    positions = flow.space.place(np.array(points))
    starts = flow.trace(positions, np.zeros(1), range(flow.fields.members))
    for point, lost in zip(points, np.isnan(starts).all(axis=(1, 2, 3)), strict=True):
        if lost or (flow.space.radius and abs(point[1]) > 90):
            raise InputError(f"The release at {_typed(point)} is off the grid or on missing data: {spans}.")
    return positions


def release_variables(
    flow: Flow, positions: np.ndarray, elapsed: np.ndarray, members: list[int], seeds: Seeds
) -> dict[str, Any]:
    """The paths, and maps over the seeds' cells. In 3D a cell is a column through all the levels."""
    fields, paths = flow.fields, flow.space.coordinates(flow.trace(positions, elapsed, members))
    # Between two of its points a path may cross many cells, so the maps look at it more often.
    steps = [np.abs(np.diff(_cells(paths[..., k], seeds.axes[name].values))) for k, name in enumerate("xy")]
    steps[0] = np.minimum(steps[0], seeds.shape[-1] - steps[0]) if seeds.wraps else steps[0]
    most = min(MOST_LOOKS // paths[..., 0].size, MOST_LOOKS_A_PATH // len(elapsed))
    looks = max(min(int(np.fmax.reduce(steps, axis=None, initial=0) * LOOKS_A_CELL) + 2, most), 1)
    times = np.linspace(0, elapsed[-1], looks * (len(elapsed) - 1) + 1)
    maps = [
        _reached(flow.space.coordinates(each), times, seeds) for each in flow.trace(positions, times, members)
    ]
    arrival, earliest, ending = np.stack(maps, axis=1).astype(np.float32)

    dims, share, hours = ("release", "y", "x"), {"units": "1"}, {"units": flow.time_units or "1"}
    variables: dict[str, Any] = {
        "arrival": (dims, arrival, share | {"long_name": "share of the members whose path enters the cell"}),
        "arrival_time": (dims, earliest, hours | {"long_name": "time until the first path enters the cell"}),
        "ending": (dims, ending, share | {"long_name": "share of the members whose path ends in the cell"}),
        "path_member": ("path_member", [label(name) for name in fields.data["member"].values[members]]),
        "path_time": ("path_time", *flow.moments(elapsed)),
    }
    for name, values in zip("xyz", np.moveaxis(paths, -1, 0), strict=False):
        about = {key: text for key, text in fields.data[name].attrs.items() if key in ("units", "positive")}
        variables[f"path_{name}"] = PATH_DIMS, values, about | {"long_name": f"{name} along the path"}
    for (name, unit), values in zip(_COMPASS.items(), _on_earth(paths, fields), strict=False):
        variables[f"path_{name}"] = PATH_DIMS, values, {"units": unit, "long_name": f"{name} along the path"}
    return variables


def release_paths(result: xr.Dataset) -> xr.Dataset:
    """The paths in a result, alone: `x`, `y` and so on by release, member and time. NaN after a path ends.

    >>> from anabranch import ensemble
    >>> result = ensemble.analyze(ensemble.double_gyre(41, members=5), duration=5, release=[(0.33, 0.41)])
    >>> ensemble.release_paths(result).x.shape
    (1, 5, 101)
    """
    names = {
        name: str(name).removeprefix("path_") for name in result.variables if str(name).startswith("path_")
    }
    if not names:
        raise InputError("This result has no released paths. Run the analysis with a release.")
    kept = {name: result.attrs[name] for name in ("start", "duration", "time_units")}
    return xr.Dataset({name: result.variables[name] for name in names}, attrs=kept).rename(names)


def as_geojson(paths: xr.Dataset) -> dict[str, Any]:
    """A feature for each path of `release_paths`, in longitude and latitude if the grid has them."""
    placed = "longitude" in paths
    lines = np.stack([paths[name].values for name in (_COMPASS if placed else "xy")], axis=-1)
    times = paths["time"].values
    times = np.datetime_as_string(times, "s") if times.dtype.kind == "M" else times
    features = []
    for release, member in np.argwhere(~np.isnan(lines[:, :, 0, 0])).tolist():
        line = lines[release, member][~np.isnan(lines[release, member, :, 0])]
        about = {"release": release, "member": str(paths["member"].values[member])}
        about |= {"times": times[: len(line)].tolist(), "ended_early": len(line) < len(times)}
        if "z" in paths:  # GeoJSON's third number is a height in metres, which a level seldom is
            about["z"] = paths["z"].values[release, member, : len(line)].tolist()
        features.append({"type": "Feature", "geometry": _geometry(line, placed), "properties": about})
    return {"type": "FeatureCollection", "features": features}


def _typed(point: tuple[float, ...]) -> str:
    return ",".join(f"{value:.10g}" for value in point)


def _cells(values: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """Fractional indices, which run on evenly for one node beyond each end and are NaN further out."""
    beyond = np.concatenate([[2 * nodes[0] - nodes[1]], nodes, [2 * nodes[-1] - nodes[-2]]])
    return np.interp(values, beyond, np.arange(-1, len(nodes) + 1), np.nan, np.nan)


def _reached(paths: np.ndarray, times: np.ndarray, seeds: Seeds) -> np.ndarray:
    """The three maps (3, y, x) of one release's paths (members, points, coordinates)."""
    (rows, columns), present = seeds.shape[-2:], ~np.isnan(paths[..., 0])
    x, y = (np.rint(_cells(paths[..., k], seeds.axes[name].values)) for k, name in enumerate("xy"))
    x = x % columns if seeds.wraps else x
    inside = (x >= 0) & (x < columns) & (y >= 0) & (y < rows)
    maps = np.zeros((3, rows * columns))
    maps[1] = np.nan
    for cells, within, length in zip(y * columns + x, inside, present.sum(axis=1), strict=True):
        entered, first = np.unique(cells[within].astype(int), return_index=True)
        maps[0, entered] += 1
        maps[1, entered] = np.fmin(maps[1, entered], times[within][first])
        if length and within[length - 1]:
            maps[2, int(cells[length - 1])] += 1
    maps[::2] /= max(present[:, 0].sum(), 1)
    return maps.reshape(3, rows, columns)


def _on_earth(paths: np.ndarray, fields: Fields) -> tuple[np.ndarray, ...]:
    """Longitudes from -180 to 180 and latitudes, or nothing if the grid has no place on the Earth."""
    grid = fields.grid
    coords = (located := fields.result({name: fields.data[name].variable for name in "yx"})).coords
    if "longitude" in coords:  # the input has each node's own
        east, north = (np.radians(coords[name].transpose("y", "x").values) for name in _COMPASS)
        # As points in space, which interpolate across the seam and the poles.
        points = np.stack(
            [np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1
        )
        along = RegularGridInterpolator((grid.y, grid.x), points, bounds_error=False, fill_value=None)
        x, y, z = np.moveaxis(along(paths[..., 1::-1]), -1, 0)
        return np.degrees(np.arctan2(y, x)), np.degrees(np.arctan2(z, np.hypot(x, y)))
    if (crs := crs_of(located)) is not None and (crs.is_projected or crs.is_derived):
        from pyproj import Transformer

        metres = units.metres(str(fields.data["x"].attrs.get("units", "")))
        scale = metres / crs.axis_info[0].unit_conversion_factor if metres else 1
        to_degrees = Transformer.from_crs(crs, crs.source_crs, always_xy=True).transform
        return tuple(
            np.where(np.isnan(paths[..., 0]), np.nan, to_degrees(*np.moveaxis(paths[..., :2], -1, 0) * scale))
        )
    return ((paths[..., 0] + 180) % 360 - 180, paths[..., 1]) if grid.spherical else ()


def _geometry(line: np.ndarray, placed: bool) -> dict[str, Any]:
    """A line is cut where it crosses the 180th meridian, as RFC 7946 asks."""
    points = (line.round(6) if placed else line).tolist()
    if len(points) == 1:
        return {"type": "Point", "coordinates": points[0]}
    parts = [points[:1]]
    for (east, north), point in pairwise(points):
        if placed and abs(point[0] - east) > 180:
            edge = math.copysign(180, east)
            crossing = north + (point[1] - north) * (edge - east) / (point[0] + 2 * edge - east or 1)
            parts[-1].append([edge, crossing])
            parts.append([[-edge, crossing]])
        parts[-1].append(point)
    if len(parts) == 1:
        return {"type": "LineString", "coordinates": points}
    return {"type": "MultiLineString", "coordinates": parts}
