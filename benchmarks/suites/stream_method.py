"""The stream method beside its peers.

One core, in memory, groups of 1,000 as row-major arrays, best of three passes. Anabranch gets the raw
values and no setting. The peers get log-scaled, range-normalised KDD99 and settings tuned on its labels:
MiniBatchKMeans with k = 10 (`partial_fit` on float32, and its `labels_`), DBSCAN with eps 0.8 on each
group, and River's DBSTREAM (threshold 1.3, fading 0.001, clean-up 100; `learn_one` and `predict_one`).
The two slow peers are timed on every tenth group. The 40-variable streams have no duplicates: one is ten
blocks of four correlated variables (ten subspaces), the other five blobs.
"""

import numpy as np
from river.cluster import DBSTREAM
from sklearn.cluster import DBSCAN, MiniBatchKMeans

from anabranch import SubspaceStream
from benchmarks.harness import Row, best_seconds, one_core
from testbed.data import blobs, blocks, kdd99
from testbed.kdd99_quality import groups_of, label_scores, quality


def anabranch(groups, **settings):
    stream = SubspaceStream(**settings)
    for group in groups:
        stream.update(group)


def k_means(groups):
    model = MiniBatchKMeans(10, n_init=1, random_state=0)
    return [model.partial_fit(group).labels_ for group in groups]


def dbscan(groups):
    return [DBSCAN(eps=0.8).fit_predict(group) for group in groups]


def dbstream(groups):
    model = DBSTREAM(clustering_threshold=1.3, fading_factor=1e-3, cleanup_interval=100)
    for group in groups:
        for record in group:
            model.learn_one(record)
            model.predict_one(record)


def rate(method, groups, repeats=3, **settings):
    return sum(map(len, groups)) / best_seconds(lambda: method(groups, **settings), repeats)


def normalised(values):
    return np.ascontiguousarray(
        (values - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), 1e-12), np.float32
    )


def speed_rows(name, raw, prepared):
    ours, theirs = groups_of(np.ascontiguousarray(raw)), groups_of(prepared)
    records = [[dict(enumerate(record)) for record in group.tolist()] for group in theirs[::10]]
    whole, fastest = rate(anabranch, ours), rate(k_means, theirs)
    case, unit = f"{name}, whole method", "records/s"
    yield Row(case, whole, unit, "MiniBatchKMeans", fastest, "toward 2 times")
    yield Row(case, whole, unit, "DBSTREAM", rate(dbstream, records, 1), "20 times")
    yield Row(
        case, whole, unit, "DBSCAN", rate(dbscan, theirs[::10], 1), "10 times" if name == "KDD99" else ""
    )
    alone = rate(anabranch, ours, subspaces=False)
    yield Row(f"{name}, `subspaces=False`", alone, unit, "MiniBatchKMeans", fastest, "level")


def quality_rows(values, names, prepared):
    found, peer = quality(values, names), label_scores(names, np.concatenate(k_means(groups_of(prepared))))
    for case, key, goal in (
        ("purity", "purity", 0.98),
        ("group ARI", "group_ari", 0.48),
        ("stream ARI", "stream_ari", 0.9),
    ):
        yield Row(f"KDD99 {case}", found[key], "", "MiniBatchKMeans", peer[key], f"at least {goal}")
    yield Row("KDD99 window changes, recall", found["recall"], "", goal="at least 0.95")
    yield Row("KDD99 window changes, precision", found["precision"], "", goal="at least 0.75")
    yield Row(
        "KDD99 root escalations in the top 1,700 outliers",
        found["root_escalations"],
        "of 52",
        goal="at least 35",
    )
    others = [quality(values, names, seed=seed, subspaces=False) for seed in range(1, 9)]
    for case, key in (
        ("purity", "purity"),
        ("group ARI", "group_ari"),
        ("root escalations", "root_escalations"),
    ):
        yield Row(f"KDD99 {case}, worst of 8 other seeds", min(other[key] for other in others), "")


def rows():
    values, names = kdd99()
    prepared, random = normalised(np.log1p(values)), np.random.default_rng(0)
    with one_core():
        yield from quality_rows(values, names, prepared)
        yield from speed_rows("KDD99", values, prepared)
        for name, made in (("40 variables in blocks", blocks), ("40 variables in blobs", blobs)):
            values = made(random, 300_000, 40)
            yield from speed_rows(name, values, normalised(values))
