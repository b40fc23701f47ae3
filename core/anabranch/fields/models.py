"""WRF, ROMS and NEMO: components on the faces of cells, land, and layers that follow the terrain."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields.axes import is_angle
from anabranch.fields.gaps import values_at
from anabranch.fields.lazy import computed

THICKNESS = "cell_thickness"
ON_FACES = "on_faces"  # the attribute of a staggered variable. A component there is along the grid

# A dimension, that of the cell centres, and where its first point lies from the first centre, in cells.
_STAGGERED = (
    (r"(xi)_v|(eta)_u", r"\1\2_rho", 0),
    (r"(x)_grid_[TVW]|(y)_grid_[TUW]", r"\1\2", 0),
    (r"depth[uv]", "deptht", 0),
    (r"(west_east|south_north|bottom_top)_stag", r"\1", -0.5),
    (r"(xi)_(?:u|psi)|(eta)_(?:v|psi)", r"\1\2_rho", 0.5),
    (r"(x)_grid_[UF]|(y)_grid_[VF]", r"\1\2", 0.5),
    (r"s_w", "s_rho", -0.5),
    (r"depthw", "deptht", -0.5),
)

Moves = Mapping[Hashable, tuple[str, int, float]]


def _moves(dataset: xr.Dataset) -> Moves:
    """For each staggered dimension: the centres' dimension, its length, and the offset."""
    sizes, moves = dict(dataset.sizes), {}
    for pattern, template, offset in _STAGGERED:
        for dim, size in dataset.sizes.items():
            if match := re.fullmatch(pattern, str(dim)):
                centre = match.expand(template)
                count = size if centre not in sizes and not offset else sizes.get(centre, -2)
                if abs(size - count) <= abs(2 * offset):
                    sizes[centre] = count
                    moves[dim] = centre, count, {0: offset, 1: -0.5, -1: 0.5}[size - count]
    return moves


def _at_centres(source: xr.Variable, moves: Moves, sign: int = 1) -> xr.Variable:
    """The mean of a cell's two faces, or with `sign` -1 half their difference. One face is too few."""
    own = [moves.get(dim, (dim, size, 0)) for dim, size in source.sizes.items()]

    def compute(at: dict[Any, np.ndarray]) -> np.ndarray:
        faces = {}
        for dim, (centre, _, offset) in zip(source.dims, own, strict=True):
            below = at[centre] - (offset > 0)
            faces[dim] = np.arange(below[0], below[-1] + 2) if offset else below
        values = values_at(source, {dim: at.clip(0, source.sizes[dim] - 1) for dim, at in faces.items()})
        for axis, (dim, (centre, _, offset)) in enumerate(zip(source.dims, own, strict=True)):
            if offset:
                np.moveaxis(values, axis, 0)[(faces[dim] < 0) | (faces[dim] >= source.sizes[dim])] = np.nan
                below = at[centre] - at[centre][0]
                values = (values.take(below + 1, axis) + sign * values.take(below, axis)) / 2
        return values

    centres = computed({centre: size for centre, size, _ in own}, source, compute)
    centres.attrs[ON_FACES] = int(any(offset for _, _, offset in own))
    return centres


def _angles_at_centres(angles: xr.Variable, moves: Moves) -> xr.Variable:
    """Longitudes have a seam, and the outermost centres need a position too."""
    from scipy.interpolate import interp1d

    values = angles.values.astype(float)
    for axis, dim in enumerate(angles.dims):
        if dim in moves and moves[dim][2]:
            line = interp1d(
                np.arange(angles.sizes[dim]) + moves[dim][2],
                np.unwrap(values, axis=axis, period=360),
                axis=axis,
                fill_value="extrapolate",
            )
            values = line(np.arange(moves[dim][1]))
    return xr.Variable([moves.get(dim, (dim,))[0] for dim in angles.dims], values, angles.attrs)


