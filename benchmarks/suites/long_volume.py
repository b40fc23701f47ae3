"""Volume analysis of a large grid.

Three float32 fields of 512 x 512 x 512 nodes (1.6 GB), each a sum of waves, with default settings. The
library call holds the fields in memory, and also makes the labels and densities. The command reads them from
NetCDF and writes every file. Memory is the process's peak resident size. The times are CPU seconds, summed
over both cores.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr

from benchmarks.harness import Row
from testbed.service import ANABRANCH

SIDE = 512
LIBRARY_CALL = """
from anabranch import volume
from benchmarks.suites.long_volume import waves
fields = {name: waves(seed) for seed, name in enumerate("abc")}
tree = volume.cluster(fields)
assert tree.labels.shape == tree.density.shape == fields["a"].shape
"""


def waves(seed):
    random = np.random.default_rng(seed)
    steps = np.linspace(0, 2 * np.pi, SIDE)
    z, y, x = (np.sin(random.uniform(1, 5, (6, 1)) * steps + random.uniform(0, 6, (6, 1))) for _ in "zyx")
    planes = (y[:, :, None] * x[:, None]).reshape(6, -1)
    return (z.T.astype(np.float32) @ planes.astype(np.float32)).reshape(SIDE, SIDE, SIDE)


def measured(case, command):
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0, f"{case} failed"
    yield Row(f"{case}: peak memory", usage.ru_maxrss * 1024 / 1e9, "GB", goal="under 4 GB")
    yield Row(f"{case}: time", usage.ru_utime + usage.ru_stime, "CPU s")


def rows() -> Iterator[Row]:
    yield from measured("Library call, with its input", [sys.executable, "-c", LIBRARY_CALL])
    with TemporaryDirectory() as folder:
        path = Path(folder) / "large.nc"
        for seed, name in enumerate("abc"):
            xr.Dataset({name: (("z", "y", "x"), waves(seed))}).to_netcdf(path, "a" if seed else "w")
        yield from measured("`anabranch volume`", [*ANABRANCH, "volume", path, "--out", Path(folder) / "out"])
