"""Spacing: how far a pane's records lie from their neighbours."""

import math
from typing import Any

import numpy as np

from anabranch.compiling import leaf, step
from anabranch.simd import WIDTH, larger, load, smaller, spread, square_root, store
from anabranch.stream.points import ENDLESS, ZERO, Singles, add_square, draw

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


@leaf
def _insert(least: Any, squares: Singles) -> Any:
    """Keeps each lane's five least, in order. The first is a sampled record's distance to itself."""
    return (
        smaller(least[0], squares),
        smaller(least[1], larger(least[0], squares)),
        smaller(least[2], larger(least[1], squares)),
        smaller(least[3], larger(least[2], squares)),
        smaller(least[4], larger(least[3], squares)),
    )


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
    width = points.shape[1]
    sample = np.empty((width, WIDTH), np.float32)
    firsts, fourths = np.empty(size, np.float32), np.empty(size, np.float32)
    for half in range(0, size, WIDTH):
        for lane in range(WIDTH):
            record = ((half + lane) * records + draw(seed, half + lane, records)) // size
            for variable in range(width):
                sample[variable, lane] = points[record >> 5, variable, record & 31]
        least = spread(ENDLESS), spread(ENDLESS), spread(ENDLESS), spread(ENDLESS), spread(ENDLESS)
        # Four records at a time, or each sum would wait for its own last term. Padding is too far to count.
        for record in range(0, records, 4):
            block, lane = np.uint64(record >> 5), record & 28
            a = b = c = d = spread(ZERO)
            for variable in range(width):
                lanes = load(sample, (variable, 0))
                a, b = (
                    add_square(a, lanes - points[block, variable, lane]),
                    add_square(b, lanes - points[block, variable, lane + 1]),
                )
                c, d = (
                    add_square(c, lanes - points[block, variable, lane + 2]),
                    add_square(d, lanes - points[block, variable, lane + 3]),
                )
            least = _insert(_insert(_insert(_insert(least, a), b), c), d)
        store(firsts, half, square_root(least[1]))
        store(fourths, half, square_root(least[4]))
    limit = _scatter_limit(fourths, records, variables)
    near_sum, far_sum, kept = 0.0, 0.0, 0
    for index in range(size):
        if fourths[index] <= limit:
            near_sum, far_sum, kept = near_sum + firsts[index], far_sum + fourths[index], kept + 1
    # Among random points in D dimensions, the 4th neighbour is about exp(1.83 / D) times as far as the 1st.
    power = math.log(far_sum / near_sum) / 1.83 if near_sum > 0 else 1.0
    return ranked(fourths, size, kept * 9 // 10), min(max(power, 1 / width), 1.0)
