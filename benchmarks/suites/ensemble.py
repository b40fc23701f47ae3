"""Ensemble analysis.

The full table is like for like: both sides fill every cell. The band gives the same distances sooner, and
its rows count the cells that it skips too, so they compare times to an answer. Anabranch's rates are
through `ensemble.pair_distances`, with its checks and copies; traj-dist-rs's are through its `pdist`, on the
same paths. Double gyre paths have 301 points, 20 members and delta 0.15.
Tracing is `ensemble.pathlines` against
RK4 in NumPy on `map_coordinates`, over the same 20,000 seeds and 200 steps on a 401 x 201 grid. Both take
one RK4 step a point. Those rows use one core, and each figure is the best of three. Commands run once, in
a new process on two cores with compiled kernels on disk, and write the report too. A click is timed in
Chromium, from the button's release until all of the node's views have new data and two frames are painted,
on twelve nodes.
"""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import traj_dist_rs
import xarray as xr
from scipy.ndimage import map_coordinates

from anabranch import ensemble
from anabranch.ensemble.examples import global_wind
from benchmarks.ensemble import cells, click_times, gyre_paths, paper_case
from benchmarks.harness import Row, best_seconds, one_core
from testbed.ensembles import on_threads, ragged_paths
from testbed.service import anabranch


def rows() -> Iterator[Row]:
    paths = gyre_paths(500)
    with on_threads(1), one_core():
        yield from distances(paths)
        yield tracing()
    yield from two_cores(paths)
    with tempfile.TemporaryDirectory() as folder:
        yield from commands(Path(folder))
        took = click_times(Path(folder), "double-gyre")
    yield Row("A click on the double-gyre example: median", float(np.median(took)), "ms")
    yield Row("A click on the double-gyre example: slowest", max(took), "ms", goal="under 500 ms")


def peer_rate(paths: np.ndarray, measure: str) -> float:
    metrics = traj_dist_rs.Metric
    metric = {
        "edr": partial(metrics.edr, eps=0.15),
        "lcss": partial(metrics.lcss, eps=0.15),
        "dtw": metrics.dtw,
    }[measure](type_d="euclidean")
    seeds = [
        [path[~np.isnan(path[:, 0])].astype(float) for path in members if not np.isnan(path[0, 0])]
        for members in paths
    ]
    return (
        cells(paths)
        / best_seconds(lambda: [traj_dist_rs.pdist(each, metric=metric, parallel=False) for each in seeds])
        / 1e9
    )


def rate(paths: np.ndarray, measure: str = "aedr", banded: bool = True) -> float:
    return (
        cells(paths)
        / best_seconds(partial(ensemble.pair_distances, paths, 0.15, measure, banded=banded))
        / 1e9
    )


def distances(paths: np.ndarray) -> Iterator[Row]:
    peers = {
        measure: (f"traj-dist-rs {measure.upper()}", peer_rate(paths[:3], measure))
        for measure in ("edr", "lcss", "dtw")
    }
    yield Row(
        "AEDR, double gyre, full table",
        rate(paths, banded=False),
        "G cells/s",
        *peers["edr"],
        goal="25 times",
    )
    yield Row(
        "AEDR, double gyre, band (skipped cells count)",
        rate(paths),
        "G cells/s",
        *peers["edr"],
        goal="50 times",
    )
    for measure, peer in peers.items():
        yield Row(
            f"{measure.upper()}, double gyre, full table",
            rate(paths, measure, banded=False),
            "G cells/s",
            *peer,
        )
    for case, others, sample in (
        ("ragged random walks of up to 12 points", ragged_paths(0, 2000, 10, 12, 2), 500),
        ("ragged random walks of up to 2,000 points", ragged_paths(0, 8, 10, 2000, 2), 1),
        ("one pair of 301 points", paths[:1, :2], 1),
    ):
        yield Row(
            f"AEDR, full table, {case}",
            rate(others, banded=False),
            "G cells/s",
            peers["edr"][0],
            peer_rate(others[:sample], "edr"),
        )


def tracing() -> Row:
    steps, step = 200, 0.005
    field = ensemble.double_gyre(columns=401, members=1, duration=steps * step, interval=0.1).compute()
    seeds = np.stack(
        np.meshgrid(np.linspace(0.01, 1.99, 200), np.linspace(0.01, 0.99, 100)), axis=-1
    ).reshape(-1, 2)

    def velocity(time: float, position: np.ndarray) -> np.ndarray:
        at = [np.full(len(position), time / 0.1), position[:, 1] * 200, position[:, 0] * 200]
        return np.column_stack(
            [map_coordinates(field[name].values[0], at, order=1, mode="nearest") for name in "uv"]
        )

    def with_scipy() -> np.ndarray:
        path = [seeds]
        for time in step * np.arange(steps):
            k1 = velocity(time, path[-1])
            k2 = velocity(time + step / 2, path[-1] + step / 2 * k1)
            k3 = velocity(time + step / 2, path[-1] + step / 2 * k2)
            k4 = velocity(time + step, path[-1] + step * k3)
            path.append(path[-1] + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4))
        return np.stack(path, axis=1)

    ours = partial(ensemble.pathlines, field, seeds, duration=steps * step, points=steps + 1)
    np.testing.assert_allclose(ours()[:, 0], with_scipy(), atol=1e-4)
    ours_rate, scipy_rate = (len(seeds) * steps / best_seconds(work) / 1e6 for work in (ours, with_scipy))
    return Row("Tracing", ours_rate, "M steps/s", "`map_coordinates`", scipy_rate, "10 times")


def two_cores(paths: np.ndarray) -> Iterator[Row]:
    analyze = partial(ensemble.analyze, paper_case(columns=121).compute(), points=301)
    many = np.concatenate([paths] * 3)
    figures = []
    for threads in 2, 1:
        with on_threads(threads):
            figures.append((rate(many), 121 * 61 / best_seconds(analyze, 2)))
    (cells_two, seeds_two), (cells_one, seeds_one) = figures
    yield Row("AEDR, double gyre, two cores", cells_two, "G cells/s", "one core", cells_one, "1.8 times")
    yield Row(
        "`analyze`, double gyre, 121 x 61 seeds, two cores",
        seeds_two,
        "seeds/s",
        "one core",
        seeds_one,
        "1.8 times",
    )


def commands(folder: Path) -> Iterator[Row]:
    gyre = ensemble.double_gyre(columns=65, members=10, duration=10, interval=1)
    depth = xr.DataArray(np.linspace(0, 1, 12) ** 1.5, dims="z").pipe(lambda z: z.assign_coords(z=z))
    layered = (gyre * (1 + depth)).assign(w=gyre.v * depth * (1 - depth))
    for case, field, goal in (
        ("globe, 320 x 161 seeds, 10 members, 24 steps", global_wind(), "under 10 s"),
        ("41 x 21 seeds, 200 members", ensemble.double_gyre(columns=41, members=200, interval=1), ""),
        ("3D, 65 x 33 x 12 seeds on uneven levels, 10 members", layered, ""),
    ):
        field.to_netcdf(folder / "in.nc")
        run = partial(anabranch, "ensemble", folder / "in.nc", "--out", folder / "out", check=True)
        yield Row(f"Command: {case}", best_seconds(run, 1), "s", goal=goal)
