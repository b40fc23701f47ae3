"""Made-up streams with known structure, and a way to run them."""

import numpy as np
from scipy.signal import lfilter

from anabranch import SubspaceStream
from testbed import data

RECORDS = 1_000


def run(groups, **settings):
    stream = SubspaceStream(**settings)
    return stream, [stream.update(group) for group in groups]


def all_labels(results):
    return np.concatenate([result.labels for result in results])


def subspaces_of(result):
    return {frozenset(subspace.variables) for subspace in result.subspaces}


def in_fours(order):
    return {frozenset(block) for block in np.reshape(order, (-1, 4)).tolist()}


def blocks(random, order, records=RECORDS, r=0.9):
    """Each four variables of `order` correlate at r."""
    group = np.empty((records, len(order)))
    group[:, order] = data.blocks(random, records, len(order), r)
    return group


def blobs(random, centres, records=RECORDS):
    truth = random.integers(len(centres), size=records)
    return np.asarray(centres, float)[truth] + random.normal(size=(records, len(centres[0]))), truth


def autocorrelated(random, groups, variables, persistence):
    """Persistence 1 gives random walks."""
    noise = random.normal(size=(variables, 1_000 + groups * RECORDS))
    return np.split(lfilter([1], [1, -persistence], noise)[:, 1_000:].T, groups)


SQUARE = [[0, 0], [0, 12], [12, 0], [12, 12]]
CORNERS = 15 * np.array([[0, 0, 0, 0, 1, 1], [1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [1, 0, 1, 0, 1, 0]])
