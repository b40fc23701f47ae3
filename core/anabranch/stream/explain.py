"""What is worked out only when someone looks: a stored group's neighbourhood graph, and whom to blame."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.stream.results import OUTLIER, ProfileRow
from anabranch.stream.scaling import HUGE, fill_gaps, scale_functions

CACHED_DISTANCES = 16_000
NEIGHBOURS = 3
"""Edges drawn from each record. All its links would be a solid blot."""
_TRIED_AXES = 48


def _asinh(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """In place. Most values lie within their range, and so are 0 here."""
    return np.arcsinh(values, out=values, where=values != 0)


_stretch, _bend = scale_functions(np.where, np.abs, np.clip, np.asarray, _asinh)


class Graph(NamedTuple):
    """`rows` index the group. `edges` index `rows`, and each joins two records within the threshold."""

    rows: NDArray[np.intp]
    xy: NDArray[np.float32]
    edges: NDArray[np.intp]
    thinned: bool


def scaled(values: NDArray[np.float64], profile: NDArray[np.float64]) -> NDArray[np.float32]:
    """Raw values of shape (records, variables), on the engine's scale, with gaps at the median."""
    low, width = profile[ProfileRow.SCALE_LOW], profile[ProfileRow.SCALE_HIGH] - profile[ProfileRow.SCALE_LOW]
    gain = np.divide(1, width, out=np.zeros(len(width)), where=width > 0)
    with np.errstate(over="ignore"):
        linear = _stretch(values, np.nan_to_num(low), gain, np.nan_to_num(profile[ProfileRow.MEDIAN]))
    return _bend(linear).astype(np.float32)


def space_points(values: NDArray[np.float64], profile: NDArray[np.float64]) -> NDArray[np.float32]:
    """One space's columns as the engine clustered them."""
    points, used = scaled(values, profile), profile[ProfileRow.SCALE_HIGH] > profile[ProfileRow.SCALE_LOW]
    fill_gaps(points, ~(np.abs(values) < HUGE) & used)
    return points


def nearest_points(
    queries: NDArray[np.float32], points: NDArray[np.float32], number: int
) -> NDArray[np.intp]:
    """For each query, the indices of its `number` nearest points."""
    targets = points.astype(np.float64)
    halves = (targets**2).sum(axis=1) / 2
    found = np.empty((len(queries), number), np.intp)
    step = max(CACHED_DISTANCES // len(points), 8)
    for start in range(0, len(queries), step):
        order = halves - queries[start : start + step] @ targets.T
        for rank in range(number):
            found[start : start + step, rank] = best = order.argmin(axis=1)
            order[np.arange(len(order)), best] = np.inf
    return found


def neighbourhood_graph(
    points: NDArray[np.float32],
    labels: NDArray[np.int32],
    threshold: float,
    most: int = 1_500,
    keep: NDArray[np.intp] | None = None,
) -> Graph:
    """The group laid out on its two main axes. Beyond `most` records, only its `thinned_rows` are."""
    rows = thinned_rows(labels, most, keep)
    chosen = points[rows]

    number = min(NEIGHBOURS + 1, len(rows))
    sources = np.flatnonzero(labels[rows] != OUTLIER)
    pairs = np.column_stack(
        [np.repeat(sources, number), nearest_points(chosen[sources], chosen, number).ravel()]
    )
    linked = np.linalg.norm(chosen[pairs[:, 0]] - chosen[pairs[:, 1]], axis=1) <= threshold
    linked &= labels[rows[pairs[:, 0]]] == labels[rows[pairs[:, 1]]]
    ends = np.sort(pairs[linked & (pairs[:, 0] != pairs[:, 1])], axis=1)
    edges = np.column_stack(np.divmod(np.unique(ends[:, 0] * len(rows) + ends[:, 1]), len(rows)))
    return Graph(rows, _lay_out(chosen), edges, len(rows) < len(points))


def thinned_rows(labels: NDArray[np.int32], most: int, keep: NDArray[np.intp] | None) -> NDArray[np.intp]:
    """Clusters are thinned evenly. Outliers, the rows in `keep` and a record of each cluster always stay."""
    shown = labels == OUTLIER
    shown[np.unique(labels, return_index=True)[1]] = True
    if keep is not None:
        shown[keep] = True
    rest = np.flatnonzero(~shown)
    room = min(max(most - int(shown.sum()), most // 3), len(rest))
    shown[np.random.default_rng(0).choice(rest, room, replace=False)] = True
    return np.flatnonzero(shown)


def _lay_out(points: NDArray[np.float32]) -> NDArray[np.float32]:
    centred = points - points.mean(axis=0)
    if points.shape[1] == 1:
        return np.column_stack([centred, np.random.default_rng(0).uniform(-0.05, 0.05, len(points))]).astype(
            np.float32
        )
    axes = _main_axes(centred)
    # An axis has no sign of its own. Fixing one keeps the picture from flipping between groups.
    axes *= np.sign(axes[np.abs(axes).argmax(axis=0), [0, 1]])
    return centred @ axes


def _main_axes(centred: NDArray[np.float32]) -> NDArray[np.float32]:
    if centred.shape[1] <= _TRIED_AXES:
        return np.linalg.eigh(centred.T @ centred)[1][:, :-3:-1]
    # Power iteration narrows many variables down to a few directions that hold the main axes.
    basis = np.random.default_rng(0).standard_normal((centred.shape[1], _TRIED_AXES), np.float32)
    for _ in range(3):
        basis = np.linalg.qr(centred.T @ (centred @ basis))[0]
    return basis @ _main_axes(centred @ basis)


def blame(
    points: NDArray[np.float32], labels: NDArray[np.int32], rows: NDArray[np.intp], most: int = 3
) -> list[list[tuple[int, float]]]:
    """For each row, the columns that part it from the nearest clustered record, and their shares."""
    clustered = points[labels != OUTLIER]
    if not len(clustered):
        clustered = np.median(points, axis=0, keepdims=True)
    squares = (points[rows] - clustered[nearest_points(points[rows], clustered, 1)[:, 0]]).astype(
        np.float64
    ) ** 2
    shares = squares / np.maximum(squares.sum(axis=1, keepdims=True), 1e-300)
    order = np.argsort(-shares, axis=1, kind="stable")[:, :most]
    return [
        [
            (column, share)
            for column, share in zip(columns, row[columns].tolist(), strict=True)
            if share >= 0.1 * row.max() > 0
        ]
        for columns, row in zip(order.tolist(), shares, strict=True)
    ]
