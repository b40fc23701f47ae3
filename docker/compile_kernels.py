"""Fills numba's cache while the image is built, by running the stream engine and each analysis."""

import tempfile
from pathlib import Path

from anabranch_service.jobs.commands.local import run_here
from anabranch_service.processing.kernels import load_kernels

EXAMPLES = {
    "bootstrap": ["vortices"],
    "ensemble": ["double-gyre", "global-wind"],  # the plane and the globe have kernels of their own
    "volume": ["tornado"],
}

if __name__ == "__main__":
    load_kernels()
    for analysis, examples in EXAMPLES.items():
        for example in examples:
            with tempfile.TemporaryDirectory() as folder:
                run_here(analysis, Path(folder) / "out", example=example)
