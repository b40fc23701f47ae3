"""The transport patterns at one seed, from the distances between its members' paths."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import squareform
from sklearn.cluster import DBSCAN
from sklearn.manifold import TSNE

from anabranch.errors import InputError

PUSHES = 60


@dataclass(frozen=True)
class Patterns:
    """Each member's pattern, 0 for the largest and -1 for none, and each pattern's central member."""

    labels: np.ndarray
    medoids: list[int]


def patterns(distances: ArrayLike, eps: float, min_points: int = 2) -> Patterns:
    """DBSCAN on a square matrix, or on one seed's row of `pair_distances`.

    `min_points` counts the path itself.

    >>> patterns([0.1, 0.9, 0.8], eps=0.2).labels
    array([ 0,  0, -1])
    """
    if not eps > 0 or min_points < 1:
        raise InputError(f"eps is {eps} and min_points is {min_points}. Both must be above 0.")
    matrix = np.asarray(distances, float)
    matrix = squareform(matrix) if matrix.ndim == 1 else matrix
    if not len(matrix):
        return Patterns(np.zeros(0, int), [])
    # A member with no path is near to none.
    found = DBSCAN(eps, min_samples=min_points, metric="precomputed").fit_predict(
        np.nan_to_num(matrix, nan=2 * eps)
    )
    found[np.isnan(matrix).sum(axis=1) >= max(len(matrix) - 1, 1)] = -1
    clusters = sorted(
        (np.flatnonzero(found == label) for label in np.unique(found[found >= 0])), key=len, reverse=True
    )
    labels = np.full(len(matrix), -1)
    for label, members in enumerate(clusters):
        labels[members] = label
    return Patterns(
        labels, [int(members[matrix[np.ix_(members, members)].sum(axis=1).argmin()]) for members in clusters]
    )


def project(matrix: np.ndarray, apart: float = 0.06) -> np.ndarray:
    """t-SNE of a distance matrix, about 1 wide, with no two points much closer than `apart`."""
    count = len(matrix)
    matrix = np.nan_to_num(matrix, nan=np.fmax.reduce(matrix, axis=None, initial=0))
    points = np.random.default_rng(0).normal(0, 1e-4, (count, 2))
    if count > 2 and matrix.any():
        # The usual learning rate is for thousands of points: it tears a few dozen apart.
        tsne = TSNE(
            perplexity=min(30, max(1.5, count / 4)),
            metric="precomputed",
            method="exact",
            init=points,
            early_exaggeration=4,
            learning_rate=count / 4,
            max_iter=350,
        )
        points = tsne.fit_transform(matrix / matrix.max())
        points = (points - points.mean(axis=0)) / np.ptp(points, axis=0).max()
    return _pushed_apart(points + np.random.default_rng(1).normal(0, 1e-4, points.shape), apart)


def _pushed_apart(points: np.ndarray, apart: float) -> np.ndarray:
    spots = points[:, 0] + 1j * points[:, 1]
    for _ in range(PUSHES):
        offsets = spots[:, None] - spots
        gaps = np.abs(offsets) + apart * np.eye(len(spots))
        overlaps = np.maximum(apart - gaps, 0)
        if overlaps.max(initial=0) < 0.02 * apart:
            break
        spots = spots + 0.5 * (offsets / gaps * overlaps).sum(axis=1)
    return np.column_stack([spots.real, spots.imag])
