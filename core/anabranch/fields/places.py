"""Where the nodes of a projected or curvilinear grid lie on the Earth, and so how large its cells are."""

import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields import units
from anabranch.fields.axes import FILE, in_degrees, is_angle, role_named, role_of
from anabranch.fields.grid import EARTH_RADIUS, is_even

LONGITUDE = {"standard_name": "longitude", "units": "degrees_east"}
LATITUDE = {"standard_name": "latitude", "units": "degrees_north"}
_PROJ_KEYS = ("proj4", "proj4_string", "proj4_params", "proj4text", "proj", "spatial_ref", "epsg_code")
_WRF_MAPS = {
    1: "+proj=lcc +lat_1={TRUELAT1} +lat_2={TRUELAT2} +lat_0={MOAD_CEN_LAT} +lon_0={STAND_LON} +R=6370000",
    2: "+proj=stere +lat_ts={TRUELAT1} +lat_0={pole} +lon_0={STAND_LON} +R=6370000",
}


def projection(mapping: Mapping[Any, Any]) -> Any:
    """The `pyproj.CRS` of a grid mapping's attributes, or None if pyproj does not understand them."""
    import pyproj

    try:
        if "crs_wkt" in mapping or "grid_mapping_name" in mapping:
            # Left to itself, pyproj searches its database for Greenwich, which takes half a second.
            return pyproj.CRS.from_cf({"longitude_of_prime_meridian": 0.0, **mapping})
        return next((pyproj.CRS(str(mapping[key])) for key in _PROJ_KEYS if key in mapping), None)
    except (pyproj.exceptions.CRSError, KeyError, TypeError, ValueError):
        return None


def _projector(crs: Any) -> Any:
    from pyproj import Transformer

    return Transformer.from_crs(
        crs.source_crs if crs.is_geographic else crs.geodetic_crs, crs, always_xy=True
    )


def _in_space(lon: np.ndarray, lat: np.ndarray) -> np.ndarray:
    """(3, ...) in metres. These have no seam and no pole."""
    lon, lat = np.radians(lon, dtype=float), np.radians(lat, dtype=float)
    return EARTH_RADIUS * np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])


def _without_holes(points: np.ndarray) -> np.ndarray:
    """NEMO gives one made-up position to all the nodes of a block of land that it does not compute."""
    repeated = np.zeros(points.shape[1:], bool)
    same = (points[:, 1:, 1:] == points[:, :-1, :-1]).all(axis=0)
    for place in np.unique(points[:, 1:, 1:][:, same], axis=1).T[:4]:
        repeated |= (points == place[:, None, None]).all(axis=0)
    return np.where(repeated, np.nan, points)


