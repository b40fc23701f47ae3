"""Odd input, saved state, and faults known from similar tools."""

import itertools
import subprocess
import sys
from types import SimpleNamespace

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

from anabranch import InputError, SubspaceStream
from anabranch.stream.explain import blame, neighbourhood_graph, scaled
from anabranch.stream.results import ProfileRow
from anabranch.stream.scores import LabelScores, agreement
from anabranch.stream.synthetic import planted_changes
from tests.stream.streams import CORNERS, RECORDS, SQUARE, all_labels, blobs, blocks, run


@pytest.fixture
def random():
    return np.random.default_rng(0)


def essence(result):
    return msgspec.to_builtins(result, enc_hook=lambda array: array.tobytes())


@pytest.mark.parametrize("settings", [{}, {"method": "paper", "threshold": 0.4, "variable_threshold": 0.4}])
def test_a_stream_restored_before_every_group_goes_on_exactly(settings):
    steady, restored = SubspaceStream(**settings), SubspaceStream(**settings)
    for index, group in enumerate(itertools.islice(planted_changes(records=200), 110)):
        group = group[: 7 if index % 17 == 0 else None, : 11 if 60 <= index < 64 else None]
        restored = SubspaceStream.from_bytes(restored.to_bytes())
        restored.predict(group)
        assert essence(restored.update(group)) == essence(steady.update(group))
    assert (restored.findings, restored.window) == (steady.findings, steady.window)
    assert restored.to_bytes() == steady.to_bytes()


def test_other_bytes_and_later_formats_are_refused():
    with pytest.raises(InputError, match="not a stream's saved state"):
        SubspaceStream.from_bytes(b"nonsense")
    with pytest.raises(InputError, match="format 3"):
        SubspaceStream.from_bytes(msgspec.msgpack.encode({"format": 3}))


def test_tiny_groups_are_labelled_and_teach_nothing(random):
    groups = [blobs(random, SQUARE)[0] for _ in range(10)]
    expected = run(groups)[1]
    stream, _ = run(groups[:5])
    names = stream.predict(SQUARE).labels
    for size in [1, 2, 5, 29] * 10:
        values, truth = blobs(random, SQUARE, size)
        result = stream.update(values)
        assert not result.taught
        assert all(label in (names[one], -1) for one, label in zip(truth, result.labels, strict=True))
    assert np.array_equal(
        all_labels([stream.update(group) for group in groups[5:]]), all_labels(expected[5:])
    )
    assert stream.window.id == 0


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch])
def test_frames_give_the_arrays_result_with_names(random, convert):
    values = blobs(random, SQUARE)[0].round()
    values[3, 1] = np.nan
    columns = {
        "x": values[:, 0].astype(int),
        "note": ["a"] * RECORDS,
        "y": [None if np.isnan(y) else y for y in values[:, 1]],
    }
    result = SubspaceStream().update(convert(columns))
    assert (result.variables, result.gaps) == (("x", "y"), 1)
    assert np.array_equal(result.labels, SubspaceStream().update(values).labels)


