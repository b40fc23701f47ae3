from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anabranch import SubspaceStream
from anabranch_connectors.batches import Batch, Origins, Rejected, Roles
from anabranch_service.processing import seen
from anabranch_service.processing.pipeline import Malformed
from testbed.offline import SIZE, VARIABLES, Offline, batch, batches, plant, results

TABLE = plant(24)


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    return results(Offline(tmp_path_factory.mktemp("whole")).add(batch(TABLE)))


def test_labels_are_those_of_the_engine_called_directly(undisturbed):
    stream = SubspaceStream()
    groups = (TABLE.select(VARIABLES).slice(start, SIZE) for start in range(0, len(TABLE), SIZE))
    assert [spaces[0] for spaces in undisturbed["labels"]] == [
        stream.update(g).labels.tolist() for g in groups
    ]


@settings(max_examples=10)
@given(
    cuts=st.lists(st.integers(1, len(TABLE) - 1), max_size=30, unique=True),
    overlap=st.integers(0, 500),
)
def test_results_depend_on_neither_chunk_sizes_nor_repeats(tmp_path_factory, undisturbed, cuts, overlap):
    edges = list(pairwise([0, *sorted(cuts), len(TABLE)]))
    parts = [batch(TABLE, max(0, start - overlap), stop) for start, stop in edges]
    view = Offline(tmp_path_factory.mktemp("cut")).add(*parts)
    assert results(view) == undisturbed
    assert view.status().duplicates == sum(min(start, overlap) for start, _ in edges)


def test_ranges_that_arrive_out_of_order_are_all_taken_once(tmp_path):
    offline = Offline(tmp_path)
    view = offline.add(batch(TABLE, 400, 600), batch(TABLE, 0, 200))
    assert view.source_position("file") == 200
    view = offline.add(batch(TABLE, 0, 600))
    assert (view.status().records, view.status().duplicates, view.source_position("file")) == (600, 400, 600)


def test_merged_partitions_are_taken_once_each_by_their_own_offsets(tmp_path):
    def merged(*places):
        return replace(batch(TABLE, 0, len(places)), origins=Origins(["p0", "p1"], np.array(places)))

    view = Offline(tmp_path).add(merged((0, 0), (1, 5), (0, 2)), merged((1, 5), (0, 2), (0, 3), (1, 9)))
    assert (view.status().waiting, view.status().duplicates) == (5, 2)
    assert (view.source_position("p0"), view.source_position("p1")) == (4, 10)


def test_a_flood_of_requests_does_not_make_a_file_count_twice(tmp_path, monkeypatch):
    monkeypatch.setattr(seen, "MAX_SOURCES", 5)
    offline = Offline(tmp_path)
    offline.add(batch(TABLE, 0, 10))
    for request in range(20):
        offline.add(batch(TABLE, 0, 1), source=f"{seen.REQUEST}{request}")
    assert offline.add(batch(TABLE, 0, 10)).status().waiting == 30
    assert len(offline.pipeline.state.requests) == 5


def test_rejected_lines_keep_their_rows_and_count_once(tmp_path):
    rejected = [Rejected(0, "torn", "1,2", "line 2"), Rejected(7, "torn")]
    part = replace(batch(TABLE, 0, SIZE), stop=SIZE + 2, rejected=rejected)
    view = Offline(tmp_path).add(part, part)
    assert view.group(0).rows.tolist() == [row for row in range(SIZE + 2) if row not in (0, 7)]
    assert [(item.row, item.cause, item.where) for item in view.rejected()] == [
        (0, "torn", "line 2"),
        (7, "torn", ""),
    ]
    assert view.status().rejected == 2


def test_a_baseline_is_learnt_from_and_left_out(tmp_path):
    offline = Offline(tmp_path)
    offline.add(*batches(plant(19, seed=1), 700), source="normal", baseline=True)
    status = offline.add(batch(TABLE, 0, SIZE)).status()
    assert (status.records, status.baseline_records, status.learning) == (SIZE, 19 * SIZE, False)
    assert offline.view.group(0).rows[0] == 0


def test_a_late_baseline_is_set_aside_with_the_cause(tmp_path):
    offline = Offline(tmp_path)
    offline.add(batch(TABLE, 0, SIZE))
    view = offline.add(batch(TABLE, 0, 50), source="normal", baseline=True)
    assert (view.status().records, view.status().rejected) == (SIZE, 50)
    assert "before the stream's first record" in view.rejected()[0].cause


