"""Paths that leave the grid, released paths and backward tracing."""

import json

import numpy as np
import pytest
import xarray as xr
from scipy.integrate import solve_ivp
from scipy.interpolate import RegularGridInterpolator
from scipy.stats import spearmanr

from anabranch import InputError, ensemble
from anabranch.ensemble.explorer import Explorer
from anabranch.ensemble.flow import find_fields
from anabranch.ensemble.releases import as_geojson
from anabranch.ensemble.retracing import Tracer
from testbed.ensembles import ragged_paths
from testbed.needs import real_data
from testbed.service import anabranch
from tests.ensemble import naive
from tests.ensemble.flows import cartesian, drifting, on_globe

PLANE = {"time": np.array([0, 10.0]), "y": np.arange(0, 101.0, 10), "x": np.arange(0, 101.0, 10)}


@pytest.fixture(scope="module")
def gyre():
    return ensemble.double_gyre(columns=41, members=3, duration=10, interval=1).compute()


@pytest.mark.parametrize("through", ["side", "floor"])
def test_members_that_only_leave_at_different_times_are_certain(through):
    if through == "side":
        axes = PLANE | {"y": np.append(0, np.arange(0.1, 101, 10))}
        field = cartesian(lambda member, *_: (3, -0.006 * (member + 1)), 4, **axes)
        seed = {"x": 20, "y": 0.1}
    else:
        axes = {"time": PLANE["time"], "z": np.array([0, 0.1, 1])} | PLANE
        field = cartesian(lambda member, *_: (3, 0, -0.006 * (member + 1)), 4, **axes)
        seed = {"x": 20, "y": 50, "z": 0.1}
    result = ensemble.analyze(field, duration=10)
    here = result.sel(seed)
    assert result.lu.max() < 0.01
    assert here.lu > 0
    assert here.exits == 0.75
    assert here.exit_spread == pytest.approx(np.std([10, 100 / 12, 100 / 18, 100 / 24]), abs=0.1)
    paths = ensemble.pathlines(field, list(seed.values()), duration=10).values
    assert ensemble.local_uncertainty(paths, result.delta)[0] > 0.3  # the paper's, which counts lengths


def test_pairs_over_their_common_time_equal_the_naive_distance_of_the_cut_paths():
    paths = ragged_paths(3, 40, 2, 14, 2)
    found = ensemble.pair_distances(paths, 0.2, common_time=True)
    paths[np.isnan(paths).any(axis=1, keepdims=True).repeat(2, axis=1)] = np.nan
    shared = ~np.isnan(paths[:, 0, 1, 0])
    np.testing.assert_allclose(found[shared], naive.pair_distances(paths[shared], delta=0.2), atol=1e-5)
    assert np.isnan(found[~shared]).all()


def test_a_result_of_format_1_is_traced_again_with_whole_paths():
    result = ensemble.analyze(drifting(), duration=6)
    del result.attrs["common_time"]
    field = cartesian(
        lambda member, *_: (1 + member, 0), 4, **{n: drifting()[n].values for n in ("time", "y", "x")}
    )
    (nodes,) = Explorer(result, Tracer(find_fields(field), result)).around([(5, 12)], result.delta)
    paths = ensemble.pathlines(field, [12, 5], duration=6).values
    assert nodes[0, 0].distances[0, 3] == pytest.approx(
        ensemble.aedr(*paths[0, [0, 3]], result.delta), abs=1e-5
    )


def test_on_gefs_lu_peaks_where_the_members_part():
    result = ensemble.analyze(xr.load_dataset(real_data("ensemble/sf_example_forecast.nc")))
    lu, spread = (result[name].values[result.lu.notnull()] for name in ("lu", "spread"))
    assert spearmanr(lu, spread).statistic > 0.8
    assert spread[lu.argmax()] >= np.quantile(spread, 0.9)


@pytest.mark.parametrize(("start", "duration"), [(0.5, 6), (None, -6), (7.25, -7)])
def test_released_paths_match_scipy(gyre, start, duration):
    result = ensemble.analyze(gyre, release=[(0.333, 0.417)], start=start, duration=duration, stride=8)
    paths, both = ensemble.release_paths(result), np.stack([gyre.u[1], gyre.v[1]], axis=-1)
    velocity = RegularGridInterpolator([gyre[name].values for name in ("time", "y", "x")], both)
    times = paths.time.values
    assert times[[0, -1]] == pytest.approx((start or 10) + np.array([0, duration]))
    expected = solve_ivp(
        lambda time, at: velocity([time, *at[::-1]])[0],
        times[[0, -1]],
        [0.333, 0.417],
        t_eval=times,
        rtol=1e-6,
    )
    np.testing.assert_allclose([paths.x[0, 1], paths.y[0, 1]], expected.y, atol=2e-3)


def test_backward_tracing_returns_to_the_start(gyre, monkeypatch):
    monkeypatch.setattr("anabranch.ensemble.flow.SLAB_BYTES", 20_000)
    starts = np.random.default_rng(0).uniform(0.1, 0.9, (20, 2))
    ends = ensemble.pathlines(gyre, starts, start=1.5, duration=4).values[:, 2, -1]
    back = ensemble.pathlines(gyre, ends, start=5.5, duration=-4).values[:, 2, -1]
    np.testing.assert_allclose(back, starts, atol=2e-4)


