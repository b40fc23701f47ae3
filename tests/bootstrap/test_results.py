import json

import numba
import numpy as np
import pytest
import xarray as xr
from scipy.spatial import Delaunay
from scipy.spatial.distance import pdist

from anabranch import InputError, bootstrap, ensemble
from anabranch.analysis import Outcome
from anabranch.bootstrap.cost import estimate
from anabranch.bootstrap.examples import EXAMPLES
from anabranch.bootstrap.mds import place, surrounded
from anabranch.fields import vector_field
from anabranch_connectors.fields import open_fields, write_netcdf
from anabranch_connectors.jobs.request import Task
from anabranch_connectors.jobs.results import write_result
from anabranch_dashboard.analyses.screen import write_report
from testbed.needs import real_data
from tests.bootstrap import naive
from tests.bootstrap.flows import dataset, lamb_oseen, rms, square

X, Y, STEP = square(33)
VORTEX = dataset(lamb_oseen(X, Y, 0.25), y=Y[:, 0], x=X[0])


def deviations(result):
    return np.stack([result.u - result.field_u, result.v - result.field_v], axis=-3).astype(float)


@pytest.mark.parametrize(
    "options", [{}, {"spread": 0.01}, {"form": "paper"}, {"form": "paper", "spread": 0.5}]
)
def test_maps_and_distances_are_those_of_the_realizations(options):
    result = bootstrap.analyze(VORTEX, count=600, block=9, **options)
    change = deviations(result)
    curl, divergence = naive.curl_and_divergence(change[:, 0], change[:, 1], STEP, STEP)
    speed = np.hypot(change[:, 0], change[:, 1])
    for name, values in (("curl_rmse", curl), ("divergence_rmse", divergence), ("velocity_rmse", speed)):
        np.testing.assert_allclose(result[name], np.sqrt((values**2).mean(axis=0)), rtol=1e-4, atol=1e-5)
    distances = np.sqrt((speed**2).mean(axis=(1, 2)))
    np.testing.assert_allclose(result.distance, distances, rtol=1e-4)
    assert (result.closest, result.farthest) == (distances.argmin(), distances.argmax())
    assert result.spread == pytest.approx(options.get("spread", rms(distances)), rel=1e-4)


def test_the_result_does_not_depend_on_the_threads():
    field, threads = EXAMPLES["piv"].build(), numba.get_num_threads()
    result = bootstrap.analyze(field, count=120, seed=3).load()
    numba.set_num_threads(1)
    try:
        xr.testing.assert_identical(bootstrap.analyze(field, count=120, seed=3), result)
    finally:
        numba.set_num_threads(threads)


def test_mds_recovers_points_that_lie_in_a_plane():
    random = np.random.default_rng(0)
    points, basis = random.normal(size=(30, 2)), np.linalg.qr(random.normal(size=(50, 2)))[0]
    placed = place((points @ basis.T).astype(np.float32))
    np.testing.assert_allclose(pdist([(0, 0), *placed]), pdist([(0, 0), *points]), atol=1e-3)
    others = 2 * random.normal(size=(200, 2))
    np.testing.assert_array_equal(surrounded(others, points), Delaunay(points).find_simplex(others) >= 0)


def test_the_mds_plot_keeps_the_closest_and_farthest_among_many():
    result = bootstrap.analyze(VORTEX, count=4000, block=9, realizations=False)
    assert "u" not in result
    assert max(result.closest, result.farthest) >= 500
    radii = np.hypot(*result.mds.values.T)
    placed = np.flatnonzero(np.isfinite(radii))
    assert set(placed) == {*range(500), result.closest, result.farthest}
    assert radii[result.closest] < np.nanmedian(radii) < radii[result.farthest]
    assert np.corrcoef(radii[placed], result.distance[placed])[0, 1] > 0.6


def test_a_members_draw_is_held_over_time():
    series = xr.concat([VORTEX, VORTEX * np.nan, -2 * VORTEX], "time").assign_coords(time=[0.0, 1, 2])
    result = bootstrap.analyze(series, count=4)
    np.testing.assert_allclose(result.u[2], -2 * result.u[0], atol=1e-5)
    np.testing.assert_array_equal(result.u[0], bootstrap.analyze(VORTEX, count=4).u)
    assert result.u[1].isnull().all()
    assert "missing altogether at 1 of its 3 times" in " ".join(bootstrap.summarize(result)["notes"])


