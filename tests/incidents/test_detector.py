"""The detector's contract: its inputs, its keys, its saved state and a user's verdicts."""

import pickle
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from river import checks

from anabranch import IncidentDetector, InputError, SubspaceStream
from anabranch.incidents.inputs import KeyCodes
from anabranch.river import Surprise
from testbed.incident_streams import minutes, quiet_stream
from tests.incidents.streams import NAMES, noise, plant


def eventful(seed=0):
    """A spike, a lasting step and its end, gaps, a late variable, a stuck one, and bad times."""
    sigmas, times = noise(6_000, seed, 0.8), minutes(6_000)
    sigmas[900, 0] += 50
    sigmas[2_000:3_500, [1, 3]] += 9
    sigmas[:1_200, 2] = sigmas[4_000::2, 4] = np.nan
    sigmas[5_000:, 5] = 0
    times[[700, 701, 1_500, 2_500]] = np.nan, 0, 4e9, times[2_400]
    return pd.DataFrame(plant(sigmas), columns=NAMES), times


def outcome(detections):
    latest = {incident.id: incident for found in detections for incident in found.incidents}
    surprise = np.concatenate([found.surprise for found in detections])
    return surprise.tobytes(), [notice for found in detections for notice in found.notices], latest


@pytest.mark.parametrize("keyed", [False, True])
def test_calls_restarts_and_the_order_of_columns_change_nothing(keyed):
    (frame, times), random = eventful(), np.random.default_rng(0)
    keys = random.choice(["a", "b", "c"], len(frame), p=[0.7, 0.29, 0.01]) if keyed else None
    whole = IncidentDetector().update(frame, times, keys=keys)
    detector, saved, pieces = IncidentDetector(), {}, []
    for rows in np.split(np.arange(len(frame)), np.sort([1, 2, 2, *random.integers(0, len(frame), 60)])):
        part = frame.iloc[rows, random.permutation(6)].dropna(axis=1, how="all")
        pieces.append(detector.update(part, times[rows], keys=keys[rows] if keyed else None))
        saved |= detector.parts()
        detector = (
            IncidentDetector.from_parts(saved) if len(rows) % 2 else pickle.loads(pickle.dumps(detector))
        )
    assert outcome(pieces) == outcome([whole])
    assert len(whole.incidents) >= 4
    assert detector.incidents == whole.incidents


def test_cutting_the_records_at_an_alert_gives_the_same_alert():
    frame, times = eventful(1)
    alerts = [one for one in IncidentDetector().update(frame, times).notices if one.kind == "alert"]
    for alert in alerts:
        end = alert.incident.raised_row + 1
        assert IncidentDetector().update(frame[:end], times[:end]).incidents[-1] == alert.incident
    assert [alert.incident.variables[0] for alert in alerts[::3]] == ["temp", "current"]


def test_each_key_is_judged_as_if_it_were_alone():
    streams, fleet = [eventful(seed)[0].to_numpy()[1_200:] for seed in range(20)], IncidentDetector()
    names, count = [f"pump {number}" for number in range(20)], len(streams[0])
    found = fleet.update(
        np.stack(streams, axis=1).reshape(-1, 6), keys=KeyCodes(np.tile(range(20), count), names)
    )
    alone = IncidentDetector().update(streams[7], rows=7 + 20 * np.arange(count))
    assert (found.surprise[7::20] == alone.surprise).all()
    told = [(one.first_row, one.sentence) for one in found.incidents if one.key == "pump 7"]
    assert told == [(one.first_row, one.sentence) for one in alone.incidents]
    assert len(fleet.parts()) == 3
    assert [notice.kind for notice in fleet.forget("pump 7").notices] == ["closed"]
    assert (fleet.update(streams[7], keys=["new"] * count).surprise == alone.surprise).all()
    assert list(fleet.parts()) == ["head", "0"]


