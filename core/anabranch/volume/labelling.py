"""A cluster tree taken back to the grid."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from anabranch.volume.bins import Histogram
from anabranch.volume.segments import segments_of
from anabranch.volume.settings import PERSISTENCE
from anabranch.volume.tree import ClusterTree, MergeTree

if TYPE_CHECKING:
    from anabranch.volume.sweep import BinSweep

CHUNK = 1 << 20


@dataclass(frozen=True, eq=False)
class Placement:
    """Where the grid's nodes lie in the histograms.

    Attributes:
        raw: The merge tree of the nodes' own histogram.
        subbins: That histogram with its bins cut into parts, so that a segment's border can cross a bin.
        node_rows: On the grid, each node's row in `subbins`, or -1 where it is missing.
        targets: For each bin of `raw`, the row in the upsampled histogram. Samples lie between the nodes,
            so an extreme node's bin may have none; it then goes with the nearest bin that has.
        fine: Gives a much finer histogram, which is counted only if it is needed.
        like: A DataArray on the grid, if the input was xarray's. Arrays on the grid then have its
            coordinates.
    """

    raw: MergeTree
    subbins: Histogram
    node_rows: np.ndarray
    targets: np.ndarray
    fine: Callable[[], Histogram]
    like: Any = None

    @property
    def parts(self) -> int:
        return self.subbins.bins // self.raw.histogram.bins

    @cached_property
    def subbin_targets(self) -> np.ndarray:
        return self.targets[self.subbins.coarsened(self.parts)[1]]

    def on_grid(self, by_subbin: np.ndarray, missing: float) -> Any:
        """Gives each node the value of its sub-bin."""
        lookup, rows = np.append(by_subbin, np.array(missing, by_subbin.dtype)), self.node_rows.reshape(-1)
        values = np.empty(len(rows), lookup.dtype)
        for start in range(0, len(rows), CHUNK):  # take() would widen all the indices at once
            values[start : start + CHUNK] = lookup.take(rows[start : start + CHUNK])
        values = values.reshape(self.node_rows.shape)
        return values if self.like is None else type(self.like)(values, self.like.coords, self.like.dims)


class VolumeTree(ClusterTree):
    """What `cluster` returns: a `ClusterTree`, with a segment, a cluster and a density for every node.

    >>> from anabranch import volume
    >>> tree = volume.cluster(volume.examples.radial())
    >>> sorted(set(tree.segments.values.ravel().tolist())), tree.segment_shares.round(1).tolist()
    ([0, 1], [0.7, 0.3])
    """

    def __init__(
        self,
        merges: MergeTree,
        placement: Placement,
        persistence: float = PERSISTENCE,
        min_share: float | None = None,
    ) -> None:
        super().__init__(merges, persistence, min_share)
        self.placement = placement

    @cached_property
    def segments(self) -> Any:
        """On the grid, the id of the mode that each node goes with, or -1 where the node is missing."""
        return self.placement.on_grid(self.segment_of_subbin.astype(self._id_type), -1)

    @cached_property
    def segment_of_subbin(self) -> np.ndarray:
        placement, subbins = self.placement, self.placement.subbins
        points = (subbins.indices + 0.5) / placement.parts
        return segments_of(self, points, placement.subbin_targets, subbins.shares)

    @property
    def segment_shares(self) -> np.ndarray:
        """For each mode, the share of the volume in its segment: that of its nodes, by their cells' sizes."""
        return np.bincount(self.segment_of_subbin, self.placement.subbins.shares, self.mode_count)

    @cached_property
    def stability(self) -> np.ndarray:
        """For each mode, from 0 to 1: how much of its segment is found again with slightly other bins."""
        return self._sweep.stability(self)

    @cached_property
    def modes_by_bins(self) -> dict[int, int]:
        """The number of modes at other numbers of bins, estimated from a sample."""
        return self._sweep.mode_counts(self)

    @cached_property
    def labels(self) -> Any:
        """On the grid, the id of the cluster that holds each node's bin, or -1 where the node is missing."""
        return self.on_grid(self.cluster_of_bin.astype(self._id_type), -1)

    @cached_property
    def density(self) -> Any:
        """On the grid, the share of the volume in each node's bin, or NaN where the node is missing."""
        return self.on_grid(self.histogram.shares.astype(np.float32), np.nan)

    @cached_property
    def raw(self) -> VolumeTree:
        """The tree before upsampling, pruned alike."""
        raw = self.placement.raw
        placement = replace(self.placement, targets=np.arange(len(raw.node_of_bin)))
        return VolumeTree(raw, placement, self.persistence, self.min_share)

    def mask(self, cluster: int) -> Any:
        """On the grid, whether each node is in the cluster or one of its descendants."""
        return self.on_grid(np.isin(self.cluster_of_bin, self.family(cluster)), False)

    def pruned(self, persistence: float = PERSISTENCE, min_share: float | None = None) -> VolumeTree:
        return VolumeTree(self.merges, self.placement, persistence, min_share)

    def on_grid(self, by_bin: np.ndarray, missing: float) -> Any:
        """Gives each node the value of its bin."""
        return self.placement.on_grid(by_bin[self.placement.subbin_targets], missing)

    @property
    def _id_type(self) -> type:
        return np.int16 if len(self) < 2**15 else np.int32

    @cached_property
    def _sweep(self) -> BinSweep:
        from anabranch.volume.sweep import BinSweep

        return BinSweep(self.placement.fine())
