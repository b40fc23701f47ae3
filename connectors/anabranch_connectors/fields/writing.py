"""Writes results: NetCDF in flat memory, and labels in the geometry of a NIfTI or VTK input."""

import json
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Any

import netCDF4
import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch_connectors.fields.images import places_along

# The NetCDF library is not thread-safe, and xarray's own lock does not cover opening a file.
NETCDF_LOCK = threading.RLock()
# An engine that is given by name makes xarray import every other that is installed.
NETCDF_ACCESS: dict[str, Any] = {"engine": xr.backends.NetCDF4BackendEntrypoint, "lock": NETCDF_LOCK}
_SLAB_BYTES, _CHUNK_BYTES = 16 << 20, 1 << 20


@contextmanager
def in_place_when_whole(path: Path) -> Iterator[Path]:
    partial = path.with_name(f".partial-{path.name}")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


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

    `progress` gets the share done after each slab, and may raise to stop the writing.
    """
    dataset = dataset.drop_encoding()
    dataset.attrs = _storable({"Conventions": "CF-1.11"} | dataset.attrs)
    for variable in dataset.variables.values():
        variable.attrs = _storable(variable.attrs)
    large = {
        n: a.variable
        for n, a in dataset.data_vars.items()
        if a.nbytes > _SLAB_BYTES and a.dtype.kind in "fiu"
    }
    small = dataset.drop_vars(large)
    encoding = {name: {"_FillValue": None} for name in small.indexes if small[name].dtype.kind == "f"}
    with NETCDF_LOCK, in_place_when_whole(Path(path)) as partial:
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


def label_suffixes(result: xr.Dataset) -> tuple[str, ...]:
    """The formats that `write_labels` offers for this result: NetCDF, and the input's own."""
    own = {"nifti": (".nii.gz",), "vtk": (".vti" if "source_extent" in result.attrs else ".vtr",)}
    return (".nc", *own.get(result.attrs.get("source_format", ""), ()))


def _on_source_grid(labels: xr.DataArray, attrs: Mapping[Any, Any], outside: int) -> np.ndarray:
    """The labels as (z, y, x) over the whole input, in its own directions."""
    places, shape = [], []
    for axis in "zyx":
        nodes = places_along(np.atleast_1d(attrs[f"source_{axis}"]), attrs.get("source_on_cells", False))
        if axis not in labels.dims:
            labels = labels.drop_vars(axis, errors="ignore").expand_dims(
                {axis: [attrs.get("source_plane", nodes[0])]}
            )
        places.append(np.abs(labels[axis].values[:, None] - nodes).argmin(axis=1))
        shape.append(len(nodes))
    whole = np.full(shape, outside, np.promote_types(labels.dtype, np.int16))
    whole[np.ix_(*places)] = labels.transpose("z", "y", "x").values
    return whole


def _write_nifti(values: np.ndarray, attrs: Mapping[Any, Any], path: Path) -> None:
    import nibabel

    affine = np.reshape(attrs["source_affine"], (4, 4))
    image = nibabel.Nifti1Image(
        values.T, affine, dtype=np.int32 if values.dtype == np.int64 else values.dtype
    )
    image.set_sform(affine, int(attrs["source_codes"][0]) or "aligned")
    image.set_qform(affine, int(attrs["source_codes"][1]))
    image.header.set_xyzt_units(attrs["source_units"])
    image.header.set_intent("none" if values.dtype.kind == "f" else "label")
    nibabel.save(image, path)


def _write_vtk(values: np.ndarray, name: str, attrs: Mapping[Any, Any], path: Path) -> None:
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData, vtkRectilinearGrid
    from vtkmodules.vtkIOXML import vtkXMLImageDataWriter, vtkXMLRectilinearGridWriter

    grid: Any
    writer: Any
    if "source_extent" in attrs:
        grid, writer = vtkImageData(), vtkXMLImageDataWriter()
        grid.SetExtent(*map(int, attrs["source_extent"]))
        grid.SetOrigin(*attrs["source_origin"])
        grid.SetSpacing(*attrs["source_spacing"])
        grid.SetDirectionMatrix(*attrs["source_direction"])
    else:
        grid, writer = vtkRectilinearGrid(), vtkXMLRectilinearGridWriter()
        nodes = [np.atleast_1d(attrs[f"source_{axis}"]) for axis in "xyz"]
        grid.SetDimensions(*map(len, nodes))
        for axis, along in zip("XYZ", nodes, strict=True):
            getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(along, deep=True))
    array = numpy_to_vtk(values.ravel())
    array.SetName(name)
    (grid.GetCellData() if attrs["source_on_cells"] else grid.GetPointData()).SetScalars(array)
    writer.SetInputData(grid)
    writer.SetFileName(str(path))
    if not writer.Write():
        raise OSError(f"{path} could not be written")


def write_labels(result: xr.Dataset, name: str, path: str | PathLike[str], outside: int = -1) -> None:
    """Writes one variable of a result (from `Fields.result`, or read back), by the path's suffix.

    NIfTI and VTK files cover the whole input in its own geometry, with `outside` beyond the region analysed.
    """
    path, suffixes = Path(path), label_suffixes(result)
    if not path.name.endswith(suffixes) and not (path.suffix == ".nii" and ".nii.gz" in suffixes):
        raise InputError(f"{path.name}: the labels of this input can be written as {' or '.join(suffixes)}.")
    if path.suffix == ".nc":
        write_netcdf(result[[name]], path)
        return
    values = _on_source_grid(result[name], result.attrs, outside)
    with in_place_when_whole(path) as partial:
        if result.attrs["source_format"] == "nifti":
            _write_nifti(values, result.attrs, partial)
        else:
            _write_vtk(values, name, result.attrs, partial)
