"""A finer histogram of bounded size: for any two fields' continuous scatterplot, and to try other bins on."""

from dataclasses import replace

import numpy as np

from anabranch.volume.bins import Histogram
from anabranch.volume.counting import Counter

SAMPLING = ((800, 2**27), (200, 2**28), (200, 2**22), (200, 2**20))
"""For 1, 2, 3 and more fields: about how many bins, and the most samples."""
MOST_VALUES = 1_600_000
"""Bins times fields."""
MOST_DEPTH = 5


def fine_histogram(counter: Counter, bins: int) -> Histogram:
    """A histogram whose bins divide those of one with `bins`.

    With two fields it has few enough bins to be kept whole. With more, nearly every sample has a bin
    of its own, so it takes fewer samples, and keeps only some of the emptiest bins.
    """
    fields = len(counter.volume.names)
    resolution, budget = SAMPLING[min(fields, len(SAMPLING)) - 1]
    fine = counter.sampled(bins * max(round(resolution / bins), 1), budget, MOST_DEPTH)
    rows, counts = _thinned(fine.counts, MOST_VALUES // fields)
    return replace(fine, indices=fine.indices[rows], counts=counts)


def _thinned(counts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """About `most` rows, and counts for them that keep every sum's expected value."""
    if len(counts) <= most:
        return np.arange(len(counts)), counts
    floor = counts.min()
    while (expected := np.minimum(counts / floor, 1).sum()) > 1.02 * most:
        floor *= expected / most
    rows = np.flatnonzero(np.diff(np.floor(np.cumsum(np.minimum(counts / floor, 1))), prepend=0))
    return rows, np.maximum(counts[rows], floor)
