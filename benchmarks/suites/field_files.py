"""Reading gridded fields.

Opening a file, finding its vector, and reading u and v whole in standard form as float32, on one core with
the file in the page cache. Each is set against the bare read by the format's own library, which neither finds
nor reorders anything.
"""

import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import xarray as xr

from anabranch.fields import vector_field
from anabranch_connectors.fields import open_fields
from benchmarks.harness import Row, best_seconds, one_core


def ours(path: Path | list[Path]) -> None:
    with open_fields(path) as dataset:
        field = vector_field(dataset)
        for name in "uv":
            field.read(name)


def compared(case: str, path: Path, against: str, bare: Callable[[Path], object]) -> Row:
    seconds = best_seconds(lambda: ours(path))
    return Row(case, 1e3 * seconds, "ms", against, 1e3 * best_seconds(lambda: bare(path)))


def rows() -> Iterator[Row]:
    random = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as name, one_core():
        folder = Path(name)
        for members, ny, nx in ((1, 37, 72), (30, 721, 1440)):
            values = random.random((members, ny, nx), np.float32)
            coordinates = {"lat": np.linspace(90, -90, ny), "lon": np.arange(nx) * 360 / nx}
            path = folder / f"{nx}.nc"
            xr.Dataset(dict.fromkeys("uv", (("member", "lat", "lon"), values)), coordinates).to_netcdf(path)
            case = f"NetCDF, {members} x {ny} x {nx}, latitude falling"
            yield compared(case, path, "`xarray.load_dataset`", xr.load_dataset)
        paths = [folder / f"hour{hour}.nc" for hour in range(12)]
        for hour, path in enumerate(paths):
            frame = dict.fromkeys("uv", (("time", "lat", "lon"), values[hour, None]))
            time = "time", [hour], {"units": "hours since 2020-01-01"}
            xr.Dataset(frame, coordinates | {"time": time}).to_netcdf(path)
        yield Row(
            f"NetCDF, 12 files of {ny} x {nx}",
            1e3 * best_seconds(lambda: ours(paths)),
            "ms",
            "`xarray.concat`",
            1e3 * best_seconds(lambda: xr.concat([xr.load_dataset(path) for path in paths], "time")),
        )
        for side in (64, 700):
            table = np.vstack([16.0 * np.indices((side, side)), random.normal(size=(2, side, side))])
            np.savetxt(folder / "piv.txt", table.reshape(4, -1).T, "%.4e", "\t", header="x\ty\tu\tv")
            yield compared(
                f"PIV table, {side**2:,} vectors", folder / "piv.txt", "`numpy.loadtxt`", np.loadtxt
            )
