"""The compiled inner loops of a realization.

The grid is worked through in tiles that fit the cache. A tile lives on a flat float32 canvas, with phi and
psi side by side at each node, since both are resampled and smoothed alike. Indices are unsigned where the
check for negative ones would slow a loop.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import int64, njit, uint32, uint64

from anabranch import simd
from anabranch.compiling import CAN_CACHE
from anabranch.simd import WIDTH

TAPS_A_PASS = 6
_TILE = 192
_BAND = 8  # rows that go from the resampled canvas to the result together, in the fastest cache
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

_OPTIONS: dict[str, Any] = {
    "cache": CAN_CACHE,
    "nogil": True,
    "fastmath": {"contract"},
    "error_model": "numpy",
}
_kernel = njit(**_OPTIONS)
# Helpers allocate nothing and are never called from Python, which spares reference counts and compile time.
_INNER: dict[str, Any] = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
_helper = njit(**_OPTIONS, **_INNER)


_Tile = tuple[int, int, int, int]  # top, left, rows, columns


class Plan(NamedTuple):
    """What all realizations of one field share. The halo is the Gaussian's reach, plus one node."""

    seed: np.uint64
    side: int  # of a block
    density: float  # blocks a node
    period: int  # the columns after which the grid repeats, or 0
    potentials: np.ndarray  # flat uint64, a float32 (phi, psi) each, with a margin of halo + side // 2
    span: int  # the length of their rows
    centre: np.ndarray  # float32 pairs to subtract, with a margin of the halo, and WIDTH spare columns
    sectors: np.ndarray  # uint16 (side * side), where each node's sector starts in `offsets`
    offsets: np.ndarray  # uint32, each sector's nodes as flat distances in `potentials` from a block's corner
    taps: np.ndarray  # float32 (halo), the Gaussian from its middle outwards
    by_column: np.ndarray  # float32 (nx), the weight of a central difference in x
    by_row: np.ndarray  # float32 (ny, 3), its further weight, and those of the next and last row in y


@_helper
def _random(key: np.uint64, position: int) -> np.uint64:
    """SplitMix64 at any position of its sequence. A realization thus depends on its seed and number alone."""
    z = key + uint64(position + 1) * _GOLDEN
    z = (z ^ (z >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> uint64(27))) * uint64(0x94D049BB133111EB)
    return z ^ (z >> uint64(31))


@_kernel
def _place_blocks(seed: np.uint64, member: int, rows: int, columns: int, density: float) -> np.ndarray:
    """int64 (blocks, 3): each block's last row, last column and key, in the order in which they are laid."""
    zero, one = int64(0), int64(1)  # as literals, each would compile `_random` again
    key = _random(_random(seed, zero), member)
    # A Poisson count: the arrivals, at exponential intervals, before the mean count is used up.
    left, count = density * rows * columns, zero - 1
    while left > 0 or count < 0:
        count += 1
        left += np.log((np.float64(_random(_random(key, count), zero) >> uint64(11)) + 0.5) / 2.0**53)
    blocks = np.empty((count, 3), np.int64)
    for k in range(count):
        blocks[k, 2] = own = _random(key, k)
        place = _random(own, one) % uint64(rows * columns)
        blocks[k, 0], blocks[k, 1] = place // uint64(columns), place % uint64(columns)
    return blocks


