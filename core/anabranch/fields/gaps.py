"""The ways in which a file marks a value as missing, beyond those that xarray decodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from anabranch.errors import InputError
from anabranch.fields.lazy import take

# What NetCDF gives for data that was never written, without declaring it. For floats it is 9.97e36.
_UNWRITTEN = {"i2": -32767, "u2": 65535, "i4": -2147483647, "u4": 4294967295}
_LARGEST_VALUE = 1e30
_MARKS = ("missing_value", "fillvalue", "fill_value", "_fillvalue", "missing", "nodata", "_nodata")


def _numbers(source: xr.Variable, key: str, value: Any) -> np.ndarray:
    """The values of an attribute, unpacked if they are of the stored kind."""
    numbers, encoding = np.atleast_1d(value), source.encoding
    if numbers.dtype.kind not in "fiu":
        try:
            numbers = np.array([float(word.rstrip("f")) for word in str(value).replace(",", " ").split()])
        except ValueError:
            raise InputError(f'A variable\'s {key} is "{value}", but it must be made of numbers.') from None
    if np.dtype(encoding.get("dtype", float)).kind in "iu" and (numbers.dtype.kind in "iu" or key in _MARKS):
        if str(encoding.get("_Unsigned")).lower() == "true":
            numbers = numbers.astype(float) % 256 ** np.dtype(encoding["dtype"]).itemsize
        return numbers * float(encoding.get("scale_factor", 1)) + float(encoding.get("add_offset", 0))
    return numbers.astype(float)


def values_at(source: xr.Variable, positions: Mapping[Any, np.ndarray]) -> np.ndarray:
    """As `take`, into a new float array with every axis at its full length, and NaN for every gap."""
    values = np.empty([len(at) for at in positions.values()], np.result_type(source.dtype, np.float32))
    values[...] = take(source, positions)
    said = {str(key).lower(): value for key, value in (source.encoding | source.attrs).items()}
    stored = np.dtype(said.get("dtype", float))
    if "_FillValue" in source.encoding and "_FillValue" not in source.attrs:
        del said["_fillvalue"]  # xarray has applied it
    elif "source" in source.encoding and not {"_fillvalue", "_unsigned"} & set(said):
        said["_fillvalue"] = _UNWRITTEN.get(stored.str[1:], np.nan)
    if "missing_value" in source.encoding and stored.kind in "iu":
        del said["missing_value"]
    scale = float(said.get("scale_factor", 1))
    slack = 0.25 * abs(scale) * (stored.kind in "iu")
    low, high = -_LARGEST_VALUE, _LARGEST_VALUE
    for key in {"valid_range", "valid_min", "valid_max"} & set(said):
        edges = _numbers(source, key, said[key])
        ranged = key == "valid_range" and len(edges) == 2
        lower = (key == "valid_min") == (scale > 0 or np.asarray(said[key]).dtype.kind not in "iu")
        low = edges.min() - slack if ranged or (len(edges) == 1 and lower) else low
        high = edges.max() + slack if ranged or (len(edges) == 1 and not lower) else high
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    if least < low or most > high:
        values[(values < low) | (values > high)] = np.nan
    for key in set(_MARKS) & set(said):
        for mark in _numbers(source, key, np.nan if said[key] is None else said[key]):
            near = slack or 2e-7 * abs(mark)  # a float64 mark in float32 data
            if least - near <= mark <= most + near:
                values[np.abs(values - mark) <= near] = np.nan
    return values
