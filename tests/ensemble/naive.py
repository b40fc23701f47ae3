"""Slow, obvious twins of the ensemble's kernels, in float64."""

from itertools import combinations, pairwise, product

import numpy as np
from scipy.interpolate import RegularGridInterpolator


def distance(p, q, delta, measure="aedr"):
    n, m = len(p), len(q)
    apart = np.linalg.norm(p[:, None] - q[None], axis=-1)
    if measure == "euclidean":
        return np.diagonal(apart).mean()
    if measure == "lcss":
        common = np.zeros((n + 1, m + 1))
        for i, j in product(range(n), range(m)):
            common[i + 1, j + 1] = (
                common[i, j] + 1 if apart[i, j] <= delta else max(common[i, j + 1], common[i + 1, j])
            )
        return 1 - common[n, m] / min(n, m)
    if measure == "dtw":
        cost = np.full((n + 1, m + 1), np.inf)
        cost[0, 0] = 0
        for i, j in product(range(n), range(m)):
            cost[i + 1, j + 1] = apart[i, j] + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
        return cost[n, m] / max(n, m)

    swap = {"aedr": np.minimum(apart / delta, 1), "edr": apart > delta, "erp": apart}[measure]
    gap_p, gap_q = np.ones(n), np.ones(m)
    if measure == "erp":
        gap_p, gap_q = (np.linalg.norm(path - (p[0] + q[0]) / 2, axis=1) for path in (p, q))
    cost = np.zeros((n + 1, m + 1))
    cost[1:, 0], cost[0, 1:] = gap_p.cumsum(), gap_q.cumsum()
    for i, j in product(range(n), range(m)):
        cost[i + 1, j + 1] = min(
            cost[i, j] + swap[i, j], cost[i, j + 1] + gap_p[i], cost[i + 1, j] + gap_q[j]
        )
    return cost[n, m] / max(n, m)


def pair_distances(paths, delta, measure="aedr"):
    def of(p, q):
        p, q = (path[~np.isnan(path[:, 0])].astype(float) for path in (p, q))
        return distance(p, q, delta, measure) if len(p) and len(q) else np.nan

    return np.array([[of(p, q) for p, q in combinations(members, 2)] for members in paths])


def trace(velocity, axes, seeds, times, substeps):
    """RK4 with even steps. `velocity` is (time, *grid, components), and `axes` are in that order."""
    interpolate = RegularGridInterpolator(axes, velocity, bounds_error=False)

    def at(time, position):
        when = np.full(len(position), np.clip(time, axes[0][0], axes[0][-1]))
        return interpolate(np.column_stack([when, position[:, ::-1]]))

    path = [np.array(seeds, float)]
    for start, end in pairwise(times):
        position, step = path[-1], (end - start) / substeps
        for time in start + step * np.arange(substeps):
            k1 = at(time, position)
            k2 = at(time + step / 2, position + step / 2 * k1)
            k3 = at(time + step / 2, position + step / 2 * k2)
            k4 = at(time + step, position + step * k3)
            position = position + step / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
        path.append(position)
    return np.stack(path, axis=1)


def neighbourhood(lu, x, y, paper=False):
    nu, cu = np.full((2, *lu.shape), np.nan)
    mean = np.nanmean(lu)
    for node in zip(*np.nonzero(~np.isnan(lu)), strict=True):
        others = [
            (j, i)
            for j, i in np.ndindex(lu.shape)
            if max(abs(j - node[0]), abs(i - node[1])) == 1 and not np.isnan(lu[j, i])
        ]
        weights = np.array([1 / np.hypot(x[i] - x[node[1]], y[j] - y[node[0]]) for j, i in others])
        values = np.array([lu[other] for other in others])
        nu[node] = weights @ values / weights.sum()
        scale = np.mean((values - mean) ** 2) if paper else np.nanvar(lu)
        cu[node] = (lu[node] - mean) * (nu[node] - mean) / scale
    return nu, (cu - np.nanmean(cu)) / np.nanstd(cu) if paper else cu
