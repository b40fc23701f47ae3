"""How the modes change with the number of bins: the choice of bins, and each mode's stability.

The volume is sampled once, and the sample is counted again for each number of bins that is tried.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from anabranch.volume import kernels
from anabranch.volume.bins import Histogram
from anabranch.volume.counting import Counter
from anabranch.volume.merging import merge_tree
from anabranch.volume.segments import segments_of
from anabranch.volume.settings import MAX_BINS, PERSISTENCE, usual_bins
from anabranch.volume.table import BinTable, combine, key_layout
from anabranch.volume.tree import ClusterTree, MergeTree

PILOTS = ((1024, 2**27), (256, 2**25), (128, 2**23), (128, 2**16))
"""For 1, 2, 3 and more fields: the bins and the most samples of the pass from which the bins are chosen."""
POINTS, POINTS_OF_MANY_FIELDS = 2**17, 2**14
WITNESSES = 4096
"""Of the points: those on which two sets of segments are compared."""
STEADY = 0.02
"""The share of the volume that may be in doubt at the usual number of bins."""
NEAR, MOST_STEPS = 0.2, 6
"""Numbers of bins are near if they differ by this share, and by no more than this."""
PLOTTED = np.geomspace(0.25, 2, 10)
_IRRATIONALS = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23, 29, 31, 37, 41, 43, 47, 53])


class Trial(NamedTuple):
    """The points' merge tree at some number of bins, and the row of each witness in its histogram."""

    merges: MergeTree
    rows: np.ndarray


def steadiest_bins(counter: Counter) -> int:
    """The usual number of bins, unless one near it leaves less than half as much of the volume in doubt.

    A tree that has lost its modes is steady too, so the choice must also agree with the other numbers.
    """
    fields = len(counter.volume.names)
    sweep, usual = BinSweep(counter.sampled(*PILOTS[min(fields, len(PILOTS)) - 1])), usual_bins(fields)
    if sweep.doubt(usual) <= STEADY:
        return usual
    near, depth = _near(usual), counter.default_depth
    affordable = [bins for bins in near[1:-1] if depth(bins) <= depth(usual)]  # a level more is far slower
    return min(
        (bins for bins in affordable if sweep.doubt(bins) < sweep.doubt(usual) / 2),
        key=lambda bins: sweep.doubt(bins) + np.mean([sweep.moved(bins, other) for other in near]),
        default=usual,
    )


class BinSweep:
    """Trees at any number of bins, from points that are drawn from a much finer histogram."""

    def __init__(self, fine: Histogram) -> None:
        self._fine = fine
        self._trials: dict[int, Trial] = {}
        self._segments: dict[tuple[int, float, float | None], np.ndarray] = {}

    def doubt(self, bins: int) -> float:
        """The share that changes segment with a bin more or fewer, and that in modes' bins over a border."""
        merges, rows = self._trial(bins)
        tree = ClusterTree(merges)
        own = tree.cluster_of_bin[rows]
        strayed = np.mean((own < tree.mode_count) & (own != self._segmented(bins)))
        return max(self.moved(bins, bins - 1), self.moved(bins, bins + 1)) + float(strayed)

    def moved(self, bins: int, other: int) -> float:
        """The share of the volume outside the pairs of segments that overlap each other most."""
        first, second, both = _crossed(self._segmented(bins), self._segmented(other))
        order = np.argsort(-both, kind="stable")
        best = [np.unique(side[order], return_index=True)[1] for side in (first, second)]
        return 1 - both[order][np.intersect1d(best[0], best[1])].sum() / WITNESSES

    def stability(self, tree: ClusterTree) -> np.ndarray:
        """For each mode, its segment's mean overlap (Jaccard) with the most like one at nearby bins."""
        bins = tree.histogram.bins
        own = self._divided(tree, tree.histogram.nearest(self._witnesses(bins).astype(np.int16)))
        others = [other for other in _near(bins) if other != bins]
        overlaps = np.zeros((len(others), tree.mode_count))
        for best, other in zip(overlaps, others, strict=True):
            theirs = self._segmented(other, tree.persistence, tree.min_share)
            first, second, both = _crossed(own, theirs)
            np.maximum.at(best, first, both / (np.bincount(own)[first] + np.bincount(theirs)[second] - both))
        return overlaps.mean(axis=0)

    def mode_counts(self, tree: ClusterTree) -> dict[int, int]:
        """The number of modes by the number of bins, pruned like `tree`, from a quarter to twice its bins."""
        bins = tree.histogram.bins
        tried = sorted({*_near(bins), *(PLOTTED * bins).round().clip(2, MAX_BINS).astype(int).tolist()})
        trees = (ClusterTree(self._trial(other).merges, tree.persistence, tree.min_share) for other in tried)
        return {other.histogram.bins: other.mode_count for other in trees} | {bins: tree.mode_count}

    def _segmented(
        self, bins: int, persistence: float = PERSISTENCE, min_share: float | None = None
    ) -> np.ndarray:
        if (key := (bins, persistence, min_share)) not in self._segments:
            merges, rows = self._trial(bins)
            self._segments[key] = self._divided(ClusterTree(merges, persistence, min_share), rows)
        return self._segments[key]

    def _divided(self, tree: ClusterTree, rows: np.ndarray) -> np.ndarray:
        return segments_of(
            tree, self._witnesses(tree.histogram.bins), rows, np.full(WITNESSES, 1 / WITNESSES)
        )

    def _witnesses(self, bins: int) -> np.ndarray:
        return self._points[:, :: self._points.shape[1] // WITNESSES].T * bins

    def _trial(self, bins: int) -> Trial:
        if bins not in self._trials:
            fields, count = self._points.shape
            layout, table, places = key_layout(fields, bins), BinTable(), np.empty(count, np.int32)
            table.reserve(min(count, bins**fields))
            kernels.count_nodes(
                self._points * bins, np.ones(count, np.int64), bins, layout, table.arrays, places
            )
            indices, counts, (rows,) = combine([table], layout, bins)
            histogram = replace(self._fine, bins=bins, indices=indices, counts=counts.astype(float))
            self._trials[bins] = Trial(merge_tree(histogram), rows[places[:: count // WITNESSES]])
        return self._trials[bins]

    @cached_property
    def _points(self) -> np.ndarray:
        """(field, point), from 0 to 1. Each stands for as much of the volume as any other."""
        fine = self._fine
        count = POINTS if len(fine.names) < 4 else POINTS_OF_MANY_FIELDS
        # Evenly spaced draws, and even spreads within each bin: random ones would add peaks of their own.
        drawn = fine.indices[np.searchsorted(fine.shares.cumsum(), (np.arange(count) + 0.5) / count)]
        within = _IRRATIONALS[: len(fine.names), None] * np.arange(count)
        return (within - np.floor(within) + drawn.T) / fine.bins


def _near(bins: int) -> list[int]:
    steps = min(max(round(NEAR * bins), 2), MOST_STEPS)
    return list(range(max(bins - steps, 2), min(bins + steps, MAX_BINS) + 1))


def _crossed(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pairs of labels that occur together, and how often."""
    width = int(second.max()) + 1
    pairs, counts = np.unique(first.astype(np.int64) * width + second, return_counts=True)
    return pairs // width, pairs % width, counts
