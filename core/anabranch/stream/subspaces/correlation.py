"""How strongly each pair of variables moves together in one group."""

import math

import numpy as np

from anabranch.compiling import leaf, step
from anabranch.simd import WIDTH, greatest, larger, load, multiply_add, smaller, spread, store, total, where
from anabranch.stream.points import ZERO, Doubles, Singles, present
from anabranch.stream.variables.scale import GAIN, scale_lanes
from anabranch.stream.variables.state import Variables

MEAN, DEVIATION, PERSISTENCE = range(3)
"""The columns of `moments`, in scaled units. Persistence is the correlation of each value with the next."""

STEP_LINK = 0.35
"""Variables that wander correlate by chance, so their steps must agree this well too."""
SAME_TREND = 0.985
"""Or else their slow parts must agree this well, as with noisy sensors on one trend."""


@leaf
def chance_level(records: float, variables: int) -> float:
    """The |r| that independent variables reach in about one group of a hundred, in any of their pairs."""
    return math.tanh(math.sqrt(2 * math.log(100.0 * variables**2) / max(records - 3, 0.5)))


@step
def standardise(
    points: Singles, records: int, variables: Variables, scale: Doubles, units: Singles, moments: Singles
) -> None:
    """Fills each row of `units` with a variable's clipped values, centred and of length 1, then zeros."""
    blocks = points.shape[0]
    for index in range(len(variables)):
        variable = variables[index]
        low = greatest(scale_lanes(spread(variable.low), scale, index))
        high = greatest(scale_lanes(spread(variable.high), scale, index))
        if low < 1 and high > 0:
            low, high = max(low, ZERO), min(high, np.float32(1))
        moments[index, MEAN], moments[index, DEVIATION], moments[index, PERSISTENCE] = low, 0, 0
        if not (high > low and scale[index, GAIN] > 0 and variable.activity > 0):
            continue
        sums = squares = products = spread(ZERO)
        for block in range(blocks):
            clipped = smaller(larger(load(points, (block, index, 0)), low), high) - low
            clipped = where(present(records, block), clipped, ZERO)
            store(units, (index, block * WIDTH), clipped)
            sums = sums + clipped
        mean = total(sums) / np.float32(records)
        for block in range(blocks):
            centred = where(present(records, block), load(units, (index, block * WIDTH)) - mean, ZERO)
            store(units, (index, block * WIDTH), centred)
            squares = multiply_add(centred, centred, squares)
        length = math.sqrt(total(squares))
        if length < 1e-12:
            continue
        for block in range(blocks):
            store(units, (index, block * WIDTH), load(units, (index, block * WIDTH)) * (1 / length))
        store(units, (index, blocks * WIDTH), spread(ZERO))
        for start in range(0, blocks * WIDTH, WIDTH):
            products = multiply_add(load(units, (index, start)), load(units, (index, start + 1)), products)
        moments[index, MEAN] = low + mean
        moments[index, DEVIATION] = length / math.sqrt(records)
        moments[index, PERSISTENCE] = total(products)


@step
def correlate(units: Singles, moments: Singles, correlation: Singles) -> None:
    """Fills `correlation` with Pearson's r: 0 on the diagonal, and for a variable that is still."""
    moving = np.empty(len(moments) + 3, np.int64)
    number = 0
    for index in range(len(moments)):
        for other in range(len(moments)):
            correlation[index, other] = 0
        if moments[index, DEVIATION] > 0:
            moving[number] = moving[number + 1] = moving[number + 2] = moving[number + 3] = index
            number += 1
    # Four rows against two at a time fill the registers; strips and stretches keep them in cache.
    length = units.shape[1] - WIDTH
    for begin in range(0, length, 1024):
        for strip in range(0, number, 64):
            for row in range(0, min(strip + 64, number), 4):
                a, b, c, d = moving[row], moving[row + 1], moving[row + 2], moving[row + 3]
                for column in range(max(strip, row), min(strip + 64, number), 2):
                    x, y = moving[column], moving[column + 1]
                    ax = bx = cx = dx = ay = by = cy = dy = spread(ZERO)
                    for start in range(begin, min(begin + 1024, length), WIDTH):
                        xs, ys = load(units, (x, start)), load(units, (y, start))
                        lanes = load(units, (a, start))
                        ax, ay = multiply_add(lanes, xs, ax), multiply_add(lanes, ys, ay)
                        lanes = load(units, (b, start))
                        bx, by = multiply_add(lanes, xs, bx), multiply_add(lanes, ys, by)
                        lanes = load(units, (c, start))
                        cx, cy = multiply_add(lanes, xs, cx), multiply_add(lanes, ys, cy)
                        lanes = load(units, (d, start))
                        dx, dy = multiply_add(lanes, xs, dx), multiply_add(lanes, ys, dy)
                    sums = (
                        total(ax),
                        total(bx),
                        total(cx),
                        total(dx),
                        total(ay),
                        total(by),
                        total(cy),
                        total(dy),
                    )
                    for pair in range(8):
                        left, right = row + pair % 4, column + pair // 4
                        if left < right < number:
                            one, other = moving[left], moving[right]
                            correlation[one, other] = correlation[other, one] = sums[pair] + (
                                correlation[one, other] if begin else ZERO
                            )


@leaf
def _step_correlation(units: Singles, records: int, one: int, other: int) -> float:
    both = ones = others = spread(ZERO)
    for block in range((records + WIDTH - 2) // WIDTH):
        start, steps = block * WIDTH, present(records - 1, block)
        a = where(steps, load(units, (one, start + 1)) - load(units, (one, start)), ZERO)
        b = where(steps, load(units, (other, start + 1)) - load(units, (other, start)), ZERO)
        both, ones, others = multiply_add(a, b, both), multiply_add(a, a, ones), multiply_add(b, b, others)
    return abs(total(both)) / math.sqrt(max(total(ones) * total(others), 1e-30))


@step
def weigh_links(
    units: Singles,
    records: int,
    moments: Singles,
    correlation: Singles,
    variables: Variables,
    strength: Singles,
) -> None:
    """Fills `strength` with |r|, but for pairs whose |r| may be the chance of two slow variables."""
    number = len(moments)
    reach = 2 * math.log(100.0 * number**2)
    for one in range(number):
        for other in range(number):
            strength[one, other] = abs(correlation[one, other])
    for one in range(number):
        if moments[one, PERSISTENCE] < 0.5:
            continue
        for other in range(one):
            r, slowness = strength[one, other], moments[one, PERSISTENCE] * moments[other, PERSISTENCE]
            together = variables[one].place == variables[other].place >= 0
            if moments[other, PERSISTENCE] < 0.5 or (r < 0.4 and not together):
                continue
            independent = records * (1 - slowness) / (1 + slowness)
            if r >= SAME_TREND * math.sqrt(slowness) or math.atanh(r) ** 2 * (independent - 3) >= reach:
                continue
            steps = _step_correlation(units, records, one, other)
            if together:
                r = max(r, steps)
            elif steps < max(STEP_LINK, chance_level(records, number)):
                r = 0
            strength[one, other] = strength[other, one] = r
