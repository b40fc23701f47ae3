"""One variable from the pieces that several files hold, matched by their coordinates."""

from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch.fields import units
from anabranch.fields.axes import FILE, TWIN, converted, is_angle, locate, own_name, role_of
from anabranch.fields.gaps import values_at
from anabranch.fields.lazy import Data, computed, reordered

STACKED_ROLES = ("member", "time", "z")
APART = "!"  # ends the name of an axis that no other file can share, whatever its coordinates

Piece = tuple[Path, xr.DataArray]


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
        own, its_role = data[dim].reset_coords(drop=True), role(data, dim)
        wraps = its_role == "x" and is_angle(own.coords, dim)
        for name, known in axes.items():
            # Files may call one axis lat and latitude, but only coordinates can show that.
            placed = bool(own.indexes and known.indexes)
            renamed = placed and its_role not in (None, "z") and its_role == role(known, name)
            free = name not in (*data.dims, *data.coords) and APART not in (str(dim)[-1], str(name)[-1])
            if name == dim or (free and (renamed or own_name(name) == dim)):
                counts = (xr.Variable("count", np.arange(axis.size)) for axis in (own, known))
                if (
                    at := _order(own.variable, known.variable, wraps) if placed else _order(*counts)
                ) is not None:  # type: ignore[arg-type]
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


def stack(group: Sequence[Piece]) -> xr.DataArray:
    """Along the members, times and levels that differ, or else in the order of the files."""
    (origin, first), arrays = group[0], [array for _, array in group]
    along: dict[Hashable, list[Any]] = {}
    for wanted in STACKED_ROLES:
        names = [_labels(array, wanted) for array in arrays]
        if None in names or (wanted == "z" and len(set(names)) > 1):
            continue
        arrays = [
            a if n == names[0] else a.drop_vars([names[0]], errors="ignore").rename({n: names[0]})
            for a, n in zip(arrays, names, strict=True)
        ]
        # Runs from several dates hold the same steps, and are told apart by the dates.
        for name in [
            names[0],
            *(
                ["time"]
                if wanted == "time" and all("time" in a.coords and not a["time"].ndim for a in arrays)
                else []
            ),
        ]:
            labels = [
                converted(array.coords.variables[name], first.coords.variables[name]) for array in arrays
            ]
            if unlike := [path.name for (path, _), own in zip(group, labels, strict=True) if own is None]:
                raise InputError(
                    f'"{name}" has another calendar or other units in {unlike[0]} than in {origin.name}.'
                )
            known = first.coords.variables[name]
            if any(_order(array.coords.variables[name], known) is None for array in arrays):
                along[name] = labels
                break
    if not along and not any(role(first, dim) == "member" for dim in first.dims):
        along[FILE] = [np.array([i]) for i in range(len(arrays))]
    keys = [tuple(min(labels[i]) for labels in along.values()) for i in range(len(arrays))]
    if len(set(keys)) < len(keys):
        again = group[next(i for i, key in enumerate(keys) if key in keys[:i])][0]
        raise InputError(f'{again.name} holds "{first.name}" for the same members and times as another file.')
    coordinates = {name: np.unique(np.concatenate(labels)) for name, labels in along.items()}
    rest = {dim: first[dim].reset_coords(drop=True) for dim in first.dims if dim not in along}
    parts = []
    for i, ((path, _), array) in enumerate(zip(group, arrays, strict=True)):
        array = onto(
            array,
            [dim for dim in array.dims if dim not in along and role(array, dim) in STACKED_ROLES],
            dict(rest),
        )
        if {dim: size for dim, size in array.sizes.items() if dim not in along} != {
            d: a.size for d, a in rest.items()
        }:
            raise InputError(f'"{first.name}" in {path.name} lies on another grid than in {origin.name}.')
        own, other = units.stated(array), units.stated(first)
        if (scale := units.factor(own, other) if own or other else 1) is None:
            raise InputError(
                f'"{first.name}" has other units in {path.name} ("{own}") than in {origin.name} ("{other}").'
            )
        parts.append(
            (path, array.variable, scale, {n: np.searchsorted(coordinates[n], along[n][i]) for n in along})
        )

    def compute(at: dict[Any, np.ndarray]) -> np.ndarray:
        values = np.full([len(positions) for positions in at.values()], np.nan, stacked.dtype)
        written = np.zeros(values.shape[: len(along)], bool)
        for path, source, scale, places in parts:
            shared = {name: np.intersect1d(at[name], places[name], return_indices=True)[1:] for name in along}
            if all(len(target) for target, _ in shared.values()):
                part = values_at(source, at | {name: own for name, (_, own) in shared.items()})
                part, target = part if scale == 1 else part * scale, np.ix_(*(t for t, _ in shared.values()))
                if (again := written[target]).any() and not np.allclose(
                    values[target][again], part[again], 1e-3, 1e-6, True
                ):
                    raise InputError(
                        f'{path.name} gives "{first.name}" other values than another file does, '
                        "for the same members and times."
                    )
                values[target], written[target] = part, True
        return values

    stacked = computed(
        {n: len(c) for n, c in coordinates.items()} | {d: a.size for d, a in rest.items()},
        first.variable,
        compute,
    )
    coords = {
        name: own
        for name, own in first.coords.variables.items()
        if set(own.dims) <= set(rest)
        and name not in along
        and (
            own.ndim > 1
            or name in rest
            or all(name in a.coords and own.equals(a.coords.variables[name]) for a in arrays)
        )
    }
    for name, values in coordinates.items():
        coords[name] = xr.Variable([name], values, first.coords[name].attrs if name in first.coords else {})
    return xr.DataArray(stacked, coords, name=first.name)
