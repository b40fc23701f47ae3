"""The kernels against their naive twins, through the public results."""

import itertools

import numba
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from anabranch import SubspaceStream
from anabranch.stream.explain import scaled
from anabranch.stream.model import Model
from anabranch.stream.results import ProfileRow
from anabranch.stream.subspaces import correlation
from tests.stream import naive
from tests.stream.streams import CORNERS, SQUARE, blobs, blocks, in_fours, run, subspaces_of

SHAPES = {
    "normal": lambda random, shape: random.normal(size=shape),
    "skewed": lambda random, shape: random.lognormal(0, 2, shape),
    "few values": lambda random, shape: random.integers(0, 4, shape) * np.pi,
    "mostly zero": lambda random, shape: random.normal(size=shape) * (random.random(shape) < 0.05),
    "clumps": lambda random, shape: blobs(random, random.normal(0, 6, (9, shape[1])), shape[0])[0],
    "a path": lambda random, shape: random.normal(size=shape).cumsum(axis=0),
}


@st.composite
def groups(draw, records=(30, 700), most_variables=12):
    shape = draw(st.integers(*records)), draw(st.integers(1, most_variables))
    return draw(st.sampled_from(list(SHAPES.values())))(
        np.random.default_rng(draw(st.integers(0, 999))), shape
    )


def assert_components_of_the_all_pairs_graph(group, threshold, **options):
    stream = SubspaceStream(method="paper", threshold=threshold, variable_threshold=0.4, **options)
    result = stream.update(group)
    points = scaled(group, result.profile)
    for space in (result.full, *result.subspaces):
        # A pair at the threshold itself, to rounding, may go either way.
        tight, loose = (
            naive.components(points[:, space.variables], threshold * f) for f in (0.99999, 1.00001)
        )
        found = np.where(space.labels < 0, -1 - np.arange(len(group)), space.labels)
        assert len(set(zip(tight, found, strict=True))) == len(set(tight))
        assert len(set(zip(found, loose, strict=True))) == len(set(found))
    return result


@settings(max_examples=300)
@given(groups(), st.floats(0.005, 0.6))
def test_a_fixed_threshold_gives_the_components_of_the_all_pairs_graph(group, share):
    assert_components_of_the_all_pairs_graph(group, share * group.shape[1] ** 0.5 / 2)


@settings(max_examples=40)
@given(groups((1_000, 2_500), 80), st.floats(0.05, 0.99), st.integers(1, 6))
def test_so_does_a_large_group_that_is_about_to_fall_apart(group, share, neighbour):
    points = scaled(group, SubspaceStream().update(group).profile)
    spacing = np.quantile(np.sort(cdist(points[::10], points))[:, neighbour], share)
    assert_components_of_the_all_pairs_graph(group, max(1.01 * spacing, 1e-3), subspaces=False)


def test_subspaces_with_more_clusters_than_one_call_returns_are_all_whole():
    group = blocks(np.random.default_rng(0), np.arange(40), records=500).repeat(2, axis=0)
    result = assert_components_of_the_all_pairs_graph(group, 1e-4)
    assert len(result.subspaces) == 10
    for space in (result.full, *result.subspaces):
        assert space.clusters[:, 1].sum() == 1_000
        assert np.array_equal(space.labels[space.clusters[:, 2]], space.clusters[:, 0])


