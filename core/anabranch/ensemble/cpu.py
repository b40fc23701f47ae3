"""Distances of pairs of paths on the CPU: one pair in each vector lane."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anabranch.ensemble import table
from anabranch.ensemble.vectors import (
    SQUARE,
    compiled,
    deal,
    full,
    inlined,
    load,
    scaled_root,
    store,
)
from anabranch.simd import WIDTH, aligned, larger, magnitude, smaller, square_root, where

BATCH_PAIRS = 4096  # enough to sort into like lanes, and few enough for their paths to stay in cache

_some = inlined(lambda mask: mask != 0)
_solve = table.solver(
    table.BackEnd(
        inlined, full, load, store, where, _some, smaller, larger, magnitude, square_root, scaled_root
    )
)
_normalised = inlined(table.normalised)


def align(paths: np.ndarray, pairs: np.ndarray, measure: int, delta: float, banded: bool) -> np.ndarray:
    """The distance of `paths[a, :n]` and `paths[b, :m]` for each row (a, b, n, m) of `pairs`.

    `paths` is contiguous float32 (paths, points, 2 or 3). `pairs` is int32, with n and m at least 1.
    """
    _, points, dimensions = paths.shape
    distances = np.empty(len(pairs), np.float32)
    packed = aligned((2, (points + table.STRIP + 1) * dimensions, WIDTH))
    work = packed, aligned((points + 1, WIDTH)), aligned((2, WIDTH)), np.empty(WIDTH, np.int64)
    _kernel(measure, dimensions)(paths, pairs, np.float32(delta), banded, work, distances)
    return distances


@cache
def _kernel(measure: int, dimensions: int) -> Callable[..., None]:
    @compiled
    def kernel(paths: Any, pairs: Any, delta: Any, banded: bool, work: Any, distances: Any) -> None:
        packed, row, sizes, starts = work
        for first in range(0, len(pairs), WIDTH):
            batch = pairs[first : first + WIDTH]
            rows = _pack(paths, batch, 0, packed[0], sizes, starts)
            columns = _pack(paths, batch, 1, packed[1], sizes, starts)
            n, m = load(sizes, 0), load(sizes, 1)
            _solve(measure, dimensions, delta, banded, packed[0], packed[1], n, m, rows, columns, row)
            for lane in range(len(batch)):
                cost = row[int(sizes[1, lane]), lane]
                distances[first + lane] = _normalised(measure, cost, sizes[0, lane], sizes[1, lane])

    return kernel


@inlined
def _pack(paths: Any, batch: Any, side: int, packed: Any, sizes: Any, starts: Any) -> int:
    """Puts one path in each lane of `packed`, from point 1 on, and returns the longest length."""
    _, points, dimensions = paths.shape
    size, longest = points * dimensions, 0
    for lane in range(WIDTH):
        pair = min(lane, len(batch) - 1)
        path, length = batch[pair, side], batch[pair, 2 + side]
        starts[lane], sizes[side, lane] = path * size, length
        longest = max(longest, length)
        if size < SQUARE:
            for i in range(points):
                for axis in range(dimensions):
                    packed[(i + 1) * dimensions + axis, lane] = paths[path, i, axis]
    if size >= SQUARE:
        for block in range(0, longest * dimensions, SQUARE):
            offset = min(block, size - SQUARE)
            deal(paths, starts, offset, packed, dimensions + offset)
    return longest
