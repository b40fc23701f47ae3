import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import pdist, squareform

from anabranch import InputError, ensemble
from anabranch.ensemble import flow, uncertainty
from anabranch.ensemble.explorer import Explorer
from anabranch.ensemble.neighbourhood import neighbourhood, regions
from anabranch.ensemble.retracing import Tracer
from anabranch.ensemble.trends import project
from testbed.ensembles import on_threads
from tests.ensemble import naive
from tests.ensemble.flows import cartesian, drifting, on_globe


@pytest.fixture(scope="module")
def gyre():
    return ensemble.double_gyre(columns=41, members=8, duration=10)


@pytest.fixture(scope="module")
def result(gyre):
    return ensemble.analyze(gyre, points=41)


def test_lu_is_that_of_each_seeds_paths(gyre, result):
    paths = ensemble.pathlines(gyre, [[0.3, 0.4], [1.1, 0.1]], duration=10, points=41).values
    expected = naive.pair_distances(paths, delta=0.15).mean(axis=1)
    np.testing.assert_allclose([result.lu[8, 6], result.lu[2, 22]], expected, atol=1e-5)
    assert (result.delta, result.duration, result.output_interval) == (0.15, 10, 0.25)


def test_the_separatrix_stands_out():
    row = ensemble.analyze(ensemble.double_gyre(duration=10), seed_region=[0.6, 1.6, 0.1, 0.12]).lu[0]
    calm = ensemble.double_gyre(members=1, duration=10, noise=0)
    ends = ensemble.pathlines(calm, [(x, 0.1) for x in row.x.values], duration=10).values[:, 0, -1, 0]
    assert abs(row.argmax("x") - np.abs(np.diff(ends)).argmax()) <= 1
    assert row.max() > 2 * row.median()


def test_identical_members_have_no_uncertainty():
    result = ensemble.analyze(ensemble.double_gyre(columns=21, members=3, noise=0))
    for name in ("lu", "nu", "cu", "region"):
        np.testing.assert_array_equal(result[name], 0)
    np.testing.assert_allclose(result.spread, 0, atol=1e-12)


def test_blocks_threads_and_rereading_change_nothing(gyre, result, monkeypatch):
    monkeypatch.setattr(flow, "HELD_BYTES", 0)
    monkeypatch.setattr(uncertainty, "HELD_BYTES", 800_000)
    shares = []
    with on_threads(1):
        again = ensemble.analyze(gyre, points=41, progress=lambda share, _: shares.append(share))
    xr.testing.assert_identical(again, result)
    assert shares == sorted(shares)
    assert shares[-1] == pytest.approx(1)


def test_a_stride_and_a_seed_region_keep_each_seeds_lu(gyre, result):
    part = ensemble.analyze(gyre, points=41, stride=2, seed_region=[0.5, 1.5, 0.2, 0.6])
    assert part.lu.shape == (5, 11)
    xr.testing.assert_equal(part.lu, result.lu.sel(x=part.x, y=part.y))


def test_plain_arrays_have_unit_steps():
    field = drifting(times=np.arange(7.0))
    np.testing.assert_array_equal(
        ensemble.analyze((field.u.values, field.v.values)).lu, ensemble.analyze(field).lu
    )


def test_survival_masks_short_paths_and_spread_is_a_length():
    result = ensemble.analyze(drifting(), duration=6, points=61).sel(y=5)
    np.testing.assert_allclose(result.survival, np.minimum((20 - result.x) / 6, 1), atol=0.02)
    assert result.lu.sel(x=slice(18, 20)).isnull().all()
    assert (result.region.sel(x=slice(18, 20)) == -1).all()
    np.testing.assert_allclose(result.spread.sel(x=slice(0, 13)), np.std([0, 0.06, 0.12, 0.18]), rtol=1e-3)


def test_the_default_duration_is_what_half_of_the_paths_last():
    result = ensemble.analyze(drifting(times=(0, 500.0)))
    member, y, x = np.meshgrid(range(4), range(11), range(21))
    lifetimes = np.where((y == 10) & (member > 0), 0, 20 - x)
    assert result.duration == pytest.approx(np.median(lifetimes), rel=0.05)
    assert "Half of the paths" in result.notes


def test_a_member_that_lacks_a_time_step_is_left_out_only_if_it_is_needed():
    field = drifting()
    field.u[2, 3] = np.nan
    result = ensemble.analyze(field, duration=6)
    xr.testing.assert_equal(result.lu, ensemble.analyze(field.drop_sel(member=2), duration=6).lu)
    assert "missing: 2." in result.notes
    assert len(ensemble.analyze(field, duration=4).members_used) == 4


def test_a_member_with_no_data_at_a_seed_is_left_out_there():
    field = drifting()
    field.u[0, :, :3] = np.nan
    result = ensemble.analyze(field, duration=6).sel(x=3)
    assert (result.members.sel(y=1), result.members.sel(y=7)) == (3, 4)
    assert 0 < result.lu.sel(y=1) < result.lu.sel(y=7)


def test_a_steady_ensemble_gets_a_duration(gyre):
    result = ensemble.analyze(gyre.isel(time=0), stride=4)
    speed = np.hypot(gyre.u[:, 0], gyre.v[:, 0]).median()
    assert result.duration == pytest.approx(2 / float(speed), rel=0.1)
    assert result.lu.notnull().all()


