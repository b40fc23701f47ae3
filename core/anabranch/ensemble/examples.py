"""Synthetic ensembles. Their values are computed when they are read."""

from functools import cache, partial

import numpy as np
import xarray as xr

from anabranch.fields.lazy import Box, lazy_variable

DIMS = ("member", "time", "y", "x")
WAVES_IN_TIME = 16


def double_gyre(
    columns: int = 161,
    members: int = 20,
    duration: float = 15.0,
    interval: float = 0.25,
    noise: float = 0.01,
    length: float = 0.1,
    memory: float = 1.0,
    seed: int = 0,
) -> xr.Dataset:
    """The double gyre on [0, 2] x [0, 1], with a frame every `interval` and its own noise in each member.

    The noise comes from a random stream function, so it has no divergence and crosses no wall. `noise` is
    its root mean square in each component. The stream function's correlation is Gaussian, with standard
    deviations `length` in space and `memory` in time.

    >>> dict(double_gyre(columns=21, members=3, duration=1).u.sizes)
    {'member': 3, 'time': 5, 'y': 11, 'x': 21}
    """
    x, y = np.linspace(0, 2, columns), np.linspace(0, 1, (columns + 1) // 2)
    times = np.linspace(0, duration, round(duration / interval) + 1)
    k, l = np.pi / 2 * np.arange(1, 3 / length), np.pi * np.arange(1, 1.5 / length)  # noqa: E741
    squared = l[:, None] ** 2 + k**2
    amplitude = np.exp(-squared * length**2 / 4)
    amplitude *= noise / np.sqrt((amplitude**2 * squared).sum() / 8)

    @cache
    def modes(member: int) -> np.ndarray:
        random = np.random.default_rng([seed, member])
        pace = random.normal(0, 1 / memory, (WAVES_IN_TIME, *amplitude.shape))
        phase = random.uniform(0, 2 * np.pi, pace.shape)
        waves = np.cos(times[:, None, None, None] * pace + phase).sum(axis=1)
        return (amplitude * waves * np.sqrt(2 / WAVES_IN_TIME)).astype(np.float32)

    def read(component: str, box: Box) -> np.ndarray:
        xs, ys, a = x[box[3]], y[box[2], None], 0.25 * np.sin(times[box[1], None, None] * np.pi / 5)
        f, slope = a * xs**2 + (1 - 2 * a) * xs, 2 * a * xs + 1 - 2 * a
        if component == "u":
            parts = (
                -np.cos(np.pi * ys),
                0.1 * np.pi * np.sin(np.pi * f),
                -l * np.cos(l * ys),
                np.sin(k[:, None] * xs),
            )
        else:
            parts = (
                np.sin(np.pi * ys),
                0.1 * np.pi * np.cos(np.pi * f) * slope,
                np.sin(l * ys),
                k[:, None] * np.cos(k[:, None] * xs),
            )
        gyre_y, gyre_x, mode_y, mode_x = (part.astype(np.float32) for part in parts)
        return np.array(
            [gyre_y * gyre_x + mode_y @ (modes(member)[box[1]] @ mode_x) for member in range(members)[box[0]]]
        )

    coordinates = dict(zip(DIMS, (np.arange(members), times, y, x), strict=True))
    sizes = {name: len(values) for name, values in coordinates.items()}
    return xr.Dataset(
        {name: lazy_variable(sizes, np.float32, partial(read, name)) for name in "uv"}, coordinates
    )


def global_wind(columns: int = 320, members: int = 10, steps: int = 24, seed: int = 0) -> xr.Dataset:
    """Winds on the globe every three hours: jets and drifting eddies, on which the members slowly part."""
    lon, lat = np.arange(columns) * 360 / columns, np.linspace(-90, 90, columns // 2 + 1)
    hours = 3.0 * np.arange(steps)
    random = np.random.default_rng(seed)
    vectors = random.normal(0, 4, (24, 3))
    pace = random.normal(0, 0.04, len(vectors))
    phases = random.uniform(0, 2 * np.pi, len(vectors)) + hours[:, None] * pace
    phases = phases + random.normal(0, 0.012, (members, 1, len(vectors))) * (hours[:, None] + 6)

    @cache
    def eddies(component: str) -> np.ndarray:
        """The flow along the contours of each plane wave through the sphere: (waves, latitude, longitude)."""
        east, north = np.meshgrid(np.radians(lon), np.radians(lat))
        up = np.array([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])
        eastward = np.array([-np.sin(east), np.cos(east), 0 * east])
        across = np.cross(eastward, up, axis=0) if component == "u" else eastward
        along, slope = np.tensordot(vectors, up, 1), 0.5 * np.tensordot(vectors, across, 1)
        return np.concatenate([slope * np.cos(along), slope * np.sin(along)]).astype(np.float32)

    def read(component: str, box: Box) -> np.ndarray:
        weights = np.concatenate([np.cos(phases[box[:2]]), np.sin(phases[box[:2]])], axis=-1).astype(
            np.float32
        )
        north = np.radians(lat[box[2], None])
        jets = (18 * np.sin(2 * north) ** 2 - 5 * np.cos(north) ** 6) * (component == "u")
        return np.tensordot(weights, eddies(component)[:, *box[2:]], 1) + jets.astype(np.float32)

    coordinates = {
        "member": np.arange(members),
        "time": ("time", hours, {"units": "hours"}),
        "latitude": ("latitude", lat, {"units": "degrees_north"}),
        "longitude": ("longitude", lon, {"units": "degrees_east"}),
    }
    sizes = dict(zip(coordinates, (members, steps, len(lat), columns), strict=True))
    winds = {name: lazy_variable(sizes, np.float32, partial(read, name), {"units": "m/s"}) for name in "uv"}
    return xr.Dataset(winds, coordinates)
