import numpy as np
import pytest
import xarray as xr
from scipy import ndimage
from scipy.spatial.distance import pdist

from anabranch import InputError, bootstrap
from anabranch.bootstrap.bands import Correlation
from anabranch.bootstrap.examples import globe, vortices
from anabranch.bootstrap.noise import Noise
from anabranch.bootstrap.outliers import against_neighbours
from anabranch.bootstrap.perturbing import NoiseDrawer
from anabranch.fields import vector_field
from anabranch_connectors.fields import open_fields
from testbed.needs import real_data
from testbed.noisy_flows import NOISES, as_dataset, centres_covered, circulation, covered, vortex
from tests.bootstrap import naive
from tests.bootstrap.flows import dataset, rms


def noisy(flow, size, seed=0):
    return np.random.default_rng(seed).normal(flow, size)


@pytest.mark.parametrize("kind", NOISES)
@pytest.mark.parametrize("stated", [False, True])
def test_intervals_hold_the_vortex_95_times_in_100(kind, stated):
    assert covered(vortex(), kind, 0.05, range(200, 206), stated) == pytest.approx(0.94, abs=0.04)


@pytest.mark.parametrize("kind", ["white", "Gaussian, 2 nodes", "uneven: a bump"])
def test_intervals_hold_the_karman_street_95_times_in_100(kind):
    with open_fields([real_data("vector2d/BuiltInExample1.vti")]) as street:
        truth = np.stack([vector_field(street).read(name, float) for name in "uv"])
    assert covered(truth, kind, 0.05, range(200, 205)) == pytest.approx(0.94, abs=0.04)


def test_intervals_hold_the_centres_in_a_field_with_no_noise():
    found = bootstrap.summarize(bootstrap.analyze(vortices(), count=2))["vortices"]
    for one, (x, y) in zip(found, [(3.8, 7), (9.8, 3.4)], strict=True):
        assert abs(one["x"] - x) < 2 * one["x_error"] < 0.001
        assert abs(one["y"] - y) < 2 * one["y_error"] < 0.001


def test_intervals_hold_the_centre_of_a_vortex():
    assert centres_covered("Gaussian, 1 node", 0.1, range(200, 240)) == pytest.approx(0.94, abs=0.05)


def test_the_core_of_the_real_piv_vortex_is_among_its_least_certain_places():
    with open_fields([real_data("vector2d/PIVchallengeCaseAvelField.txt")]) as field:
        result = bootstrap.analyze(field, count=1)
    # The stream function peaks in the core, whatever the wild vectors there.
    row, column = np.unravel_index(np.abs(result.psi - result.psi.median()).values.argmax(), result.psi.shape)
    core = slice(row - 2, row + 3), slice(column - 2, column + 3)
    assert result.suspect.values[core].mean() > 5 * result.suspect.mean()
    for name in ("velocity_error", "curl_error"):
        assert np.median(result[name].values[core]) > np.percentile(result[name], 95)


def test_the_median_test_equals_its_naive_twin():
    field = noisy(np.zeros((2, 9, 14)), 1).astype(np.float32)
    wide = np.pad(field, [(0, 0), (1, 1), (1, 1)], "reflect", reflect_type="odd")
    around = np.array(
        [wide[:, j : j + 9, i : i + 14] for j in range(3) for i in range(3) if (j, i) != (1, 1)]
    )
    median = np.median(around, axis=0)
    expected = field - median, np.median(np.abs(around - median), axis=0)
    np.testing.assert_allclose(against_neighbours(field), expected, atol=1e-5)


def test_wild_vectors_are_suspect_and_neither_they_nor_gaps_spoil_the_rest():
    random, field = np.random.default_rng(1), noisy(vortex(), 0.01)
    wild, missing = random.random((2, 65, 65)) < [[[0.02]], [[0.05]]]
    missing[5:15, 40:60] = True
    field[0, wild] += 0.5
    field[:, missing] = np.nan
    result = bootstrap.analyze(as_dataset(field), count=1)
    errors, suspect, wild = result.velocity_error.values, result.suspect.values, wild & ~missing
    np.testing.assert_array_equal(np.isnan(errors), missing)
    assert suspect[wild].mean() > 0.97
    assert suspect[~wild].mean() < 0.02
    assert np.median(errors[wild]) > 0.25
    assert np.nanmedian(errors[~wild]) == pytest.approx(0.01, rel=0.1)


def test_a_field_full_of_gaps_has_unknown_errors():
    field = noisy(vortex(), 0.01)
    field[:, np.indices((65, 65)).sum(axis=0) % 2 == 0] = np.nan
    result = bootstrap.analyze(as_dataset(field), count=2, spread=0.01)
    assert result.curl_error.isnull().all()
    assert (result.u.isnull() == result.field_u.isnull()).all()
    assert "too many gaps" in bootstrap.summarize(result)["headline"]


def test_a_smooth_field_has_no_error_and_no_suspect():
    result = bootstrap.analyze(as_dataset(vortex()), count=1)
    assert result.velocity_error.max() < 1e-3 * rms(vortex())
    assert not result.suspect.any()