def test_members_that_part_only_in_height_are_uncertain_in_3d():
    axes = {
        "time": np.array([0, 4.0]),
        "z": np.array([0, 1, 3, 7.0]),
        "y": np.arange(4.0),
        "x": np.arange(5.0),
    }
    field = cartesian(lambda member, *_: (0, 0, member), 2, **axes)
    result = ensemble.analyze(field, measure="euclidean")
    level = ensemble.analyze(field, measure="euclidean", seed_region=[0, 2, 0, 3, 1, 1])
    xr.testing.assert_equal(level.lu, result.lu.sel(z=[1], x=[0, 1, 2]))
    assert result.lu.dims == ("z", "y", "x")
    np.testing.assert_allclose(result.lu.sel(z=[0, 1]), 2, rtol=1e-4)


def test_the_globe_has_no_seam_and_lengths_in_km():
    def wind(member, north, east):
        return member * 10 * np.cos(north) * (1.5 + np.sin(east)), 0

    field = on_globe(wind, np.arange(-90, 91, 15), np.arange(0, 360, 15), members=2, hours=(0, 1))
    result = ensemble.analyze(field)
    turned = ensemble.analyze(field.roll(longitude=7)).roll(longitude=-7)
    np.testing.assert_allclose(turned.nu, result.nu, atol=1e-5)
    assert result.delta == pytest.approx(0.15 * np.pi * 6371, rel=1e-3)
    assert result.spread.sel(longitude=90, latitude=0) == pytest.approx(25 * 3.6 / 2, rel=0.01)


@pytest.mark.parametrize("paper", [False, True])
def test_nu_and_cu_equal_their_definitions(paper):
    random = np.random.default_rng(0)
    lu, x, y = random.uniform(size=(6, 7)), random.uniform(1, 3, 7).cumsum(), np.arange(6.0)
    lu[2, 3] = np.nan
    found = neighbourhood(lu, np.stack(np.meshgrid(x, y), axis=-1), paper=paper)
    np.testing.assert_allclose(found, naive.neighbourhood(lu, x, y, paper))


def test_regions_split_at_the_means_unless_told():
    lu, nu = np.array([0, 0, 1, 1, np.nan]), np.array([0, 1, 0, 1, np.nan])
    assert regions(lu, nu)[0].tolist() == [0, 1, 2, 3, -1]
    assert regions(lu, nu, lu_split=1)[0].tolist() == [0, 1, 0, 1, -1]


def test_patterns_come_largest_first_with_their_central_paths():
    distances = pdist(np.array([5, 5.1, 0, 0.1, 0.2, 9])[:, None])
    found = ensemble.patterns(distances, eps=0.15)
    assert (found.labels.tolist(), found.medoids) == ([1, 1, 0, 0, 0, -1], [3, 0])
    assert ensemble.patterns(distances, eps=0.15, min_points=1).labels.tolist() == [1, 1, 0, 0, 0, 2]
    assert ensemble.patterns(distances, eps=0.15, min_points=3).labels.tolist() == [-1, -1, 0, 0, 0, -1]


def test_the_projection_keeps_groups_apart_and_hides_no_member():
    group = np.arange(20) % 2
    apart = squareform(pdist(project(squareform(pdist(group[:, None])))))
    same = (group[:, None] == group) & ~np.eye(20, dtype=bool)
    assert 0.05 < apart[same].min() < apart[same].max() < apart[group[:, None] != group].min()


def test_a_node_traced_again_gives_the_maps_lu(gyre, result):
    (nodes,) = Explorer(result, Tracer(flow.find_fields(gyre), result)).around([(0, 6)], result.delta)
    assert len(nodes) == 15
    for node in nodes.values():
        assert squareform(node.distances).mean() == pytest.approx(result.lu.values[node.index], abs=1e-6)


@pytest.mark.parametrize(
    ("field", "options", "message"),
    [
        (drifting(members=1), {}, "one member.*anabranch bootstrap"),
        (drifting(), {"duration": 7}, "the data ends at 6"),
        (drifting(), {"start": 6}, "the data ends at 6"),
        (drifting(), {"stride": 11}, "stride is 11"),
        (drifting(), {"seed_region": [30, 40, 0, 5]}, "--seed-region keeps 0"),
        (drifting(), {"seed_region": [1, 2]}, "X0,X1,Y0,Y1"),
        (drifting(), {"points": 1}, "points is 1"),
        (drifting(), {"detla": 1}, "Nothing is named 'detla'"),
        (drifting(times=(0, 500.0)), {"duration": 400}, "Lower duration"),
        (drifting().isel(time=0), {"duration": 1e9}, "1,000,000 cells"),
        (drifting() * np.nan, {}, "No member has data"),
        (drifting().where(lambda field: field.member == 0), {}, "Fewer than two members"),
        ((np.zeros((3, 4)), np.zeros((3, 4))), {}, r"\(member, time, y, x\)"),
    ],
)
def test_what_cannot_be_analysed_is_refused_with_the_cause(field, options, message):
    with pytest.raises(InputError, match=message):
        ensemble.analyze(field, **options)


def test_the_double_gyres_noise_has_the_stated_size_and_crosses_no_wall():
    noise = ensemble.double_gyre(81, interval=3) - ensemble.double_gyre(81, interval=3, noise=0)
    for part in noise.values():
        assert np.sqrt((part**2).mean()) == pytest.approx(0.01, rel=0.1)
    assert np.abs(noise.u[..., [0, -1]]).max() < 1e-7
    assert np.abs(noise.v[..., [0, -1], :]).max() < 1e-7
