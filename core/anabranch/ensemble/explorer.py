"""A finished run's paths at one node and its neighbours, traced again on demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
import xarray as xr
from scipy.spatial.distance import squareform

from anabranch.analysis import Ask

Index = tuple[int, ...]


@dataclass(frozen=True)
class Node:
    """The paths from one seed, of the members that have one.

    Attributes:
        coordinates: (members, points, 2 or 3), in the grid's coordinates.
        seen: (members, points, 2), from above. On the globe these are km east and north of the seed, on
            a map that keeps distances and directions from it.
        distances: Between the members, by the run's measure.
    """

    index: Index
    members: np.ndarray
    coordinates: np.ndarray
    seen: np.ndarray
    distances: np.ndarray

    @property
    def lu(self) -> float:
        pairs = self.distances[np.triu_indices(len(self.members), 1)]
        return float(np.nanmean(pairs)) if np.isfinite(pairs).any() else np.nan


Around = dict[tuple[int, int], Node]
"""A node and its two rings of neighbours on its level, by their steps (along y, along x) from it."""


class Explorer:
    """Finds nodes' paths by asking a `Tracer`, which may be in another process.

    `slow` says that the ensemble has turned out too large to hold, so that each new node reads it again.
    """

    def __init__(self, result: xr.Dataset, ask: Ask) -> None:
        self._ask, self._wraps = ask, bool(result.attrs["wraps"])
        self._axes = [result[name].values for name in result["lu"].dims]
        self.slow = False

    def around(self, centres: Sequence[Index], delta: float) -> list[Around]:
        neighbours = [self._neighbours(centre) for centre in centres]
        indices = sorted({at for steps in neighbours for at in steps.values()})
        seeds = [[float(axis[k]) for axis, k in zip(self._axes, at, strict=True)][::-1] for at in indices]
        answer = self._ask({"seeds": seeds, "delta": delta})
        self.slow, radius = not answer["held"], float(answer["radius"])
        nodes = {}
        for at, seed, paths, distances in zip(
            indices, seeds, answer["coordinates"], answer["distances"], strict=True
        ):
            present = ~np.isnan(paths[:, 0, 0])
            paths = paths[present]
            seen = _from_above(paths, seed, radius) if radius else paths[..., :2]
            matrix = squareform(distances.astype(float))[np.ix_(present, present)]
            nodes[at] = Node(at, answer["members"][present], paths, seen, matrix)
        return [{step: nodes[at] for step, at in steps.items()} for steps in neighbours]

    def _neighbours(self, index: Index) -> dict[tuple[int, int], Index]:
        rows, columns = map(len, self._axes[-2:])
        return {
            (up, right): (*index[:-2], index[-2] + up, (index[-1] + right) % columns)
            for up, right in product(range(-2, 3), repeat=2)
            if 0 <= index[-2] + up < rows and (self._wraps or 0 <= index[-1] + right < columns)
        }


def _from_above(degrees: np.ndarray, seed: list[float], radius: float) -> np.ndarray:
    """The azimuthal equidistant projection about the seed."""
    turn, latitude, home = (
        np.radians(degrees[..., 0] - seed[0]),
        np.radians(degrees[..., 1]),
        np.radians(seed[1]),
    )
    east, forward = np.cos(latitude) * np.sin(turn), np.cos(latitude) * np.cos(turn)
    north = np.cos(home) * np.sin(latitude) - np.sin(home) * forward
    angle = np.arctan2(np.hypot(east, north), np.sin(home) * np.sin(latitude) + np.cos(home) * forward)
    return np.stack([east, north], axis=-1) * (radius / np.sinc(angle / np.pi))[..., None]
