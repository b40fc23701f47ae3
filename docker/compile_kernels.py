"""Fills numba's cache while the image is built, by running the stream engine and each analysis."""

import tempfile
from pathlib import Path

from anabranch.stream.engine import warm_up
from anabranch_service.jobs.commands.local import run_here

EXAMPLES = {
    "bootstrap": ["vortices"],
    "ensemble": ["double-gyre", "global-wind"],  # the plane and the globe have kernels of their own
    "volume": ["tornado"],
}

if __name__ == "__main__":
    warm_up()
    for analysis, examples in EXAMPLES.items():
        for example in examples:
            with tempfile.TemporaryDirectory() as folder:
                run_here(analysis, Path(folder) / "out", example=example)
