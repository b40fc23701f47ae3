"""Time zones, by offset, by abbreviation or by their name in the tz database."""

import re
from contextlib import suppress
from functools import lru_cache
from zoneinfo import ZoneInfo

ABBREVIATIONS = {
    name: hours
    for hours, names in {
        -10: "HST", -9: "AKST", -8: "PST AKDT", -7: "MST PDT", -6: "MDT", -5: "EST CDT", -4: "EDT",
        -3.5: "NST", -3: "ADT BRT", -2.5: "NDT", 0: "Z UT UTC GMT WET", 1: "CET MET MEZ BST WEST WAT",
        2: "CEST MEST MESZ EET SAST", 3: "EEST MSK EAT", 5: "PKT", 7: "ICT WIB", 8: "SGT HKT AWST",
        9: "JST KST", 9.5: "ACST", 10: "AEST", 10.5: "ACDT", 11: "AEDT", 12: "NZST", 13: "NZDT",
    }.items()
    for name in names.split()
}  # fmt: skip
SHARED_ABBREVIATIONS = ("CST", "IST", "AST", "GST")
"""Each is in wide use for zones that lie hours apart."""
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?[0-9])(?::?([0-5][0-9]))?", re.I)
_STATED = re.compile(
    r"(?i:(?:UTC|GMT) ?[+-][0-9]{1,2}(?::?[0-9]{2})?)"
    r"|\b(?:Africa|America|Asia|Atlantic|Australia|Europe|Indian|Pacific|US)/[\w/+-]+"
    rf"|(?:^|(?<=[ (\[_,]))(?:{'|'.join([*ABBREVIATIONS, *SHARED_ABBREVIATIONS])})(?=[)\]]|$)"
)


def find_zone(name: str) -> float | ZoneInfo | None:
    """Seconds east of UTC, or a zone that may have summer time. None if the name does not settle it.

    >>> find_zone("GMT-07:00"), find_zone("CEST"), find_zone("CST")
    (-25200.0, 7200.0, None)
    """
    if offset := _OFFSET.fullmatch(name):
        return float(f"{offset[1]}1") * (3600 * int(offset[2]) + 60 * int(offset[3] or 0))
    if name.upper() in ABBREVIATIONS:
        return 3600.0 * ABBREVIATIONS[name.upper()]
    with suppress(KeyError, ValueError, OSError):
        return ZoneInfo(name) if "/" in name else None
    return None


@lru_cache
def zone_stated_in(heading: str) -> str | None:
    """As in "Date Time, GMT-07:00", "time_cet" or "Time (Europe/Berlin)"."""
    if bias := re.fullmatch(r"\(PDH-.*\((-?)([0-9]{1,3})\)", heading):  # Windows counts minutes west
        return "{}{:02}:{:02}".format("+" if bias[1] else "-", *divmod(int(bias[2]), 60))
    found = _STATED.search(heading) or _STATED.search(" " + heading.rpartition("_")[2].upper())
    return found[0] if found else None
