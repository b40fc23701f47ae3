"""Seeded properties: a field written in any layout, orientation, unit and split reads back the same."""

from itertools import product

import numpy as np
import pytest
import xarray as xr

from anabranch import InputError, bootstrap
from anabranch.fields import scalar_fields, vector_field
from anabranch_connectors.fields import open_fields
from testbed.field_samples import found

SPEEDS = {"m/s": 1, "cm s-1": 0.01, "knots": 1852 / 3600, "km h**-1": 1 / 3.6}
seeds = pytest.mark.parametrize("seed", range(8))


def pick(random, choices):
    return list(choices)[random.integers(len(choices))]


def in_metres_a_second(field):
    return np.array([field.read(name, float) * scale for name, scale in zip("uv", field.scales, strict=True)])


@seeds
def test_netcdf_and_zarr(tmp_path, seed):
    random = np.random.default_rng(seed)
    axes = {
        "member": [0, 1],
        "time": [0, 6, 12],
        "level": [500.0, 850],
        "lat": [-10.1, 0.2, 20.3],
        "lon": [-20.1, -10.1, 9.9, 19.9],
    }
    values = random.normal(size=(2, *map(len, axes.values())))
    whole = xr.Dataset({name: (tuple(axes), part) for name, part in zip("uv", values, strict=True)}, axes)
    cuts = {
        dim: pick(random, [[slice(None)], [slice(1), slice(1, None)]]) for dim in ("member", "time", "level")
    }
    paths = []
    for names, *spans in product(pick(random, [["uv"], "uv"]), *cuts.values()):
        speed, (pressure, size), hours = (
            pick(random, SPEEDS),
            pick(random, [("hPa", 1), ("Pa", 100)]),
            random.integers(9),
        )
        part = (whole[list(names)] / SPEEDS[speed]).isel(dict(zip(cuts, spans, strict=True)))
        part = part.assign_coords(
            time=(
                "time",
                60 * (part.time.values - hours),
                {"units": f"minutes since 2020-01-01 0{hours}:00"},
            ),
            level=("level", part.level.values * size, {"units": pressure}),
            lat=part.lat.values.astype(pick(random, ["f4", "f8"])),
            lon=part.lon.values % 360 if random.integers(2) else part.lon.values,
        )
        for name in names:
            part[name].attrs["units"] = speed
        part = part.isel(
            {dim: random.permutation(part.sizes[dim]) for dim in ("time", "level", "lat", "lon")}
        )
        part = part.transpose(*random.permutation(list(axes))).rename(
            pick(random, [{}, {"lat": "latitude", "time": "valid_time"}])
        )
        paths.append(tmp_path / f"{len(paths)}.{'zarr' if seed == 0 and len(paths) % 2 else 'nc'}")
        part.to_zarr(paths[-1], consolidated=False) if paths[-1].suffix == ".zarr" else part.to_netcdf(
            paths[-1]
        )
    with open_fields(random.permutation(paths)) as dataset:
        field = vector_field(dataset, keep=("member", "time"))
        level = int(field.chosen["level"].startswith("85"))
        np.testing.assert_allclose(in_metres_a_second(field), values[:, :, :, level], rtol=1e-9)
        np.testing.assert_array_equal(field.times, [0, 21600, 43200])
        np.testing.assert_allclose(field.grid.x, axes["lon"])


@seeds
def test_numpy(tmp_path, seed):
    random = np.random.default_rng(seed)
    u, v = random.normal(size=(2, 4, 5))
    rows, columns = (slice(None, None, pick(random, [1, -1])) for _ in "yx")
    x, y, turned = np.arange(5.0)[columns], np.arange(4.0)[rows], random.integers(2)
    x, y = np.meshgrid(x, y, indexing="ij" if turned else "xy") if random.integers(2) else (x, y)
    parts = {
        name: part[rows, columns].T if turned else part[rows, columns]
        for name, part in {"u": u, "v": v}.items()
    }
    pick(random, [np.savez, np.savez_compressed])(tmp_path / "a.npz", x=x, y=y, **parts)
    np.testing.assert_array_equal(in_metres_a_second(found(tmp_path / "a.npz")), [u, v])


@seeds
def test_grib(tmp_path, seed):
    import eccodes

    random = np.random.default_rng(seed)
    values, paths = random.integers(-99, 99, (2, 2, 31, 16)), set()
    south_first, east_first = random.integers(2, size=2).tolist()
    lat, lon = [60, 0][:: -1 if south_first else 1], [0, 30][:: -1 if east_first else 1]
    for component, step in random.permutation(list(product(range(2), range(2)))).tolist():
        message = eccodes.codes_grib_new_from_samples(f"regular_ll_pl_grib{1 + seed % 2}")
        keys = {
            "shortName": "uv"[component],
            "step": 6 * step,
            "jScansPositively": south_first,
            "iScansNegatively": east_first,
        }
        for end, at in (("First", 0), ("Last", 1)):
            keys |= {
                f"latitudeOf{end}GridPointInDegrees": lat[at],
                f"longitudeOf{end}GridPointInDegrees": lon[at],
            }
        eccodes.codes_set_key_vals(message, keys | {"bitsPerValue": 16})
        eccodes.codes_set_values(
            message,
            values[component, step, :: 1 if south_first else -1, :: -1 if east_first else 1]
            .ravel()
            .astype(float),
        )
        paths.add(path := tmp_path / f"{random.integers(3)}.grib")
        with path.open("ab") as file:
            eccodes.codes_write(message, file)
        eccodes.codes_release(message)
    np.testing.assert_allclose(in_metres_a_second(found(sorted(paths))), values, atol=0.01)


