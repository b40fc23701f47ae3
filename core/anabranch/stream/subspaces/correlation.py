"""How strongly each pair of variables moves together in one group."""

import math

import numpy as np

from anabranch.compiling import leaf, step
from anabranch.simd import WIDTH, greatest, larger, load, multiply_add, smaller, spread, store, total, where
from anabranch.stream.points import ZERO, Doubles, Singles, draw, present
from anabranch.stream.variables.scale import GAIN, scale_lanes
from anabranch.stream.variables.state import Variables

MEAN, DEVIATION, PERSISTENCE = range(3)
"""The columns of `moments`, in scaled units. Persistence is the correlation of each value with the next."""

STEP_LINK = 0.35
"""Variables that wander correlate by chance, so their steps must agree this well too."""
SAME_TREND = 0.985
"""Or else their slow parts must agree this well, as with noisy sensors on one trend."""
SKETCH = 4 * WIDTH
STRIP = 48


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
        sums = squares = lagged = spread(ZERO)
        for block in range(blocks):
            clipped = smaller(larger(load(points, (block, index, 0)), low), high) - low
            if block == blocks - 1:
                clipped = where(present(records, block), clipped, ZERO)
            store(units, (index, block * WIDTH), clipped)
            sums = sums + clipped
        mean = total(sums) / np.float32(records)
        for block in range(blocks):
            centred = load(units, (index, block * WIDTH)) - mean
            if block == blocks - 1:
                centred = where(present(records, block), centred, ZERO)
            store(units, (index, block * WIDTH), centred)
            squares = multiply_add(centred, centred, squares)
        length = math.sqrt(total(squares))
        if length < 1e-12:
            continue
        for block in range(blocks):
            store(units, (index, block * WIDTH), load(units, (index, block * WIDTH)) * (1 / length))
        store(units, (index, blocks * WIDTH), spread(ZERO))
        for start in range(0, blocks * WIDTH, WIDTH):
            lagged = multiply_add(load(units, (index, start)), load(units, (index, start + 1)), lagged)
        moments[index, MEAN] = low + mean
        moments[index, DEVIATION] = length / math.sqrt(records)
        moments[index, PERSISTENCE] = total(lagged)


@leaf
def products(
    units: Singles, length: int, one: int, others: tuple[int, int, int]
) -> tuple[float, float, float]:
    """One row's dot products with three others: as many as AVX2's registers hold."""
    a = b = c = spread(ZERO)
    for start in range(0, length, WIDTH):
        lanes = load(units, (one, start))
        a = multiply_add(lanes, load(units, (others[0], start)), a)
        b = multiply_add(lanes, load(units, (others[1], start)), b)
        c = multiply_add(lanes, load(units, (others[2], start)), c)
    return total(a), total(b), total(c)


@step
def correlate(units: Singles, length: int, moments: Singles, correlation: Singles) -> None:
    """Fills `correlation` with Pearson's r: 0 on the diagonal, and for a variable that is still."""
    moving = np.empty(len(moments) + 2, np.uint64)
    number = 0
    for index in range(len(moments)):
        if moments[index, DEVIATION] > 0:
            moving[number] = moving[number + 1] = moving[number + 2] = index
            number += 1
    for index in range(len(moments) if number < len(moments) else 0):
        for other in range(len(moments)):
            correlation[index, other] = 0
    # A strip of rows stays in cache while all the rows before it pass by.
    for strip in range(0, number, STRIP):
        end = min(strip + STRIP, number)
        for row in range(0, end, 3):
            a, b, c = others = moving[row], moving[row + 1], moving[row + 2]
            for one in moving[max(strip, row) : end]:
                found = products(units, length, one, others)
                correlation[one, a], correlation[one, b], correlation[one, c] = found
                correlation[a, one], correlation[b, one], correlation[c, one] = found
    for index in range(len(moments)):
        correlation[index, index] = 0


@step
def sketch(units: Singles, length: int, moments: Singles, seed: int, sketches: Singles) -> None:
    """Folds each row of `units` into a short one, with random signs (a count sketch). The correlations of
    those are the rows' own, give or take what a sample of that length would add."""
    signs = np.empty(length, np.float32)
    for start in range(0, length, WIDTH):
        store(signs, start, where(draw(seed, start, 2**WIDTH), spread(np.float32(1)), -1))
    for index in range(len(moments)):
        squares = spread(ZERO)
        for at in range(0, SKETCH if moments[index, DEVIATION] > 0 else 0, WIDTH):
            sums = spread(ZERO)
            for start in range(at, length, SKETCH):
                sums = multiply_add(load(units, (index, start)), load(signs, start), sums)
            store(sketches, (index, at), sums)
            squares = multiply_add(sums, sums, squares)
        gain = 1 / math.sqrt(max(total(squares), 1e-12))
        for at in range(0, SKETCH, WIDTH):
            store(sketches, (index, at), load(sketches, (index, at)) * gain)


@leaf
def unsigned(correlation: Singles, strength: Singles) -> None:
    for one in range(len(correlation)):
        for other in range(len(correlation)):
            strength[one, other] = abs(correlation[one, other])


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
    unsigned(correlation, strength)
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
