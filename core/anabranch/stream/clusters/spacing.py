"""Spacing: how far a pane's records lie from their neighbours."""

import math

import numpy as np

from anabranch.compiling import leaf, step
from anabranch.stream.graph.neighbours import find_neighbours
from anabranch.stream.points import ENDLESS, Singles, draw

SCATTERED_FACTOR, MOST_SCATTERED = 6, 0.3
"""Noise that is over a tenth of the records would set the spacing, and so link everything. It has this many
times the median spacing, and is known as noise up to about this share."""


@leaf
def ranked(values: Singles, number: int, rank: int) -> np.float32:
    answer = ENDLESS
    for one in range(number):
        through = 0
        for other in range(number):
            through += values[other] <= values[one]
        answer = min(answer, values[one] if through > rank else ENDLESS)
    return answer


@step
def _scatter_limit(fourths: Singles, records: int, variables: int) -> float:
    """The spacing beyond which records are left out as scattered noise; infinity while they are few.

    They must be far sparser than most, and too sparse for a cluster: a ball of that radius would hold one of
    them if they were spread over the whole scale.
    """
    log_volume = variables / 2 * math.log(math.pi) - math.lgamma(variables / 2 + 1)
    sparse = math.exp(-(math.log(MOST_SCATTERED * records) + log_volume) / variables)
    limit = max(SCATTERED_FACTOR * ranked(fourths, len(fourths), len(fourths) // 2), sparse)
    return limit if ranked(fourths, len(fourths), len(fourths) * 19 // 20) > limit else np.inf


@step
def measure_spacing(
    points: Singles, records: int, variables: int, size: int, seed: int
) -> tuple[float, float]:
    """The 90th percentile of `size` sampled records' distances to their 4th neighbour, and the power of the
    group's size by which that distance shrinks: one over the dimension that the records really fill."""
    sample, fourths = np.empty(size, np.int64), np.empty(size, np.float32)
    for index in range(size):
        sample[index] = (index * records + draw(seed, index, records)) // size
    squares = np.empty((size, 4), np.float32)
    find_neighbours(points, sample, np.empty((size, 4), np.int32), squares)
    for index in range(size):
        fourths[index] = math.sqrt(squares[index, 3])
    limit = _scatter_limit(fourths, records, variables)
    near_sum, far_sum, kept = 0.0, 0.0, 0
    for index in range(size):
        if fourths[index] <= limit:
            near_sum += math.sqrt(squares[index, 0])
            far_sum, kept = far_sum + fourths[index], kept + 1
    # Among random points in D dimensions, the 4th neighbour is about exp(1.83 / D) times as far as the 1st.
    power = math.log(far_sum / near_sum) / 1.83 if near_sum > 0 else 1.0
    return ranked(fourths, size, kept * 9 // 10), min(max(power, 1 / points.shape[1]), 1.0)
