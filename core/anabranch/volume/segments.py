"""Shares all of the attribute space out among a tree's modes.

The saddle between two modes is a poor border. A ridge that is thinner than a bin has its whole count in one
bin or half in each of two, as the edges happen to fall, so a shallow saddle wanders along it whenever the
bins change. Here the histogram decides only what it can: a dip counts as a valley if it is `VALLEY` times
lower than what it parts. Where there is no valley, the border lies midway between the modes' centres.
"""

from collections.abc import Iterator

import numpy as np
from scipy.spatial import KDTree

from anabranch.volume.bins import group_means
from anabranch.volume.tree import ClusterTree

VALLEY = 3.0
ROUNDS = 3
"""Of moving each centre to the middle of its segment. Many more would let it slide off its mode."""
MOST_OVERREACH = 0.03
"""A mode keeps all of its own bins, unless more than this share of the volume lies across the border."""
BANDS = np.linspace(0, 1, 11)[1:-1] ** 2
"""Where the watershed cuts the bins, in order of falling count. The fuller ones matter most."""
MOST_SITES = 128
CHUNK = 2048


def segments_of(tree: ClusterTree, points: np.ndarray, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The mode of each of `points` (n, fields), which are in bin units and lie in the histogram's `rows`.

    `shares` are the points' shares of the volume. A point with none has no say in where the borders lie.
    """
    modes, own = tree.mode_count, tree.cluster_of_bin[rows]
    if modes == 1:
        return np.zeros(len(rows), np.int32)
    found, contests = _contests(tree, rows)
    found = np.where(own < modes, own, found)
    # Weighing by density keeps a centre near its peak, however long the segment's tail is.
    pull = shares * (tree.histogram.counts[rows] / tree.histogram.counts.max()) ** 2
    centres = tree.histogram.indices[tree.peak_bins[:modes]] + 0.5
    # Points with no say need a segment only in the last round.
    voting = (
        contests if shares.all() else [(members[shares[members] > 0], rivals) for members, rivals in contests]
    )
    for turn in range(ROUNDS):
        centres = group_means(found, pull if turn else pull * (own < modes), points, centres)
        for members, rivals in contests if turn == ROUNDS - 1 else voting:
            found[members] = rivals[_nearest(points.take(members, axis=0), centres[rivals])]
    overreach = np.bincount(own, shares * (found != own), len(tree))
    return np.where((own < modes) & (overreach[own] <= MOST_OVERREACH), own, found).astype(np.int32)


def _contests(tree: ClusterTree, rows: np.ndarray) -> tuple[np.ndarray, list[tuple[np.ndarray, np.ndarray]]]:
    """Each point's mode by the watershed, and the sets of points that several modes may claim."""
    used, rows = np.unique(rows, return_inverse=True)
    basin, reach, kin = _flooded(tree, used), _reaches(tree, used), _kin(tree)
    starts, ends, in_order = _spans(tree)
    contests = []
    for members in _alike(
        (reach.astype(np.int64) * tree.mode_count + kin[basin])[rows], reach[rows] >= tree.mode_count
    ):
        first = rows[members[0]]
        rivals = in_order[starts[reach[first]] : ends[reach[first]]]
        rivals = rivals[kin[rivals] == kin[basin[first]]]
        if len(rivals) > 1:
            contests.append((members, rivals))
    return basin[rows], contests


def _flooded(tree: ClusterTree, used: np.ndarray) -> np.ndarray:
    """Some bins' modes by a watershed: band by band of falling count, bins join the nearest that has one."""
    histogram, found = tree.histogram, tree.cluster_of_bin.copy()
    sites = np.arange(len(found))
    if len(histogram.names) > 4:  # where a search among many is slow, only a few bins can be joined
        drawn = np.searchsorted(histogram.shares.cumsum(), (np.arange(MOST_SITES) + 0.5) / MOST_SITES)
        sites = np.union1d(drawn, tree.peak_bins[: tree.mode_count])
    limits = np.quantile(histogram.counts[sites[found[sites] >= tree.mode_count]].tolist() or 0, 1 - BANDS)
    waiting = np.zeros(len(found), bool)
    waiting[used] = waiting[sites] = True
    loose = np.flatnonzero(waiting & (found >= tree.mode_count))
    bands = np.searchsorted(-limits, -histogram.counts[loose])
    for band in _alike(bands, bands >= 0):
        known = sites[found[sites] < tree.mode_count]
        places = (histogram.indices[rows].astype(np.float32) for rows in (loose[band], known))
        found[loose[band]] = found[known[_nearest(*places)]]
    return found[used]


def _reaches(tree: ClusterTree, used: np.ndarray) -> np.ndarray:
    """For some of the bins, the widest cluster that each is joined to by no valley. A peak stays at home."""
    levels = np.array([cluster.level for cluster in tree.clusters])
    parents = np.array(
        [cluster.id if cluster.parent is None else cluster.parent for cluster in tree.clusters]
    )
    reach, floors = tree.cluster_of_bin[used], tree.histogram.counts[used] / VALLEY
    going = np.flatnonzero((tree.peak_bins[reach] != used) | (reach >= tree.mode_count))
    while len(going := going[levels[reach[going]] > floors[going]]):
        reach[going] = parents[reach[going]]
    return reach


def _kin(tree: ClusterTree) -> np.ndarray:
    """For each mode, the highest mode that no valley parts it from."""
    clusters, order = tree.clusters, tree.family(tree.root.id)
    highest, kin = list(range(len(tree))), np.arange(tree.mode_count)
    for member in reversed(order):
        if children := clusters[member].children:
            highest[member] = highest[max(children, key=lambda child: clusters[child].peak)]
    for member in order:
        for child in clusters[member].children:
            if clusters[child].peak < VALLEY * clusters[child].level:
                kin[highest[child]] = kin[highest[member]]
    return kin


def _spans(tree: ClusterTree) -> tuple[list[int], list[int], np.ndarray]:
    """The modes in an order in which each cluster's are a run, and where each run starts and ends."""
    order, sizes, starts = tree.family(tree.root.id), [1] * len(tree), [0] * len(tree)
    for member in reversed(order):
        sizes[member] = sum(sizes[child] for child in tree.clusters[member].children) or 1
    for member in order:
        start = starts[member]
        for child in tree.clusters[member].children:
            starts[child], start = start, start + sizes[child]
    ends = [start + size for start, size in zip(starts, sizes, strict=True)]
    return starts, ends, np.argsort(starts[: tree.mode_count])


def _alike(keys: np.ndarray, wanted: np.ndarray) -> Iterator[np.ndarray]:
    """The wanted places that share each key."""
    order = np.flatnonzero(wanted)
    order = order[np.argsort(keys[order], kind="stable")]
    return filter(len, np.split(order, np.flatnonzero(np.diff(keys[order])) + 1))


def _nearest(points: np.ndarray, sites: np.ndarray) -> np.ndarray:
    if len(sites) > (8 * MOST_SITES if sites.shape[1] > 4 else 32) and len(points) * len(sites) > 2**16:
        return KDTree(sites).query(points)[1]
    found, lengths = np.empty(len(points), np.intp), (sites**2).sum(axis=1) / 2
    for start in range(0, len(points), CHUNK):
        closeness = points[start : start + CHUNK] @ sites.T
        closeness -= lengths
        found[start : start + CHUNK] = closeness.argmax(axis=1)
    return found
