"""The least that a user's own script does: `python -m benchmarks.bare_analyses ANALYSIS INPUT OUTPUT`."""

import sys

import xarray as xr

from anabranch import bootstrap, ensemble, volume

NETCDF = xr.backends.NetCDF4BackendEntrypoint  # named, it would make xarray import every other engine


def _labels(tree):
    return xr.Dataset({"segment": tree.segments, "cluster": tree.labels, "density": tree.density})


def _volume_and_scatterplots(dataset):
    tree = volume.cluster(dataset)
    return _labels(tree).assign(
        stability=("mode", tree.stability)
    )  # which counts the scatterplots' histogram


CALLS = {
    "bootstrap": lambda dataset: bootstrap.analyze(dataset).load(),
    "volume": lambda dataset: _labels(volume.cluster(dataset)),
    "ensemble": lambda dataset: ensemble.analyze(dataset),
}
SCRIPTS = CALLS | {"volume": _volume_and_scatterplots}


def read(path):
    return xr.load_dataset(path, engine=NETCDF)


def read_call_write(analysis, source, target):
    SCRIPTS[analysis](read(source)).to_netcdf(target, engine="netcdf4")


if __name__ == "__main__":
    read_call_write(*sys.argv[1:])
