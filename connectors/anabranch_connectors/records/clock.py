"""Each record's time: which columns hold it, in what notation and in which zone.

The column of role "time" has the date, or the year. Those of role "clock" add the other parts.
"""

import re
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from anabranch.errors import InputError
from anabranch_connectors.config.zones import SHARED_ABBREVIATIONS, find_zone, zone_stated_in
from anabranch_connectors.records import dates, numbers, times
from anabranch_connectors.records.columns import FIXED_ROLES, SETTLED_AFTER, Column, Columns, is_numeric
from anabranch_connectors.records.dates import SECONDS_A_DAY, Values
from anabranch_connectors.records.pieces import quoted

SAMPLE = 20
GAPS = frozenset(numbers.gap_spellings(()))
UNORDERED = "dates"
"""The notation of dates that have not shown the order of their day, month and year, or had to."""
REASON = FIXED_ROLES["time"][1]
PARTS = {
    "year": ("year|yr|yy|yyyy", 2100),
    "month": ("month|mon|mo|mm", 12),
    "day": ("day|dy|dd", 31),
    "day of year": ("doy|day.?of.?year|jday|julian.?day", 366),
    "hour": ("hour|hr|hh", 24),
    "hhmm": ("hhmm|hr.?mn|hour.?minute|time|utc|gmt|[ecmp]st", 2400),
    "minute": ("minute|min|mn|mi|mm", 59),
    "second": ("second|sec|ss", 60),
}
"""The names of each part of a time that has a column of its own, and its largest value."""
NEEDS = {"month": "year", "day": "month", "day of year": "year", "minute": "hour", "second": "minute"}
ZONE_NAME = re.compile(r"tz(_cd)?|time.?zone|utc.?offset", re.I)
STATED_ORDERS = {"dmy": r"dd\W?mm\W?yy", "mdy": r"mm\W?dd\W?yy|^\(PDH-", "ymd": r"yy\W?mm\W?dd"}


class Reading(NamedTuple):
    """Seconds, or NaN. Those that are `local` lie in the cells' own `zones`, or else in the table's."""

    seconds: Values
    local: bool = True
    zones: pa.Array | None = None


