"""Realizations that differ from the field as its noise would have made them."""

import numpy as np
from scipy import ndimage

from anabranch.bootstrap.decomposition import Parts
from anabranch.bootstrap.noise import Noise
from anabranch.bootstrap.settings import BootstrapSettings


class NoiseDrawer:
    """Draws any realization from its number, as `Resampler` does. Threads may share it.

    A stated spread below the field's own noise scales that down. One above it adds the rest evenly: the
    pattern of a faint noise says nothing about where a larger error lies.
    """

    def __init__(self, parts: Parts, settings: BootstrapSettings, noise: Noise) -> None:
        self.field, self.batch = parts.field, max(1, 500_000 // parts.field.size)
        self._seed, self._periodic, correlation = settings.seed, parts.surface.periodic, noise.correlation
        shared, own = noise.level.astype(np.float64) ** 2, noise.strays.astype(np.float64) ** 2
        if settings.spread is not None:
            wanted = settings.spread**2 / 2
            found = np.average(shared + own, weights=parts.surface.areas * ~parts.masked)
            scale = wanted / max(wanted, found)
            shared, own = scale * shared + max(0, wanted - found), scale * own
        self._white = np.sqrt(own + correlation.white * shared).astype(np.float32)
        self._filtered = np.sqrt((1 - correlation.white) * shared).astype(np.float32)
        self._taps = correlation.taps if correlation.white < 1 else None

    def deviations(self, members: range) -> np.ndarray:
        """`realization - field` as float32 (members, 2, ny, nx), with no gaps and before any gain."""
        out = np.empty((len(members), *self.field.shape), np.float32)
        for member, values in zip(members, out, strict=True):
            random = np.random.default_rng([self._seed, member])
            random.standard_normal(dtype=np.float32, out=values)
            values *= self._white
            if self._taps is not None:
                values += self._filtered * self._correlated(random, self._taps)
        return out

    def _correlated(self, random: np.random.Generator, taps: np.ndarray) -> np.ndarray:
        # A margin keeps opposite edges apart, though the filter wraps round.
        _, ny, nx = self.field.shape
        values = random.standard_normal(
            (2, ny + len(taps), nx + len(taps) * (not self._periodic)), np.float32
        )
        values = ndimage.correlate1d(values, taps, axis=2, mode="wrap")[..., :nx]
        return ndimage.correlate1d(values, taps, axis=1, mode="wrap")[:, :ny]

    def realizations(self, members: range, gain: float = 1.0) -> np.ndarray:
        """(members, 2, ny, nx), of the field's float type. `gain` multiplies the deviations from it."""
        return self.field + np.float32(gain) * self.deviations(members)
