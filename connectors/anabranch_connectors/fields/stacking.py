"""One variable from the pieces that several files hold, matched by their coordinates."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch.fields import units
from anabranch.fields.axes import FILE, TWIN, converted, is_angle, locate, own_name, role_of
from anabranch.fields.gaps import marked, values_at
from anabranch.fields.lazy import Data, computed, reordered, take

STACKED_ROLES = ("member", "time", "z")
APART = "!"  # ends the name of an axis that no other file can share, whatever its coordinates

FilePart = tuple[Path, xr.DataArray]


def role(data: xr.Dataset | xr.DataArray, name: Hashable) -> str | None:
    return role_of(data.coords, name)[0]


def _order(own: xr.Variable, known: xr.Variable, wraps: bool = False) -> np.ndarray | None:
    """The positions of `known` in `own`, if the two hold the same values."""
    if own.size != known.size:
        return None
    at = np.arange(own.size) if own.identical(known) else locate(known, own, wraps)
    return at if at.min(initial=0) >= 0 and len(set(at)) == len(at) else None


def onto(data: Data, dims: Sequence[Hashable], axes: dict[Hashable, xr.DataArray]) -> Data:
    """Gives each of `dims` the name, order and coordinates of the same axis in `axes`, or adds it there."""
    for dim in dims:
        if dim in axes and dim in data.indexes and axes[dim].variable.identical(data.coords.variables[dim]):
            continue
        own, its_role = data[dim].reset_coords(drop=True), role(data, dim)
        wraps = its_role == "x" and is_angle(own.coords, dim)
        for name, known in axes.items():
            # Files may call one axis lat and latitude, but only coordinates can show that.
            placed = bool(own.indexes and known.indexes)
            renamed = placed and its_role not in (None, "z") and its_role == role(known, name)
            free = name not in (*data.dims, *data.coords) and APART not in (str(dim)[-1], str(name)[-1])
            if name == dim or (free and (renamed or own_name(name) == dim)):
                plain = np.arange(own.size) if own.size == known.size else None
                if (at := _order(own.variable, known.variable, wraps) if placed else plain) is not None:
                    data = reordered(data, dim, at)
                    break
        else:
            name = f"{dim}{TWIN}{len(axes)}" if dim in axes else dim
            known = axes[name] = own.rename({dim: name}).rename(name)
        data = data if name == dim else data.rename({dim: name})
        if known.indexes and not known.variable.identical(own.variable):
            data = data.assign_coords({name: known.variable})
    return data


def _labels(array: xr.DataArray, wanted: str) -> Hashable | None:
    """The coordinate that gives a piece's members, times or levels."""
    named = array.coords.variables
    names = [name for name in named if named[name].dims in ((), (name,)) and role(array, name) == wanted]
    return min(
        names,
        key=lambda name: (name not in array.dims, name != "valid_time", -role_of(array.coords, name)[1]),
        default=None,
    )


def _differing(paths: Sequence[Path], arrays: list[xr.DataArray]) -> dict[Hashable, list[Any]]:
    """The coordinates that tell the pieces apart, with each one's values. Unifies their names in place."""
    along: dict[Hashable, list[Any]] = {}
    for wanted in STACKED_ROLES:
        names = [_labels(array, wanted) for array in arrays]
        if None in names or (wanted == "z" and len(set(names)) > 1):
            continue
        for i, name in enumerate(names):
            if name != names[0]:
                arrays[i] = arrays[i].drop_vars([names[0]], errors="ignore").rename({name: names[0]})
        named = [array.coords.variables for array in arrays]
        # Runs from several dates hold the same steps, and are told apart by the dates.
        dated = wanted == "time" and all("time" in own and not own["time"].ndim for own in named)
        for name in [names[0], "time"][: 1 + dated]:
            labels = [converted(own[name], named[0][name]) for own in named]
            if unlike := [path.name for path, own in zip(paths, labels, strict=True) if own is None]:
                raise InputError(
                    f'"{name}" has another calendar or other units in {unlike[0]} than in {paths[0].name}.'
                )
            if any(_order(own[name], named[0][name]) is None for own in named):
                along[name] = labels
                break
    if not along and not any(role(arrays[0], dim) == "member" for dim in arrays[0].dims):
        along[FILE] = [np.array([i]) for i in range(len(arrays))]
    keys = [tuple(min(labels[i]) for labels in along.values()) for i in range(len(arrays))]
    if again := [path.name for i, path in enumerate(paths) if keys[i] in keys[:i]]:
        raise InputError(
            f'{again[0]} holds "{arrays[0].name}" for the same members and times as another file.'
        )
    return along


def stack(group: Sequence[FilePart]) -> xr.DataArray:
    """Along the members, times and levels that differ, or else in the order of the files."""
    paths, arrays = [path for path, _ in group], [array for _, array in group]
    along, first, origin = _differing(paths, arrays), arrays[0], paths[0].name
    coordinates = {name: np.unique(np.concatenate(labels)) for name, labels in along.items()}
    rest = {dim: size for dim, size in first.sizes.items() if dim not in along}
    axes = {dim: first[dim].reset_coords(drop=True) for dim in rest}
    parts = []
    for i, (path, array) in enumerate(zip(paths, arrays, strict=True)):
        loose = [dim for dim in array.dims if dim not in along and role(array, dim) in STACKED_ROLES]
        array = onto(array, loose, dict(axes))
        if {dim: size for dim, size in array.sizes.items() if dim not in along} != rest:
            raise InputError(f'"{first.name}" in {path.name} lies on another grid than in {origin}.')
        own, other = units.stated(array), units.stated(first)
        if (scale := units.factor(own, other) if own or other else 1) is None:
            raise InputError(
                f'"{first.name}" has other units in {path.name} ("{own}") than in {origin} ("{other}").'
            )
        places = {name: np.searchsorted(coordinates[name], along[name][i]) for name in along}
        parts.append((path, array.variable, scale, places))

    def compute(at: dict[Any, np.ndarray]) -> np.ndarray:
        values = np.empty([len(positions) for positions in at.values()], stacked.dtype)
        written = np.zeros(values.shape[: len(along)], bool)
        for path, source, scale, places in parts:
            shared = {name: np.intersect1d(at[name], places[name], return_indices=True)[1:] for name in along}
            if not all(len(target) for target, _ in shared.values()):
                continue
            read = values_at if marked(source) else take
            part = read(source, at | {name: own for name, (_, own) in shared.items()})
            part, target = part if scale == 1 else part * scale, np.ix_(*(t for t, _ in shared.values()))
            again = written[target]
            if again.any() and not np.allclose(values[target][again], part[again], 1e-3, 1e-6, True):
                raise InputError(
                    f'{path.name} gives "{first.name}" other values than another file does, '
                    "for the same members and times."
                )
            values[target], written[target] = part, True
        values[~written] = np.nan
        return values

    stacked = computed({name: len(own) for name, own in coordinates.items()} | rest, first.variable, compute)
    coords = {n: c for n, c in first.coords.variables.items() if set(c.dims) <= set(rest) and n not in along}
    for name, own in list(coords.items()):
        if (
            own.ndim < 2
            and name not in rest
            and not all(own.equals(a.coords.variables.get(name)) for a in arrays)
        ):
            del coords[name]
    for name, values in coordinates.items():
        coords[name] = xr.Variable([name], values, first.coords[name].attrs if name in first.coords else {})
    return xr.DataArray(stacked, coords, name=first.name)
