import numpy as np

from anabranch import IncidentDetector
from testbed.incident_streams import MIDNIGHT, minutes

NAMES = ["temp", "pressure", "flow", "level", "rpm", "current"]
MEANS = np.array([70, 4.2, 30, 1.5, 1450, 12])
SIGMAS = np.array([1, 0.08, 1.5, 0.05, 12, 0.6])


def noise(records, seed=0, correlation=0.0):
    """Six variables in sigmas. Each of the first three is correlated with the third after it."""
    values = np.random.default_rng(seed).normal(size=(records, 6))
    values[:, 3:] = correlation * values[:, :3] + np.sqrt(1 - correlation**2) * values[:, 3:]
    return values


def plant(sigmas):
    return MEANS + SIGMAS * sigmas


def incidents(sigmas, **settings):
    return IncidentDetector(**settings).update(plant(sigmas), minutes(len(sigmas)), variables=NAMES).incidents


def shifts(days, seconds, seed=0):
    """Power and flow of a machine that runs from 06:00 to 22:00, and their times."""
    times = MIDNIGHT + np.arange(0, days * 86_400, seconds)
    running = ((times % 86_400 >= 6 * 3_600) & (times % 86_400 < 22 * 3_600))[:, None]
    values = np.random.default_rng(seed).normal(size=(len(times), 2))
    return np.where(running, [50, 100] + values * [1, 2], [0.5, 0] + values * [0.05, 0.1]), times
