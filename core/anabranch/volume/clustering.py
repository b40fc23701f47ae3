"""The library's two entry points."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

from anabranch.volume.bins import Histogram
from anabranch.volume.counting import Counter
from anabranch.volume.dataset import as_volume
from anabranch.volume.labelling import Placement, VolumeTree
from anabranch.volume.merging import merge_tree
from anabranch.volume.scatter import fine_histogram
from anabranch.volume.settings import (
    MAX_BINS,
    MAX_DEPTH,
    PERSISTENCE,
    check_pruning,
    check_samples,
    check_whole,
    subdivisions,
    usual_bins,
)
from anabranch.volume.sweep import steadiest_bins

Stages = Callable[[str], Callable[[float], None]]
"""Told the name of a stage as it starts; gives what to call with the share of that stage that is done."""


def cluster(
    fields: Any,
    *,
    bins: int | None = None,
    depth: int | None = None,
    persistence: float = PERSISTENCE,
    min_share: float | None = None,
    threads: int | None = None,
    **grid: Any,
) -> VolumeTree:
    """Clusters the values that fields take together on a 2D or 3D grid.

    Args:
        fields: Arrays of one shape by name, one array, or an xarray Dataset. With xarray, the coordinates
            weigh the cells, `mask`, `materials` and `weights` may name variables, and the labels are a
            DataArray.
        bins: For each field. By default, a number at which the segments are stable: near 100 for one
            field, falling to near 10 for five or more.
        depth: A cell gives 2^depth samples along each axis (d_max). 0 counts the nodes alone. By default,
            enough that no step between samples skips a bin, within a budget.
        persistence: A mode stands if its peak rises above its saddle by this part of its height.
        min_share: It must also hold this share of the volume. By default, a fiftieth of `persistence`.
        threads: All cores by default. The result is the same for any number.
        **grid: Weights, masks, boundaries and ranges: see `Volume`.

    >>> from anabranch import volume
    >>> tree = volume.cluster(volume.examples.four_clusters())
    >>> len(tree.modes), tree.segments.shape
    (4, (50, 50, 50))
    """
    check_pruning(persistence, min_share)
    counter, like = _counter(fields, bins, depth, threads, grid)
    return grow_tree(counter, bins, depth, like=like).pruned(persistence, min_share)


def histogram(
    fields: Any, *, bins: int | None = None, depth: int | None = None, threads: int | None = None, **grid: Any
) -> Histogram:
    """The upsampled histogram alone; for two fields, their continuous scatterplot. See `cluster`.

    >>> from anabranch import volume
    >>> volume.histogram(volume.examples.tornado(), bins=300).marginal("speed", "upward").shape
    (300, 300)
    """
    counter, _ = _counter(fields, bins, depth, threads, grid)
    counter.survey()
    bins = int(bins or usual_bins(len(counter.volume.names)))
    return counter.nodes(bins)[0] if depth == 0 else _upsampled(counter, bins, depth)


def grow_tree(
    counter: Counter,
    bins: int | None,
    depth: int | None,
    stages: Stages = lambda name: lambda share: None,
    like: Any = None,
) -> VolumeTree:
    counter.report = stages("Finding the ranges")
    counter.survey()
    counter.report = stages("Choosing the bins")
    bins = int(bins or steadiest_bins(counter))
    counter.report, parts = stages("Counting the nodes"), subdivisions(bins, len(counter.volume.names))
    subbins, node_rows = counter.nodes(bins * parts)
    nodes = subbins.coarsened(parts)[0]
    counter.report = stages("Upsampling")
    upsampled = nodes if depth == 0 else _upsampled(counter, bins, depth)
    stages("Growing the tree")(0)
    raw = merge_tree(nodes)
    placement = Placement(
        raw=raw,
        subbins=subbins,
        node_rows=node_rows,
        targets=upsampled.nearest(nodes.indices),
        fine=cache(partial(fine_histogram, counter, bins)),
        like=like,
    )
    return VolumeTree(raw if depth == 0 else merge_tree(upsampled), placement)


def _upsampled(counter: Counter, bins: int, depth: int | None) -> Histogram:
    return counter.upsampled_by_default(bins) if depth is None else counter.upsampled(bins, int(depth))


def _counter(
    fields: Any, bins: int | None, depth: int | None, threads: int | None, grid: Any
) -> tuple[Counter, Any]:
    check_whole("bins", bins, 2, MAX_BINS)
    check_whole("depth", depth, 0, MAX_DEPTH)
    check_whole("threads", threads, 1, 1024)
    volume, like = as_volume(fields, **grid)
    check_samples(volume.cells, volume.axes, int(depth or 0))
    return Counter(volume, threads), like