@pytest.mark.parametrize("name", EXAMPLES)
def test_a_written_result_is_an_ensemble_from_which_any_member_can_be_drawn_again(tmp_path, name):
    field, shares = EXAMPLES[name].build(), []
    result = bootstrap.analyze(
        field, count=5, seed=2**62, spread=0.1, progress=lambda done, _: shares.append(done)
    )
    assert shares == sorted(shares)
    write_netcdf(result, tmp_path / "result.nc")
    with open_fields(tmp_path / "result.nc") as written:
        members, step = vector_field(written), written.sizes.get("time", 1) - 1
        assert (members.members, members.notes) == (5, ())
        np.testing.assert_array_equal(members.times, vector_field(field).times)
        stored = [members.read(part, member=3, time=step) for part in "uv"]
        np.testing.assert_array_equal(bootstrap.realization(written.drop_vars(["u", "v"]), 3, step), stored)
        assert written.curl_rmse.units == "s-1"
        assert all(array.units and array.long_name for array in written.data_vars.values() if array.ndim)
        assert json.dumps(bootstrap.summarize(written)) == json.dumps(bootstrap.summarize(result))
    with pytest.raises(InputError, match="0 to 4"):
        bootstrap.realization(result, 5)


def test_a_series_too_large_for_one_slab_is_written_whole(tmp_path):
    result = bootstrap.analyze(EXAMPLES["forecast"].build(), count=80)
    shares = []
    write_netcdf(result, tmp_path / "result.nc", shares.append)
    assert len(shares) > 2
    with xr.open_dataset(tmp_path / "result.nc") as written:
        for step, member in ((0, 0), (4, 33), (8, 79)):
            stored = [written[part][step, member] for part in "uv"]
            np.testing.assert_array_equal(stored, bootstrap.realization(result, member, step))


def test_the_ensemble_analysis_takes_a_single_forecast_from_here(tmp_path):
    forecast = (
        EXAMPLES["forecast"].build().isel(latitude=slice(None, None, 3), longitude=slice(None, None, 3))
    )
    uncertainties = []
    for spread in (0.5, 4):
        write_netcdf(bootstrap.analyze(forecast, count=4, spread=spread), tmp_path / f"{spread}.nc")
        with open_fields(tmp_path / f"{spread}.nc") as members:
            uncertainties.append(float(ensemble.analyze(members).lu.mean()))
    assert 0 < 2 * uncertainties[0] < uncertainties[1]


def test_realizations_cover_a_reference_like_themselves_as_often_as_theory_says():
    reference = bootstrap.analyze(VORTEX, count=40, seed=9, block=5)[["u", "v"]]
    result = bootstrap.analyze(VORTEX, count=39, block=5, reference=reference)
    coverage = bootstrap.summarize(result)["coverage"]
    assert coverage["in_range_if_alike"] == 0.95
    assert coverage["in_range"] == pytest.approx(0.95, abs=0.01)
    inside = [
        (result[c].min("member") <= reference[c]) & (reference[c] <= result[c].max("member")) for c in "uv"
    ]
    assert rms(result.coverage - np.mean(inside, axis=(0, -1))) < 1e-3
    assert coverage["surrounded"] > 20


def test_fitting_matches_the_spread_of_a_reference_in_any_units():
    wide = bootstrap.analyze(VORTEX, count=10, seed=9, spread=2)[["u", "v"]].load()
    reference = xr.concat([wide, VORTEX.astype("f4").expand_dims(member=[10])], "member")
    reference.u[0, :5] = np.nan
    narrow = bootstrap.analyze(VORTEX, count=50, reference=reference)
    fitted = bootstrap.analyze(VORTEX, count=50, reference=reference, fit=True)
    assert fitted.spread == pytest.approx(2, rel=0.02)
    assert narrow.coverage_in_range < 0.3 < 0.9 < fitted.coverage_in_range
    assert narrow.reference_surrounded < fitted.reference_surrounded
    assert bootstrap.summarize(fitted)["coverage"]["members"] == 10
    in_cm = xr.Dataset({name: (100 * part).assign_attrs(units="cm/s") for name, part in wide.items()})
    assert bootstrap.analyze(VORTEX, count=5, reference=in_cm).reference_spread == pytest.approx(2, rel=1e-4)


