"""Answers that are worked out from stored groups when someone asks, so that the processor never pays."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import count

import numpy as np
import pyarrow as pa

from anabranch.stream.explain import blame
from anabranch.stream.results import FULL_SPACE, OUTLIER, ProfileRow
from anabranch.stream.scores import agreement
from anabranch_connectors.queries.answers import Agreement, ClusterProfile, Distinction, Outlier
from anabranch_connectors.queries.matching import GroupRun, RecordQuery, stored_runs
from anabranch_connectors.records.numbers import TEXT
from anabranch_connectors.store import segments
from anabranch_connectors.store.model import Expired, GroupDetail
from anabranch_connectors.store.points import BEST_GROUP, FIRST, ID, LAST, SIZE, SpacePoint
from anabranch_connectors.store.segments import Segment, StoredGroup
from anabranch_connectors.store.storage import StreamStorage

SUBSPACE_GROUPS = 4_096
"""A subspace's outliers are ranked over at most this many groups, the newest of the range."""
COMPARED_CLUSTERS = 30
"""A cluster is set against this many, the largest, however many are asked for."""
_COUNTED_RECORDS, _COUNTED_GROUPS, _SAMPLED_GROUPS = 600_000, 1_000, 64
"""Text is counted in full up to the first two. Beyond, in at most so many groups for each cluster."""
_DISTINCT = 0.1  # in usual ranges


def ranked_outliers(
    storage: StreamStorage, first: int, last: int, space: int, limit: int, skip: int
) -> list[Outlier]:
    """Opens segments and groups in order of their top scores, until none can beat what has been found."""
    order = count()
    places: Iterable[tuple[float, Segment | StoredGroup]]
    if space == FULL_SPACE:
        places = ((segment.top, segment) for segment in segments.segments(storage, first, last))
    else:
        stored = segments.read_points(storage, max(first, last - SUBSPACE_GROUPS + 1), last)
        places = ((point.spaces[space].top, frame) for frame, point in stored if space in point.spaces)
    unopened = [(-top, next(order), place) for top, place in places if top > 0]
    heapq.heapify(unopened)
    best: list[tuple[float, int, int, StoredGroup]] = []
    while unopened and (len(best) < limit or -unopened[0][0] >= best[0][0]):
        place = heapq.heappop(unopened)[2]
        if isinstance(place, Segment):
            for frame in segments.frames_of(storage, place, first, last):
                if frame.top > 0:
                    heapq.heappush(unopened, (-frame.top, next(order), frame))
            continue
        with suppress(Expired):
            (result,) = (result for result in segments.read_spaces(place) if result.id == space)
            outlying = np.flatnonzero(result.labels == OUTLIER)
            for index, score in zip(outlying.tolist(), result.scores[outlying].tolist(), strict=True):
                entry = (score, -place.group, -index, place)
                (heapq.heappush if len(best) < limit else heapq.heappushpop)(best, entry)
    chosen: dict[StoredGroup, list[int]] = defaultdict(list)
    for _, _, index, frame in sorted(best, reverse=True)[skip:]:
        chosen[frame].append(-index)
    found: list[Outlier] = []
    for frame, indices in chosen.items():
        with suppress(Expired):
            found += _explained(segments.read_frame(frame), space, indices)
    return sorted(found, key=lambda outlier: (-outlier.score, outlier.row))


def _explained(group: GroupDetail, space: int, indices: list[int]) -> Iterator[Outlier]:
    result = group.space(space)
    points = group.points(result)
    for index, reasons in zip(indices, blame(points, result.labels, np.array(indices)), strict=True):
        yield Outlier(
            **vars(group.record(index)),
            score=float(result.scores[index]),
            window=group.window,
            spaces=[other.id for other in group.spaces if other.labels[index] == OUTLIER],
            blame={str(result.variables[column]): float(share) for column, share in reasons},
        )


def cluster_profiles(storage: StreamStorage, space: int, total: SpacePoint) -> list[ClusterProfile]:
    """Each is described from the group where it was largest, or else from its last. A group is read once."""
    profiles = [
        ClusterProfile(b[ID], space, b[SIZE], b[SIZE] / total.records, b[FIRST], b[LAST], b[BEST_GROUP])
        for b in sorted(total.bands, key=lambda band: (-band[SIZE], band[ID]))
    ]
    ranges: dict[str, float] = {}
    for sample in ("sample_group", "last_group"):
        by_group = defaultdict(list)
        for profile in profiles:
            if profile.medoid is None:
                by_group[getattr(profile, sample)].append(profile)
        for index, sampled in by_group.items():
            with suppress(Expired):
                group = segments.read_frame(segments.frame_of(storage, index))
                for profile in sampled:
                    _describe(profile, group)
                widths = group.profile[ProfileRow.SCALE_HIGH] - group.profile[ProfileRow.SCALE_LOW]
                for column in group.columns(group.space(space)):
                    ranges.setdefault(group.variables[column], float(widths[column]))
    _set_apart(profiles, ranges)
    return profiles


