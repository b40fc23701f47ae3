"""Keys that stop reporting while the others go on. Waits are counted in ticks, so a pause of all is none."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel, leaf

LEAST_REPORTS = 8
LEAST_WAITS = 5.0  # times its usual wait, before a key is silent
MOST_WAITS = 32.0  # how far the absences of other keys can raise that
GONE_AFTER = 10_000.0  # likewise, after which it has left the fleet
PRESENT, SILENT, GONE = range(3)

_WAITS = ("wait", "scatter", "longest", "second_longest", "time")
_COUNTS = ("tick", "keys", "unswept", "absence_tick", "joined", "left", "longest_life")
KEY = np.dtype(
    [*((name, "f8") for name in _WAITS), *((name, "i8") for name in ("reports", "tick", "row", "state"))]
)
FLEET = np.dtype([("absences", "f8", 3), *((name, "i8") for name in _COUNTS)])

Change = tuple[int, int, int, int, float, int]
"""A record's index, a key, its new state, and the row, time and tick of its last record before that."""


@kernel
def listen(
    keys: NDArray[np.int64],
    stops: NDArray[np.int64],
    rows: NDArray[np.int64],
    times: NDArray[np.float64],
    members: Any,
    fleets: Any,
) -> list[Change]:
    """Reads whole ticks, which end before `stops`."""
    changes = [(0, 0, 0, 0, 0.0, 0) for _ in range(0)]
    fleet, start = fleets[0], 0
    for stop in stops:
        fleet.tick += 1
        for index in range(start, stop):
            member = members[keys[index]]
            fleet.joined += not member.reports and fleet.tick > LEAST_REPORTS
            if member.state != PRESENT:
                fleet.left -= 1
                changes.append((index, keys[index], PRESENT, member.row, member.time, member.tick))
            if member.reports and fleet.tick > member.tick:
                _learn(member, fleet)
            member.reports += fleet.tick > member.tick
            member.state, member.tick, member.row, member.time = (
                PRESENT,
                fleet.tick,
                rows[index],
                times[index],
            )
            fleet.keys = max(fleet.keys, keys[index] + 1)
        fleet.unswept += stop - start
        start = stop
        if 4 * fleet.unswept < fleet.keys:
            continue
        fleet.unswept = 0
        for key in range(fleet.keys):
            member = members[key]
            # An export that lists one key after another goes back in time.
            if member.state == GONE or times[stop - 1] <= member.time:
                continue
            if member.reports < LEAST_REPORTS:
                if fleet.tick - member.tick >= MOST_WAITS:
                    member.state, fleet.left = GONE, fleet.left + 1
                    changes.append((stop - 1, key, GONE, member.row, member.time, member.tick))
                continue
            limit = _patience(member, fleet) if member.state == PRESENT else GONE_AFTER * member.wait
            if fleet.tick - member.tick >= limit:
                member.state = (
                    GONE if member.state == SILENT or _leaves_as_others_do(member, fleet) else SILENT
                )
                changes.append((stop - 1, key, member.state, member.row, member.time, member.tick))
    return changes


@leaf
def _leaves_as_others_do(member: Any, fleet: Any) -> bool:
    """In some fleets, such as one of containers, keys come and go all the time."""
    usual = min(fleet.joined, fleet.left) >= 3 and member.reports <= 2 * fleet.longest_life
    fleet.left, fleet.longest_life = fleet.left + 1, max(fleet.longest_life, member.reports)
    return usual


@leaf
def _patience(member: Any, fleet: Any) -> float:
    usual = min(max(LEAST_WAITS, 1.5 * fleet.absences[2]), MOST_WAITS)
    return max(usual * member.wait + 16 * member.scatter, 1.5 * member.second_longest)


@leaf
def _learn(member: Any, fleet: Any) -> None:
    """One long absence teaches nothing. It takes two of a key's own, or three in the fleet."""
    wait = float(fleet.tick - member.tick)
    member.second_longest = max(member.second_longest, min(member.longest, wait))
    member.longest = max(member.longest, wait)
    absence = wait / member.wait
    if member.reports >= LEAST_REPORTS and absence > 2:
        wait = min(wait, 4 * member.wait)
        if absence > fleet.absences[2] and fleet.tick > fleet.absence_tick + 1:
            fleet.absence_tick = fleet.tick
            for place in range(3):
                if absence > fleet.absences[place]:
                    absence, fleet.absences[place] = fleet.absences[place], absence
    rate = 1 / min(member.reports, 100)
    member.wait += rate * (wait - member.wait)
    member.scatter += rate * (abs(wait - member.wait) - member.scatter)
