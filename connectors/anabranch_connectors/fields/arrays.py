"""NumPy files: .npy with one array, and .npz with fields and their coordinates."""

import zipfile
from functools import cache, partial
from pathlib import Path

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch.fields.axes import role_named
from anabranch.fields.lazy import lazy_variable

_MESHES = {"x", "y", "z", "xx", "yy", "zz", "lon", "lat", "longitude", "latitude"}


def _dims(name: str, shape: tuple[int, ...]) -> list[str]:
    """Numbered from the last, so that arrays of different rank share their y and x."""
    component = None
    if len(shape) >= 3 and name.lower() not in ("u", "v", "w"):
        places = [(len(shape) - 1, (2, 3)), (len(shape) - 3, (2,)), (0, (2, 3) if len(shape) == 4 else ())]
        component = next((axis for axis, sizes in places if shape[axis] in sizes), None)
    numbers = iter(range(len(shape) - (component is not None) - 1, -1, -1))
    return ["component" if axis == component else f"dim_{next(numbers)}" for axis in range(len(shape))]


def open_npy(path: Path) -> list[xr.Dataset]:
    values = np.load(path, mmap_mode="r", allow_pickle=False)
    return [xr.Dataset({path.stem: (_dims(path.stem, values.shape), values)})]


def _member(path: Path, name: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[name]


def _lazy_member(path: Path, name: str, shape: tuple[int, ...], dtype: np.dtype) -> xr.Variable:
    whole = cache(partial(_member, path, name))  # a compressed array cannot be read in part
    return lazy_variable(dict(zip(_dims(name, shape), shape, strict=True)), dtype, lambda box: whole()[box])


def open_npz(path: Path) -> list[xr.Dataset]:
    fields, axes = {}, {}
    with zipfile.ZipFile(path) as archive:
        for entry in [entry for entry in archive.namelist() if entry.endswith(".npy")]:
            with archive.open(entry) as file:
                old = np.lib.format.read_magic(file) == (1, 0)
                header = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
                name, (shape, _, dtype) = entry.removesuffix(".npy"), header(file)
            if (len(shape) == 1 and role_named(name)) or (len(shape) > 1 and name.lower() in _MESHES):
                axes[name] = _member(path, name)
            elif len(shape) > 1:
                fields[name] = _lazy_member(path, name, shape, dtype)
    dataset = xr.Dataset(fields)
    free = sorted(map(str, set(dataset.dims) - {"component"}))
    for name in sorted(axes, key=lambda name: ("x", "y", "z", "time", "member").index(str(role_named(name)))):
        values, fitting = axes[name], free
        if values.ndim > 1:  # from numpy.meshgrid, with either indexing
            varying = [axis for axis in range(values.ndim) if np.ptp(values, axis=axis).any()]
            if len(varying) != 1 and role_named(name) == "z":  # a field, such as a height
                fields_dims = [dim for dim in dataset[next(iter(fields))].dims if dim != "component"]
                dataset[name] = (fields_dims[-values.ndim :], values)
                continue
            if len(varying) != 1:
                raise InputError(
                    f'{path.name}: "{name}" varies along several axes. The grid must be rectilinear.'
                )
            fitting = [dim for dim in free if dim == f"dim_{values.ndim - 1 - varying[0]}"]
            values = np.moveaxis(values, varying[0], 0).reshape(values.shape[varying[0]], -1)[:, 0]
        dim = next((dim for dim in fitting if dataset.sizes[dim] == len(values)), None)
        if dim is None and fields and role_named(name) in ("x", "y"):
            raise InputError(
                f'{path.name}: "{name}" has {len(values)} values, but no axis of the fields has.'
            )
        if dim is not None:
            free.remove(dim)
            dataset = dataset.rename({dim: name}).assign_coords({name: values})
    return [dataset]
