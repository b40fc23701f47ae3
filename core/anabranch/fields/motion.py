"""How a vector's components relate to the grid and the clock: directions, speeds and elapsed time."""

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields import units
from anabranch.fields.grid import Grid
from anabranch.fields.layout import GridLayout, geographic


def _units(array: xr.DataArray | xr.Variable) -> str:
    return str(array.attrs.get("units", "")).strip()


def elapsed_times(data: xr.Dataset, grid: Grid, notes: list[str]) -> tuple[np.ndarray, str]:
    """Time since the first step, and its units: "s" whenever they can be known."""
    if "time" not in data.dims:
        return np.zeros(1), "s" if grid.spherical else ""
    time = data["time"]
    elapsed = time.values - time.values[0]
    if elapsed.dtype.kind in "mO":
        return elapsed.astype("timedelta64[us]") / np.timedelta64(1, "s"), "s"
    if grid.spherical and not _units(time):
        notes.append(
            f"The times have no units. Taking hours; --units {time.attrs['long_name']}=UNITS sets them."
        )
        time.attrs["units"] = "hours"
    if _units(time).startswith("month"):
        return elapsed * (units.seconds("year") or 0) / 12, "s"
    factor = units.seconds(_units(time))
    return elapsed * (factor or 1.0), "s" if factor else _units(time)


def speed_scales(data: xr.Dataset, grid: Grid, time_units: str, notes: list[str]) -> tuple[float, ...]:
    """See `Fields.scales`. Where a unit is missing, it is taken to agree with the others."""
    named = data.variables
    if grid.spherical and not (_units(named["u"]) and _units(named["v"])):
        notes.append("The velocities have no units. Taking m/s; --units NAME=UNITS sets them.")
        for component in "uv":
            named[component].attrs["units"] = _units(named["u"]) or _units(named["v"]) or "m/s"
    scales = []
    for component, axis in zip(map(str, data.data_vars), "xyz", strict=False):
        name, unit = named[component].attrs["source_name"], _units(named[component])
        speed, axis_unit = units.metres_per_second(unit), _units(named[axis])
        length = 1.0 if grid.spherical and axis != "z" else units.metres(axis_unit)
        top, bottom = units.split_rate(unit) or ("", "")
        duration = units.seconds(bottom) or 1.0
        if grid.spherical and axis != "z" and not speed:
            raise InputError(
                f'"{name}" is in "{unit}", which is no known speed. Pass --units {name}=m/s, or km/h.'
            )
        if axis == "z" and units.pascals(axis_unit):
            # A velocity in m/s cannot move a particle between pressure levels.
            scales.append((units.pascals(top) or np.nan) / duration / (units.pascals(axis_unit) or 1))
            continue
        scale = speed / length if speed and length else 1 / duration if time_units == "s" else 1.0
        if axis == "z":
            down = (
                named["z"].attrs.get("positive") == "down" or named["z"].attrs.get("standard_name") == "depth"
            )
            if down and "down" not in str(named[component].attrs.get("standard_name", "")):
                scale = -scale
            if speed and not length and (grid.spherical or units.metres(_units(named["x"]))):
                scale = np.nan
        scales.append(float(scale))
    return tuple(scales)


def grid_angle(dataset: xr.Dataset, u: str, layout: GridLayout) -> np.ndarray | None:
    """The angle from east to the grid's x axis at each node, if `u` points east but x does not."""
    attrs = dataset.variables[u].attrs
    eastward = "eastward" in str(attrs.get("standard_name")) and not str(attrs["standard_name"]).startswith(
        "grid"
    )
    if "GRIB_uvRelativeToGrid" in attrs:  # cfgrib calls winds eastward whatever this flag says
        eastward = not int(attrs["GRIB_uvRelativeToGrid"])
    elif "GRIB_resolutionAndComponentFlags" in attrs:  # the same flag, where ecCodes does not name it
        eastward = not int(attrs["GRIB_resolutionAndComponentFlags"]) & 8
    x_name = str(layout.coordinates["x"].attrs.get("standard_name"))
    if not eastward or x_name == "longitude":
        return None
    y, x = layout.dims["y"], layout.dims["x"]
    if (degrees := geographic(dataset, (y, x))) is None:
        if x_name == "grid_longitude":
            raise InputError(
                f'"{u}" points east, but the grid has a rotated pole and the file gives no true latitudes '
                "and longitudes to turn it by. Interpolate it to a latitude-longitude grid first."
            )
        return None
    lon, lat = (np.radians(values[np.ix_(layout.positions[y], layout.positions[x])]) for values in degrees)
    # By way of points in space, which have no seam and no pole.
    points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    dx, dy, dz = np.gradient(points, axis=2, edge_order=2 if lon.shape[1] > 2 else 1)
    east = dy * np.cos(lon) - dx * np.sin(lon)
    north = dz * np.cos(lat) - (dx * np.cos(lon) + dy * np.sin(lon)) * np.sin(lat)
    return np.arctan2(north, east)
