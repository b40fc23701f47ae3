"""Which dimension is the member, the time, the level, y and x: by CF attributes, then by common names."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields import units

ROLES = ("member", "time", "z", "y", "x")
FILE = "file"  # the dimension of files that only their order tells apart
TWIN = "#"  # "level#2" is a second "level", for variables that lie at other levels than the first

_NAMES = {
    "member": r"(ens(emble)?_?)?members?|mem|ens(emble)?\d*|reali[sz]ations?|number|run|sample|perturbation",
    "time": r"t|.*times?(_?counter|_?step)?\d*|steps?|frames?|lead|date|month|day|hour|forecast_period",
    "z": r"n?z\w?|k|p|.*lev(el)?s?\w?|.*depth.*|height.*|alt(itude)?|pres(sure)?|isobaric.*|hybrid\d*|sigma|"
    r"layer|s_rho|bottom_top|slice",
    "y": r"n?y\w?|j|.*lat(itude)?s?(_\d+)?|y[tu]?_.*|rows?|south_north.*|eta_.*",
    "x": r"n?x\w?|i|.*lon(g|gitude)?s?(_\d+)?|x[tu]?_.*|col(umn)?s?|west_east.*|xi_.*",
}
_STANDARD_NAMES = {
    "member": r"realization",
    "time": r"time|forecast_period",
    "z": r"air_pressure|depth|height.*|altitude|model_level_number|(atmosphere|ocean)_.*_coordinate.*",
    "y": r"(grid_)?latitude|projection_y_coordinate",
    "x": r"(grid_)?longitude|projection_x_coordinate",
}
_ANGLE_NAME = re.compile(r"(?<![a-z])[a-z]?(lat(itude)?|lon(g|gitude)?)s?(?![a-z])")
UNNAMED = re.compile(r"(phony_)?dim_?\d+(#.*)?")
_DEGREES = re.compile(r"deg(ree)?s?[ _]?(?:(?P<x>e(ast)?)|(?P<y>n(orth)?))", re.IGNORECASE)


def own_name(dim: Hashable) -> str:
    """A dimension's name in its file."""
    return str(dim).partition(TWIN)[0]


@lru_cache(maxsize=1024)
def role_named(name: str) -> str | None:
    """The role that a user means by a word such as "level" or "lon"."""
    name = own_name(name).lower()
    return next((role for role, pattern in _NAMES.items() if re.fullmatch(pattern, name)), None)


def role_of(dataset: xr.Dataset | xr.Coordinates, name: Hashable) -> tuple[str | None, int]:
    """A coordinate's role, and how sure that is: 2 by attributes, 1 by name, 0 as a last resort."""
    if (coordinate := dataset.variables.get(name)) is not None:
        standard_name = str(coordinate.attrs.get("standard_name", ""))
        unit = str(coordinate.attrs.get("units", ""))
        if standard_name == "forecast_reference_time":
            return "time", 0
        for role, pattern in _STANDARD_NAMES.items():
            if standard_name and re.fullmatch(pattern, standard_name):
                return role, 2
        if degrees := _DEGREES.fullmatch(unit):
            return ("x" if degrees["x"] else "y"), 2
        axis = str(coordinate.attrs.get("axis", "")).lower()
        if axis in ("x", "y", "z", "t", "e"):
            return {"t": "time", "e": "member"}.get(axis, axis), 2
        if coordinate.dtype.kind in "Mm" or " since " in str(coordinate.encoding.get("units", unit)):
            return "time", 2
        if "positive" in coordinate.attrs or units.pascals(unit):
            return "z", 2
    return role_named(str(name)), 1


def find_axes(
    dataset: xr.Dataset,
    sizes: Mapping[Hashable, int],
    given: Mapping[str, str],
    by_position: Sequence[str],
    notes: list[str],
) -> dict[str, Hashable]:
    """The dimension for each role that has one, in standard order.

    Unnamed dimensions (a plain array's) take the free roles in `by_position`, from the last.
    """
    found: dict[str, Hashable] = {}
    for word, name in given.items():
        name = next((str(dim) for dim in sizes if own_name(dim) == name), name)
        if (role := role_named(word)) is None or name not in sizes:
            raise InputError(
                f"--axis {word}={name} needs a role (member, time, level, y or x) and one of the dimensions "
                f"{', '.join(map(str, sizes))}."
            )
        found[role] = name
    guesses = {dim: role_of(dataset, dim) for dim in sizes if dim not in found.values()}
    for role in ROLES:
        ranks = {dim: (sizes[dim] > 1, sure) for dim, (guess, sure) in guesses.items() if guess == role}
        if ranks and role not in found:
            best = [dim for dim, rank in ranks.items() if rank == max(ranks.values())]
            if len(best) > 1 and sizes[best[0]] > 1:
                choices = " or ".join(f"--axis {role}={dim}" for dim in best)
                raise InputError(f"More than one dimension could be the {role} axis. Pass {choices}.")
            found[role] = best[0]
    unnamed = [d for d in sizes if UNNAMED.fullmatch(str(d)) and d not in found.values() and sizes[d] > 1]
    unnamed = [FILE] * (FILE in sizes and FILE not in found.values()) + unnamed
    for dim in unnamed[::-1]:
        wanted = [role for role in by_position if dim != FILE or role in ("member", "time")]
        free = [role for role in wanted if sizes.get(found.get(role), 1) == 1]
        # The ensemble analysis can do without times, but not without members.
        if role := "member" if dim == unnamed[0] and free == ["member", "time"] else next(reversed(free), ""):
            found[role] = dim
            if role in ("member", "time"):
                notes.append(
                    f'Taking "{dim}" ({sizes[dim]}) as the {role} axis; --axis ROLE={dim} changes that.'
                )
    return {role: found[role] for role in ROLES if role in found}


