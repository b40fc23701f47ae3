"""How strongly each pair of variables moves together in one group."""

import math

import numpy as np

from anabranch.compiling import leaf, routine, step
from anabranch.simd import (
    WIDTH,
    count,
    load,
    multiply_add,
    spread,
    store,
    total,
    where,
)
from anabranch.stream.points import ZERO, Doubles, Integers, Labels, Singles, add_square, present
from anabranch.stream.variables.scale import CLIP_HIGH, CLIP_LOW, clip
from anabranch.stream.variables.state import Variables

DEVIATION, PERSISTENCE = MOMENTS = range(2)
"""The columns of `moments`, in scaled units. Persistence is the correlation of each value with the next."""

STEP_LINK = 0.35
"""Variables that wander correlate by chance, so their steps must agree this well too."""
SAME_TREND = 0.985
"""Or else their slow parts must agree this well, as with noisy sensors on one trend."""
STRIP = 48


@leaf
def chance_level(records: float, variables: int) -> float:
    """The |r| that independent variables reach in about one group of a hundred, in any of their pairs."""
    return math.tanh(math.sqrt(2 * math.log(100.0 * variables**2) / max(records - 3, 0.5)))


@leaf
def moves(scale: Doubles, variable: int) -> bool:
    return scale[variable, CLIP_HIGH] > scale[variable, CLIP_LOW]


@leaf
def clipped(lanes: Singles, scale: Doubles, variable: int) -> Singles:
    """Scaled values as correlations take them, less their lower bound."""
    low = np.float32(scale[variable, CLIP_LOW])
    return clip(lanes, low, np.float32(scale[variable, CLIP_HIGH])) - low


@routine
def standardise_one(
    points: Singles, index: int, records: int, stride: int, scale: Doubles, variable: int, unit: Singles
) -> tuple[float, float]:
    """Fills `unit` with the clipped values at `index` in every so many blocks, centred and of length 1.
    Returns their mean and deviation. The latter is 0 where they are all equal, and `unit` is of no use."""
    blocks, sums, squares = (len(points) + stride - 1) // stride, spread(ZERO), spread(ZERO)
    kept = present(records, (blocks - 1) * stride)
    size = (blocks - 1) * WIDTH + count(kept)
    for block in range(blocks):
        lanes = clipped(load(points, (block * stride, index, 0)), scale, variable)
        if block == blocks - 1:
            lanes = where(kept, lanes, ZERO)
        store(unit, block * WIDTH, lanes)
        sums = sums + lanes
    mean = total(sums) / np.float32(size)
    store(unit, (blocks - 1) * WIDTH, where(kept, load(unit, (blocks - 1) * WIDTH), mean))
    for start in range(0, blocks * WIDTH, WIDTH):
        squares = add_square(squares, load(unit, start) - mean)
    length = math.sqrt(total(squares))
    if length < 1e-12:
        return scale[variable, CLIP_LOW] + mean, 0.0
    for start in range(0, blocks * WIDTH, WIDTH):
        store(unit, start, (load(unit, start) - mean) * (1 / length))
    return scale[variable, CLIP_LOW] + mean, length / math.sqrt(size)


