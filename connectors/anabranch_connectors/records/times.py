"""Times as seconds since the epoch: from numbers, from Arrow's own types, and from local times."""

import re
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.config.reading import MAX_COLUMNS
from anabranch_connectors.records.numbers import as_arrow, floats

TIME_NAME = re.compile(
    r"(?:^|[^a-z])(?:date|time|datetime|timestamp|ts|t|epoch|unixtime|datum|zeit|fecha|y+m+d+[hms]*)(?:$|[^a-z])"
    r"|_at$"
)
SPREADSHEET_EPOCH_DAYS = 25_569
YEAR_1990, YEAR_2060, YEAR_10000 = 631_152_000, 2_840_140_800, 253_402_214_400
UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
"""How many make a second. `LONG_UNITS` has how many seconds make one."""
LONG_UNITS = {"min": 60, "h": 3600, "d": 86_400}
UNIT_WORDS = {
    "s": "s|secs?|seconds?", "ms": "ms|msecs?|millis(econds?)?", "us": "[uµμ]s|usecs?|micros(econds?)?",
    "ns": "ns|nanoseconds?", "min": "mins?|minutes?", "h": "h|hrs?|hours?", "d": "d|days?",
}  # fmt: skip


@lru_cache(maxsize=MAX_COLUMNS)
def words(name: str) -> str:
    """In lower case, with "_" where camel case parts them."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


def is_named_like_time(name: str) -> bool:
    return bool(TIME_NAME.search(words(name)))


def named_unit(name: str) -> str | None:
    """As in "Time (ms)" or "elapsed_hours"."""
    ending = r"(?:^|[ _(\[/])(?:{})[)\]]?$"
    return next(
        (unit for unit, spelt in UNIT_WORDS.items() if re.search(ending.format(spelt), words(name))), None
    )


def dating_unit(values: NDArray[np.float64], may_be_days: bool) -> str | None:
    """The unit in which these numbers are recent dates, if there is one. "days" are a spreadsheet's."""
    values = values[np.isfinite(values)]
    for unit in (*UNITS, "days") if may_be_days else UNITS:
        seconds = from_numbers(values, unit)
        if len(values) and np.mean((seconds >= YEAR_1990) & (seconds < YEAR_2060)) > 0.9:
            return unit
    return None


def from_numbers(values: NDArray[np.float64], unit: str) -> NDArray[np.float64]:
    with np.errstate(over="ignore"):
        if unit == "days":
            return np.round((values - SPREADSHEET_EPOCH_DAYS) * LONG_UNITS["d"], 3)
        return values / UNITS[unit] if unit in UNITS else values * LONG_UNITS[unit]


def is_temporal(cells: pa.Array) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def from_temporal(cells: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    return from_numbers(floats(cells.view(pa.int64())), cells.type.unit)


def from_local(seconds: NDArray[np.float64], zone: float | ZoneInfo) -> NDArray[np.float64]:
    """In the hour that comes twice, the times after the step back are the later ones."""
    if not isinstance(zone, ZoneInfo):
        return seconds - zone
    whole = np.floor(np.nan_to_num(seconds).clip(0, YEAR_10000))
    local = as_arrow(whole.astype(np.int64)).view(pa.timestamp("s"))
    early, late = (
        from_temporal(pc.assume_timezone(local, zone.key, ambiguous=which, nonexistent="latest"))
        for which in ("earliest", "latest")
    )
    rows, steps = np.arange(len(seconds)), np.diff(seconds, prepend=np.nan)
    last_back = np.maximum.accumulate(np.where(steps < 0, rows, 0))
    last_plain = np.maximum.accumulate(np.where(early == late, rows, 0))
    return np.where(last_back > last_plain, late, early) + (seconds - whole)


def is_falling(seconds: NDArray[np.float64], fewest_steps: int = 5) -> bool:
    """Whether they run newest first. A few that are out of order, either way, change nothing."""
    if len(seconds) <= fewest_steps:
        return False
    steps = np.diff(seconds[np.isfinite(seconds)])
    return bool(np.count_nonzero(steps < 0) >= max(fewest_steps, 4 * int(np.sum(steps > 0))))
