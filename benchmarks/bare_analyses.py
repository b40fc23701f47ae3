"""The least that a user's own script does: `python -m benchmarks.bare_analyses ANALYSIS INPUT OUTPUT`."""

import sys

import xarray as xr

from anabranch import bootstrap, ensemble, volume

NETCDF = xr.backends.NetCDF4BackendEntrypoint  # named, it would make xarray import every other engine


def _volume(dataset):
    tree = volume.cluster(dataset)
    return xr.Dataset({"cluster": tree.labels, "density": tree.density})


def _volume_and_scatterplots(dataset):
    from anabranch.volume import clustering, counting, labelling, scatter, settings
    from anabranch.volume.dataset import as_volume

    counter = counting.Counter(as_volume(dataset)[0])
    tree = labelling.VolumeTree(*clustering.grow_tree(counter, None, None), settings.PERSISTENCE, None)
    scatter.fine_histogram(counter, tree.histogram, tree.labels.size)
    return xr.Dataset({"cluster": (tuple("zyx"), tree.labels), "density": (tuple("zyx"), tree.density)})


CALLS = {
    "bootstrap": lambda dataset: bootstrap.analyze(dataset).load(),
    "volume": _volume,
    "ensemble": lambda dataset: ensemble.analyze(dataset),
}
SCRIPTS = CALLS | {"volume": _volume_and_scatterplots}


def read(path):
    return xr.load_dataset(path, engine=NETCDF)


def read_call_write(analysis, source, target):
    SCRIPTS[analysis](read(source)).to_netcdf(target, engine="netcdf4")


if __name__ == "__main__":
    read_call_write(*sys.argv[1:])
