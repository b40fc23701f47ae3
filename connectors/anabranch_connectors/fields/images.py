"""NIfTI and VTK images. Their `source_*` attributes let labels be written in the same geometry."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache, partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from anabranch import InputError
from anabranch.fields.lazy import Box, lazy_variable


@dataclass(frozen=True)
class _Orientation:
    """An image's axes, named x, y and z after the world's axes that they lie nearest to.

    `axes` has a unit vector for each of x, y and z as its columns, and coordinates are distances along
    these. So two images of one space get the same coordinates, however each orders and flips its voxels.
    """

    names: str  # of the voxel axes, in the file's order
    axes: np.ndarray
    nodes: dict[str, np.ndarray]

    @classmethod
    def of(cls, steps: np.ndarray, origin: np.ndarray, shape: Sequence[int]) -> "_Orientation":
        """`steps` has, as its columns, the move in the world for one step along each voxel axis."""
        lengths = np.linalg.norm(steps, axis=0)
        steps = np.where(lengths > 0, steps, np.eye(3))  # a single slice may state no thickness
        lengths = np.linalg.norm(steps, axis=0)
        turned = steps / lengths
        order = list(max(permutations(range(3)), key=lambda o: np.abs(turned[list(o), range(3)]).sum()))
        signs = np.where(turned[order, range(3)] < 0, -1, 1)
        axes = (turned * signs)[:, np.argsort(order)]
        start = np.linalg.solve(axes, origin)
        nodes = {
            "xyz"[w]: start[w] + signs[i] * lengths[i] * np.arange([*shape, 1, 1][i])
            for i, w in enumerate(order)
        }
        return cls("".join(nodes), axes, nodes)

    def attrs(self, kind: str, **more: Any) -> dict[str, Any]:
        said = {"format": kind, "order": self.names, "axes": self.axes.ravel()} | self.nodes | more
        return {f"source_{key}": value for key, value in said.items()}


def open_nifti(path: Path) -> list[xr.Dataset]:
    import nibabel

    image: Any = nibabel.load(path)
    header, affine, shape = image.header, image.affine, image.shape
    if len(shape) > 5:
        raise InputError(
            f"{path.name} has {len(shape)} dimensions. At most x, y, z, time and components are read."
        )
    orientation = _Orientation.of(affine[:3, :3], affine[:3, 3], shape)
    units, time_units = header.get_xyzt_units()
    sizes = dict(zip((*orientation.names, "time", "component"), shape, strict=False))
    attrs = {"units": "mm" if units == "unknown" else units}
    coordinates: dict[str, Any] = {
        axis: (axis, nodes, attrs) for axis, nodes in orientation.nodes.items() if axis in sizes
    }
    if sizes.get("time", 1) > 1 and time_units.endswith("sec") and header["pixdim"][4] > 0:
        coordinates["time"] = (
            "time",
            np.arange(sizes["time"]) * float(header["pixdim"][4]),
            {"units": time_units},
        )
    dtype = np.result_type(image.get_data_dtype(), np.float32)
    packed = path.name.lower().endswith(".gz")
    if not packed:
        image.dataobj[(-1,) * len(shape)]  # fails now if the file is cut short
    source = cache(lambda: np.asarray(image.dataobj, dtype) if packed else image.dataobj)  # gzip cannot seek
    name = Path(path.stem if packed else path).stem
    codes = [int(header["sform_code"]), int(header["qform_code"])]
    geometry = orientation.attrs("nifti", affine=affine.ravel(), codes=codes, units=units)
    return [xr.Dataset({name: lazy_variable(sizes, dtype, lambda box: source()[box])}, coordinates, geometry)]


class _VtkFile:
    """Reads an XML file a range of planes at a time, and a legacy file whole."""

    def __init__(self, path: Path) -> None:
        from vtkmodules.vtkCommonCore import vtkLogger
        from vtkmodules.vtkIOLegacy import vtkDataSetReader
        from vtkmodules.vtkIOXML import vtkXMLImageDataReader, vtkXMLRectilinearGridReader

        vtkLogger.SetStderrVerbosity(vtkLogger.VERBOSITY_OFF)
        self.path, self._lock = path, threading.Lock()
        readers: dict[str, Any] = {".vti": vtkXMLImageDataReader, ".vtr": vtkXMLRectilinearGridReader}
        self._reader: Any = readers.get(path.suffix.lower(), vtkDataSetReader)()
        self._legacy = path.suffix.lower() not in readers
        errors: list[str] = []
        self._errors = errors
        self._reader.AddObserver("ErrorEvent", lambda _, event: errors.append(event))
        self._reader.SetFileName(str(path))
        if self._legacy:
            self._reader.ReadAllScalarsOn()
            self._reader.ReadAllVectorsOn()
            self._reader.ReadAllFieldsOn()
        else:
            self._reader.UpdateInformation()
            self._select(lambda name: False)
        self._reader.Update()
        self.grid = self._output()
        if not (self.grid.IsA("vtkImageData") or self.grid.IsA("vtkRectilinearGrid")):
            kind = self.grid.GetClassName()
            raise InputError(f"{path.name} holds a {kind}. Resample it to an image or a rectilinear grid.")
        corner = self.grid
        if not self._legacy:  # one cell shows which arrays there are
            self._select(lambda name: True)
            low, high = np.reshape(self.grid.GetExtent(), (3, 2)).T
            self._reader.UpdateExtent(np.column_stack([low, np.minimum(low + 1, high)]).ravel().tolist())
            corner = self._output()
        points = corner.GetPointData()
        self.on_cells = all(
            str(points.GetArrayName(i)).startswith("vtk") for i in range(points.GetNumberOfArrays())
        )
        data = self._data(corner)
        self.arrays = list(filter(None, map(data.GetArray, range(data.GetNumberOfArrays()))))
        # The components of a vector are read one after another, from the same planes and masks.
        self.planes = lru_cache(maxsize=1 + sum(str(a.GetName()).startswith("vtk") for a in self.arrays))(
            self._planes
        )

    def _select(self, wanted: Callable[[str], bool]) -> None:
        for names in (self._reader.GetPointDataArraySelection(), self._reader.GetCellDataArraySelection()):
            for name in map(names.GetArrayName, range(names.GetNumberOfArrays())):
                names.SetArraySetting(name, wanted(name))

    def _output(self) -> Any:
        output = self._reader.GetOutput()
        if self._errors or output is None or not output.GetNumberOfPoints():
            raise InputError(f"{self.path.name} cannot be read as VTK: it is damaged, or of another kind.")
        copy = output.NewInstance()
        copy.ShallowCopy(output)
        return copy

    def _data(self, grid: Any) -> Any:
        return grid.GetCellData() if self.on_cells else grid.GetPointData()

    def _planes(self, name: str, start: int, stop: int) -> np.ndarray:
        """(z, y, x, components)."""
        from vtkmodules.util.numpy_support import vtk_to_numpy

        grid, extent = self.grid, list(self.grid.GetExtent())
        if not self._legacy:
            with self._lock:
                self._select(lambda other: other == name)
                planes = [extent[4] + start, min(extent[4] + stop - 1 + self.on_cells, extent[5])]
                self._reader.UpdateExtent(extent[:4] + planes)
                grid = self._output()
        shape = [max(1, size - self.on_cells) for size in np.diff(grid.GetExtent())[::-2] + 1]
        first = extent[4] + start - grid.GetExtent()[4]
        return vtk_to_numpy(self._data(grid).GetArray(name)).reshape(*shape, -1)[first : first + stop - start]


def open_vtk(path: Path) -> list[xr.Dataset]:
    from vtkmodules.util.numpy_support import vtk_to_numpy

    file = _VtkFile(path)
    grid, more = file.grid, {}
    if grid.IsA("vtkImageData"):
        extent, origin, spacing = map(np.array, (grid.GetExtent(), grid.GetOrigin(), grid.GetSpacing()))
        turn = np.reshape(grid.GetDirectionMatrix().GetData(), (3, 3))
        orientation = _Orientation.of(
            turn * spacing, origin + turn @ (extent[::2] * spacing), grid.GetDimensions()
        )
        more = {"extent": extent, "origin": origin, "spacing": spacing, "direction": turn.ravel()}
    else:
        along = (grid.GetXCoordinates(), grid.GetYCoordinates(), grid.GetZCoordinates())
        nodes = {axis: vtk_to_numpy(a).astype(float) for axis, a in zip("xyz", along, strict=True)}
        orientation = _Orientation("xyz", np.eye(3), nodes)
    coordinates = {
        axis: places_along(orientation.nodes[axis], file.on_cells) for axis in orientation.names[::-1]
    }
    sizes = {axis: len(values) for axis, values in coordinates.items()}
    names = [array.GetName() for array in file.arrays]
    hidden = {
        "vtkValidPointMask": lambda flags: flags == 0,
        "vtkGhostType": lambda flags: flags & (32 if file.on_cells else 2) != 0,
    }

    def read(name: str, component: int, box: Box) -> np.ndarray:
        def part(name: str) -> np.ndarray:
            return file.planes(name, box[0].start, box[0].stop)[:: box[0].step, box[1], box[2]]

        values = part(name)
        # Vectors are stored along the world's axes, and wanted along the grid's.
        turned = values.shape[-1] == 3 and not np.array_equal(orientation.axes, np.eye(3))
        values = values @ np.linalg.inv(orientation.axes)[component] if turned else values[..., component]
        for mask in set(hidden) & set(names):
            values = np.where(hidden[mask](part(mask)[..., 0]), np.nan, values)
        return values

    variables = {}
    for name, array in zip(names, file.arrays, strict=True):
        count, dtype = array.GetNumberOfComponents(), np.result_type(vtk_to_numpy(array).dtype, np.float32)
        for i, end in enumerate("xyz"[:count] if count <= 3 else range(count)):
            if name and not name.startswith("vtk"):
                variable = lazy_variable(sizes, dtype, partial(read, name, i))
                variables[name if count == 1 else f"{name.rstrip('_')}_{end}"] = variable
    if time := grid.GetFieldData().GetArray("TimeValue"):
        coordinates["time"] = time.GetTuple1(0)
    return [xr.Dataset(variables, coordinates, orientation.attrs("vtk", on_cells=int(file.on_cells), **more))]


def places_along(nodes: np.ndarray, on_cells: bool) -> np.ndarray:
    """Where the values lie along an axis: at the nodes, or midway between them."""
    return (nodes[1:] + nodes[:-1]) / 2 if on_cells and len(nodes) > 1 else nodes
