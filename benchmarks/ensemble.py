"""What the ensemble's suites share."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from itertools import product
from pathlib import Path

import numpy as np
import xarray as xr

from anabranch import ensemble
from benchmarks.harness import Row


def paper_case(interval: float = 0.5, columns: int = 401) -> xr.Dataset:
    return ensemble.double_gyre(columns=columns, duration=30, interval=interval)


def gyre_paths(seeds: int) -> np.ndarray:
    """The paper's 20 paths of 301 points, from seeds spread over the whole domain."""
    starts = np.random.default_rng(0).uniform(0, 1, (seeds, 2)) * [2, 1]
    return ensemble.pathlines(paper_case(columns=201), starts, duration=30, points=301).values.astype(
        np.float32
    )


def cells(paths: np.ndarray) -> int:
    """Of the full tables of all pairs."""
    lengths = np.count_nonzero(~np.isnan(paths[..., 0]), axis=-1)
    return int((lengths.sum(axis=1) ** 2 - (lengths**2).sum(axis=1)).sum() // 2)


def click_times(folder: Path, example: str, **options: int) -> list[float]:
    """Milliseconds for clicks all over the page of a double gyre's job."""
    # Imported here, so that the GPU's suite needs neither a browser nor the service.
    from testbed.browser import chromium, click_at, visit
    from testbed.ensemble_page import redrawing
    from testbed.jobs import AT_FULL_PRIORITY, finished_job
    from testbed.service import Service

    times = []
    with Service(folder, env=AT_FULL_PRIORITY) as service:
        job = finished_job(service, "ensemble", example=example, options=options)
        with chromium() as browser, visit(browser, f"{service.url}/jobs/{job}", size=(1440, 1300)) as page:
            for x, y in product((0.2, 0.7, 1.1, 1.6), (0.15, 0.5, 0.85)):
                with redrawing(page) as took:
                    click_at(page, "map", x, y)
                times.append(took.milliseconds)
                page.wait_for_timeout(400)  # or the next would count as a double click
    return times


def whole_case(folder: Path, *arguments: str) -> Iterator[Row]:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "anabranch_service", "ensemble", *arguments, "--out", folder / "out"],
        stdout=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    yield Row("Wall time", time.perf_counter() - start, "s", goal="under 150 s")
    yield Row("CPU time", usage.ru_utime + usage.ru_stime, "s")
    yield Row("Peak memory", usage.ru_maxrss * 1024 / 1e9, "GB", goal="under 2 GB")
