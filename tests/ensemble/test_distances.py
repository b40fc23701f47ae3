import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import InputError, ensemble
from anabranch.ensemble import gpu
from testbed.ensembles import ragged_paths
from tests.ensemble import naive

Q = np.array([[1, 0], [2, 0], [3, 0], [4, 0]])
R = np.array([[1.9, 0], [1.1, 0], [2.1, 0], [4.9, 0]])
LINE = np.column_stack([np.arange(10.0), np.zeros(10)])


def why_no_gpu():
    try:
        gpu.require()
    except InputError as error:
        return str(error)
    return ""


needs_gpu = pytest.mark.skipif(bool(why_no_gpu()), reason=why_no_gpu())
DEVICES = ["cpu", pytest.param("cuda", marks=needs_gpu)]


@pytest.mark.parametrize(
    ("measure", "delta", "cost"), [("edr", 1, 0), ("edr", 0.8, 3), ("aedr", 1, 3.1), ("aedr", 0.8, 3.25)]
)
def test_the_papers_worked_example(measure, delta, cost):
    assert 4 * ensemble.distance(Q, R, delta, measure) == pytest.approx(cost, abs=1e-5)


@pytest.mark.parametrize(
    ("other", "expected"),
    [(np.add(LINE, [0, 0.05]), 0.5), (LINE[5:], 0.5), (np.add(LINE, [3, 0]), 0.6), (np.add(LINE, [0, 5]), 1)],
)
def test_a_line_against_its_shifts_and_its_tail(other, expected):
    assert ensemble.aedr(LINE, other, delta=0.1) == pytest.approx(expected, abs=1e-6)
    assert ensemble.aedr(other, LINE, delta=0.1) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(
    ("measure", "dimensions"), [*((measure, 2) for measure in ensemble.MEASURES), ("aedr", 3)]
)
@settings(max_examples=20)
@given(
    seed=st.integers(0, 2**32),
    points=st.integers(1, 40),
    noise=st.sampled_from([0, 0.005, 0.05, 0.5]),
    delta=st.sampled_from([0.02, 0.2, 2]),
)
def test_bands_and_lanes_equal_the_naive_table(device, measure, dimensions, seed, points, noise, delta):
    paths = ragged_paths(seed, 2, 5, points, dimensions, noise)
    expected = naive.pair_distances(paths, delta, measure)
    for banded in (True, False):
        found = ensemble.pair_distances(paths, delta, measure, device, banded)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
def test_paths_of_the_papers_length_equal_the_naive_table(device):
    paths = ragged_paths(1, 1, 4, 301, 2, noise=0.02)
    found = ensemble.pair_distances(paths, 0.15, device=device)
    np.testing.assert_allclose(found, naive.pair_distances(paths, 0.15), rtol=0, atol=1e-5)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("measure", ensemble.MEASURES)
def test_the_band_changes_nothing_over_many_batches(measure, device):
    paths = ragged_paths(2, 300, 12, 130, 2, noise=0.01)
    whole = ensemble.pair_distances(paths, 0.15, measure, banded=False)
    banded = ensemble.pair_distances(paths, 0.15, measure, device)
    np.testing.assert_allclose(banded, whole, rtol=0, atol=0 if device == "cpu" else 1e-5)


@needs_gpu
def test_a_gpu_with_little_room_takes_pairs_in_turns(monkeypatch):
    monkeypatch.setattr(gpu, "SCRATCH_BYTES", 1)
    paths = ragged_paths(3, 40, 8, 50, 2)
    found = ensemble.pair_distances(paths, device="cuda")
    np.testing.assert_allclose(found, ensemble.pair_distances(paths), rtol=0, atol=1e-5)


@pytest.mark.skipif(not why_no_gpu(), reason="this machine has a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(InputError, match='"cpu"'):
        ensemble.local_uncertainty(np.zeros((1, 2, 3, 2)), device="cuda")


def test_local_uncertainty_is_the_mean_over_the_members_that_exist():
    paths = ragged_paths(4, 3, 5, 12, 2)
    paths[1, 0] = paths[2, 1:] = np.nan
    expected = np.nanmean(naive.pair_distances(paths[:2], 0.1), axis=1)
    np.testing.assert_allclose(ensemble.local_uncertainty(paths, delta=0.1), [*expected, np.nan], atol=1e-6)


def test_k_corrupted_points_change_the_cost_by_at_most_k():
    random = np.random.default_rng(5)
    p = random.normal(0, 0.1, (50, 2)).cumsum(axis=0)
    q = p + random.normal(0, 0.03, p.shape)
    for k in (1, 3, 10):
        corrupted = q.copy()
        corrupted[random.choice(50, k, replace=False)] = 1e6
        assert 0 < 50 * abs(ensemble.aedr(p, corrupted) - ensemble.aedr(p, q)) <= k


def test_coordinates_far_from_the_origin_lose_nothing():
    assert ensemble.aedr(LINE + 6e6, LINE + 6e6 + [0, 0.05]) == pytest.approx(0.5, abs=1e-6)


def test_points_exactly_delta_apart_match():
    assert ensemble.distance(LINE * 10, LINE * 10 + [0, 3], delta=3, measure="edr") == 0


def test_a_mask_ends_a_path_as_nan_does():
    assert ensemble.aedr(LINE, np.ma.masked_where(np.indices(LINE.shape)[0] >= 5, LINE)) == 0.5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((LINE, LINE[:0]), "no empty axis"),
        ((LINE, LINE.T), r"shape \(2, 10\)"),
        ((LINE, np.zeros((4, 3))), "2 and 3 coordinates"),
        ((LINE, [[0, 0], [1]]), "must be numbers"),
        ((LINE, [[0, 0], [np.nan, np.nan], [1, 1]]), "number after a NaN"),
        ((LINE, [[0, 0], [np.inf, 0]]), "infinity"),
        ((LINE, LINE * np.nan), "all NaN"),
        ((LINE, LINE, 0), "delta is 0"),
        ((LINE, LINE, 0.1, "frechet"), "Choose one of aedr"),
    ],
)
def test_bad_paths_are_refused_with_the_cause(arguments, message):
    with pytest.raises(InputError, match=message):
        ensemble.distance(*arguments)