@pytest.mark.parametrize("scale", [1e-12, 1e12])
def test_errors_scale_with_the_field(scale):
    field = noisy(vortex(), 0.01)
    plain, scaled = (bootstrap.analyze(as_dataset(field * s), count=1).curl_error for s in (1, scale))
    np.testing.assert_allclose(scaled / scale, plain, rtol=1e-3)


def test_propagated_errors_are_those_of_drawn_noise_at_edges_too():
    parts = bootstrap.decompose(*np.zeros((2, 7, 9)), dx=0.5, dy=2)
    level, strays = np.outer(np.arange(3, 10), np.linspace(1, 2, 9)), np.zeros((7, 9))
    strays[3, 1] = 20
    noise = Noise(level=level, strays=strays, correlation=Correlation(white=0.3, taps=np.full(4, 0.5)))
    drawn = NoiseDrawer(parts, bootstrap.BootstrapSettings(), noise).deviations(range(4000))
    np.testing.assert_allclose(drawn.std(axis=(0, 1)), noise.velocity_error, rtol=0.04)
    for values in naive.curl_and_divergence(drawn[:, 0], drawn[:, 1], 0.5, 2):
        np.testing.assert_allclose(values.std(axis=0), noise.derivative_error(parts.surface), rtol=0.05)


def test_errors_on_the_sphere_are_calibrated():
    clean = globe()
    field = clean + noisy(np.zeros(clean.u.shape), 0.5)
    field["v"] = clean.v + noisy(np.zeros(clean.u.shape), 0.5, seed=1)
    truth, result = (
        bootstrap.analyze(clean.copy(data={"u": data.u, "v": data.v}), count=1) for data in (clean, field)
    )
    assert (abs(result.curl - truth.curl) < 1.96 * result.curl_error).mean() == pytest.approx(0.95, abs=0.02)


def test_circulation_is_the_curl_within_a_box_that_crosses_the_seam():
    lat, lon = np.arange(-88.0, 89, 2), np.arange(0.0, 360, 2)
    u = np.outer(10 * np.cos(np.radians(lat)), np.ones(len(lon)))
    result = bootstrap.analyze(dataset([u, 0 * u], lat=lat, lon=lon), count=1, circulation=[-20, 40, 0, 60])
    exact = 10 * 6_371_000 * np.radians(60) * (1 - 0.25)
    assert result.circulation.item() == pytest.approx(exact, rel=1e-5)
    assert bootstrap.circulation(result, (340, 40, 0, 60)).value == pytest.approx(exact, rel=1e-5)


def test_a_series_has_a_circulation_and_vortices_at_each_time():
    flows = [noisy(vortex(at=(x, 0.01)), 0.005) for x in (0.01, 0.26)]
    series = xr.concat(map(as_dataset, flows), "time").assign_coords(time=[0.0, 1])
    result = bootstrap.analyze(series, count=1, circulation=[20, 44, 20, 44])
    (asked,) = bootstrap.summarize(result)["circulation"]
    assert asked["value"] == pytest.approx([circulation(flow, (20, 44, 20, 44)) for flow in flows], rel=1e-5)
    (later,) = bootstrap.find_vortices(result, time=1)
    assert (later.x, later.y) == pytest.approx((32 * 1.26, 32 * 1.01), abs=0.1)
    assert later.circulation.value == pytest.approx(32, rel=0.05)


def test_neither_noise_nor_a_shear_layer_is_a_vortex():
    y = np.linspace(-4, 4, 65)[:, None] * np.ones(65)
    smooth = ndimage.gaussian_filter(noisy(np.zeros((2, 65, 65)), 1), (0, 1, 1))
    for flow in (noisy([np.tanh(y), 0 * y], 0.03), noisy([1 + 0 * y, 0 * y], 0.1), 1 + smooth):
        assert bootstrap.summarize(bootstrap.analyze(as_dataset(flow), count=1))["vortices"] == []


def test_the_joint_plot_puts_each_members_realizations_round_it():
    members = [as_dataset(vortex(33, 0.25) + shift) for shift in (0.3, -0.3, 0.6, np.nan)]
    reference = xr.concat(members, "member").assign_coords(member=range(4))
    result = bootstrap.analyze(as_dataset(vortex(33, 0.25)), count=2, block=5, reference=reference, joint=6)
    points = result.joint_mds.values
    assert np.isnan(points[3]).all()
    np.testing.assert_allclose(pdist(points[:3, 0]), np.sqrt(2) * np.array([0.6, 0.3, 0.9]), rtol=0.03)
    assert 0 < np.linalg.norm(points[:3, 1:] - points[:3, :1], axis=2).max() < 0.1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"circulation": [1, 2, 3]}, "X0,X1,Y0,Y1"),
        ({"circulation": [1, 70, 3, 9]}, "within the grid: 0,64,0,64"),
        ({"circulation": [1, 1.2, 3, 9]}, "span a step"),
        ({"joint": 3}, "--reference"),
    ],
)
def test_wrong_requests_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        bootstrap.analyze(as_dataset(vortex()), count=1, **options)
