"""Realizations: the field, plus the flow of a smoothed block-bootstrap perturbation of its potentials."""

from collections import deque
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import fft

from anabranch.bootstrap import kernels
from anabranch.bootstrap.decomposition import Parts, turned
from anabranch.bootstrap.noise import Noise, estimate_noise
from anabranch.bootstrap.perturbing import NoiseDrawer
from anabranch.bootstrap.settings import BootstrapSettings
from anabranch.bootstrap.surface import Surface
from anabranch.errors import InputError
from anabranch.simd import WIDTH
from anabranch.threads import in_threads


def sector_map(side: int) -> np.ndarray:
    """Each node's 45-degree sector, 0 to 7, and 8 at the centre. A sector includes its first ray."""
    y, x = np.indices((side, side)) - side // 2
    sectors = np.floor(np.arctan2(y, x) / (np.pi / 4) + 1e-9).astype(int) % 8
    sectors[side // 2, side // 2] = 8
    return sectors


def _convolved(values: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    """Only where the kernel fits inside `values`."""
    shape = [fft.next_fast_len(size) for size in values.shape]
    waves = fft.fft2(values, shape)
    waves *= _spectrum(kernel.tobytes(), len(kernel), *shape)
    return fft.ifft2(waves, overwrite_x=True)[
        len(kernel) - 1 : len(values), len(kernel) - 1 : values.shape[1]
    ]


@lru_cache(maxsize=1)
def _spectrum(kernel: bytes, side: int, rows: int, columns: int) -> np.ndarray:
    """Every step of a series needs the same one."""
    return fft.fft(fft.fft(np.frombuffer(kernel).reshape(side, side), columns), rows, axis=0)


def mean_draw(sectors: np.ndarray) -> np.ndarray:
    """The chance that a resampled node takes the value at each offset from itself."""
    side = len(sectors)
    masks = sectors == np.arange(9)[:, None, None]
    power = np.abs(fft.rfft2(masks)) ** 2 / masks.sum(axis=(1, 2), keepdims=True)
    return fft.fftshift(fft.irfft2(power.sum(axis=0), (side, side))) / side**2


@lru_cache(maxsize=1)
def _mean_draw_of(side: int) -> np.ndarray:
    return mean_draw(sector_map(side))


def _gaussian(sigma: float) -> np.ndarray:
    """Weights out to at least three sigma."""
    reach = kernels.TAPS_A_PASS * max(1, int(np.ceil(3 * sigma / kernels.TAPS_A_PASS)))
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / max(sigma, 1e-3)) ** 2)
    return (taps > 1e-12) * taps / taps.sum()  # tiny weights would give slow subnormal numbers


