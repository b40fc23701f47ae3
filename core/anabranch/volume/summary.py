"""What a run found, in words and numbers, for summary.json."""

from dataclasses import asdict
from typing import Any

import numpy as np

from anabranch.fields import Fields
from anabranch.volume.bins import Histogram, group_means, group_sums
from anabranch.volume.labelling import VolumeTree
from anabranch.volume.tree import ClusterTree

MOST_LISTED = 1000
CROWDED_BIN = 0.95
UNSTABLE, LARGE = 0.6, 0.05


def summarise(tree: VolumeTree, fields: Fields, centroids: np.ndarray, needed_depth: int) -> dict[str, Any]:
    histogram = tree.histogram
    before, unpruned = tree.raw.pruned(0).mode_count, tree.pruned(0).mode_count
    largest = np.sort(tree.segment_shares)[::-1][:3]
    shares = ", ".join(f"{share:.1%}" for share in largest)
    names = ", ".join(histogram.names) if len(histogram.names) <= 5 else f"{len(histogram.names)} fields"
    headline = (
        f"{tree.mode_count:,} segments in {names}; "
        f"{'the largest three' if tree.mode_count > 3 else 'they'} hold {shares} of the volume."
        if tree.mode_count > 1
        else f"One segment in {names}: the values do not fall into separate clusters."
    )
    means = cluster_means(tree, centroids)
    segments = zip(
        tree.segment_shares[:MOST_LISTED].tolist(),
        tree.stability.tolist(),
        segment_figures(tree, tree.placement.subbins, tree.segment_of_subbin)[1].tolist(),
        strict=False,
    )
    return {
        "headline": headline,
        "notes": [*fields.notes, *_warnings(tree)],
        "fields": {
            name: {"units": fields.data[name].attrs.get("units", ""), "low": low, "high": high}
            for name, (low, high) in zip(histogram.names, histogram.ranges.tolist(), strict=True)
        },
        "grid": str(fields.grid),
        "chosen": dict(fields.chosen),
        "missing_nodes": int(np.count_nonzero(tree.labels < 0)),
        "bins": histogram.bins,
        "depth": histogram.depth,
        "depth_that_skips_no_bin": needed_depth,
        "persistence": tree.persistence,
        "min_share": tree.min_share,
        "occupied_bins": len(histogram.counts),
        "modes": tree.mode_count,
        "modes_unpruned": unpruned,
        "modes_unpruned_before_upsampling": before,
        "segments": [
            {
                "id": mode,
                "share": share,
                "stability": stability,
                "mean": dict(zip(histogram.names, mean, strict=True)),
            }
            for mode, (share, stability, mean) in enumerate(segments)
        ],
        "modes_by_bins": [{"bins": bins, "modes": modes} for bins, modes in tree.modes_by_bins.items()],
        "cluster_count": len(tree),
        "clusters": [
            asdict(cluster)
            | {"persistence": cluster.persistence, "mean": dict(zip(histogram.names, mean, strict=True))}
            for cluster, mean in zip(tree.clusters[:MOST_LISTED], means[:MOST_LISTED].tolist(), strict=True)
        ],
    }


def segment_figures(
    tree: ClusterTree, subbins: Histogram, segments: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By cluster id: the share of the sub-bins that `segments` gives to it, and their mean in each field."""
    peaks = tree.histogram.centres[tree.peak_bins]  # for a mode that lies wholly between the nodes
    means = group_means(segments, subbins.shares, subbins.centres, peaks)
    return np.bincount(segments, subbins.shares, len(tree)), means


def cluster_means(tree: ClusterTree, centroids: np.ndarray) -> np.ndarray:
    """(cluster, field): the mean of each cluster with its descendants, from its bins' centroids."""
    sums = group_sums(tree.cluster_of_bin, tree.histogram.shares, centroids, len(tree))
    for cluster in reversed(tree.family(tree.root.id)[1:]):
        sums[tree.clusters[cluster].parent] += sums[cluster]
    return sums / np.array([[cluster.share] for cluster in tree.clusters])


def _warnings(tree: VolumeTree) -> list[str]:
    notes = []
    if (unstable := (tree.stability < UNSTABLE) & (tree.segment_shares >= LARGE)).any():
        notes.append(
            f"Segments that change much with the number of bins (stability under {UNSTABLE}): "
            f"{', '.join(map(str, np.flatnonzero(unstable)))}. A higher persistence may merge them."
        )
    for name, (low, high) in zip(tree.histogram.names, tree.histogram.ranges, strict=True):
        counts = tree.histogram.marginal(name)
        if low == high:
            notes.append(f'"{name}" is {low:g} everywhere, so it plays no part.')
        elif counts.max() > CROWDED_BIN * counts.sum():
            notes.append(
                f'{counts.max() / counts.sum():.1%} of the volume lies in one bin of "{name}", which runs '
                f"from {low:.4g} to {high:.4g}. If a few extreme values cause that, pass --ranges "
                f"{name}=LOW..HIGH."
            )
    return notes
