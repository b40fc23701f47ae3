"""The read model, beside the same answers worked out from every group."""

import os
import time
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from anabranch.stream.results import ProfileRow
from anabranch_connectors.store import points, samples, windows
from anabranch_connectors.store.model import Expired, NotFound
from anabranch_connectors.store.retention import DiskBudget
from anabranch_connectors.store.storage import Writes
from testbed.offline import SIZE, VARIABLES, Offline, batch, batches, plant

GROUPS = 131
TABLE = plant(GROUPS)
START = TABLE["time"][0].as_py()


@pytest.fixture(scope="module")
def view(tmp_path_factory):
    return Offline(tmp_path_factory.mktemp("history")).add(*batches(TABLE, 3_000))


@pytest.fixture(scope="module")
def groups(view):
    return [view.group(index) for index in range(GROUPS)]


def test_a_stored_group_holds_the_records_as_they_came(groups):
    record, sent = groups[7].record(3), TABLE.slice(7 * SIZE + 3, 1).to_pylist()[0]
    assert {**record.values, **record.text, "time": record.time} == sent
    assert (record.row, record.group) == (7 * SIZE + 3, 7)


@pytest.mark.parametrize(
    ("first", "last", "most"), [(None, None, 300), (None, None, 40), (30, 99, 6), (0, 500, 1)]
)
@pytest.mark.parametrize("space", [0, 1])
def test_a_river_adds_up_the_groups_of_each_bucket(view, groups, space, first, last, most):
    river = view.river(space, first, last, most)
    assert len(river.records) <= most
    assert river.first_group[0] <= (first or 0)
    assert river.last_group[-1] >= min(last or GROUPS, GROUPS - 1)
    assert np.array_equal(river.first_group[1:], river.last_group[:-1] + 1)
    for bucket, (start, stop) in enumerate(zip(river.first_group, river.last_group + 1, strict=True)):
        spaces = [each for group in groups[start:stop] for each in group.spaces if each.id == space]
        sizes = Counter(label for each in spaces for label in each.labels.tolist())
        assert river.records[bucket] == sizes.total()
        assert river.outliers[bucket] == sizes[-1]
        assert river.sizes[:, bucket].tolist() == [sizes[cluster] for cluster in river.cluster_ids]
        assert river.end_time[bucket] == START + stop * SIZE - 1
    assert not river.other.any()


def test_a_point_stays_small_however_many_subspaces_have_come_and_gone():
    def point(group):
        spaces = dict.fromkeys((0, 1, group + 2), points.SpacePoint(1, SIZE, 1, 0, 0.0, []))
        return points.Point(group, group, None, None, group, spaces, b"", bytes(40))

    unfinished, writes = [], Writes()
    for group in range(1_024):
        points.roll_up(unfinished, point(group), writes)
    (whole,) = map(points.decode_point, writes.rows[points.tier_table(1_024)].values())
    assert len(whole.spaces) == points.MAX_SPACES
    assert whole.spaces[0].groups == whole.spaces[1].groups == 1_024
    assert len(points.decode_point(writes.rows[points.tier_table(16)][0]).spaces) == 18


def test_a_trace_keeps_the_extremes_of_each_bucket(view, groups):
    trace, column = view.trace("humidity", points=10), groups[0].variables.index("humidity")
    highs = [group.profile[ProfileRow.HIGH, column] for group in groups]
    assert trace.high.tolist() == [max(highs[start : start + 16]) for start in range(0, GROUPS, 16)]
    shifted = view.trace("humidity", 95, 95)
    assert shifted.median[0] > shifted.usual_high[0]
    with pytest.raises(NotFound, match="no variable 'rain'"):
        view.trace("rain")


@pytest.mark.parametrize(("space", "first", "last"), [(0, 0, GROUPS - 1), (0, 40, 80), (2, 0, GROUPS - 1)])
def test_outliers_are_ranked_as_a_full_sort_would(view, groups, space, first, last):
    everything = [
        (-float(each.scores[index]), int(group.rows[index]))
        for group in groups[first : last + 1]
        for each in group.spaces
        if each.id == space
        for index in np.flatnonzero(each.labels == -1)
    ]
    found = view.outliers(5, first, last, space)
    assert [(-outlier.score, outlier.row) for outlier in found] == sorted(everything)[:5]
    assert len(found) == 5
    assert all(space in outlier.spaces and outlier.blame for outlier in found)
    assert view.outliers(5, first, last, space, skip=3) == found[3:]


def test_cluster_profiles_say_what_sets_each_apart(view, groups):
    sizes = Counter(label for group in groups for label in group.spaces[0].labels.tolist() if label >= 0)
    profiles = view.clusters()
    assert {profile.id: profile.records for profile in profiles} == sizes
    fastest = max(profiles, key=lambda profile: profile.medoid.values["pump_speed"])
    assert fastest.commonest["state"] == [("fast", 1.0)]
    assert fastest.apart[0].variable in ("pump_speed", "flow", "pressure", "power")
    assert fastest.apart[0].distance > 0
    assert any(
        entry.kind == "birth" and entry.cluster == fastest.id for entry in view.lineage(first=20, last=22)
    )


def test_windows_are_found_by_group_and_groups_by_time(view, groups):
    assert view.status().window >= 2
    assert [view.window_at(group.index).id for group in groups] == [group.window for group in groups]
    assert [window.id for window in view.windows(50, 80)] == sorted({group.window for group in groups[50:81]})
    assert [window.open for window in view.windows(limit=2)] == [False, True]
    firsts = [view.groups_between(since=START + seconds)[0] for seconds in (-5, 199, 200, 77 * SIZE, 1e9)]
    assert firsts == [0, 0, 1, 77, GROUPS]
    lasts = [view.groups_between(until=START + seconds)[1] for seconds in (-5, 199, 200, 1e9)]
    assert lasts == [-1, 0, 1, GROUPS - 1]


