"""WRF, ROMS and NEMO output, with no option."""

import numpy as np
import pytest
import xarray as xr

from anabranch import InputError, bootstrap
from anabranch.fields import scalar_fields, vector_field
from anabranch_connectors.fields import open_fields
from testbed.field_samples import found, nemo, ring, roms, saved, wrf
from testbed.needs import real_data


def test_wrf_winds_come_to_the_centres_with_their_times_and_map(tmp_path):
    import pyproj

    field = found(saved(tmp_path, wrf(hours=(0, 3, 6, 9))))
    np.testing.assert_array_equal(field.times, 3600 * np.array([0, 3, 6, 9]))
    np.testing.assert_array_equal(field.read("u", time=1, y=0), 3.5 + np.arange(6))
    np.testing.assert_array_equal(field.read("v", time=0, x=0), 5 + 10 * np.arange(5))
    np.testing.assert_allclose(field.grid.x, 5e5 + 3e4 * np.arange(6), atol=1)
    map_ = pyproj.Proj("+proj=lcc +lat_1=30 +lat_2=60 +lat_0=45 +lon_0=-100 +R=6370000")
    factors = map_.get_factors(wrf().XLONG[0].values, wrf().XLAT[0].values).parallel_scale
    np.testing.assert_allclose(field.grid.stretch, [1 / factors] * 2, rtol=3e-4)


@pytest.mark.parametrize("clock", ["Times", "XTIME"])
def test_wrf_files_of_different_times_are_times_and_those_of_the_same_are_members(tmp_path, clock):
    def run(hours):
        minutes = "Time", 60.0 * np.array(hours), {"units": "minutes since 2024-05-01"}
        return wrf(hours) if clock == "Times" else wrf(hours).drop_vars("Times").assign_coords(XTIME=minutes)

    series = found(saved(tmp_path, run([1]), run([0])))
    assert (series.members, series.times.tolist()) == (1, [0, 3600])
    np.testing.assert_array_equal(series.read("u", y=0, x=0), [0.5, 1.5])
    (tmp_path / "runs").mkdir()
    runs = found(saved(tmp_path / "runs", run([0, 9]), run([0, 9])))
    assert (runs.members, runs.times.tolist()) == (2, [0, 9 * 3600])


def test_a_moving_nest_is_refused_unless_one_time_is_chosen(tmp_path):
    whole, early, late = saved(tmp_path, wrf(shift=0.1), wrf([0], 0.1), wrf([3], 0.1))
    with pytest.raises(InputError, match="grid moves"):
        found(whole)
    with pytest.raises(InputError, match="another grid"):
        found([early, late])
    result = found(whole, index=["time=1"]).result({"a": (("y", "x"), np.zeros((5, 6)))})
    np.testing.assert_allclose(result.longitude, wrf(shift=0.1).XLONG[1])


def test_layers_that_follow_the_terrain_weigh_by_their_thickness():
    weights = scalar_fields(wrf()).weights()
    np.testing.assert_allclose(weights[1] / weights[0], 3)
    weights = scalar_fields(roms()).weights()
    np.testing.assert_allclose(weights[0] / weights[1], 3)
    np.testing.assert_allclose(weights[:, 12] / weights[:, 5], 2, rtol=1e-3)


def test_a_curvilinear_grid_gives_the_true_curl(tmp_path):
    field = found(saved(tmp_path, roms([0]), roms([1])), index=["time=1"])
    assert field.grid.curvilinear
    parts = bootstrap.decompose(field)
    np.testing.assert_allclose(parts.curl[2:-2, 2:-2], 2e-5, rtol=2e-3)
    np.testing.assert_allclose(parts.divergence[2:-2, 2:-2], 0, atol=1e-9)
    np.testing.assert_allclose(parts.surface.curl(*parts.divergence_free)[4:-4, 4:-4], 2e-5, rtol=0.05)


def test_roms_scalars_include_the_components_and_leave_out_the_land(tmp_path):
    fields = found(saved(tmp_path, roms([0]), roms([1])), scalar_fields)
    assert fields.names == ("temp", "u", "v")
    assert np.argwhere(np.isnan(fields.read("temp", z=0))).tolist() == [[0, 0]]
    assert fields.weights().shape == (2, 20, 24)


