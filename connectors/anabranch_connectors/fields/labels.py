"""Writes labels alone: as NetCDF, or in the geometry of a NIfTI or VTK input."""

from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch.fields import in_standard_form
from anabranch_connectors.fields.images import places_along
from anabranch_connectors.fields.netcdf import write_netcdf
from anabranch_connectors.fields.partial import in_place_when_whole

_OUTSIDE = -1


def label_suffixes(result: xr.Dataset) -> tuple[str, ...]:
    """The formats that `write_labels` offers for this result: NetCDF, and the input's own.

    >>> from anabranch.volume.examples import radial
    >>> from anabranch.fields import scalar_fields
    >>> fields = scalar_fields(radial(8))
    >>> label_suffixes(fields.result({}))
    ('.nc',)
    """
    own = {"nifti": (".nii.gz",), "vtk": (".vti" if "source_extent" in result.attrs else ".vtr",)}
    return (".nc", *own.get(result.attrs.get("source_format", ""), ()))


def _on_source_grid(labels: xr.DataArray, attrs: Mapping[Any, Any]) -> np.ndarray:
    """The labels over the whole input, in its own directions, with its first voxel axis last."""
    places, shape, order = [], [], attrs.get("source_order", "xyz")[::-1]
    for axis in order:
        nodes = places_along(np.atleast_1d(attrs[f"source_{axis}"]), attrs.get("source_on_cells", False))
        if axis not in labels.dims:
            labels = labels.drop_vars(axis, errors="ignore").expand_dims(
                {axis: [attrs.get("source_plane", nodes[0])]}
            )
        places.append(np.abs(labels[axis].values[:, None] - nodes).argmin(axis=1))
        shape.append(len(nodes))
    whole = np.full(shape, _OUTSIDE, np.promote_types(labels.dtype, np.int16))
    whole[np.ix_(*places)] = labels.transpose(*order).values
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


def _write_vtk(arrays: Mapping[str, np.ndarray], attrs: Mapping[Any, Any], path: Path) -> None:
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
    data = grid.GetCellData() if attrs["source_on_cells"] else grid.GetPointData()
    for name, values in arrays.items():
        array = numpy_to_vtk(values.ravel())
        array.SetName(name)
        data.AddArray(array)
    data.SetActiveScalars(next(iter(arrays)))
    writer.SetInputData(grid)
    writer.SetFileName(str(path))
    if not writer.Write():
        raise OSError(f"{path} could not be written")


def write_labels(result: xr.Dataset, names: str | Sequence[str], path: str | PathLike[str]) -> None:
    """Writes variables of a result (from `Fields.result`, or read back), by the path's suffix.

    NIfTI and VTK files cover the whole input in its own geometry, with -1 beyond the region analysed.
    A NIfTI file holds only the first variable.

    >>> from anabranch.volume.examples import radial
    >>> from anabranch.fields import scalar_fields
    >>> fields = scalar_fields(radial(8))
    >>> inside = (fields.read(fields.names[0]) < 1).astype("int32")
    >>> write_labels(fields.result({"inside": (("z", "y", "x"), inside)}), "inside", "labels.nc")
    >>> xr.load_dataset("labels.nc").inside.shape
    (8, 8, 8)
    """
    names = [names] if isinstance(names, str) else list(names)
    path, suffixes, result = Path(path), label_suffixes(result), in_standard_form(result)
    if not path.name.endswith(suffixes) and not (path.suffix == ".nii" and ".nii.gz" in suffixes):
        raise InputError(f"{path.name}: the labels of this input can be written as {' or '.join(suffixes)}.")
    if path.suffix == ".nc":
        write_netcdf(result[names], path)
        return
    with in_place_when_whole(path) as partial:
        if result.attrs["source_format"] == "nifti":
            _write_nifti(_on_source_grid(result[names[0]], result.attrs), result.attrs, partial)
        else:
            _write_vtk(
                {name: _on_source_grid(result[name], result.attrs) for name in names}, result.attrs, partial
            )
