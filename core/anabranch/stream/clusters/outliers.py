"""Outliers: records apart from every cluster, and the variables to blame."""

import math
from typing import Any

import numpy as np

from anabranch.compiling import leaf, routine
from anabranch.simd import (
    WIDTH,
    first,
    load,
)
from anabranch.stream.graph.ball_index import BallIndex, choose_balls, nearest_member
from anabranch.stream.notes import APART, BREAKS, note
from anabranch.stream.points import ZERO, Doubles, Labels, Singles, take

SUBSPACE_SCORE = 1.5
"""Every subspace has a few records just past its threshold. Those under this score are not worth a note."""

COUNT, RECORD, SCORE = range(3)
"""The columns of `blames`, which sums up the outliers by kind and by the variable most to blame: their
number, and the worst one."""


@leaf
def blame(blames: Doubles, kind: int, variable: int, record: int, score: float) -> None:
    kind -= APART
    blames[kind, variable, COUNT] += 1
    if score > blames[kind, variable, SCORE]:
        blames[kind, variable, RECORD], blames[kind, variable, SCORE] = record, score


@leaf
def note_blames(space: Any, blames: Doubles, notes: Doubles) -> None:
    for kind in range(2):
        for variable in range(blames.shape[1]):
            number, record = blames[kind, variable, COUNT], blames[kind, variable, RECORD]
            slight = space.id and kind != BREAKS - APART and blames[kind, variable, SCORE] < SUBSPACE_SCORE
            if number and not slight:
                note(
                    space,
                    notes,
                    (float(APART + kind), float(variable), number, record, blames[kind, variable, SCORE]),
                )


@routine
def score_outliers(
    balls: BallIndex,
    ball_labels: Labels,
    labels: Labels,
    begin: int,
    known: Labels,
    threshold: float,
    scores: Singles,
    blames: Doubles,
) -> int:
    """Scores and counts the records labelled -1 from `begin` on, and blames those not -1 in `known`."""
    points, query = balls.points, balls.query
    number, clustered = 0, choose_balls(balls, ball_labels, ZERO)
    for start in range(begin, len(labels), WIDTH):
        lonely = load(labels, start) == -1
        while lonely:
            record = start + first(lonely)
            lonely &= lonely - 1
            number += 1
            take(points, record, query)
            other, square = nearest_member(balls, clustered, np.inf)
            if other < 0:
                scores[record] = 1
                continue
            scores[record] = max(math.sqrt(square) / threshold, 1.0)
            culprit, widest = 0, ZERO
            for variable in range(len(query)):
                gap = abs(query[variable] - points[other >> 5, variable, other & 31])
                culprit, widest = variable if gap > widest else culprit, max(gap, widest)
            if known[record] != -1:
                blame(blames, APART, culprit, record, scores[record])
    return number