@_helper
def _resample(
    plan: Plan,
    blocks: np.ndarray,
    tile: _Tile,
    stride: int,
    words: np.ndarray,
    picks: np.ndarray,
    pairs: np.ndarray,
) -> None:
    """Fills the canvas, seen as uint64 `pairs`, with the resampled potentials of a tile and its halo.

    `words` is room for a block's random numbers, and `picks` is the same memory seen as uint16.
    """
    top, left, rows, columns = tile
    side, sectors, offsets, potentials = plan.side, plan.sectors, plan.offsets, plan.potentials
    height, width = rows + 2 * len(plan.taps), columns + 2 * len(plan.taps)
    span, size = plan.span, uint32(side * side // 8)
    origin = (top + side // 2) * span + left + side // 2
    for j in range(height):
        for i in range(uint64(width)):
            pairs[uint64(j * stride) + i] = potentials[uint64(origin + j * span) + i]
    for b in range(len(blocks)):
        y, x = blocks[b, 0] - side + 1 - top, blocks[b, 1] - side + 1 - left
        while x < width:
            if x > -side:
                key = uint64(blocks[b, 2])
                for k in range(len(words)):
                    words[k] = _random(key, k + 2)
                for k in range(len(sectors)):
                    picks[k] = sectors[k] + (uint32(uint32(picks[k]) * size) >> uint32(16))
                corner, first, last = uint64(origin + y * span + x), max(0, -x), min(side, width - x)
                for j in range(max(0, -y), min(side, height - y)):
                    node, row = uint64(j * side), uint64((y + j) * stride + x)
                    for i in range(uint64(first), uint64(last)):
                        pairs[row + i] = potentials[corner + uint64(offsets[picks[node + i]])]
            x = x + plan.period if plan.period else width


@_helper
def _smooth(
    source: np.ndarray, start: int, step: int, taps: np.ndarray, count: int, target: np.ndarray, to: int
) -> None:
    """Smooths `count` items whose neighbours are `step` apart. The result is shifted back by the reach."""
    reach = len(taps) - 1
    start += reach * step
    for k in range(1, reach, TAPS_A_PASS):
        middle, six = taps[0], (taps[k], taps[k + 1], taps[k + 2], taps[k + 3], taps[k + 4], taps[k + 5])
        for i in range(0, count, WIDTH):
            low, high = start + i - k * step, start + i + k * step
            total = simd.load(source, start + i) * middle if k == 1 else simd.load(target, to + i)
            for n, tap in enumerate(six):
                pair = simd.load(source, low - n * step) + simd.load(source, high + n * step)
                total = simd.multiply_add(pair, tap, total)
            simd.store(target, to + i, total)


@_helper
def _smooth_band(
    plan: Plan, tile: _Tile, start: int, stop: int, stride: int, canvas: np.ndarray, half: np.ndarray
) -> None:
    """Turns the canvas's rows from `start` to `stop` into the smoothed perturbation. Bands go in order."""
    top, left, _, columns = tile
    ahead = 2 * len(plan.taps) - 2
    for j in range(start + ahead if start else 0, stop + ahead):
        for i in range(0, 2 * (columns + ahead + 2), WIDTH):
            change = simd.load(canvas, j * stride + i) - simd.load(plan.centre, (top + j, 2 * left + i))
            simd.store(canvas, j * stride + i, change)
    _smooth(canvas, start * stride, stride, plan.taps, (stop - start) * stride, half, int64(0))
    _smooth(half, int64(0), int64(2), plan.taps, (stop - start) * stride, canvas, start * stride)


@_helper
def _add_flow(
    plan: Plan,
    tile: _Tile,
    start: int,
    stop: int,
    stride: int,
    smooth: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = base + grad(phi) + J grad(psi), on some of a tile's rows."""
    top, left, _, columns = tile
    by_row, by_column = plan.by_row, plan.by_column
    psi, beside, below = uint64(1), uint64(2), uint64(stride)
    u, v = uint64(0), uint64(1)
    for j in range(start, stop):
        y, here = uint64(top + j), uint64((j + 1) * stride + 2)
        across, after, before = by_row[y, 0], by_row[y, 1], by_row[y, 2]
        for i in range(uint64(columns)):
            k, x = here + beside * i, uint64(left) + i
            weight = across * by_column[x]
            phi_x = smooth[k + beside] - smooth[k - beside]
            psi_x = smooth[k + psi + beside] - smooth[k + psi - beside]
            phi_y = after * smooth[k + below] - before * smooth[k - below]
            psi_y = after * smooth[k + psi + below] - before * smooth[k + psi - below]
            out[u, y, x] = base[u, y, x] + (psi_y + weight * phi_x)
            out[v, y, x] = base[v, y, x] + (phi_y - weight * psi_x)


@_kernel
def _draw(
    plan: Plan,
    first: int,
    tall: int,
    wide: int,
    stride: int,
    canvas: np.ndarray,
    pairs: np.ndarray,
    half: np.ndarray,
    words: np.ndarray,
    picks: np.ndarray,
    base: np.ndarray,
    out: np.ndarray,
) -> None:
    _, ny, nx = base.shape
    beyond = 2 * len(plan.taps) + plan.side - 1
    for member in range(len(out)):
        blocks = _place_blocks(
            plan.seed, first + member, ny + beyond, plan.period or nx + beyond, plan.density
        )
        near = np.empty((len(blocks), 3), np.int64)
        for top in range(0, ny, tall):
            rows, count = min(tall, ny - top), 0
            for b in range(len(blocks)):
                if top <= blocks[b, 0] < top + rows + beyond:
                    near[count, 0], near[count, 1], near[count, 2] = blocks[b, 0], blocks[b, 1], blocks[b, 2]
                    count += 1
            for left in range(0, nx, wide):
                tile = top, left, rows, min(wide, nx - left)
                _resample(plan, near[:count], tile, stride // 2, words, picks, pairs)
                for start in range(0, rows + 2, _BAND):
                    stop = min(start + _BAND, rows + 2)
                    _smooth_band(plan, tile, start, stop, stride, canvas, half)
                    _add_flow(plan, tile, max(0, start - 2), stop - 2, stride, canvas, base, out[member])


def draw(plan: Plan, first: int, base: np.ndarray, out: np.ndarray) -> None:
    """Fills `out` (count, 2, ny, nx) with `base` plus the perturbations of the members from `first` on."""
    rim = 2 * len(plan.taps)
    tall, wide = (math.ceil(size / math.ceil(size / max(_TILE, 4 * rim))) for size in base.shape[1:])
    stride = math.ceil(2 * (wide + rim) / WIDTH) * WIDTH
    canvas, half = simd.aligned(((tall + rim) * stride,)), simd.aligned((_BAND * stride + 2 * rim,))
    words = np.empty(plan.side**2 // 4 + 1, np.uint64)
    _draw(
        plan,
        first,
        tall,
        wide,
        stride,
        canvas,
        canvas.view(np.uint64),
        half,
        words,
        words.view(np.uint16),
        base,
        out,
    )
