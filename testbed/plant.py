"""Synthetic streams as tables, for the dashboard's tests and benchmarks."""

import itertools

import numpy as np
import pyarrow as pa

from anabranch.stream.synthetic import VARIABLES, planted_changes


def as_table(values, names):
    return pa.table(dict(zip(names, np.asfortranarray(values).T, strict=True)))


def plant(groups=1):
    """Endless tables of the synthetic plant, each of so many groups."""
    source = planted_changes()
    while True:
        yield as_table(np.vstack(list(itertools.islice(source, groups))), VARIABLES)


def wide(groups=1, variables=200):
    """Endless tables of blocks of four correlated variables, reshuffled after every 40 groups."""
    random = np.random.default_rng(0)
    for index in itertools.count(0, groups):
        order = np.random.default_rng(index // 40).permutation(variables)
        values = np.repeat(random.normal(size=(1_000 * groups, variables // 4)), 4, axis=1)
        values += 0.33 * random.normal(size=values.shape)
        yield as_table(values[:, order], [f"sensor_{column}" for column in range(variables)])
