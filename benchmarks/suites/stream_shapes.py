"""The stream method on other shapes of data.

One core, the whole method with no setting, beside MiniBatchKMeans (k = 10, `partial_fit` and `labels_`) on
the same groups as float32. MiniBatchKMeans finds no subspaces, outliers or changes, and only ten clusters.
A young stream looks for peaks and measures its spacing most often, so each is timed twice: over the number
of groups that its row names, and over as many once three times that many have gone by. Each figure is the
better of two streams.
"""

import time
from functools import partial

import numpy as np

from anabranch import SubspaceStream
from benchmarks.harness import Row, one_core
from benchmarks.suites.stream_method import k_means, rate
from testbed.data import blobs, blocks
from testbed.kdd99_quality import groups_of


def with_outliers(random, records, variables, share=0.05):
    values = blobs(random, records, variables)
    wild = random.random(records) < share
    values[wild] = random.uniform(-60, 60, (wild.sum(), variables))
    return values


def many_clusters(random, records, variables):
    return blobs(random, records, variables, clusters=300, spread=20)


def heavy_tails(random, records, variables):
    return random.lognormal(size=(records, variables))


SHAPES = [
    ("5 variables in blobs", blobs, 5, 1_000, 200),
    ("200 variables, 50 subspaces", blocks, 200, 1_000, 60),
    ("1,000 variables in blobs", blobs, 1_000, 1_000, 20),
    ("1,000 variables, 250 subspaces", blocks, 1_000, 1_000, 20),
    ("40 variables in blobs, groups of 50", blobs, 40, 50, 1_000),
    ("40 variables in blobs, groups of 10,000", blobs, 40, 10_000, 30),
    ("40 variables in blobs, groups of 100,000", blobs, 40, 100_000, 5),
    ("40 variables, 10 subspaces, groups of 100,000", blocks, 40, 100_000, 5),
    ("5 variables in blobs, groups of 100,000", blobs, 5, 100_000, 5),
    ("40 variables, 5% outliers", with_outliers, 40, 1_000, 100),
    ("40 variables, 5% outliers, groups of 100,000", with_outliers, 40, 100_000, 2),
    ("10 variables, 25% outliers, groups of 10,000", partial(with_outliers, share=0.25), 10, 10_000, 10),
    ("10 log-normal variables, groups of 10,000", heavy_tails, 10, 10_000, 30),
    ("20 variables, 300 clusters, groups of 5,000", many_clusters, 20, 5_000, 20),
]


def quarters(groups):
    """The seconds that one stream takes over each quarter of the groups."""
    stream, ends = SubspaceStream(), [time.perf_counter()]
    for group in groups:
        stream.update(group)
        ends.append(time.perf_counter())
    return np.diff(ends[:: len(groups) // 4])


def long_run(random):
    """A stream that keeps making new clusters: the time of its second and its last thousand groups."""
    stream, seconds = SubspaceStream(), np.empty(10_000)
    noise = random.normal(size=(3_000, 12))
    for index in range(len(seconds)):
        if index % 5 == 0:
            centres = random.uniform(-100, 100, (4, 12))
        group = centres[random.integers(4, size=1_000)] + noise[index % 2_000 :][:1_000]
        start = time.perf_counter()
        stream.update(group)
        seconds[index] = time.perf_counter() - start
    early, late = 1e6 * seconds[1_000:2_000].mean(), 1e6 * seconds[-1_000:].mean()
    return Row(
        "Groups 9,000 to 10,000 of a stream that keeps making clusters",
        late,
        "µs a group",
        "groups 1,000 to 2,000",
        early,
        "flat",
    )


def rows():
    random = np.random.default_rng(1)
    with one_core():
        for case, make, variables, size, number in SHAPES:
            groups = groups_of(make(random, 4 * size * number, variables), size)
            peer = rate(k_means, [group.astype(np.float32) for group in groups[:number]], 2)
            young, *_, settled = size * number / np.minimum(quarters(groups), quarters(groups))
            yield Row(f"{case}: first {number:,} groups", young, "records/s", "MiniBatchKMeans", peer)
            yield Row(f"{case}: settled", settled, "records/s", "MiniBatchKMeans", peer)
        yield long_run(random)
