"""Poisson's equation with no boundary condition: the source convolved with ln(r) / (2 pi), by FFT."""

from functools import lru_cache
from itertools import permutations

import numpy as np
from scipy import fft, sparse

from anabranch.bootstrap.surface import Surface


def _padded(count: int) -> int:
    # The kernel is even, so its lags of n - 1 and -(n - 1) can share a place: 2n - 2 is enough.
    return 2 * fft.next_fast_len(count - 1, real=True)


def _log_at_origin(dy: float, dx: float) -> float:
    """The stand-in for ln(0) that cancels the trapezoid rule's second-order error.

    It follows from Kronecker's limit formula, and is ln(dx) - 1.3105 on a square grid. The mean of ln(r)
    over the cell, ln(dx) - 1.0612, leaves that error in.
    """
    short, aspect = min(dy, dx), max(dy, dx) / min(dy, dx)
    log_eta = -np.pi * aspect / 12 + np.log1p(-np.exp(-2 * np.pi * aspect * np.arange(1, 7))).sum()
    return float(np.log(short / (2 * np.pi)) - 2 * log_eta)


@lru_cache(maxsize=1)
def green_spectrum(ny: int, nx: int, dy: float, dx: float, spherical: bool, periodic: bool) -> np.ndarray:
    """The kernel's spectrum, times the cell's area. It is real, and is found from one quadrant."""
    height, width = _padded(ny), nx if periodic else _padded(nx)
    y, x = np.arange(height // 2 + 1).clip(max=ny - 1) * dy, np.arange(width // 2 + 1).clip(max=nx - 1) * dx
    if spherical:  # Mercator's map is a cylinder
        y, x = 2 * np.sinh(y / 2), 2 * np.sin(x / 2)
    squares = y[:, None] ** 2 + x**2
    squares[0, 0] = 1
    kernel = np.log(squares, out=squares)
    kernel[0, 0] = 2 * _log_at_origin(dy, dx)
    kernel *= dx * dy / (4 * np.pi)
    across = fft.hfft(kernel, width)[:, : len(x)] if width % 2 else fft.dct(kernel, 1)
    quadrant = fft.dct(across, 1, axis=0)
    return np.concatenate([quadrant, quadrant[-2:0:-1]])


def _resampled(values: np.ndarray, nodes: np.ndarray, wanted: np.ndarray, axis: int) -> np.ndarray:
    """Cubic interpolation through the four nearest nodes, constant beyond the ends."""
    matrix = _interpolation(nodes.tobytes(), wanted.tobytes())
    return (matrix @ values.T).T if axis else matrix @ values


@lru_cache(maxsize=4)
def _interpolation(node_bytes: bytes, wanted_bytes: bytes) -> sparse.csr_array:
    """Every step of a series needs the same four. The float64 axes come as bytes, which can be a key."""
    nodes = np.frombuffer(node_bytes)
    wanted, order = np.frombuffer(wanted_bytes).clip(nodes[0], nodes[-1]), min(4, len(nodes))
    near = (np.searchsorted(nodes, wanted) - 2).clip(0, len(nodes) - order)[:, None] + np.arange(order)
    weights = np.ones(near.shape)
    for k, m in permutations(range(order), 2):
        weights[:, k] *= (wanted - nodes[near[:, m]]) / (nodes[near[:, k]] - nodes[near[:, m]])
    starts = np.arange(len(wanted) + 1) * order
    return sparse.csr_array((weights.ravel(), near.ravel(), starts), (len(wanted), len(nodes)))


def _counter_source(surface: Surface) -> np.ndarray:
    """What turns the cylinder's potential of a unit source into the sphere's.

    On a sphere every source needs an equal sink. It goes as far from the grid as can be, so that the harmonic
    part stays harmonic: to the antipode of a region, or to the poles that a band leaves out.
    """
    sines, cosines = np.tanh(surface.conformal_axes[0])[:, None], surface.cosines[:, None]
    if surface.closed:
        sink = np.zeros(())
    elif surface.periodic:
        north, south = np.pi / 2 - surface.y[-1], np.pi / 2 + surface.y[0]
        sink = (north * np.log1p(-sines) + south * np.log1p(sines)) / (north + south)
    else:
        lon, lat = surface.x - (surface.x[0] + surface.x[-1]) / 2, (surface.y[0] + surface.y[-1]) / 2
        sink = np.log1p(sines * np.sin(lat) + cosines * np.cos(lat) * np.cos(lon))
    return (np.log(cosines) - sink) / (4 * np.pi)


def solve(source: np.ndarray, surface: Surface) -> np.ndarray:
    """The potential whose Laplacian is `source` on the grid and zero outside it."""
    (y, x), (own_y, own_x) = surface.even_axes, surface.conformal_axes
    dy, dx = (y[-1] - y[0]) / (len(y) - 1), (x[-1] - x[0]) / (len(x) - 1)
    same_y, same_x = y is own_y, x is own_x
    if surface.stretch is not None:  # exact on a map that keeps angles
        source = source * surface.stretch.prod(axis=0)
    if not same_y:
        nodes, wanted = (surface.y, np.arctan(np.sinh(y))) if surface.radius else (own_y, y)
        source = _resampled(source, nodes, wanted, 0)
    if not same_x:
        source = _resampled(source, own_x, x, 1)
    spectrum = green_spectrum(len(y), len(x), dy, dx, bool(surface.radius), surface.periodic)
    width = len(x) if surface.periodic else _padded(len(x))
    rows = np.zeros((len(y), width))
    weighted = rows[:, : len(x)]
    weighted[...] = source * (surface.radius / np.cosh(y[:, None])) ** 2 if surface.radius else source
    weighted[:: len(y) - 1] /= 2  # the trapezoid rule
    if not surface.periodic:
        weighted[:, :: len(x) - 1] /= 2
    # One axis at a time: the rows of padding need no transform on the way in or out.
    waves = fft.fft(fft.rfft(rows), len(spectrum), axis=0, overwrite_x=True)
    waves *= spectrum
    potential = fft.irfft(fft.ifft(waves, axis=0, overwrite_x=True)[: len(y)], width)[:, : len(x)]
    if not same_x:
        potential = _resampled(potential, x, own_x, 1)
    if not same_y:
        potential = _resampled(potential, y, own_y, 0)
    if surface.radius:
        potential = potential + weighted.sum() * dx * dy * _counter_source(surface)
    for row, _ in surface.poles:
        potential[row] = potential[row].mean()
    return potential - potential.mean()
