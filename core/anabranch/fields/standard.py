"""Gridded variables in standard form: axes (member, time, z, y, x), rising coordinates, NaN for gaps."""

import zlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from anabranch.errors import InputError
from anabranch.fields import models, units, variables
from anabranch.fields.axes import locate, own_name, role_of
from anabranch.fields.conventions import decoded
from anabranch.fields.gaps import values_at
from anabranch.fields.grid import Grid
from anabranch.fields.layout import GridLayout, plan_layout
from anabranch.fields.lazy import Box, lazy_variable
from anabranch.fields.motion import elapsed_times, grid_angle, speed_scales
from anabranch.fields.results import input_coordinates
from anabranch.fields.selection import Selection, listing

Reader = Callable[[Box], np.ndarray]


@dataclass(frozen=True, eq=False)
class Fields:
    """Variables on one grid, read only when asked for.

    data: float variables over those of (member, time, z) that are longer than 1, then y and x.
    notes: sentences for the user about what was assumed or chosen.
    chosen: the value taken of each dimension that was reduced to one.
    times: float64 time since the first step, in seconds if the units are known. [0] with no time axis.
    scales: for a vector, the factors that turn u, v (and w) into coordinate units per unit of `times`.
        On a latitude-longitude grid, those of u and v give metres a second.

    >>> fields = scalar_fields(xr.Dataset({"depth": (("y", "x"), [[1, 2], [3, 4]])}))
    >>> fields.read("depth").tolist()
    [[1.0, 2.0], [3.0, 4.0]]
    """

    data: xr.Dataset
    grid: Grid
    notes: tuple[str, ...]
    chosen: Mapping[str, str]
    times: np.ndarray
    time_units: str
    layout: GridLayout
    scales: tuple[float, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(map(str, self.data.data_vars))

    @property
    def members(self) -> int:
        return self.data.sizes.get("member", 1)

    def read(self, name: str, dtype: DTypeLike = np.float32, **where: int | slice) -> np.ndarray:
        """A new C-ordered array, as in `read("u", member=3, time=slice(0, 8))`. Absent axes are ignored."""
        values = self.data.variables[name].isel(where, missing_dims="ignore").values
        return np.require(values, dtype, ["C", "W"])

    def weights(self) -> np.ndarray | None:
        """Each node's true size over the size that its coordinates give it, or None if the two agree.

        It broadcasts to the grid's shape, and counts `Grid.stretch` and layers that follow the terrain.
        """
        weights = None if self.grid.stretch is None else self.grid.stretch.prod(axis=0)
        thickness = self.layout.places.dataset.variables.get(models.THICKNESS)
        if thickness is not None and self.grid.z is not None and self.layout.dims["z"] in thickness.dims:
            at = {
                dim: at if dim in map(self.layout.dims.get, "zyx") else at[:1]
                for dim, at in self.layout.positions.items()
            }
            layers = (
                np.abs(values_at(thickness, at).reshape(self.grid.shape))
                / np.gradient(self.grid.z)[:, None, None]
            )
            weights = np.nan_to_num(layers / np.nanmean(layers), nan=1.0) * (
                1 if weights is None else weights
            )
        return weights

    def result(self, data: Mapping[str, Any], **attrs: Any) -> xr.Dataset:
        """A Dataset of {name: (dims, values, attrs)}, with these coordinates unless `data` has its own.

        It also has those that `like_input` needs.
        """
        result = xr.Dataset(data, attrs=self.data.attrs | attrs)
        fitting = [d for d, size in self.data.sizes.items() if result.sizes.get(d) == size and d not in data]
        axes = {dim: self.data.variables[dim] for dim in fitting}
        return result.assign_coords(
            axes | input_coordinates({**result.coords.variables, **axes}, self.layout)
        )


def vector_field(
    dataset: xr.Dataset, selection: Selection | None = None, keep: Sequence[str] = ("member", "time")
) -> Fields:
    """The dataset's vector field, as variables `u` and `v`, along the grid's x and y.

    `keep` lists the axes that the caller can use beside y and x; of any other, the first position is taken,
    with a note. "z" is kept only if there is a vertical component, which is then `w`.

    >>> wind = xr.Dataset({name: (("y", "x"), np.eye(2)) for name in ("u10", "v10")})
    >>> vector_field(wind).names
    ('u', 'v')
    """
    selection, notes = selection or Selection(), list[str]()
    dataset = _prepared(dataset, selection)
    names = selection.variables or variables.find_vector(
        dataset, [*selection.select, *selection.index], notes
    )
    variables.check_named(dataset, names)
    if len(names) not in (2, 3):
        raise InputError(f"--fields names {len(names)} variables, but a vector needs U,V or U,V,W.")
    solid = len(names) == 3 and "z" in keep
    keep = [role for role in keep if solid or role != "z"]
    by_position = [*(["member"] if "member" in keep else []), "time", *("zyx" if len(names) == 3 else "yx")]
    layout = plan_layout(dataset, names[0], selection, keep, by_position, notes)
    names = names if "z" in layout.dims else names[:2]
    masks = _masks(dataset, layout, selection, notes)
    readers = [_reader(dataset, name, _matched(layout, name), masks) for name in names]
    u_unit, v_unit = (units.stated(dataset.variables[name]) for name in names[:2])
    if (ratio := units.factor(v_unit, u_unit) or 1) != 1:
        read_v, dataset.variables[names[1]].attrs["units"] = readers[1], u_unit
        readers[1] = lambda box: read_v(box) * ratio
    if (angle := grid_angle(dataset, names[0], layout, notes)) is not None:
        readers[:2] = _rotated(readers[0], readers[1], angle)
    fields = _assemble(
        dataset, layout, dict(zip("uvw", zip(names, readers, strict=True), strict=False)), notes
    )
    if angle is not None:
        for component in "uv":
            fields.data[component].attrs.pop("standard_name", None)
            fields.data[component].attrs.pop("long_name", None)
    scales = speed_scales(fields.data, fields.grid, fields.time_units, notes)
    return replace(fields, scales=scales, notes=tuple(notes))


def scalar_fields(
    dataset: xr.Dataset, selection: Selection | None = None, keep: Sequence[str] = ("z",)
) -> Fields:
    """The variables that `selection` names, or else all on the largest grid, under their own names.

    >>> sea = xr.Dataset({name: (("y", "x"), np.eye(2)) for name in ("heat", "salt")})
    >>> scalar_fields(sea).names
    ('heat', 'salt')
    """
    selection, notes = selection or Selection(), list[str]()
    dataset = _prepared(dataset, selection)
    names = selection.variables or variables.find_scalars(dataset, selection.mask, notes)
    variables.check_named(dataset, names)
    widest = max(names, key=lambda name: dataset[name].size)
    layout = plan_layout(dataset, widest, selection, keep, ("time", "z", "y", "x"), notes)
    masks = _masks(dataset, layout, selection, notes)
    readers = {name: (name, _reader(dataset, name, _matched(layout, name, notes), masks)) for name in names}
    return _assemble(dataset, layout, readers, notes)


def _prepared(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset(name=dataset.name or "field")
    dataset = variables.split_components(dataset).copy()
    for name, unit in selection.units.items():
        if name in dataset.dims and name not in dataset.variables:
            dataset = dataset.assign_coords({name: np.arange(dataset.sizes[name])})
        if name not in dataset.variables:
            raise InputError(
                f'--units names "{name}", but the input holds {", ".join(map(str, dataset.variables))}.'
            )
        dataset.variables[name].attrs["units"] = unit
    dataset = models.centred(decoded(dataset, [*selection.select, *selection.index]))
    if selection.mask:
        variables.check_named(dataset, [selection.mask])
    return dataset


Positions = dict[Hashable, np.ndarray]


def _matched(layout: GridLayout, name: str, notes: list[str] | None = None) -> Positions:
    """`layout.positions` in the variable's own dimensions, which are matched by their coordinates.

    With `notes`, it may lie at another single level than the first variable, unless the user chose that.
    """
    dataset, first = layout.places.dataset, layout.places.first
    named, positions = dataset.variables, {}
    if not set(layout.places.plane) <= set(named[name].dims):
        raise _other_grid(dataset, name, first)
    spare = [dim for dim in named[name].dims if dim not in layout.positions]
    for dim, at in layout.positions.items():
        role = role_of(dataset, dim)[0]
        twins = [d for d in spare if own_name(d) == own_name(dim)]
        twins += [d for d in spare if role and role_of(dataset, d)[0] == role and named[name].sizes[d] > 1]
        if dim in named[name].dims or not twins or not {dim, twins[0]} <= set(named):
            positions[dim] = at
            continue
        spare.remove(twin := twins[0])
        positions[twin] = locate(named[dim][at], named[twin])
        if positions[twin].min() >= 0:
            continue
        own, other = listing(named[twin].values), listing(named[dim].values[at])
        apart = f'"{name}" is at {own_name(twin)} {own}, but "{first}" at {other}.'
        if notes is None or role != "z" or named[dim].size + named[twin].size > 2 or dim in layout.picked:
            raise InputError(
                f"{apart} Choose what they share with --select, or other variables with --fields."
            )
        notes.append(apart)
        positions[twin] = np.zeros(1, int)
    if any(named[name].sizes[dim] > 1 for dim in spare):
        raise _other_grid(dataset, name, first)
    return positions


def _other_grid(dataset: xr.Dataset, *names: Hashable) -> InputError:
    said = []
    for name in names:
        source = dataset.variables[name]
        sizes = ", ".join(f"{own_name(dim)} {size}" for dim, size in source.sizes.items())
        said.append(f'"{name}"{source.attrs.get("in_file", "")} ({sizes})')
    return InputError(
        f"{' does not share the grid of '.join(said)}: their sizes, coordinates, orientations or projections "
        "differ. Interpolate them to one grid first (staggered variables to the cell centres)."
    )


def _masks(dataset: xr.Dataset, layout: GridLayout, selection: Selection, notes: list[str]) -> list[Reader]:
    masks = {selection.mask: _matched(layout, selection.mask, [])} if selection.mask else {}
    if (sea := models.sea_mask(dataset, notes)) and set(layout.places.plane) <= set(
        dataset.variables[sea].dims
    ):
        masks.setdefault(sea, layout.positions)
    return [_reader(dataset, name, positions, []) for name, positions in masks.items()]


def _reader(dataset: xr.Dataset, name: str, positions: Positions, masks: list[Reader]) -> Reader:
    def read(box: Box) -> np.ndarray:
        wanted = positions | {dim: positions[dim][span] for dim, span in zip(positions, box, strict=False)}
        try:
            values = values_at(dataset.variables[name], wanted)
        except (OSError, RuntimeError, EOFError, BadZipFile, zlib.error) as error:
            raise InputError(f'"{name}" cannot be read, so its file may be damaged: {error}') from error
        values = values.reshape(values.shape[: len(box)])
        for mask in masks:
            values[np.nan_to_num(mask(box)) == 0] = np.nan
        return values

    return read


def _rotated(east: Reader, north: Reader, angle: np.ndarray) -> list[Reader]:
    cos, sin = np.cos(angle), np.sin(angle)
    return [
        lambda box: east(box) * cos[box[-2:]] + north(box) * sin[box[-2:]],
        lambda box: north(box) * cos[box[-2:]] - east(box) * sin[box[-2:]],
    ]


def _assemble(
    dataset: xr.Dataset, layout: GridLayout, readers: Mapping[str, tuple[str, Reader]], notes: list[str]
) -> Fields:
    sizes = {role: coordinate.size for role, coordinate in layout.coordinates.items()}
    if clash := set(readers) & set(sizes):
        raise InputError(f'The variable "{clash.pop()}" has the name of an axis. Leave it out with --fields.')
    arrays = {}
    for name, (source_name, read) in readers.items():
        source = dataset.variables[source_name]
        attrs = {
            key: source.attrs[key]
            for key in ("units", "long_name", "standard_name", "positive")
            if key in source.attrs
        }
        arrays[name] = lazy_variable(
            sizes, np.result_type(source.dtype, np.float32), read, attrs | {"source_name": source_name}
        )
    geometry = {key: value for key, value in dataset.attrs.items() if str(key).startswith("source_")}
    if geometry and layout.plane is not None:
        geometry["source_plane"] = layout.plane
    data = xr.Dataset(arrays, layout.coordinates, geometry)
    axes = {role: coordinate.values for role, coordinate in layout.coordinates.items()}
    grid = Grid(
        x=axes["x"],
        y=axes["y"],
        z=axes.get("z"),
        spherical=layout.spherical,
        periodic=layout.periodic,
        curvilinear=layout.places.curvilinear,
        measure=None
        if layout.spherical
        else partial(layout.places.stretch, layout.positions, layout.coordinates),
    )
    times, time_units = elapsed_times(data, grid, notes)
    return Fields(
        data=data,
        grid=grid,
        notes=tuple(notes),
        chosen=layout.chosen,
        times=times,
        time_units=time_units,
        layout=layout,
    )
