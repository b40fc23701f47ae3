"""The merge tree of a sparse histogram: bins join their neighbours in order of falling count.

A bin has up to 3^d - 1 neighbours, far too many to look up one by one. So the bins are laid out in k-d tree
order and cut into *runs* of 64, and two layers of bit sets, indexed by field and bin number, say which runs
and then which of their bins can lie within one step along that field. A search is one AND for each field.
"""

from typing import Any

import numpy as np
from scipy.spatial import KDTree

from anabranch import simd
from anabranch.volume.bins import Histogram
from anabranch.volume.kernels import inlined, kernel
from anabranch.volume.tree import MergeTree

# Within a run, bin numbers are taken modulo this. That lets through a few strangers, which `_touch` turns
# away.
FOLD = 16
ONE = np.uint64(1)
_lowest_bit: Any = simd.first


def merge_tree(histogram: Histogram) -> MergeTree:
    """Finds every peak of the histogram, and the counts at which they join."""
    indices, counts = histogram.indices, histogram.counts
    size, fields = indices.shape
    spatial = KDTree(indices, leafsize=32, balanced_tree=False, compact_nodes=False).indices
    indices, counts = np.ascontiguousarray(indices[spatial], np.int16), counts[spatial]
    runs = -(-size // 64)
    near_runs = np.zeros((fields, int(indices.max()) + 3, -(-runs // 64)), np.uint64)
    near_bins = np.zeros((runs, fields, FOLD), np.uint64)
    _index(indices, near_runs, near_bins)

    parents, levels = np.full(2 * size, -1), np.zeros(2 * size, counts.dtype)
    nodes = np.empty(size, np.int64)
    total = _merge(
        indices,
        counts,
        np.argsort(-counts, kind="stable"),
        (near_runs, near_bins, np.empty(near_runs.shape[2], np.uint64)),
        (np.zeros(runs, np.uint64), np.zeros(runs, np.uint64), np.full(runs, -1)),
        (np.arange(size), np.full(size, -1)),
        (parents, levels, nodes),
    )
    node_of_bin = np.empty_like(nodes)
    node_of_bin[spatial] = nodes
    parents = np.append(np.where(parents[:total] < 0, total, parents[:total]), total)
    levels = np.append(levels[:total], 0.0)
    peaks, masses = levels.copy(), np.bincount(node_of_bin, histogram.counts, total + 1)
    _gather_up(parents, peaks, masses)
    return MergeTree(histogram, parents, levels, peaks, masses, node_of_bin)


@kernel
def _index(indices: np.ndarray, near_runs: np.ndarray, near_bins: np.ndarray) -> None:
    for item in range(len(indices)):
        run = item >> 6
        for field in range(indices.shape[1]):
            for value in range(indices[item, field], indices[item, field] + 3):
                near_runs[field, value, run >> 6] |= ONE << np.uint64(run & 63)
                near_bins[run, field, value % FOLD] |= ONE << np.uint64(item & 63)


@inlined
def _find(leaders: np.ndarray, item: int) -> int:
    while leaders[item] != item:
        leaders[item] = leaders[leaders[item]]
        item = leaders[item]
    return item


@inlined
def _touch(first: np.ndarray, second: np.ndarray) -> bool:
    furthest = 0
    for field in range(len(first)):
        furthest = max(furthest, abs(first[field] - second[field]))
    return furthest <= 1


@kernel
def _merge(
    indices: np.ndarray, counts: np.ndarray, order: np.ndarray, search: Any, runs: Any, sets: Any, tree: Any
) -> int:
    """Fills `tree` and returns its number of nodes.

    For each run, `seen` marks the bins met so far, and `joined` those known to be in one set with its
    `anchor`.
    Most runs end up in one set, and then cost a search a single look. `tops` is each set's newest node.
    """
    near_runs, near_bins, candidates = search
    seen, joined, anchors = runs
    leaders, tops = sets
    parents, levels, nodes = tree
    total = plateau = 0
    for rank in range(len(order)):
        item = mine = order[rank]
        here = indices[item]
        for word in range(len(candidates)):
            candidates[word] = ~np.uint64(0)
        for field in range(len(here)):
            near = near_runs[field, here[field] + 1]
            for word in range(len(candidates)):
                candidates[word] &= near[word]
        for word in range(len(candidates)):
            waiting = candidates[word]
            while waiting:
                run = word * 64 + _lowest_bit(waiting)
                waiting &= waiting - ONE
                others = seen[run]
                if not others:
                    continue
                anchor = _find(leaders, anchors[run])
                if anchor == mine:
                    others &= ~joined[run]
                    if not others:
                        continue
                for field in range(len(here)):
                    others &= near_bins[run, field, (here[field] + 1) & (FOLD - 1)]
                while others:
                    bit = others & ~(others - ONE)
                    other = run * 64 + _lowest_bit(others)
                    others ^= bit
                    theirs = _find(leaders, other)
                    if theirs != mine and _touch(here, indices[other]):
                        if tops[mine] >= 0 and tops[theirs] >= 0:
                            parents[tops[mine]] = parents[tops[theirs]] = total
                            levels[total], tops[theirs] = counts[item], total
                            total += 1
                        tops[theirs] = max(tops[theirs], tops[mine])
                        leaders[mine] = theirs
                        mine = theirs
                        anchor = _find(leaders, anchor)
                    if theirs == anchor:
                        joined[run] |= bit
                        if anchor == mine:
                            others &= ~joined[run]
        run, bit = item >> 6, ONE << np.uint64(item & 63)
        if not seen[run]:
            anchors[run] = item
        seen[run] |= bit
        if _find(leaders, anchors[run]) == mine:
            joined[run] |= bit
        if rank + 1 == len(order) or counts[order[rank + 1]] != counts[item]:
            # Only now is it known which of the equal bins are peaks, and which lie under a split.
            for member in order[plateau : rank + 1]:
                leader = _find(leaders, member)
                if tops[leader] < 0:
                    levels[total], tops[leader] = counts[item], total
                    total += 1
                nodes[member] = tops[leader]
            plateau = rank + 1
    return total


@kernel
def _gather_up(parents: np.ndarray, peaks: np.ndarray, masses: np.ndarray) -> None:
    """Extends each node's peak and mass to its descendants', in place. The last node is the root."""
    for node in range(len(parents) - 1):
        peaks[parents[node]] = max(peaks[parents[node]], peaks[node])
        masses[parents[node]] += masses[node]
