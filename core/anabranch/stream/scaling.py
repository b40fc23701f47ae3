"""Raw values to scaled points, with their gaps filled. The engine and the store's readers share it.

It needs no numba: the engine hands `scale_functions` its own operations, and compiles the result with
anabranch.compiling.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

HUGE = 1e300
"""Values beyond this are gaps, so that no difference of two values overflows."""
DONORS = 256
CHUNK = 4_000_000
"""The most distances that NumPy is given to hold at once."""


def scale_functions(where: Any, magnitude: Any, clip: Any, narrow: Any, asinh: Any) -> tuple[Callable, ...]:
    """The scale's two steps, in terms of these operations. The second changes nothing within [0, 1]."""

    def stretch(raw: Any, origin: Any, gain: Any, fill: Any) -> Any:
        # In float64 first: an offset of 1e9 must not swallow the variation.
        return narrow((where(magnitude(raw) < HUGE, raw, fill) - origin) * gain)

    def bend(linear: Any) -> Any:
        inside = clip(linear, 0.0, 1.0)
        beyond = asinh(clip(magnitude(linear - inside), 0.0, 1e18))
        return where(linear < 0.0, 0.0 - beyond, inside + beyond)

    return stretch, bend


def fill_gaps(points: NDArray[np.float32], holes: NDArray[np.bool_]) -> None:
    """Mends points of shape (records, variables): a gap takes the value of the most similar whole record.

    The median alone would put the record between clusters, or off its subspace's pattern, and make it an
    outlier. It stays only where no record is whole.
    """
    is_holed = holes.any(axis=1)
    if is_holed.all():
        return
    holed, whole = np.flatnonzero(is_holed), np.flatnonzero(~is_holed)
    donors = points[whole[np.arange(DONORS) * len(whole) // DONORS]].astype(np.float64)
    for start in range(0, len(holed), CHUNK // DONORS):
        rows = holed[start : start + CHUNK // DONORS]
        known = ~holes[rows]
        likest = (np.hstack([known, points[rows] * known]) @ np.hstack([donors**2 / 2, -donors]).T).argmin(1)
        points[rows] = np.where(known, points[rows], donors[likest])


def unscale(points: NDArray, low: NDArray[np.float64], width: NDArray[np.float64]) -> NDArray[np.float64]:
    """The raw values that the scale maps to these points."""
    inside = points.clip(0, 1)
    return low + (inside + np.sinh(points - inside)) * width
