import gzip
import json

import h5py
import numpy as np
import pytest
import xarray as xr

from anabranch import InputError
from anabranch.fields import Selection, scalar_fields, vector_field
from anabranch.fields.lazy import lazy_variable
from anabranch_connectors.fields import label_suffixes, open_fields, write_labels, write_netcdf
from testbed.field_samples import grib, plane, saved, series
from testbed.needs import real_data


def u_of(paths, **words):
    with open_fields(paths) as dataset:
        return vector_field(dataset, Selection.parse(**words)).read("u", float)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_packed_values_fills_and_valid_ranges_are_decoded(tmp_path, form):
    dataset = plane(y=[0.0, 0.001, 0.002], valid_range=np.array([-500, 400], "i2"))
    dataset.u[0, 1] = np.nan
    packing = {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -32767}
    dataset.to_netcdf(tmp_path / "no-suffix", format=form, encoding=dict.fromkeys("uv", packing))
    np.testing.assert_allclose(u_of(tmp_path / "no-suffix"), dataset.u.where(dataset.u <= 4))


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(tmp_path, version):
    series(levels=1).to_zarr(tmp_path / "store", zarr_format=version, consolidated=False)
    np.testing.assert_array_equal(u_of(tmp_path / "store"), series(levels=1).u.squeeze())


def test_times_that_no_calendar_defines_are_still_read(tmp_path):
    dataset = plane().expand_dims(time=[0, 1])
    dataset.time.attrs["units"] = "months since 1960-01-01"
    with open_fields(saved(tmp_path, dataset)) as opened:
        assert vector_field(opened).times[1] == pytest.approx(30.44 * 86400, rel=1e-3)


WHOLE = series(levels=1).squeeze("level")


@pytest.mark.parametrize(
    "pieces",
    [
        [WHOLE[["v"]], WHOLE[["u"]]],
        [WHOLE.isel(time=[2, 3]), WHOLE.isel(time=[0, 1])],
        [WHOLE.isel(realization=m) for m in (2, 0, 1)],
        [WHOLE.isel(realization=m, drop=True) for m in range(3)],
        [WHOLE[[name]].isel(realization=[m], time=t) for name in "uv" for m in range(3) for t in range(4)],
    ],
    ids=["variables", "times", "members", "unnumbered members", "everything"],
)
def test_several_files_make_one_field(tmp_path, pieces):
    with open_fields(saved(tmp_path, *pieces)) as dataset:
        field = vector_field(dataset)
        np.testing.assert_array_equal(field.read("u", float), WHOLE.u)
        np.testing.assert_array_equal(field.read("v", float, member=1, time=slice(1, 3)), WHOLE.v[1, 1:3])
        np.testing.assert_array_equal(field.times, np.arange(4) * 21600)


def test_a_members_missing_time_is_a_gap(tmp_path):
    values = u_of(saved(tmp_path, WHOLE.isel(realization=[0]), WHOLE.isel(realization=[1], time=[0, 1, 3])))
    assert np.argwhere(np.isnan(values[..., 0, 0])).tolist() == [[1, 2]]


@pytest.mark.parametrize(
    ("pieces", "message"),
    [
        ([plane()[["u"]], plane(x=[0.0, 1, 2, 4])[["v"]]], '"v" in 1.nc .* does not share the grid of "u"'),
        ([plane(), plane(x=[0.0, 1])], "1.nc lies on another grid"),
        ([plane(units="m/s"), plane(units="K")], "other units"),
        ([WHOLE.isel(time=[0, 1]), 2 * WHOLE.isel(time=[1, 2])], "other values than another file"),
        ([WHOLE, WHOLE], "same members and times"),
    ],
)
def test_files_that_do_not_fit_together_are_refused(tmp_path, pieces, message):
    with pytest.raises(InputError, match=message):
        u_of(saved(tmp_path, *pieces))


def test_numpy_files_in_their_usual_layouts(tmp_path):
    dataset = plane(x=np.arange(5.0), y=[1.0, 2, 3, 4])
    u, v, x, y = (dataset[name].values for name in "uvxy")
    for name, values in {"u": u, "v": v, "first": [u, v], "last": np.dstack([u, v])}.items():
        np.save(tmp_path / name, values)
    np.savez(tmp_path / "lines", x=x, y=y, x_wind=u, y_wind=v)
    np.savez(tmp_path / "transposed", x=x, y=y, u=u.T, v=v.T)
    mesh = np.meshgrid(x, y, indexing="ij")
    np.savez_compressed(tmp_path / "mesh", X=mesh[0], Y=mesh[1], U=u.T, V=v.T)
    for names in ("u.npy v.npy", "first.npy", "last.npy", "lines.npz", "transposed.npz", "mesh.npz"):
        with open_fields(tmp_path / name for name in names.split()) as opened:
            field = vector_field(opened)
            np.testing.assert_array_equal([field.read("u"), field.read("v")], [u, v], names)
            assert field.grid.y[0] == names.endswith("npz")


