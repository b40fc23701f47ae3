"""Works out, from coordinates alone, which positions of which dimensions make the standard grid."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields.axes import (
    ROLES,
    around_the_globe,
    as_floats,
    find_axes,
    in_degrees,
    is_angle,
    own_name,
    role_named,
)
from anabranch.fields.places import LATITUDE, LONGITUDE, Places
from anabranch.fields.selection import Selection, by_index, by_value, label, listing


@dataclass
class GridLayout:
    """`dims` maps each kept role to its source dimension; `positions` lists those first, in order."""

    places: Places
    picked: dict[Hashable, np.ndarray]  # by the user
    dims: dict[str, Hashable] = field(default_factory=dict)
    positions: dict[Hashable, np.ndarray] = field(default_factory=dict)
    coordinates: dict[str, xr.Variable] = field(default_factory=dict)
    chosen: dict[str, str] = field(default_factory=dict)
    plane: float | None = None  # the z of a single level
    spherical: bool = False
    periodic: bool = False


def _chosen_positions(
    dataset: xr.Dataset,
    first: str,
    roles: dict[str, Hashable],
    selection: Selection,
    skipped: Sequence[Hashable] = (),
) -> dict[Hashable, np.ndarray]:
    picked: dict[Hashable, np.ndarray] = {}
    sizes = dataset.variables[first].sizes
    for option, choices in (("--select", selection.select), ("--index", selection.index)):
        for word, wanted in choices.items():
            own = next((dim for dim in sizes if own_name(dim) == word), None)
            coordinate = dataset.variables.get(own or word)
            # A name that the input has is no word for a role: a pressure is not to choose among heights.
            by_role = coordinate is None or word in (*ROLES, "level")
            dim = own or (roles.get(role_named(word) or "") if by_role else None)
            if dim in skipped:
                continue
            if coordinate is not None and coordinate.ndim == 1 and coordinate.dims[0] in sizes:
                dim = coordinate.dims[0]
            elif dim is not None:
                coordinate = _coordinate(dataset, dim, dates=":" in str(wanted) or "-" in str(wanted)[1:])
            if dim is None and (coordinate is None or coordinate.ndim):
                names = ", ".join(f"{own_name(name)} ({size})" for name, size in sizes.items())
                raise InputError(f'{option} names "{word}", but for "{first}" the dimensions are {names}.')
            assert coordinate is not None
            values = np.atleast_1d(coordinate.values)
            at = (
                by_value(word, values, wanted)
                if option == "--select"
                else by_index(word, len(values), wanted)
            )
            if dim in picked:
                raise InputError(f'"{dim}" is chosen twice. Pass one --select or --index for it.')
            if dim is not None:
                picked[dim] = at
    return picked


def _coordinate(dataset: xr.Dataset, dim: Hashable, dates: bool = True) -> xr.Variable:
    """A dimension's coordinate. Forecast steps give way to the dates at which they are valid."""
    own = dataset[dim].variable
    if dates and own.dtype.kind == "m":
        for other in dataset.variables.values():
            if other.dims == (dim,) and other.dtype.kind == "M":
                return other
    return own


def _ordered(role: str, dim: Hashable, values: np.ndarray) -> np.ndarray:
    if role == "member":
        return np.arange(len(values))
    if values.dtype.kind in "SU" or (values.dtype.kind == "O" and not hasattr(values[0], "calendar")):
        raise InputError(f'The coordinate "{dim}" holds text ({listing(values, 4)}), but numbers are needed.')
    order = np.argsort(values, kind="stable")
    if not (values[order][1:] > values[order][:-1]).all():
        raise InputError(f'The coordinate "{dim}" has repeated or missing values: {listing(values)}.')
    return order


