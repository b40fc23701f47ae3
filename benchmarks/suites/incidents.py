"""The incident detector beside its peers.

Quality is measured on 62 labelled streams in five families, as docs/incidents.md defines it, with no
setting. PCA (T2 and Q, 95% of the variance) is fitted on each stream's normal start. River's HalfSpaceTrees
(10 trees) learns as it goes, on values scaled by that start. Both alert above that start's 99.9% quantile,
after 20 records below it. Speed is by CPU time on one core, in groups of 1,000, best of three passes.
MiniBatchKMeans has k = 10 and gets float32 (`partial_fit` and `labels_`). The detector gets float64, and
times but for KDD99, which has none. "Everything" is the clustering with subspaces and the detector, joined as
in the pipeline. HalfSpaceTrees scores and learns every hundredth record, given as a ready, scaled dict.
"""

import time

import numpy as np
from river.anomaly import HalfSpaceTrees
from sklearn.cluster import MiniBatchKMeans
from sklearn.decomposition import PCA

from anabranch import IncidentDetector, SubspaceStream
from anabranch.incidents.inputs import KeyCodes
from anabranch_service.processing.kernels import load_kernels
from benchmarks.harness import Row, best_seconds, one_core
from testbed.data import KDD99, blobs, blocks, data_folder, kdd99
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


def detect(groups, keys=None, timed=True):
    detector = IncidentDetector()
    for number, group in enumerate(groups):
        rows = number * GROUP + np.arange(len(group))
        codes = keys and KeyCodes(rows % len(keys), keys)
        detector.update(group, MIDNIGHT + rows // len(keys or [None]) if timed else None, keys=codes)
    return detector


def k_means(groups):
    model = MiniBatchKMeans(10, n_init=1, random_state=0)
    return [model.partial_fit(group).labels_ for group in groups]


def cluster_and_detect(groups, timed):
    """As the pipeline does, which holds each variable's values together."""
    detector, stream = IncidentDetector(), SubspaceStream()
    for number, group in enumerate(groups):
        rows = number * GROUP + np.arange(len(group))
        times = MIDNIGHT + rows if timed else None
        detector.update(group, times, rows=rows)
        detector.note_group(stream.update(group, rows=rows), stream, rows, times)


def score_and_learn(records):
    model = HalfSpaceTrees(seed=0)
    for record in records:
        model.score_one(record)
        model.learn_one(record)


def rates(records, *works):
    """Each one's best of three passes, by CPU time. They take turns, so that all meet the same load."""
    best = np.full(len(works), np.inf)
    for _ in range(3):
        for place, work in enumerate(works):
            start = time.process_time()
            work()
            best[place] = min(best[place], time.process_time() - start)
    return records / best


def rows_beside_peers(name, values, timed=True):
    groups = np.split(np.ascontiguousarray(values), range(GROUP, len(values), GROUP))
    singles, columns = [group.astype(np.float32) for group in groups], list(map(np.asfortranarray, groups))
    scaled = (values[::100] - values.min(axis=0)) / np.maximum(np.ptp(values, axis=0), 1e-9)
    dicts = [dict(enumerate(record)) for record in scaled.tolist()]
    alone, everything, theirs = rates(
        len(values),
        lambda: detect(groups, timed=timed),
        lambda: cluster_and_detect(columns, timed),
        lambda: k_means(singles),
    )
    (trees,) = rates(len(dicts), lambda: score_and_learn(dicts))
    yield Row(f"The detector alone, {name}", alone, "records/s", "MiniBatchKMeans", theirs, "0.5 times")
    case = f"Everything with incidents, {name}"
    yield Row(case, everything, "records/s", "MiniBatchKMeans", theirs, "0.5 times, toward level")
    yield Row(case, everything, "records/s", "HalfSpaceTrees", trees, "100 times")


def speed_rows():
    load_kernels()
    random = np.random.default_rng(0)
    if (data_folder() / KDD99).exists():
        yield from rows_beside_peers("KDD99", kdd99()[0], timed=False)
    yield from rows_beside_peers("40 variables in blobs", blobs(random, 300_000, 40))
    yield from rows_beside_peers("40 variables in blocks", values := blocks(random, 300_000, 40))
    groups = np.split(values, 300)
    for variables in (64, 256, 1024):
        wide = np.split(random.normal(size=(10_000, variables)), 10) * 5
        (rate,) = rates(50_000 * variables, lambda wide=wide: detect(wide))
        yield Row(f"Cost of a value, {variables:,} variables", 1e9 / rate, "ns", goal="flat")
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
