"""How much evidence raises an incident, and how long one may last. Both are set at the end of each block."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import leaf, routine
from anabranch.incidents.evidence.table import GROWTHS, LIMITS
from anabranch.incidents.state import BLOCKS, BURST, HIGH, JUMP, KINDS, LEVEL, LOW, SUDDEN_KINDS
from anabranch.incidents.tiles import Tiles

BROAD, BROAD_GROWTH = 9.0, 0.6  # the broad rule's least limit, and what each variable adds to it
OVER_MEDIAN, OVER_RECORD = 2.0, 3.0  # of the blocks' peaks
BURST_MARGIN = 1.5
LEAP = 0.6  # of the usual range
LEAPING_SHARE, FEWEST_LEAPING = 0.85, 4
MIX_GROWTH = 0.3  # of the level's limit, where ordinary values of separate events have changed their mix
LEAST_PATIENCE, MOST_PATIENCE, PATIENT_SECONDS = 1_000, 25_000, 6 * 3_600


@leaf
def default_patience(key: Any) -> int:
    """The records of six hours, at the pace of the block that is ending."""
    seconds = key.clock - key.block_time
    if not seconds > 0:
        return max(key.patience, LEAST_PATIENCE)
    records = PATIENT_SECONDS * (key.records - key.block_start) / seconds
    return int(min(max(records, LEAST_PATIENCE), MOST_PATIENCE))


@routine
def set_limits(key: Any, rows: Tiles, records: NDArray) -> None:
    events, many = _are_events(rows, records), np.log(max(key.variables, 1))
    for kind in range(KINDS):
        key.limits[kind] = LIMITS[kind] + GROWTHS[kind] * many
    key.mix_limit = LIMITS[LEVEL] + MIX_GROWTH * many if events else np.inf
    for kind in range(SUDDEN_KINDS):
        peaks = key.broad_peaks[kind]
        peaks[(key.blocks - 1) % BLOCKS], key.broad_peak[kind] = key.broad_peak[kind], 0
        median, record = _median_and_record(peaks)
        limit = max(BROAD + BROAD_GROWTH * key.variables, OVER_MEDIAN * median)
        limit = max(limit, OVER_RECORD * record) if events else limit
        key.broad_limits[kind] = (
            limit * (BURST_MARGIN if kind == BURST else 1) if key.variables > 1 else np.inf
        )


@leaf
def _are_events(rows: Tiles, records: NDArray) -> bool:
    """Whether nearly all variables leap across their range from one record to the next.

    Then the records are separate events. One odd record says little, and the level, which is the mix of
    the latest ones, says more.
    """
    moving = leaping = 0
    for column in range(records.shape[1]):
        width = rows[HIGH, column] - rows[LOW, column]
        if width > 0:
            moving += 1
            leaping += records[JUMP, column] > LEAP * width
    return moving >= FEWEST_LEAPING and leaping > LEAPING_SHARE * moving


@leaf
def _median_and_record(peaks: NDArray) -> tuple[float, float]:
    """Of the blocks that were measured. Both are infinite until one is."""
    measured, median, record = 0, np.inf, np.inf
    for block in range(BLOCKS):
        measured += peaks[block] > 0
    for block in range(BLOCKS):
        higher = 0
        for other in range(BLOCKS):
            higher += peaks[other] > peaks[block]
        if peaks[block] > 0 and 2 * higher <= measured:
            median = min(median, peaks[block])
        if peaks[block] > 0 and higher <= measured // (BLOCKS // 2 + 1):
            record = min(record, peaks[block])
    return median, record