def is_angle(dataset: xr.Dataset | xr.Coordinates, name: Hashable) -> bool:
    """Whether a horizontal coordinate is a longitude or a latitude."""
    if name not in dataset.variables:
        return False
    attrs = dataset.variables[name].attrs
    unit = str(attrs.get("units", "")).lower()
    words = f"{name} {attrs.get('standard_name', '')}".lower()
    if unit.startswith("deg") or re.fullmatch("l(on|at)_rho", own_name(name)):  # pyroms calls these metres
        return True
    return bool(_ANGLE_NAME.search(words)) and not units.metres(unit)


def points_down(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a vertical coordinate, or a vertical velocity, is positive downward."""
    attrs = variable.attrs
    if positive := str(attrs.get("positive", "")).strip().lower():
        return positive == "down"
    words = f"{name} {attrs.get('standard_name')} {attrs.get('long_name')}".lower()
    if variable.ndim > 1:
        return "down" in words
    is_depth = "depth" in words and variable.values.mean() > 0  # depths that are negative are heights
    return bool(is_depth or units.pascals(units.stated(variable)))


def in_degrees(name: Hashable, angles: xr.Variable) -> np.ndarray:
    unit = units.stated(angles)
    if not re.match(r"$|(decimal.)?deg|°|meters$", unit, re.IGNORECASE):
        if (degrees := units.factor(unit, "degree")) is None:
            raise InputError(
                f'"{name}" is in "{unit}", which is no known angle. Pass --units {name}=degrees.'
            )
        return angles.values * degrees
    return angles.values


def as_floats(values: np.ndarray) -> np.ndarray:
    """By way of text, so that a float32 0.1 becomes 0.1."""
    return values.astype(str).astype(float) if values.dtype == np.float32 else values.astype(float)


def converted(coordinate: xr.Variable, like: xr.Variable) -> np.ndarray | None:
    """A coordinate's values in the units of another, or None if they are of another kind."""
    values, own, other = np.atleast_1d(coordinate.values), units.stated(coordinate), units.stated(like)
    if values.dtype.kind not in "fiu" or like.dtype.kind not in "fiu":
        calendars = [getattr(np.ravel(v.values)[0], "calendar", v.dtype.kind) for v in (coordinate, like)]
        return values if calendars[0] == calendars[1] else None
    if own == other or not own or not other or own[:3] == other[:3] == "deg":
        return values
    return values * scale if (scale := units.factor(own, other)) else None


def locate(wanted: xr.Variable, held: xr.Variable, wraps: bool = False) -> np.ndarray:
    """The position in `held` of each value of `wanted`, or -1. Files round their coordinates."""
    targets, values = np.atleast_1d(wanted.values), converted(held, wanted)
    if values is None:
        return np.full(len(targets), -1)
    if values.dtype.kind not in "fiu":
        if values.dtype.kind in "mM":
            values, targets = (times.astype(f"{values.dtype.kind}8[us]") for times in (values, targets))
        places = {value: at for at, value in enumerate(values)}
        return np.array([places.get(value, -1) for value in targets])
    values, targets = values.astype(float), targets.astype(float)
    steps = np.diff(np.unique(values))
    slack = min(0.01 * steps.min(), 1e-4 * np.ptp(values) + 1e-6 * np.abs(values).max()) if len(steps) else 0
    slack = slack or 2e-7 * abs(values[0])
    if wraps:
        values, targets = (values + slack) % 360, (targets + slack) % 360
    order = np.argsort(values)
    at = order[np.searchsorted(values[order], targets - slack).clip(max=len(order) - 1)]
    return np.where(np.abs(values[at] - targets) <= slack, at, -1)


def around_the_globe(longitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray, bool]:
    """Positions from west to east, their longitudes rising through the seam, and whether they go round."""
    turned = np.round(longitudes - longitudes.min(), 4) % 360
    distinct, order = np.unique(turned, return_index=True)
    gaps = np.diff(distinct, append=360.0)
    periodic = len(gaps) > 3 and gaps.max() < 1.5 * np.median(gaps)
    if not periodic:
        order = np.roll(order, -(len(gaps) - 1 - gaps[::-1].argmax()) - 1)
    rising = longitudes[order[0]] + (longitudes[order] - longitudes[order[0]]) % 360
    return order, rising - 360 * (rising[-1] > 360), bool(periodic)
