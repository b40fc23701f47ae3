"""The RK4 kernel: one seed in each vector lane, each with its own step length.

A position is (x, y) or (x, y, z). On a sphere it is a point in space, (X, Y, Z) or (X, Y, Z, level), so that
neither the seam nor the poles are special. A path that has ended is at NaN.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from anabranch.ensemble.vectors import compiled, floor, full, inlined, load, load_fours, store
from anabranch.fields.grid import is_even
from anabranch.simd import WIDTH, aligned, larger, magnitude, smaller, square_root, where

Lanes = Any  # exists only in compiled code

TILE = 4  # vectors that take each RK4 stage in turn, so that one's loads overlap another's arithmetic
MARGIN = 1.1  # steps aim below Courant number 1, so that few are taken again
MOST_STEPS = 100_000  # in one leg; a speed that needs more is an undeclared fill value, and ends the path
NARROWEST = 0.17  # poleward of 80 degrees, a cell counts as wide as it is there

# Columns of the table of axes. An even axis has no nodes.
FIRST, PER_UNIT, CELLS, TOLERANCE, HAS_NODES = range(5)
# A seed's vectors: its position, then the cells that it crosses in a leg at its last speed.
RATE, SEED_SIZE = 4, 5
# A vector's scratch space: where the next stage samples, the weighted sum of stages, and the step's state.
PROBE, TOTAL, REMAINING, STEP, FASTEST, SCRATCH_SIZE = 0, 4, 8, 9, 10, 11

# The arctangent's series on [0, 1], from Abramowitz and Stegun 4.4.49, highest power first.
ARCTANGENT = (
    0.0028662257,
    -0.0161657367,
    0.0429096138,
    -0.07528964,
    0.1065626393,
    -0.1420889944,
    0.1999355085,
    -0.3333314528,
)


def advance(
    values: np.ndarray,
    axes: list[np.ndarray],
    radius: float,
    legs: np.ndarray,
    seeds: np.ndarray,
    paths: np.ndarray,
    member: int,
) -> None:
    """Fills one member of `paths` (seeds, members, points, leading components).

    `values` is contiguous float32 (frames, z, y, x, components). `axes` ascend and come as x, y and maybe
    z; on a sphere, where `radius` is not 0, x and y are radians and x lies within [-pi, pi]. Each row of
    `legs` is a stretch of time between two frames: the first frame, the second's weight at the start and at
    the end, the duration, and the point to write at the end, or -1.
    """
    table = np.zeros((len(axes), 5), np.float32)
    nodes = np.full((len(axes), 2 * max(map(len, axes)) + 4), np.inf, np.float32)
    for k, axis in enumerate(axes):
        steps, cells = np.diff(axis), len(axis) - 1
        rounding = 1e-6 * (1 if radius and k < 2 else np.abs(axis).max())
        tolerance = 1e-3 + rounding / min(steps[0], steps[-1])
        table[k] = axis[0], cells / (axis[-1] - axis[0]), cells, tolerance, not is_even(axis)
        nodes[k, : len(axis)] = axis
    groups = -(-len(seeds) // WIDTH)
    padded = np.full((groups * WIDTH, seeds.shape[1]), np.nan, np.float32)
    padded[: len(seeds)] = seeds
    state = aligned((groups, SEED_SIZE, WIDTH))
    state[:, : seeds.shape[1]] = padded.reshape(groups, WIDTH, -1).transpose(0, 2, 1)
    scratch, busy = aligned((TILE * SCRATCH_SIZE, WIDTH)), np.empty(TILE, np.int64)
    kernel = _kernel(radius > 0, len(axes) == 3)
    kernel(
        values, table, nodes, np.float32(radius), legs, state.reshape(-1, WIDTH), scratch, busy, paths, member
    )


@cache
def _kernel(spherical: bool, vertical: bool) -> Callable[..., None]:
    @compiled
    def kernel(values, table, nodes, radius, legs, state, scratch, busy, paths, member):  # type: ignore[no-untyped-def]
        _advance(spherical, vertical, values, table, nodes, radius, legs, state, scratch, busy, paths, member)

    return kernel


@inlined
def _advance(spherical, vertical, values, table, nodes, radius, legs, state, scratch, busy, paths, member):  # type: ignore[no-untyped-def]
    size = 2 + spherical + vertical
    groups = len(state) // SEED_SIZE
    for leg in range(len(legs)):
        frame, late, duration, point = int(legs[leg, 0]), legs[leg, 2], legs[leg, 3], int(legs[leg, 4])
        change = late - legs[leg, 1]
        for first in range(0, groups, TILE):
            count = min(TILE, groups - first)
            for slot in range(count):
                busy[slot] = slot
                store(scratch, slot * SCRATCH_SIZE + REMAINING, full(1))
            while True:
                active, count = count, 0
                for k in range(active):
                    slot = busy[k]
                    if _begin(
                        size, duration, state, (first + slot) * SEED_SIZE, scratch, slot * SCRATCH_SIZE
                    ):
                        busy[count] = slot
                        count += 1
                if count == 0:
                    break
                for stage in range(4):
                    now = 0.5 * ((stage + 1) // 2)
                    ahead, weight = 0.5 if stage < 2 else 1.0, 2.0 if now == 0.5 else 1.0
                    for k in range(count):
                        seed, at = (first + busy[k]) * SEED_SIZE, busy[k] * SCRATCH_SIZE
                        step = load(scratch, at + STEP)
                        blend = late - (load(scratch, at + REMAINING) - step * now) * change
                        velocity, rate = _velocity(
                            spherical, vertical, values, table, nodes, radius, frame, blend, scratch, at
                        )
                        store(scratch, at + FASTEST, larger(load(scratch, at + FASTEST), rate))
                        for axis in range(size):
                            move = velocity[axis] * (step * duration)
                            store(scratch, at + PROBE + axis, load(state, seed + axis) + move * ahead)
                            store(
                                scratch, at + TOTAL + axis, load(scratch, at + TOTAL + axis) + move * weight
                            )
                for k in range(count):
                    seed, at = (first + busy[k]) * SEED_SIZE, busy[k] * SCRATCH_SIZE
                    _finish(size, radius if spherical else 0, duration, state, seed, scratch, at)
            if point >= 0:
                for seed in range(first * WIDTH, min((first + TILE) * WIDTH, len(paths))):
                    for axis in range(paths.shape[3]):
                        paths[seed, member, point, axis] = state[
                            seed // WIDTH * SEED_SIZE + axis, seed % WIDTH
                        ]


@inlined
def _begin(size: int, duration: float, state: np.ndarray, seed: int, scratch: np.ndarray, at: int) -> bool:
    """Chooses each lane's next step, as a share of the leg. False when no lane has one to take."""
    remaining = where(magnitude(load(state, seed)) >= 0, load(scratch, at + REMAINING), 0)
    parts = floor(remaining * load(state, seed + RATE) * (duration * MARGIN)) + 1
    store(scratch, at + STEP, remaining / parts)
    store(scratch, at + FASTEST, full(0))
    for axis in range(size):
        store(scratch, at + PROBE + axis, load(state, seed + axis))
        store(scratch, at + TOTAL + axis, full(0))
    return (remaining > 0) != 0