@seeds
def test_piv_tables(tmp_path, seed):
    random = np.random.default_rng(seed)
    (y, x), (u, v), speed = np.indices((4, 5)) * 0.5, random.normal(size=(2, 4, 5)), pick(random, SPEEDS)
    names = pick(random, [("u", "v"), ("Vx", "Vy"), ("Velocity u", "Velocity v")])
    columns = {"x [m]": x, "y [m]": y, f"Velocity [{speed}]": np.hypot(u, v), "Vorticity [1/s]": u * v}
    columns |= {f"{name} [{speed}]": part / SPEEDS[speed] for name, part in zip(names, (u, v), strict=True)}
    titles, separator = random.permutation(list(columns)), pick(random, ",;\t")
    rows = random.permutation(np.column_stack([columns[title].ravel() for title in titles]))
    np.savetxt(tmp_path / "a.txt", rows, delimiter=separator, header=separator.join(titles), comments="")
    np.testing.assert_allclose(in_metres_a_second(found(tmp_path / "a.txt")), [u, v])


def tilt(angle):
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(angle * np.array([0.3, 0.5, 0.8])).as_matrix()


def restored(random, values, steps, origin):
    """The same image, with its voxel axes flipped and in another order."""
    steps = steps.copy()
    for axis in np.flatnonzero(random.integers(2, size=3)):
        values, origin = np.flip(values, axis), origin + steps[:, axis] * (values.shape[axis] - 1)
        steps[:, axis] *= -1
    order = random.permutation(3)
    return values.transpose(*order, *range(3, values.ndim)), steps[:, order], origin


def nifti(path, values, steps, origin, unit="mm"):
    import nibabel

    size = {"mm": 1, "meter": 1e-3}[unit]
    image = nibabel.Nifti1Image(values, nibabel.affines.from_matvec(steps * size, origin * size))
    image.header.set_xyzt_units(unit)
    image.to_filename(path)
    return path


@seeds
def test_nifti(tmp_path, seed):
    random = np.random.default_rng(seed)
    values, steps = random.normal(size=(4, 5, 6)), tilt(0.3 * (seed % 2)) * [0.7, 1, 2]
    origin = np.array([-70.0, -5.6, 3])
    paths = [
        nifti(
            tmp_path / name,
            *restored(random, values, steps, origin + 1e-5 * i),
            pick(random, ["mm", "meter"]),
        )
        for i, name in enumerate(["a.nii", "b.nii.gz"])
    ]
    fields = found(paths, scalar_fields)
    np.testing.assert_array_equal([fields.read(name, float) for name in "ab"], [values.T] * 2)


@pytest.mark.parametrize(("angle", "shift"), [(0.35, 0), (0.3, 0.4)])
def test_images_of_another_orientation_or_place_are_refused(tmp_path, angle, shift):
    values = np.zeros((4, 5, 6))
    paths = [
        nifti(tmp_path / "a.nii", values, tilt(0.3), np.zeros(3)),
        nifti(tmp_path / "b.nii", values, tilt(angle), np.full(3, shift)),
    ]
    with pytest.raises(InputError, match=r"b\.nii .* does not share the grid"):
        found(paths, scalar_fields)


def vti(path, values, steps, origin, **flags):
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkIOXML import vtkXMLImageDataWriter

    image, writer, spacing = vtkImageData(), vtkXMLImageDataWriter(), np.linalg.norm(steps, axis=0)
    image.SetDimensions(*values.shape[:3])
    image.SetOrigin(*origin), image.SetSpacing(*spacing), image.SetDirectionMatrix(*(steps / spacing).ravel())
    for name, part in {"velocity": values.transpose(2, 1, 0, 3).reshape(-1, 3), **flags}.items():
        array = numpy_to_vtk(np.ascontiguousarray(part), deep=True)
        array.SetName(name)
        image.GetPointData().AddArray(array)
    writer.SetInputData(image), writer.SetFileName(str(path)), writer.Write()
    return path


@seeds
def test_vtk(tmp_path, seed):
    random = np.random.default_rng(seed)
    values, turn = random.normal(size=(2, 4, 5, 6, 3)), tilt(0.3 * (seed % 2))
    paths = [
        vti(tmp_path / f"{i}.vti", *restored(random, frame @ turn.T, turn * [0.5, 1, 2], np.ones(3)))
        for i, frame in enumerate(values)
    ]
    with open_fields(paths) as dataset:
        field = vector_field(dataset, keep=("time", "z"))
        np.testing.assert_allclose(
            [field.read(name, float) for name in "uvw"], values.transpose(4, 0, 3, 2, 1), atol=1e-5
        )


def test_a_mirrored_image_keeps_its_place_and_its_curl(tmp_path):
    x, y = np.meshgrid(-0.5 * np.arange(21), 0.5 * np.arange(21), indexing="ij")
    values = np.stack([-y, x, 0 * x], axis=-1)[:, :, None]
    field = found(vti(tmp_path / "a.vti", values, np.diag([-0.5, 0.5, 1]), np.zeros(3)))
    assert field.grid.x[[0, -1]].tolist() == [-10, 0]
    np.testing.assert_allclose(bootstrap.decompose(field).curl, 2)


@pytest.mark.parametrize(
    ("name", "flags"), [("vtkValidPointMask", [1, 0, 1, 1]), ("vtkGhostType", [0, 2, 1, 0])]
)
def test_blanked_points_are_missing(tmp_path, name, flags):
    path = vti(
        tmp_path / "a.vti", np.zeros((2, 2, 1, 3)), np.eye(3), np.zeros(3), **{name: np.array(flags, "u1")}
    )
    assert np.flatnonzero(np.isnan(found(path).read("u"))).tolist() == [1]
