"""Reads the history of a stream at a chosen resolution, at a cost that does not grow with its length."""

from collections import Counter
from functools import lru_cache
from itertools import groupby
from typing import Any

import msgspec
import numpy as np

from anabranch_connectors.queries.answers import River, Trace
from anabranch_connectors.store import points as rollup
from anabranch_connectors.store.points import FACTOR, ID, SIZE, Point, SpacePoint
from anabranch_connectors.store.segments import read_points
from anabranch_connectors.store.storage import StreamStorage

MAX_POINTS = 2_000
_MAX_FRAMES = 2_048
_MAX_RIVER_BANDS = 64
_ABSENT = SpacePoint(0, 0, 0, 0, 0.0, [])


def history(storage: StreamStorage, first: int, last: int, most: int, groups: int) -> tuple[int, list[Point]]:
    """The finest step at which the range is still held and takes at most `most` points, and those points."""
    if first > last:
        return 1, []
    step = 1
    while last // step - first // step >= min(most, MAX_POINTS):
        step *= FACTOR
    while True:
        start, stop = first // step * step, min(groups, (last // step + 1) * step)
        found = _points(storage, step, start, stop)
        if _covered(found) < stop - start <= _MAX_FRAMES and step > 1:
            found = max(found, _from_frames(storage, step, start, stop), key=_covered)
        # Only the last few groups may be lacking: they are in no tier yet, and their file may be gone.
        if _covered(found) > stop - start - (FACTOR if step > 1 else 1) or step >= groups:
            return step, found
        step *= FACTOR


def _covered(points: list[Point]) -> int:
    return sum(point.last - point.first + 1 for point in points)


def _from_frames(storage: StreamStorage, step: int, start: int, stop: int) -> list[Point]:
    runs = groupby(_points(storage, 1, start, stop), lambda point: point.first // step)
    return [rollup.merge(list(run)) for _, run in runs]


def _points(storage: StreamStorage, step: int, start: int, stop: int) -> list[Point]:
    if start >= stop:
        return []
    if step == 1:
        return [point for _, point in read_points(storage, start, stop - 1)]
    whole = stop // step * step
    found = [rollup.decode_point(row) for row in storage.rows(rollup.tier_table(step), start, whole - 1)]
    if tail := _points(storage, step // FACTOR, whole, stop):
        found.append(rollup.merge(tail))
    return found


def _axis(points: list[Point]) -> dict[str, Any]:
    return {
        "first_group": np.array([point.first for point in points], np.int64),
        "last_group": np.array([point.last for point in points], np.int64),
        "start_time": np.array([point.start for point in points], np.float64),
        "end_time": np.array([point.end for point in points], np.float64),
    }


def river_of(space: int, step: int, points: list[Point]) -> River:
    parts = [point.spaces.get(space, _ABSENT) for point in points]
    totals: Counter[int] = Counter()
    for part in parts:
        for band in part.bands:
            totals[band[ID]] += band[SIZE]
    ids = sorted(cluster for cluster, _ in totals.most_common(_MAX_RIVER_BANDS))
    row_of = {cluster: row for row, cluster in enumerate(ids)}
    sizes = np.zeros((len(ids), len(points)), np.int64)
    for column, part in enumerate(parts):
        for band in part.bands:
            if band[ID] in row_of:
                sizes[row_of[band[ID]], column] = band[SIZE]
    counts = [(part.groups, part.records, part.clusters, part.outliers) for part in parts]
    groups, records, clusters, outliers = np.array(counts, np.int64).reshape(-1, 4).T.copy()
    return River(
        space=space,
        step=step,
        **_axis(points),
        window=np.array([point.window for point in points], np.int64),
        groups=groups,
        records=records,
        clusters=clusters / np.maximum(groups, 1),
        outliers=outliers,
        surprise=np.array([point.surprise for point in points], np.float64),
        cluster_ids=ids,
        sizes=sizes,
        other=records - outliers - sizes.sum(axis=0),
    )


def trace_of(variable: str, step: int, points: list[Point]) -> Trace | None:
    """None if none of the points has that variable."""
    columns = {}
    for packed in {point.variables for point in points}:
        if (column := _columns(packed).get(variable)) is not None:
            columns[packed] = column
    if not columns:
        return None
    rows = np.full((5, len(points)), np.nan)
    for index, point in enumerate(points):
        if point.variables in columns:
            rows[:, index] = point.quantiles()[:, columns[point.variables]]
    return _trace(variable, step, points, rows)


@lru_cache(maxsize=16)
def _columns(variables: bytes) -> dict[str, int]:
    return {name: column for column, name in enumerate(msgspec.msgpack.decode(variables))}


def empty_trace(variable: str, step: int, points: list[Point]) -> Trace:
    return _trace(variable, step, points, np.full((5, len(points)), np.nan))


def _trace(variable: str, step: int, points: list[Point], rows: np.ndarray) -> Trace:
    names = ("low", "median", "high", "usual_low", "usual_high")
    return Trace(variable=variable, step=step, **_axis(points), **dict(zip(names, rows, strict=True)))
