"""The way from the standard form back to the input's own names, coordinates and projection."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from anabranch.fields.axes import FILE, ROLES, UNNAMED, as_floats, own_name
from anabranch.fields.layout import GridLayout
from anabranch.fields.lazy import reordered
from anabranch.fields.places import LATITUDE, LONGITUDE, projection

_MAPPING = "crs"
_ANGLES = {"longitude": LONGITUDE, "latitude": LATITUDE}
_WGS84 = {
    "grid_mapping_name": "latitude_longitude",
    "semi_major_axis": 6378137.0,
    "inverse_flattening": 298.257223563,
    "crs_wkt": 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
    'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]',
}


def input_coordinates(
    axes: Mapping[Hashable, xr.Variable], layout: GridLayout
) -> dict[Hashable, xr.Variable]:
    """What `like_input` needs. A result's own x, y or z may lie between the nodes."""
    found: dict[Hashable, xr.Variable] = {}
    places, nodes = layout.places, {}
    for role, dim in layout.dims.items():
        if role not in axes:
            continue
        own, values, at = layout.coordinates[role].values, axes[role].values, layout.positions[dim]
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
        if source is not None and nodes[role].dtype.kind == "i":
            raw = source.values[at[nodes[role]]]
        falls = at[0] > at[-1] if source is None else source.values[0] > source.values[-1]
        attrs: dict[Any, Any] = {"input_name": own_name(dim), "input_falls": int(falls and role != "member")}
        same = dim == role and not falls and raw.dtype == values.dtype and np.array_equal(raw, values)
        if not same and dim != FILE and not UNNAMED.fullmatch(str(dim)):
            found[f"input_{role}"] = xr.Variable(role, raw, attrs)
    if not {"x", "y"} <= set(nodes):
        return found
    plain = layout.coordinates["x"].attrs.get("standard_name") == "longitude"
    for (own_angle, angles), name in zip(places.angles.items(), _ANGLES, strict=False):
        values = angles.values[np.ix_(*(layout.positions[dim] for dim in places.plane))]
        attrs = _ANGLES[name] | {"input_name": own_name(own_angle).partition("_grid_")[0]}
        found[name] = xr.Variable(("y", "x"), _at_nodes(values, nodes["y"], nodes["x"]), attrs)
    # Data that was interpolated to latitudes and longitudes often still names its former projection.
    own_datum = str(places.mapping.get("grid_mapping_name")) == "latitude_longitude"
    mapping = _WGS84 if plain and not own_datum else places.mapping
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
    return reordered(result, dim, np.argsort(result.variables[dim].values)[:: -1 if falling else 1])


def _standard_values(raw: np.ndarray, attrs: Mapping[Any, Any]) -> np.ndarray:
    values = as_floats(raw) if attrs["analysis_axis"] in "xyz" else raw
    start = attrs.get("analysis_start")
    return values if start is None else values - 360 * np.floor((values - start + 1e-3) / 360)


def _restores(raw: np.ndarray, own: np.ndarray, attrs: Mapping[Any, Any]) -> bool:
    if raw.dtype.kind not in "fiu" or own.dtype.kind not in "fiu":
        return raw.dtype.kind == own.dtype.kind
    return np.allclose(_standard_values(raw, attrs), own, 1e-12, 1e-12)


def like_input(result: xr.Dataset) -> xr.Dataset:
    """A result with its input's dimension names, coordinates and projection. `write_netcdf` applies this.

    xarray then aligns the two, and GDAL finds the CRS. Applying it twice changes nothing.

    >>> from anabranch.fields import scalar_fields
    >>> data = xr.Dataset({"t": (("lat", "lon"), np.eye(2))}, {"lat": [50, 40], "lon": [0, 10]})
    >>> fields = scalar_fields(data)
    >>> like_input(fields.result({"warm": (("y", "x"), fields.read("t") > 0)})).lat.values
    array([50, 40])
    """
    names = {name: result[name].attrs.get("input_name", name) for name in _ANGLES if name in result.coords}
    for role in [role for role in ROLES if f"input_{role}" in result.coords and role in result.dims]:
        raw, own = result.variables[f"input_{role}"], result.variables[role]
        names[role] = raw.attrs["input_name"]
        attrs = own.attrs | {"analysis_axis": role}
        if role == "x" and attrs.get("standard_name") in ("longitude", "grid_longitude"):
            attrs["analysis_start"] = own.values[0]
        # Where the input has forecast steps for our dates, or a count for our metres, both are kept.
        if role != "member" and not _restores(raw.values, own.values, attrs):
            beside = "valid_time" if role == "time" else f"analysis_{role}"
            result, attrs = result.assign_coords({beside: (role, own.values, attrs)}), {}
        result = result.assign_coords({role: (role, raw.values, attrs)})
        result = result if role == "member" else _sorted(result, role, raw.attrs["input_falls"])
    result = result.drop_vars([f"input_{role}" for role in ROLES], errors="ignore")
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
    """The reverse of `like_input`: axes named member, time, z, y and x, with rising coordinates.

    >>> from anabranch.fields import scalar_fields
    >>> data = xr.Dataset({"t": (("lat", "lon"), np.eye(2))}, {"lat": [50, 40], "lon": [0, 10]})
    >>> fields = scalar_fields(data)
    >>> saved = like_input(fields.result({"warm": (("y", "x"), fields.read("t") > 0)}))
    >>> saved.warm.dims, in_standard_form(saved).warm.dims
    (('lat', 'lon'), ('y', 'x'))
    """
    marked = {n: v for n, v in result.variables.items() if "analysis_axis" in v.attrs and v.ndim == 1}
    angles = {
        n: v.attrs for n, v in result.coords.variables.items() if "input_name" in v.attrs and v.ndim == 2
    }
    names = {name: attrs["standard_name"] for name, attrs in angles.items()}
    for name, own in marked.items():
        attrs = {key: value for key, value in own.attrs.items() if not str(key).startswith("analysis_")}
        role, dim, values = own.attrs["analysis_axis"], own.dims[0], _standard_values(own.values, own.attrs)
        raw = result.variables[dim].values
        way_back = (
            dim,
            raw,
            {"input_name": str(dim), "input_falls": int(role != "member" and raw[0] > raw[-1])},
        )
        result = result.drop_vars([name]).assign_coords(
            {dim: (dim, values, attrs), f"input_{role}": way_back}
        )
        result, names[dim] = result if role == "member" else _sorted(result, dim), role
    result = result.rename({dim: role for dim, role in names.items() if dim != role})
    return result.set_coords(_MAPPING) if _MAPPING in result.variables else result


def crs_of(result: xr.Dataset) -> Any:
    """The `pyproj.CRS` that a result's x and y are in, or None. They keep their own `units`.

    >>> crs_of(xr.Dataset(coords={"x": [0, 1], "y": [0, 1]})) is None
    True
    """
    return projection(result.variables[_MAPPING].attrs) if _MAPPING in result.variables else None
