"""Keys, their peers and their silences."""

import numpy as np
import pandas as pd
import pytest

from anabranch_connectors.store.fleet import fleet_of
from anabranch_service.processing import watching
from testbed.needs import real_data
from testbed.offline import Offline
from testbed.telemetry import batch_of, fleet, read, read_file, restart, steady, sunlit


def alerts(view):
    return [incident for incident in view.incidents() if incident.alert]


@pytest.fixture(params=["a detector each", "the light model"])
def either_tier(request, monkeypatch):
    if request.param == "the light model":
        monkeypatch.setattr(watching, "WATCHED_KEYS", 0)


def test_a_key_at_another_keys_level_and_a_silent_one_are_named(tmp_path, either_tier):
    values = steady(1_000, 10)
    values[600:, 5, 0] += values[:, 9, 0].mean() - values[:, 5, 0].mean()
    values[800:, 3] = np.nan
    view = read(tmp_path, fleet(values))
    moved, silent = alerts(view)
    assert (moved.key, moved.first_row, moved.variables, moved.open) == ("d5", 6_005, ["temp"], True)
    assert (silent.key, silent.kind, silent.first_row) == ("d3", "key_silence", 7_993)
    summary = fleet_of(view.storage)
    assert [(key.key, key.silent, key.records) for key in summary.keys[:2]] == [
        ("d5", False, 1_000),
        ("d3", True, 800),
    ]
    surprise = np.concatenate([view.group(index).surprise for index in range(view.status().groups)])
    assert summary.keys[0].surprise[75] == pytest.approx(surprise[6_005:6_080:10].max(), rel=1e-3)
    assert (summary.first_rows[75], summary.keys[1].surprise[-1]) == (6_000, None)


def test_a_keys_accepted_level_alerts_again_once_that_is_undone(tmp_path, either_tier):
    values, stream = steady(1_000, 10), Offline(tmp_path)
    values[600:, 5, 0] += 30
    table = fleet(values)
    (moved,) = alerts(stream.add(batch_of(table, 0, 6_500)))
    stream.pipeline.accept(moved, ["temp"])
    assert [one.open for one in alerts(stream.add(batch_of(table, 6_500, 8_000)))] == [False]
    restart(stream)
    stream.pipeline.undo_accept(moved)
    _, again = alerts(stream.add(batch_of(table, 8_000)))
    assert (again.key, again.variables, again.open) == ("d5", ["temp"], True)


@pytest.mark.parametrize("keys", [3, 12, 60])
@pytest.mark.parametrize("step", [3, 50])
def test_what_happens_to_all_is_one_incident(tmp_path, keys, step):
    values = steady(900, keys, seed=keys)
    values[700:800, :, 0] += step
    assert [(one.key, one.variables) for one in alerts(read(tmp_path, fleet(values)))] == [(None, ["temp"])]


def test_a_key_that_stays_behind_is_named(tmp_path):
    values = steady(900, 12)
    values[700:, 1:, 0] += 30
    assert {one.key for one in alerts(read(tmp_path, fleet(values)))} == {None, "d0"}


def test_an_outage_in_daylight_is_named_with_true_figures(tmp_path, either_tier):
    values = sunlit(960, 15)
    values[786:796, 4] = 0
    (incident,) = [one for one in alerts(read(tmp_path, fleet(values, seconds=900))) if one.key]
    assert (incident.key, incident.first_row, incident.last_row, incident.open) == (
        "d4",
        11_794,
        11_929,
        False,
    )
    assert "at worst 0;" in incident.sentence


def test_a_weak_key_alerts_once_and_not_each_morning(tmp_path):
    values = sunlit(960, 10)
    values[690:, 3] *= 0.75
    assert [one.key for one in alerts(read(tmp_path, fleet(values, seconds=900))) if one.key] == ["d3"]


def test_a_key_that_joins_is_no_incident(tmp_path):
    values = steady(1_500, 4)
    values[:1_000, 3] = np.nan
    assert not list(read(tmp_path, fleet(values)).incidents())


def test_a_key_that_never_worked_is_named(tmp_path):
    values = sunlit(400, 15)
    values[:, 4] = 0
    assert [one.key for one in alerts(read(tmp_path, fleet(values, seconds=900))) if one.key] == ["d4"]


def test_a_large_healthy_fleet_is_quiet(tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "WATCHED_KEYS", 0)
    values = steady(300, 500)
    values[np.random.default_rng(0).random((300, 500)) < 0.02] = np.nan
    assert alerts(read(tmp_path, fleet(values), group_size=1_000)) == []


def test_many_keys_that_fall_silent_together_are_one_incident(tmp_path):
    values = steady(300, 20)
    values[200:240, :8] = np.nan
    (incident,) = read(tmp_path, fleet(values)).incidents()
    assert (incident.key, incident.open, incident.sentence[:18]) == (None, False, "8 keys (d0, d1, d2")


def test_keys_that_come_and_go_soon_raise_nothing(tmp_path):
    values = steady(600, 60, seed=1)
    age = np.arange(600)[:, None] - 10 * np.arange(60) + 50
    values[(age < 0) | (age >= 60)] = np.nan
    view = read(tmp_path, fleet(values))
    assert (view.status().shape.keys, len(alerts(view)) <= 3) == (60, True)


def test_the_solar_plants_outages_name_their_inverters(tmp_path):
    found = alerts(read_file(tmp_path, real_data("telemetry/solar-plant.csv.zip")))
    named = {(pd.Timestamp(one.start_time, unit="s").strftime("%m-%d"), one.key) for one in found}
    assert {
        (day, key) for day in ("06-07", "06-14") for key in ("1BY6WEcLGh8j5v7", "bvBOhCH3iADSZry")
    } <= named
    assert len(found) <= 30
