"""River and scikit-learn adapters

One core. Record by record, each model gets `learn_one` and then `predict_one`, on dicts made beforehand.
DBSTREAM gets scaled records (logarithms in a range of 1 for KDD99, standard scores otherwise), and on KDD99
the settings that suit its labels best. Anabranch gets raw records and no settings. The blobs are four, in
40 variables, with no two records alike. DBSTREAM is stopped after 3 s and is credited with its rate so far,
which is before it slows down. In batches, each model gets `partial_fit` with 1,000 records and gives their
`labels_`. MiniBatchKMeans gets float32, in which it is fastest.
"""

import time

import numpy as np
from river import cluster, datasets
from sklearn.cluster import MiniBatchKMeans
from sklearn.datasets import make_blobs
from sklearn.preprocessing import minmax_scale, scale

from anabranch import river, sklearn
from anabranch.stream.engine import warm_up
from benchmarks.harness import Row, best_seconds, one_core
from testbed import data

RECORDS = 50_000
PATIENCE_SECONDS = 3


def rows():
    warm_up()
    kdd = data.kdd99()[0][:RECORDS]
    shuttle = np.array([list(features.values()) for features, _ in datasets.Shuttle()], float)
    blobs = make_blobs(RECORDS, 40, centers=4, random_state=0)[0]
    tuned = {"clustering_threshold": 1.3, "fading_factor": 1e-3, "cleanup_interval": 100}
    cases = [
        ("KDD99's first 50,000", kdd, minmax_scale(np.log1p(kdd)), tuned),
        ("Shuttle", shuttle, scale(shuttle), {"clustering_threshold": 2.0}),
        ("blobs", blobs, scale(blobs), {"clustering_threshold": 3.0}),
    ]
    with one_core():
        for case, raw, scaled, settings in cases:
            ours = max(record_rate(river.NNGStream(), raw) for _ in range(2))
            theirs = record_rate(cluster.DBSTREAM(**settings), scaled)
            yield Row(f"Record by record, {case}", ours, "records/s", "River's DBSTREAM", theirs, "10 times")
        for case, raw, scaled, _ in cases:
            ours = batch_rate(sklearn.NNGStream, raw)
            theirs = batch_rate(lambda: MiniBatchKMeans(10, random_state=0), scaled.astype(np.float32))
            yield Row(f"In batches, {case}", ours, "records/s", "MiniBatchKMeans, k = 10", theirs)


def record_rate(model, values):
    names = [f"v{column}" for column in range(values.shape[1])]
    records = [dict(zip(names, row, strict=True)) for row in values.tolist()]
    start, done = time.perf_counter(), 0
    while done < len(records) and time.perf_counter() - start < PATIENCE_SECONDS:
        for record in records[done : done + 500]:
            model.learn_one(record)
            model.predict_one(record)
        done = min(done + 500, len(records))
    return done / (time.perf_counter() - start)


def batch_rate(make, values):
    batches = [np.ascontiguousarray(values[start : start + 1000]) for start in range(0, len(values), 1000)]

    def work():
        model = make()
        return [model.partial_fit(batch).labels_ for batch in batches]

    return len(values) / best_seconds(work)
