"""The world's coastlines, cut to a map.

coastlines.npz is made with Natural Earth (naturalearthdata.com), whose data are in the public domain: the
1:50m land of version 4.1.0, as world-atlas 2.0.2 has it. `points` holds longitudes and latitudes in
hundredths of a degree, and `starts` the place of each line's first point.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

DETAIL = 900
"""Steps across a map that a line is drawn with, which is about the pixels of a wide one."""

Extent = tuple[float, float, float, float]
"""West, east, south and north, in the map's own coordinates."""


@cache
def _world() -> np.ndarray:
    with np.load(Path(__file__).with_name("coastlines.npz")) as stored:
        return np.insert(stored["points"] / 100, [0, *stored["starts"]], np.nan, axis=1)


def coastlines(extent: Extent) -> np.ndarray:
    """x and y as float32 (2, points), with NaN between lines. Longitudes may run on past 180.

    >>> x, y = coastlines((334, 348, 62, 68))  # Iceland
    >>> round(float(np.nanmin(x))), round(float(np.nanmax(y)))
    (336, 67)
    """
    turns = range(int((extent[0] + 180) // 360), int((extent[1] + 180) // 360) + 1)
    return _within(np.hstack([_world() + np.array([[360 * turn], [0]]) for turn in turns[:3]]), extent)


def projected_coastlines(extent: Extent, crs: Any, unit: float | None) -> np.ndarray:
    """Likewise on a map in a `pyproj.CRS`. `unit` is the metres in a unit of the map's x and y, if known."""
    from pyproj import Transformer

    sphere = crs.source_crs if crs.is_geographic and crs.is_derived else crs.geodetic_crs
    with np.errstate(invalid="ignore"):  # The far side of the globe may have no place on the map.
        points = np.array(Transformer.from_crs(sphere, crs, always_xy=True).transform(*_world()))
        if crs.is_geographic:  # a rotated pole
            points[0] = extent[0] + (points[0] - extent[0]) % 360
        elif unit:
            points *= crs.axis_info[0].unit_conversion_factor / unit
        # A line that leaves by one side of the map and comes back at the other is broken there.
        points[:, 1:][:, np.abs(np.diff(points[0])) > (extent[1] - extent[0]) / 2] = np.nan
    return _within(points, extent)


def _within(points: np.ndarray, extent: Extent) -> np.ndarray:
    """Leaves out the points beyond the map, and those that it could not tell from the one before."""
    low, high = np.reshape(extent, (2, 2)).T[:, :, None]
    points = np.where(((low <= points) & (points <= high)).all(axis=0), points, np.nan)
    cells = np.nan_to_num((points - low) // ((high - low).max() / DETAIL), nan=-1)
    return points[:, np.diff(cells, prepend=-1).any(axis=0)].astype(np.float32)
