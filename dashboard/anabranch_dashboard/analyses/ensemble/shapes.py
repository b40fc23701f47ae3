"""What the views of a node draw, as columns. The live page and the report show the same ones."""

from typing import Any

import numpy as np
import xarray as xr
from contourpy import contour_generator
from scipy.ndimage import gaussian_filter

from anabranch.ensemble.explorer import Node
from anabranch.ensemble.summary import on_globe
from anabranch.ensemble.trends import Patterns
from anabranch_dashboard.palette import cluster_colour

Columns = dict[str, Any]

MOST_DRAWN = 200  # points of one path
MOST_FEATHERS = 12
TILE_RADIUS = 0.47
RASTER, BLUR, SAMPLES = 96, 2.0, 300  # a feather's density: pixels a side, their blur, and samples a path


def on_map(paths: np.ndarray, result: xr.Dataset) -> np.ndarray:
    """Paths (members, points, coordinates) as a map of the result draws them."""
    paths = _thinned(paths)
    if on_globe(result):
        meridian = float(result["x"].mean())
        paths[..., 0] = (paths[..., 0] - meridian + 180) % 360 + meridian - 180
        # A gap where a path crosses the map's seam.
        paths[:, 1:][np.abs(np.diff(paths[..., 0], axis=1)) > 180] = np.nan
    return paths


def member_columns(node: Node, found: Patterns, layout: np.ndarray, result: xr.Dataset) -> Columns:
    """One row a member, so that brushing its point in the projection picks out its path everywhere."""
    seen, mapped = _thinned(node.seen), on_map(node.coordinates, result)
    return {
        "xs": list(seen[..., 0]),
        "ys": list(seen[..., 1]),
        "map_xs": list(mapped[..., 0]),
        "map_ys": list(mapped[..., 1]),
        "x": layout[:, 0],
        "y": layout[:, 1],
        "member": node.members.tolist(),
        "pattern": [str(pattern + 1) if pattern >= 0 else "none" for pattern in found.labels],
        "colour": [cluster_colour(int(pattern)) for pattern in found.labels],
    }


def feather_columns(node: Node, found: Patterns) -> Columns:
    """For each pattern, the lowest contour of its paths' density, and its central path as a stalk."""
    shown = list(enumerate(found.medoids[:MOST_FEATHERS]))
    extent = float(np.nanmax(np.abs(node.seen - node.seen[:1, :1]), initial=0))
    outlines = [_outline(node.seen[found.labels == pattern], extent) for pattern, _ in shown]
    counts = [int(np.count_nonzero(found.labels == pattern)) for pattern, _ in shown]
    stalks = _thinned(node.seen[[medoid for _, medoid in shown]])
    return {
        "outline_xs": [[[ring[:, 0] for ring in polygon] for polygon in outline] for outline in outlines],
        "outline_ys": [[[ring[:, 1] for ring in polygon] for polygon in outline] for outline in outlines],
        "xs": list(stalks[..., 0]),
        "ys": list(stalks[..., 1]),
        "count": counts,
        "width": [1 + 5 * count / len(node.members) for count in counts],
        "pattern": [pattern + 1 for pattern, _ in shown],
        "colour": [cluster_colour(pattern) for pattern, _ in shown],
    }


def tile_columns(nodes: dict[tuple[int, int], Node], found: dict[tuple[int, int], Patterns]) -> Columns:
    """Each node's paths in its tile, all at one scale. Those of one colour are one line, with gaps."""
    offsets = {
        step: _thinned(node.seen - node.seen[:1, :1], 30) for step, node in nodes.items() if len(node.members)
    }
    lines: dict[str, list[np.ndarray]] = {}
    if offsets:
        everything = np.concatenate(list(offsets.values())).reshape(-1, 2)
        middle = (np.nanmin(everything, axis=0) + np.nanmax(everything, axis=0)) / 2
        scale = 0.94 * TILE_RADIUS / (np.nanmax(np.hypot(*(everything - middle).T)) or 1)
    for step, paths in offsets.items():
        placed = np.pad(
            (paths - middle) * scale + step[::-1], ((0, 0), (0, 1), (0, 0)), constant_values=np.nan
        )
        for path, pattern in zip(placed, found[step].labels, strict=True):
            lines.setdefault(cluster_colour(int(pattern)), []).append(path)
    joined = [np.concatenate(paths, dtype=np.float32) for paths in lines.values()]
    return {
        "xs": [line[:, 0] for line in joined],
        "ys": [line[:, 1] for line in joined],
        "colour": list(lines),
    }


def _thinned(paths: np.ndarray, most: int = MOST_DRAWN) -> np.ndarray:
    points = paths.shape[1]
    return paths[:, np.linspace(0, points - 1, min(points, most)).round().astype(int)]


def _outline(paths: np.ndarray, extent: float) -> list[list[np.ndarray]]:
    """Polygons, each an outer ring and its holes, that enclose all of the paths."""
    samples = np.concatenate([_equidistant(path) for path in paths])
    margin = 0.12 * max(np.ptp(samples, axis=0).max(), extent / 2) or 1e-9
    centre, reach = (
        (samples.min(axis=0) + samples.max(axis=0)) / 2,
        np.ptp(samples, axis=0).max() / 2 + margin,
    )
    x, y = (np.linspace(middle - reach, middle + reach, RASTER) for middle in centre)
    pixels = np.rint((samples - centre + reach) / (2 * reach) * (RASTER - 1)).astype(int)
    counts = np.zeros((RASTER, RASTER))
    # Each pixel counts once, or the seed, where all paths begin, would swell.
    counts[pixels[:, 1], pixels[:, 0]] = 1
    density = gaussian_filter(counts, BLUR, mode="constant")
    filled: Any = contour_generator(x, y, density, fill_type="OuterOffset").filled(
        0.5 * density[counts > 0].min(), 2
    )
    return [np.split(ring, at[1:-1]) for ring, at in zip(*filled, strict=True)]


def _equidistant(path: np.ndarray) -> np.ndarray:
    path = path[~np.isnan(path[:, 0])]
    along = np.append(0, np.hypot(*np.diff(path, axis=0).T).cumsum())
    return np.column_stack([np.interp(np.linspace(0, along[-1], SAMPLES), along, axis) for axis in path.T])
