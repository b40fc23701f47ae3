"""The trees at each stop of the pruning slider, laid out and coloured for the page to look up."""

from typing import Any

import numpy as np

from anabranch.volume.bins import Histogram
from anabranch.volume.labelling import VolumeTree
from anabranch.volume.segments import segments_of
from anabranch.volume.settings import SHARE_PER_PERSISTENCE
from anabranch.volume.summary import cluster_means, segment_figures
from anabranch.volume.tree import ClusterTree
from anabranch_dashboard.palette import OTHER, cluster_colour

PERSISTENCES = (0, 0.005, 0.01, 0.02, 0.05, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9)
MOST_DRAWN = 2000
_FLOORS = (0, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3)


class Stops:
    """The trees at the slider's stops, and the one number that a node or a point needs for all of them.

    That number is its atom: the things in an atom share their cluster and their segment at every stop.
    `points` are bins for the views of the attribute space, and `rows` their rows in the tree's histogram.

    Attributes:
        trees: By stop, the tree whose ids the page shows. That of the run's own stop is the run's.
        finest: The least pruned tree that is drawn. Each of its clusters lies within one at every stop.
    """

    def __init__(
        self, tree: VolumeTree, min_share: float | None, points: Histogram, rows: np.ndarray
    ) -> None:
        self.tree, self.min_share = tree, min_share
        self._floor, self._raw_floor = self._drawable(tree), self._drawable(tree.raw)
        self.finest = tree.pruned(0, max(self._share(0), self._floor))
        self._centroids = tree.histogram.centroids(points, rows)
        self.trees = [
            tree if value == tree.persistence else tree.pruned(value, max(self._share(value), self._floor))
            for value in sorted({*PERSISTENCES, tree.persistence})
        ]
        self.start = self.trees.index(tree)

        placement, subbins, parts = tree.placement, tree.placement.subbins, tree.placement.parts
        inner = ((points.indices + 0.5) * (subbins.bins / points.bins)).astype(np.int64)
        within = (inner % parts) @ parts ** np.arange(inner.shape[1])
        _, firsts, of_point = np.unique(
            within * len(tree.histogram.counts) + rows, return_index=True, return_inverse=True
        )
        places = (np.concatenate([subbins.indices, inner[firsts]]) + 0.5) / parts
        rows = np.append(placement.subbin_targets, rows[firsts])
        # Pruning only takes clusters away, so trees of one size are one tree.
        by_size = {len(each): each for each in self.trees}
        shares = np.pad(subbins.shares, (0, len(firsts)))
        self._segments = {size: segments_of(each, places, rows, shares) for size, each in by_size.items()}
        atoms = self.finest.cluster_of_bin[rows].astype(np.int64)
        for size, segments in self._segments.items():
            _, self._examples, atoms = np.unique(
                atoms * size + segments, return_index=True, return_inverse=True
            )
        self.finest_of_atom = self.finest.cluster_of_bin[rows[self._examples]].astype(np.uint16)
        atoms = atoms.astype(np.min_scalar_type(len(self._examples)))
        self.atom_of_subbin, self.atom_of_point = atoms[: -len(firsts)], atoms[-len(firsts) :][of_point]

    def data(self) -> list[dict[str, Any]]:
        # The run's own tree is coloured first, and a peak keeps its colour at the other stops.
        hues: dict[int, int] = {}
        order = sorted(self.trees, key=lambda tree: abs(tree.persistence - self.tree.persistence))
        stops = {tree.persistence: self._stop(tree, hues) for tree in order}
        return [stops[tree.persistence] for tree in self.trees]

    def _share(self, persistence: float) -> float:
        return persistence * SHARE_PER_PERSISTENCE if self.min_share is None else self.min_share

    def _drawable(self, tree: ClusterTree) -> float:
        """The least share at which the tree is small enough to draw."""
        return next(
            floor for floor in _FLOORS if len(tree.pruned(0, max(self._share(0), floor))) <= MOST_DRAWN
        )

    def _stop(self, named: VolumeTree, hues: dict[int, int]) -> dict[str, Any]:
        persistence, share = named.persistence, self._share(named.persistence)
        tree = named if named.min_share >= self._floor else named.pruned(persistence, self._floor)
        raw = self.tree.raw.pruned(persistence, max(share, self._raw_floor))
        of_finest = np.zeros(len(self.finest), np.uint16)
        of_finest[self.finest.cluster_of_node] = tree.cluster_of_node
        raw_owners = tree.cluster_of_bin[self.tree.placement.targets[raw.peak_bins]]
        # A mode that is too small to draw goes with the drawn cluster that holds it.
        segments = tree.cluster_of_bin[named.peak_bins][self._segments[len(named)]]
        subbins = self.tree.placement.subbins
        shares, means = segment_figures(tree, subbins, segments[: len(subbins.counts)])
        least = (
            ""
            if named.min_share == persistence * SHARE_PER_PERSISTENCE
            else f" --min-share {named.min_share:g}"
        )
        return {
            "persistence": persistence,
            "options": f"--persistence {persistence:g}{least}",
            "ids": named.cluster_of_node[tree.heads].astype(np.int32),
            "named_modes": named.mode_count,
            "of_finest": of_finest,
            "colours": _colours(tree, hues),
            "means": cluster_means(tree, self._centroids).astype(np.float32).ravel(),
            "segments": {
                "of_atom": segments[self._examples].astype(np.uint16),
                "shares": shares.astype(np.float32),
                "means": means.astype(np.float32).ravel(),
            },
            "star": _star_axes(means[: tree.mode_count], shares[: tree.mode_count], subbins.ranges).tolist(),
            "after": _drawn(tree, share) | {"owners": np.arange(len(tree), dtype=np.uint16)},
            "before": _drawn(raw, share) | {"owners": raw_owners.astype(np.uint16)},
        }