def test_wrong_dates_and_a_clock_that_steps_back_spoil_no_range_of_time(tmp_path):
    times, chance = START + np.arange(70 * SIZE, dtype=float), np.random.default_rng(0)
    times[[3 * SIZE + 5, 60 * SIZE + 7]] = 4e9, 0.0
    times[40 * SIZE :] -= 5 * SIZE
    table = plant(70).drop_columns("time").append_column("time", [times])
    view = Offline(tmp_path).add(batch(table))
    for since in [3.99999999e9 + 5, *(START + chance.integers(0, 65 * SIZE, 25))]:
        (rows,) = np.nonzero((times >= since) & (times <= since + 999))
        assert view.groups_between(since, since + 999) == (rows[0] // SIZE, rows[-1] // SIZE)


def test_the_subspace_that_holds_the_clusters_agrees_with_the_full_space(view):
    pump = next(each.id for each in view.window(0).subspaces if "pump_speed" in each.variables)
    agreement = {each.space: each.clusters for each in view.agreement(0, 19)}
    assert agreement.pop(pump) > 0.9
    assert max(agreement.values()) < 0.2


def test_past_the_disk_budget_records_go_and_summaries_and_samples_stay(tmp_path, view):
    offline = Offline(tmp_path)
    pruned = offline.add(batch(TABLE))
    DiskBudget(10**6).enforce([offline.storage])
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 10**6
    first = pruned.status().first_detailed_group
    assert pruned.group(first).index == first > 50
    with pytest.raises(Expired, match="disk budget"):
        pruned.group(first - 1)
    assert pruned.river().records.sum() == len(TABLE)
    finding = pruned.findings(kind="new_cluster", last=30)[0]
    assert pruned.samples(finding) == view.samples(finding) != []
    assert min(outlier.group for outlier in pruned.outliers()) >= first
    assert len(pruned.clusters()) == len(view.clusters())


def test_a_busy_stream_evicts_no_quiet_one_and_age_evicts_any(tmp_path):
    quiet, busy = Offline(tmp_path / "quiet"), Offline(tmp_path / "busy")
    quiet.add(batch(TABLE, 0, 5 * SIZE))
    busy.add(batch(TABLE))
    DiskBudget(10**6).enforce([quiet.storage, busy.storage])
    assert quiet.view.status().first_detailed_group == 0
    for path in quiet.storage.folder.iterdir():
        os.utime(path, (0, time.time() - 3 * 86_400))
    DiskBudget(days=2).enforce([quiet.storage, busy.storage])
    assert quiet.view.status().first_detailed_group == 5
    assert busy.view.group(GROUPS - 1)
    assert quiet.add(batch(TABLE, 5 * SIZE, 6 * SIZE)).group(5).rows[0] == 5 * SIZE


def test_the_river_of_a_long_stream_is_bounded_and_still_whole(tmp_path):
    offline = Offline(tmp_path)
    offline.add(batch(TABLE, 0, SIZE))
    pipeline, count = offline.pipeline, 20_000
    point = pipeline.state.unfinished[0][0]
    for index in range(1, count):
        later = points.Point(index, index, None, None, 0, point.spaces, point.variables, point.profile)
        points.roll_up(pipeline.state.unfinished, later, pipeline.journal.writes)
    pipeline.progress.groups = count
    view = offline.commit()
    assert len(offline.storage.rows(points.tier_table(4), 0, count)) == 512
    assert view.river().records.sum() == count * SIZE
    assert view.river(0, count - 1_000, count).step == 4
    old = view.river(0, 100, 200)
    assert (old.step, old.first_group.tolist()) == (64, [64, 128, 192])


def test_old_windows_move_to_files_and_stay_queryable(tmp_path, monkeypatch):
    monkeypatch.setattr(windows, "KEPT", 6)
    monkeypatch.setattr(windows, "PER_FILE", 4)
    offline, fewer = Offline(tmp_path), TABLE.drop_columns("noise")
    for group in range(30):  # each change of variables opens a window
        offline.add(batch(fewer if group % 2 else TABLE, group * SIZE, (group + 1) * SIZE))
    view = offline.view
    assert 6 <= len(offline.storage.rows(windows.TABLE, 0, 100)) <= 10
    assert [window.id for window in view.windows_from(0)] == list(range(30))
    assert view.window_at(3) == view.window(3) == replace(view.windows(3, 3)[0], open=False)
    for missing in (-1, 30):
        with pytest.raises(NotFound):
            view.window(missing)


def test_samples_go_with_their_findings_and_a_wide_stream_keeps_fewer(tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "_VALUES", 3 * len(VARIABLES))
    offline = Offline(tmp_path)
    view = offline.add(*batches(TABLE.slice(0, 40 * SIZE), 1_000))
    findings = [finding for finding in view.findings(10**6) if finding.rows]
    assert max(len(finding.rows) for finding in findings) > 3
    for finding in findings:
        kept = [view.group(row // SIZE).record(row % SIZE) for row in finding.rows[:3]]
        assert view.samples(finding)[:3] == kept
    assert len(offline.storage.rows("samples", 0, len(TABLE))) == len(
        {r for f in findings for r in f.rows[:3]}
    )
