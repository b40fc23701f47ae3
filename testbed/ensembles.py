"""Made-up pathlines, and a choice of threads to compare them on."""

from collections.abc import Iterator
from contextlib import contextmanager

import numba
import numpy as np


def ragged_paths(seed, seeds, members, points, dimensions, noise=0.05):
    """Members that follow one walk, each with its own lag, noise and length. Some have no point at all."""
    random = np.random.default_rng(seed)
    paths = np.full((seeds, members, points, dimensions), np.nan)
    for members_of_seed in paths:
        walk = random.normal(0, 0.1, (2 * points, dimensions)).cumsum(axis=0)
        for path in members_of_seed:
            lag = random.choice([0, 0, 1, random.integers(points)])
            length = random.choice([points, points, random.integers(points + 1)])
            path[:length] = walk[lag : lag + length] + random.normal(0, noise, (length, dimensions))
    return paths


@contextmanager
def on_threads(count: int) -> Iterator[None]:
    before = numba.get_num_threads()
    numba.set_num_threads(count)
    try:
        yield
    finally:
        numba.set_num_threads(before)
