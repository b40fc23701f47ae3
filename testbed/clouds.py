"""Made-up records that are one cluster. Each maker takes a generator, the records and the variables."""

import numpy as np
from scipy.signal import lfilter


def ring(random, records, variables):
    """In the first two variables, of at least two."""
    angle, values = random.uniform(0, 2 * np.pi, records), random.normal(size=(records, max(variables, 2)))
    values[:, :2] = 0.2 * values[:, :2] + 3 * np.column_stack([np.cos(angle), np.sin(angle)])
    return values


def slow(random, records, variables):
    """Each value correlates with the next at 0.99."""
    return lfilter([0.14], [1, -0.99], random.normal(size=(variables, 500 + records)))[:, 500:].T


def wandering(random, records, variables):
    """A normal cloud whose centre takes a random walk."""
    noise, steps = random.normal(size=(2, records, variables))
    return noise + 0.02 * steps.cumsum(axis=0)


CLOUDS = {
    "normal": lambda random, *shape: random.normal(size=shape),
    "uniform": lambda random, *shape: random.uniform(0, 3.5, shape),
    "log-normal": lambda random, *shape: random.lognormal(size=shape),
    "ring": ring,
    "slow": slow,
    "wandering": wandering,
}
