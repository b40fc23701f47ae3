"""Joins the datasets of several files into one, by their real coordinates and without reading their values.

It is not yet known which variables will be asked for. So axes that differ get names of their own, and a
variable whose pieces do not fit together carries the reason, for the time when it is asked for.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch.fields.axes import FILE, TWIN, own_name
from anabranch.fields.conventions import decoded
from anabranch.fields.gaps import values_at
from anabranch.fields.lazy import computed
from anabranch.fields.places import Places
from anabranch.fields.variables import REFUSAL
from anabranch_connectors.fields.stacking import APART, STACKED_ROLES, FilePart, onto, role, stack


def combine(parts: Sequence[tuple[Path, xr.Dataset]]) -> xr.Dataset:
    """Different variables stand side by side. A variable that recurs is stacked along what differs."""
    if len(parts) == 1:
        return parts[0][1]
    axes: dict[Hashable, xr.DataArray] = {}
    frames: dict[Any, list[Any]] = defaultdict(list)
    pieces: dict[Hashable, list[FilePart]] = defaultdict(list)
    rest: dict[Hashable, xr.Variable] = {}
    held = [list(part.data_vars) for _, part in parts]
    single_steps = any("valid_time" in part.coords and not part["valid_time"].ndim for _, part in parts)
    for path, part in parts:
        if single_steps and "step" in part.dims and getattr(part.get("valid_time"), "dims", ()) == ("step",):
            part = part.swap_dims(step="valid_time")
        part = _in_own_frame(decoded(part), frames)
        part = onto(part, [dim for dim in part.dims if role(part, dim) not in STACKED_ROLES], axes)
        flat = set(part.dims) & set(axes)
        bounds = {str(axis.attrs.get("bounds")) for axis in part.coords.variables.values()}
        for name in (*part.data_vars, *part.indexes):
            variable = part.variables[name]
            if variable.dtype.kind not in "fiub" or name in bounds or len(flat & set(variable.dims)) < 2:
                rest.setdefault(name, variable)
                continue
            key = name
            for kind in ("GRIB_typeOfLevel", "GRIB_stepType"):
                if key in pieces and variable.attrs.get(kind) != pieces[key][0][1].attrs.get(kind):
                    key = f"{key}_{variable.attrs.get(kind)}"
            if part.attrs.get("source_format") == "vtk" and held.count([name]) > 1:
                key = path.stem  # one image a field, each under its writer's default name
            pieces[key].append((path, part[name]))
    arrays = {name: _whole(group) for name, group in pieces.items()}
    series = {
        path
        for name, group in pieces.items()
        if len(group) > 1 and FILE not in arrays[name].dims
        for path, _ in group
    }
    for name, group in pieces.items():
        # In a series, what has no time of its own is the same in each file, as a mask or the sea floor is.
        if FILE in arrays[name].dims and all(path in series for path, _ in group):
            arrays[name] = group[0][1]
    coordinates: dict[Hashable, xr.Variable] = {}
    variables, differing = {}, _differing_scalars(list(arrays.values()))
    for name in sorted(arrays, key=lambda name: -arrays[name].size):
        array = _with_axes(arrays[name], differing)
        array = onto(
            array, [dim for dim in array.dims if dim not in axes or role(array, dim) in STACKED_ROLES], axes
        )
        variables[name] = array.variable.copy(deep=False)
        variables[name].attrs["in_file"] = f" in {pieces[name][0][0].name}"
        coordinates = {
            **array.coords.variables,
            **coordinates,
            **{d: axes[d].variable for d in array.indexes},
        }
    combined = xr.Dataset({name: variables[name] for name in arrays}, coordinates, parts[0][1].attrs)
    for name, variable in rest.items():
        if name not in combined.variables and all(
            combined.sizes.get(dim, size) == size for dim, size in variable.sizes.items()
        ):
            combined[name] = variable
    return combined


def _in_own_frame(part: xr.Dataset, frames: dict[Any, list[Any]]) -> xr.Dataset:
    """Renames y and x where earlier files used them for other places, orientations or projections."""
    for first in part.data_vars:
        roles = {role(part, dim): dim for dim in part.variables[first].dims}
        if {"x", "y"} <= set(roles) and not any("_stag" in str(dim) for dim in roles.values()):
            break
    else:
        return part
    places = Places(part, first, (roles["y"], roles["x"]), {})
    angles = {} if places.has_axes else places.angles
    numbers = [value for _, value in sorted(places.mapping.items()) if np.asarray(value).dtype.kind in "fi"]
    frame = (
        np.array([angle.values for angle in angles.values()]) % 360,
        np.ravel(part.attrs.get("source_axes", [])),
        np.hstack([[], *numbers]),
    )

    def agrees(known: Any) -> bool:
        stated = [(a, b) for a, b in zip(frame, known, strict=True) if a.size and b.size]
        return all(a.shape == b.shape and np.allclose(a, b, 0, 1e-4, True) for a, b in stated)

    known = frames[tuple(map(own_name, places.plane))]
    known += [] if any(map(agrees, known)) else [frame]
    number = list(map(agrees, known)).index(True)
    part = part.assign_coords(angles) if angles else part
    return (
        part.rename({name: f"{name}{TWIN}{number}{APART}" for name in (*places.plane, *angles)})
        if number
        else part
    )


def _whole(group: Sequence[FilePart]) -> xr.DataArray:
    try:
        return stack(group) if len(group) > 1 else group[0][1]
    except InputError as error:
        return group[0][1].assign_attrs({REFUSAL: str(error)})


def _differing_scalars(arrays: Sequence[xr.DataArray]) -> set[Hashable]:
    """The single levels, times and members that do not hold for every variable."""
    named = [array.coords.variables for array in arrays]
    lone = {name: own[name] for own in named for name in own if not own[name].ndim}
    return {name for name in lone if not all(name in own and own[name].equals(lone[name]) for own in named)}


def _with_axes(array: xr.DataArray, differing: set[Hashable]) -> xr.DataArray:
    """Makes those into axes of length 1, so that each stays with its own variable."""
    lone = [name for name in differing if name in array.coords and not array.coords[name].ndim]
    taken, fresh = {role(array, dim) for dim in array.dims}, {}
    for name in sorted(lone, key=lambda name: (name != "valid_time", str(name))):
        if role(array, name) in set(STACKED_ROLES) - taken:
            taken.add(role(array, name))
            fresh[name] = array.coords[name].variable.set_dims([name])
    array = array.drop_vars(lone)
    if not fresh:
        return array
    sizes = dict.fromkeys(fresh, 1) | dict(array.sizes)
    variable = computed(sizes, array.variable, partial(values_at, array.variable))
    return xr.DataArray(variable, {**array.coords.variables, **fresh})