@step
def standardise(points: Singles, records: int, scale: Doubles, units: Singles, moments: Singles) -> None:
    """Fills each row of `units` as `standardise_one` does, and then with zeros."""
    length = len(points) * WIDTH
    for index in range(len(scale)):
        moments[index, DEVIATION] = moments[index, PERSISTENCE] = 0
        if moves(scale, index):
            found = standardise_one(points, index, records, np.int64(1), scale, index, units[index])
            store(units, (index, length), spread(ZERO))
            lagged = spread(ZERO)
            for start in range(0, length if found[1] else 0, WIDTH):
                lagged = multiply_add(load(units, (index, start)), load(units, (index, start + 1)), lagged)
            moments[index, DEVIATION], moments[index, PERSISTENCE] = found[1], total(lagged)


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
def correlate(
    units: Singles, length: int, moments: Singles, places: Labels, wanted: Integers, correlation: Singles
) -> None:
    """Fills `correlation` with Pearson's r: 0 on the diagonal, and for a variable that is still.

    Two variables of which neither is `wanted` are not measured. They get 1 if they share a subspace, else 0.
    """
    moving, number, measured = np.empty(len(moments) + 2, np.uint64), 0, 0
    for turn in range(2):
        measured = number
        for index in range(len(moments)):
            if moments[index, DEVIATION] > 0 and (wanted[index] == 0) == turn:
                moving[number] = moving[number + 1] = moving[number + 2] = index
                number += 1
    for one in range(len(moments) if measured < len(moments) else 0):
        place = places[one] if places[one] >= 0 and not wanted[one] else len(moments)
        for other in range(len(moments)):
            correlation[one, other] = (places[other] == place) & (wanted[other] == 0)
    # A strip of rows stays in cache while all the rows before it pass by.
    for strip in range(0, number, STRIP):
        end = min(strip + STRIP, number)
        for row in range(0, min(end, measured), 3):
            a, b, c = others = moving[row], moving[row + 1], moving[row + 2]
            for one in moving[max(strip, row) : end]:
                found = products(units, length, one, others)
                correlation[one, a], correlation[one, b], correlation[one, c] = found
                correlation[a, one], correlation[b, one], correlation[c, one] = found
    for index in range(len(moments)):
        correlation[index, index] = 0


@leaf
def _step_weights(unit: Singles, records: int, weights: Singles) -> float:
    """Fills `weights` so that their dot product with any row is that of the two rows' steps (summation by
    parts). Returns the length of this row's steps."""
    squares, weights[0] = spread(ZERO), 0
    for start in range(0, records, WIDTH):
        steps = where(present(records - 1 - start, 0), load(unit, start + 1) - load(unit, start), ZERO)
        store(weights, start + 1, steps)
        squares = add_square(squares, steps)
    for start in range(0, records, WIDTH):
        store(weights, start, load(weights, start) - load(weights, start + 1))
    return math.sqrt(total(squares))


@leaf
def _dot(one: Singles, other: Singles, records: int) -> float:
    sums = spread(ZERO)
    for start in range(0, records, WIDTH):
        sums = multiply_add(load(one, start), load(other, start), sums)
    return total(sums)


@leaf
def _beats_chance(r: float, records: float, reach: float) -> bool:
    """Fisher's test. The first condition follows from the second, and spares most pairs its logarithm."""
    return r * r * (records - 3) >= reach * (1 - r * r) and math.atanh(r) ** 2 * (records - 3) >= reach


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
    reach, least = 2 * math.log(100.0 * number**2), max(STEP_LINK, chance_level(records, number))
    weights, lengths = np.empty(records + 2 * WIDTH, np.float32), np.empty(number)
    for one in range(number):
        for other in range(number):
            strength[one, other] = abs(correlation[one, other])
    for one in range(number):
        if moments[one, PERSISTENCE] < 0.5:
            continue
        lengths[one] = _step_weights(units[one], records, weights)
        for other in range(one):
            r, slowness = strength[one, other], moments[one, PERSISTENCE] * moments[other, PERSISTENCE]
            together = variables[one].place == variables[other].place >= 0
            if moments[other, PERSISTENCE] < 0.5 or (r < 0.4 and not together):
                continue
            independent = records * (1 - slowness) / (1 + slowness)
            if r >= SAME_TREND * math.sqrt(slowness) or _beats_chance(r, independent, reach):
                continue
            steps = abs(_dot(weights, units[other], records)) / max(lengths[one] * lengths[other], 1e-15)
            if together:
                r = max(r, steps)
            elif steps < least:
                r = 0
            strength[one, other] = strength[other, one] = r
