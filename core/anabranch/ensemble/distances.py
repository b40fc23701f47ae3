"""How far apart paths are: one pair, all the pairs of an ensemble, and their mean, the local uncertainty."""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from anabranch.compiling import CAN_CACHE
from anabranch.ensemble import cpu, gpu
from anabranch.ensemble.measures import MEASURES, Device, Measure, counts_edits
from anabranch.errors import InputError
from anabranch.threads import in_threads


class PairBatch(NamedTuple):
    """What is known of some seeds. `distances` is (seeds, pairs), NaN where a member has no path."""

    seeds: slice
    distances: np.ndarray
    lengths: np.ndarray


def aedr(p: ArrayLike, q: ArrayLike, delta: float = 0.1) -> float:
    """The adaptive edit distance of two paths of shape (points, 2 or 3): 0 if equal, 1 if nowhere near.

    Points closer than `delta` match, at a cost of their distance over `delta`. Any other edit costs 1.

    >>> round(aedr([[0, 0], [1, 0]], [[0, 0.25], [1, 0.25]], delta=0.5), 5)
    0.5
    """
    return distance(p, q, delta)


def distance(p: ArrayLike, q: ArrayLike, delta: float = 0.1, measure: Measure = "aedr") -> float:
    """The distance of two paths by any of `MEASURES`. ERP, DTW and Euclidean are lengths, per point.

    >>> distance([[0, 0], [1, 0]], [[0, 0], [1, 5]], delta=0.5)
    0.5
    """
    both = [_numbers(path, "A path", ("points",)) for path in (p, q)]
    if both[0].shape[1] != both[1].shape[1]:
        raise InputError(
            f"The paths have {both[0].shape[1]} and {both[1].shape[1]} coordinates a point. They must agree."
        )
    paths = np.full((1, 2, max(map(len, both)), both[0].shape[1]), np.nan)
    for member, path in enumerate(both):
        paths[0, member, : len(path)] = path
    found = float(pair_distances(paths, delta, measure)[0, 0])
    if math.isnan(found):
        raise InputError("A path is all NaN. It needs at least one point.")
    return found


def pair_distances(
    paths: ArrayLike,
    delta: float = 0.1,
    measure: Measure = "aedr",
    device: Device = "cpu",
    banded: bool = True,
    common_time: bool = False,
) -> np.ndarray:
    """The distance of each pair of members at each seed: (seeds, pairs), in the order of scipy's `pdist`.

    `paths` is as for `local_uncertainty`. `banded=False` fills whole tables: slower, with the same result.
    `common_time` compares each pair only while both paths last, as `analyze` does. A pair that shares
    no more than its first point then gets NaN.

    >>> straight, bent = [[0, 0], [1, 0]], [[0, 0], [1, 5]]
    >>> pair_distances([[straight, straight, bent]], delta=0.5).tolist()
    [[0.0, 0.5, 0.5]]
    """
    return np.concatenate(
        [batch.distances for batch in batches(paths, delta, measure, device, banded, common_time)]
    )


def local_uncertainty(
    paths: ArrayLike, delta: float = 0.1, measure: Measure = "aedr", device: Device = "cpu"
) -> np.ndarray:
    """LU: the mean distance between the members' paths, for each seed.

    `paths` has shape (seeds, members, points, 2 or 3), with NaN after a path ends. A member with no point
    at a seed is left out there, and a seed with fewer than two members gets NaN.

    >>> local_uncertainty([[[[0, 0], [1, 0]], [[0, 0], [1, 5]]]], delta=0.5)
    array([0.5])
    """
    return np.concatenate(
        [mean_distance(batch.distances) for batch in batches(paths, delta, measure, device)]
    )


def mean_distance(distances: np.ndarray) -> np.ndarray:
    known = ~np.isnan(distances)
    with np.errstate(invalid="ignore"):
        return distances.sum(axis=1, where=known, dtype=np.float64) / known.sum(axis=1)


