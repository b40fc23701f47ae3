"""Raw values to scaled points, with their gaps filled. The engine and the store's readers share it.

It needs no numba: the engine hands `scale_function` its own operations, and compiles the result with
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


def scale_function(where: Any, magnitude: Any, clip: Any, narrow: Any, asinh: Any, any_of: Any) -> Callable:
    """The scale in terms of these operations: linear within [0, 1], and asinh beyond."""

    def scale(raw: Any, origin: Any, gain: Any, fill: Any) -> Any:
        # In float64 first: an offset of 1e9 must not swallow the variation.
        linear = narrow((where(magnitude(raw) < HUGE, raw, fill) - origin) * gain)
        inside = clip(linear, 0.0, 1.0)
        if any_of(linear != inside):
            beyond = asinh(clip(magnitude(linear - inside), 0.0, 1e18))
            return where(linear < 0.0, 0.0 - beyond, inside + beyond)
        return linear

    return scale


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