def centred(dataset: xr.Dataset) -> xr.Dataset:
    """Every variable at the centres of the cells, with the layers' thickness where it can be known."""
    moves, named = _moves(dataset), dataset.variables
    if not moves and "e3t" not in named:
        return dataset
    moved = [name for name, variable in named.items() if set(variable.dims) & set(moves)]
    kept = dataset.drop_vars(moved)
    placed = any(v.ndim > 1 and is_angle(dataset, name) for name, v in kept.variables.items())
    variables = _thickness(dataset, moves)
    coordinates: dict[Hashable, xr.Variable] = {}
    for name in moved:
        source = named[name]
        if name in moves and not moves[name][2] and moves[name][0] not in named:
            coordinates[moves[name][0]] = xr.Variable(moves[name][0], source.values, source.attrs)
        elif source.ndim > 1 and re.match(r"(x|nav_)?(lat|long?)(_|$)", str(name), re.IGNORECASE):
            if not placed:
                coordinates[name] = _angles_at_centres(source, moves)
            elif (centres := named.get(str(name).partition("_grid_")[0], source)) is not source:
                _check_half_a_cell_apart(name, _angles_at_centres(source, moves).values, centres.values)
        elif source.ndim > 1 and source.dtype.kind in "fiu" and name in dataset.data_vars:
            variables[name] = _at_centres(source, moves)
    order = [name for name in (*dataset.data_vars, THICKNESS) if name in variables or name in kept.data_vars]
    data = {name: variables[name] if name in variables else named[name] for name in order}
    return xr.Dataset(data, {n: named[n] for n in kept.coords} | coordinates, dataset.attrs)


def _check_half_a_cell_apart(name: Hashable, found: np.ndarray, centres: np.ndarray) -> None:
    step = sum(np.nanmedian(np.abs(np.diff(centres, axis=axis))) for axis in (0, 1))
    if found.shape != centres.shape or np.nanmedian(np.abs((found - centres + 180) % 360 - 180)) > 0.3 * step:
        raise InputError(
            f'"{name}" does not lie on the faces of the T grid\'s cells. The files must cover one area.'
        )


def _thickness(dataset: xr.Dataset, moves: Moves) -> dict[Hashable, xr.Variable]:
    """In any unit. ROMS's is that of a sea at rest."""
    named = dataset.variables
    if {"PH", "PHB"} <= set(named) and "bottom_top_stag" in moves:
        own, base = (_at_centres(named[name], moves, -1) for name in ("PH", "PHB"))
        return {THICKNESS: computed(own.sizes, own, lambda at: values_at(own, at) + values_at(base, at))}
    if {"h", "hc", "Cs_w", "s_w"} <= set(named) and "s_w" in moves:
        even, curved = (xr.Variable("s_rho", np.diff(named[name].values)) for name in ("s_w", "Cs_w"))

        def compute(at: dict[Any, np.ndarray]) -> np.ndarray:
            h, hc, s, c = (values_at(v, at) for v in (named["h"], named["hc"], even, curved))
            second = "Vtransform" in named and named["Vtransform"].values.max() == 2
            return h * (hc * s + h * c) / (hc + h) if second else hc * s + (h - hc) * c

        return {THICKNESS: computed({**even.sizes, **named["h"].sizes}, named["h"], compute)}
    return {THICKNESS: named["e3t"]} if "e3t" in named else {}


def sea_mask(dataset: xr.Dataset, notes: list[str]) -> str | None:
    """The variable that is zero on an ocean model's land."""
    named = dataset.variables
    if stated := next((name for name in ("wetdry_mask_rho", "mask_rho", "tmask") if name in named), None):
        return stated
    salinity = next((name for name in ("soce", "so", "vosaline", "sos", "sosaline") if name in named), None)
    if salinity and any(str(name).startswith("nav_lon") for name in named):
        surface = values_at(
            named[salinity], {d: np.arange(named[salinity].sizes[d]) for d in named[salinity].dims[-2:]}
        )
        if (surface == 0).any() and (surface > 0).any():
            notes.append(f'NEMO wrote zeros on land. Nodes where "{salinity}" is 0 are left out.')
            return salinity
    return None