@inlined
def _finish(
    size: int, radius: float, duration: float, state: np.ndarray, seed: int, scratch: np.ndarray, at: int
) -> None:
    """Takes the step in the lanes where no stage crossed more than one cell. The others try a shorter one."""
    step, rate = load(scratch, at + STEP), load(scratch, at + FASTEST)
    cells = rate * duration
    taken = (step > 0) & (step * cells <= 1)
    for axis in range(size):
        store(
            scratch, at + PROBE + axis, load(state, seed + axis) + load(scratch, at + TOTAL + axis) * (1 / 6)
        )
    if radius:
        x, y, z = load(scratch, at + PROBE), load(scratch, at + PROBE + 1), load(scratch, at + PROBE + 2)
        scale = radius / square_root(x * x + y * y + z * z)
        for axis in range(3):
            store(scratch, at + PROBE + axis, load(scratch, at + PROBE + axis) * scale)
    for axis in range(size):
        position = where(taken, load(scratch, at + PROBE + axis), load(state, seed + axis))
        store(state, seed + axis, where((step > 0) & (cells > MOST_STEPS), np.nan, position))
    store(scratch, at + REMAINING, load(scratch, at + REMAINING) - where(taken, step, 0))
    store(state, seed + RATE, where(step > 0, rate, load(state, seed + RATE)))


@inlined
def _angle(y: Lanes, x: Lanes) -> Lanes:
    """atan2."""
    ratio = smaller(magnitude(x), magnitude(y)) / larger(magnitude(x), magnitude(y))
    series = full(0)
    for coefficient in ARCTANGENT:
        series = (series + coefficient) * (ratio * ratio)
    angle = ratio + ratio * series
    angle = where(magnitude(y) > magnitude(x), math.pi / 2 - angle, angle)
    angle = where(x < 0, math.pi - angle, angle)
    return where(y < 0, 0 - angle, angle)


