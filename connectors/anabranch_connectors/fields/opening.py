"""Opens files of any supported format as one lazy Dataset."""

import warnings
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from importlib.util import find_spec
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch_connectors.fields.arrays import open_npy, open_npz
from anabranch_connectors.fields.combining import combine
from anabranch_connectors.fields.confinement import confine_folder, confine_hdf5, refuse_pickles
from anabranch_connectors.fields.images import open_nifti, open_vtk
from anabranch_connectors.fields.netcdf import open_as_stored
from anabranch_connectors.fields.piv import open_piv

_GRIB_KEYS = ["DxInMetres", "DyInMetres", "resolutionAndComponentFlags", "projString"]


def _open_with(opener: Callable[..., xr.Dataset], path: Path, **options: Any) -> xr.Dataset:
    try:
        return opener(path.absolute(), cache=False, decode_timedelta=False, **options)
    except ValueError:  # such as "months since", which no calendar defines
        dataset = opener(path.absolute(), cache=False, decode_times=False, decode_timedelta=False, **options)
    for dim in list(dataset.indexes):  # one variable's odd units must not leave the axes undecoded
        with suppress(ValueError):
            dataset.coords[dim] = xr.decode_cf(
                xr.Dataset(coords={dim: dataset.variables[dim]}), decode_timedelta=False
            ).variables[dim]
    return dataset


def _open_netcdf(path: Path) -> list[xr.Dataset]:
    dataset = _open_with(open_as_stored, path)
    stored = sum(v.size * np.dtype(v.encoding["dtype"]).itemsize for v in dataset.variables.values())
    # The library reads zeros from beyond the end of a classic file, with no complaint.
    with path.open("rb") as file:
        if file.read(3) == b"CDF" and stored > path.stat().st_size:
            dataset.close()
            raise InputError(
                f"{path.name} is cut short: it has {path.stat().st_size:,} bytes, and its variables "
                f"need {stored:,}. Copy or download it again."
            )
    return [dataset]


def _open_zarr(path: Path) -> list[xr.Dataset]:
    refuse_pickles(path)
    return [_open_with(xr.open_dataset, path, engine="zarr", consolidated=False)]


def _open_grib(path: Path) -> list[xr.Dataset]:
    import cfgrib

    # An empty index path keeps cfgrib from writing beside the user's file.
    options = {"indexpath": "", "errors": "raise", "read_keys": _GRIB_KEYS}
    parts = cfgrib.open_datasets(str(path), backend_kwargs=options, cache=False, decode_timedelta=True)
    for part in parts:
        attrs = next(iter(part.data_vars.values())).attrs
        if attrs.get("GRIB_jPointsAreConsecutive"):  # cfgrib would fold the values into rows all the same
            raise InputError(
                f"{path.name} is stored column by column (jPointsAreConsecutive). Save it by rows."
            )
        # ecCodes lists the longitudes from west to east, whichever way the values run.
        if (
            attrs.get("GRIB_iScansNegatively")
            and "longitude" in part.dims
            and part.longitude[0] < part.longitude[-1]
        ):
            part.coords["longitude"] = part.longitude.variable[::-1]
    return parts


class _Format(NamedTuple):
    name: str
    suffixes: tuple[str, ...]
    read: Callable[[Path], list[xr.Dataset]]
    signatures: tuple[bytes, ...] = ()
    module: str = "xarray"
    extra: str = ""


_FORMATS = (
    _Format("NetCDF", (".nc", ".nc4", ".cdf", ".netcdf", ".h5", ".hdf5"), _open_netcdf, (b"CDF", b"\x89HDF")),
    _Format("GRIB", (".grib", ".grib1", ".grib2", ".grb", ".grb2"), _open_grib, (b"GRIB",), "cfgrib", "grib"),
    _Format("Zarr", (".zarr",), _open_zarr, (), "zarr", "zarr"),
    _Format("NumPy", (".npy",), open_npy, (b"\x93NUMPY",)),
    _Format("NumPy", (".npz",), open_npz),
    _Format("VTK", (".vti", ".vtr", ".vtk"), open_vtk, (), "vtkmodules", "vtk"),
    _Format("NIfTI", (".nii", ".nii.gz"), open_nifti, (), "nibabel", "nifti"),
    _Format("a PIV table", (".txt", ".vec", ".dat", ".csv", ".tsv"), open_piv),
)
SUFFIXES = tuple(suffix for kind in _FORMATS for suffix in kind.suffixes)


def _format_of(path: Path) -> _Format:
    name, start = ".zarr", b""
    if not path.is_dir():
        with path.open("rb") as file:
            name, start = path.name.lower(), file.read(8)
        if not start:
            raise InputError(f"{path.name} is empty.")
    # The content comes first: forecast files are often named like gfs.t00z.pgrb2.f006.
    matches = [kind for kind in _FORMATS if start.startswith(kind.signatures)]
    matches += [kind for kind in _FORMATS if name.endswith(kind.suffixes)]
    if not matches:
        raise InputError(
            f"{path.name} is in no known format of gridded fields. These are: {' '.join(SUFFIXES)}."
        )
    return matches[0]


def _open_one(path: Path, confine: bool) -> list[xr.Dataset]:
    try:
        kind = _format_of(path)
    except OSError as error:
        raise InputError(f"{path} cannot be opened: {error.strerror}.") from None
    if find_spec(kind.module) is None:
        raise InputError(
            f'{path.name} is {kind.name}, which needs an extra: pip install "anabranch[{kind.extra}]".'
        )
    try:
        with warnings.catch_warnings(action="ignore"):
            if confine and kind.name in ("NetCDF", "Zarr"):
                (confine_folder if path.is_dir() else confine_hdf5)(path)
            return kind.read(path)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has errors of its own for a damaged file
        cause = getattr(error, "strerror", None) or str(error).replace(str(path), path.name)
        raise InputError(f"{path.name} cannot be read as {kind.name}: {cause}") from error


def open_fields(
    paths: str | PathLike[str] | Iterable[str | PathLike[str]], confine: bool = False
) -> xr.Dataset:
    """One Dataset from files that hold different variables, times, levels or members. Close it when done.

    Values are read when they are asked for, except from text tables and legacy VTK files. `confine` is for
    files from other people: it refuses those that refer to further files.

    >>> import numpy as np
    >>> np.savez("flow.npz", u=np.ones((3, 4)), v=np.zeros((3, 4)))
    >>> with open_fields("flow.npz") as dataset:
    ...     sorted(dataset.data_vars)
    ['u', 'v']
    """
    files = [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]
    if not files:
        raise InputError("No input file was given.")
    with ExitStack() as opened:
        parts = [(path, opened.enter_context(part)) for path in files for part in _open_one(path, confine)]
        dataset = combine(parts).copy()
        dataset.set_close(opened.pop_all().close)
    return dataset
