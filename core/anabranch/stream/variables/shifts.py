"""Shifts: a variable leaves its usual range. The range is then held, or a fault would soon be normal."""

from typing import Any

import numpy as np

from anabranch.compiling import leaf
from anabranch.simd import WIDTH, count, load
from anabranch.stream.points import Doubles
from anabranch.stream.variables.state import RECENT, Variables, envelope

MARGIN = 0.25
"""The usual range is the envelope of recent 1% and 99% quantiles, widened on each side by this share."""
SHIFTED_SHARE = 0.25
CLEARED_SHARE = 0.1
LEARNING_GROUPS = 4
LEARNING_RECORDS = 400

QUIET, BEGAN, LASTS, CLEARED, ACCEPTED = range(5)


@leaf
def watch_for_shift(variable: Any, column: Doubles, size: int, learning: bool, accept_after: int) -> int:
    """Judges one group's column against the usual range, then teaches that range unless it is held."""
    news = QUIET
    low, high = variable.usual_low, variable.usual_high
    if not learning and variable.usual_seen >= min(LEARNING_GROUPS, variable.seen):
        outside = 0
        if variable.low < low or variable.high > high:
            for start in range(0, len(column), WIDTH):
                lanes = load(column, start)
                outside += count((lanes < low) | (lanes > high))
        if outside > size * (CLEARED_SHARE if variable.shifted_for else SHIFTED_SHARE):
            variable.shifted_for += 1
            if variable.shifted_for <= accept_after:
                return BEGAN if variable.shifted_for == 1 else LASTS
            news = ACCEPTED
            for index in range(RECENT):
                variable.usual_lows[index] = variable.usual_highs[index] = np.nan
            variable.usual_seen = 0
        elif variable.shifted_for:
            news = CLEARED
        variable.shifted_for = 0
        # The first or last records of a shift must not stretch the range that would show the rest of it.
        if outside > size * CLEARED_SHARE / 2 and news != ACCEPTED:
            return news
    slot = variable.usual_seen % RECENT
    variable.usual_lows[slot], variable.usual_highs[slot] = variable.low, variable.high
    variable.usual_seen += 1
    low, high = envelope(variable.usual_lows, variable.usual_highs, np.inf)
    variable.usual_low, variable.usual_high = low - MARGIN * (high - low), high + MARGIN * (high - low)
    return news


def accept(variables: Variables, column: int) -> None:
    """Forgets the variable's usual range, so that it is learnt anew from the level that it has now."""
    variable = variables[column]
    variable["usual_lows"] = variable["usual_highs"] = np.nan
    variable["usual_seen"] = variable["shifted_for"] = 0
