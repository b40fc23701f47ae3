"""Ensemble analysis on a GPU.

The CUDA back end beside the CPU's, on the paper's double gyre (20 members, t = 0 to 30, 301 points). Rates
count the cells of the full tables, and include preparing the paths on the host and all transfers. The whole
case is `ensemble.analyze`, which traces on the CPU with either back end. Each figure is the best of three
calls, or two for the whole case. It was measured on another machine than the other sections: an NVIDIA H100
beside 16 cores of an Intel Xeon.
"""

from collections.abc import Iterator
from functools import partial

import numba
import numpy as np

from anabranch import ensemble
from anabranch.ensemble import gpu
from benchmarks.ensemble import cells, gyre_paths, paper_case
from benchmarks.harness import Row, best_seconds
from testbed.ensembles import on_threads


def rows() -> Iterator[Row]:
    gpu.require()
    from numba import cuda

    card, cores = cuda.get_current_device().name, numba.get_num_threads()
    card = card.decode() if isinstance(card, bytes) else card
    paths = gyre_paths(20_000)
    found = {device: ensemble.pair_distances(paths, 0.15, device=device) for device in ("cuda", "cpu")}
    yield Row(
        f"{card}: largest difference from the CPU's AEDR",
        np.abs(found["cuda"] - found["cpu"]).max(),
        "",
        goal="under 1e-5",
    )

    def rate(device, given, banded=True):
        work = partial(ensemble.pair_distances, given, 0.15, device=device, banded=banded)
        return cells(given) / best_seconds(work) / 1e9

    for case, given, banded in (
        ("full table", paths, False),
        ("band", paths, True),
        ("band", paths[:100], True),
    ):
        on_gpu, on_cpu = (rate(device, given, banded) for device in ("cuda", "cpu"))
        yield Row(f"AEDR, {case}, {len(given):,} seeds", on_gpu, "G cells/s", f"{cores} CPU cores", on_cpu)
    with on_threads(2):
        yield Row(
            "AEDR, band, 4,000 seeds, two host threads",
            rate("cuda", paths[:4000]),
            "G cells/s",
            "2 CPU cores",
            rate("cpu", paths[:4000]),
        )

    field = paper_case()
    on_gpu, on_cpu = (
        best_seconds(partial(ensemble.analyze, field, points=301, device=device), 2)
        for device in ("cuda", "cpu")
    )
    yield Row("The paper's whole case", on_gpu, "s", f"{cores} CPU cores", on_cpu)
