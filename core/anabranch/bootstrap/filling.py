"""Fills masked nodes smoothly, so that a gap's rim does not pass for a source or a vortex."""

import numpy as np
from numba import njit

from anabranch.compiling import CAN_CACHE


@njit(cache=CAN_CACHE, nogil=True)
def _relax(values: np.ndarray, rows: np.ndarray, columns: np.ndarray, periodic: bool, sweeps: int) -> None:
    """Over-relaxes Laplace's equation at the listed nodes of `values` (float64, 2D), in place."""
    ny, nx = values.shape
    for _ in range(sweeps):
        for k in range(len(rows)):
            j, i = rows[k], columns[k]
            left = i - 1 if i > 0 else nx - 1 if periodic else i
            right = i + 1 if i < nx - 1 else 0 if periodic else i
            around = (
                values[max(j - 1, 0), i] + values[min(j + 1, ny - 1), i] + values[j, right] + values[j, left]
            )
            values[j, i] += 1.85 * (0.25 * around - values[j, i])


def _halved(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, [(0, size % 2) for size in values.shape])
    return padded[::2, ::2] + padded[1::2, ::2] + padded[::2, 1::2] + padded[1::2, 1::2]


def filled(values: np.ndarray, masked: np.ndarray, periodic: bool, sweeps: int = 64) -> np.ndarray:
    """A copy with a membrane stretched over the masked nodes. Coarser copies start it, in linear time."""
    values = np.where(masked, 0.0, values)
    rows, columns = (np.ascontiguousarray(at) for at in np.nonzero(masked))
    if len(rows):
        counts = _halved((~masked).astype(np.float64))
        coarse = filled(_halved(values) / np.maximum(counts, 1), counts == 0, periodic, 2 * sweeps)
        values[rows, columns] = coarse[rows // 2, columns // 2]
        _relax(values, rows, columns, periodic, sweeps)
    return values