def test_records_and_times_come_in_many_forms():
    frame, times = pd.DataFrame(plant(noise(300)), columns=NAMES), minutes(300)
    frame.loc[250, "flow"] = 1e4
    expected = IncidentDetector().update(frame, times).incidents
    stamps = pd.to_datetime(times, unit="s", utc=True)
    for given in (
        stamps,
        stamps.tz_convert("Asia/Tokyo"),
        stamps.tz_localize(None).to_numpy(),
        pa.array(stamps),
    ):
        assert IncidentDetector().update(pa.table(frame), given).incidents == expected
    detector = IncidentDetector()
    for record, time in zip(frame.to_dict("records"), times, strict=True):
        detector.update(record, datetime.fromtimestamp(time, UTC))
    assert detector.incidents == expected
    assert expected[0].start_time == times[250]
    assert [
        len(IncidentDetector().update(one).surprise) for one in ([], np.empty((0, 3)), [1, 2], np.ones(3))
    ] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda one: one.update(np.ones((3, 2)), [1, 2]), "3 records, but 2 times"),
        (lambda one: one.update(np.ones((1, 2)), ["soon"]), "Times must be"),
        (lambda one: one.update(np.ones((1, 2)), variables=["a", "a"]), 'named "a"'),
        (lambda one: one.update(np.ones((1, 2)), keys=KeyCodes(np.array([1]), ["a"])), "codes must lie"),
        (lambda one: one.from_bytes(b"junk"), "not a detector's saved state"),
        (lambda one: one.from_parts({}), 'lacks its part "head"'),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, words):
    detector = IncidentDetector()
    with pytest.raises(InputError, match=words):
        call(detector)
    assert detector.to_bytes() == IncidentDetector().to_bytes()


@pytest.mark.parametrize(
    ("offset", "unit", "first"), [(1e12, 1, 0), (0, 1e-9, 0), (0, 1e12, 1e300), (5, 0.01, -9999)]
)
def test_units_and_a_placeholder_for_a_first_value_do_not_matter(offset, unit, first):
    values = offset + unit * noise(2_100)
    values[0], values[2_000:, 1] = first, values[2_000:, 1] + 5 * unit
    found = IncidentDetector().update(values)
    assert [(one.first_row, one.variables) for one in found.incidents] == [(2_000, [1])]
    assert np.isfinite(found.surprise).all()


def test_slow_sensors_and_excused_values_are_quiet():
    values, excused = noise(30_000), np.zeros((30_000, 6), bool)
    values[np.arange(30_000) % 1_800 > 0, 0] = values[np.arange(30_000) % 30 > 0, 1] = np.nan
    values[20_000, 2], excused[20_000:20_500] = 30, True
    assert IncidentDetector().update(values, excused=excused).incidents == []


def test_a_rate_is_called_one_and_starts_afresh():
    values, detector = noise(3_000), IncidentDetector()
    values[:1_000, 0], values[2_500:, 0] = 1e6 + np.arange(1_000), 40
    detector.update(values[:1_000], variables=NAMES)
    (incident,) = detector.update(values[1_000:2_510], variables=NAMES, rates=["temp"]).incidents
    assert incident.sentence.startswith("The rate of temp rose above")
    assert incident.variables == ["temp"]


def blip(detector, size, column=0, seed=0):
    values = noise(3_000, seed)
    values[2_000:2_300, column] += size
    (incident,) = [one for one in detector.update(values).incidents if one.variables]
    return incident


@pytest.mark.parametrize(
    ("size", "column", "alert"), [(20, 0, False), (500, 0, True), (-20, 0, True), (20, 1, True)]
)
def test_a_false_alarm_quiets_only_its_like(size, column, alert):
    detector = IncidentDetector()
    detector.judge(blip(detector, 20), "false_alarm")
    assert blip(pickle.loads(pickle.dumps(detector)), size, column, seed=1).alert == alert


def test_a_verdict_can_be_undone_and_a_quiet_incident_can_grow_into_an_alert():
    detector = IncidentDetector()
    detector.judge(first := blip(detector, 20), "false_alarm")
    values, undone = noise(600, 1), pickle.loads(pickle.dumps(detector))
    values[300:, 0] += np.repeat([20, 200], 150)
    assert [(one.kind, one.row) for one in detector.update(values).notices] == [
        ("opened", 3_300),
        ("alert", 3_450),
    ]
    undone.judge(first, None)
    assert undone.update(values).notices[0].kind == "alert"


