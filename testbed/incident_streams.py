"""Made-up streams in which nothing goes wrong, for the incident detector's tests and benchmarks."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.signal import lfilter

MIDNIGHT = 1_767_225_600.0  # 1 January 2026, a Thursday
Shape = tuple[int, int]


def minutes(records: int) -> NDArray[np.float64]:
    return MIDNIGHT + 60.0 * np.arange(records)


def _correlated(random: Generator, shape: Shape) -> NDArray:
    return 0.9 * random.normal(size=(shape[0], 1)) + 0.44 * random.normal(size=shape)


def _clusters(random: Generator, shape: Shape) -> NDArray:
    centres = random.normal(0, 8, (5, shape[1]))
    return centres[random.choice(5, shape[0], p=[0.5, 0.25, 0.15, 0.08, 0.02])] + random.normal(size=shape)


def _modes(random: Generator, shape: Shape) -> NDArray:
    """Three modes, each of which lasts 400 records on average."""
    switches = (random.random(shape[0]) < 1 / 400) * random.integers(1, 3, shape[0])
    return random.normal(0, 10, (3, shape[1]))[switches.cumsum() % 3] + random.normal(size=shape)


def _cron(random: Generator, shape: Shape) -> NDArray:
    """Half of the variables spike for five minutes at 03:00."""
    values = random.normal(size=shape)
    values[(np.arange(shape[0]) - 180) % 1440 < 5, : shape[1] // 2] += 30
    return values


QUIET: dict[str, Callable[[Generator, Shape], NDArray]] = {
    "normal": lambda random, shape: random.normal(size=shape),
    "autocorrelated": lambda random, shape: lfilter([1], [1, -0.98], random.normal(size=shape), axis=0),
    "log-normal": lambda random, shape: random.lognormal(size=shape),
    "correlated log-normal": lambda random, shape: np.exp(_correlated(random, shape)),
    "counts": lambda random, shape: random.poisson(np.geomspace(0.01, 100, shape[1]), shape),
    "flags": lambda random, shape: random.random(shape) < np.geomspace(0.001, 0.5, shape[1]),
    "a mix of clusters": _clusters,
    "irregular modes": _modes,
    "a daily cron spike": _cron,
}


def quiet_stream(name: str, records: int, variables: int = 20, seed: int = 0) -> NDArray[np.float64]:
    """Its records are a minute apart."""
    return np.asarray(QUIET[name](np.random.default_rng(seed), (records, variables)), float)
