"""Limits and defaults. This module loads no numba."""

import math

from anabranch.errors import InputError

MAX_FIELDS = 16
MAX_BINS = 1024
MAX_DEPTH = 8
MAX_OCCUPIED = 8_000_000
"""Bins that hold something."""
USUAL_OCCUPIED = 1_000_000
"""The default depth gives way to keep them under this."""
MAX_SAMPLES = 2**44
SAMPLE_BUDGET = 2**34
"""The default depth takes no more samples than this."""
AMPLE_SAMPLES = 2**30
"""Nor more than this, unless it would then be under `LEAST_DEPTH`."""
LEAST_DEPTH = 3
"""Even where no bin is skipped, fewer samples leave the counts of thin bins to chance."""

PERSISTENCE = 0.05
SHARE_PER_PERSISTENCE = 0.02
"""Unless it is given, the least share follows the persistence, so that one number sets the pruning."""

MOST_SUBBINS = 2**20
_BINS = (100, 32, 24, 12, 10)


def usual_bins(fields: int) -> int:
    return _BINS[min(fields, len(_BINS)) - 1]


def subdivisions(bins: int, fields: int) -> int:
    """Into how many parts the nodes' bins are cut along each field, so that a border can cross a bin.

    A power of two, so that a node's bin follows exactly from its sub-bin.
    """
    return next((n for n in (8, 4, 2) if fields < 4 and (n * bins) ** fields <= MOST_SUBBINS), 1)


def needed_depth(largest_range: float) -> int:
    """The depth at which no step between samples skips a bin, given a cell's largest range in bins."""
    return max(math.ceil(math.log2(max(largest_range, 1))), 1)


def default_depth(largest_range: float, cells: int, axes: int) -> int:
    wanted = min(needed_depth(largest_range), deepest_affordable(cells, axes, AMPLE_SAMPLES))
    return min(max(wanted, LEAST_DEPTH), deepest_affordable(cells, axes))


def deepest_affordable(cells: int, axes: int, budget: int = SAMPLE_BUDGET) -> int:
    return min(max(int(math.log2(budget / cells) / axes), 1), MAX_DEPTH)


def check_whole(name: str, value: object, least: int, most: int) -> None:
    if value is not None and not (hasattr(value, "__index__") and least <= value.__index__() <= most):
        raise InputError(f"{name} is {value!r}, but must be a whole number from {least} to {most:,}.")


def check_samples(cells: int, axes: int, depth: int) -> None:
    if (samples := cells << axes * depth) > MAX_SAMPLES:
        raise InputError(
            f"Depth {depth} takes {samples:.1e} samples from {cells:,} cells, and the limit is "
            f"{MAX_SAMPLES:.1e}. Lower the depth to {deepest_affordable(cells, axes, MAX_SAMPLES)} or less."
        )


def check_pruning(persistence: float, min_share: float | None) -> None:
    for name, value in (("persistence", persistence), ("min_share", min_share)):
        if value is not None and not 0 <= value <= 1:
            raise InputError(f"{name} is {value!r}, but must be from 0 to 1.")