def batches(
    paths: ArrayLike,
    delta: float,
    measure: Measure,
    device: Device,
    banded: bool = True,
    common_time: bool = False,
) -> Iterator[PairBatch]:
    """Compares the members at every seed, on all cores, and gives the results in order."""
    given = _numbers(paths, "paths", ("seeds", "members", "points"))
    seeds, members, points, _ = given.shape
    if members < 2:
        raise InputError("paths holds one member. Uncertainty needs at least two.")
    if measure not in MEASURES:
        raise InputError(f'No measure is named "{measure}". Choose one of {", ".join(MEASURES)}.')
    if not 0 < delta < math.inf:
        raise InputError(f"delta is {delta}. It must be a positive length, in the units of the paths.")
    align, batch_pairs = _back_end(device)
    first, second = np.triu_indices(members, 1)
    # Short paths come in larger batches, which keeps Python's share of the time small.
    size = max(1, max(batch_pairs, 2**20 // points) // len(first))

    def compare(part: slice) -> PairBatch:
        block = np.ascontiguousarray(given[part])
        centred = np.zeros((len(block) * members, points, max(2, block.shape[3])), np.float32)
        lengths = np.empty(len(centred), np.int32)
        if (bad := _centre(block, centred, lengths)) >= 0:
            raise InputError(
                f"The path of member {bad % members} at seed {part.start + bad // members} holds an "
                "infinity, or a number after a NaN. A path is finite points, and then only NaN."
            )
        pairs, places, effort = _list_pairs(
            centred,
            lengths,
            first,
            second,
            members,
            delta if counts_edits(measure) else math.inf,
            common_time,
        )
        order = np.argsort(effort, kind="stable")
        distances = np.full((len(block), len(first)), np.nan, np.float32)
        if len(order):
            found = align(centred, pairs.take(order, axis=0), MEASURES.index(measure), delta, banded)
            distances.reshape(-1)[places[order]] = found
        return PairBatch(part, distances, lengths.reshape(-1, members))

    return in_threads(compare, [slice(start, min(start + size, seeds)) for start in range(0, seeds, size)])


def _back_end(device: Device) -> tuple[Callable[..., np.ndarray], int]:
    if device == "cpu":
        return cpu.align, cpu.BATCH_PAIRS
    if device != "cuda":
        raise InputError(f'No device is named "{device}". Choose "cpu" or "cuda".')
    gpu.require()
    return gpu.align, gpu.BATCH_PAIRS


def _numbers(given: ArrayLike, name: str, axes: tuple[str, ...]) -> np.ndarray:
    needed = f"({', '.join(axes)}, 2 or 3)"
    try:
        array = np.asarray(given)
        array = array if array.dtype == np.float32 else array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name} must be numbers of shape {needed}, with NaN after a path ends: {error}"
        ) from None
    if np.ma.is_masked(given):
        array = np.where(np.ma.getmask(given), np.nan, array)
    if array.ndim != len(axes) + 1 or array.shape[-1] > 3 or not array.size:
        raise InputError(f"{name} has shape {array.shape}. It needs shape {needed}, with no empty axis.")
    return array


@njit(cache=CAN_CACHE, nogil=True)
def _centre(block: np.ndarray, centred: np.ndarray, lengths: np.ndarray) -> int:
    """Measures the paths, and copies them relative to a start, so that float32 loses nothing far from 0.

    Returns the index of a malformed path, or -1.
    """
    seeds, members, points, dimensions = block.shape
    for seed in range(seeds):
        origin = 0
        while origin < members - 1 and math.isnan(block[seed, origin, 0, 0]):
            origin += 1
        for member in range(members):
            path, length = seed * members + member, 0
            while length < points and not math.isnan(block[seed, member, length, 0]):
                length += 1
            lengths[path], sound = length, True
            for axis in range(dimensions):
                start = block[seed, origin, 0, axis]
                for i in range(length):
                    offset = block[seed, member, i, axis] - start
                    centred[path, i, axis] = offset
                    sound &= abs(offset) < 1e18
                for i in range(length, points):
                    sound &= math.isnan(block[seed, member, i, axis])
            if not sound:
                return path
    return -1


@njit(cache=CAN_CACHE, nogil=True, error_model="numpy")
def _list_pairs(
    paths: Any, lengths: Any, first: Any, second: Any, members: int, delta: float, common_time: bool
) -> tuple:
    """The pairs in which both paths exist, with their lengths; their places in the result; and their efforts.

    The effort is a guess at the work. Lanes wait for the widest band and the longest path among them, so
    like pairs should go together.
    """
    most = len(paths) // members * len(first)
    pairs, places, effort = np.empty((most, 4), np.int32), np.empty(most, np.int64), np.empty(most, np.uint16)
    step, count = max(paths.shape[1] // 12, 4), 0
    for seed in range(len(paths) // members):
        for pair in range(len(first)):
            a, b = seed * members + first[pair], seed * members + second[pair]
            shorter = min(lengths[a], lengths[b])
            if shorter <= common_time:
                continue
            n, m = (shorter, shorter) if common_time else (lengths[a], lengths[b])
            longer = max(n, m)
            edits = 0.0
            for i in range(step // 2, shorter, step):
                squared = np.float32(0)
                for axis in range(paths.shape[2]):
                    squared += (paths[a, i, axis] - paths[b, i, axis]) ** 2
                edits += min(math.sqrt(squared), delta)
            band = min((edits * step / delta + longer - shorter) / longer, 1.0)
            pairs[count, 0], pairs[count, 1], places[count] = a, b, seed * len(first) + pair
            pairs[count, 2], pairs[count, 3] = n, m
            effort[count] = 256 * (longer // step) + int(255 * band)
            count += 1
    return pairs[:count], places[:count], effort[:count]
