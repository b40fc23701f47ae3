"""The normalised median test, which finds vectors that disagree with their eight neighbours."""

import numpy as np
from numba import njit

from anabranch.compiling import CAN_CACHE


@njit(inline="always")
def _ordered(a: float, b: float) -> tuple[float, float]:
    return min(a, b), max(a, b)


@njit(inline="always")
def _median(a: float, b: float, c: float, d: float, e: float, f: float, g: float, h: float) -> float:
    """Sorts each half. The lesser of each pair from opposite ends are then the four least of all."""
    (a, b), (c, d), (e, f), (g, h) = _ordered(a, b), _ordered(c, d), _ordered(e, f), _ordered(g, h)
    (a, c), (b, d), (e, g), (f, h) = _ordered(a, c), _ordered(b, d), _ordered(e, g), _ordered(f, h)
    (b, c), (f, g) = _ordered(b, c), _ordered(f, g)
    (a, h), (b, g), (c, f), (d, e) = _ordered(a, h), _ordered(b, g), _ordered(c, f), _ordered(d, e)
    return np.float32(0.5) * (max(max(a, b), max(c, d)) + min(min(e, f), min(g, h)))  # type: ignore[return-value]


@njit(cache=CAN_CACHE, nogil=True)
def _compare(wide: np.ndarray, residuals: np.ndarray, scatters: np.ndarray) -> None:
    """Fills the two (2, ny, nx) arrays from `wide`, which has one more node on each side. All are float32."""
    for part in range(2):
        for j in range(residuals.shape[1]):
            below, row, above = wide[part, j], wide[part, j + 1], wide[part, j + 2]
            residual, scatter = residuals[part, j], scatters[part, j]
            for i in range(len(residual)):
                a, b, c, d = below[i], below[i + 1], below[i + 2], row[i]
                e, f, g, h = row[i + 2], above[i], above[i + 1], above[i + 2]
                m = _median(a, b, c, d, e, f, g, h)
                residual[i] = row[i + 1] - m
                a, b, c, d = abs(a - m), abs(b - m), abs(c - m), abs(d - m)
                scatter[i] = _median(a, b, c, d, abs(e - m), abs(f - m), abs(g - m), abs(h - m))


def against_neighbours(field: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each value less its neighbours' median, and their own median distance from that median.

    `field` is float32 (2, ny, nx), with no gaps. It is continued past the edges in straight lines, since
    neighbours from one side alone would make every slope look like an outlier.
    """
    wide = np.empty((2, field.shape[1] + 2, field.shape[2] + 2), np.float32)
    wide[:, 1:-1, 1:-1] = field
    for lines in (wide[:, :, 1:-1].swapaxes(0, 1), wide.swapaxes(0, 2)):
        lines[0], lines[-1] = 2 * lines[1] - lines[2], 2 * lines[-2] - lines[-3]
    residuals, scatters = np.empty((2, *field.shape), np.float32)
    _compare(wide, residuals, scatters)
    return residuals, scatters
