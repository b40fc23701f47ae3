"""The least that a user's own script does: `python -m benchmarks.bare_analyses ANALYSIS INPUT OUTPUT`."""

import sys

import xarray as xr

from anabranch import bootstrap, ensemble, volume

NETCDF = xr.backends.NetCDF4BackendEntrypoint  # named, it would make xarray import every other engine


def _volume(dataset):
    tree = volume.cluster(dataset)
    return xr.Dataset({"cluster": tree.labels, "density": tree.density})


CALLS = {
    "bootstrap": lambda dataset: bootstrap.analyze(dataset).load(),
    "volume": _volume,
    "ensemble": lambda dataset: ensemble.analyze(dataset),
}


def read(path):
    return xr.load_dataset(path, engine=NETCDF)


def read_call_write(analysis, source, target):
    CALLS[analysis](read(source)).to_netcdf(target, engine="netcdf4")


if __name__ == "__main__":
    read_call_write(*sys.argv[1:])
