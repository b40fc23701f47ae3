"""Known flows with known noise, and how often the bootstrap's 95% intervals hold the truth."""

import numpy as np
import xarray as xr
from scipy import ndimage, signal

from anabranch import bootstrap

Z95 = 1.96


def vortex(nodes=65, core=0.15, at=(0.013, -0.021)):
    """A Lamb-Oseen vortex on [-1, 1]^2, as (2, ny, nx). Its centre lies between nodes."""
    y, x = np.mgrid[-1 : 1 : nodes * 1j, -1 : 1 : nodes * 1j] - np.reshape(at[::-1], (2, 1, 1))
    turn = -np.expm1(-(x**2 + y**2) / (2 * core**2)) / (2 * np.pi * (x**2 + y**2))
    return np.array([-y * turn, x * turn])


def cells():
    """Taylor-Green vortices."""
    y, x = np.mgrid[0:9:90j, 0:12:120j]
    return np.array([np.sin(x) * np.cos(y), -np.cos(x) * np.sin(y)])


def jet():
    """A meandering jet, with as much divergence as curl in the waves that cross it."""
    y, x = np.mgrid[-4:4:80j, 0:14:140j]
    core = np.cosh(y - 0.6 * np.sin(x)) ** -2
    return np.array([core + 0.3 * np.sin(0.8 * x + y), 0.6 * np.cos(x) * core + 0.3 * np.sin(x - 0.7 * y)])


def _gaussian(*widths):
    return lambda white: ndimage.gaussian_filter(white, (0, *widths))


def _decay(white):
    return signal.lfilter([1], [1, -0.6], signal.lfilter([1], [1, -0.6], white), axis=1)


def _even(x, y):
    return 1


NOISES = {
    "white": (np.array, _even),
    "Gaussian, 1 node": (_gaussian(1, 1), _even),
    "Gaussian, 2 nodes": (_gaussian(2, 2), _even),
    "uneven: a bump": (np.array, lambda x, y: 0.5 + 2.5 * np.exp(-10 * (x**2 + y**2))),
    "windows of 2 nodes, a ramp": (lambda w: ndimage.uniform_filter(w, (1, 2, 2)), lambda x, y: 1 + 0.7 * x),
}
UNSEEN_NOISES = {
    "Gaussian, 1.5 nodes, waves": (_gaussian(1.5, 1.5), lambda x, y: 1 + 0.6 * np.sin(3 * x + 2 * y)),
    "Gaussian, 0.8 by 1.6 nodes": (_gaussian(0.8, 1.6), _even),
    "exponential": (_decay, _even),
    "uneven: a step": (np.array, lambda x, y: np.where(x > 0.2, 2, 0.5)),
    "heavy tails": (lambda white: np.sinh(0.7 * white), _even),
}
"""Each is a filter of white noise, and its size over [-1, 1]^2. The estimator was not tuned on the unseen."""


def noise(kind, shape, random):
    shaped, size = (NOISES | UNSEEN_NOISES)[kind]
    values = shaped(random.normal(size=(2, shape[1] + 40, shape[2] + 40)))
    y, x = np.mgrid[-1 : 1 : shape[1] * 1j, -1 : 1 : shape[2] * 1j]
    return values[:, 20:-20, 20:-20] / values.std() * size(x, y)


def as_dataset(flow):
    """On a grid with steps of 1."""
    axes = {"y": np.arange(flow.shape[1], dtype=float), "x": np.arange(flow.shape[2], dtype=float)}
    return xr.Dataset({name: (("y", "x"), part) for name, part in zip("uv", flow, strict=True)}, axes)


def curl(flow):
    return np.gradient(flow[1], axis=1, edge_order=2) - np.gradient(flow[0], axis=0, edge_order=2)


def circulation(flow, box):
    x0, x1, y0, y1 = box
    u, v = flow[..., y0 : y1 + 1, x0 : x1 + 1].swapaxes(0, -3)
    return np.trapezoid(u[..., 0, :] - u[..., -1, :]) + np.trapezoid(v[..., -1] - v[..., 0])


def covered(truth, kind, level, seeds, stated=False):
    """The shares of u, curl and circulations within their intervals. `level` is a share of the flow's RMS.

    With `stated`, the noise's exact size is given as the spread, and the intervals are the realizations'.
    """
    shares = []
    for seed in seeds:
        random = np.random.default_rng(seed)
        error = level * np.sqrt(np.mean(truth**2)) * noise(kind, truth.shape, random)
        starts = random.integers(0, np.array(truth.shape[:0:-1]) - 30, (40, 2))
        boxes = np.stack([starts, starts + random.integers(6, 30, (40, 2))], axis=2).reshape(-1, 4)
        options = {"spread": np.sqrt(2 * np.mean(error**2)), "count": 60} if stated else {"count": 1}
        result = bootstrap.analyze(as_dataset(truth + error), circulation=boxes.ravel().tolist(), **options)
        errors = result.velocity_error, result.curl_error, result.circulation_error
        if stated:
            members = np.stack([result.u, result.v], axis=1)
            errors = result.u.std("member"), result.curl_rmse, [circulation(members, b).std() for b in boxes]
        misses = (
            error[0],
            result.curl - curl(truth),
            result.circulation - [circulation(truth, b) for b in boxes],
        )
        shares.append(
            [np.mean(np.abs(m) <= Z95 * np.asarray(e)) for m, e in zip(misses, errors, strict=True)]
        )
    return np.mean(shares, axis=0)


def centres_covered(kind, level, seeds):
    """The share of the vortex's x and y within their intervals."""
    truth, inside = vortex(), []
    for seed in seeds:
        error = level * np.sqrt(np.mean(truth**2)) * noise(kind, truth.shape, np.random.default_rng(seed))
        (found,) = bootstrap.summarize(bootstrap.analyze(as_dataset(truth + error), count=1))["vortices"]
        inside += [
            abs(found[c] - 32 * (1 + at)) <= Z95 * found[f"{c}_error"]
            for c, at in (("x", 0.013), ("y", -0.021))
        ]
    return np.mean(inside)
