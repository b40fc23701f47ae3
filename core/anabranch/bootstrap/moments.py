"""What the realizations of one field add up to, gathered a batch at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numba import njit

from anabranch.bootstrap.decomposition import Parts
from anabranch.bootstrap.resampling import Drawer
from anabranch.bootstrap.settings import NODES_IN_WORK
from anabranch.compiling import CAN_CACHE
from anabranch.threads import in_threads, thread_count


@dataclass(frozen=True)
class Probe:
    """The nodes of one time step at which fields are compared, and the roots of their weights."""

    nodes: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, most: int, step: int) -> "Probe":
        nodes = np.flatnonzero(weights)
        share = min(1.0, most / len(nodes))
        if share < 1:
            nodes = np.sort(np.random.default_rng(step).choice(nodes, most, replace=False))
        return cls(nodes, np.sqrt(weights.ravel()[nodes] / share))

    def __call__(self, deviations: np.ndarray) -> np.ndarray:
        """One row a field, from (fields, 2, ny, nx)."""
        values = deviations.reshape(len(deviations), 2, -1).take(self.nodes, axis=2)
        values *= self.scale
        return values.reshape(len(values), -1)


@dataclass
class Moments:
    """Sums over realizations of their deviations from the field, before any gain.

    squares: (4, ny, nx), the summed squares of u, v, curl and divergence.
    norms: each realization's squares, summed over the grid with the weights.
    low, high: (2, ny, nx), the extremes, if they were asked for.
    """

    squares: np.ndarray
    norms: np.ndarray
    low: np.ndarray | None = None
    high: np.ndarray | None = None


@njit(cache=CAN_CACHE, nogil=True, fastmath={"reassoc", "contract"})
def _add_squares(
    deviations: np.ndarray,
    curl: np.ndarray,
    divergence: np.ndarray,
    weights: np.ndarray,
    squares: np.ndarray,
    norms: np.ndarray,
) -> None:
    """Adds to `Moments.squares` (here float32), and sets the first `norms`, from (fields, 2, ny, nx)."""
    for k in range(len(deviations)):
        norms[k] = 0
        for j in range(len(weights)):
            norm = np.float32(0)
            for i in range(weights.shape[1]):
                norm += weights[j, i] * (deviations[k, 0, j, i] ** 2 + deviations[k, 1, j, i] ** 2)
            norms[k] += norm
            for part, row in enumerate(
                (deviations[k, 0, j], deviations[k, 1, j], curl[k, j], divergence[k, j])
            ):
                total = squares[part, j]
                for i in range(len(row)):
                    total[i] += row[i] * row[i]


def gather(
    parts: Parts,
    drawer: Drawer,
    count: int,
    weights: np.ndarray,
    probe: Probe,
    samples: np.ndarray,
    extremes: bool,
    progress: Callable[[float], None],
) -> Moments:
    """Also fills `samples`, which has a row for each of the first realizations, with their probes."""
    surface, few = parts.surface, max(1, 64_000 // weights.size)

    def summed(members: range) -> Moments:
        deviations = drawer.deviations(members)
        if placed := len(samples[members.start : members.stop]):
            samples[members.start : members.start + placed] = probe(deviations[:placed])
        squares, norms = np.zeros((4, *weights.shape), np.float32), np.empty(len(members))
        # A few at a time, so that the differences stay in the cache.
        for start in range(0, len(members), few):
            some = deviations[start : start + few]
            u, v = some[:, 0], some[:, 1]
            _add_squares(some, surface.curl(u, v), surface.divergence(u, v), weights, squares, norms[start:])
        return Moments(
            squares, norms, *((deviations.min(axis=0), deviations.max(axis=0)) if extremes else ())
        )

    batches = [range(count)[start : start + drawer.batch] for start in range(0, count, drawer.batch)]
    total = Moments(np.zeros((4, *weights.shape)), np.empty(count))
    sums = in_threads(summed, batches, thread_count(max(2, NODES_IN_WORK // weights.size)), paced=True)
    for members, batch in zip(batches, sums, strict=True):
        total.squares += batch.squares
        total.norms[members.start : members.stop] = batch.norms
        if batch.low is not None and batch.high is not None:
            total.low = batch.low if total.low is None else np.minimum(total.low, batch.low)
            total.high = batch.high if total.high is None else np.maximum(total.high, batch.high)
        progress(members.stop / count)
    return total