def test_accepting_takes_the_level_that_was_seen_for_those_variables_only():
    values, detector = noise(4_000), IncidentDetector()
    values[2_000:2_900, :2] += 20
    values[2_200:2_210, 0] += 30
    (incident,) = detector.update(values[:2_100]).incidents
    assert detector.accept(incident, [0]).notices == []
    low, high = detector.usual_range([0, 1])
    assert 14 < low[0] < 20 < high[0] < 26
    assert high[1] < 5
    (closed,) = detector.accept(incident, [1]).incidents
    assert not closed.open
    values[3_400:, :2] += 20
    assert [(one.first_row, one.variables) for one in detector.update(values[2_100:]).incidents] == [
        (2_200, [0])
    ]


@pytest.mark.parametrize("later", [0, 30, 3_000])
@pytest.mark.parametrize(("shift", "spread"), [(20, 1), (5, 1), (0, 8)])
def test_undoing_an_acceptance_alerts_again_if_the_change_lasts_and_not_if_it_is_over(shift, spread, later):
    calm, detector = noise(6_000), IncidentDetector()
    changed = calm.copy()
    changed[2_000:, 0] = shift + spread * changed[2_000:, 0]
    (incident,) = detector.update(changed[:2_200]).incidents
    usual, undone = detector.usual_range([0]), 2_200 + later
    detector.accept(incident)
    detector.accept(incident)
    assert not detector.update(changed[2_200:undone]).incidents
    detector, over = (pickle.loads(pickle.dumps(detector)) for _ in range(2))
    detector.undo_accept(incident)
    np.testing.assert_array_equal(detector.usual_range([0]), usual)
    (again,) = detector.update(changed[undone : undone + 300]).incidents
    assert (again.variables, again.alert, again.open) == ([0], True, True)
    over.update(calm[undone : undone + 200])
    over.undo_accept(incident)
    assert not over.update(calm[undone + 200 :]).incidents


def test_a_silence_lasts_until_the_next_record():
    detector = IncidentDetector()
    detector.update(noise(10))
    (alert,) = detector.fall_silent(60, 1_060).notices
    assert (alert.kind, alert.incident.start_time) == ("alert", 1_000)
    assert detector.fall_silent(780, 1_780, over=True).notices == []
    (closed,) = detector.update(noise(1)).notices
    assert (closed.kind, closed.row) == ("closed", 10)
    assert closed.incident.sentence == "No record came for 13 minutes. The feed has resumed."


def with_groups(values, size):
    detector, stream = IncidentDetector(), SubspaceStream()
    for start in range(0, len(values), size):
        detector.update(values[start : start + size])
        detector.note_group(stream.update(values[start : start + size]), stream)
    return detector.incidents


@pytest.mark.parametrize("size", [60, 1_000])
def test_findings_explain_an_incident_and_a_step_raises_nothing_more(size):
    sigmas = noise(9_000)
    sigmas[6_500:, [1, 3]] += 12
    sigmas[4_510, 0] += 200
    spike, step = with_groups(plant(sigmas), size)
    assert (spike.first_row, step.first_row) == (4_510, 6_500)
    assert spike.findings


def test_a_new_cluster_within_every_variables_range_alerts():
    random = np.random.default_rng(0)
    corners = np.array([[0, 0], [20, 0], [0, 20], [20, 20], [10, 10]])
    picks = np.r_[random.integers(0, 4, 10_000), random.integers(0, 5, 3_000)]
    (incident,) = [
        one for one in with_groups(corners[picks] + random.normal(size=(13_000, 2)), 1_000) if one.alert
    ]
    assert incident.kind in ("new_cluster", "surge")
    assert 10_000 <= incident.first_row <= incident.raised_row < 12_000
    assert incident.findings


def test_a_steady_mix_of_clusters_raises_nothing():
    assert [one for one in with_groups(quiet_stream("a mix of clusters", 20_000), 500) if one.alert] == []


def test_rivers_surprise_is_the_detectors():
    values, model = noise(300), Surprise()
    scores = []
    for record in pd.DataFrame(values, columns=NAMES).assign(site="north").to_dict("records"):
        scores.append(model.score_one(record))
        model.learn_one(record)
    assert scores == IncidentDetector().update(values, variables=NAMES).surprise.tolist()
    assert scores[-1] > 0


@pytest.mark.parametrize(
    "check", [checks.common.check_repr, checks.common.check_clone_same_class, checks.common.check_doc]
)
def test_surprise_is_a_river_estimator(check):
    check(Surprise())
