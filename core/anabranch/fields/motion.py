"""How a vector's components relate to the grid and the clock: directions, speeds and elapsed time."""

import re

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields import units
from anabranch.fields.axes import points_down
from anabranch.fields.grid import Grid
from anabranch.fields.layout import GridLayout
from anabranch.fields.models import ON_FACES


def elapsed_times(data: xr.Dataset, grid: Grid, notes: list[str]) -> tuple[np.ndarray, str]:
    """Time since the first step, and its units: "s" whenever they can be known."""
    if "time" not in data.dims:
        return np.zeros(1), "s" if grid.spherical else ""
    time = data.variables["time"]
    elapsed = time.values - time.values[0]
    if elapsed.dtype.kind in "mO":
        return elapsed.astype("timedelta64[us]") / np.timedelta64(1, "s"), "s"
    if not units.stated(time) and (grid.spherical or units.metres(units.stated(data.variables["x"]))):
        taken = "hours" if grid.spherical else "seconds"
        notes.append(
            f"The times have no units. Taking {taken}; --units {time.attrs['long_name']}=UNITS sets them."
        )
        time.attrs |= {"units": "hours"} if grid.spherical else {}
    factor = units.seconds(units.stated(time))
    return elapsed * (factor or 1.0), "s" if factor else units.stated(time)


def _scale(speed: str, length: str, time: str) -> float | None:
    """Lengths for each unit of time, at a speed of 1. A unit that is not stated agrees with the others."""
    if not speed:
        return 1.0
    if not length:  # then only the unit of time counts
        per = re.search(r"(?:/|\sper\s)\s*(.+)|[\s.](\w+?)\W*-1\W?$", speed)
        return 1 / (units.seconds(per[1] or per[2]) or 1) if per and time == "s" else 1.0
    if (metres := units.metres(length)) and (rate := units.metres_per_second(speed)):
        return rate / metres if time in ("s", "") else None
    # A pressure for each second, or a displacement from one frame to the next.
    forms = [f"{length}/{time or 's'}", *([] if time == "s" else [f"{length}/frame", length])]
    return next(filter(None, (units.factor(speed, form) for form in forms)), None) or (
        1.0 if speed.startswith(f"{length}/") and time != "s" else None
    )


def _points_down(name: str, variable: xr.Variable) -> bool:
    positive = str(variable.attrs.get("positive", "")).strip().lower()
    if positive not in ("", "up", "down"):
        raise InputError(f'"{name}" has positive="{positive}", but that must be "up" or "down".')
    return points_down(name, variable)


def speed_scales(data: xr.Dataset, grid: Grid, time_units: str, notes: list[str]) -> tuple[float, ...]:
    """See `Fields.scales`. That of a w which cannot carry a particle between the levels is NaN."""
    named = data.variables
    if grid.spherical and not (units.stated(named["u"]) or units.stated(named["v"])):
        notes.append("The velocities have no units. Taking m/s; --units NAME=UNITS sets them.")
        named["u"].attrs["units"] = "m/s"
    for one, other in ("uv", "vu", "xy", "yx"):
        if units.stated(named[other]) and not units.stated(named[one]):
            named[one].attrs["units"] = units.stated(named[other])
    scales = []
    for component, axis in zip(map(str, data.data_vars), "xyz", strict=False):
        name, speed = named[component].attrs["source_name"], units.stated(named[component])
        along = named[axis].attrs["long_name"]
        length = "m" if grid.spherical and axis != "z" else units.stated(named[axis])
        scale = _scale(speed, length, time_units)
        if not speed and not grid.spherical:  # then it is in the unit of x, whatever its own axis is in
            scale = units.factor(units.stated(named["x"]), length) or 1.0
        if axis == "z":
            pressure = units.pascals(length)
            on_earth = grid.spherical or units.metres(units.stated(named["x"]))
            if (pressure and not speed) or (speed and not length and on_earth) or scale is None:
                scale = np.nan
            elif not pressure and _points_down(along, named["z"]) != _points_down(name, named[component]):
                scale = -scale
        elif scale is None or (grid.spherical and not units.metres_per_second(speed)):
            clock = f' and the times in "{time_units}"' if time_units not in ("", "s") else ""
            raise InputError(
                f'"{name}" is in "{speed}", which is no known speed for "{along}" in "{length}"{clock}. '
                f"Give the units that are meant, as with --units {name}=m/s."
            )
        scales.append(float(scale))
    return tuple(scales)


def grid_angle(dataset: xr.Dataset, u: str, layout: GridLayout, notes: list[str]) -> np.ndarray | None:
    """The angle from east to the grid's x axis at each node, if `u` points east but x does not."""
    attrs, places = dataset.variables[u].attrs, layout.places
    if str(layout.coordinates["x"].attrs.get("standard_name")) == "longitude":
        return None
    said = str(
        str(attrs.get("standard_name", "")) or f"{u} {attrs.get('long_name')} {attrs.get('description')}"
    ).lower()
    eastward = (
        bool(re.search("east|zonal", said)) and not re.search("grid|x_", said) and not attrs.get(ON_FACES)
    )
    if "GRIB_uvRelativeToGrid" in attrs:  # cfgrib calls winds eastward whatever this flag says
        eastward = not units.stated_number(attrs, "GRIB_uvRelativeToGrid")
    elif "GRIB_resolutionAndComponentFlags" in attrs:  # the same flag, where ecCodes does not name it
        eastward = not int(units.stated_number(attrs, "GRIB_resolutionAndComponentFlags")) & 8
    if not eastward:
        if places.mirrored:
            raise InputError(
                f'The grid is stored as its mirror image, and "{u}" does not say where it points. '
                "Give the components standard names, such as eastward_wind and northward_wind."
            )
        return None
    tangents = places.tangents(layout.positions, layout.coordinates)
    if tangents is None or places.points is None:
        if layout.spherical or places.mapping or "grid_mapping" in attrs:
            kind = places.mapping.get("grid_mapping_name") or attrs.get("grid_mapping", "rotated pole")
            raise InputError(
                f'"{u}" points east, but the grid\'s projection ({kind}) is not understood, and the file '
                "gives no latitudes and longitudes to turn it by. Add them, or a CF grid mapping."
            )
        return None
    notes.append("The east and north components were rotated to the axes of the grid.")
    up = places.points[:, layout.positions[places.plane[0]][:, None], layout.positions[places.plane[1]]]
    if not up[2].any():  # a plane, whose own x is east
        return np.arctan2(tangents[0, 1], tangents[0, 0])
    east = np.stack([-up[1], up[0], 0 * up[0]])
    north = np.cross(up / np.linalg.norm(up, axis=0), east, axis=0)
    return np.arctan2((tangents[0] * north).sum(axis=0), (tangents[0] * east).sum(axis=0))
