"""A tree as the variables of result.nc, and back. Reading needs no numba and counts nothing again."""

import math
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.volume.bins import Histogram
from anabranch.volume.grid import Volume
from anabranch.volume.labelling import Placement, VolumeTree
from anabranch.volume.tree import MergeTree

FORMAT = 2
MOST_DRAWN_NODES, MOST_DRAWN_VALUES = 1_300_000, 4_000_000
_NODE_COLUMNS = {
    "parents": "parent in the merge tree",
    "levels": "count at which the node begins",
    "peaks": "highest count under the node",
    "masses": "sum of the counts under the node",
}


def label_variables(tree: VolumeTree, dims: tuple[str, ...]) -> dict[str, Any]:
    pruning = {"volume_format": FORMAT, "persistence": tree.persistence, "min_share": tree.min_share}
    return {
        "segment": (
            dims,
            np.asarray(tree.segments),
            _about("id of the mode, -1 where a field is missing") | pruning,
        ),
        "cluster": (
            dims,
            np.asarray(tree.labels),
            _about("cluster id, -1 where a field is missing") | pruning,
        ),
    }


def tree_variables(tree: VolumeTree, dims: tuple[str, ...]) -> dict[str, Any]:
    histogram, placement, fine = tree.histogram, tree.placement, tree.placement.fine()
    parents = [-1 if cluster.parent is None else cluster.parent for cluster in tree.clusters]
    return {
        **label_variables(tree, dims),
        "density": (dims, tree.density, _about("share of the volume in the node's bin")),
        "node_bin": (dims, placement.node_rows, _about("row along sub_bin, -1 where a field is missing")),
        "segment_share": ("mode", tree.segment_shares, _about("share of the volume in the segment")),
        "mode_stability": (
            "mode",
            tree.stability,
            _about("overlap with the segment at nearby numbers of bins"),
        ),
        "sweep_bins": ("sweep", list(tree.modes_by_bins), _about("bins for each field")),
        "sweep_modes": ("sweep", list(tree.modes_by_bins.values()), _about("modes at that number of bins")),
        "cluster_parent": (
            "cluster_id",
            np.array(parents, np.int32),
            _about("parent cluster, -1 for the root"),
        ),
        "field_name": ("field", np.array(histogram.names, object)),
        "field_range": (("field", "end"), histogram.ranges, {"long_name": "ends of the first and last bins"}),
        "raw_target": ("raw_bin", placement.targets, _about("row along upsampled_bin that labels this bin")),
        **_merge_variables("upsampled", tree.merges),
        **_merge_variables("raw", placement.raw),
        **histogram_variables("sub", placement.subbins),
        **histogram_variables("fine", fine),
        "fine_target": ("fine_bin", histogram.holding(fine), _about("row along upsampled_bin")),
    }


def drawn_nodes(sizes: Mapping[Any, int], fields: int) -> dict[Any, slice]:
    """Every nth node along each axis, so that a page can hold them. Thin axes keep all their nodes."""
    steps, most = dict.fromkeys(sizes, 1), min(MOST_DRAWN_NODES, MOST_DRAWN_VALUES // fields)
    while math.prod(-(-sizes[dim] // step) for dim, step in steps.items()) > most:
        steps[max(steps, key=lambda dim: sizes[dim] / steps[dim])] += 1
    return {dim: slice(None, None, step) for dim, step in steps.items()}


def preview_variable(volume: Volume, dims: tuple[str, ...], ranges: np.ndarray) -> tuple[Any, ...]:
    """The fields at the drawn nodes, in 256 steps of their ranges."""
    chosen = tuple(drawn_nodes(dict(zip(dims, volume.shape, strict=True)), len(ranges)).values())
    steps = [
        np.nan_to_num((np.asarray(field[chosen]) - low) * (256 / (high - low or np.inf)))
        .clip(0, 255)
        .astype(np.uint8)
        for field, (low, high) in zip(volume.fields, ranges.tolist(), strict=True)
    ]
    names = ("field", *(f"preview_{dim}" for dim in dims))
    return names, np.array(steps), _about("the fields as the page draws them, in 256ths of field_range")


def histogram_variables(prefix: str, histogram: Histogram) -> dict[str, Any]:
    settings = {"bins": histogram.bins, "depth": histogram.depth}
    return {
        f"{prefix}_indices": ((f"{prefix}_bin", "field"), histogram.indices, _about("bin number") | settings),
        f"{prefix}_counts": (f"{prefix}_bin", histogram.counts, _about("weighted samples in the bin")),
    }


def read_result(result: xr.Dataset) -> VolumeTree:
    """The tree in an opened result.nc, to look into or to prune anew.

    >>> from anabranch.volume.examples import four_clusters
    >>> from anabranch_dashboard import notebook
    >>> report = notebook.run("volume", four_clusters(20))
    >>> len(read_result(report.result).modes)  # or xr.open_dataset("results/result.nc")
    4
    """
    attrs = result["cluster"].attrs if "cluster" in result else {}
    if attrs.get("volume_format") not in (1, FORMAT) or "node_bin" not in result:
        raise InputError(
            f"This is not a volume analysis's result.nc of format {FORMAT} or earlier. "
            "Run the analysis again."
        )
    raw = _read_merges(result, "raw")
    placement = Placement(
        raw=raw,
        subbins=raw.histogram if attrs["volume_format"] == 1 else read_histogram(result, "sub"),
        node_rows=result["node_bin"].values,
        targets=result["raw_target"].values,
        fine=cache(partial(read_histogram, result, "fine")),
        like=result["node_bin"],
    )
    merges = _read_merges(result, "upsampled")
    return VolumeTree(merges, placement, float(attrs["persistence"]), float(attrs["min_share"]))


def read_histogram(result: xr.Dataset, prefix: str) -> Histogram:
    indices = result[f"{prefix}_indices"]
    return Histogram(
        names=tuple(map(str, result["field_name"].values)),
        ranges=result["field_range"].values,
        bins=int(indices.attrs["bins"]),
        depth=int(indices.attrs["depth"]),
        indices=indices.values,
        counts=result[f"{prefix}_counts"].values,
    )


def _merge_variables(prefix: str, merges: MergeTree) -> dict[str, Any]:
    return {
        **histogram_variables(prefix, merges.histogram),
        f"{prefix}_node_of_bin": (f"{prefix}_bin", merges.node_of_bin, _about("node of the merge tree")),
        **{
            f"{prefix}_{column}": (f"{prefix}_node", getattr(merges, column), _about(meaning))
            for column, meaning in _NODE_COLUMNS.items()
        },
    }


def _read_merges(result: xr.Dataset, prefix: str) -> MergeTree:
    columns = {column: result[f"{prefix}_{column}"].values for column in (*_NODE_COLUMNS, "node_of_bin")}
    return MergeTree(read_histogram(result, prefix), **columns)


def _about(meaning: str) -> dict[str, Any]:
    return {"long_name": meaning, "units": "1"}