def test_columns_are_matched_by_name_and_a_missing_one_is_a_gap(tmp_path):
    shuffled = TABLE.select(TABLE.column_names[::-1]).drop_columns("flow")
    view = Offline(tmp_path).add(batch(TABLE, 0, 390), batch(shuffled, 390, 400))
    group = view.group(1)
    assert group.variables == list(VARIABLES)
    assert group.record(199).values["power"] == TABLE["power"][399].as_py()
    assert group.record(199).values["flow"] is None
    assert (view.status().gaps, view.status().window) == (10, 0)


@pytest.mark.parametrize("as_nulls", [False, True])
def test_a_variable_that_goes_opens_a_window_and_is_named(tmp_path, as_nulls):
    later = TABLE.drop_columns("noise")
    if as_nulls:
        later = later.append_column("noise", pa.nulls(len(TABLE), pa.float64()))
    view = Offline(tmp_path).add(batch(TABLE, 0, 1000), batch(later, 1000, 2000))
    assert view.window_at(5).change.removed == ["noise"]


def test_any_numeric_type_is_a_variable_and_any_other_rides_along(tmp_path):
    table = pa.table(
        {
            "whole": pa.array([1, None, 3] * 10, pa.int8()),
            "flag": [True, False, True] * 10,
            "at": pa.array(range(30), pa.timestamp("ms")),
            "tags": [["a"], None, []] * 10,
        }
    )
    view = Offline(tmp_path, group_size=30).add(Batch(table, Roles(("whole", "flag"), "at"), 0, 30))
    assert view.group(0).record(1).values == {"whole": None, "flag": 0.0}
    assert (view.group(0).record(0).text, view.group(0).end_time) == ({"tags": '["a"]'}, 0.029)


def test_a_batch_that_belies_its_roles_is_refused_whole_and_can_be_sent_again(tmp_path):
    offline = Offline(tmp_path)
    with pytest.raises(Malformed):
        offline.add(replace(batch(TABLE, 0, 10), roles=Roles(("flow", "state"))))
    assert offline.add(batch(TABLE, 0, 10)).status().waiting == 10


def test_only_the_label_differs_and_the_clusters_do_not(tmp_path, undisturbed):
    relabelled = TABLE.set_column(len(VARIABLES), "state", pa.array(["a", None, "b"] * (len(TABLE) // 3)))
    other = results(Offline(tmp_path).add(batch(relabelled)))
    assert other["labels"] == undisturbed["labels"]
    assert other["counts"][-1]["purity"] < 0.7 < 0.95 < undisturbed["counts"][-1]["purity"]


def test_provisional_labels_are_the_model_s_and_change_no_result(tmp_path, undisturbed):
    offline = Offline(tmp_path)
    for part in batches(TABLE, 130):
        offline.add(part)
        if offline.pipeline.waiting.count:
            offline.pipeline.label_waiting()
        if part.stop == 1_300:
            waiting = offline.commit().waiting()
    assert results(offline.commit()) == undisturbed
    assert [record.row for record in waiting.records] == list(range(1_200, 1_300))
    assert np.mean(np.array(waiting.labels) == undisturbed["labels"][6][0][:100]) > 0.9
    assert offline.view.waiting().records == []


def test_pauses_and_trickles_open_no_window_and_spoil_no_cluster(tmp_path):
    """Each cut is what a pause leads to: a group of whatever waited. A file ends in one of any size."""
    steady = plant(19, 1_000)
    levels = np.round(steady["flow"].to_numpy() / 100).astype(int).astype(str)
    steady = steady.set_column(len(VARIABLES), "state", pa.array(levels))
    steady = steady.take(np.random.default_rng(0).permutation(len(steady)))
    offline, start = Offline(tmp_path, group_size=1_000), 0
    for size in [5_000, 60, 61, 60, 75, 60, 60, 60, 90, 60, 60, 2_300, 5, 5, 2, 5, 5, 5_000]:
        offline.add(batch(steady, start, start + size))
        offline.pipeline.close_group()
        start += size
    view = offline.commit()
    assert view.status().window == 0
    assert view.window(0).amendments == []
    before, after = (view.group(index).spaces[0] for index in (4, view.status().groups - 1))
    assert set(before.clusters[:, 0]) == set(after.clusters[:, 0])
    assert view.status().scores["stream_ari"] > 0.95
    assert view.status().outliers < 0.01 * start
