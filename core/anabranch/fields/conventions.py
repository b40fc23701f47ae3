"""What one file says in its writer's own way: its times, its experiment versions, its NEMO grid."""

import re
from collections.abc import Collection, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields.axes import role_of
from anabranch.fields.gaps import values_at
from anabranch.fields.lazy import computed


def decoded(dataset: xr.Dataset, chosen: Collection[str] = ()) -> xr.Dataset:
    """With a coordinate for each axis that the file describes anywhere. Decoding twice changes nothing."""
    for dim in dataset.dims:
        if (coordinate := _coordinate(dataset, dim)) is not None:
            dataset = dataset.assign_coords({dim: coordinate})
    if "expver" in dataset.dims and "expver" not in chosen:
        dataset = _one_version(dataset)
    return _on_own_nemo_grid(dataset)


def _coordinate(dataset: xr.Dataset, dim: Hashable) -> xr.Variable | None:
    """A better coordinate than the dimension has, if there is one."""
    own, role = dataset.variables.get(dim), role_of(dataset, dim)[0]
    if own is not None and role == "time" and (own.dtype.kind not in "fiu" or "units" in own.attrs):
        return _dates(dim, own)
    if own is not None and role != "time":
        return None
    along = {n: v for n, v in dataset.variables.items() if v.dims == (dim,) and n != dim}
    if "Times" in along:
        return _dates("Times", along["Times"])
    for name, other in along.items():
        its_role, sure = role_of(dataset, name)
        dated = other.dtype.kind == "M" or (other.dtype.kind == "O" and its_role == "time")
        named = sure == 2 or re.fullmatch("x?time|depth|lat(itude)?|lon(gitude)?|x|y", str(name).lower())
        if (dated or (own is None and named)) and its_role and role in (its_role, None if dated else ""):
            other = other.to_base_variable()
            if name == "XTIME" and not dated:  # WRF 3 gives its units only in words
                other.attrs = {"units": "minutes"}
            elif its_role in "xy" and "units" not in other.attrs and re.search("l(at|on)", str(name)):
                other.attrs = {"units": "degrees"}
            better = _dates(name, other) if its_role == "time" else None
            return other if better is None else better
    return None


def _dates(name: Hashable, times: xr.Variable) -> xr.Variable | None:
    """Dates from text, as WRF writes them, or from CDO's numbers such as 20200131.5."""
    unit, values = str(times.attrs.get("units", "")), times.values
    if not len(values) or not (" as %" in unit or isinstance(values[0], str | bytes)):
        return None
    import cftime

    days = np.zeros(len(values))
    try:
        if unit.startswith("day as %Y%m%d"):
            whole, days = np.divmod(values.astype(float), 1)
            parts = [(int(day) // 10000, int(day) // 100 % 100, int(day) % 100) for day in whole]
        else:
            form = r"(\d{4})-(\d\d)-(\d\d)(?:[T_ ](\d\d)[:_](\d\d)(?:[:_](\d\d)(?:\.0*)?)?)?Z?\s*"
            found: list[Any] = [re.fullmatch(form, text) for text in values.astype(str)]
            parts = [tuple(map(int, match.groups("0"))) for match in found]  # type: ignore[misc]
        calendar = str(times.attrs.get("calendar", "")).lower() or "proleptic_gregorian"
        dates = np.array([cftime.datetime(*part, calendar=calendar) for part in parts])
    except (AttributeError, ValueError, OverflowError):
        if " as %" not in unit and name != "Times":  # labels, such as months' names, which --select takes
            return None
        raise InputError(
            f'The times "{name}" are not understood: they begin with {values[0]!s}, and their units are '
            f'"{unit}". Save them as ISO dates, or with units such as "hours since 2020-01-01".'
        ) from None
    dates = dates + np.round(days * 86400).astype("timedelta64[s]").astype(object)
    if calendar in ("standard", "gregorian", "proleptic_gregorian"):
        with suppress(ValueError):
            dates = np.array([date.isoformat() for date in dates], "datetime64[s]")
    return xr.Variable(times.dims, dates, {"standard_name": "time"})


def _one_version(dataset: xr.Dataset) -> xr.Dataset:
    """ERA5 (expver 1) where it has values, and the provisional ERA5T (5) elsewhere."""
    versions = np.argsort(dataset["expver"].values)

    def merge(source: xr.Variable, at: dict[Any, np.ndarray]) -> np.ndarray:
        both = values_at(source, {"expver": versions} | at)
        return np.take_along_axis(both, np.isfinite(both).argmax(axis=0)[None], axis=0)[0]

    merged = {
        name: computed({d: n for d, n in v.sizes.items() if d != "expver"}, v, partial(merge, v))
        for name, v in dataset.variables.items()
        if "expver" in v.dims and v.ndim > 1 and v.dtype.kind in "fiu"
    }
    return dataset.drop_dims("expver").assign(merged)


def _on_own_nemo_grid(dataset: xr.Dataset) -> xr.Dataset:
    """NEMO's U and V files call their axes x and y, as its T files do, but lie half a cell further on."""
    if "nav_lon" not in dataset.variables or not {"x", "y"} <= set(dataset.dims):
        return dataset
    said = " ".join([*map(str, dataset.dims), *(str(dataset.attrs.get(k)) for k in ("name", "description"))])
    points = {
        "".join(found).upper()
        for found in re.findall(r"depth([tuv])\b|grid_?([TUV])\b|ocean ([TUV]) grid", said)
    }
    if points not in ({"U"}, {"V"}):
        return dataset
    names = [
        name for name in ("x", "y", "nav_lon", "nav_lat") if name in dataset.dims or name in dataset.variables
    ]
    return dataset.rename({name: f"{name}_grid_{min(points)}" for name in names})