def test_grib_winds_follow_their_flag_for_being_relative_to_the_grid(tmp_path):
    polar = {"DxInMetres": 50e3, "DyInMetres": 50e3, "LaDInDegrees": 60, "orientationOfTheGridInDegrees": 0}
    polar |= {"latitudeOfFirstGridPointInDegrees": 60, "longitudeOfFirstGridPointInDegrees": 40}
    polar |= {"jScansPositively": 1}
    sample = "polar_stereographic_pl_grib2"
    with open_fields(grib(tmp_path / "grid.grib", sample, **polar, resolutionAndComponentFlags=8)) as dataset:
        field = vector_field(dataset)
        np.testing.assert_array_equal(field.read("u"), 1)
        np.testing.assert_array_equal(np.diff(field.grid.x), 50e3)
    with open_fields(
        grib(tmp_path / "earth.grib", sample, **polar, resolutionAndComponentFlags=0)
    ) as dataset:
        field = vector_field(dataset)
        # On this map, east at a longitude lies that many degrees anticlockwise from x.
        np.testing.assert_allclose(field.read("v"), np.sin(np.radians(dataset.longitude)), atol=1e-3)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["earth.grib", "grid.grib"]


def test_a_reduced_gaussian_grid_is_refused(tmp_path):
    with pytest.raises(InputError, match="reduced Gaussian"):
        u_of(grib(tmp_path / "wind.grib", "reduced_gg_pl_32_grib2"))


def test_a_rotated_pole_in_grib_has_the_cells_of_its_own_sphere(tmp_path):
    path = grib(tmp_path / "wind.grib", "rotated_ll_pl_grib2", latitudeOfSouthernPoleInDegrees=-40)
    with open_fields(path) as dataset:
        grid = vector_field(dataset).grid
    widths = grid.stretch[0, :, 5] * np.gradient(grid.x)[5]
    np.testing.assert_allclose(widths, 222_390 * np.cos(np.radians(np.arange(0, 61, 2))), rtol=2e-3)


def test_a_grib_control_run_joins_the_perturbed_members(tmp_path):
    for number in range(3):
        keys = {
            "productDefinitionTemplateNumber": 1,
            "number": number,
            "typeOfProcessedData": 4 if number else 3,
        }
        path = grib(tmp_path / "ens.grib", "regular_ll_pl_grib2", **keys)
    assert u_of(path).shape == (3, 31, 16)


VOLUME = np.arange(4 * 5 * 6, dtype=np.int16).reshape(4, 5, 6)


def labels_of(paths, out, **words):
    """Writes the first field back as labels, by way of a result file."""
    with open_fields(paths) as dataset:
        fields = scalar_fields(dataset, Selection.parse(**words))
        labels = (tuple(fields.grid.axes), fields.read(fields.names[0], np.int32))
        write_netcdf(fields.result({"cluster": labels}), out / "result.nc")
    with xr.open_dataset(out / "result.nc") as result:
        path = out / f"labels{label_suffixes(result)[-1]}"
        write_labels(result, "cluster", path)
    return path


@pytest.mark.parametrize("name", ["t1.nii", "t1.nii.gz"])
@pytest.mark.parametrize(
    "affine",
    [
        [[-2, 0, 0, 90], [0, 1, 0, -7], [0, 0, 3, 5], [0, 0, 0, 1]],
        [[0, 0.6, 0.8, 1], [0, 0.8, -0.6, 2], [-2, 0, 0, 3], [0, 0, 0, 1]],
    ],
)
def test_nifti_labels_come_back_in_the_inputs_geometry(tmp_path, affine, name):
    import nibabel

    nibabel.save(nibabel.Nifti1Image(VOLUME, np.array(affine, float)), tmp_path / name)
    image = nibabel.load(labels_of(tmp_path / name, tmp_path, variables="t1"))
    np.testing.assert_array_equal(image.dataobj, VOLUME)
    np.testing.assert_allclose(image.affine, affine, atol=1e-6)
    expected = np.full(VOLUME.shape, -1)
    # x and z are the world's: in the second image, the last voxel axis and the first.
    kept = np.s_[1:3, :, 2] if affine[0][0] else np.s_[2, :, 1:3]
    expected[kept] = VOLUME[kept]
    part = nibabel.load(labels_of(tmp_path / name, tmp_path, index=["x=1:3", "z=2"]))
    np.testing.assert_array_equal(part.dataobj, expected)


