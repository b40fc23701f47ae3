"""The analyses through each interface

Each runs with its defaults on two cores, from a NetCDF file: a grid of 16 nodes a side, a usual one, and one
of ten times as many nodes. The library call has its input and its result in memory. The bare script reads the
file with xarray, makes that call and writes the result with xarray. A job is set beside that script in a warm
process, and is timed from before the upload until result.nc is downloaded, with the check of the input and
the syncs to disk. Its report is drawn when first asked for, and has a row of its own. A command is set beside
the script as a new process, and writes the report too. A volume's job, command and script also count a
second, finer histogram for the scatterplots, which its library call does not. Figures are the best of five,
or two for a report or a new process; the largest grids run once. The first call is the script on the smallest
grid, with an empty numba cache.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from anabranch import ensemble, volume
from anabranch.bootstrap.examples import vortices
from benchmarks import bare_analyses
from benchmarks.harness import Row, best_seconds
from benchmarks.serving import whole_process
from testbed.jobs import submit
from testbed.service import ANABRANCH, Service

SCRIPT = [sys.executable, "-m", bare_analyses.__name__]
ENTRIES = {"bootstrap": "analyze", "volume": "cluster", "ensemble": "analyze"}


def _vortices(nx, ny):
    return vortices().interp(x=np.linspace(0, 14.3, nx), y=np.linspace(0, 10.5, ny))


def _gyre(nx, ny):
    return ensemble.double_gyre(2 * ny - 1, members=10, interval=1).isel(x=slice(nx))


GRIDS = {
    "bootstrap": [(16, 16), (144, 106), (456, 335)],
    "volume": [(16, 16, 16), (64, 64, 64), (138, 138, 138)],
    "ensemble": [(16, 16), (121, 61), (383, 192)],
}
INPUTS = {
    "bootstrap": _vortices,
    "volume": lambda side, *_: volume.examples.tornado(side),
    "ensemble": _gyre,
}


def rows():
    libraries = import_seconds("import numba, xarray")
    with TemporaryDirectory() as name, Service(name) as service:
        for analysis, grids in GRIDS.items():
            for grid in grids:
                path = Path(name, f"{analysis}-{grid[0]}.nc")
                INPUTS[analysis](*grid).to_netcdf(path)
                if grid == grids[0]:
                    yield from starts(analysis, path, libraries)
                case = f"{analysis.capitalize()}, {' x '.join(map(str, grid))}"
                yield from interfaces(case, service, analysis, path, 1 if grid == grids[-1] else 5)


def starts(analysis, path, libraries):
    title, script = analysis.capitalize(), [*SCRIPT, analysis, path, path.with_name("bare.nc")]
    ours = import_seconds(f"from anabranch.{analysis} import {ENTRIES[analysis]}")
    yield Row(f"{title}: import", ours, "s", "importing numba and xarray", libraries)
    cache = {"NUMBA_CACHE_DIR": path.with_name(f"{analysis}-cache")}
    first, second = (whole_process(script, env=cache)[0] for _ in range(2))
    yield Row(f"{title}: first call, with compiling", first, "s", "the next process", second)


def import_seconds(statement):
    return whole_process([sys.executable, "-c", statement], 2)[0]


def interfaces(case, service, analysis, path, repeats):
    dataset, target, few = bare_analyses.read(path), path.with_name("bare.nc"), min(repeats, 2)
    call = best_seconds(lambda: bare_analyses.CALLS[analysis](dataset), repeats)
    warm = best_seconds(lambda: bare_analyses.read_call_write(analysis, path, target), repeats)
    results = []
    job = best_seconds(lambda: results.append(fetched_job(service, analysis, path)), repeats)
    report = best_seconds(
        lambda: service.http.get(f"{results.pop()}?file=report.html").raise_for_status(), few
    )
    script = whole_process([*SCRIPT, analysis, path, target], few)[0]
    command = whole_process([*ANABRANCH, analysis, path, "--out", path.with_name("out")], few)[0]
    yield Row(f"{case}: library call", call, "s")
    yield Row(f"{case}: job", job, "s", "the bare script, warm", warm, "at most 3 times")
    yield Row(f"{case}: the job's report", report, "s")
    yield Row(f"{case}: command", command, "s", "the bare script", script, "at most 3 times")


def fetched_job(service, analysis, path):
    """Returns the address of its result."""
    start = time.perf_counter()
    job = f"/jobs/{submit(service, analysis, [path])}"
    while not service.http.get(job).json()["finished"]:
        time.sleep(0.005 + (time.perf_counter() - start) / 50)
    service.http.get(f"{job}/result").raise_for_status()
    return f"{job}/result"
