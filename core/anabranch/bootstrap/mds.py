"""Multidimensional scaling: a plane in which distances are as near as can be to those between the fields."""

import numpy as np
from numba import njit
from threadpoolctl import ThreadpoolController

from anabranch.compiling import CAN_CACHE

_POOLS = ThreadpoolController()  # Finding them takes longer than placing a hundred fields.


@njit(cache=CAN_CACHE, nogil=True, fastmath=True, error_model="numpy")
def _relaxed(wanted: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The points (2, n) after 100 of Guttman's transforms towards the distances (n, n). All are float32."""
    moved = np.empty((2, len(x)), np.float32)
    for _ in range(100):
        for i in range(len(x)):
            along = up = np.float32(0)
            for j in range(len(x)):
                dx, dy = x[i] - x[j], y[i] - y[j]
                pull = wanted[i, j] / np.sqrt(dx * dx + dy * dy + np.float32(1e-12))
                along += pull * dx
                up += pull * dy
            moved[0, i], moved[1, i] = along / len(x), up / len(x)
        for i in range(len(x)):
            x[i], y[i] = moved[0, i], moved[1, i]
    return moved


def place(deviations: np.ndarray) -> np.ndarray:
    """A point for each row, with the field itself (a row of zeros) at the origin.

    Classical scaling starts it, and Guttman's transform (SMACOF) lowers Kruskal's stress from there.
    scikit-learn does the same, but takes longer to import than a small analysis takes to run.
    """
    # Sums in a threaded BLAS depend on the number of threads.
    with _POOLS.limit(limits=1, user_api="blas"):
        gram = np.pad((deviations @ deviations.T).astype(np.float64), (1, 0))
        norms = np.diag(gram)
        wanted = np.sqrt(np.maximum(norms[:, None] + norms - 2 * gram, 0))
        if not (unit := wanted.max()):
            return np.zeros((len(deviations), 2))
        values, vectors = np.linalg.eigh(gram - gram.mean(axis=0) - gram.mean(axis=1)[:, None] + gram.mean())
        vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(gram))])
        points = (vectors[:, :-3:-1] * np.sqrt(values[:-3:-1].clip(0)) / unit).astype(np.float32)
        wanted = (wanted / unit).astype(np.float32)
        points = _relaxed(wanted, *points.T.copy()).T
    return (points[1:] - points[0]) * unit


def surrounded(points: np.ndarray, by: np.ndarray) -> np.ndarray:
    """Whether each point lies inside the convex hull of `by`: no half-plane through it is free of them."""
    offsets = by[None] - points[:, None]
    angles = np.sort(np.arctan2(offsets[..., 1], offsets[..., 0]))
    return np.diff(angles, append=angles[:, :1] + 2 * np.pi).max(axis=1) < np.pi
