"""The kernels agree with their naive twins. A baseline raises nothing, so every record teaches."""

import numpy as np
import pytest

from anabranch import IncidentDetector
from anabranch.incidents.evidence.table import EVIDENCE
from anabranch.incidents.state import RESIDUAL
from testbed.incident_streams import MIDNIGHT
from tests.incidents import naive

NUMBERS = {kind.name: number for number, kind in enumerate(EVIDENCE)}


def residuals(table, name, times=None):
    detector = IncidentDetector()
    detector.learn_baseline(table, times)
    return detector._roster.state.work[:, RESIDUAL + NUMBERS[name]].ravel()[: table.shape[1]]


def test_every_kind_has_a_twin():
    assert all(hasattr(naive, name) for name in NUMBERS)


@pytest.mark.parametrize("name", ["jump", "burst", "shift", "level", "unrest", "stuck", "gaps"])
def test_a_variables_own_residuals(name):
    random = np.random.default_rng(0)
    table = 1e9 + random.normal(size=(400, 40)).cumsum(axis=0).round(2)
    table[-7:, ::3] = table[-7, ::3]
    table[5:-1][random.random((394, 40)) < 0.1] = np.nan
    expected = [getattr(naive, name)(column - 1e9) for column in table.T]
    assert residuals(table, name) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("seed", range(8))
def test_plateaus(seed):
    random = np.random.default_rng(seed)
    values = random.normal(size=300) + 50 * (random.random(300) < 0.02)
    values[-random.integers(5, 20) :] += random.choice([-7, 7])
    values[5:-1][random.random(294) < 0.1] = np.nan
    assert residuals(values[:, None], "plateau") == pytest.approx([naive.plateau(values)], abs=1e-3)


def test_relations_are_ridge_regressions_within_panels():
    random = np.random.default_rng(1)
    table = random.normal(size=(130, 5)) @ random.normal(size=(5, 70)) + random.normal(size=(130, 70))
    expected = [
        naive.relation(part, column, 128)
        for part in (table[:, :64], table[:, 64:])
        for column in range(part.shape[1])
    ]
    assert residuals(table, "relation") == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("name", ["daily", "weekly"])
@pytest.mark.parametrize("days", [7.3, 16.5])
def test_rhythms(name, days):
    times = MIDNIGHT + np.arange(0, days * 86_400, 300)
    table = np.random.default_rng(2).normal(size=(len(times), 12))
    expected = [getattr(naive, name)(column, times) for column in table.T]
    assert residuals(table, name, times) == pytest.approx(expected, abs=1e-4)
    assert np.any(expected)


def test_the_usual_range():
    table, detector = np.random.default_rng(3).lognormal(size=(640, 3)), IncidentDetector()
    detector.learn_baseline(table)
    low, high = detector.usual_range([0, 1, 2, "unknown"])
    expected = np.array([naive.usual_range(column, 20) for column in table.T])
    assert np.c_[low, high][:3] == pytest.approx(expected, abs=1e-5)
    assert np.isnan([low[3], high[3]]).all()


def test_the_callers_arithmetic_keeps_its_subnormal_numbers():
    values = np.random.default_rng(0).normal(size=(1_000, 2))
    values[900:] += 50
    assert IncidentDetector().update(values).incidents
    assert np.float32(1e-30) * np.float32(1e-10) > 0
