"""Numbers, names and times as people read them. All times are shown in UTC."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import chain
from os.path import commonprefix

from anabranch_dashboard.palette import subspace_colour

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def count(value: float, noun: str = "") -> str:
    """12,345, or "1 record" and "2 records" when given a noun."""
    return f"{value:,.0f} {noun}{'' if value == 1 else 's'}" if noun else f"{value:,.0f}"


@lru_cache(maxsize=1_024)  # most of a table's cells, and often the same few values
def number(value: float | None) -> str:
    """A raw value: whole numbers in full, others to five digits."""
    if value is None or not math.isfinite(value):
        return "gap"
    return f"{value:,.0f}" if abs(value) < 1e12 and (abs(value) >= 1e5 or value % 1 == 0) else f"{value:,.5g}"


def rounded(value: float) -> str:
    """Three digits, as in 0.0312 or 1.25M."""
    for size, suffix in ((1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")):
        if 0.9995 * size <= abs(value) < 999.5 * size:
            return f"{value / size:.3g}{suffix}"
    return f"{value:.3g}"


def percent(share: float) -> str:
    if 0 < share < 0.0001:
        return "<0.01%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.0%}" if share == 0 or share >= 0.095 else f"{share * 100:.2g}%"


def moment(time: float | None) -> str:
    """Empty where there is no time, or none that a calendar holds."""
    if time is None or not -6e10 < time < 2.5e11:
        return ""
    return f"{_EPOCH + timedelta(seconds=time):%Y-%m-%d %H:%M:%S}"


def clock_labels(times: list[float]) -> list[str]:
    """For an axis: as much of each time as tells it from the others."""
    days = (max(times) - min(times)) / 86_400
    part = slice(0, 10) if days > 30 else slice(5, 16) if days > 0.2 else slice(11, 19)
    return [moment(time)[part] for time in times]


def duration(seconds: float) -> str:
    for size, unit in ((86_400, "days"), (3_600, "h"), (60, "min")):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"


def shortened(name: object, most: int) -> str:
    """Cut in the middle, since names often differ at their ends."""
    text = " ".join(str(name).split())
    return text if len(text) <= most else f"{text[: (most - 1) // 2]}…{text[-(most // 2) :]}"


def shortened_apart(names: Iterable[object], most: int = 20) -> dict[str, str]:
    """Each name's label. Those that would be cut to the same text keep the part in which they differ.

    >>> list(shortened_apart(["plant.line_1.bearing.celsius", "plant.line_2.bearing.celsius"]).values())
    ['plant…line_1.beari…', 'plant…line_2.beari…']
    """
    labels = {str(name): shortened(name, most) for name in names}
    for alike in _sharing(labels):
        shared = len(commonprefix(alike))  # noqa: RUF071 (these are no paths)
        start = max(0, shared - most // 4)
        for name in alike:
            head, rest = name[: min(start, most // 4)], name[start:]
            labels[name] = f"{head}…{rest[: most - len(head) - 3]}…"
    for place, name in enumerate(chain.from_iterable(_sharing(labels)), 1):
        labels[name] = f"{labels[name][:-4]}… #{place}"
    return labels


def _sharing(labels: dict[str, str]) -> list[list[str]]:
    names = defaultdict(list)
    for name, label in labels.items():
        names[label].append(name)
    return [alike for alike in names.values() if len(alike) > 1]


FILTERS: dict[str, Callable[..., str]] = {
    "counted": count,
    "number": number,
    "rounded": rounded,
    "percent": percent,
    "moment": moment,
    "duration": duration,
    "subspace_colour": subspace_colour,
}
