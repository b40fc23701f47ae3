"""Clusters that only density parts, clouds that it must leave whole, and kernels against the reference."""

import os

import numpy as np
import pytest
from scipy.signal import lfilter
from sklearn.datasets import load_digits
from sklearn.metrics import adjusted_rand_score

from anabranch import SubspaceStream
from anabranch.simd import WIDTH
from anabranch.stream.density.change import count_one_sided
from anabranch.stream.density.neighbours import nearest_neighbours
from anabranch.stream.density.peaks import find_peaks, real_valleys
from anabranch.stream.density.sample import StreamSample
from anabranch.stream.explain import scaled
from anabranch.stream.points import FAR
from testbed.clouds import CLOUDS
from tests.stream import reference
from tests.stream.streams import RECORDS, SQUARE, all_labels, blobs, run

TOUCHING = np.multiply(SQUARE, 0.5)


def in_blocks(rows):
    padded = np.pad(rows, ((0, -len(rows) % WIDTH), (0, 0)), constant_values=FAR)
    return padded.reshape(-1, WIDTH, rows.shape[1]).transpose(0, 2, 1).copy()


@pytest.fixture(params=range(int(os.environ.get("ANABRANCH_TEST_SEEDS", 1))))
def random(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("shape", [(30, 1), (33, 3), (501, 40), (70, 200)])
def test_the_neighbours_are_those_of_a_sort(random, shape):
    points = random.random(shape, np.float32)
    (found, squares), (nearest, distances) = (
        nearest_neighbours(in_blocks(points), len(points)),
        reference.neighbours(points),
    )
    assert squares == pytest.approx(distances**2, rel=1e-4)
    assert (found == nearest).mean() > 0.999  # two at one distance, to rounding, may change places


@pytest.mark.parametrize("shift", [0, 1, 2, 9])
@pytest.mark.parametrize("shape", [(64, 2), (512, 7)])
def test_one_sided_records_are_those_of_a_sort(random, shape, shift):
    new = np.arange(shape[0]) >= shape[0] // 2
    points = (random.normal(size=shape) + shift * new[:, None]).astype(np.float32)
    strangers = (new[reference.neighbours(points)[0]] != new[:, None]).sum(axis=1)
    assert count_one_sided(in_blocks(points), points) == (strangers <= 1).sum()


SAMPLES = {
    "touching": lambda random: blobs(random, TOUCHING, 500)[0],
    "digits": lambda random: load_digits().data[:500] + random.random((500, 64)),
    "a walk": lambda random: random.normal(size=(500, 3)).cumsum(axis=0),
    "a ring": lambda random: CLOUDS["ring"](random, 500, 2),
}


@pytest.mark.parametrize("sample", SAMPLES)
def test_the_peaks_are_the_references(random, sample):
    points = SAMPLES[sample](random).astype(np.float32)
    rows = np.sort(random.permutation(2 * len(points))[: len(points)])
    basins, expected = reference.peaks(points.astype(float), rows)
    centres, peaks, *_ = find_peaks(in_blocks(points), rows)
    assert adjusted_rand_score(expected, peaks[basins]) == 1
    assert centres[0] == pytest.approx(points[basins == 0].mean(axis=0), abs=1e-4)


def test_a_streams_labels_are_the_references_but_for_records_on_a_border(random):
    groups = [blobs(random, TOUCHING[: 3 + (group > 0)], 480)[0] for group in range(3)]
    results = run(groups)[1]
    expected = reference.labels(
        [scaled(group, results[-1].profile) for group in groups], results[-1].full.threshold
    )
    assert expected.max() == 3
    assert adjusted_rand_score(expected, all_labels(results)) > 0.97


def ids_of(values):
    return all_labels(run(np.split(values, len(values) // RECORDS), subspaces=False)[1]).max() + 1


@pytest.mark.parametrize("copies", [2, 4, 10])
def test_thin_tubes_are_seldom_cut(copies):
    cut = 0
    for random in map(np.random.default_rng, range(100, 120)):
        lines = np.column_stack([100 * random.integers(3, size=13_000), random.uniform(0, 100, 13_000)])
        cut += ids_of(random.normal(lines.repeat(copies, axis=1))) > 3
    assert cut <= 5


def test_deep_valleys_do_not_vouch_for_faint_ones():
    assert real_valleys(np.array([8.6, 8.6, 7.5, 1.2, 1.2, 1.15]), dimensions=2) == 3
    assert real_valleys(np.array([3.0, 2.6, 2.2, 1.9, 1.5, 1.15]), dimensions=2) == 6


def test_the_sample_is_even_over_the_stream_however_it_is_grouped():
    values, whole, grouped = np.arange(50_000.0)[None], StreamSample.empty(1), StreamSample.empty(1)
    whole.add(values, 50_000, seed=0)
    for group in np.split(values, 100, axis=1):
        grouped.add(group, 500, seed=0)
    assert np.array_equal(whole.values, grouped.values)
    assert np.array_equal(whole.values[0], whole.rows)
    assert np.bincount(whole.rows // 10_000) == pytest.approx(np.full(5, 2_048 / 5), rel=0.2)


@pytest.mark.parametrize("rounded", [False, True])
@pytest.mark.parametrize("variables", [1, 2, 5, 40])
@pytest.mark.parametrize("cloud", CLOUDS)
def test_one_cloud_is_one_cluster(random, cloud, variables, rounded):
    values = CLOUDS[cloud](random, 8 * RECORDS, variables)
    assert (
        all_labels(run(np.split(np.round(4 * values) if rounded else values, 8), subspaces=False)[1]).max()
        == 0
    )


def test_clusters_that_touch_are_parted_in_the_full_space_and_in_a_subspace(random):
    values, truth = blobs(random, 4 * np.arange(3)[:, None] * np.ones(3), 6 * RECORDS)
    stream, results = run(np.split(values, 6))
    assert adjusted_rand_score(truth, all_labels(results)) > 0.98
    assert adjusted_rand_score(truth, np.concatenate([one.subspaces[0].labels for one in results])) > 0.98
    assert (stream.predict(values[:RECORDS]).labels == results[0].labels).mean() > 0.99


def test_handwritten_digits_are_told_apart():
    values, truth = load_digits(return_X_y=True)
    assert adjusted_rand_score(truth, SubspaceStream().update(values).labels) > 0.5


def test_no_id_comes_or_goes_once_a_stream_has_settled(random):
    stream = SubspaceStream()
    events = [stream.update(blobs(random, TOUCHING)[0]).lineage for _ in range(1_020)]
    assert len(stream.update(blobs(random, TOUCHING)[0]).full.clusters) == 4
    assert not any(events[20:])


def test_a_settled_cloud_that_parts_in_two_is_split(random):
    groups, truths = zip(
        *(blobs(random, [[0, 0], [7 * (group >= 20), 0]]) for group in range(60)), strict=True
    )
    assert adjusted_rand_score(truths[-1], run(groups)[1][-1].labels) > 0.95


def test_a_state_that_returns_gets_its_id_back(random):
    states = np.repeat([0, 1, 2, 0, 2, 1, 0, 1, 2] * 2, 1_300)
    values = 12 * np.eye(3)[states] + lfilter([0.44], [1, -0.9], random.normal(size=(3, len(states)))).T
    labels = all_labels(run(np.split(values, 39))[1])
    assert adjusted_rand_score(states, labels) > 0.95