def _difference_weights(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    """`by_column` and `by_row` of `kernels.Plan`."""
    dx, dy, radius = np.gradient(surface.x), np.gradient(surface.y), surface.radius or 1
    fade = np.ones(len(dy))
    if surface.radius:
        # Where meridians crowd, noise from node to node would give a zonal wind without bound.
        aspect = surface.cosines * dx.mean() / dy
        fade -= (1 - np.minimum(2 * aspect / min(1, aspect.max()), 1) ** 2) ** 2
    beside = np.pad(fade, 1, "reflect", reflect_type="odd").clip(0, 1)
    by_row = np.column_stack([fade / surface.cosines, beside[2:] / (2 * dy), beside[:-2] / (2 * dy)]) / radius
    by_row[[row for row, _ in surface.poles]] = 0
    return 1 / (2 * dx), by_row


class Resampler:
    """Draws any realization of one field from its number. Threads may share it.

    Blocks also fall on a margin round the grid, where the potentials are continued. Nodes at the edge are
    then perturbed as often as any other, and the expected perturbation is a single convolution.
    """

    def __init__(self, parts: Parts, settings: BootstrapSettings) -> None:
        surface, side = parts.surface, settings.block_for(parts.surface.shape)
        sectors, taps, radius = sector_map(side), _gaussian(settings.smoothing), side // 2
        halo = len(taps) // 2 + 1
        margin = halo + radius
        by_column, by_row = _difference_weights(surface)
        # Potentials in units of a step stay within float32 on grids of any physical size.
        unit = np.abs(by_row[:, 1]).max()
        wide = np.pad(
            (parts.phi + 1j * parts.psi) * unit, [(margin, margin), (0, 0)], "reflect", reflect_type="odd"
        )
        edge: dict[str, Any] = (
            {"mode": "wrap"} if surface.periodic else {"mode": "reflect", "reflect_type": "odd"}
        )
        wide = np.pad(wide, [(0, 0), (margin, margin)], **edge)
        centre = inner = wide[radius:-radius, radius:-radius]
        self.field, self._stretch = parts.field, surface.stretch
        self.bias = np.zeros(parts.field.shape, np.float32)
        if settings.form == "paper":
            change = (
                _convolved(inner, np.outer(taps, taps))[1:-1, 1:-1] - inner[halo:-halo, halo:-halo]
            ) / unit
            self.bias += surface.gradient(change.real) + turned(surface.gradient(change.imag))
        else:
            covered = -np.expm1(-settings.rate)
            centre = inner + covered * (_convolved(wide, _mean_draw_of(side)) - inner)
        # The centre is a ninth sector, listed as often as the others have nodes.
        nodes = np.pad(np.argsort(sectors, axis=None, kind="stable"), (0, side**2 // 8), "edge")
        self._plan = kernels.Plan(
            seed=np.uint64(settings.seed),
            side=side,
            density=settings.rate / side**2,
            period=surface.shape[1] if surface.periodic else 0,
            potentials=wide.astype(np.complex64, order="C").view(np.uint64).ravel(),
            span=wide.shape[1],
            centre=np.pad(centre.astype(np.complex64, order="C").view(np.float32), [(0, 0), (0, WIDTH)]),
            sectors=(sectors.ravel() * (side**2 // 8)).astype(np.uint16),
            offsets=(nodes // side * wide.shape[1] + nodes % side).astype(np.uint32),
            taps=taps[halo - 1 :].astype(np.float32),
            by_column=(by_column / unit).astype(np.float32),
            by_row=(by_row / [1, unit, unit]).astype(np.float32),
        )
        # The numbers in a batch depend on the grid alone, so sums over batches do not depend on the threads.
        self.batch = max(1, 500_000 // parts.field.size)

    def _draw(self, plan: kernels.Plan, first: int, base: np.ndarray, out: np.ndarray) -> None:
        """The kernel takes its differences on the map, whose lengths may not be the true ones."""
        stretch = self._stretch
        kernels.draw(plan, first, base if stretch is None else (base * stretch).astype(base.dtype), out)
        if stretch is not None:
            out /= stretch

    def deviations(self, members: range) -> np.ndarray:
        """`realization - field` as float32 (members, 2, ny, nx), with no gaps and before any gain."""
        out = np.empty((len(members), *self.field.shape), np.float32)
        self._draw(self._plan, members.start, self.bias, out)
        return out

    def realizations(self, members: range, gain: float = 1.0) -> np.ndarray:
        """(members, 2, ny, nx), of the field's float type. `gain` multiplies the deviations from it."""
        out = np.empty((len(members), *self.field.shape), self.field.dtype)
        base = np.ascontiguousarray(self.field + gain * self.bias, self.field.dtype)
        plan = self._plan._replace(by_row=self._plan.by_row * np.float32(gain))
        size = 4 * self.batch if members.step == 1 else 1
        starts = range(0, len(members), size)
        deque(in_threads(lambda i: self._draw(plan, members[i], base, out[i : i + size]), starts), 0)
        return out


Drawer = Resampler | NoiseDrawer


def drawer_for(parts: Parts, settings: BootstrapSettings, noise: Noise | None = None) -> Drawer:
    """What draws realizations in the settings' form. `noise` spares estimating it again."""
    if settings.drawn_form == "noise":
        return NoiseDrawer(parts, settings, noise or estimate_noise(parts))
    return Resampler(parts, settings)


def gain_for(spread: float, own_spread: float, field_rms: float) -> float:
    """The factor that takes the realizations' own spread to the one wanted."""
    if not own_spread > 1e-5 * field_rms:
        raise InputError(
            "The realizations do not differ from the field, so their spread cannot be scaled. "
            "That is so at rate 0, and for a field with no curl and no divergence."
        )
    return spread / own_spread


def realize(parts: Parts, count: int = 100, seed: int = 0, *, first: int = 0, **options: Any) -> np.ndarray:
    """Realizations `first` to `first + count - 1`, of shape (count, 2, ny, nx), NaN where masked.

    `options` are `block`, `rate`, `smoothing`, `spread` and `form`, as in `BootstrapSettings`.

    >>> from anabranch.bootstrap import decompose
    >>> y, x = np.mgrid[-1:1:33j, -1:1:41j]
    >>> realize(decompose(-y, x), count=10).shape
    (10, 2, 33, 41)
    """
    settings = BootstrapSettings().changed(count=count, seed=seed, **options)
    if settings.fit or first < 0:
        raise InputError(
            "fit needs a reference: use analyze." if settings.fit else f"first is {first}, below 0."
        )
    members = drawer_for(parts, settings).realizations(range(first, first + settings.count))
    if settings.spread is not None:
        weights = parts.surface.areas[~parts.masked]

        def mean_square(vectors: np.ndarray) -> float:
            return float(np.average((vectors[:, ~parts.masked] ** 2).sum(axis=0), weights=weights))

        members -= parts.field
        own = np.sqrt(np.mean([mean_square(member) for member in members]))
        members *= gain_for(settings.spread, own, np.sqrt(mean_square(parts.field)))
        members += parts.field
    return members
