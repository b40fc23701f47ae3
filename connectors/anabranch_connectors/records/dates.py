"""Dates and times of day, as people and loggers write them."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.records.numbers import floats

Values = NDArray[np.float64]

SECONDS_A_DAY = 86_400.0
ORDERS = ("dmy", "mdy", "ymd")
MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?:{'|'.join(MONTHS)})[a-z]{{0,6}}"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? +)?"
_DAY = (
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:[-/ 年]|\. ?) ?(?P<b>\d\d?|{_MONTH})[-/., 月]{{1,2}}"
    r"(?P<c>\d{4}|\d\d?)"
)
_TIME = (
    r"(?P<h>\d\d?)(?:[:.h]?(?P<m>\d\d)(?:[:.]?(?P<s>\d\d)(?:[.,:]?(?P<f>\d{1,9}))?)?)?"
    r"(?: ?(?P<half>[ap])\.?m\.?)?"
    r" ?(?P<zone>Z|[a-z]{2,5}|[a-z]+/[\w/+-]+|(?:UTC|GMT)? ?[+-]\d\d?(?::?\d\d)?)?(?: [a-z]{3,5}| ?[(\[].*)?"
)
DATE = rf"(?i)^{_WEEKDAY}{_DAY}[.日]?(?:(?:[T_:, @-]{{1,3}}| at ){_TIME})?$"
CLOCK = rf"(?i)^{_TIME}$"
_NO_DATE = r"(\d\.\d+\.\d\d?|\d\d?\.\d+\.\d)($|[-+])|\d{8,}\.\d+$"
"""A version, such as 1.2.10, or a number."""
_MAY_BE_DATE = re.compile(r"\d[^\d.,]+\d|\d\.\d+\.\d|\d[.,] \d")
RESPELLINGS = (
    (r"^\[(.*)\]$", r"\1"),
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)(?:[T_: -]?(\d\d.*))?$", r"\1-\2-\3 \4"),
    (r"^(\d{4}-\d\d-\d\dT[^/]+)/\d{4}-.*$", r"\1"),  # an interval, by its start
    (r"([ _T]\d\d)-(\d\d)-(\d\d)$", r"\1:\2:\3"),
    (r"^(.* \d\d?) (\d\d:\d\d:\d\d.*) (\d{4})$", r"\1 \3 \2"),  # as C's ctime writes it
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
)


def are_dates(sample: list[str]) -> bool:
    """Whether most are whole dates. Digits alone may be anything, and so are not."""
    count = 0
    for cell in filter(_MAY_BE_DATE.search, sample):
        if len(cell) < 100:
            for pattern, plain in RESPELLINGS:
                cell = re.sub(pattern, plain, cell).strip()
            found = re.match(DATE, cell)
            # In "Apr 8 21:00", 21 is no year.
            count += bool(
                found
                and not re.match(_NO_DATE, cell)
                and not re.match(r" \d\d?:", cell[found.start("c") - 1 :])
            )
    return 2 * count > len(sample)


def are_clocks(sample: list[str]) -> bool:
    return 2 * sum(":" in cell[:3] and bool(re.match(CLOCK, cell)) for cell in sample) > len(sample)


def each_distinct(cells: pa.Array, meaning: Callable[[str], float]) -> Values:
    """For strings with few spellings. NaN for null."""
    coded = cells.dictionary_encode()
    meanings = np.array([*map(meaning, coded.dictionary.to_pylist()), np.nan], float)
    return meanings[np.nan_to_num(floats(coded.indices), nan=-1).astype(int)]


def number_or_month(text: str) -> float:
    if text[:3].lower() in MONTHS:
        return MONTHS.index(text[:3].lower()) + 1
    return float(text) if re.fullmatch(r"[0-9]{1,9}(\.[0-9]*)?", text) else np.nan


def midnight(year: Values, month: Values, day: Values) -> Values:
    """Seconds since the epoch, or NaN for a day that does not exist. Years 69 to 99 are of the 1900s."""
    year = year + np.where(year < 69, 2000, np.where(year < 100, 1900, 0))
    is_good = (year < 10_000) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(is_good, 12 * (year - 1970) + month - 1, 0).astype(int).astype("M8[M]")
    first, following = (each.astype("M8[D]").astype(float) for each in (months, months + 1))
    return np.where(is_good & (day <= following - first), (first + day - 1) * SECONDS_A_DAY, np.nan)


class Written(NamedTuple):
    """Cells taken apart. `clock` is in seconds since midnight, and `zone` is "" where a cell names none."""

    parts: dict[str, pa.Array]
    clock: Values
    zone: pa.Array

    def readings(self) -> dict[str, Values]:
        """The times in each order of day, month and year. A long year or a month's name overrules it."""
        a, b, c = (each_distinct(self.parts[name], number_or_month) for name in "abc")
        long_a, named_b, long_c = (floats(pc.binary_length(self.parts[name])) > 2 for name in "abc")
        short_a = floats(pc.binary_length(self.parts["a"])) < 2
        dmy, mdy, ymd = midnight(c, b, a), midnight(c, a, b), midnight(a, b, c)
        either = np.where(named_b, dmy, mdy), np.where(long_c | short_a, np.nan, ymd)
        plain = np.where(a > 99, ymd, mdy)
        return {
            order: np.where(long_a, plain, np.where(named_b & long_c, dmy, days)) + self.clock
            for order, days in zip(ORDERS, (dmy, *either), strict=True)
        }