@inlined
def _locate(table: np.ndarray, nodes: np.ndarray, axis: int, position: Lanes) -> tuple:
    """The cell (always a real one), how far across it (NaN outside the grid), and cells per unit there."""
    cells, tolerance = table[axis, CELLS], table[axis, TOLERANCE]
    per_unit = full(table[axis, PER_UNIT])
    index = (position - table[axis, FIRST]) * per_unit
    cell = smaller(larger(full(0), floor(index)), cells - np.float32(1))
    across = index - cell
    if table[axis, HAS_NODES]:
        start, jump, cell = axis * nodes.shape[1], 1, full(0)
        while jump * 2 < cells:
            jump *= 2
        while jump:
            cell = where(
                load_fours(nodes, (start + jump,), (cell,), (1,))[0][0] <= position, cell + jump, cell
            )
            jump //= 2
        cell = smaller(cell, cells - np.float32(1))
        below, above, _, _ = load_fours(nodes, (start,), (cell,), (1,))[0]
        per_unit = 1 / (above - below)
        across = (position - below) * per_unit
    inside = magnitude(across - 0.5) <= tolerance + np.float32(0.5)
    return cell, where(inside, smaller(larger(across, 0), 1), np.nan), per_unit


@inlined
def _mix(a: tuple, b: tuple, share: Lanes) -> tuple:
    return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share, a[2] + (b[2] - a[2]) * share


@inlined
def _in_plane(
    vertical: bool, values: np.ndarray, start: int, cells: tuple, across_x: Lanes, across_y: Lanes
) -> tuple:
    """(u, v, w) in the level and frame that begin at `start`, or `cells[2]` levels above it."""
    row = values.shape[3] * values.shape[4]
    if vertical:
        # Two nodes are six items: the first four, and the last four.
        starts = start, start + 2, start + row, start + row + 2
        a, b, c, d = load_fours(values, starts, cells, (3, row, values.shape[2] * row))
        return _mix(_mix(a[:3], b[1:], across_x), _mix(c[:3], d[1:], across_x), across_y)
    a, c = load_fours(values, (start, start + row), cells[:2], (2, row))
    south, north = _mix(a[:3], (a[2], a[3], a[2]), across_x), _mix(c[:3], (c[2], c[3], c[2]), across_x)
    return _mix(south, north, across_y)


@inlined
def _velocity(spherical, vertical, values, table, nodes, radius, frame, blend, scratch, at):  # type: ignore[no-untyped-def]
    """The rate of change of the position in the probe, and the cells that it crosses in unit time."""
    x, y = load(scratch, at + PROBE), load(scratch, at + PROBE + 1)
    cos_east = sin_east = cos_north = sin_north = full(0)
    if spherical:
        z, ring = load(scratch, at + PROBE + 2), square_root(x * x + y * y)
        cos_east, sin_east, cos_north, sin_north = x / ring, y / ring, ring / radius, z / radius
        x, y = _angle(y, x), _angle(z, ring)
    level = values.shape[2] * values.shape[3] * values.shape[4]
    column, across_x, per_x = _locate(table, nodes, 0, x)
    line, across_y, per_y = _locate(table, nodes, 1, y)
    layer = across_z = per_z = full(0)
    if vertical:
        layer, across_z, per_z = _locate(table, nodes, 2, load(scratch, at + PROBE + 2 + spherical))

    result = earlier = lower = plane = (blend, blend, blend)
    for later in range(2):
        earlier = result
        for upper in range(1 + vertical):
            lower = plane
            start = (min(frame + later, len(values) - 1) * values.shape[1] + upper) * level
            plane = _in_plane(vertical, values, start, (column, line, layer), across_x, across_y)
        result = _mix(lower, plane, across_z) if vertical else plane
    u, v, w = _mix(earlier, result, blend)

    # A gap in one component is a gap in all.
    whole_vector = magnitude(u + v + w if vertical else u + v) < np.inf
    u, v, w = where(whole_vector, u, np.nan), where(whole_vector, v, np.nan), where(whole_vector, w, np.nan)
    if spherical:
        per_x, per_y = per_x / (larger(cos_north, NARROWEST) * radius), per_y / radius
    rate = larger(magnitude(u) * per_x, magnitude(v) * per_y)
    if vertical:
        rate = larger(rate, magnitude(w) * per_z)
    if spherical:
        inward = v * sin_north
        return (
            0 - u * sin_east - inward * cos_east,
            u * cos_east - inward * sin_east,
            v * cos_north,
            w,
        ), rate
    return (u, v, w, w), rate
