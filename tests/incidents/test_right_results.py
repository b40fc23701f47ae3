"""What goes wrong is one incident, with the right onset, variables and words. What is healthy is quiet."""

import re

import numpy as np
import pytest

from anabranch import IncidentDetector
from testbed.data import KDD99, kdd99
from testbed.incident_scores import anabranch, headline, labelled_streams, tallies
from testbed.incident_streams import MIDNIGHT, QUIET, minutes, quiet_stream
from testbed.needs import real_data
from tests.incidents.streams import incidents, noise, plant, shifts


@pytest.mark.parametrize("correlation", [0, 0.9])
def test_a_small_step_is_one_incident_that_names_both_variables(correlation):
    right = 0
    for seed, start in enumerate(np.random.default_rng(0).integers(2_000, 4_000, 200)):
        sigmas = noise(start + 600, seed, correlation)
        sigmas[start:, [1, 3]] += 4
        found = [(sorted(one.variables), abs(one.first_row - start) <= 3) for one in incidents(sigmas)]
        right += found == [(["level", "pressure"], True)]
    assert right >= 195


def test_a_large_and_a_small_step_at_one_moment_are_one_incident():
    sigmas = noise(6_000)
    sigmas[3_126:, [1, 3]] += 10, 4
    (incident,) = incidents(sigmas)
    assert (incident.first_row, incident.variables) == (3_126, ["pressure", "level"])
    assert not incident.open
    assert "has not cleared, but is now taken as the new normal" in incident.sentence


def test_a_glitch_does_not_hide_a_later_step():
    sigmas = noise(6_000)
    sigmas[1_500:1_505, 1] += 10
    sigmas[4_000:, 1] += 8
    assert [(one.first_row, one.alert) for one in incidents(sigmas)] == [(1_500, True), (4_000, True)]


@pytest.mark.parametrize("length", [1, 300, 2_500])
def test_each_episode_is_an_incident_and_its_end_is_none(length):
    sigmas, starts = noise(16_000), [3_000, 9_000]
    for start in starts:
        sigmas[start : start + length, 2] += 40
    found = incidents(sigmas)
    assert [(one.first_row, one.variables, one.open) for one in found] == [
        (at, ["flow"], False) for at in starts
    ]
    assert [min(one.last_row - one.first_row + 1, 1_000) for one in found] == [min(length, 1_000)] * 2


def test_an_outage_still_alerts_the_fourth_time():
    sigmas = noise(12_000)
    sigmas[[3_100, 5_300, 7_900, 10_100], 0] = 4_000
    assert [one.first_row for one in incidents(sigmas)] == [3_100, 5_300, 7_900, 10_100]


def test_a_small_step_still_alerts_the_fourth_time():
    sigmas, starts = noise(12_000), [3_100, 5_300, 7_900, 10_100]
    for start in starts:
        sigmas[start : start + 150, 0] += 10
    assert [one.first_row for one in incidents(sigmas)] == starts


def test_a_second_fault_does_not_merge_into_an_open_one():
    sigmas = noise(4_000)
    sigmas[3_000:, 0] += 10
    sigmas[3_400:, 4] -= 6
    assert [(one.first_row, one.variables) for one in incidents(sigmas)] == [
        (3_000, ["temp"]),
        (3_400, ["rpm"]),
    ]


@pytest.mark.parametrize(("turn", "words"), [(3_300, "rose above, then fell below"), (4_500, "fell below")])
def test_the_sentence_follows_a_flip(turn, words):
    sigmas = noise(turn + 200)
    sigmas[3_000:turn, 0] += 12
    sigmas[turn:, 0] -= 8
    last = incidents(sigmas)[-1]
    assert last.sentence.startswith(f"temp {words}")
    assert last.deviations[0].value == pytest.approx(62, abs=0.5)


def test_the_figures_are_the_records_own():
    values = plant(noise(3_000))
    values[2_000::10, 2], values[2_900, 2] = 2e6, 9e6
    (incident,) = IncidentDetector().update(values, variables=list("abcdef")).incidents
    assert "c rose above its usual range" in incident.sentence
    assert "at worst 9,000,000; usually" in incident.sentence
    assert (incident.peak_row, incident.last_row) == (2_900, 2_990)
    usual = incident.deviations[0]
    assert np.mean((usual.usual_low <= values[:2_000, 2]) & (values[:2_000, 2] <= usual.usual_high)) > 0.99