def _describe(profile: ClusterProfile, group: GroupDetail) -> None:
    """Takes the cluster's medoid from this group."""
    result = group.space(profile.space)
    profile.sample_group = group.index
    profile.medoid = group.record(int(result.clusters[result.clusters[:, 0] == profile.id, 2][0]))


def count_text(storage: StreamStorage, space: int, profiles: list[ClusterProfile], total: SpacePoint) -> None:
    """Fills in `commonest`. A cluster's records vary from group to group, so no one group stands for it."""
    everything = total.records <= _COUNTED_RECORDS and total.groups <= _COUNTED_GROUPS
    wanted: dict[int, list[int]] = defaultdict(list)
    for profile in profiles:
        life = profile.last_group - profile.first_group + 1
        # Powers of two, so that clusters share the groups that are read.
        step = 1 if everything else 1 << (life // _SAMPLED_GROUPS).bit_length()
        spaced = range(-(-profile.first_group // step) * step, profile.last_group + 1, step)
        for index in {*spaced, profile.sample_group}:
            wanted[index].append(profile.id)
    if not wanted:
        return
    labels: list[np.ndarray] = []
    texts: dict[str, dict[int, pa.Array]] = defaultdict(dict)
    for run in stored_runs(storage, RecordQuery(first=min(wanted), last=max(wanted), space=space), wanted):
        for name in run.text_columns:
            texts[name][len(labels)] = run.text(name)
        labels.append(run.labels() if everything else _only_wanted(run, space, wanted))
    if not texts:
        return
    clusters = np.concatenate(labels)
    members = [np.flatnonzero(clusters == profile.id) for profile in profiles]
    for name, parts in texts.items():
        cells = [parts.get(at, pa.nulls(len(own), TEXT)) for at, own in enumerate(labels)]
        encoded = pa.chunked_array(cells).dictionary_encode("encode").chunks
        codes, values = (
            np.concatenate([np.from_dlpack(part.indices) for part in encoded]),
            encoded[-1].dictionary,
        )
        for profile, own in zip(profiles, members, strict=True):
            found, counts = np.unique(codes[own], return_counts=True)
            top = [
                (values[int(found[at])].as_py(), int(counts[at]))
                for at in np.argsort(-counts, kind="stable")[:4]
            ]
            profile.counted = len(own)
            profile.commonest[name] = [
                (value, count / len(own)) for value, count in top if value is not None
            ][:3]


def _only_wanted(run: GroupRun, space: int, wanted: dict[int, list[int]]) -> np.ndarray:
    parts = [(group.labels(space), wanted[group.frame.group]) for group in run.groups]
    return np.concatenate([np.where(np.isin(labels, ids), labels, OUTLIER) for labels, ids in parts])


def _set_apart(profiles: list[ClusterProfile], ranges: dict[str, float]) -> None:
    """Compares each cluster's medoid with the median of the other clusters' medoids, weighted by size.

    Not with the rest of its own group: where regimes follow one another, a cluster has that to itself.
    """
    variables = list(ranges)
    known = [(profile, profile.medoid.values) for profile in profiles if profile.medoid]
    if len(known) < 2:
        return
    medoids = np.array([[values.get(name) for name in variables] for _, values in known], np.float64)
    largest, columns = medoids[:COMPARED_CLUSTERS], np.arange(len(variables))
    sizes, order = np.array([profile.records for profile, _ in known]), np.argsort(largest, axis=0)
    widths = np.fmax([ranges[name] for name in variables], np.fmax.reduce(largest) - np.fmin.reduce(largest))
    for index, (profile, _) in enumerate(known):
        if index <= COMPARED_CLUSTERS:  # the smaller ones all have the same others
            weights = np.where(order == index, 0, sizes[order]).cumsum(axis=0)
            others = largest[order[(weights >= weights[-1] / 2).argmax(axis=0), columns], columns]
        with np.errstate(invalid="ignore", divide="ignore"):
            distances = np.nan_to_num((medoids[index] - others) / widths)
        profile.apart = [
            Distinction(
                variables[column],
                float(medoids[index, column]),
                float(others[column]),
                float(distances[column]),
            )
            for column in np.argsort(-np.abs(distances), kind="stable")[:3]
            if abs(distances[column]) >= _DISTINCT
        ]


def agreements(storage: StreamStorage, groups: Iterable[int]) -> list[Agreement]:
    """Over the groups' records together. A mean of the groups' own figures would count empty ones alike."""
    labels = defaultdict(list)
    for frame, point in (each for index in groups for each in segments.read_points(storage, index, index)):
        if len(point.spaces) > 1:
            with suppress(Expired):
                full, *subspaces = segments.read_spaces(frame)
                for subspace in subspaces:
                    labels[subspace.id].append((full.labels, subspace.labels))
    found = []
    for space, pairs in sorted(labels.items()):
        both = np.hstack(pairs)
        clusters, outliers = agreement(*both)
        found.append(Agreement(space, len(pairs), clusters, outliers if (both == OUTLIER).any() else None))
    return found
