"""The whole analysis: from an ensemble of vector fields to maps of its uncertainty."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from anabranch.analysis import Progress, checked
from anabranch.ensemble import gpu, plan
from anabranch.ensemble.flow import HELD_BYTES, Flow, find_fields
from anabranch.ensemble.measures import counts_edits
from anabranch.ensemble.neighbourhood import REGIONS, neighbourhood, regions
from anabranch.ensemble.options import EnsembleOptions
from anabranch.ensemble.releases import release_positions, release_variables
from anabranch.ensemble.summary import caveats
from anabranch.errors import InputError
from anabranch.fields import Fields, Selection, like_input

BLOCK_BYTES = 2**28  # of paths at one time
TRACING_SHARE = 0.3  # of the time, for the progress bar


def analyze(
    dataset: xr.Dataset | Sequence[ArrayLike],
    selection: Selection | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> xr.Dataset:
    """Maps `lu`, `nu`, `cu`, `region`, `spread`, `survival`, `exits` and more over the seeds.

    `dataset` holds u, v and maybe w by member, time and grid node. Plain arrays `(u, v)` or `(u, v, w)` of
    shape (member, time, [z,] y, x) have steps of 1 along every axis. `options` are the fields of
    `EnsembleOptions`. The result's attributes record the values used, and `notes` what was assumed. It has
    the input's names for its dimensions.

    >>> from anabranch import ensemble
    >>> result = ensemble.analyze(ensemble.double_gyre(columns=41, members=5), duration=5)
    >>> result.lu.shape
    (21, 41)
    """
    fields = find_fields(given := _as_dataset(dataset), selection)
    result, notes = map_uncertainty(fields, checked(EnsembleOptions, options), progress or (lambda *_: None))
    return like_input(result.assign_attrs(notes=" ".join([*caveats(given), *notes])))


def pathlines(
    dataset: xr.Dataset | Sequence[ArrayLike],
    seeds: ArrayLike,
    selection: Selection | None = None,
    start: float | None = None,
    duration: float | None = None,
    points: int = 101,
) -> xr.DataArray:
    """Each member's path from each seed: (seed, member, time, axis), with NaN after a path ends.

    `seeds` has shape (seeds, 2 or 3). Both it and the paths are in the grid's coordinates: x, y and maybe z.
    A negative `duration` traces backward, by default from the last time step.

    >>> from anabranch import ensemble
    >>> paths = ensemble.pathlines(ensemble.double_gyre(41, members=5), [[0.3, 0.4]], duration=-5)
    >>> paths.time.values[[0, -1]]
    array([15., 10.])
    """
    options = checked(EnsembleOptions, {"start": start, "duration": duration, "points": points})
    flow = Flow(find_fields(_as_dataset(dataset), selection), options.start, options.duration)
    axes, given = list(flow.fields.grid.axes)[::-1], np.atleast_2d(np.asarray(seeds, float))
    if given.shape[1:] != (len(axes),) or not given.size:
        raise InputError(
            f"seeds has shape {given.shape}. It needs one row ({', '.join(axes)}) for each seed."
        )
    positions = flow.space.place(given)
    elapsed = np.linspace(0, plan.choose_duration(flow, positions, options.duration, []), options.points)
    paths = flow.space.coordinates(flow.trace(positions, elapsed, range(flow.fields.members)))
    coordinates = {
        "time": ("time", flow.clock(flow.start + elapsed), {"units": flow.time_units}),
        "axis": axes,
    }
    return xr.DataArray(paths, coordinates, ("seed", "member", "time", "axis"), "pathlines")


def seeds_per_block(flow: Flow, points: int) -> int:
    """Paths take the room of the members that are not held, so that those are read fewer times."""
    room = BLOCK_BYTES if flow.held else HELD_BYTES
    return max(32, room // (flow.fields.members * points * flow.space.compared * 4))


def map_uncertainty(
    fields: Fields, options: EnsembleOptions, progress: Progress
) -> tuple[xr.Dataset, list[str]]:
    """The result, and sentences on what was assumed."""
    plan.check_members(fields)
    if options.device == "cuda":
        gpu.require()
    flow, notes = Flow(fields, options.start, options.duration), list(fields.notes)
    seeds = plan.choose_seeds(fields, options)
    positions = flow.space.place(seeds.coordinates())
    listed = positions.reshape(-1, positions.shape[-1])
    progress(0, "Reading the members")
    released = release_positions(flow, options.releases) if options.releases else None
    duration = plan.choose_duration(flow, listed, options.duration, notes)
    members = plan.choose_members(flow, duration, notes)
    delta = options.delta or flow.space.default_delta
    elapsed = np.linspace(0, duration, options.points)
    found = _measure(flow, listed, elapsed, members, delta, options, progress)
    lu, survival, spread, counts, exits, exit_spread = found.reshape(6, *seeds.shape)

    best = float(np.fmax.reduce(survival[~np.isnan(lu)], initial=0))
    least = options.min_survival
    if released is not None and best < least:  # where the release goes is still worth answering
        least = best / 2
        notes.append(
            f"No seed's paths last {options.min_survival:.0%} of the duration, "
            f"so the maps need only {least:.0%}."
        )
    masked = ~(survival >= least) | np.isnan(lu)
    lu[masked] = spread[masked] = np.nan
    if np.isnan(lu).all():
        raise InputError(
            f"At no seed do two paths last {options.min_survival:.0%} of the duration, "
            f"{flow.when(duration)}: the best last {best:.0%}. "
            "Lower duration, or leave it to be chosen."
        )
    nu, cu = neighbourhood(lu, positions, seeds.wraps, options.correlation == "paper", options.rings)
    region, lu_split, nu_split = regions(lu, nu, options.lu_split, options.nu_split)

    length = flow.space.units or "1"
    unit = "1" if counts_edits(options.measure) else length
    maps = {
        "lu": (lu, unit, "local uncertainty"),
        "nu": (nu, unit, "neighbourhood uncertainty"),
        "cu": (cu, "1", "correlation of the uncertainty with the neighbourhood's"),
        "survival": (survival, "1", "mean share of the duration that the paths last"),
        "exits": (exits, "1", "share of the paths that leave the grid or meet missing data"),
        "exit_spread": (
            exit_spread,
            flow.time_units or "1",
            "standard deviation of the times for which the paths last",
        ),
        "spread": (spread, length, "root mean square distance of the members from their mean, at the end"),
    }
    dims = tuple(seeds.axes)
    variables: dict[str, Any] = {
        name: (dims, values.astype(np.float32), {"units": units, "long_name": words})
        for name, (values, units, words) in maps.items()
    }
    flags = {"flag_values": np.arange(-1, 4, dtype=np.int8), "flag_meanings": " ".join(("masked", *REGIONS))}
    variables["region"] = dims, region, {"long_name": "low or high LU and NU", **flags}
    variables["members"] = dims, counts.astype(np.int16), {"long_name": "members that have a path"}
    if released is not None:
        variables |= release_variables(flow, released, elapsed, members, seeds)
    result = fields.result(
        variables | seeds.axes,
        common_time=1,
        measure=options.measure,
        delta=delta,
        length_units=flow.space.units,
        start=flow.clock(flow.start),
        duration=flow.direction * duration,
        points=options.points,
        output_interval=duration / (options.points - 1),
        time_units=flow.time_units,
        members_used=np.array(members, np.int32),
        spherical=int(fields.grid.spherical),
        wraps=int(seeds.wraps),
        lu_split=lu_split,
        nu_split=nu_split,
    )
    return result, notes


def _measure(
    flow: Flow,
    seeds: np.ndarray,
    elapsed: np.ndarray,
    members: list[int],
    delta: float,
    options: EnsembleOptions,
    progress: Progress,
) -> np.ndarray:
    """Each seed's LU, survival, spread, count of paths, exits and their spread, a block at a time."""
    from anabranch.ensemble.distances import batches, mean_distance

    size = math.ceil(len(seeds) / math.ceil(len(seeds) / seeds_per_block(flow, len(elapsed))))
    room = np.empty((size, len(members), len(elapsed), flow.space.compared), np.float32)
    found = np.empty((6, len(seeds)))
    for first in range(0, len(seeds), size):
        block, out = seeds[first : first + size], found[:, first : first + size]
        paths, lengths = room[: len(block)], np.empty((len(block), len(members)), np.int32)
        for done, _ in enumerate(flow.trace_into(paths, block, elapsed, members), 1):
            progress(
                (first + len(block) * TRACING_SHARE * done / len(members)) / len(seeds),
                "Tracing and comparing paths",
            )
        for batch in batches(paths, delta, options.measure, options.device, common_time=True):
            out[0, batch.seeds], lengths[batch.seeds] = mean_distance(batch.distances), batch.lengths
            done_seeds = first + TRACING_SHARE * len(block) + (1 - TRACING_SHARE) * batch.seeds.stop
            progress(done_seeds / len(seeds), "Tracing and comparing paths")
        out[3] = np.count_nonzero(lengths, axis=1)
        lasting, present = (lengths - 1) / (len(elapsed) - 1), lengths > 0
        with np.errstate(invalid="ignore"):
            out[1] = lasting.sum(axis=1, where=present) / out[3]
            out[4] = (present & (lasting < 1)).sum(axis=1) / out[3]
            out[5] = elapsed[-1] * np.sqrt(
                ((lasting - out[1, :, None]) ** 2).sum(axis=1, where=present) / out[3]
            )
            out[2] = _spread(paths, lengths, out[3].astype(int))
    return found


