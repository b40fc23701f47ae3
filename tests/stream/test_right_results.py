"""What the default rules must find in streams whose structure is known."""

import os

import numpy as np
import pytest
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from tests.stream.streams import (
    CORNERS,
    RECORDS,
    SQUARE,
    all_labels,
    autocorrelated,
    blobs,
    blocks,
    in_fours,
    run,
    subspaces_of,
)


@pytest.fixture(params=range(int(os.environ.get("ANABRANCH_TEST_SEEDS", 2))))
def random(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("variables", [12, 40, 200])
def test_reshuffled_blocks_open_one_window_with_the_exact_subspaces(random, variables):
    before = np.arange(variables)
    after = random.permutation(before.reshape(-1, 4).T.ravel().reshape(-1, 4)).ravel()
    stream, results = run(blocks(random, before if group < 15 else after) for group in range(30))
    assert [result.window for result in results] == [0] * 16 + [1] * 14
    assert subspaces_of(results[14]) == in_fours(before)
    assert subspaces_of(results[16]) == subspaces_of(results[-1]) == in_fours(after)
    assert stream.window.change.began_group == 15
    assert not stream.window.amendments


@pytest.mark.parametrize("variables", [8, 40])
def test_a_variable_that_leaves_its_block_is_named_within_four_groups(random, variables):
    groups = [blocks(random, np.arange(variables)) for _ in range(14)]
    for group in groups[10:]:
        group[:, 5] = random.normal(size=RECORDS)
    stream, results = run(groups)
    assert [(one.kind, one.variables) for one in results[-1].findings if one.kind != "outlier"] == [
        ("amendment", [5])
    ]
    assert stream.window.id == 0
    assert stream.window.amendments[0].left == [5]
    assert frozenset({4, 6, 7}) in subspaces_of(results[-1])


@pytest.mark.parametrize("persistence", [0, 0.99])
def test_a_stationary_stream_has_one_window_and_few_outliers(random, persistence):
    stream, results = run(autocorrelated(random, 2_000, 12, persistence))
    assert stream.window.id == 0
    assert stream.window.clusters <= 2
    assert (all_labels(results) == -1).mean() < 0.001
    assert not [finding for finding in stream.findings if finding.kind == "amendment"]


def test_random_walks_form_no_subspace(random):
    stream, results = run(autocorrelated(random, 300, 12, 1))
    assert stream.window.id == 0
    assert not any(result.subspaces for result in results)
    assert stream.window.clusters < 30


def four_blobs(random, group):
    return blobs(random, SQUARE)


def four_blobs_in_six_variables(random, group):
    return blobs(random, CORNERS)


def two_moons(random, group):
    return make_moons(RECORDS, noise=0.06, random_state=random.integers(2**31))


def slow_drift(random, group):
    return blobs(random, np.add(SQUARE, 0.2 * group))


def returning_regime(random, group):
    away = 30 <= group < 70
    values, truth = blobs(random, SQUARE[2:] if away else SQUARE[:2])
    return values, truth + 2 * away


@pytest.mark.parametrize(
    "make", [four_blobs, four_blobs_in_six_variables, two_moons, slow_drift, returning_regime]
)
def test_clusters_keep_their_ids(random, make):
    groups, truths = zip(*(make(random, group) for group in range(100)), strict=True)
    labels, truth = all_labels(run(groups)[1]), np.concatenate(truths)
    assert adjusted_rand_score(truth, labels) >= 0.98
    assert labels.max() == truth.max()


@pytest.mark.parametrize("variables", [2, 6, 40])
@pytest.mark.parametrize("share", [0.1, 0.3])
def test_much_scattered_noise_is_outliers_and_joins_no_clusters(random, variables, share):
    values, truth = blobs(random, np.resize(2 * np.transpose(SQUARE), (variables, 4)).T, 20 * RECORDS)
    noise = random.random(len(values)) < share
    values[noise] = random.uniform(-50, 70, (noise.sum(), variables))
    labels = all_labels(run(np.split(values, 20))[1])
    assert adjusted_rand_score(truth[~noise], labels[~noise]) >= 0.98
    assert (labels[noise] == -1).mean() > 0.9


@pytest.mark.parametrize("size", [30, 31, 40])
def test_the_smallest_groups_soon_part_more_clusters_than_one_of_them_can_show(random, size):
    values, truth = blobs(random, 20 * np.eye(8), 100 * size)
    labels = all_labels(run(np.split(values, 100))[1])
    assert adjusted_rand_score(truth[40 * size :], labels[40 * size :]) >= 0.98


def test_a_heavy_tail_is_not_taken_for_noise(random):
    labels = all_labels(run(np.split(random.lognormal(size=(50 * RECORDS, 5)), 50))[1])
    assert (labels == -1).mean() < 0.01


def test_a_wide_cluster_beside_tight_ones_is_not_taken_for_noise(random):
    values, truth = blobs(random, 2 * CORNERS, 20 * RECORDS)
    values[::5], truth[::5] = random.normal(100, 6, values[::5].shape), len(CORNERS)
    assert adjusted_rand_score(truth, all_labels(run(np.split(values, 20))[1])) >= 0.98


def test_records_that_break_a_correlation_are_found_only_in_the_subspace(random):
    groups = [blocks(random, np.arange(40)) for _ in range(30)]
    broken = np.arange(RECORDS) % 100 == 7
    for group in groups:
        signs = random.permuted(np.tile([1, 1, -1, -1], (broken.sum(), 1)), axis=1)
        group[broken, :4] = signs * random.uniform(1.3, 2, signs.shape)
    results = run(groups)[1]
    flagged = np.array([result.subspaces[0].labels == -1 for result in results])
    assert subspaces_of(results[-1]) == in_fours(np.arange(40))
    assert flagged[:, broken].mean() >= 0.95
    assert flagged[:, ~broken].mean() < 0.005
    assert np.mean([result.labels[broken] == -1 for result in results]) < 0.05


def test_blobs_in_two_of_forty_variables_are_found_in_a_subspace(random):
    groups, truths = zip(*(blobs(random, np.pad(SQUARE, ((0, 0), (17, 21)))) for _ in range(30)), strict=True)
    results = run(groups)[1]
    assert all(subspaces_of(result) == {frozenset({17, 18})} for result in results)
    labels = np.concatenate([result.subspaces[0].labels for result in results])
    assert adjusted_rand_score(np.concatenate(truths), labels) >= 0.98


def test_a_subspace_that_was_long_calm_follows_a_change_of_spacing(random):
    groups = [blocks(random, np.arange(4), r=0.999 if group < 150 else 0.8) for group in range(200)]
    outliers = [result.subspaces[0].outliers - len(result.subspaces[0].breakers) for result in run(groups)[1]]
    assert outliers[150] > 50
    assert max(outliers[175:]) < 20


def one_spike(values):
    values[5_500, 1] = 1e12
    return values, [5_500]


def a_burst_of_spikes(values):
    values[5_000:6_000:20, 1] = 1e6 * np.random.default_rng(0).normal(size=50)
    return values, slice(5_000, 6_000, 20)


def one_gap(values):
    values[5_500, 1] = np.nan
    return values, [5_500]


def a_counter(values):
    return np.column_stack([values, np.arange(len(values))]), []


def a_timestamp(values):
    return np.column_stack([1.7e9 + np.arange(len(values)) // 40, values]), []


def other_units(values):
    return values * 1000 + 5, []


def a_huge_offset(values):
    return values + 1e12, []


@pytest.mark.parametrize(
    "disturb", [one_spike, a_burst_of_spikes, one_gap, a_counter, a_timestamp, other_units, a_huge_offset]
)
def test_dirt_and_units_leave_the_clusters_alone(random, disturb):
    values = blobs(random, CORNERS, 20 * RECORDS)[0]
    clean = all_labels(run(np.split(values, 20))[1])
    disturbed, touched = disturb(values.copy())
    stream, results = run(np.split(disturbed, 20))
    assert np.array_equal(np.delete(all_labels(results), touched), np.delete(clean, touched))
    assert stream.window.id == 0
    assert len(stream.left_out) == disturbed.shape[1] - values.shape[1]