def _crop(
    role: str, values: np.ndarray, low: float, high: float, wraps: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The positions inside the region, in rising order, and their coordinates."""
    slack = 1e-4 * np.diff(values).min(initial=1.0)
    extent = f"{label(values[0])} to {label(values[-1])}"
    asked = f"{low:g} to {high:g}"
    if wraps:
        high += 360 * (high < low)
        values = values - 360 * np.floor((values - low + slack) / 360)
    order = np.argsort(values)
    inside = order[(values[order] >= min(low, high) - slack) & (values[order] <= max(low, high) + slack)]
    if len(inside) < 2:
        raise InputError(
            f"--region keeps {len(inside)} nodes along {role} ({asked}). The grid spans {extent}."
        )
    return inside, values[inside]


def plan_layout(
    dataset: xr.Dataset,
    first: str,
    selection: Selection,
    keep: Sequence[str],
    by_position: Sequence[str],
    notes: list[str],
) -> GridLayout:
    """The layout of the variable `first`. Of a role that is not in `keep`, one position is taken."""
    sizes = dict(dataset.variables[first].sizes)
    if 0 in sizes.values():
        raise InputError(f'"{first}" is empty: its dimensions are {sizes}.')
    roles = find_axes(dataset, sizes, selection.axes, by_position, notes)
    if "x" not in roles or "y" not in roles:
        raise InputError(
            f'It is unclear which dimensions of "{first}" are x and y: it has {", ".join(map(str, sizes))}. '
            "Pass --axis x=DIM --axis y=DIM. Unstructured meshes must be interpolated to a grid first."
        )
    plane = roles["y"], roles["x"]
    places = Places(dataset, first, plane, _chosen_positions(dataset, first, roles, selection, plane))
    dataset = places.with_axes()
    if places.skew > 5:
        notes.append(f"The grid's lines cross {places.skew:.0f} degrees off square, and are taken as square.")
    picked = _chosen_positions(dataset, first, roles, selection)
    layout = GridLayout(places, picked, spherical=all(is_angle(dataset, dim) for dim in plane))
    edges = selection.region or ()
    bounds = dict(zip("xyz", zip(edges[::2], edges[1::2], strict=True), strict=False))
    if "z" in bounds:
        levels = dataset[roles["z"]].values if "z" in roles else np.zeros(0)
        low, high = sorted(bounds.pop("z"))
        if not len(inside := np.flatnonzero((levels >= low) & (levels <= high))):
            raise InputError(
                f"--region keeps no level from {low:g} to {high:g}: there are {listing(levels) or 'none'}."
            )
        picked.setdefault(roles["z"], inside)
    for role, dim in roles.items():
        at = picked.get(dim, np.arange(sizes[dim]))
        if role not in "xy" and (role not in keep or len(at) == 1):
            continue
        coordinate = _coordinate(dataset, dim, dates=role == "time")
        angular = layout.spherical and role in "xy"
        values = (in_degrees(dim, coordinate) if angular else coordinate.values)[at]
        attrs = {
            k: str(v)
            for k, v in coordinate.attrs.items()
            if k in ("units", "long_name", "standard_name", "positive")
        }
        if role in "xyz" and values.dtype.kind in "fiu":
            values = as_floats(values)
        wraps = layout.spherical and role == "x"
        if wraps and np.isfinite(values).all():
            order, values, layout.periodic = around_the_globe(values)
        else:
            order = _ordered(role, dim, values)
            values = values[order]
        at = at[order]
        if role in bounds:
            inside, values = _crop(role, values, *bounds[role], wraps)
            layout.periodic &= not wraps or len(inside) == len(at)
            at = at[inside]
        if role in "xy" and len(at) < 2:
            raise InputError(f'The grid has one node along "{dim}". At least two are needed along x and y.')
        layout.dims[role], layout.positions[dim] = dim, at
        layout.coordinates[role] = xr.Variable(
            role, values, attrs | _marks(role, dim, layout.spherical, attrs)
        )
    if layout.spherical and np.abs(layout.coordinates["y"].values).max() > 90.001:
        raise InputError(f'The latitudes "{roles["y"]}" go beyond 90 degrees. Pass --axis y=DIM or --units.')
    for dim in [dim for dim in sizes if dim not in layout.positions]:
        at = picked.get(dim, np.arange(sizes[dim]))
        values = _coordinate(dataset, dim).values[at]
        if len(at) > 1:
            choices = f'"{own_name(dim)}" holds {listing(values)}'
            if dim not in roles.values():
                raise InputError(
                    f"{choices}. Choose one with --select {own_name(dim)}=VALUE, or pass --axis ROLE={dim}."
                )
            notes.append(f"{choices}. Using the first; --select {own_name(dim)}=VALUE chooses another.")
        layout.positions[dim] = at[:1]
        if dim == roles.get("z") and values.dtype.kind in "fiu":
            layout.plane = float(values[0])
        if sizes[dim] > 1:
            layout.chosen[own_name(dim)] = label(values[0])
    return layout


def _marks(role: str, dim: Hashable, spherical: bool, attrs: dict[Any, Any]) -> dict[str, str]:
    """CF attributes by which this reader, and other tools, know the axis in a result file."""
    marks = {"long_name": attrs.get("long_name", own_name(dim))}
    if role == "member":
        return marks | {"standard_name": "realization"}
    if spherical and role in "xy" and not str(attrs.get("standard_name")).startswith("grid_"):
        marks |= LONGITUDE if role == "x" else LATITUDE
    return marks | {"axis": role[0].upper()}
