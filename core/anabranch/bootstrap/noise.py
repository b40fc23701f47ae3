"""The field's own noise: its size at each node, its correlation, and the errors that follow from it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from anabranch.bootstrap import bands
from anabranch.bootstrap.bands import Correlation
from anabranch.bootstrap.decomposition import Parts
from anabranch.bootstrap.outliers import against_neighbours
from anabranch.bootstrap.surface import Surface

SUSPECT, WILD = 2.0, 4.0
"""Limits of the median test. Noise itself passes the first now and then, so only the second takes a vector
out of the estimate of the noise around it."""
LEAST_SCATTER = 0.015
"""Of the RMS speed. It stands for the 0.1 pixel that PIV's median test allows."""
LEAST_PATCHES = 9
"""Of 3 x 3 vectors with no gap, which the least grid has. With fewer, the noise is unknown."""
MOST_GAPS = 0.2
"""A band is read where less than this share of what it is made from was filled in."""


@dataclass(frozen=True, eq=False)
class Noise:
    """The error of each component of a field. The two components' errors are alike and independent.

    level: (ny, nx), the standard deviation of the correlated noise. NaN if it is unknown.
    strays: (ny, nx), that of a suspect vector's own further error, and 0 elsewhere.
    """

    level: np.ndarray
    strays: np.ndarray
    correlation: Correlation

    @cached_property
    def velocity_error(self) -> np.ndarray:
        return np.hypot(self.level, self.strays)

    def derivative_error(self, surface: Surface) -> np.ndarray:
        """The standard error of the curl, which is also that of the divergence."""
        dy, dx = step_lengths(surface)
        own = self.velocity_error.astype(np.float64) ** 2
        level = self.level.astype(np.float64)
        along_x = self._difference_variance(own.T, level.T, surface.periodic).T
        error = np.sqrt(along_x / dx**2 + self._difference_variance(own, level, False) / dy**2) / 2
        for row, beside in surface.poles:
            error[row] = error[beside].mean()
        return error

    def _difference_variance(self, own: np.ndarray, level: np.ndarray, periodic: bool) -> np.ndarray:
        """Of the differences along the first axis: (-1, 0, 1), and (-3, 4, -1) at an edge."""
        near, far = self.correlation.at(1), self.correlation.at(2)
        variance = np.empty_like(own)
        variance[1:-1] = own[:-2] + own[2:] - 2 * far * level[:-2] * level[2:]
        for a, b, c in ((0, 1, 2), (-1, -2, -3)):
            if periodic:
                variance[a] = own[b] + own[~a] - 2 * far * level[b] * level[~a]
            else:
                shared = 6 * far * level[a] * level[c] - near * level[b] * (24 * level[a] + 8 * level[c])
                variance[a] = 9 * own[a] + 16 * own[b] + own[c] + shared
        return variance

    def covariance(self, weights: np.ndarray, window: tuple[np.ndarray, ...]) -> np.ndarray:
        """Between weighted sums of the field. `weights` is (sums, 2, rows, columns), over that window."""
        level, lags = self.level[window], self.correlation.filtered[:-2]
        spread = scaled = weights * level
        if (white := self.correlation.white) < 1:
            for axis in (-2, -1):
                spread = ndimage.correlate1d(spread, np.append(lags[:0:-1], lags), axis, mode="constant")
            spread = white * scaled + (1 - white) * spread
        return np.einsum("acji,bcji->ab", weights, spread * level + weights * self.strays[window] ** 2)