@np.errstate(invalid="ignore")  # a time may be infinite
def record_times(
    cells: dict[str, pa.Array], columns: Columns, ahead: bool
) -> tuple[Values, dict[str, Values]]:
    """The records' times, and what each column gave to them, the leading one first.

    It gives their roles to the columns of the time, so call it before `Columns.learn`.
    """
    filled = {name: array for name, array in cells.items() if array.null_count < len(array)}
    read = _dated(filled, columns, ahead)
    new = [
        name for name in filled if (columns.known[name].role, columns.known[name].stated) == ("empty", None)
    ]
    if new:
        _find_parts(new, filled, columns, next(iter(read.values()), None))
    parts: dict[str, Values] = {}
    for name in (name for name in columns.named("time", "clock") if name in cells and name not in read):
        notation = columns.known[name].notation
        if notation in PARTS:
            parts[notation] = dates.each_distinct(numbers.strings(cells[name]), dates.number_or_month)
            read[name] = Reading(np.where(parts[notation] <= PARTS[notation][1], 0.0, np.nan))
        elif columns.known[name].role == "clock":
            written = dates.taken_apart(numbers.strings(cells[name]), dates.CLOCK)
            read[name], parts["clock"] = Reading(0 * written.clock, zones=written.zone), written.clock
    if not read:
        return np.empty(0), {}
    seconds = sum((reading.seconds for reading in read.values()), np.zeros(1))
    if "year" in parts:
        one = np.ones(len(seconds))
        days = dates.midnight(parts["year"], parts.get("month", one), parts.get("day", one))
        seconds = seconds + days + (parts.get("day of year", one) - 1) * SECONDS_A_DAY
        read[next(iter(read))] = Reading(days)
    hhmm = parts.get("hhmm", 0)
    clock = 3600 * (parts.get("hour", 0) + hhmm // 100) + 60 * (parts.get("minute", 0) + hhmm % 100)
    if parts:
        clock = clock + parts.get("second", 0) + parts.get("clock", 0)
        seconds = np.where(seconds % SECONDS_A_DAY == 0, seconds + clock, seconds)
    if all(reading.local for reading in read.values()):
        seconds = _in_utc(seconds, read, cells, columns)
    seconds = np.where(np.abs(seconds) < times.YEAR_10000, seconds, np.nan)
    return seconds, {name: reading.seconds for name, reading in read.items()}


def _dated(cells: dict[str, pa.Array], columns: Columns, ahead: bool) -> dict[str, Reading]:
    """Reads the column that is the time; or else the first that holds dates, which then is."""
    found: dict[str, Reading] = {}
    known = [name for name in columns.named("time") if name in cells]
    for name in known[:1]:
        column = columns.known[name]
        if column.notation not in PARTS and (reading := _read(name, column, cells[name], columns, ahead)):
            found[name] = reading
    for name, array in cells.items():
        column = columns.known[name]
        if column.stated or (
            column.role != "empty" and (column.role, column.notation) != ("text", UNORDERED)
        ):
            continue
        is_open = not (known or found or columns.options.time)
        if is_open and (reading := _read(name, column, array, columns, ahead)):
            found[name], column.role = reading, "time"
            column.reason = REASON + ", read as a spreadsheet's serial dates" * (column.notation == "days")
        elif column.role == "empty" and (times.is_temporal(array) or dates.are_dates(_sample(array))):
            column.role, column.reason, column.seen = "text", "dates, shown with the records", SETTLED_AFTER
    return found


def _sample(cells: pa.Array) -> list[str]:
    """The first texts that are not gaps."""
    if cells.type != numbers.TEXT:
        return []
    cells = cells.drop_null() if cells.null_count else cells
    if GAPS.isdisjoint(sample := cells[:SAMPLE].to_pylist()):
        return sample
    return cells.filter(pc.invert(pc.is_in(cells, pa.array(list(GAPS)))))[:SAMPLE].to_pylist()


def _read(name: str, column: Column, cells: pa.Array, columns: Columns, ahead: bool) -> Reading | None:
    """None for a column that does not hold dates, or not in an order that is known."""
    if times.is_temporal(cells):
        return Reading(times.from_temporal(cells), local=getattr(cells.type, "tz", None) is None)
    is_time, sample = column.role == "time", _sample(cells)
    if (is_time or times.is_named_like_time(name)) and (
        values := _numbers(cells, sample, columns)
    ) is not None:
        if (packed := _packed_dates(values)) is None:
            return _from_numbers(name, column, values, ahead)
        return _from_text(name, column, packed, columns, ahead)
    if (is_time and column.notation) or dates.are_dates(sample):
        return _from_text(name, column, numbers.strings(cells), columns, ahead)
    if is_time and dates.are_clocks(sample):
        column.role = "clock"
    elif is_time and (sample or cells.type != numbers.TEXT):
        found = quoted(cells.drop_null()[0].as_py())
        raise InputError(f"the time's column {quoted(name)} holds {found}, which is no date or number.")
    return None


def _numbers(cells: pa.Array, sample: list[str], columns: Columns) -> Values | None:
    """None unless the first are mostly numbers."""
    missing = columns.options.missing
    if not is_numeric(cells) and 2 * numbers.kinds(sample, missing).count(True) <= len(sample):
        return None
    try:
        values = numbers.floats(cells)
    except pa.ArrowInvalid:
        marks, cells = columns.options.decimal or columns.decimal or ",.", numbers.tidied(cells, missing)
        values = max(
            (numbers.parsed(cells, mark)[0] for mark in marks), key=lambda read: np.isfinite(read).sum()
        )
    return values if np.isfinite(values).any() else None


def _packed_dates(values: Values) -> pa.Array | None:
    """As text, numbers such as 202410262200: a date, and perhaps an hour, a minute and a second."""
    is_number = np.abs(values) < 1e18
    first = values[is_number][:SAMPLE]
    if (
        not len(first)
        or not re.fullmatch(r"(19|20)\d{6}(\d\d){0,3}|20\d{15}", f"{first[0]:.0f}")
        or any(first % 1)
    ):
        return None
    digits = numbers.as_arrow(np.where(is_number, values, 0).astype(np.int64)).cast(numbers.TEXT)
    cells = pc.if_else(is_number, digits, None)
    read = dates.taken_apart(cells.drop_null()[:SAMPLE], dates.DATE).readings()["ymd"]
    return cells if np.isfinite(read).mean() > 0.9 else None


def _from_numbers(name: str, column: Column, values: Values, ahead: bool) -> Reading | None:
    first, unit = values[np.isfinite(values)][:SETTLED_AFTER], column.notation
    if unit not in (*times.UNITS, *times.LONG_UNITS, "days"):
        # A "response time" in nanoseconds may be as large as a date, but it does not keep rising or falling.
        steps = np.diff(first)
        if column.role != "time" and min(np.sum(steps < 0), np.sum(steps > 0)) > len(first) / 3:
            return None
        named = times.named_unit(name)
        unit = times.dating_unit(first, not named and bool(re.search("dat[eu]|stamp|^time$", name, re.I)))
        unit = unit or ((named or "s") if column.role == "time" else None)
    elif ahead and unit in times.UNITS and not times.named_unit(name):
        unit = times.dating_unit(first, False) or unit  # another file may count in another unit
    if unit is None:
        return None
    column.notation = unit
    return Reading(times.from_numbers(values, unit), local=unit == "days")


def _from_text(name: str, column: Column, cells: pa.Array, columns: Columns, ahead: bool) -> Reading | None:
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            cells[:1].cast(pa.timestamp("us", zone))  # a cast that fails words an error for every cell
            seconds = times.from_temporal(cells.cast(pa.timestamp("us", zone)))
            column.notation = column.notation or UNORDERED
            return Reading(seconds, local=zone is None)
    # Until the order is known, the last dates of earlier input help to show which is steady.
    earlier = len(column.strays)
    both = pa.concat_arrays([pa.array(column.strays, numbers.TEXT), cells]) if earlier else cells
    written = dates.taken_apart(both, dates.DATE)
    readings = written.readings()
    orders = _orders(name, column, readings, _sample(cells), columns, ahead)
    seconds = readings[orders[0]]
    if column.role == "empty" and 2 * np.count_nonzero(np.isnan(seconds)) > len(cells) + cells.null_count:
        return None
    differs = np.any([readings[order] != seconds for order in orders], axis=0) & ~np.isnan(seconds)
    column.notation = orders[0] if len(orders) == 1 else UNORDERED
    # Dates that need no order, as ISO 8601's, leave nothing to remember.
    kept = both.drop_null()[-SAMPLE:].unique().to_pylist() if len(orders) > 1 else []
    column.strays = [cell[:100] for cell in kept if not cell[:4].isdecimal()]
    if 2 * np.count_nonzero(differs) <= np.count_nonzero(~np.isnan(seconds)):
        return Reading(np.where(differs, np.nan, seconds)[earlier:], zones=written.zone[earlier:])
    doubt = (
        f"dates such as {quoted(both[int(differs.argmax())])}, whose order could be read in two ways. "
        f"Pass --date-order {' or '.join(sorted(orders))} to use them as the time."
    )
    if columns.options.time is not None:
        raise InputError(f"column {quoted(name)} holds {doubt}")
    column.role, column.reason, column.seen = "text", doubt, SETTLED_AFTER
    return None


def _orders(
    name: str, column: Column, readings: dict[str, Values], sample: list[str], columns: Columns, ahead: bool
) -> list[str]:
    """By the option; else the column's name, the stream's earlier dates, these dates, or custom."""
    named = (order for order, pattern in STATED_ORDERS.items() if re.search(pattern, name, re.I))
    if stated := next(named, "") if columns.options.date_order is None else columns.options.date_order:
        return [stated]
    # The first format stored a pattern for strptime.
    known = {"%d": "dmy", "%m": "mdy"}.get((column.notation or "")[:2], (column.notation or "")[-3:])
    unread = {order: np.count_nonzero(np.isnan(seconds)) for order, seconds in readings.items()}
    if known in readings and (
        not ahead or unread[known] <= min(unread.values()) + len(readings[known]) // 20
    ):
        return [known]
    orders, first = dates.likeliest(readings), "".join(sample[:1])
    if "dmy" in orders and re.match(r"\d\d?\W[a-z]{3}\w*\W\d\d\b", first, re.I):
        return ["dmy"]
    is_day_first = "dmy" in orders and re.match(r"\d\d?\.", first)
    return [order for order in orders if not (order == "mdy" and is_day_first)]


def _find_parts(new: list[str], cells: dict[str, pa.Array], columns: Columns, dated: Reading | None) -> None:
    """Among the new columns: a time's year, month, day and so on, or a time of day."""
    parts: dict[str, str] = {}
    for part, (pattern, most) in PARTS.items():
        named = filter(re.compile(rf"({pattern})([ _(]+utc\)?)?", re.I).fullmatch, new)
        for name in named if NEEDS.get(part) in (None, *parts) else ():
            if name not in parts.values():
                first = numbers.strings(cells[name].drop_null()[:SETTLED_AFTER])
                values = dates.each_distinct(first, dates.number_or_month)
                # A plain "time" may be in hours or in seconds, unless its values show hours and minutes.
                is_sure = name.lower() != "time" or (np.all(values % 100 < 60) and np.any(values >= 100))
                if is_sure and np.mean(values <= most) > 0.9:
                    parts.setdefault(part, name)
    if "year" not in parts and {"month", "day", "hour"} <= {name.lower() for name in new}:
        for name in (name for name in new if name.lower() in PARTS):
            columns.known[name].role, columns.known[name].reason = "left_out", "a part of a time with no year"
        return
    has_date = "year" in parts and ("month" in parts or "day of year" in parts)
    leads = has_date and dated is None and columns.options.time is None
    lacks_hour = dated is not None and not np.any(dated.seconds % SECONDS_A_DAY > 0)
    for part, name in parts.items():
        column = columns.known[name]
        if leads or (lacks_hour and part in ("hour", "hhmm", "minute", "second")):
            column.role, column.reason, column.notation = "time" if part == "year" else "clock", REASON, part
        elif has_date:
            column.role, column.reason = "left_out", "a part of the records' time"
    if any(
        columns.known[name].notation not in PARTS.keys() - {"hour", "hhmm"}
        for name in columns.named("clock")
        if name in cells
    ):
        return
    for before, name in pairwise(["", *cells]):
        column, follows = columns.known[name], before and columns.known[before].role in ("time", "clock")
        may_be = column.role == "empty" and (follows or times.is_named_like_time(name))
        if may_be and dates.are_clocks(_sample(cells[name])):
            column.role, column.reason = "clock", "the time of day"
            return


def _in_utc(
    seconds: Values, read: dict[str, Reading], cells: dict[str, pa.Array], columns: Columns
) -> Values:
    """By each record's own zone; else by the option, the header or the lines above it. Else they are UTC."""
    asked, names = columns.options.timezone, list(cells)

    def shifted(local: Values, name: str | None) -> Values:
        if not name or (asked and find_zone(name) is None):
            name = asked or "UTC"
        if (zone := find_zone(name)) is None:
            kind = (
                "names several zones" if name.upper() in SHARED_ABBREVIATIONS else "is no zone that is known"
            )
            raise InputError(
                f"its times are in {quoted(name)}, which {kind}. Pass --timezone, such as Asia/Kolkata."
            )
        return times.from_local(local, zone)

    usual = asked or next(filter(None, map(zone_stated_in, read)), columns.zone)
    after = max(map(names.index, read)) + 1
    beside = [
        cells[name] for name in names[after : after + 1] if ZONE_NAME.fullmatch(name) and _sample(cells[name])
    ]
    for own in (*(reading.zones for reading in read.values()), *beside):
        if own is not None and any(spellings := own.unique().to_pylist()):
            coded, seconds = dates.each_distinct(own, spellings.index), seconds.copy()
            for code, name in enumerate(spellings):
                rows = np.isnan(coded) if name is None else coded == code
                seconds[rows] = shifted(seconds[rows], name or usual)
            return seconds
    return shifted(seconds, usual) if usual else seconds
