"""A sparse histogram over several fields."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array
from scipy.spatial import KDTree

from anabranch.errors import InputError


def group_sums(groups: np.ndarray, weights: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """(count, fields): the weighted sums of the rows of `values` in each group, in one pass."""
    return csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups))) @ values


def group_means(groups: np.ndarray, weights: np.ndarray, values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Likewise their means. A group with no weight keeps its row of `usual`."""
    totals = np.bincount(groups, weights, len(usual))[:, None]
    return np.divide(group_sums(groups, weights, values, len(usual)), totals, usual.copy(), where=totals > 0)


@dataclass(frozen=True, eq=False)
class Histogram:
    """The occupied bins of a histogram over several fields, in lexicographic order.

    Attributes:
        ranges: (fields, 2): where each field's first bin starts and its last ends.
        indices: int16 (occupied, fields): the bins' numbers.
        counts: float64 (occupied,): samples. With weights, a sample of the largest cell counts as 1.
    """

    names: tuple[str, ...]
    ranges: np.ndarray
    bins: int
    depth: int
    indices: np.ndarray
    counts: np.ndarray

    @cached_property
    def shares(self) -> np.ndarray:
        """Each bin's share of the volume."""
        return self.counts / self.counts.sum()

    @cached_property
    def centres(self) -> np.ndarray:
        """(occupied, fields): the bins' centres, in the fields' units."""
        low, high = self.ranges.T
        return low + (self.indices + 0.5) / self.bins * (high - low)

    def centroids(self, fine: "Histogram", rows: np.ndarray) -> np.ndarray:
        """Like `centres`, but the mean of the bins of `fine` within each. `rows` are their rows here."""
        return group_means(rows, fine.counts, fine.centres, self.centres)

    def coarsened(self, parts: int) -> tuple["Histogram", np.ndarray]:
        """With `parts` bins along each field made one, and the row there of each bin here."""
        if parts == 1:
            return self, np.arange(len(self.counts), dtype=np.int32)
        indices = np.ascontiguousarray(self.indices // parts)
        if (bins := self.bins // parts) ** len(self.names) < 2**63:
            keys = np.ravel_multi_index(tuple(indices.T), (bins,) * len(self.names))
        else:  # as big-endian bytes, rows sort as their numbers do
            keys = indices.astype(">i2").view(f"V{2 * len(self.names)}")[:, 0]
        _, firsts, rows = np.unique(keys, return_index=True, return_inverse=True)
        return replace(self, bins=bins, indices=indices[firsts], counts=np.bincount(rows, self.counts)), rows

    def marginal(self, *names: str) -> np.ndarray:
        """The counts over some of the fields, as a dense array with an axis for each."""
        if unknown := set(names) - set(self.names):
            raise InputError(f'No field is named "{min(unknown)}". They are {", ".join(self.names)}.')
        dense = np.zeros((self.bins,) * len(names))
        np.add.at(dense, tuple(self.indices[:, self.names.index(name)] for name in names), self.counts)
        return dense

    def holding(self, fine: "Histogram") -> np.ndarray:
        """For each bin of a histogram whose bins divide these, its row here or that of a near one."""
        coarse, rows = fine.coarsened(fine.bins // self.bins)
        return self.nearest(coarse.indices)[rows]

    def nearest(self, indices: np.ndarray) -> np.ndarray:
        """For each row of bin numbers, the row of that bin here or, if it is empty, of a near one."""
        tree = KDTree(self.indices, balanced_tree=False, compact_nodes=False)
        # With many fields an exact search visits most of the tree, so it settles for nearly the nearest.
        slack = max(len(self.names) - 4, 0) / 4
        return tree.query(indices, eps=slack)[1].astype(np.int32)