def _spread(paths: np.ndarray, lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """At the last time that half of the paths, and at least two, reach."""
    seeds = np.arange(len(paths))
    last = np.sort(lengths, axis=1)[seeds, -np.maximum(2, (counts + 1) // 2)] - 1
    ends = paths[seeds, :, np.maximum(last, 0)].astype(float)
    present = ~np.isnan(ends[..., :1])
    centre = np.nansum(ends, axis=1, keepdims=True) / present.sum(axis=1, keepdims=True)
    return np.sqrt(np.nansum((ends - centre) ** 2, axis=(1, 2)) / present.sum(axis=(1, 2)))


def _as_dataset(given: xr.Dataset | Sequence[ArrayLike]) -> xr.Dataset:
    if isinstance(given, xr.Dataset | xr.DataArray):
        return given
    if not isinstance(given, tuple | list) or len(given) not in (2, 3):
        raise InputError("The ensemble must be an xarray Dataset, or a tuple of arrays (u, v) or (u, v, w).")
    if all(isinstance(part, xr.DataArray) for part in given):
        return xr.Dataset(dict(zip("uvw", given, strict=False)))
    dims = ("member", "time", *"zyx"[-len(given) :])
    shapes = [np.shape(part) for part in given]
    if len(set(shapes)) > 1 or len(shapes[0]) != len(dims):
        raise InputError(f"The components have shapes {shapes}. All need one shape: ({', '.join(dims)}).")
    return xr.Dataset({name: (dims, part) for name, part in zip("uvw", given, strict=False)})
