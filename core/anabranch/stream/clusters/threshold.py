"""The threshold: how near two records must be to link. Each space learns its own from their spacing."""

import math
from typing import Any

import numpy as np

from anabranch.compiling import leaf, step
from anabranch.simd import WIDTH
from anabranch.stream.clusters.births import EDGE_GAP
from anabranch.stream.clusters.spacing import measure_spacing, ranked
from anabranch.stream.points import FLOOR, Singles

FACTOR, FLAGS_FACTOR = 2.0, 1.55
"""Times the spacing. Records that are mostly flags have no peaks to part them, so they are linked tighter."""
EDGE_THINNING = 15
"""Where records fill under four dimensions, spacing grows so fast towards a cluster's edge that the factor
is this number's root instead, as far as `EDGE_GAP` for each variable."""
STEPS = 1.5
"""Rounded values link across this many of their steps."""
SAMPLE = 2 * WIDTH
KEPT = 100
FIRST_SAMPLES, FIRST_MEASUREMENTS = 4, 8
STEADY_SHARE, STEADY_GROUPS = 0.25, 8
"""Spacing is costly to measure. While it stays this close to its level, it is measured this seldom."""
CALM_GROUPS, CALM_OUTLIERS = 32, 0.01
"""The wait doubles up to this in a space that has no lineage and few outliers."""
FLOODS_PER_KEPT = 10
"""A flood of near copies says little about the records that will follow it, so few floods count."""
FIELDS = [
    ("floods", np.int64),
    ("spacings", np.float32, (KEPT,)),
    ("spacing_records", np.float32, (KEPT,)),
    ("spacing_powers", np.float32, (KEPT,)),
    ("measured", np.int64),
    ("measure_at", np.int64),
    ("measured_at", np.int64),
    ("spacing", np.float64),
    ("of_flags", np.int64),
    ("spacing_power", np.float64),
    ("spacing_for", np.int64),
]


@step
def learn_threshold(
    space: Any, points: Singles, records: int, variables: int, step: float, seed: int
) -> float:
    """From the 75th percentile of recent spacings at this size, and the widest `step` of rounding."""
    variables = max(variables, 1)
    floor = FLOOR * math.sqrt(variables)
    due = space.age >= space.measure_at
    if due:
        waited, space.measured_at = space.age - space.measured_at, space.age
        # One sample is too rough to start from, since the ids given to the first group last.
        spacing, power = measure_spacing(
            points, records, variables, SAMPLE * (1 if space.measured else FIRST_SAMPLES), seed
        )
        flood = FACTOR * spacing < floor and FACTOR * space.spacing > floor
        space.floods += flood
        if not flood or space.floods % FLOODS_PER_KEPT == 0:
            slot = space.measured % KEPT
            space.spacings[slot], space.spacing_powers[slot] = spacing, power
            space.spacing_records[slot] = records
            space.measured += 1
        steady = (
            abs(spacing - space.spacing) <= STEADY_SHARE * space.spacing
            and space.measured >= FIRST_MEASUREMENTS
        )
        wait = min(max(2 * waited, STEADY_GROUPS), CALM_GROUPS)
        space.measure_at = space.age + (wait if steady or FACTOR * spacing < floor else 1)
    if due or records != space.spacing_for:
        number = min(space.measured, KEPT)
        spacings = np.empty(KEPT, np.float32)
        space.spacing_power = 0
        for slot in range(number):
            spacings[slot] = space.spacings[slot]
            space.spacing_power += space.spacing_powers[slot] / number
            if space.spacing_records[slot] != records:
                spacings[slot] *= (space.spacing_records[slot] / records) ** space.spacing_powers[slot]
        space.spacing, space.spacing_for = ranked(spacings, number, number * 3 // 4), records
    # A subspace's variables move together, so it fills fewer dimensions than it has.
    thinning = EDGE_THINNING ** (space.spacing_power if space.correlated else 1 / variables)
    edge = min(thinning * space.spacing, EDGE_GAP * math.sqrt(variables))
    return max((FLAGS_FACTOR if space.of_flags else FACTOR) * space.spacing, edge, floor, STEPS * step)


@leaf
def end_calm(space: Any) -> None:
    space.measure_at = min(space.measure_at, space.measured_at + STEADY_GROUPS)
