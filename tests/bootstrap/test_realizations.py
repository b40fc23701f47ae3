import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import InputError, bootstrap
from anabranch.bootstrap.examples import EXAMPLES
from tests.bootstrap import naive
from tests.bootstrap.flows import bump_on_sphere, dataset, lamb_oseen, rms, square

X, Y, STEP = square()
VORTEX = bootstrap.decompose(*lamb_oseen(X, Y), STEP, STEP)


@settings(max_examples=12)
@given(
    shape=st.tuples(st.integers(9, 40), st.integers(9, 40)),
    seed=st.integers(0, 2**63 - 1),
    member=st.integers(0, 10**6),
    block=st.sampled_from([5, 7, 9]),
    rate=st.floats(0.1, 2),
    smoothing=st.sampled_from([0, 1, 2, 3.5]),
    form=st.sampled_from(["centred", "paper"]),
)
def test_a_realization_equals_its_naive_twin(shape, seed, member, **options):
    parts = bootstrap.decompose(*np.random.default_rng(0).normal(size=(2, *shape)), dx=0.3, dy=0.5)
    fast = bootstrap.realize(parts, 1, seed, first=member, **options)[0]
    np.testing.assert_allclose(fast, naive.realization(parts, 0.3, 0.5, seed, member, **options), atol=5e-5)


def test_tiles_leave_no_seams():
    parts = bootstrap.decompose(*np.random.default_rng(0).normal(size=(2, 195, 390)))
    options = {"block": 19, "rate": 0.9, "smoothing": 2, "form": "centred"}
    fast = bootstrap.realize(parts, 2, **options)[1]
    np.testing.assert_allclose(fast, naive.realization(parts, 1, 1, 0, 1, **options), atol=5e-5)


def test_sectors_are_equal_and_blocks_number_as_the_rate_says():
    assert [len(nodes) for nodes in naive.sectors(19)] == [45] * 8
    counts = [len(list(naive.blocks(0, member, 106, 144, 0.9 / 19**2))) for member in range(1000)]
    assert np.mean(counts) == pytest.approx(38.05, abs=0.5)
    assert np.var(counts) == pytest.approx(38.05, rel=0.15)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_at_rate_zero_every_realization_is_the_field_exactly(dtype):
    field = lamb_oseen(X, Y).astype(dtype)
    members = bootstrap.realize(bootstrap.decompose(*field, STEP, STEP), count=3, rate=0)
    np.testing.assert_array_equal(members, np.array([field] * 3), strict=True)


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_mean_of_1000_realizations_is_the_field_within_two_percent(name):
    parts = bootstrap.decompose(EXAMPLES[name].build())
    members = bootstrap.realize(parts, count=1000)
    bias, spread = rms(members.mean(axis=0) - parts.field), rms(members[:100] - parts.field)
    assert bias < 0.02 * rms(parts.field)
    assert bias < 1.3 * spread / np.sqrt(1000)  # no more than chance leaves
    assert spread > 0.05 * rms(parts.field)


def test_the_papers_form_is_biased_even_with_no_block():
    smoothed = bootstrap.realize(VORTEX, count=1, rate=0, form="paper")[0]
    assert rms(smoothed - VORTEX.field) > 0.04 * rms(VORTEX.field)


def test_a_divergence_free_field_gives_divergence_free_realizations():
    change = bootstrap.realize(bootstrap.decompose(-Y, X, STEP, STEP), count=5) - [-Y, X]
    curl, divergence = naive.curl_and_divergence(change[:, 0], change[:, 1], STEP, STEP)
    assert rms(divergence[:, 1:-1, 1:-1]) < 1e-5 * rms(curl)


def test_a_realization_depends_only_on_its_seed_and_number():
    members = bootstrap.realize(VORTEX, count=600, seed=5)
    threads = numba.get_num_threads()
    numba.set_num_threads(1)
    try:
        np.testing.assert_array_equal(bootstrap.realize(VORTEX, count=600, seed=5), members)
    finally:
        numba.set_num_threads(threads)
    np.testing.assert_array_equal(bootstrap.realize(VORTEX, count=2, seed=5, first=498), members[498:500])
    others = bootstrap.realize(VORTEX, count=5, seed=6)
    assert len({member.tobytes() for member in (*members, *others)}) == 605


@pytest.mark.parametrize("size", [1e-9, 1e12])
def test_the_grids_physical_size_does_not_matter(size):
    scaled = bootstrap.decompose(*VORTEX.field, STEP * size, STEP * size)
    np.testing.assert_allclose(bootstrap.realize(scaled, 2), bootstrap.realize(VORTEX, 2), atol=1e-5)


def test_on_the_globe_the_seam_is_invisible_and_the_poles_are_calm():
    lon, lat = np.arange(0, 360, 4.0), np.arange(-90, 91, 4.0)
    parts = bootstrap.decompose(dataset(bump_on_sphere(lon, lat, 0, 45, 1), lat=lat, lon=lon))
    change = bootstrap.realize(parts, 400, block=9) - parts.field
    jumps = np.sqrt(((change - np.roll(change, 1, axis=-1)) ** 2).mean(axis=(0, 1, 2)))
    assert jumps[0] == pytest.approx(jumps[[-2, -1, 1, 2]].mean(), rel=0.1)
    by_row = np.sqrt((change**2).mean(axis=(0, 1, 3)))
    assert by_row[np.abs(lat) > 70].max() < 1.5 * by_row[np.abs(lat) < 60].max()
    np.testing.assert_array_equal(by_row[[0, -1]], 0)


@pytest.mark.parametrize("form", [None, "centred"])
def test_the_spread_can_be_stated(form):
    change = bootstrap.realize(VORTEX, count=20, spread=0.01, form=form) - VORTEX.field
    assert np.sqrt(2) * rms(change) == pytest.approx(0.01)
    with pytest.raises(InputError, match="no curl and no divergence"):
        bootstrap.realize(bootstrap.decompose(X, -Y), spread=0.01, form="centred")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"count": 0}, "count is 0"),
        ({"seed": -1}, "seed is -1"),
        ({"block": 8}, "Use 9"),
        ({"block": 67}, "65 x 65 nodes"),
        ({"rate": float("nan")}, "rate is nan"),
        ({"sigma": 1}, "sigma"),
        ({"fit": True}, "needs a reference"),
    ],
)
def test_wrong_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        bootstrap.realize(VORTEX, **options)
