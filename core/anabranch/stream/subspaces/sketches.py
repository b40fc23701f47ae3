"""Sketches: a quick test of which variables a group links, which spares most groups their correlations.

A variable's values are folded into a short row, with random signs (a count sketch). The correlations of
those rows are the variables' own, give or take what a sample of that length would add.
"""

import math

import numpy as np

from anabranch.compiling import routine, step
from anabranch.simd import WIDTH, load, magnitude, multiply_add, prefetch, spread, store, total, where
from anabranch.stream.points import (
    ZERO,
    Doubles,
    Integers,
    Labels,
    Singles,
    add_square,
    draw,
    four_sums,
    present,
)
from anabranch.stream.subspaces.correlation import clipped, moves
from anabranch.stream.subspaces.linking import apart, unite
from anabranch.stream.variables.state import IDLE, UNLINKED

FOLDS = 4
SKETCH = FOLDS * WIDTH


@step
def sketch(points: Singles, blocks: int, stride: int, scale: Doubles, seed: int, sketches: Singles) -> None:
    """Fills a row of `sketches` for each variable, from one block in each of so many runs of `stride`."""
    chosen, signs = np.empty(blocks, np.uint64), np.zeros((blocks + FOLDS, WIDTH), np.float32)
    for index in range(blocks):
        chosen[index] = index * stride + draw(seed, -index, stride)
        store(signs, (index, 0), where(draw(seed, index * WIDTH, 2**WIDTH), spread(np.float32(1)), -1))
        store(
            signs,
            (blocks + index % FOLDS, 0),
            load(signs, (blocks + index % FOLDS, 0)) + load(signs, (index, 0)),
        )
    for variable in range(len(scale)):
        sums = squares = spread(ZERO)
        for fold in range(FOLDS):
            folded = spread(ZERO)
            for index in range(fold, blocks if moves(scale, variable) else 0, FOLDS):
                prefetch(points, (chosen[index], variable + 2, 0))
                prefetch(points, (chosen[index], variable + 2, WIDTH // 2))
                lanes = clipped(load(points, (chosen[index], variable, 0)), scale, variable)
                folded, sums = multiply_add(lanes, load(signs, (index, 0)), folded), sums + lanes
            store(sketches, (variable, fold * WIDTH), folded)
        mean = total(sums) / np.float32(blocks * WIDTH)
        for fold in range(FOLDS):
            centred = load(sketches, (variable, fold * WIDTH)) - load(signs, (blocks + fold, 0)) * mean
            store(sketches, (variable, fold * WIDTH), centred)
            squares = add_square(squares, centred)
        gain = 1 / math.sqrt(max(total(squares), 1e-12))
        for at in range(0, SKETCH, WIDTH):
            store(sketches, (variable, at), load(sketches, (variable, at)) * gain)


@routine
def crosses(awake: Labels, one: int, start: int) -> int:
    """The mask of the block's variables whose link to this one would contradict their places."""
    others = load(awake, start)
    across = (others > IDLE) & ((others != awake[one]) | (others == UNLINKED))
    return across if awake[one] > IDLE else 0


@step
def sketched_pieces(
    sketches: Singles, level: float, places: Labels, awake: Labels, wrong: Integers
) -> Labels:
    """As `connect`, with places for sides. The later end of a link that `crosses` is marked `wrong`.

    Pairs that are known to be in one piece are not measured.
    """
    number = len(wrong)
    pieces, lanes = apart(number), np.zeros((1, SKETCH, WIDTH), np.float32)
    for start in range(0, number, WIDTH):
        for lane in range(min(WIDTH, number - start)):
            for index in range(SKETCH):
                lanes[0, index, lane] = sketches[np.uint64(start + lane), index]
        for row in range(start, number, 4):
            rows, open_pairs = min(4, number - row), 0
            for one in range(row, row + rows):
                open_pairs |= (load(pieces, start) != pieces[one]) & present(number - start, 0)
            if not open_pairs:
                continue
            found = four_sums(lanes, 0, 0, SKETCH, sketches, row)
            for index in range(rows):
                one = row + index
                linked = (magnitude(found[index]) >= level) & present(one - start, 0)
                if linked:
                    wrong[one] |= linked & crosses(awake, one, start) != 0
                    if places[one] >= 0:
                        unite(pieces, one, start, linked & (load(places, start) == places[one]))
    return pieces
