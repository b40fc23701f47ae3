"""The cluster tree of a histogram, and its pruning."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from anabranch.volume.bins import Histogram
from anabranch.volume.settings import PERSISTENCE, SHARE_PER_PERSISTENCE, check_pruning


@dataclass(frozen=True)
class Cluster:
    """Connected bins whose counts are above `level`. A cluster with no children is a mode.

    Attributes:
        id: Its label. Modes come first, by falling share; the root is last.
        level: The count at which it parts from its siblings.
        peak: The highest count in it, its children included.
        saddle: The count at which that peak joins a higher one, or 0 if it never does.
        share: Its share of the volume, its children included.
        own_share: The share of the bins that it holds itself: those below its split.
    """

    id: int
    parent: int | None
    children: tuple[int, ...]
    level: float
    peak: float
    saddle: float
    share: float
    own_share: float

    @property
    def persistence(self) -> float:
        return 1 - self.saddle / self.peak


@dataclass(frozen=True, eq=False)
class MergeTree:
    """Every peak and merge of a histogram, as arrays by node.

    Children come before their parents, and the last node is a root at level 0. A leaf's level is its peak;
    another node's is the count at which its children meet. Where more than two meet at once, a chain of nodes
    has one level. `peaks` and `masses` cover a node's descendants too.
    """

    histogram: Histogram
    parents: np.ndarray
    levels: np.ndarray
    peaks: np.ndarray
    masses: np.ndarray
    node_of_bin: np.ndarray


class ClusterTree:
    """A histogram's clusters, after pruning.

    A branch stands if its peak rises above the split by `persistence` of its height, and it holds
    `min_share` of the volume. Other branches fall to their parents. `min_share` is a fiftieth of
    `persistence` unless it is given, so a persistence of 0 prunes nothing.
    """

    def __init__(self, merges: MergeTree, persistence: float = PERSISTENCE, min_share: float | None = None):
        check_pruning(persistence, min_share)
        self.merges, self.histogram = merges, merges.histogram
        self.persistence = persistence
        self.min_share = persistence * SHARE_PER_PERSISTENCE if min_share is None else min_share

        parents, levels, root = merges.parents, merges.levels, len(merges.parents) - 1
        base = levels[parents]
        standing = (
            (levels > base)
            & (merges.peaks * (1 - persistence) >= base)
            & (merges.masses >= self.min_share * merges.masses[root])
        )
        # Nodes of one level, one above another, are a single split into many.
        split = _first_marked(parents, (levels > base) | (np.arange(root + 1) == root))[parents]
        heads = standing & (np.bincount(split[standing], minlength=root + 1)[split] > 1)
        heads[root] = True
        head_of = _first_marked(parents, heads)

        heads = np.flatnonzero(heads)
        inner = np.isin(heads, head_of[parents[heads[:-1]]])
        order = np.lexsort((heads, np.where(inner, 1, -1) * merges.masses[heads], heads == root, inner))
        self.heads, self.mode_count = heads[order], int((~inner).sum())
        ids = np.empty(root + 1, np.int32)
        ids[self.heads] = np.arange(len(heads))
        self.cluster_of_node = ids[head_of]

    def __len__(self) -> int:
        return len(self.heads)

    def __repr__(self) -> str:
        histogram = self.histogram
        return (
            f"<{type(self).__name__} of {', '.join(histogram.names)}: {self.mode_count:,} modes, "
            f"{histogram.bins} bins, depth {histogram.depth}, persistence {self.persistence:g}>"
        )

    @property
    def modes(self) -> tuple[Cluster, ...]:
        return self.clusters[: self.mode_count]

    @property
    def root(self) -> Cluster:
        return self.clusters[-1]

    @cached_property
    def cluster_of_bin(self) -> np.ndarray:
        """The id of the cluster that holds each of the histogram's bins itself."""
        return self.cluster_of_node[self.merges.node_of_bin]

    @cached_property
    def peak_bins(self) -> np.ndarray:
        """For each cluster, the row of the fullest bin that it holds itself (0 if it holds none)."""
        counts, owners = self.histogram.counts, self.cluster_of_bin
        fullest, rows = np.zeros(len(self)), np.zeros(len(self), np.int64)
        np.maximum.at(fullest, owners, counts)
        tops = np.flatnonzero(counts == fullest[owners])
        np.maximum.at(rows, owners[tops], tops)
        return rows

    @cached_property
    def clusters(self) -> tuple[Cluster, ...]:
        """All clusters, by id."""
        merges, heads = self.merges, self.heads
        parents = self.cluster_of_node[merges.parents[heads]].tolist()
        levels, peaks = merges.levels[merges.parents[heads]].tolist(), merges.peaks[heads].tolist()
        shares = (merges.masses[heads] / merges.masses[-1]).tolist()
        own_shares = np.bincount(self.cluster_of_bin, self.histogram.shares, len(heads)).tolist()
        children: list[list[int]] = [[] for _ in heads]
        for child, parent in enumerate(parents[:-1]):
            children[parent].append(child)
        saddles = list(levels)
        for parent in np.argsort(-heads).tolist():
            if children[parent]:
                saddles[max(children[parent], key=peaks.__getitem__)] = saddles[parent]
        parents[-1] = None
        columns = parents, map(tuple, children), levels, peaks, saddles, shares, own_shares
        return tuple(Cluster(id, *row) for id, row in enumerate(zip(*columns, strict=True)))

    def family(self, cluster: int) -> list[int]:
        """The ids of a cluster and all its descendants."""
        ids = [cluster]
        for member in ids:
            ids.extend(self.clusters[member].children)
        return ids

    def pruned(self, persistence: float = PERSISTENCE, min_share: float | None = None) -> "ClusterTree":
        """The same histogram's tree, pruned more or less. Nothing is counted again."""
        return ClusterTree(self.merges, persistence, min_share)


def _first_marked(parents: np.ndarray, marked: np.ndarray) -> np.ndarray:
    """For each node, the first marked one on its way to the root, itself included."""
    found = np.where(marked, np.arange(len(parents)), parents)
    while not np.array_equal(further := found[found], found):
        found = further
    return found
