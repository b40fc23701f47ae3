"""Lineage, findings and variables that come and go."""

import itertools

import numpy as np
import pandas as pd
import pytest

from anabranch import SubspaceStream
from anabranch.stream.synthetic import VARIABLES, planted_changes
from tests.stream.streams import CORNERS, RECORDS, SQUARE, blobs, blocks, run, subspaces_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


def of_kind(stream, kind):
    return [finding for finding in stream.findings if finding.kind == kind]


def lineage(results):
    return [(r.group, e.kind, e.cluster, e.other) for r in results[1:] for e in r.lineage if e.space == 0]


def test_a_baseline_teaches_clusters_and_ends_the_learning(random):
    assert [result.learning for result in run([blobs(random, SQUARE)[0]] * 5)[1]] == [True] * 4 + [False]
    stream = SubspaceStream()
    stream.learn_baseline(blobs(random, SQUARE)[0])
    result = stream.update(blobs(random, SQUARE, 200)[0])
    assert (result.group, result.learning, stream.window.records) == (0, False, 200)
    assert not lineage([result, result])


def test_births_expiries_and_returns_are_recorded_and_no_id_is_reused(random):
    present = [[0, 1]] * 5 + [[0]] * 25 + [[0, 2]] * 5 + [[0, 1, 2]] * 2
    stream, results = run(blobs(random, np.array(SQUARE)[which])[0] for which in present)
    gone = next(iter(set(results[0].labels) - set(results[6].labels) - {-1}))
    assert lineage(results) == [(24, "expiry", gone, -1), (30, "birth", 2, -1), (35, "return", gone, -1)]
    born = max(of_kind(stream, "new_cluster"), key=lambda finding: finding.score)
    assert (born.cluster, born.first_group, born.variables) == (2, 30, [0])
    assert all(results[30].labels[row - 30 * RECORDS] == 2 for row in born.rows)


def test_a_cluster_splits_after_three_groups_apart_and_merges_again(random):
    def bar(broken):
        along = random.uniform(0, 10, RECORDS)
        return np.column_stack(
            [
                along + broken * np.where(along > 5, 0.9, -0.9) * (1 - abs(along - 5) / 5),
                random.random(RECORDS),
            ]
        )

    results = run([bar(5 <= group < 12) for group in range(15)], threshold=0.09)[1]
    assert [event[:2] for event in lineage(results)] == [(7, "split"), (12, "merge")]


def test_a_subspace_that_returns_gets_its_ids_back(random):
    first, second = np.arange(8), np.array([0, 1, 4, 5, 2, 3, 6, 7])
    _, results = run(blocks(random, order) for order in [first] * 5 + [second] * 5 + [first] * 5)
    assert [results[group].window for group in (4, 9, 14)] == [0, 1, 2]
    ids = [{subspace.id for subspace in results[group].subspaces} for group in (4, 9, 14)]
    assert ids[0] == ids[2] != ids[1]
    assert not [event for result in results[10:] for event in result.lineage if event.kind == "birth"]
    closed = results[11].closed_window
    assert (closed.id, closed.open, closed.first_group, closed.last_group, closed.records) == (
        1,
        False,
        6,
        10,
        5_000,
    )


def test_variables_are_matched_by_name_as_they_move_come_and_go(random):
    frames = [pd.DataFrame(blobs(random, CORNERS)[0], columns=list("abcdef")) for _ in range(9)]
    expected = [result.labels for result in run(frames)[1]]
    frames[3] = frames[3][list("fedcba")]
    frames[5] = frames[5].drop(columns="f")
    frames[7] = frames[7].assign(g=random.normal(size=RECORDS))
    stream, results = run(frames)
    assert [result.window for result in results] == [0, 0, 0, 0, 0, 1, 2, 3, 4]
    assert results[6].closed_window.change.removed == ["f"]
    assert results[8].closed_window.change.sentence == "g is new."
    assert subspaces_of(results[3]) == subspaces_of(results[2])
    assert np.mean([result.labels for result in results] == np.array(expected)) > 0.995
    assert stream.variables == tuple("abcdef")


def test_variables_that_wake_and_idle_are_named(random):
    groups = [random.normal(size=(RECORDS, 6)) for _ in range(10)]
    for index, group in enumerate(groups):
        group[:, [0, 1] if index < 5 else [4, 5]] = 7
    change = run(groups)[0].window.change
    assert (change.woke, change.idled, change.began_group) == ([0, 1], [4, 5], 5)


def test_a_counter_that_starts_to_fall_is_used_again(random):
    groups = [random.normal(size=(RECORDS, 3)) for _ in range(6)]
    for index in range(3):
        groups[index][:, 2] = index * RECORDS + np.arange(RECORDS)
    stream, results = run(groups)
    assert [len(result.full.variables) for result in results] == [2, 2, 2, 3, 3, 3]
    assert not stream.left_out


def test_repeated_outliers_collapse_into_one_finding_with_the_worst_first(random):
    groups = [random.normal(size=(RECORDS, 6)) for _ in range(20)]
    for index, group in enumerate(groups):
        group[index, 4] = 50 + 950 * (index == 13)
    (finding,) = run(groups)[0].findings
    assert (finding.count, finding.first_group, finding.last_group, finding.variables) == (20, 0, 19, [4])
    assert (finding.rows[0], finding.groups[0]) == (13_013, 13)
    assert finding.sentence == "20 records lay far from every cluster, mostly in variable 4 (at worst 1,000)."


def test_every_change_planted_in_the_synthetic_stream_is_found():
    stream = SubspaceStream()
    results = [stream.update(group, VARIABLES) for group in itertools.islice(planted_changes(), 120)]
    assert np.mean([len(result.full.clusters) >= 3 for result in results]) > 0.9
    assert 20 in [finding.first_group for finding in of_kind(stream, "new_cluster")]
    assert [result.group for result in results if result.closed_window][:2] == [46, 76]
    assert any(
        finding.first_group == 90 and {"humidity", "leak_rate"} & set(finding.variables)
        for finding in stream.findings
    )


def test_a_chance_link_does_not_merge_clusters_that_nearly_touch(random):
    centres = np.random.default_rng(1).normal(0, 3, (6, 20))
    assert not lineage(run(blobs(random, centres)[0] for _ in range(30))[1])