@pytest.mark.parametrize("rows", [1, -1])
def test_east_and_north_are_turned_to_a_curvilinear_grid_however_it_is_stored(rows):
    dataset = roms([0]).drop_vars(["u", "v", "mask_rho"])
    dataset = dataset.assign(u_eastward=dataset.temp * 0 + 1, v_northward=dataset.temp * 0)
    field = vector_field(dataset.isel(eta_rho=slice(None, None, rows)))
    np.testing.assert_allclose(field.read("v", x=3), -np.sin(0.04 * np.arange(20)), atol=1e-4)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 2)])
def test_nemo_files_meet_at_the_centres(tmp_path, order):
    field = found(saved(tmp_path, *(nemo([day])[i] for day in (0, 5) for i in order)))
    j, i = np.indices((6, 7), float)
    np.testing.assert_array_equal(field.times, [0, 5 * 86400])
    np.testing.assert_array_equal(field.read("u", time=1)[1:, 1:], i[1:, 1:])
    np.testing.assert_array_equal(field.read("v", time=0)[1:, 1:], j[1:, 1:])
    assert np.isnan(field.read("u")[:, 0, 1:]).all() == (0 in order)
    result = field.result({"a": (("y", "x"), i)})
    np.testing.assert_allclose([result.longitude, result.latitude], ring(i, j), atol=2e-4)


def test_a_time_counter_that_only_counts_gives_way_to_the_dates_beside_it(tmp_path):
    files = [nemo([day])[0] for day in (30, 0)]
    files = [
        own.assign_coords(time_centered=own.time_counter.variable.to_base_variable(), time_counter=[0.0])
        for own in files
    ]
    with open_fields(saved(tmp_path, *files)) as dataset:
        assert scalar_fields(dataset, keep=("time",)).times.tolist() == [0, 30 * 86400]


def test_the_corners_of_cells_are_not_taken_for_their_centres():
    dataset = nemo()[0]
    corners = {
        f"bounds_{end}": dataset[f"nav_{end}"].variable + xr.Variable("nvertex", [-1, 1, 1, -1])
        for end in ("lon", "lat")
    }
    fields = scalar_fields(xr.Dataset(corners).merge(dataset))
    np.testing.assert_array_equal(fields.grid.x, scalar_fields(dataset).grid.x)


def test_nemo_files_of_different_areas_are_refused(tmp_path):
    with pytest.raises(InputError, match="must cover one area"):
        found(saved(tmp_path, nemo()[0], *nemo(first=2)[1:]))


def test_land_that_nemo_did_not_compute_does_not_bend_the_grid():
    whole, holed = nemo()[0], nemo()[0]
    for name in ("nav_lon", "nav_lat"):
        holed[name].values[:2, :2] = -1
    grids = [scalar_fields(dataset).grid for dataset in (whole, holed)]
    widths = [grid.stretch[0, 3:, 3:] * np.gradient(grid.x)[3:] for grid in grids]
    np.testing.assert_allclose(widths[1], widths[0], rtol=0.03)
    assert np.isfinite(grids[1].stretch).all()


@pytest.mark.parametrize(
    ("files", "names", "first"),
    [
        ("wrf_d01_allvars_cropped", "U V T", 0),
        ("ocean_his_0001", "u v temp", 1),
        ("nemo_U nemo_V nemo_T", "uoce voce toce", 1),
    ],
)
def test_public_model_output_equals_a_reading_with_xarray(files, names, first):
    paths = [real_data(f"models/{name}.nc") for name in files.split()]
    raw = {name: array for path in paths for name, array in xr.load_dataset(path).items()}
    u, v, scalar = (raw[name].values[0] for name in names.split())
    wanted = np.full((3, *scalar.shape), np.nan)
    wanted[0, :, :, first : first + u.shape[2] - 1] = (u[:, :, 1:] + u[:, :, :-1]) / 2
    wanted[1, :, first : first + v.shape[1] - 1] = (v[:, 1:] + v[:, :-1]) / 2
    wanted[2] = scalar
    if "soce" in raw:
        wanted[:, raw["soce"].values[0] == 0] = np.nan
    with open_fields(paths) as dataset:
        fields, field = scalar_fields(dataset), vector_field(dataset)
        np.testing.assert_allclose([fields.read(name) for name in names.split()], wanted, rtol=1e-6)
        np.testing.assert_allclose([field.read(name, time=0) for name in "uv"], wanted[:2, 0], rtol=1e-6)
