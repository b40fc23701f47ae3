"""The incident detector beside its peers.

Quality is measured on 62 labelled streams in five families, as docs/incidents.md defines it, with no
setting. PCA (T2 and Q, 95% of the variance) is fitted on each stream's normal start. River's HalfSpaceTrees
(10 trees) learns as it goes, on values scaled by that start. Both alert above that start's 99.9% quantile,
after 20 records below it. Speed is on one core, in groups of 1,000, best of three passes. MiniBatchKMeans
has k = 10 and gets float32 (`partial_fit` and `labels_`). The detector gets float64 and times.
"""

import numpy as np
from river.anomaly import HalfSpaceTrees
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA

from anabranch import IncidentDetector
from anabranch.incidents.inputs import KeyCodes
from benchmarks.harness import Row, best_seconds, one_core
from testbed.data import blocks
from testbed.incident_scores import anabranch, headline, labelled_streams, tallies
from testbed.incident_streams import MIDNIGHT, QUIET, minutes, quiet_stream

GROUP = 1_000


def alerts_above_normal(scores, start):
    above = np.flatnonzero(scores > np.quantile(scores[:start], 0.999))
    return [(row, []) for row in above[np.diff(above, prepend=-99) > 20]], scores


def pca(stream):
    values, start = stream.records.ffill().fillna(0).to_numpy(float), stream.start
    values = (values - values[:start].mean(axis=0)) / np.maximum(values[:start].std(axis=0), 1e-6)
    model = PCA(0.95, svd_solver="full").fit(values[:start])
    parts = model.transform(values)
    t2 = (parts**2 / model.explained_variance_).sum(axis=1)
    q = ((values - model.inverse_transform(parts)) ** 2).sum(axis=1)
    return alerts_above_normal(
        sum(one / max(np.quantile(one[:start], 0.999), 1e-6) for one in (t2, q)), start
    )


def half_space_trees(stream):
    values, start = stream.records.ffill().fillna(0).to_numpy(float), stream.start
    values = (values - values[:start].min(axis=0)) / np.maximum(np.ptp(values[:start], axis=0), 1e-6)
    model, scores = HalfSpaceTrees(window_size=min(250, start // 2), seed=0), []
    for record in map(dict, map(enumerate, values.tolist())):
        scores.append(model.score_one(record))
        model.learn_one(record)
    return alerts_above_normal(np.array(scores), start)


def quality_rows():
    streams = list(labelled_streams())
    ours = tallies(anabranch, streams)
    f1, precision = headline(ours)
    for name, peer in (("PCA", pca), ("HalfSpaceTrees", half_space_trees)):
        their_f1, their_precision = headline(tallies(peer, streams))
        yield Row("F1, mean of the families", f1, "", name, their_f1, "0.68, toward 0.75")
        yield Row("Average precision, likewise", precision, "", name, their_precision, "0.62, toward 0.70")
    for family, tally in sorted(ours.items()):
        yield Row(f"F1 on {family}", tally.f1, "", goal="0.42")
        if tally.blames:
            yield Row(f"Median delay on {family}", np.median(tally.delays), "records", goal="at most 5")
            yield Row(f"Blame on {family}", np.mean(tally.blames), "", goal="0.85")
    yield Row("Repeated alerts, in all", sum(tally.repeats for tally in ours.values()), "")
    late = 0
    for name in QUIET:
        found = IncidentDetector().update(quiet_stream(name, 110_000), minutes(110_000))
        late = max(late, sum(one.alert and one.raised_row >= 10_000 for one in found.incidents))
    yield Row("Worst of nine quiet streams, once learnt", late / 2, "alerts in 50,000", goal="at most 1")


def detect(groups, keys=None):
    detector = IncidentDetector()
    for number, group in enumerate(groups):
        rows = number * GROUP + np.arange(len(group))
        codes = keys and KeyCodes(rows % len(keys), keys)
        detector.update(group, MIDNIGHT + rows // len(keys or [None]), keys=codes)
    return detector


def k_means(groups):
    model = MiniBatchKMeans(10, n_init=1, random_state=0)
    return [model.partial_fit(group).labels_ for group in groups]


def speed_rows():
    random = np.random.default_rng(0)
    groups = np.split(np.ascontiguousarray(blocks(random, 300_000, 40)), 300)
    singles = [group.astype(np.float32) for group in groups]
    detect(groups[:1])
    ours, theirs = best_seconds(lambda: detect(groups)), best_seconds(lambda: k_means(singles))
    yield Row("40 variables", 300_000 / ours, "records/s", "MiniBatchKMeans", 300_000 / theirs, "0.5 times")
    for variables in (64, 256, 1024):
        wide = np.split(random.normal(size=(10_000, variables)), 10) * 5
        cost = best_seconds(lambda wide=wide: detect(wide), 2) / 50_000 / variables
        yield Row(f"Cost of a value, {variables:,} variables", cost * 1e9, "ns", goal="flat")
    sizes = [len(detect(part).to_bytes()) / 1e3 for part in (groups, groups[:30])]
    yield Row(
        "State after 300,000 records of 40 variables", sizes[0], "kB", "30,000 records", sizes[1], "flat"
    )
    keys, narrow = [f"pump {number}" for number in range(1_000)], [group[:, :10] for group in groups]
    yield Row(
        "1,000 keys of 10 variables", 300_000 / best_seconds(lambda: detect(narrow, keys), 1), "records/s"
    )


def rows():
    with one_core():
        yield from speed_rows()
        yield from quality_rows()
