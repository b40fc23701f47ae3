"""The way from the standard form back to the input's own names, coordinates and projection, and forth again."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from anabranch.fields.axes import FILE, ROLES, UNNAMED, as_floats, own_name
from anabranch.fields.layout import GridLayout
from anabranch.fields.places import projection

_MAPPING = "crs"
_WGS84 = {
    "grid_mapping_name": "latitude_longitude",
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "crs_wkt": 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]',
}


def input_coordinates(result: xr.Dataset, layout: GridLayout) -> dict[Hashable, xr.Variable]:
    """What `like_input` needs. A result's own x, y or z may lie between the nodes."""
    found: dict[Hashable, xr.Variable] = {}
    places, nodes = layout.places, {}
    for role, dim in layout.dims.items():
        if role not in result.indexes:
            continue
        own, values, at = (
            layout.coordinates[role].values,
            result.variables[role].values,
            layout.positions[dim],
        )
        source, raw = places.dataset.variables.get(dim), values
        if np.array_equal(own, values):
            nodes[role] = np.arange(len(own))
        elif role in "xyz":
            between = np.interp(values, own, np.arange(len(own)))
            nodes[role] = (
                between.round().astype(int) if np.allclose(between, between.round(), 0, 1e-6) else between
            )
        else:
            continue
        attrs: dict[Any, Any] = {"input_name": own_name(dim)}
        if source is not None and nodes[role].dtype.kind == "i":
            raw = source.values[at[nodes[role]]]
            attrs["input_falls"] = int(role != "member" and source.values[0] > source.values[-1])
        if dim != FILE and not UNNAMED.fullmatch(str(dim)):
            found[f"input_{role}"] = xr.Variable(role, raw, attrs)
    if not {"x", "y"} <= set(nodes):
        return found
    plain = layout.coordinates["x"].attrs.get("standard_name") == "longitude"
    for (_, angles), name in zip(
        {} if plain else places.angles.items(), ("longitude", "latitude"), strict=False
    ):
        values = angles.values[np.ix_(*(layout.positions[dim] for dim in places.plane))]
        attrs = {"standard_name": name, "units": "degrees_east" if name == "longitude" else "degrees_north"}
        found[name] = xr.Variable(("y", "x"), _at_nodes(values, nodes["y"], nodes["x"]), attrs)
    mapping = places.mapping if not plain or "grid_mapping_name" in places.mapping else _WGS84
    if mapping and "grid_mapping_name" not in mapping:
        mapping = crs.to_cf() if (crs := projection(mapping)) is not None else {}
    if mapping:  # GDAL would believe the input's transform over the result's own coordinates
        found[_MAPPING] = xr.Variable(
            (), 0, {k: v for k, v in mapping.items() if k != "GeoTransform" and k[0] != "_"}
        )
    return found


def _at_nodes(angles: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    if rows.dtype.kind == columns.dtype.kind == "i":
        return angles[np.ix_(rows, columns)]
    from scipy.ndimage import map_coordinates

    turns = map_coordinates(
        np.exp(1j * np.radians(angles)), np.meshgrid(rows, columns, indexing="ij"), order=1
    )
    return np.angle(turns, deg=True)


def _sorted(result: xr.Dataset, dim: Hashable, falling: bool = False) -> xr.Dataset:
    order = np.argsort(result.variables[dim].values, kind="stable")[:: -1 if falling else 1]
    steps = np.diff(order)
    return (
        result
        if (steps == 1).all()
        else result.isel({dim: slice(None, None, -1) if (steps == -1).all() else order})
    )


def like_input(result: xr.Dataset) -> xr.Dataset:
    """A result with its input's dimension names, coordinates and projection. `write_netcdf` applies this.

    xarray then aligns the two, and GDAL finds the CRS. Applying it twice changes nothing.

    >>> from anabranch.fields import scalar_fields
    >>> data = xr.Dataset({"t": (("lat", "lon"), np.eye(2))}, {"lat": [50, 40], "lon": [0, 10]})
    >>> fields = scalar_fields(data)
    >>> like_input(fields.result({"warm": (("y", "x"), fields.read("t") > 0)})).lat.values
    array([50, 40])
    """
    names = {}
    for role in [role for role in ROLES if f"input_{role}" in result.coords]:
        raw, own = result.variables[f"input_{role}"], result.variables[role]
        result, name = result.drop_vars(f"input_{role}"), raw.attrs["input_name"]
        if not raw.ndim:
            continue
        attrs = own.attrs | {"analysis_axis": role}
        if (
            own.dtype.kind == "M" and raw.dtype.kind != "M"
        ):  # forecast steps, and the dates that they stand for
            result, attrs = result.assign_coords(valid_time=(role, own.values, attrs)), {}
        elif role == "x" and attrs.get("standard_name") in ("longitude", "grid_longitude"):
            attrs["analysis_start"] = own.values[0]
        same = role not in "xyz" or np.allclose((as_floats(raw.values) - own.values + 1) % 360, 1, 0, 1e-3)
        result = result.assign_coords({role: (role, raw.values if same else own.values, attrs)})
        result = result if role == "member" else _sorted(result, role, raw.attrs.get("input_falls", 0))
        names[role] = name
    taken = (set(result.variables) | set(result.dims)) - set(names)
    result = result.rename({role: name for role, name in names.items() if name not in taken and name != role})
    if _MAPPING in result.coords:
        result = result.reset_coords(_MAPPING).copy()
        plane = {
            v.dims[0] for v in result.variables.values() if v.ndim == 1 and v.attrs.get("axis") in ("X", "Y")
        }
        for name in result.data_vars:
            if plane and plane <= set(result.variables[name].dims):
                result.variables[name].attrs["grid_mapping"] = _MAPPING
    return result


def in_standard_form(result: xr.Dataset) -> xr.Dataset:
    """The reverse of `like_input`: axes named member, time, z, y and x, with rising coordinates."""
    marked = {n: v for n, v in result.variables.items() if "analysis_axis" in v.attrs and v.ndim == 1}
    names = {}
    for name, own in marked.items():
        attrs, dim, values = dict(own.attrs), own.dims[0], own.values
        role, raw = attrs.pop("analysis_axis"), result.variables[dim].values
        values = as_floats(values) if role in "xyz" else values
        if (start := attrs.pop("analysis_start", None)) is not None:
            values = values - 360 * np.floor((values - start + 1e-3) / 360)
        way_back = (
            dim,
            raw,
            {"input_name": str(dim), "input_falls": int(role != "member" and raw[0] > raw[-1])},
        )
        result = result.drop_vars(name).assign_coords({dim: (dim, values, attrs), f"input_{role}": way_back})
        result, names[dim] = result if role == "member" else _sorted(result, dim), role
    result = result.rename({dim: role for dim, role in names.items() if dim != role})
    return result.set_coords(_MAPPING) if _MAPPING in result.variables else result


def crs_of(result: xr.Dataset) -> Any:
    """The `pyproj.CRS` that a result's x and y are in, or None. They keep their own `units`."""
    return projection(result.variables[_MAPPING].attrs) if _MAPPING in result.variables else None