def vtk_file(path, values, on_cells=False):
    from vtkmodules import vtkCommonDataModel, vtkIOLegacy, vtkIOXML
    from vtkmodules.util.numpy_support import numpy_to_vtk

    nodes = np.array(values.shape[2::-1]) + on_cells
    if path.suffix == ".vtr":
        grid, writer = vtkCommonDataModel.vtkRectilinearGrid(), vtkIOXML.vtkXMLRectilinearGridWriter()
        grid.SetDimensions(*nodes)
        for axis, size in zip("XYZ", nodes, strict=True):
            getattr(grid, f"Set{axis}Coordinates")(numpy_to_vtk(np.arange(size) ** 2.0, deep=True))
    else:
        grid = vtkCommonDataModel.vtkImageData()
        writer = vtkIOXML.vtkXMLImageDataWriter() if path.suffix == ".vti" else vtkIOLegacy.vtkDataSetWriter()
        grid.SetExtent(2, nodes[0] + 1, 0, nodes[1] - 1, 3, nodes[2] + 2)
        grid.SetOrigin(1, 2, 3)
        grid.SetSpacing(0.5, 1, 2)
    array = numpy_to_vtk(values.reshape(-1, *values.shape[3:]), deep=True)
    array.SetName("values")
    (grid.GetCellData() if on_cells else grid.GetPointData()).AddArray(array)
    writer.SetInputData(grid)
    writer.SetFileName(str(path))
    writer.Write()
    return path


@pytest.mark.parametrize("on_cells", [False, True])
@pytest.mark.parametrize("suffix", [".vti", ".vtr", ".vtk"])
def test_vtk_labels_come_back_in_the_inputs_geometry(tmp_path, suffix, on_cells):
    path = vtk_file(tmp_path / f"in{suffix}", VOLUME, on_cells)
    with open_fields(path) as before, open_fields(labels_of(path, tmp_path)) as after:
        for planes in (slice(1, 3), 3, 0, slice(0, 4, 2), slice(None)):
            np.testing.assert_array_equal(before["values"][planes], VOLUME[planes])
        xr.testing.assert_equal(after["cluster"], before["values"])


def test_vtk_images_that_share_an_array_name_go_by_their_file_names(tmp_path):
    with open_fields(
        [vtk_file(tmp_path / "a.vti", VOLUME), vtk_file(tmp_path / "b.vti", -VOLUME)]
    ) as dataset:
        np.testing.assert_array_equal(scalar_fields(dataset).read("b"), -VOLUME)


def test_a_series_of_vtk_vectors_serves_as_times_or_members(tmp_path):
    values = np.random.default_rng(0).random((2, 1, 5, 6, 3))
    with open_fields(vtk_file(tmp_path / f"{i}.vti", frame) for i, frame in enumerate(values)) as dataset:
        for role in ("time", "member"):
            field = vector_field(dataset, keep=(role,))
            assert field.data.v.dims == (role, "y", "x")
            np.testing.assert_array_equal(field.read("v", float), values[:, 0, ..., 1])


@pytest.mark.parametrize("name", ["a.nc", "a.cdf", "a.npy", "a.npz", "a.vti", "a.nii", "a.nii.gz", "a.grib"])
def test_a_file_that_is_cut_short_is_refused(tmp_path, name):
    import nibabel

    path, noise = tmp_path / name, np.random.default_rng(0).random((20, 20, 20))
    dataset = xr.Dataset({"a": (("z", "y", "x"), noise)})
    writers = {
        ".nc": dataset.to_netcdf,
        ".cdf": lambda path: dataset.to_netcdf(path, format="NETCDF3_CLASSIC"),
        ".npy": lambda path: np.save(path, noise),
        ".npz": lambda path: np.savez(path, a=noise),
        ".vti": lambda path: vtk_file(path, noise),
        ".grib": lambda path: grib(path, "regular_ll_pl_grib2"),
    }
    writers.get(path.suffix, nibabel.Nifti1Image(noise, np.eye(4)).to_filename)(path)
    path.write_bytes(path.read_bytes()[: int(0.8 * path.stat().st_size)])
    with pytest.raises(InputError, match=r"cannot be read|cut short"), open_fields(path) as opened:
        scalar_fields(opened).data.load()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.nc", None, "No such file"),
        ("a.nc", b"", "is empty"),
        ("a.nc", b"<html>Not found</html>", "cannot be read as NetCDF"),
        ("a.vti", b"<html>Not found</html>", "cannot be read as VTK"),
        ("a.nii.gz", gzip.compress(b"hello", mtime=0), "cannot be read as NIfTI"),
        ("a.png", b"\x89PNG", "no known format"),
    ],
)
def test_a_wrong_file_is_named_with_the_cause(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        open_fields(tmp_path / name)


@pytest.mark.parametrize("kind", ["link", "virtual", "external"])
def test_a_confined_hdf5_file_cannot_bring_in_another(tmp_path, kind):
    other, path = str(saved(tmp_path, plane())[0]), tmp_path / "upload.nc"
    with h5py.File(path, "w") as file:
        if kind == "link":
            file["group/u"] = h5py.ExternalLink(other, "u")
        elif kind == "virtual":
            layout = h5py.VirtualLayout((3, 4), float)
            layout[:] = h5py.VirtualSource(other, "u", (3, 4))
            file.create_virtual_dataset("u", layout)
        else:
            file.create_dataset("u", (3, 4), "u1", external=[(other, 0, 12)])
    with pytest.raises(InputError, match="refers to other files"):
        open_fields(path, confine=True)
    open_fields(other, confine=True).close()


def test_a_confined_zarr_store_cannot_hold_links(tmp_path):
    plane().to_zarr(tmp_path / "a.zarr", consolidated=False)
    (tmp_path / "a.zarr" / "u").rename(tmp_path / "elsewhere")
    (tmp_path / "a.zarr" / "u").symlink_to(tmp_path / "elsewhere")
    with pytest.raises(InputError, match="u is a symbolic link"):
        open_fields(tmp_path / "a.zarr", confine=True)


def test_pickles_are_never_read(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]]))
    plane().to_zarr(tmp_path / "a.zarr", zarr_format=2, consolidated=False)
    description = tmp_path / "a.zarr" / "x" / ".zarray"
    description.write_text(json.dumps(json.loads(description.read_text()) | {"filters": [{"id": "pickle"}]}))
    for name, message in (("a.npy", "Python objects"), ("a.zarr", "pickled")):
        with pytest.raises(InputError, match=message):
            open_fields(tmp_path / name)


