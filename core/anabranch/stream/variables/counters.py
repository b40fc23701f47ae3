"""Counters and clocks: variables that rise and do not fall. Each group would be a new cluster in them."""

from typing import Any

from anabranch.compiling import leaf
from anabranch.simd import WIDTH, count, load
from anabranch.stream.points import Doubles

LEAST_RISES = 8
RISES_PER_FALL = 100
"""A counter may wrap or be reset this rarely."""


@leaf
def watch_for_counter(variable: Any, column: Doubles, previous_maximum: float) -> None:
    """Updates `variable.counter` from one group's column, as `survey` left it."""
    rises = 1 if variable.minimum > previous_maximum else 0
    falls = 1 if variable.maximum < previous_maximum else 0
    last = len(column) - WIDTH - 1
    for start in range(0, len(column) if last >= 0 else 0, WIDTH):
        earlier, later = load(column, min(start, last)), load(column, min(start, last) + 1)
        rises += count(later > earlier)
        falls += count(later < earlier)
        if falls >= 8 and falls * 10 > rises:
            break
    for index in range(1, WIDTH if last < 0 else 0):
        rises += column[index] > column[index - 1]
        falls += column[index] < column[index - 1]
    if variable.counter and falls >= 3 and falls * 10 > rises:
        variable.rises = variable.falls = 0
    variable.rises += rises
    variable.falls += falls
    allowed = variable.rises * (2 if variable.counter else 1) // RISES_PER_FALL
    variable.counter = variable.rises >= LEAST_RISES and variable.falls <= allowed