def taken_apart(cells: pa.Array, pattern: str) -> Written:
    """By `DATE` or `CLOCK`."""
    sample = cells.drop_null()[:20].to_pylist() if pattern == DATE else []
    for respelt, plain in RESPELLINGS:
        if any(re.search(respelt, cell[:100]) for cell in sample):
            cells = pc.utf8_rtrim(pc.replace_substring_regex(cells, respelt, plain), " ")
    found = pc.extract_regex(cells, pattern)
    parts = dict(zip((field.name for field in found.type), found.flatten(), strict=True))
    hour, minute, second, fraction = (floats(pc.utf8_lpad(parts[name], 1, "0")) for name in "hmsf")
    half = each_distinct(parts["half"], lambda letter: {"a": 0, "p": 12}.get(letter.lower(), np.nan))
    clock = 3600 * np.where(np.isnan(half), hour, hour % 12 + half) + 60 * minute + second
    clock += fraction / 10 ** floats(pc.binary_length(parts["f"]))
    is_good = (minute < 60) & (second <= 60) & (clock <= SECONDS_A_DAY if pattern == DATE else True)
    return Written(parts=parts, clock=np.where(is_good, clock, np.nan), zone=parts["zone"])


def likeliest(readings: dict[str, Values]) -> list[str]:
    """The orders that read the most cells; or one of them, if its times are far steadier than the others'."""
    counts = {order: np.count_nonzero(~np.isnan(seconds)) for order, seconds in readings.items()}
    best = [order for order in readings if counts[order] == max(counts.values())]
    ranked = sorted(
        best, key=(unsteadiness := {order: _unsteadiness(readings[order]) for order in best}).__getitem__
    )
    least = unsteadiness[ranked[0]]
    # Times that are unsteady either way, such as an hour of each day or of each month, settle less.
    return [
        order for order in ranked if unsteadiness[order] <= (3 if least < 2 * counts[order] else 100) * least
    ]


def _unsteadiness(seconds: Values) -> float:
    """How far the steps stray from the usual one, in all, counted in usual steps."""
    steps = np.abs(np.diff(seconds[~np.isnan(seconds)]))
    if len(steps := np.sort(steps[steps > 0])) < 3:
        return 1.0
    return 1 + float(np.abs(steps / steps[len(steps) // 3] - 1).sum())