def test_only_something_much_worse_alerts_again():
    sigmas = noise(3_000)
    for start, size in ((2_000, 20), (2_200, 30), (2_400, 500), (2_600, 0)):
        sigmas[start:, 0] = sigmas[start:, 1] + size
    sigmas[:, 1] = noise(3_000, 1)[:, 0]
    notices = IncidentDetector().update(sigmas).notices
    assert [notice.kind for notice in notices] == ["alert", "worse", "closed"]
    assert [notice.row for notice in notices[:2]] == [2_000, 2_400]


@pytest.mark.parametrize(
    ("fault", "kind", "words", "delay"),
    [
        (lambda values: values * 0, "stuck", "temp stopped changing (stuck at 70;", 25),
        (lambda values: np.where(np.arange(len(values)) % 2, values, np.nan), "gaps", "temp was missing", 60),
        (lambda values: -values, "relation", "no longer fitted the other variables", 100),
        (lambda values: values + np.arange(len(values)) / 25, None, "temp rose above", 100),
    ],
    ids=["stuck", "gaps", "relation", "ramp"],
)
def test_faults_that_begin_within_the_usual_range(fault, kind, words, delay):
    sigmas = noise(3_600, correlation=0.99 if kind == "relation" else 0)
    sigmas[3_000:, 0] = fault(sigmas[3_000:, 0])
    (incident,) = incidents(sigmas)
    assert kind in (None, incident.kind)
    assert words in incident.sentence
    assert 2_995 <= incident.first_row <= incident.raised_row <= 3_000 + delay


def after_spikes(seed, records=8_000):
    sigmas = noise(records, seed)
    for row in np.random.default_rng(seed).integers(500, 6_500, 8):
        sigmas[row : row + 3, 0] += 1_000
    return sigmas


@pytest.mark.parametrize("seed", range(5))
def test_earlier_spikes_hide_no_step(seed):
    sigmas = after_spikes(seed)
    sigmas[7_000:7_700, 0] += 8
    (incident,) = [one for one in incidents(sigmas) if one.last_row >= 7_000]
    assert (incident.variables, incident.alert, incident.first_row) == (["temp"], True, 7_000)
    assert incident.raised_row < 7_040
    assert 7_699 <= incident.last_row < 7_705
    assert incident.deviations[0].worst == pytest.approx(70 + sigmas[incident.peak_row, 0], abs=1e-3)
    assert float(re.search(r"\(about ([\d.]+)", incident.sentence)[1]) == pytest.approx(78, abs=0.6)


def test_a_step_among_spikes_becomes_normal_and_its_end_is_no_incident():
    sigmas = after_spikes(0, 12_000)
    sigmas[7_000:10_000, 0] += 8
    (incident,) = [one for one in incidents(sigmas) if one.last_row >= 7_000]
    assert "new normal" in incident.sentence


@pytest.mark.parametrize("worsens", [False, True])
def test_a_recovery_of_several_variables_is_no_change_of_mode(worsens):
    sigmas = noise(5_000)
    for column in range(4):
        sigmas[3_000 + 50 * column : 3_500, column] += 10
    sigmas[3_300:3_500, :4] += 100 * worsens
    found = incidents(sigmas)
    assert [incident.first_row for incident in found] == [3_000, 3_050, 3_100, 3_150]
    assert all(3_499 <= incident.last_row < 3_600 for incident in found)


def is_one_incident_through_a_change_of_mode(variables, seed):
    random = np.random.default_rng(seed)
    levels = 100 * random.permuted(np.tile(np.arange(3.0)[:, None], variables), axis=0)
    changes = np.isin(np.arange(20_000), [*random.integers(17_500, size=45), 18_100])
    values = levels[changes.cumsum() % 3] + random.normal(size=(20_000, variables))
    values[18_000:18_200, 1] += 8
    found = IncidentDetector().update(values, minutes(20_000)).incidents
    found = [one for one in found if one.last_row >= 17_900]
    if [(one.variables, one.alert, one.first_row) for one in found] != [([1], True, 18_000)]:
        return False
    (deviation,) = found[0].deviations
    return 18_195 <= found[0].last_row < 18_230 and 7 < deviation.value - deviation.usual_mean < 9


