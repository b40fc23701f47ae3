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


def _marks(source: xr.Variable) -> dict[str, Any]:
    """What the variable says of its gaps that xarray has not applied."""
    encoding, keys = source.encoding, (*_MARKS, "valid_range", "valid_min", "valid_max")
    said = {str(key).lower(): value for key, value in source.attrs.items() if str(key).lower() in keys}
    stored = np.dtype(encoding.get("dtype", float))
    if (
        "source" in encoding
        and not {"_FillValue", "_Unsigned"} & set(encoding)
        and stored.str[1:] in _UNWRITTEN
    ):
        said.setdefault("_fillvalue", _UNWRITTEN[stored.str[1:]])
    mark = np.asarray(encoding.get("missing_value", np.zeros((), stored)))
    if mark.dtype != stored and (stored.kind == "f" or mark.dtype.kind not in "fiu"):  # never exactly equal
        said["missing_value"] = encoding["missing_value"]
    return said


def marked(source: xr.Variable) -> bool:
    return bool(_marks(source))


def values_at(source: xr.Variable, positions: Mapping[Any, np.ndarray]) -> np.ndarray:
    """As `take`, into a new float array with every axis at its full length, and NaN for every gap."""
    values = np.empty([len(at) for at in positions.values()], np.result_type(source.dtype, np.float32))
    values[...] = take(source, positions)
    scale = float(source.encoding.get("scale_factor", 1))
    slack = 0.25 * abs(scale) * (np.dtype(source.encoding.get("dtype", float)).kind in "iu")
    least, most = np.fmin.reduce(values, axis=None), np.fmax.reduce(values, axis=None)
    low, high = -_LARGEST_VALUE, _LARGEST_VALUE
    for key, said in _marks(source).items():
        numbers = _numbers(source, key, said)
        if key in _MARKS:
            for mark in numbers[np.isfinite(numbers)]:
                near = slack or 2e-7 * abs(mark)  # a float64 mark in float32 data
                if least - near <= mark <= most + near:
                    values[np.abs(values - mark) <= near] = np.nan
        elif len(numbers) != 1 + (key == "valid_range"):
            raise InputError(f'A variable\'s {key} is "{said}", but it needs one number for each limit.')
        elif key == "valid_range":
            low, high = numbers.min() - slack, numbers.max() + slack
        elif (key == "valid_min") == (scale > 0):
            low = numbers[0] - slack
        else:
            high = numbers[0] + slack
    if least < low or most > high:
        values[(values < low) | (values > high)] = np.nan
    return values