@given(groups(), st.floats(0.05, 0.5))
def test_the_default_rules_only_make_outliers_of_the_small_components(group, threshold):
    result = SubspaceStream(threshold=threshold).update(group)
    pieces = naive.components(scaled(group, result.profile), threshold)
    small = np.bincount(pieces)[pieces] < max(3, min(5, len(group) // 25))
    assert adjusted_rand_score(np.where(small, -1, pieces), result.labels) == 1
    assert np.array_equal(result.labels < 0, small)


@settings(max_examples=150)
@given(groups(), st.floats(0, 0.9))
def test_quantiles_equal_those_of_a_sort(group, gap_share):
    group[1:][np.random.default_rng(0).random(group[1:].shape) < gap_share] = np.nan
    result = SubspaceStream().update(group)
    assert result.gaps == np.isnan(group).sum()
    for column, profile in zip(group.T, result.profile.T, strict=True):
        assert (profile[ProfileRow.LOW], profile[ProfileRow.HIGH]) == naive.tails(column)
        ordered = np.sort(column[np.isfinite(column)])
        middle, slack = (len(ordered) - 1) // 2, len(ordered) // 100
        assert ordered[middle - slack] <= profile[ProfileRow.MEDIAN] <= ordered[middle + slack]


@pytest.mark.parametrize("records", [1_700, 20_011])
@pytest.mark.parametrize("shape", SHAPES)
def test_quantiles_of_a_large_group_are_exact_too(shape, records):
    random = np.random.default_rng(0)
    group = SHAPES[shape](random, (records, 5))
    group[:, 1] = group[:, 1].round(1)
    group[:, 2].sort()
    group[random.random(records) < 0.9, 3] = np.nan
    group[:: records // 1_024, 4] *= 100
    profile = SubspaceStream().update(group).profile
    assert list(map(tuple, profile[[ProfileRow.LOW, ProfileRow.HIGH]].T)) == list(map(naive.tails, group.T))


@pytest.mark.parametrize("shape", SHAPES)
def test_the_scale_is_the_envelope_of_recent_groups(shape):
    random = np.random.default_rng(0)
    stream = [
        SHAPES[shape](random, (200, 1)) * random.choice([1, 2, 30], p=[0.6, 0.3, 0.1]) for _ in range(130)
    ]
    for number, result in enumerate(run(stream)[1], 1):
        expected = naive.scale_range([group[:, 0] for group in stream[:number]])
        assert result.profile[:2, 0] == pytest.approx(expected)


def test_links_carry_the_correlation_of_the_clipped_values():
    group = blocks(np.random.default_rng(0), np.arange(132), records=2_345) * np.resize([1, -1, 5], 132)
    stream, _ = run([group])
    expected = naive.correlation(group)
    assert len(stream.window.links) == 33 * 3
    for one, other, r in stream.window.links:
        assert r == pytest.approx(expected[one, other], abs=1e-3)


def test_a_large_groups_links_come_from_a_sample_that_no_period_misleads():
    group = blocks(np.random.default_rng(0), np.arange(8), records=20_480)
    group[::10, 4] = group[::10, 0]
    stream, (result,) = run([group])
    assert subspaces_of(result) == in_fours(np.arange(8))
    for one, other, r in stream.window.links:
        assert r == pytest.approx(naive.correlation(group)[one, other], abs=0.03)


@pytest.mark.parametrize("change", ["regrouped", "one joins", "one leaves", "two flags pair up", "one idles"])
@pytest.mark.parametrize("variables", [32, 200])
def test_sketches_notice_a_change_of_subspaces_when_exact_correlations_do(monkeypatch, variables, change):
    random = np.random.default_rng(0)
    groups = [blocks(random, np.arange(variables)) for _ in range(12)]
    for number, group in enumerate(groups):
        group[:, -4:] = random.normal(size=(1_000, 4))
        group[:, -2:] = random.random((1_000, 2)) < 0.06
        if number >= 5 and change == "regrouped":
            group[:] = np.roll(group, 2, axis=1)
        elif number >= 5:
            column, values = {
                "one joins": (-3, group[:, 0] + 0.8 * group[:, -3]),
                "one leaves": (0, group[:, 0] + 2.3 * random.normal(size=1_000)),
                "two flags pair up": (-1, group[:, -2]),
                "one idles": (0, 0),
            }[change]
            group[:, column] = values

    def layouts():
        return [(result.restructured, result.window, subspaces_of(result)) for result in run(groups)[1]]

    sketched, review = layouts(), Model._review
    monkeypatch.setattr(
        Model, "_review", lambda model, work, records, exactly: review(model, work, records, True)
    )
    assert sketched == layouts()
    assert [number for number, layout in enumerate(sketched) if layout[0]][:2] == [
        0,
        6 if change == "regrouped" else 8,
    ]


@pytest.mark.parametrize("variables", [4, 10, 30])
def test_the_threshold_is_twice_the_spacing(variables):
    group = np.random.default_rng(0).normal(size=(1_000, variables))
    result = SubspaceStream().update(group)
    assert result.full.threshold == pytest.approx(2 * naive.spacing(scaled(group, result.profile)), rel=0.08)


@pytest.mark.parametrize("records", [500, 8_000])
def test_the_threshold_follows_the_size_of_the_group(records):
    random = np.random.default_rng(0)
    groups = [random.normal(size=(size, 5)) for size in [1_000] * 20 + [records]]
    result = run(groups)[1][-1]
    assert result.full.threshold == pytest.approx(
        2 * naive.spacing(scaled(groups[-1], result.profile)), rel=0.25
    )


def test_medoids_sizes_and_outlier_scores_equal_the_naive_ones():
    random = np.random.default_rng(0)
    group = blobs(random, CORNERS)[0]
    group[:8] += random.standard_cauchy((8, 6)) * 100
    result = SubspaceStream().update(group)
    points, labels = scaled(group, result.profile), result.labels
    assert (labels[:8] == -1).all()
    assert result.outlier_scores == pytest.approx(
        naive.outlier_scores(points, labels, result.full.threshold), rel=1e-4
    )
    for cluster, size, medoid in result.full.clusters:
        members = np.flatnonzero(labels == cluster)
        assert (size, medoid) == (len(members), members[naive.medoid(points[members])])


@pytest.mark.parametrize("variables", [2, 6, 40])
def test_in_a_large_group_only_a_remote_outlier_has_its_score_rounded_up(variables):
    random = np.random.default_rng(0)
    group = blobs(random, random.normal(0, 9, (4, variables)), 6_000)[0]
    group[::150] += random.normal(size=(40, variables)) * np.geomspace(3, 3_000, 40)[:, None]
    result = SubspaceStream().update(group)
    points, apart = scaled(group, result.profile), result.labels < 0
    exact = cdist(points[apart], points[~apart]).min(axis=1) / result.full.threshold
    scores, near = result.outlier_scores[apart], exact < 4
    assert near.any()
    assert (exact > 8).any()
    assert scores[near] == pytest.approx(np.maximum(exact[near], 1), rel=1e-4)
    assert np.all((exact * 0.9999 <= scores) & (scores <= np.maximum(exact, 1) * 8 / 7))


def test_breakers_are_those_that_a_plain_regression_misses():
    random = np.random.default_rng(0)
    group = blocks(random, np.arange(4), records=3_000)
    group[::150, 0] += random.uniform(1, 4, 20)
    subspace = SubspaceStream(threshold=5).update(group).subspaces[0]
    misses = naive.misses(group)
    assert set(np.flatnonzero(misses > 5.4)) <= set(subspace.breakers) <= set(np.flatnonzero(misses > 4.6))
    assert len(subspace.breakers) > 8


def test_a_large_groups_breakers_and_medoids_are_near_the_naive_ones():
    random = np.random.default_rng(0)
    group = blocks(random, np.arange(4), records=9_000)
    group[::150, 0] += random.uniform(1, 4, 60)
    result = SubspaceStream(threshold=5).update(group)
    misses, breakers = naive.misses(group), set(result.subspaces[0].breakers)
    assert set(np.flatnonzero(misses > 5.5)) <= breakers <= set(np.flatnonzero(misses > 4.5))
    assert len(breakers) > 25
    points = scaled(group, result.profile)
    distances = np.linalg.norm(points - points.mean(axis=0), axis=1)
    assert distances[result.full.clusters[0, 2]] < np.quantile(distances, 0.01)


def test_a_provisional_label_is_that_of_a_record_within_the_threshold():
    random = np.random.default_rng(0)
    group = blobs(random, SQUARE)[0]
    stream, (result,) = run([group])
    queries = random.uniform(-12, 24, (2_000, 2))
    labels, scores = stream.predict(queries)
    distances = cdist(scaled(queries, result.profile), scaled(group, result.profile)) / result.full.threshold
    distances[:, result.labels < 0] = np.inf
    assert np.array_equal(labels < 0, distances.min(axis=1) > 1)
    assert scores[labels < 0] == pytest.approx(distances.min(axis=1)[labels < 0], rel=1e-4)
    assert all((distances[i, result.labels == labels[i]] <= 1).any() for i in np.flatnonzero(labels >= 0))
    assert [stream.predictor().labeller(query[None])() for query in queries] == labels.tolist()


def test_the_papers_method_ties_clusters_by_their_medoids():
    random = np.random.default_rng(0)
    groups = [blobs(random, np.add(SQUARE, [6 * (group % 3 == 2), 0]), 300)[0] for group in range(12)]
    for group in groups:
        group[:40] = np.repeat([[-40, -40], [50, 50]], 20, axis=0)  # pins the scale, which the twin lacks
    results = run(groups, method="paper", threshold=0.015, variable_threshold=0.4)[1]
    expected = naive.paper([scaled(group, results[0].profile) for group in groups], 0.015)
    assert max(map(max, expected)) >= 9
    assert (
        adjusted_rand_score(np.concatenate(expected), np.concatenate([one.labels for one in results])) > 0.995
    )


def test_the_papers_method_opens_a_window_whenever_the_subspaces_differ():
    random = np.random.default_rng(0)
    groups = [blocks(random, np.arange(8), records=100, r=0.55) for _ in range(30)]
    results = run(groups, method="paper", threshold=0.3, variable_threshold=0.4)[1]
    layouts = [{frozenset(subspace.variables) for subspace in result.subspaces} for result in results]
    differs = [one != other for one, other in itertools.pairwise(layouts)]
    assert np.diff([result.window for result in results]).tolist() == differs
    assert sum(differs) > 10


@numba.njit
def product_of_steps(one, other, records):
    weights = np.empty(records + 64, np.float32)
    return correlation._step_weights(one, records, weights), correlation._dot(weights, other, records)


@pytest.mark.parametrize("records", [30, 32, 33, 64, 65, 1_000, 4_095])
@pytest.mark.parametrize("noise", [1, 1e-3])
def test_steps_correlate_as_their_plain_differences_do(records, noise):
    walks = noise * np.random.default_rng(records).normal(size=(2, records)).cumsum(axis=1)
    walks += np.sin(np.linspace([0, 1], [3, 5], records).T)
    rows = np.zeros((2, records + 64), np.float32)
    rows[:, :records] = walks - walks.mean(axis=1, keepdims=True)
    steps = np.diff(rows[:, :records].astype(float))
    lengths = np.linalg.norm(steps, axis=1)
    length, product = product_of_steps(*rows, records)
    assert length == pytest.approx(lengths[0], rel=1e-5)
    assert product == pytest.approx(steps[0] @ steps[1], abs=1e-3 * lengths.prod())
