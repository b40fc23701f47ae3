"""Summaries of runs of groups, from which rivers and traces are drawn, and how they roll up with age."""

from collections.abc import Sequence

import msgspec
import numpy as np
from numpy.typing import NDArray

from anabranch.stream.results import FULL_SPACE, GroupResult, ProfileRow
from anabranch_connectors.store.storage import Writes

FACTOR = 4
"""Each tier's points cover this many of the tier below. Single groups are in the segment files."""
MAX_BANDS = 32
MAX_SPACES = 64
"""In a point, or four times as many as exist at once, if that is more. Those that lasted longest stay."""
_TIER_POINTS = 512
_TIER_BYTES = 4 * 2**20

ID, SIZE, FIRST, LAST, BEST_GROUP, BEST_SIZE = range(6)
"""The entries of a band: a cluster, its records, the groups that it spans, and where it was largest."""
LOW, MEDIAN, HIGH, USUAL_LOW, USUAL_HIGH = range(5)


class SpacePoint(msgspec.Struct, array_like=True, gc=False):
    """`clusters` is summed over the groups, and `top` is the highest outlier score."""

    groups: int
    records: int
    clusters: int
    outliers: int
    top: float
    bands: list[list[int]]


class Point(msgspec.Struct, array_like=True, gc=False):
    """`variables` is a packed list of names, and `profile` five rows of float64 with a column for each.

    `surprise` is the highest of any record.
    """

    first: int
    last: int
    start: float | None
    end: float | None
    window: int
    spaces: dict[int, SpacePoint]
    variables: bytes
    profile: bytes
    surprise: float | None = None

    def quantiles(self) -> NDArray[np.float64]:
        return np.frombuffer(self.profile).reshape(5, -1)


encode_point = msgspec.msgpack.Encoder().encode
decode_point = msgspec.msgpack.Decoder(Point).decode


def point_of(result: GroupResult, span: tuple[float, float] | None, surprise: float | None = None) -> Point:
    group, records = result.group, len(result.labels)
    spaces = {
        space.id: SpacePoint(
            1,
            records,
            len(space.clusters),
            int(space.outliers),
            float(space.scores.max()) if space.outliers else 0.0,
            [[cluster, size, group, group, group, size] for cluster, size, _ in space.clusters.tolist()],
        )
        for space in (result.full, *result.subspaces)
    }
    start, end = span or (None, None)
    profile = result.profile[ProfileRow.LOW : ProfileRow.USUAL_HIGH + 1].tobytes()
    return Point(
        group, group, start, end, result.window, spaces, encode_point(result.variables), profile, surprise
    )


def merge_spaces(points: Sequence[SpacePoint], most: int = MAX_BANDS) -> SpacePoint:
    groups = records = clusters = outliers = 0
    top = 0.0
    bands: dict[int, list[int]] = {}
    for point in points:
        groups += point.groups
        records += point.records
        clusters += point.clusters
        outliers += point.outliers
        top = max(top, point.top)
        for band in point.bands:
            merged = bands.get(band[ID])
            if merged is None:
                bands[band[ID]] = band.copy()
                continue
            merged[SIZE] += band[SIZE]
            merged[LAST] = band[LAST]
            # Among equals the newest, whose records are the likeliest to be on disk still.
            if band[BEST_SIZE] >= merged[BEST_SIZE]:
                merged[BEST_GROUP:] = band[BEST_GROUP:]
    kept = list(bands.values())
    if len(kept) > most:
        kept = sorted(kept, key=lambda band: -band[SIZE])[:most]
    return SpacePoint(groups, records, clusters, outliers, top, kept)


def merge(points: Sequence[Point]) -> Point:
    """One point for consecutive ones. Its profile is of the variables that the last one had."""
    last = points[-1]
    if len(points) == 1:
        return last
    spaces: dict[int, list[SpacePoint]] = {}
    for point in points:
        for space, part in point.spaces.items():
            spaces.setdefault(space, []).append(part)
    lives = {space: sum(part.groups for part in parts) for space, parts in spaces.items()}
    most = max(MAX_SPACES, FACTOR * sum(lives.values()) // lives[FULL_SPACE])
    for space in sorted(lives, key=lambda space: (lives[space], space == FULL_SPACE, space))[:-most]:
        del spaces[space]
    alike = [point.profile for point in points if point.variables == last.variables]
    stacked = np.frombuffer(b"".join(alike)).reshape(len(alike), 5, -1)
    with np.errstate(invalid="ignore", over="ignore"):
        profile = np.add.reduce(stacked / len(alike))
    profile[LOW], profile[HIGH] = np.fmin.reduce(stacked[:, LOW]), np.fmax.reduce(stacked[:, HIGH])
    return Point(
        points[0].first,
        last.last,
        min((point.start for point in points if point.start is not None), default=None),
        max((point.end for point in points if point.end is not None), default=None),
        last.window,
        {space: merge_spaces(parts) for space, parts in spaces.items()},
        last.variables,
        profile.tobytes(),
        max((point.surprise for point in points if point.surprise is not None), default=None),
    )


def tier_table(step: int) -> str:
    return f"river:{step}"


def roll_up(unfinished: list[list[Point]], point: Point, writes: Writes) -> None:
    """Adds a group's point to the tiers. `unfinished` holds, for each tier, the parts of its next point."""
    step = 1
    for tier in range(len(unfinished) + 1):
        if tier == len(unfinished):
            unfinished.append([])
        unfinished[tier].append(point)
        if len(unfinished[tier]) < FACTOR:
            return
        point, unfinished[tier], step = merge(unfinished[tier]), [], step * FACTOR
        packed = encode_point(point)
        kept = max(64, min(_TIER_POINTS, _TIER_BYTES // len(packed)))
        writes.append(tier_table(step), point.first, packed, kept)
