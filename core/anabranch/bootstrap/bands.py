"""A field's detail at several scales, and the kind of noise that would explain it.

The finest band is a mixed fourth difference of u and v, which a resolved flow hardly has. The others are
octaves of the divergence or of the curl. Noise gives those two alike, while most flows have far less of one
of them, so the quieter one shows noise that is as smooth as the flow itself.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

OCTAVES = 4
NODES_A_SAMPLE = np.array([2.0, 5, 14, 45, 160])
"""About how many nodes of each band are worth one independent value."""
MODEL_ERROR = 0.06
"""How far, as a share, a band's power may be from that of the nearest kind of noise."""
PRICE_OF_A_PART = 6.0
"""What a further part of the model must take off the fit's chi-square."""
_KEPT, _KEPT_POWER = 0.75, 0.3685
"""The least three quarters of a normal variable's squares have this mean."""


@dataclass(frozen=True)
class Correlation:
    """Noise of variance 1: a share of it is white, and the rest is white noise filtered along each axis."""

    white: float
    taps: np.ndarray

    @property
    def filtered(self) -> np.ndarray:
        """The correlation of the filtered share along an axis, at lags of 0, 1, ... nodes."""
        return np.append(np.correlate(self.taps, self.taps, "full")[len(self.taps) - 1 :], [0, 0])

    def at(self, lag: int) -> float:
        """Between two nodes of one row or column."""
        return (1 - self.white) * float(self.filtered[lag]) if lag else 1.0

    @property
    def length(self) -> float:
        """The side in nodes of a patch that holds one independent value."""
        return float(np.sqrt(self.white + (1 - self.white) * self.taps.sum() ** 4))


WHITE = Correlation(white=1.0, taps=np.ones(1))


def finest_band(field: np.ndarray) -> np.ndarray:
    """(2, ny - 2, nx - 2)."""
    return np.diff(np.diff(field, 2, axis=1), 2, axis=2)


def smoothed(values: np.ndarray, step: int) -> np.ndarray:
    """By (1, 2, 1) / 4 over nodes `step` apart, along the last two axes. `step` nodes go from each side."""
    across = values[..., : -2 * step] + values[..., 2 * step :]
    across += 2 * values[..., step:-step]
    down = across[..., : -2 * step, :] + across[..., 2 * step :, :]
    down += 2 * across[..., step:-step, :]
    down *= 1 / 16
    return down


def typical_power(values: np.ndarray) -> float:
    """The variance of normal values, from the least of their squares: the flow may spoil the others."""
    squares = np.square(values.ravel()[:: values.size // 40_000 * 2 + 1])
    kept = max(1, round(_KEPT * len(squares)))
    squares.partition(kept - 1)
    return float(squares[:kept].sum()) / kept / _KEPT_POWER


def _shapes() -> list[np.ndarray]:
    """The filters to choose from: Gaussians, overlapping windows as in PIV, and exponential decays."""
    gaussians = [
        np.exp(-0.5 * (np.arange(-round(3.5 * width), round(3.5 * width) + 1) / width) ** 2)
        for width in np.geomspace(0.45, 3.4, 30)
    ]
    windows = [np.ones(width) for width in range(2, 7)]
    decays = [ratio ** np.arange(12) for ratio in np.arange(0.2, 0.75, 0.1)]
    return [taps / np.linalg.norm(taps) for taps in (np.ones(1), *gaussians, *windows, *decays)]


@cache
def _candidates() -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
    """The filters; each band's power under each filter and then each kind of flow; and the models to try.

    A model is three rows of that table: white noise, filtered noise and flow. -1 is a part left out.
    """
    shapes, k = _shapes(), (np.arange(96) + 0.5) * np.pi / 96
    low = [np.outer(*2 * [np.cos(2**octave * k / 2) ** 2]) for octave in range(OCTAVES)]
    slope = (np.sin(k)[:, None] ** 2 + np.sin(k) ** 2) / 2
    gains = [np.outer(*2 * [(2 - 2 * np.cos(k)) ** 2])]
    gains += [slope * (np.prod(low[:octave], axis=0) * (1 - low[octave])) ** 2 for octave in range(OCTAVES)]
    along = [np.abs(np.exp(1j * np.outer(k, np.arange(len(taps)))) @ taps) ** 2 for taps in shapes]
    squares = k[:, None] ** 2 + k**2
    # A flow's power goes on rising towards the coarsest band, where that of noise has levelled off.
    flows = [*(squares**-power for power in (1.75, 2, 2.25, 2.5, 3)), np.exp(-25 * squares)]
    spectra = np.array([np.outer(power, power) for power in along] + flows)
    table = spectra.reshape(len(spectra), -1) @ np.reshape(gains, (len(gains), -1)).T / k.size**2
    models = [
        (white, shape, flow)
        for white in (0, -1)
        for shape in (-1, *range(1, len(shapes)))
        for flow in (-1, *range(len(shapes), len(table)))
        if white >= 0 or shape >= 0
    ]
    return shapes, np.vstack([table, np.zeros(len(gains))]), np.array(models)


def fit(powers: np.ndarray, counts: np.ndarray) -> tuple[Correlation, np.ndarray, np.ndarray]:
    """The simplest noise that explains the bands' powers. Also, for each band, the power that it gives at
    variance 1, and its share of what the band holds.

    `counts` are the numbers of values behind the powers.
    """
    shapes, table, models = _candidates()
    used = (counts > 0) & (powers > 0)
    if used.sum() < 3:
        return WHITE, table[0], np.ones(len(powers))
    errors = np.sqrt(3.5 * NODES_A_SAMPLE[used] / counts[used] + MODEL_ERROR**2)
    columns = table[:, used] / (powers[used] * errors)
    sizes = np.maximum(np.linalg.norm(columns, axis=1), 1e-300)
    design = (columns / sizes[:, None])[models]
    normal = design @ design.swapaxes(1, 2) + 1e-9 * np.eye(3)
    amounts = np.linalg.solve(normal, (design @ (1 / errors))[..., None])[..., 0].clip(0) / sizes[models]
    given = amounts[..., None] * table[models]
    totals = given.sum(axis=1) + 1e-300
    shares = 1 - given[:, 2] / totals
    misfit = ((np.log(totals[:, used] / powers[used]) / errors) ** 2).sum(axis=1)
    # A part that is chosen from several counts for more. In doubt, detail is taken for noise.
    misfit += PRICE_OF_A_PART * ((models >= 0) @ [1, 1.5, 1.75])
    # Noise is the finer of the two: a smooth part under a rougher flow is more flow.
    misfit[(amounts[:, 1] > 0) & (shares[:, 1] < 0.8)] = np.inf
    best = misfit.argmin()
    (white, filtered, _), shape = amounts[best], models[best, 1]
    if not filtered:
        return WHITE, table[0], shares[best]
    white /= white + filtered
    expected = white * table[0] + (1 - white) * table[shape]
    return Correlation(white=white, taps=shapes[shape]), expected, shares[best]
