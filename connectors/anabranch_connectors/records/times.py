"""Dates and times, as seconds since the epoch. A time with no zone is taken as UTC."""

import re
import warnings
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.config.reading import DateOrder
from anabranch_connectors.records.numbers import floats

ISO = "ISO8601"
AMBIGUOUS = "ambiguous"
DATE = re.compile(
    r"(?!\d\.\d+\.\d\d(?!\d))"  # a version, such as 1.2.10
    r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}(?![\d.])|\d{4}[-/.]\d\d?[-/.]\d\d?(?![\d.])|\d{8}T\d{4}"
    r"|(?:[a-z]{3,9},? )?(?:\d\d?[ /-][a-z]{3,9}\.?[ /-]|[a-z]{3,9}\.? +\d\d?,? )\d{2,4}",
    re.I,
)
CLOCK = r"^(?P<h>\d\d?):(?P<m>\d\d)(?::(?P<s>\d\d(?:[.,]\d+)?))? ?(?P<half>[AaPp]?)[Mm]?$"
TIME_NAME = re.compile(r"(?:^|[^a-z])(?:date|time|datetime|timestamp|ts|t|epoch|unixtime)(?:$|[^a-z])|_at$")
SECONDS_A_DAY = 86_400.0
SPREADSHEET_EPOCH_DAYS = 25_569
YEAR_2000, YEAR_2100, YEAR_10000 = 946_684_800, 4_102_444_800, 253_402_214_400
UNITS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def is_named_like_time(name: str) -> bool:
    return bool(TIME_NAME.search(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()))


def number_unit(name: str, values: NDArray[np.float64]) -> str | None:
    """The unit in which these numbers are dates of this century, if there is one."""
    values = values[np.isfinite(values)]
    for unit in (*UNITS, "days") if re.search("date|stamp", name, re.I) else UNITS:
        seconds = from_numbers(values, unit)
        if len(values) and np.mean((seconds >= YEAR_2000) & (seconds < YEAR_2100)) > 0.9:
            return unit
    return None


def from_numbers(values: NDArray[np.float64], unit: str) -> NDArray[np.float64]:
    if unit == "days":
        return np.round((values - SPREADSHEET_EPOCH_DAYS) * SECONDS_A_DAY, 3)
    return values / UNITS[unit]


def is_temporal(cells: pa.Array) -> bool:
    return pa.types.is_timestamp(cells.type) or pa.types.is_date(cells.type)


def from_temporal(cells: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_date(cells.type):
        cells = cells.cast(pa.timestamp("s"), safe=False)
    return from_numbers(floats(cells.view(pa.int64())), cells.type.unit)


def text_format(cells: pa.Array, order: DateOrder | None) -> str | None:
    """The format of strings that are mostly dates; `AMBIGUOUS` if day and month could be either way round."""
    sample = [cell for cell in cells.drop_null()[:20].to_pylist() if cell]
    dates = [cell for cell in sample if DATE.match(cell)]
    if 2 * len(dates) <= len(sample):
        return None
    if re.match(r"\d{4}-\d\d-\d\d|\d{8}T", dates[0]):
        return ISO
    from pandas.tseries.api import guess_datetime_format

    year_first = re.match(r"\d{4}", dates[0])
    if order is None and re.match(r"\d+\.", dates[0]):
        order = "dmy"
    formats = {}
    with warnings.catch_warnings(action="ignore"):
        for day_first in [False] if year_first else [order == "dmy"] if order else [False, True]:
            guess = guess_datetime_format(dates[0], dayfirst=day_first)
            form = guess or _spreadsheet_format(dates[0], day_first)
            formats[form] = _by_pandas(cells, form)
    counts = {form: np.isfinite(seconds).sum() for form, seconds in formats.items()}
    best = [form for form, count in counts.items() if count == max(counts.values())]
    if 2 * counts[best[0]] < len(dates):
        return None
    named_month = re.search("[a-z]{3}", dates[0].split(":")[0], re.I)
    return AMBIGUOUS if len(best) > 1 and not named_month else best[0]


def _spreadsheet_format(date: str, day_first: bool) -> str:
    """pandas guesses no format for a year of two digits, or for some hours with AM and PM."""
    found = re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d(\d\d)?( \d+:\d+)?(:\d+)?( [AP]M)?", date)
    if not found:
        return "mixed dmy" if day_first else "mixed"
    mark, century, minutes, seconds, half = found.groups("")
    day = mark.join((*(("%d", "%m") if day_first else ("%m", "%d")), "%Y" if century else "%y"))
    return day + (minutes and (" %I:%M" if half else " %H:%M")) + (seconds and ":%S") + (half and " %p")


def from_text(cells: pa.Array, form: str) -> NDArray[np.float64]:
    """NaN where a cell is null or no date."""
    if form == ISO:
        for zone in (None, "UTC"):
            with suppress(pa.ArrowInvalid):
                return from_temporal(cells.cast(pa.timestamp("us", zone)))
    seconds = _by_pandas(cells, form)
    # Writers drop the parts that are zero, so one column may hold several forms.
    failed = np.flatnonzero(np.isnan(seconds) & np.asarray(cells.is_valid()))
    again = [
        row for row, cell in zip(failed, cells.take(failed).to_pylist(), strict=True) if DATE.match(cell)
    ]
    if again:
        month_first, day_first = (_by_pandas(cells.take(again), order) for order in ("mixed", "mixed dmy"))
        if form.startswith(("%d", "%m")):
            seconds[again] = day_first if form.startswith("%d") else month_first
        else:
            year_first = np.asarray(pc.match_substring_regex(cells.take(again), r"^\d{4}"))
            seconds[again] = np.where(year_first | (month_first == day_first), month_first, np.nan)
    return seconds


def _by_pandas(cells: pa.Array, form: str) -> NDArray[np.float64]:
    import pandas as pd

    with warnings.catch_warnings(action="ignore"):
        dates = pd.to_datetime(
            cells.to_pandas(),
            format=form.removesuffix(" dmy"),
            dayfirst=form.endswith("dmy"),
            errors="coerce",
            utc=True,
        )
    return np.array(from_temporal(pa.array(dates.dt.as_unit("us"))))


def is_clock(cells: pa.Array) -> bool:
    sample = cells.drop_null()[:20].to_pylist()
    return 2 * sum(bool(re.match(CLOCK, cell)) for cell in sample) > len(sample)


def from_clock(cells: pa.Array) -> NDArray[np.float64]:
    """Times of day, as seconds since midnight."""
    parts = pc.extract_regex(pc.replace_substring(cells, ",", "."), CLOCK).flatten()
    hours, minutes, seconds = (floats(pc.utf8_lpad(part, 1, "0")) for part in parts[:3])
    half = np.asarray(pc.utf8_lower(parts[3]))
    hours = np.where(half == "", hours, hours % 12 + 12 * (half == "p"))
    return 3600 * hours + 60 * minutes + seconds