def test_a_large_lazy_variable_is_written_slab_by_slab(tmp_path):
    counts, shares = [], []

    def read(box):
        members = np.arange(50)[box[0]]
        counts.append(len(members))
        return np.broadcast_to(members[:, None, None], (len(members), 400, 500))

    variable = lazy_variable({"member": 50, "y": 400, "x": 500}, np.float32, read, {"units": "m/s"})
    dataset = xr.Dataset({"u": variable}, attrs={"options": {"a": None}, "flag": True, "nothing": None})
    write_netcdf(dataset, tmp_path / "out.nc", shares.append)
    assert sum(counts) == 50
    assert max(counts) < 25
    assert shares[-1] == 1
    with xr.open_dataset(tmp_path / "out.nc") as written:
        np.testing.assert_array_equal(written.u[:, -1, -1], np.arange(50))
        assert (written.u.units, written.options, written.flag) == ("m/s", '{"a": null}', 1)


def test_a_failed_write_keeps_the_old_file_and_leaves_nothing(tmp_path):
    def read(box):
        raise KeyboardInterrupt

    (tmp_path / "out.nc").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_netcdf(xr.Dataset({"u": lazy_variable({"x": 10**7}, float, read)}), tmp_path / "out.nc")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("names", "shape", "kind", "gaps"),
    [
        ("ensemble/sf_example_forecast.nc", (21, 25, 11, 11), "regional", 0),
        ("ensemble/testdata_vertical_ensemble_in.nc", (3, 2, 7, 5), "Cartesian", 1 / 6),
        ("ensemble/data_uv.grib", (4, 37, 72), "global", 0),
        ("ensemble/Ustorm.cdf ensemble/Vstorm.cdf", (64, 33, 36), "regional", 0.189),
        ("vector2d/PIVchallengeCaseAvelField.txt", (63, 79), "Cartesian", 0),
        ("vector2d/Run000001.T000.D000.P000.H001.L.vec", (63, 63), "Cartesian", 0.089),
        ("vector2d/exp1_001_b.txt", (22, 30), "Cartesian", 0),
        ("vector2d/BuiltInExample1.vti", (65, 513), "Cartesian", 0),
        ("vector2d/era5_1995-07-14T12.nc", (105, 237), "regional", 0),
        ("vector2d/joachim_uv.grib", (67, 161), "regional", 0),
        ("vector2d/uwnd_mean.nc vector2d/vwnd_mean.nc", (12, 73, 144), "global", 0),
        ("volumes/Arctic20_1to5Feb_2016.nc", (17, 51, 91), "uneven", 0.303),
        ("volumes/avg152T1.nii volumes/avg152T2.nii volumes/avg152PD.nii", (91, 109, 91), "Cartesian", 0),
    ],
)
def test_public_files_open_as_they_are(names, shape, kind, gaps):
    with open_fields(map(real_data, names.split()), confine=True) as dataset:
        fields = (scalar_fields if names.startswith("volumes") else vector_field)(dataset)
        values = fields.read(fields.names[0])
    assert values.shape == shape
    assert kind in str(fields.grid)
    assert np.isnan(values).mean() == pytest.approx(gaps, abs=1e-3)
