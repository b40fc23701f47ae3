import numpy as np
import pytest
import xarray as xr

from testbed.jobs import AT_FULL_PRIORITY
from testbed.service import Service


def vortex_file(path, size=24, **dims):
    """A vortex, repeated along any further dimensions."""
    y, x = np.mgrid[-1 : 1 : size * 1j, -1 : 1 : size * 1j]
    bump = np.exp(-4 * (x**2 + y**2))
    units = {"units": "m/s"}
    coordinates = {"y": ("y", y[:, 0], {"units": "m"}), "x": ("x", x[0], {"units": "m"})}
    field = xr.Dataset({"u": (("y", "x"), -y * bump, units), "v": (("y", "x"), x * bump, units)}, coordinates)
    field.expand_dims(dims).to_netcdf(path)
    return path


@pytest.fixture(scope="package")
def allowed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("allowed")
    vortex_file(folder / "vortex.nc")
    return folder


@pytest.fixture(scope="package")
def service(tmp_path_factory, allowed):
    limits = ["--job-lease", 2, "--job-memory", "2GB", "--job-time", 3_600, "--max-upload", "2MB"]
    limits += ["--job-disk", "1GB"]
    folder = tmp_path_factory.mktemp("service")
    with Service(folder, "--allow-folder", allowed, *limits, env=AT_FULL_PRIORITY) as running:
        yield running