def step_lengths(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """The lengths of the steps along y and x at each node, ready to broadcast."""
    if surface.stretch is not None:
        wide, high = surface.stretch
        return high * np.gradient(surface.y)[:, None], wide * np.gradient(surface.x)
    radius = surface.radius or 1
    return radius * np.gradient(surface.y)[:, None], radius * surface.cosines[:, None] * np.gradient(
        surface.x
    )


def estimate_noise(parts: Parts) -> Noise:
    """The noise of a decomposed field.

    >>> from anabranch.bootstrap import decompose
    >>> y, x = np.mgrid[-1:1:65j, -1:1:65j]
    >>> u, v = np.random.default_rng(0).normal([-y, x], 0.05)
    >>> round(float(estimate_noise(decompose(u, v)).velocity_error.mean()), 2)
    0.05
    """
    speed = float(np.sqrt(2 * np.mean(np.square(parts.filled)))) or 1.0
    field = (parts.filled / speed).astype(np.float32)  # so that no power leaves float32's range
    residuals, scatters = against_neighbours(field)
    scatters += max(LEAST_SCATTER, np.sqrt(bands.typical_power(bands.finest_band(field))) / 6)
    scores = np.where(parts.masked, 0, (np.abs(residuals) / scatters).max(axis=0))
    field -= (scores > WILD) * residuals
    level, correlation = _level(field, parts.masked, parts.surface)
    strays = np.where(scores > SUSPECT, np.hypot(*residuals) / np.float32(np.sqrt(2)), 0)
    return Noise(level=speed * level, strays=speed * strays, correlation=correlation)


def _level(field: np.ndarray, masked: np.ndarray, surface: Surface) -> tuple[np.ndarray, Correlation]:
    details = _details(field, masked, surface)
    powers, counts = _powers(details)
    if counts[0] < LEAST_PATCHES:
        return np.full(masked.shape, np.nan, np.float32), bands.WHITE
    quiet = int(np.log(powers + 1e-30).sum(axis=1).argmin())
    correlation, expected, shares = bands.fit(powers[quiet], counts)
    # Each node's variance comes from the two finest bands, as far as noise is what they hold. Where the
    # flow hides the noise even in the finest, that band gives the most that the noise can be.
    trusts = 2 * correlation.white**2, shares[1] ** 4
    total, weight = np.zeros((2, *masked.shape), np.float32)
    for band, (detail, known) in enumerate(details[:2]):
        squares = detail[quiet] ** 2 if band else (detail[0] ** 2 + detail[1] ** 2) / 2
        trust = known * np.float32(trusts[band])
        _middle(total, known.shape)[...] += trust * squares * np.float32(1 / expected[band])
        _middle(weight, known.shape)[...] += trust
    side = 2 * round(2.5 + 0.9 * correlation.length) + 1
    return np.sqrt(_local_mean(total, weight, side)), correlation


def _details(field: np.ndarray, masked: np.ndarray, surface: Surface) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each band, and where it is known. The first holds u and v; the others, divergence and curl."""
    dy, dx = step_lengths(surface)
    sources = np.stack([surface.divergence(*field), surface.curl(*field)])
    sources *= (1 / np.sqrt(1 / dx**2 + 1 / dy**2)).astype(np.float32)
    # The one-sided differences at the edges have another variance.
    sources, gaps = sources[:, 1:-1, 1:-1], bands.smoothed(masked.astype(np.float32), 1)
    details = [(bands.finest_band(field), gaps == 0)]
    for step in (2**octave for octave in range(bands.OCTAVES)):
        if min(gaps.shape) <= 2 * step:
            break
        smooth, gaps = bands.smoothed(sources, step), bands.smoothed(gaps, step)
        details.append((_middle(sources, gaps.shape) - smooth, gaps < MOST_GAPS))
        sources = smooth
    return details


def _powers(details: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The power (2, bands) that each band would have over the whole grid, and its number of values."""
    powers, counts = np.zeros((2, 1 + bands.OCTAVES)), np.zeros(1 + bands.OCTAVES)
    for band, (detail, known) in enumerate(details):
        counts[band] = np.count_nonzero(known)
        where = ... if counts[band] == known.size else known
        for part in range(2 if counts[band] else 0):
            powers[part, band] = bands.typical_power(detail[part][where])
            if band > 1:  # It is known only away from the edges, where the noise may have another size.
                there = bands.typical_power(_middle(details[1][0][part], known.shape)[where])
                powers[part, band] *= powers[part, 1] / there if there else 0
    powers[:, 0] = powers[:, 0].mean()
    return powers, counts


def _middle(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A view of the middle of the last two axes."""
    margin = (values.shape[-1] - shape[-1]) // 2
    return values[..., margin : margin + shape[0], margin : margin + shape[1]]


def _local_mean(total: np.ndarray, weight: np.ndarray, side: int) -> np.ndarray:
    """Over a tent-shaped window. Where that holds no weight, it is the mean over the grid."""
    overall = total.sum() / max(weight.sum(), 1e-30)
    both = np.stack([total, weight])
    for _ in range(2):
        both = ndimage.uniform_filter(both, (1, side, side))
    prior = 1e-3 / side**2
    return (both[0].clip(0) + prior * overall) / (both[1].clip(0) + prior)