@pytest.mark.parametrize(
    ("field", "options", "message"),
    [
        (VORTEX, {"fit": True}, "--reference"),
        (VORTEX, {"fit": True, "spread": 1}, "one of them"),
        (VORTEX, {"reference": VORTEX.isel(x=slice(1, None))}, "field's grid"),
        (VORTEX, {"reference": VORTEX.expand_dims(time=[0, 1])}, "field's times"),
        (VORTEX, {"reference": VORTEX}, "nothing to cover"),
        (VORTEX * np.nan, {}, "Every vector"),
        (VORTEX.isel(x=slice(4)), {}, "larger region"),
    ],
)
def test_wrong_requests_are_refused(field, options, message):
    with pytest.raises(InputError, match=message):
        bootstrap.analyze(field, count=2, **options)


@pytest.mark.parametrize("flow", [(0 * X, 0 * X), (1 + X, -Y)], ids=["still", "harmonic"])
def test_a_field_with_nothing_to_resample_says_so(flow):
    result = bootstrap.analyze(dataset(flow, y=Y[:, 0], x=X[0]), count=1)
    assert np.isfinite(result.mds).all()
    assert "nothing to resample" in bootstrap.summarize(result)["notes"][-1]


def test_the_estimate_gives_the_size_of_the_file(tmp_path):
    field, settings = EXAMPLES["forecast"].build(), bootstrap.BootstrapSettings(count=10)
    write_netcdf(bootstrap.analyze(field, settings), tmp_path / "result.nc")
    assert estimate(field, settings).disk == pytest.approx((tmp_path / "result.nc").stat().st_size, rel=0.02)


@pytest.mark.parametrize(
    ("names", "largest"),
    [
        ("PIVchallengeCaseAvelField.txt", "divergence_free"),
        ("Run000001.T000.D000.P000.H001.L.vec", "divergence_free"),
        ("exp1_001_b.txt", "harmonic"),
        ("BuiltInExample1.vti", "harmonic"),
        ("era5_1995-07-14T12.nc", "divergence_free"),
        ("joachim_uv.grib", "divergence_free"),
        ("uwnd_mean.nc vwnd_mean.nc", "divergence_free"),
    ],
)
def test_public_fields(names, largest):
    with open_fields(real_data(f"vector2d/{name}") for name in names.split()) as field:
        result = bootstrap.analyze(field, count=10)
        parts = bootstrap.decompose(field)
    summary = bootstrap.summarize(result)
    assert max(summary["part_rms"], key=summary["part_rms"].get) == largest
    assert 0.03 < summary["relative_spread"] < 0.5
    for name in ("harmonic_v", "curl_rmse", "u"):
        assert (result[name].isnull() == result.field_u.isnull()).all()
    assert rms(bootstrap.realize(parts, 1000).mean(axis=0) - parts.field) < 0.02 * rms(parts.field)


@pytest.mark.parametrize("form", ["centred", "noise"])
def test_a_result_has_the_axes_of_its_input(form):
    field = EXAMPLES["forecast"].build().isel(time=[0, 1], latitude=slice(None, None, -3))
    result = bootstrap.analyze(field, count=2, form=form)
    np.testing.assert_array_equal(result.field_u, field.u.astype("f4"))
    xr.align(result, field, join="exact")
    np.testing.assert_array_equal(bootstrap.realization(result, 1, time=1), [result.u[1, 1], result.v[1, 1]])


def test_a_result_of_format_1_is_still_drawn_and_redrawn(tmp_path):
    options = {"count": 3, "spread": 0.1, "form": "centred", "realizations": False}
    result = bootstrap.analyze(VORTEX, **options)
    summary, expected = bootstrap.summarize(result), bootstrap.realization(result, 2)
    old = result.drop_vars(["velocity_error", "curl_error", "divergence_error", "suspect", "noise_length"])
    old.attrs = {k: v for k, v in old.attrs.items() if k not in ("stated_spread", "vortices", "caveat")}
    for key in ("median_error", "largest_error", "noise_length", "suspects", "vortices", "form"):
        del summary[key]
    np.testing.assert_array_equal(bootstrap.realization(old, 2), expected)
    task = Task(analysis="bootstrap", source="old.nc", options=options)
    write_result(Outcome(old, summary), task, tmp_path, lambda share: None)
    write_report(task, tmp_path, lambda question: {})
    assert "<h2>Curl and divergence</h2>" in (tmp_path / "report.html").read_text("utf-8")