def _star_axes(means: np.ndarray, shares: np.ndarray, ranges: np.ndarray) -> np.ndarray:
    """(field, 2): the projection that sets the segments' means furthest apart, and then the fields."""
    scaled = (means - means.mean(axis=0)) / np.where(np.diff(ranges) > 0, np.diff(ranges), 1).T
    between = (scaled.T * np.sqrt(shares)) @ scaled
    turns = np.pi * np.arange(len(ranges)) / len(ranges)
    fan = np.column_stack([np.cos(turns), np.sin(turns)])  # decides where two means leave a direction open
    axes = np.linalg.eigh(between + 1e-6 * fan @ fan.T)[1][:, :-3:-1]
    return axes * np.where(axes.sum(axis=0) < 0, -1, 1)


def _drawn(tree: ClusterTree, wanted_share: float) -> dict[str, Any]:
    """A radial dendrogram: the modes evenly round the rim, and each split in the middle of its children."""
    clusters, order, waiting = tree.clusters, [], [tree.root.id]
    depths, angles = np.zeros(len(tree)), np.zeros(len(tree))
    while waiting:
        order.append(cluster := clusters[waiting.pop()])
        waiting.extend(sorted(cluster.children, key=lambda child: clusters[child].share))
        depths[list(cluster.children)] = depths[cluster.id] + 1
    modes = [cluster.id for cluster in order if not cluster.children]
    angles[modes] = np.pi / 2 - 2 * np.pi * (np.arange(len(modes)) + 0.5) / len(modes)
    for cluster in reversed(order):
        if cluster.children:
            angles[cluster.id] = (
                angles[list(cluster.children)].min() + angles[list(cluster.children)].max()
            ) / 2
    depths[modes] = depths.max()
    return {
        "modes": tree.mode_count,
        "all_modes": tree.pruned(tree.persistence, wanted_share).mode_count,
        "parents": np.array([-1 if c.parent is None else c.parent for c in clusters], np.int16),
        "angles": angles.astype(np.float32),
        "radii": (depths / max(depths.max(), 1)).astype(np.float32),
        "shares": np.array([cluster.share for cluster in clusters], np.float32),
        "persistences": np.array([cluster.persistence for cluster in clusters], np.float32),
    }


def _colours(tree: ClusterTree, hues: dict[int, int]) -> np.ndarray:
    """Flat RGB bytes. A split takes a pale tint of its largest child, and the root is grey."""
    colours = np.empty((len(tree), 3))
    grey = np.array(list(bytes.fromhex(OTHER[1:])))
    for mode in tree.modes:
        hue = hues.setdefault(int(tree.peak_bins[mode.id]), len(hues))
        colours[mode.id] = list(bytes.fromhex(cluster_colour(hue)[1:]))
    for member in reversed(tree.family(tree.root.id)):
        if children := tree.clusters[member].children:
            largest = max(children, key=lambda child: tree.clusters[child].share)
            colours[member] = grey if member == tree.root.id else 0.4 * colours[largest] + 0.6 * (grey + 20)
    return colours.round().astype(np.uint8).ravel()
