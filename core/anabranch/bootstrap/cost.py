"""What a run will take, from the grid's shape alone. The constants were measured on one x86-64 core."""

import os

import xarray as xr

from anabranch.analysis import Estimate
from anabranch.bootstrap.inputs import Case
from anabranch.bootstrap.settings import MOST_PLACED, NODES_IN_WORK, SAMPLED_NODES, BootstrapSettings
from anabranch.fields import Fields

_MAPS = 18.25  # float32 variables over time, y and x, and one of bytes


def estimate(
    field: xr.Dataset | Fields, settings: BootstrapSettings, reference: xr.Dataset | Fields | None = None
) -> Estimate:
    """Includes writing the result. Raises `InputError` for an input that the method cannot serve."""
    case = Case.of(field, settings, reference)
    (ny, nx), steps, count = case.surface.shape, case.steps, settings.count
    nodes, members = ny * nx, case.reference.members if case.reference else 0
    solved = len(case.surface.even_axes[0]) * len(case.surface.even_axes[1])
    margin = 6 * settings.smoothing + settings.block_for((ny, nx))
    canvas = (ny + margin) * (nx + margin)
    passes = 2 if settings.realizations else 1
    set_up = 4e-3 + 2e-7 * solved + 3e-7 * canvas
    drawing = canvas * (1e-9 * settings.rate + 0.6e-9 * max(2, settings.smoothing))
    if settings.drawn_form == "noise":
        drawing = 4e-8 * canvas
    each = passes * (drawing + 1e-8 * nodes)
    seconds = 0.5 + steps * (passes * set_up + count * each + members * (2e-3 + 1e-7 * nodes))
    if settings.joint:
        seconds += steps * members * (set_up + settings.joint * drawing)
    held = 4 * nodes * steps * (_MAPS + (7 if members else 0))
    placed = (
        8 * min(nodes * steps, SAMPLED_NODES) * (min(count, MOST_PLACED) + members * (1 + 3 * settings.joint))
    )
    threads = min(os.cpu_count() or 1, max(2, NODES_IN_WORK // nodes))
    placed += 40 * (members * settings.joint) ** 2
    working = 80 * solved + 220 * canvas + 60 * threads * max(nodes, 250_000)
    disk = 4 * nodes * steps * (_MAPS + (2 * count if settings.realizations else 0)) + 20 * count
    lower = "Lower count, turn realizations off, or choose a region" + (
        " or fewer times." if steps > 1 else "."
    )
    return Estimate(seconds, 1e8 + held + placed + working + 40 * count, disk, lower)