@pytest.mark.parametrize(
    "convert", [lambda table: table, pl.from_arrow, lambda table: table.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_every_kind_of_number_is_a_variable_and_any_may_be_picked(convert):
    kinds = {"flag": pa.bool_(), "small": pa.int8(), "large": pa.uint64(), "single": pa.float32()}
    columns = {name: pa.array([0, 1, None] * 20).cast(kind) for name, kind in kinds.items()}
    columns["price"] = columns["small"].cast(pa.decimal128(9, 2))
    times = {"at": pa.array(range(60), pa.timestamp("ms")), "took": pa.array(range(60), pa.duration("ms"))}
    frame = convert(pa.table(times | columns))
    result = SubspaceStream().update(frame)
    assert (result.variables, result.gaps) == (tuple(columns), 20 * len(columns))
    assert result.profile[ProfileRow.HIGH].tolist() == [1] * len(columns)
    assert SubspaceStream().update(frame, ["single", "flag"]).variables == ("single", "flag")


@pytest.mark.parametrize(
    ("group", "message"),
    [
        (np.zeros((0, 3)), "0 records"),
        (np.zeros(50), "records, variables"),
        (np.zeros((50, 5_000)), "5,000 numeric columns"),
        (np.full((50, 2), "x"), "real numbers"),
        (np.zeros((50, 2), complex), "real numbers"),
        (pd.DataFrame({"a": ["x"] * 50}), "0 numeric columns"),
        (pd.DataFrame(np.zeros((50, 2)), columns=["a", "a"]), '2 columns are named "a"'),
        (pa.table([np.zeros(50)] * 2, names=["a", "a"]), '2 columns are named "a"'),
        (SimpleNamespace(columns=[]), "is a SimpleNamespace"),
    ],
)
def test_a_bad_group_is_refused_with_its_cause_and_leaves_no_trace(group, message):
    stream = SubspaceStream()
    with pytest.raises(InputError, match=message):
        stream.update(group)
    assert stream.to_bytes() == SubspaceStream().to_bytes()


@given(st.lists(arrays(float, st.tuples(st.integers(1, 80), st.just(3))), min_size=1, max_size=8))
def test_any_floats_give_labels_and_finite_scores(groups):
    stream, results = run(groups)
    for group, result in zip(groups, results, strict=True):
        for space in (result.full, *result.subspaces):
            assert space.clusters[:, 1].sum() + space.outliers == len(space.labels) == len(group)
            assert np.isfinite(space.scores).all()
    assert all(0 <= finding.score <= 1 for finding in stream.findings)


def test_a_row_of_millions_is_an_outlier_and_spoils_nothing(random):
    groups, truths = zip(*(blobs(random, CORNERS) for _ in range(6)), strict=True)
    groups[0][10] = groups[3][10] = 1e6
    groups[2][5] = [np.nan, np.inf, -np.inf, 1e308, -1e308, 0]
    results = run(groups)[1]
    assert results[0].labels[10] == results[3].labels[10] == -1
    assert results[2].gaps == 5
    assert adjusted_rand_score(np.concatenate(truths), all_labels(results)) > 0.99


def test_identical_records_are_one_cluster():
    stream, results = run([np.tile([3.0, 0, 1e9], (RECORDS, 1))] * 5)
    assert not all_labels(results).any()
    assert any("One cluster" in notice for notice in stream.notices)


def test_a_chain_is_one_cluster(random):
    chain = np.column_stack([random.uniform(0, 1, RECORDS)] * 2) + random.normal(0, 0.002, (RECORDS, 2))
    assert not SubspaceStream().update(chain).labels.any()


def test_wide_and_oddly_scaled_data_has_real_clusters(random):
    values, truth = blobs(random, random.normal(0, 3, (5, 500)))
    assert (
        adjusted_rand_score(
            truth, SubspaceStream().update(values * 10.0 ** random.integers(-9, 9, 500)).labels
        )
        == 1
    )


def test_hundreds_of_clusters_keep_their_ids(random):
    centres = 40 * np.array(list(itertools.product(range(3), repeat=6)))[:400]
    groups, truths = zip(*(blobs(random, centres, 10_000) for _ in range(3)), strict=True)
    assert adjusted_rand_score(np.concatenate(truths), all_labels(run(groups)[1])) > 0.99


def test_state_stays_bounded_while_clusters_keep_being_born(random):
    stream, sizes = SubspaceStream(subspaces=False), []
    for index in range(1_500):
        stream.update(blobs(random, random.uniform(0, 1e3, (3, 8)), 60)[0])
        if index in (700, 1_499):
            sizes.append(len(stream.to_bytes()))
    assert stream.window.clusters > 4_000
    assert sizes[1] < 1.1 * sizes[0]


def test_the_graph_keeps_every_outlier_and_draws_only_real_links(random):
    values = blobs(random, CORNERS, 5_000)[0]
    values[:20, 3] += 200 * np.arange(1, 21) ** 3
    result = SubspaceStream().update(values)
    points, outliers = scaled(values, result.profile), np.flatnonzero(result.labels < 0)
    graph = neighbourhood_graph(points, result.labels, result.full.threshold, most=500)
    ends = graph.rows[graph.edges]
    assert graph.thinned
    assert len(graph.rows) == len(graph.xy) == 500 < len(ends)
    assert 0 < len(outliers) == np.isin(outliers, graph.rows).sum()
    assert np.linalg.norm(points[ends[:, 0]] - points[ends[:, 1]], axis=1).max() <= result.full.threshold
    assert blame(points, result.labels, outliers[:1])[0][0][0] == 3


def test_scores_equal_scikit_learns(random):
    truth, labels = random.integers(0, 3, 900), random.integers(-1, 2, 900)
    labels[:500] = truth[:500]
    scores = LabelScores()
    for part in np.split(np.arange(900), 3):
        scores.add(truth[part], labels[part])
    parts = [adjusted_rand_score(truth[part], labels[part]) for part in np.split(np.arange(900), 3)]
    assert scores.summary()["group_ari"] == pytest.approx(np.mean(parts))
    assert scores.summary()["stream_ari"] == pytest.approx(adjusted_rand_score(truth, labels))
    assert agreement(np.array([0, 0, 1, 1, -1, -1]), np.array([5, 5, 2, 2, -1, 2])) == (1, 0.5)


def test_a_large_group_is_one_result_with_its_own_rows(random):
    values, truth = blobs(random, CORNERS, 20_001)
    values[[5, 19_000], 2] = 1e4, 2e4
    stream = SubspaceStream()
    result = stream.update(values, rows=np.arange(len(values)) + 7)
    assert adjusted_rand_score(truth, result.labels) > 0.999
    assert stream.findings[0].rows[:2] == [19_007, 12]
    for cluster, size, medoid in result.full.clusters:
        assert ((result.labels == cluster).sum(), result.labels[medoid]) == (size, cluster)
    assert (stream.predict(values[:50]).labels == result.labels[:50]).all()


@pytest.mark.parametrize(
    "sizes", [[1_000] * 20 + [60] * 40 + [1_000] * 10, [500] + [60] * 100], ids=["trickle", "slow"]
)
@pytest.mark.parametrize("shape", ["moons", "wide"])
def test_small_groups_open_no_window_and_spoil_no_cluster(random, sizes, shape):
    centres = np.random.default_rng(1).normal(0, 4, (6, 20))
    groups, truths = zip(
        *(
            blobs(random, centres, size)
            if shape == "wide"
            else make_moons(size, noise=0.05, random_state=index)
            for index, size in enumerate(sizes)
        ),
        strict=True,
    )
    stream, results = run(groups)
    assert stream.window.id == 0
    assert adjusted_rand_score(np.concatenate(truths), all_labels(results)) > 0.98
    for result in results:
        assert all(result.labels[medoid] == cluster for cluster, _, medoid in result.full.clusters)
        assert result.full.clusters[:, 1].sum() + result.full.outliers == len(result.labels)


def test_gaps_make_no_outlier_and_no_cluster(random):
    groups, truths = zip(*(blobs(random, CORNERS) for _ in range(10)), strict=True)
    groups = [np.column_stack([group, blocks(random, np.arange(4))]) for group in groups]
    for group in groups:
        group[random.random(group.shape) < 0.05] = np.nan
    stream, results = run(groups)
    assert adjusted_rand_score(np.concatenate(truths), all_labels(results)) > 0.97
    assert stream.window.clusters == 4
    assert all(subspace.outliers < 30 for subspace in stream.window.subspaces)


def test_a_threshold_that_links_nothing_is_noticed(random):
    stream, _ = run([blobs(random, SQUARE)[0]], threshold=1e-9)
    assert any("too tight" in notice for notice in stream.notices)


@pytest.mark.parametrize(
    "sizes", [[1_000] * 13, [1_000] * 5 + [60] * 10 + [1_000] * 5], ids=["steady", "trickle"]
)
def test_thin_lines_stay_whole(random, sizes):
    levels = [random.integers(3, size=size) for size in sizes]
    lines = [
        np.column_stack([100 * level, random.uniform(0, 100, len(level))]).repeat(4, axis=1)
        for level in levels
    ]
    labels = all_labels(run(line + random.normal(size=line.shape) for line in lines)[1])
    assert adjusted_rand_score(np.concatenate(levels), labels) > 0.99
    assert labels.max() == 2


def test_nothing_is_compiled_or_loaded_after_the_warm_up():
    script = """
import sys, numba, numpy as np, pandas as pd
from anabranch.stream.engine import SubspaceStream, warm_up
from anabranch.stream.synthetic import planted_changes

def loaded():
    rules = [vars(module) for name, module in sys.modules.items() if "anabranch.stream." in name]
    return sum(len(f.signatures) for names in rules for f in names.values() if numba.extending.is_jitted(f))

warm_up()
before, stream = loaded(), SubspaceStream()
for index, group in zip(range(120), planted_changes()):
    group = group[: (1000, 50, 7)[index % 3]]
    stream.update((np.asarray, np.asfortranarray, np.float32, pd.DataFrame)[index % 4](group))
    stream = SubspaceStream.from_bytes(stream.to_bytes())
    stream.predict(group), stream.predictor().labeller(group[:1].copy())()
assert loaded() == before > 0
"""
    subprocess.run([sys.executable, "-c", script], check=True)
