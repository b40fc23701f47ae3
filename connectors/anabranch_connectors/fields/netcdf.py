"""NetCDF: opening it under one lock, and writing it in flat memory."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from anabranch.fields import in_standard_form, like_input
from anabranch_connectors.fields.partial import in_place_when_whole

# The NetCDF library is not thread-safe, and xarray's own lock does not cover opening a file.
_LOCK = threading.RLock()
_SLAB_BYTES, _CHUNK_BYTES = 16 << 20, 1 << 20


def open_as_stored(path: Path, **options: Any) -> xr.Dataset:
    """`options` are those of `xarray.open_dataset`."""
    # An engine that is given by name makes xarray import every other that is installed.
    with _LOCK:
        return xr.open_dataset(path, engine=xr.backends.NetCDF4BackendEntrypoint, lock=_LOCK, **options)


def open_netcdf(path: Path, **options: Any) -> xr.Dataset:
    """What was given to `write_netcdf`: a result has its standard axes again.

    >>> write_netcdf(xr.Dataset({"depth": ("x", [3.0, 4.0])}), "sea.nc")
    >>> with open_netcdf(Path("sea.nc")) as dataset:
    ...     dataset.depth.values.tolist()
    [3.0, 4.0]
    """
    file = open_as_stored(path, **options)
    dataset = in_standard_form(file).copy()
    dataset.set_close(file.close)
    return dataset


def _storable(attrs: Mapping[Any, Any]) -> dict[Any, Any]:
    """NetCDF attributes are text, numbers or lists of numbers. Anything else is stored as JSON."""

    def store(value: Any) -> Any:
        numbers = isinstance(value, list | tuple) and value and all(type(v) in (int, float) for v in value)
        if isinstance(value, bool | np.bool_):
            return int(value)
        plain = isinstance(value, str | int | float | np.number | np.ndarray)
        return value if plain or numbers else json.dumps(value, default=str)

    return {key: store(value) for key, value in attrs.items() if value is not None}


def _piece(variable: xr.Variable, most_bytes: int) -> tuple[int, ...]:
    """The shape of the largest run of values, in storage order, that fits."""
    room, sides = most_bytes // variable.dtype.itemsize, []
    for size in reversed(variable.shape):
        sides.append(max(min(size, room), 1))
        room //= size
    return tuple(reversed(sides))


def _slabs(variable: xr.Variable) -> Iterator[tuple[slice, ...]]:
    sides = zip(variable.shape, _piece(variable, _SLAB_BYTES), strict=True)
    return product(
        *([slice(at, min(at + step, size)) for at in range(0, size, step)] for size, step in sides)
    )


def write_netcdf(
    dataset: xr.Dataset, path: str | PathLike[str], progress: Callable[[float], object] | None = None
) -> None:
    """Writes large variables slab by slab, so a lazy one is never held whole. No partial file is left.

    A result gets its input's dimension names, coordinates and projection. `progress` gets the share done
    after each slab, and may raise to stop the writing.

    >>> write_netcdf(xr.Dataset({"depth": ("x", [3.0, 4.0])}), "sea.nc")
    >>> xr.load_dataset("sea.nc").depth.values.tolist()
    [3.0, 4.0]
    """
    dataset = like_input(dataset).drop_encoding()
    dataset.attrs = _storable({"Conventions": "CF-1.11"} | dataset.attrs)
    for variable in dataset.variables.values():
        variable.attrs = _storable(variable.attrs)
    large = {
        n: a.variable
        for n, a in dataset.data_vars.items()
        if a.nbytes > _SLAB_BYTES and a.dtype.kind in "fiu"
    }
    for name, variable in large.items():  # xarray does this for those that it writes
        if beside := [str(c) for c in dataset[name].coords if c not in variable.dims]:
            variable.attrs["coordinates"] = " ".join(beside)
    small = dataset.drop_vars(large)
    encoding = {name: {"_FillValue": None} for name in small.indexes if small[name].dtype.kind == "f"}
    with _LOCK, in_place_when_whole(Path(path)) as partial:
        small.to_netcdf(partial, engine="netcdf4", encoding=encoding)
        if large:
            _append_in_slabs(large, partial, progress)


def _append_in_slabs(
    large: Mapping[Any, xr.Variable], path: Path, progress: Callable[[float], object] | None
) -> None:
    with netCDF4.Dataset(path, "a") as file:
        file.set_fill_off()
        work = []
        for name, variable in large.items():
            for dim in set(variable.dims) - set(file.dimensions):
                file.createDimension(str(dim), variable.sizes[dim])
            # Labels shrink a hundredfold; measured values hardly at all, and slowly. The library's own
            # chunks would lie across many slabs, and be packed again for each.
            packing: dict[str, Any] = {
                "zlib": True,
                "complevel": 1,
                "chunksizes": _piece(variable, _CHUNK_BYTES),
            }
            options = {} if variable.dtype.kind == "f" else packing
            target = file.createVariable(str(name), variable.dtype, tuple(map(str, variable.dims)), **options)
            target.setncatts(variable.attrs)
            target.set_auto_maskandscale(False)
            slabs = enumerate(_slabs(variable))
            work += [(order, target, variable, slab) for order, slab in slabs]
        # Slab by slab across variables: u and v of a realization are computed together.
        for done, (_, target, variable, slab) in enumerate(sorted(work, key=lambda item: item[0]), 1):
            target[slab] = variable[slab].values
            if progress:
                progress(done / len(work))
