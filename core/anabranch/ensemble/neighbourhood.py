"""What follows from the map of LU: the neighbourhood's uncertainty, their correlation and the regions."""

from collections.abc import Callable
from itertools import product

import numpy as np

REGIONS = ("stable", "stable_among_uncertain", "uncertain_among_stable", "uncertain")
"""By code: 1 for a high NU, plus 2 for a high LU. A masked seed has -1."""

LEAST_DISTANCE = 1e-6  # of the largest: the nodes of a pole's row coincide


def neighbourhood(
    lu: np.ndarray, positions: np.ndarray, wraps: bool = False, paper: bool = False, rings: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """NU and CU from `rings` of neighbours on the same level, weighted by inverse distance.

    Masked seeds are NaN. `positions` has shape (*lu.shape, coordinates), and `wraps` joins the ends of the
    last axis. CU is Anselin's local Moran's I, or with `paper` the paper's equation 12 as a Z-score.
    """
    known = ~np.isnan(lu)
    deviation = lu - _over(np.mean, lu)
    weights, weighted, squares, count = np.zeros((4, *lu.shape))
    least = LEAST_DISTANCE * np.ptp(positions.reshape(lu.size, -1), axis=0).max() or 1.0
    around, places = (_padded(values, lu.ndim, wraps, rings) for values in (deviation, positions))
    for offset in product(*[[rings]] * (lu.ndim - 2), *[range(2 * rings + 1)] * 2):
        if offset == (rings,) * lu.ndim:
            continue
        window = tuple(slice(start, start + size) for start, size in zip(offset, lu.shape, strict=True))
        present = ~np.isnan(around[window])
        other = np.where(present, around[window], 0)
        apart = np.linalg.norm(places[window] - positions, axis=-1)
        weight = np.where(present, 1 / np.maximum(apart, least), 0)
        weights += weight
        weighted += weight * other
        squares += other**2
        count += present
    with np.errstate(invalid="ignore", divide="ignore"):
        lag = np.where(known, weighted / weights, np.nan)
        nu = np.maximum(lag + _over(np.mean, lu), 0)
        if _is_constant(lu):
            return nu, lag * 0
        if not paper:
            return nu, deviation * lag / _over(np.mean, deviation**2)
        cu = np.where(squares > 0, count * deviation * lag / squares, lag * 0)
        return nu, (cu - _over(np.mean, cu)) / (_over(np.std, cu) or 1)


def regions(
    lu: np.ndarray, nu: np.ndarray, lu_split: float | None = None, nu_split: float | None = None
) -> tuple[np.ndarray, float, float]:
    """Each seed's code in `REGIONS`, and the two splits, which default to the means."""
    lu_split = _split(lu) if lu_split is None else lu_split
    nu_split = _split(nu) if nu_split is None else nu_split
    codes = 2 * (lu > lu_split) + (nu > nu_split)
    return np.where(np.isnan(lu + nu), -1, codes).astype(np.int8), lu_split, nu_split


def _split(values: np.ndarray) -> float:
    # The mean of equal numbers can round to less than they are.
    return _over(np.max if _is_constant(values) else np.mean, values)


def _is_constant(values: np.ndarray) -> bool:
    return not _over(np.ptp, values) > 1e-6 * _over(np.max, values)


def _over(statistic: Callable[[np.ndarray], float], values: np.ndarray) -> float:
    known = values[~np.isnan(values)]
    return float(statistic(known)) if known.size else np.nan


def _padded(values: np.ndarray, axes: int, wraps: bool, rings: int) -> np.ndarray:
    widths = [(rings, rings)] * axes + [(0, 0)] * (values.ndim - axes)
    padded = np.pad(values.astype(float), widths, constant_values=np.nan)
    if wraps:
        columns = np.moveaxis(padded, axes - 1, 0)
        columns[:rings], columns[-rings:] = columns[-2 * rings : -rings], columns[rings : 2 * rings]
    return padded