@dataclass
class Places:
    """Of the variable `first`, whose y and x are `plane`. `picked` has the positions chosen of other axes."""

    dataset: xr.Dataset
    first: Hashable
    plane: tuple[Hashable, Hashable]
    picked: Mapping[Hashable, np.ndarray]
    curvilinear = False
    skew = 0.0  # how far the grid's lines typically are from right angles, in degrees
    mirrored = False  # the file's rows run the other way than y

    @cached_property
    def mapping(self) -> dict[Any, Any]:
        """The attributes that state the projection."""
        attrs, source = self.dataset.attrs, self.dataset.variables[self.first]
        name = str(source.attrs.get("grid_mapping", source.encoding.get("grid_mapping"))).partition(":")[0]
        others = [v for v in self.dataset.variables.values() if "grid_mapping_name" in v.attrs]
        if name in self.dataset.variables or len(others) == 1:
            return dict((self.dataset.variables[name] if name in self.dataset.variables else others[0]).attrs)
        if "GRIB_DxInMetres" in source.attrs and "GRIB_projString" in source.attrs:
            return {"proj4": source.attrs["GRIB_projString"]}
        stated = {"TRUELAT1", "TRUELAT2", "STAND_LON", "MOAD_CEN_LAT"} <= set(attrs)
        if stated and (form := _WRF_MAPS.get(int(units.stated_number(attrs, "MAP_PROJ")))):
            return {
                "proj4": form.format(**attrs, pole=np.copysign(90, units.stated_number(attrs, "TRUELAT1")))
            }
        return {}

    def _pair(self, angles: bool) -> dict[Hashable, xr.Variable]:
        """The file's own two-dimensional x and y by name, as angles or as lengths. Empty if it has none."""
        found: dict[str, Hashable] = {}
        for name in (*self.dataset.coords, *self.dataset.data_vars):
            variable = self.dataset.variables[name]
            beside = set(variable.dims) - set(self.plane)
            # Positions may be repeated for each time or file. Any other axis makes them the cells' corners.
            if variable.ndim - len(beside) != 2 or any(
                dim != FILE and role_of(self.dataset, dim)[0] not in ("time", "member") for dim in beside
            ):
                continue
            role = role_of(self.dataset, name)[0] or role_named(str(name).split("_")[0])
            # WRF's CLAT and CLONG are those of its computational grid.
            named = re.search("(?<!^c)(lat|lon)" if angles else "^[xy]_rho$", str(name), re.IGNORECASE)
            if (
                role in ("x", "y")
                and is_angle(self.dataset, name) == angles
                and (named or name in self.dataset.coords)
            ):
                found.setdefault(str(role), name)
        return {found[role]: self._still(found[role], angles) for role in "xy"} if len(found) == 2 else {}

    def _still(self, name: Hashable, angles: bool) -> xr.Variable:
        source = self.dataset.variables[name]
        for dim in set(source.dims) - set(self.plane):
            at = self.picked.get(dim, np.arange(source.sizes[dim]))
            steps = [
                source.isel({dim: int(step)})
                for step in at[np.unique(np.linspace(0, len(at) - 1, 9).astype(int))]
            ]
            source = steps[0].compute()
            if not all(np.allclose(step.values, source.values, 0, 1e-4, True) for step in steps[1:]):
                raise InputError(
                    f'The grid moves, as a nest that follows a storm does: "{name}" changes with "{dim}". '
                    f"Choose one time of one file, as with --index {dim}=0."
                )
        source = source.to_base_variable().compute().transpose(*self.plane)
        return source.copy(data=in_degrees(name, source)) if angles else source

    @cached_property
    def angles(self) -> dict[Hashable, xr.Variable]:
        return self._pair(angles=True)

    @cached_property
    def has_axes(self) -> bool:
        """Whether y and x have coordinates that are more than a count."""
        axes = [self.dataset.variables.get(dim) for dim in self.plane]
        return all(
            axis is not None
            and bool(units.stated(axis) or (axis.dtype.kind == "f" and (np.diff(axis.values) != 1).any()))
            for axis in axes
        )

    @cached_property
    def points(self) -> np.ndarray | None:
        """Each node's position, (3, y, x) in metres."""
        if self.angles:
            return _without_holes(_in_space(*(angles.values for angles in self.angles.values())))
        if not self.has_axes:
            flat = [v.values * (units.metres(units.stated(v)) or np.nan) for v in self._pair(False).values()]
            return np.stack([*flat, 0 * flat[0]]) if flat and np.isfinite(flat).any() else None
        if (
            not self.mapping
            or (crs := projection(self.mapping)) is None
            or not (crs.is_projected or crs.is_derived)
        ):
            return None
        y, x = (self.dataset.variables[dim] for dim in self.plane)
        scales = [
            1.0
            if crs.is_geographic
            else (units.metres(units.stated(a) or "m") or np.nan) / crs.axis_info[0].unit_conversion_factor
            for a in (x, y)
        ]
        lon, lat = _projector(crs).transform(
            *np.meshgrid(x.values * scales[0], y.values * scales[1]), direction="INVERSE"
        )
        known = np.isfinite(lon)
        return _in_space(*np.where(known, [lon, lat], np.nan)) if known.any() else None

    def with_axes(self) -> xr.Dataset:
        """The dataset with coordinates for a y and an x that are only counted, if it says where they lie."""
        if self.has_axes:
            return self.dataset
        axes = self._own_axes() or self._measured_axes() or ()
        return self.dataset.assign_coords(
            {dim: (dim, *axis) for dim, axis in zip(self.plane, axes, strict=False)}
        )

    def _own_axes(self) -> list[tuple[np.ndarray, dict[str, str]]] | None:
        """Latitude and longitude, or the projection's y and x, or the stated steps."""
        attrs = self.dataset.attrs | self.dataset.variables[self.first].attrs
        if self.angles:
            lon, lat = (angles.values for angles in self.angles.values())
            if not np.ptp(lon) + np.ptp(lat):  # an idealised run, which is nowhere
                self.angles = {}
            elif np.ptp(lon, axis=0).max() < 1e-4 and np.ptp(lat, axis=1).max() < 1e-4:
                return [(lat[:, 0], LATITUDE), (lon[0], LONGITUDE)]
        number = partial(units.stated_number, attrs)
        steps = [number(f"GRIB_D{axis}InMetres") or number(f"D{axis.upper()}") for axis in "yx"]
        if not all(steps) or number("MAP_PROJ") == 6:
            return None
        signs = 2 * number("GRIB_jScansPositively", 1) - 1, 1 - 2 * number("GRIB_iScansNegatively")
        lines = [
            np.arange(self.dataset.sizes[dim]) * step * sign
            for dim, step, sign in zip(self.plane, steps, signs, strict=True)
        ]
        if self.angles and self.mapping and (crs := projection(self.mapping)) is not None:
            x, y = _projector(crs).transform(lon, lat)
            starts = y - lines[0][:, None], x - lines[1]
            if max(map(np.ptp, starts)) < 0.5 * min(steps):
                return [
                    (line + start.mean(), {"units": "m", "standard_name": f"projection_{axis}_coordinate"})
                    for line, start, axis in zip(lines, starts, "yx", strict=True)
                ]
        self.mapping = {}
        return [(line, {"units": "m"}) for line in lines]

    def _measured_axes(self) -> list[tuple[np.ndarray, dict[str, str]]] | None:
        """Typical distances along the grid's lines, such that y lies to the left of x, seen from above."""
        if (points := self.points) is None or min(points.shape[1:]) < 2:
            return None
        along_y, along_x = np.diff(points, axis=1), np.diff(points, axis=2)
        up = points[:, 1:, 1:] if self.angles else np.array([0, 0, 1])[:, None, None]
        self.mirrored = bool(
            np.nanmedian((np.cross(along_x[:, 1:], along_y[:, :, 1:], axis=0) * up).sum(0)) < 0
        )
        across, down = along_x[:, 1:], along_y[:, :, 1:]
        with np.errstate(invalid="ignore"):
            cosines = (across * down).sum(0) / np.linalg.norm(across, axis=0) / np.linalg.norm(down, axis=0)
        self.skew = float(np.degrees(np.arcsin(np.nanmedian(np.abs(cosines)).clip(max=1))))
        self.curvilinear, self.mapping, lines = True, {}, []
        # Steps that give each cell its true shape, as nearly as one step a row and one a column can.
        points_apart = (np.linalg.norm(np.gradient(points, axis=axis), axis=0) for axis in (1, 2))
        high, wide = (np.ma.log(np.ma.masked_invalid(lengths)) for lengths in points_apart)
        columns = (wide - high - (wide - high).mean(axis=1, keepdims=True)).mean(axis=0) + wide.mean()
        for logs in ((high - wide + columns).mean(axis=1), columns):
            steps = np.exp(logs.filled(logs.mean()))
            line = np.append(0, (steps[1:] + steps[:-1]).cumsum() / 2)
            lines.append(np.linspace(0, line[-1], len(line)) if is_even(line) else line)
        lines[0] = lines[0][-1] - lines[0] if self.mirrored else lines[0]
        return [
            (line, {"units": "m", "long_name": f"{axis} along the grid"})
            for line, axis in zip(lines, "yx", strict=True)
        ]

    def tangents(
        self, at: Mapping[Hashable, np.ndarray], axes: Mapping[str, xr.Variable]
    ) -> np.ndarray | None:
        """(2, 3, y, x): the move in space for a unit of x, and of y, at the nodes `at` with these axes."""
        if self.points is None:
            return None
        points = self.points[:, at[self.plane[0]][:, None], at[self.plane[1]]]
        found = np.stack(
            [
                np.gradient(points, axes[role].values, axis=axis, edge_order=2 if axes[role].size > 2 else 1)
                for role, axis in (("x", 2), ("y", 1))
            ]
        )
        if (unknown := np.isnan(found).any(axis=(0, 1))).any():
            from scipy.ndimage import distance_transform_edt

            found = found[:, :, *distance_transform_edt(unknown, return_distances=False, return_indices=True)]
        return found

    def stretch(
        self, at: Mapping[Hashable, np.ndarray], axes: Mapping[str, xr.Variable]
    ) -> np.ndarray | None:
        """See `Grid.stretch`."""
        metres = [units.metres(units.stated(axes[role])) for role in "xy"]
        if not all(metres) or (tangents := self.tangents(at, axes)) is None:
            return None
        lengths = np.linalg.norm(tangents, axis=1) / np.array(metres)[:, None, None]
        # A float32 longitude is good to a metre or so, which would make small cells look uneven.
        width = int(np.fmin(4000 / (np.diff(axes["x"].values).mean() * metres[0]), 51)) | 1
        if width > 1 and any(angles.dtype == np.float32 for angles in self.angles.values()):
            from scipy.ndimage import uniform_filter

            lengths = uniform_filter(lengths, (1, width, width), mode="reflect")
        return np.maximum(lengths, 1e-3)
