"""Realizations that differ from the field as its noise would have made them."""

import math
from functools import cache

import numpy as np
from numba import njit
from scipy import special

from anabranch.bootstrap.decomposition import Parts
from anabranch.bootstrap.noise import Noise
from anabranch.bootstrap.settings import BootstrapSettings
from anabranch.compiling import CAN_CACHE


@cache
def _quantiles() -> np.ndarray:
    return special.ndtri((np.arange(2**16) + 0.5) / 2**16).astype(np.float32)


def _normal(bits: np.random.PCG64, shape: tuple[int, ...]) -> np.ndarray:
    """Looking 16 random bits up is several times as fast as NumPy's own draw. The tails end at 4.3."""
    size = math.prod(shape)
    return (
        _quantiles().take(bits.random_raw(size // 4 + 1).view(np.uint16)[:size], mode="wrap").reshape(shape)
    )


@njit(cache=CAN_CACHE, nogil=True, fastmath={"contract"})
def _filtered(wide: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """(2, rows, columns) filtered along both axes, where the taps fit. All are float32."""
    lost = len(taps) - 1
    out = np.zeros((2, wide.shape[1] - lost, wide.shape[2] - lost), np.float32)
    for part in range(2):
        for j in range(out.shape[1]):
            down, row = np.zeros(wide.shape[2], np.float32), out[part, j]
            for k, tap in enumerate(taps):
                source = wide[part, j + k]
                for i in range(len(down)):
                    down[i] += tap * source[i]
            for k, tap in enumerate(taps):
                source = down[k:]
                for i in range(len(row)):
                    row[i] += tap * source[i]
    return out


class NoiseDrawer:
    """Draws any realization from its number, as `Resampler` does. Threads may share it.

    A stated spread below the field's own noise scales that down. One above it adds the rest evenly: the
    pattern of a faint noise says nothing about where a larger error lies.
    """

    def __init__(self, parts: Parts, settings: BootstrapSettings, noise: Noise) -> None:
        self.field, self.batch = parts.field, max(1, 500_000 // parts.field.size)
        self._seed, self._periodic, correlation = settings.seed, parts.surface.periodic, noise.correlation
        shared, own = np.nan_to_num(noise.level).astype(np.float64) ** 2, noise.strays.astype(np.float64) ** 2
        if settings.spread is not None:
            wanted = settings.spread**2 / 2
            found = np.average(shared + own, weights=parts.surface.areas * ~parts.masked)
            scale = wanted / max(wanted, found)
            shared, own = scale * shared + max(0, wanted - found), scale * own
        self._white = np.sqrt(own + correlation.white * shared).astype(np.float32)
        self._correlated = np.sqrt((1 - correlation.white) * shared).astype(np.float32)
        self._taps = correlation.taps.astype(np.float32) if correlation.white < 1 else None

    def deviations(self, members: range) -> np.ndarray:
        """`realization - field` as float32 (members, 2, ny, nx), with no gaps and before any gain."""
        out = np.empty((len(members), *self.field.shape), np.float32)
        for member, values in zip(members, out, strict=True):
            bits = np.random.PCG64([self._seed, member])
            np.multiply(_normal(bits, values.shape), self._white, out=values)
            if self._taps is not None:
                values += self._correlated * self._smooth_noise(bits, self._taps)
        return out

    def _smooth_noise(self, bits: np.random.PCG64, taps: np.ndarray) -> np.ndarray:
        (_, ny, nx), margin = self.field.shape, len(taps) - 1
        wide = _normal(bits, (2, ny + margin, nx + margin))
        if self._periodic:
            wide[..., nx:] = wide[..., :margin]
        return _filtered(wide, taps)

    def realizations(self, members: range, gain: float = 1.0) -> np.ndarray:
        """(members, 2, ny, nx), of the field's float type. `gain` multiplies the deviations from it."""
        return self.field + np.float32(gain) * self.deviations(members)
