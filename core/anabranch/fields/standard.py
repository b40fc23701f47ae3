"""Gridded variables in standard form: axes (member, time, z, y, x), rising coordinates, NaN for gaps."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any
from zipfile import BadZipFile

import numpy as np
import xarray as xr
from numpy.typing import DTypeLike

from anabranch.errors import InputError
from anabranch.fields import variables
from anabranch.fields.grid import Grid
from anabranch.fields.layout import GridLayout, plan_layout
from anabranch.fields.lazy import Box, lazy_variable, take
from anabranch.fields.motion import elapsed_times, grid_angle, speed_scales
from anabranch.fields.selection import Selection
from anabranch.fields.units import metres_per_second

# NetCDF's own fill value, 9.97e36, marks unwritten data without being declared.
_LARGEST_VALUE = 1e30


@dataclass(frozen=True, eq=False)
class Fields:
    """Variables on one grid, read only when asked for.

    data: float variables over those of (member, time, z) that are longer than 1, then y and x.
    notes: sentences for the user about what was assumed or chosen.
    chosen: the value taken of each dimension that was reduced to one.
    times: float64 time since the first step, in seconds if the units are known. [0] with no time axis.
    scales: for a vector, the factors that turn u, v (and w) into coordinate units per unit of `times`.
        On a latitude-longitude grid, those of u and v give metres a second.
    """

    data: xr.Dataset
    grid: Grid
    notes: tuple[str, ...]
    chosen: Mapping[str, str]
    times: np.ndarray
    time_units: str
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

    def result(self, data: Mapping[str, Any], **attrs: Any) -> xr.Dataset:
        """A Dataset of {name: (dims, values, attrs)}, with these coordinates and the input's geometry."""
        result = xr.Dataset(data, attrs=self.data.attrs | attrs)
        fitting = [d for d, size in self.data.sizes.items() if result.sizes.get(d) == size]
        return result.assign_coords({dim: self.data[dim] for dim in fitting})


