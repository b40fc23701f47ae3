"""Clusters on labelled tables, and on single clouds

Each Parquet table with a `label` column in the test data's `clusters` folder, in its own order, in the groups
that `run` picks and with no setting. Group ARI is a mean over the groups with several labels, and outliers
count as one cluster. The peers get standardised values: MiniBatchKMeans is told the number of labels, and
HDBSCAN, with its defaults, clusters each group alone. The rules were tuned on those tables and on KDD99, and
not on scikit-learn's digits. A cloud counts as whole when 12 groups of 1,000 get one id in all.
"""

import itertools

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN, MiniBatchKMeans
from sklearn.datasets import load_digits
from sklearn.preprocessing import scale

from anabranch import SubspaceStream
from anabranch.stream.scores import LabelScores
from anabranch.stream.settings import group_size_for
from benchmarks.harness import Row, one_core
from testbed.clouds import CLOUDS
from testbed.data import data_folder, kdd99
from testbed.kdd99_quality import groups_of, quality


def anabranch(groups):
    stream = SubspaceStream(subspaces=False)
    return [stream.update(group).labels for group in groups]


def table_scores(values, truth):
    """Each method's group ARI and stream ARI."""
    size, model = group_size_for(len(values)), MiniBatchKMeans(truth.max() + 1, n_init=3, random_state=0)
    standard = groups_of(scale(values), size)
    found = {
        "Anabranch": anabranch(groups_of(values, size)),
        "MiniBatchKMeans": [model.partial_fit(group).labels_ for group in standard],
        "HDBSCAN": [HDBSCAN(min(5, len(group)), copy=True).fit_predict(group) for group in standard],
    }
    summaries = {}
    for method, labels in found.items():
        scores = LabelScores()
        for known, own in zip(groups_of(truth, size), labels, strict=True):
            scores.add(known, own)
        summaries[method] = scores.summary()
    return pd.DataFrame(summaries).astype(float)


def score_rows(case, scores):
    for key, name, peer in (
        ("group_ari", "group ARI", "HDBSCAN"),
        ("stream_ari", "stream ARI", "MiniBatchKMeans"),
    ):
        yield Row(f"{case}, {name}", scores["Anabranch"][key], "", peer, scores[peer][key])


def whole_share(make):
    whole = []
    for seed, variables, rounded in itertools.product(range(10), (1, 2, 3, 10, 40), (False, True)):
        values = make(np.random.default_rng([seed, variables, rounded]), 12_000, variables)
        whole.append(np.max(anabranch(groups_of(np.round(4 * values) if rounded else values))) == 0)
    return float(np.mean(whole))


def rows():
    with one_core():
        tables = [pd.read_parquet(path) for path in sorted((data_folder() / "clusters").glob("*.parquet"))]
        scores = [
            table_scores(table.drop(columns="label").to_numpy(float), pd.factorize(table.label)[0])
            for table in tables
        ]
        yield from score_rows(f"Mean of {len(tables)} tables", sum(scores) / len(scores))
        yield from score_rows("Digits", table_scores(*load_digits(return_X_y=True)))
        values, names = kdd99()
        offsets = [quality(values[start:], names[start:], subspaces=False) for start in range(0, 1_000, 200)]
        yield Row(
            "KDD99 group ARI, mean of five starting offsets",
            np.mean([one["group_ari"] for one in offsets]),
            "",
        )
        for name, make in CLOUDS.items():
            yield Row(f"Share of 100 {name} clouds that stay whole", whole_share(make), "", goal="0.99")