def test_arrival_is_the_share_of_members_that_enter_each_cell():
    field = cartesian(lambda member, *_: (np.where(member, 6, 0), np.where(member, 0, 3)), 4, **PLANE)
    result = ensemble.analyze(field, duration=10, points=2, release="11,22").isel(release=0)
    np.testing.assert_array_equal(result.arrival.sel(y=20), [0, 1, *[0.75] * 6, 0, 0, 0])
    np.testing.assert_array_equal(result.arrival.sel(x=10), [0, 0, 1, *[0.25] * 3, *[0] * 5])
    assert (result.ending.sel(x=70, y=20), result.ending.sel(x=10, y=50), result.ending.sum()) == (
        0.75,
        0.25,
        1,
    )
    assert result.arrival_time.sel(x=40, y=20) == pytest.approx(4, abs=0.4)


def test_geojson_is_cut_at_the_date_line_and_has_dates():
    field = on_globe(lambda *_: (20, 0), np.arange(-80, 81, 20), np.arange(0, 360, 20), 2, hours=(0, 48))
    result = ensemble.analyze(field, release=["170,0", "-10,0"], points=5)
    first, *_, last = as_geojson(ensemble.release_paths(result))["features"]
    west, east = first["geometry"]["coordinates"]
    assert (west[-1][0], east[0][0], first["properties"]["times"][-1]) == (180, -180, "2020-01-03T00:00:00")
    assert last["geometry"]["coordinates"][-1][0] == pytest.approx(-10 + 20 * 3.6 * 48 / 111.195, abs=0.01)
    np.testing.assert_array_equal(
        result.arrival.sel(release=1, latitude=0, longitude=[320, 0, 20, 40]), [0, 1, 1, 0]
    )


def test_paths_on_a_projected_grid_go_at_their_true_speed_and_have_longitudes():
    mapping = {"grid_mapping_name": "mercator", "standard_parallel": 0, "longitude_of_projection_origin": 0}
    axes = {"time": np.array([0, 1e3]), "y": 8.4e6 + 1e4 * np.arange(-3, 4), "x": 1e4 * np.arange(7)}
    field = cartesian(lambda *_: (10, 0), 2, **axes).assign(crs=((), 0, mapping))
    for name, units in {"x": "m", "y": "m", "time": "s", "u": "m/s", "v": "m/s"}.items():
        field[name].attrs |= {"units": units} | ({"grid_mapping": "crs"} if name in "uv" else {})
    paths = ensemble.release_paths(ensemble.analyze(field, release=(0, 8.4e6))).isel(release=0, member=0)
    assert paths.latitude[-1] == pytest.approx(60.17, abs=0.01)
    assert paths.longitude[-1] == pytest.approx(10 / 55.5, rel=0.01)  # 10 km, at 55.5 km a degree


def test_the_command_exports_each_release(tmp_path):
    drifting().to_netcdf(tmp_path / "in.nc")
    releases = ["--release", "10.5,5.5", "--release", "2.5,3"]
    done = anabranch("ensemble", tmp_path / "in.nc", "--out", tmp_path, "--duration", -4, *releases)
    assert done.returncode == 0, done.stderr
    paths = xr.load_dataset(tmp_path / "paths.nc")
    np.testing.assert_allclose(paths.x[:, 0, -1], [6.5, np.nan], atol=1e-4)
    features = json.loads((tmp_path / "paths.geojson").read_text())["features"]
    assert [each["properties"]["ended_early"] for each in features] == [False] * 4 + [True] * 4
    assert xr.load_dataset(tmp_path / "result.nc")["arrival"].shape == (2, 11, 21)


def test_a_release_is_answered_though_no_seed_lasts():
    result = ensemble.analyze(drifting(times=(0, 500.0)), duration=100, release=(1, 1))
    assert result.ending.sel(x=20).sum() == 1
    assert "No seed's paths last 50%" in result.notes


def test_an_ensemble_from_one_field_is_called_a_sensitivity():
    assert (
        "perturbations of one field" in ensemble.analyze(drifting().assign_attrs(analysis="bootstrap")).notes
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"release": "30,5"}, "30,5 is off the grid.*x runs from 0 to 20"),
        ({"release": "1,2,3"}, "needs X,Y:"),
        ({"release": "1;2"}, "X,Y or X,Y,Z"),
        ({"release": "1,nan"}, "X,Y or X,Y,Z"),
        ({"release": [(1, 1)] * 51}, "up to 50"),
        ({"duration": 0}, "trace backward"),
        ({"duration": -3, "start": 2}, "begins at 0"),
        ({"duration": -3, "start": 7}, "ends at 6"),
    ],
)
def test_wrong_releases_and_times_are_refused_with_the_cause(options, message):
    with pytest.raises(InputError, match=message):
        ensemble.analyze(drifting(), **options)


def test_the_outer_ring_weighs_less_by_its_distance():
    result = ensemble.analyze(ensemble.double_gyre(columns=21, members=3), rings=2, points=11)
    weights = 1 / np.hypot(*np.indices((5, 5)) - 2).clip(1e-9) * (np.arange(25).reshape(5, 5) != 12)
    assert result.nu[5, 7] == pytest.approx(np.average(result.lu[3:8, 5:10], weights=weights), rel=1e-4)


def test_a_vertical_wind_that_cannot_move_paths_between_model_levels_is_named():
    flat = ensemble.double_gyre(columns=11, members=3).expand_dims(hybrid=[0.5, 0.9])
    flat = flat.assign(w=flat.u.assign_attrs(units="m/s")).assign_coords(x=flat.x.assign_attrs(units="m"))
    notes = ensemble.analyze(flat, points=11).attrs["notes"]
    assert 'Paths stay on one level, since the units of "w" give no speed along "hybrid"' in notes