def vector_field(
    dataset: xr.Dataset, selection: Selection | None = None, keep: Sequence[str] = ("member", "time")
) -> Fields:
    """The dataset's vector field, as variables `u` and `v`, along the grid's x and y.

    `keep` lists the axes that the caller can use beside y and x; of any other, the first position is taken,
    with a note. "z" is kept only if there is a vertical component, which is then `w`.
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
    readers = [_reader(dataset, name, names[0], layout, selection.mask) for name in names]
    u_unit, v_unit = (str(dataset.variables[name].attrs.get("units", "")) for name in names[:2])
    u_speed, v_speed = metres_per_second(u_unit), metres_per_second(v_unit)
    if u_speed and v_speed and u_speed != v_speed:
        read_v, dataset.variables[names[1]].attrs["units"] = readers[1], u_unit
        readers[1] = lambda box: read_v(box) * (v_speed / u_speed)
    if (angle := grid_angle(dataset, names[0], layout)) is not None:
        notes.append("The east and north components were rotated to the axes of the grid.")
        readers[:2] = _rotated(readers[0], readers[1], angle)
    fields = _assemble(
        dataset, layout, dict(zip("uvw", zip(names, readers, strict=True), strict=False)), notes
    )
    if angle is not None:
        for component in "uv":
            fields.data[component].attrs.pop("standard_name", None)
    scales = speed_scales(fields.data, fields.grid, fields.time_units, notes)
    return replace(fields, scales=scales, notes=tuple(notes))


def scalar_fields(
    dataset: xr.Dataset, selection: Selection | None = None, keep: Sequence[str] = ("z",)
) -> Fields:
    """The variables that `selection` names, or else all on the largest grid, under their own names."""
    selection, notes = selection or Selection(), list[str]()
    dataset = _prepared(dataset, selection)
    names = selection.variables or variables.find_scalars(dataset, selection.mask, notes)
    variables.check_named(dataset, names)
    widest = max(names, key=lambda name: dataset[name].size)
    layout = plan_layout(dataset, widest, selection, keep, ("time", "z", "y", "x"), notes)
    readers = {name: (name, _reader(dataset, name, widest, layout, selection.mask)) for name in names}
    return _assemble(dataset, layout, readers, notes)


Reader = Callable[[Box], np.ndarray]


def _prepared(dataset: xr.Dataset, selection: Selection) -> xr.Dataset:
    if isinstance(dataset, xr.DataArray):
        dataset = dataset.to_dataset(name=dataset.name or "field")
    dataset = variables.split_components(dataset).copy()
    for name, units in selection.units.items():
        if name in dataset.dims and name not in dataset.variables:
            dataset = dataset.assign_coords({name: np.arange(dataset.sizes[name])})
        if name not in dataset.variables:
            raise InputError(
                f'--units names "{name}", but the input holds {", ".join(map(str, dataset.variables))}.'
            )
        dataset.variables[name].attrs["units"] = units
    if selection.mask:
        variables.check_named(dataset, [selection.mask])
    return dataset


def _valid_range(source: xr.Variable) -> tuple[float, float]:
    limits = source.attrs.get("valid_range", (source.attrs.get("valid_min"), source.attrs.get("valid_max")))
    if np.shape(limits) != (2,):
        limits = (None, None)
    edges = []
    for limit, default in zip(limits, (-_LARGEST_VALUE, _LARGEST_VALUE), strict=True):
        kind = np.asarray(limit).dtype.kind
        scale, offset = source.encoding.get("scale_factor", 1), source.encoding.get("add_offset", 0)
        packed = kind in "iu" and np.asarray(limit).dtype == source.encoding.get("dtype")
        if packed and "_Unsigned" not in source.encoding:  # CF: limits of the stored type are packed too
            edges.append((float(limit) + 0.25 * np.sign(default)) * scale + offset)
        else:
            edges.append(float(limit) if kind in "fiu" and not packed else default)
    return min(edges), max(edges)


def _float_type(source: xr.Variable) -> np.dtype:
    return np.result_type(source.dtype, np.float32)


def _reader(dataset: xr.Dataset, name: str, first: str, layout: GridLayout, mask: str | None) -> Reader:
    source = dataset.variables[name]
    for other in (name, mask) if mask else (name,):
        sizes = dataset.variables[other].sizes
        extra = [dim for dim, size in sizes.items() if size > 1 and dim not in layout.positions]
        if extra or not {layout.dims["y"], layout.dims["x"]} <= set(sizes):
            raise InputError(
                f'"{other}" lies on ({", ".join(map(str, sizes))}) and "{first}" on '
                f"({', '.join(map(str, dataset[first].dims))}). They must share one grid: interpolate "
                "staggered variables to the cell centres first."
            )
    low, high = _valid_range(source)

    def part(variable: xr.Variable, positions: Mapping[Any, np.ndarray]) -> np.ndarray:
        try:
            return take(variable.isel({dim: 0 for dim in variable.dims if dim not in positions}), positions)
        except (OSError, RuntimeError, EOFError, BadZipFile, zlib.error) as error:
            raise InputError(f'"{name}" cannot be read, so its file may be damaged: {error}') from error

    def read(box: Box) -> np.ndarray:
        positions = dict(layout.positions)
        positions |= {dim: positions[dim][span] for dim, span in zip(layout.dims.values(), box, strict=True)}
        values = np.empty([len(at) for at in positions.values()], _float_type(source))
        values[...] = part(source, positions)
        if np.fmin.reduce(values, axis=None) < low or np.fmax.reduce(values, axis=None) > high:
            values[(values < low) | (values > high)] = np.nan
        if mask:
            np.copyto(values, np.nan, where=np.nan_to_num(part(dataset.variables[mask], positions)) == 0)
        return values.reshape(values.shape[: len(box)])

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
    for name, (own_name, read) in readers.items():
        source = dataset.variables[own_name]
        attrs = {
            key: source.attrs[key] for key in ("units", "long_name", "standard_name") if key in source.attrs
        }
        arrays[name] = lazy_variable(sizes, _float_type(source), read, attrs | {"source_name": own_name})
    geometry = {key: value for key, value in dataset.attrs.items() if str(key).startswith("source_")}
    if geometry and layout.plane is not None:
        geometry["source_plane"] = layout.plane
    data = xr.Dataset(arrays, layout.coordinates, geometry)
    axes = {role: coordinate.values for role, coordinate in layout.coordinates.items()}
    grid = Grid(axes["x"], axes["y"], axes.get("z"), layout.spherical, layout.periodic)
    times, time_units = elapsed_times(data, grid, notes)
    return Fields(data, grid, tuple(notes), layout.chosen, times, time_units)