@pytest.mark.parametrize("variables", [2, 6, 20])
def test_a_fault_far_smaller_than_a_change_of_mode_is_found(variables):
    assert sum(is_one_incident_through_a_change_of_mode(variables, seed) for seed in range(100, 120)) >= 17


def test_a_count_that_was_always_zero_alerts_when_it_leaps():
    values = np.c_[noise(2_000), np.zeros(2_000)]
    values[1_500, 6] = 250
    assert [(one.first_row, one.variables) for one in IncidentDetector().update(values).incidents] == [
        (1_500, [6])
    ]


@pytest.mark.parametrize("seconds", [2, 10, 60, 300])
def test_a_machine_that_runs_by_day_is_quiet_from_the_third_until_it_fails_to_start(seconds):
    values, times = shifts(6, seconds)
    failed = times >= MIDNIGHT + 5 * 86_400
    values[failed] = np.resize(values[times < MIDNIGHT + 6 * 3_600], (failed.sum(), 2))
    found = IncidentDetector().update(values, times).incidents
    hours = [(times[one.raised_row] - MIDNIGHT) / 3_600 for one in found]
    (late,) = [hour for hour in hours if hour >= 48]
    assert 6 <= late - 5 * 24 <= 8
    assert len(hours) <= 3


def test_hourly_data_with_quiet_weekends_shows_a_missing_peak():
    hours = np.arange(24 * 7 * 6)
    busy = (hours // 24 % 7 < 5) * np.maximum(np.sin((hours % 24 - 6) / 12 * np.pi), 0)
    busy[24 * 35 : 24 * 36] = 0
    values = 10 + 100 * busy + np.random.default_rng(0).normal(0, 2, len(hours))
    found = IncidentDetector().update(values[:, None], MIDNIGHT + 3_600 * hours).incidents
    (incident,) = [one for one in found if one.raised_row > 24 * 14]
    assert incident.raised_row // 24 == 35
    assert "below its usual range" in incident.sentence
    assert "at this time of" in incident.sentence


def test_a_short_stream_and_a_baseline():
    sigmas = noise(1_150)
    sigmas[1_130:, 0] += 15
    assert [one.first_row for one in incidents(sigmas[1_000:])] == [130]
    detector = IncidentDetector()
    detector.learn_baseline(sigmas[:1_125])
    assert not detector.learning
    assert [one.first_row for one in detector.update(sigmas[1_125:]).incidents] == [5]


@pytest.mark.parametrize("name", QUIET)
def test_quiet_streams(name):
    found = IncidentDetector().update(quiet_stream(name, 60_000, seed=7), minutes(60_000)).incidents
    assert sum(one.raised_row >= 10_000 for one in found) <= 1


def test_the_first_burst_of_each_attack_alerts():
    real_data(KDD99)
    values, labels = kdd99()
    notices = IncidentDetector().update(values).notices
    edges = np.flatnonzero(np.r_[True, labels[1:] != labels[:-1], True])
    bursts = {
        labels[start]: range(start, end)
        for start, end in zip(edges[-2::-1], edges[:0:-1], strict=True)
        if end - start >= 500
    }
    del bursts["normal."]
    alerts = [notice.row for notice in notices if notice.kind == "alert"]
    assert [attack for attack, rows in bursts.items() if not any(row in rows for row in alerts)] == []
    assert len(bursts) == 4
    assert sum(notice.kind in ("alert", "worse") for notice in notices) < 100


def test_labelled_streams():
    real_data("incidents/cases.json")
    families = tallies(anabranch, labelled_streams())
    f1, precision = headline(families)
    assert f1 >= 0.68
    assert precision >= 0.62
    assert min(tally.f1 for tally in families.values()) >= 0.42
    assert max(np.median(families[name].delays) for name in ("asd", "smd")) <= 5
