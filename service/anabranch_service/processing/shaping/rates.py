"""Counters become rates. A counter is a variable that rises, and falls only when it is reset."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.intake.growing import grown
from anabranch_service.processing.grouping import Records

UNDECIDED, COUNTER, GAUGE = 0, 1, 2
RISES, RISES_IF_NAMED = 32, 4
"""How many rises of each key make a counter."""
_POOLED_KEYS = 600  # a larger fleet shows its counters in fewer ticks
RISES_PER_DROP = 16
_DOUBT = 3.0  # for each key: falls that rises have not made up for, beyond which it is a gauge for good
_COUNTER_NAME = re.compile(r"total|counter|cumul|odometer", re.I)
_SURE_NAME = re.compile(r"(?!.*(mem|swap|disk|space|capacity|inode)).*_total(\{.*)?", re.I)
"""Prometheus's way of naming a counter, though sizes are named so too. It may stand still for long."""
_LIKELY_NAME = re.compile(r"(?<![a-z])(sum|count)(?![a-z])", re.I)

_COUNTS = ("kind", "verdict", "needed", "rises", "drops", "keys")
_VARIABLE = np.dtype([("doubt", "f8"), *((name, "i8") for name in _COUNTS)])
_READING = np.dtype([("value", "f8"), ("time", "f8"), ("reset_from", "f8"), ("known", "i8")])


def is_named_like_counter(name: str, timed: bool) -> bool:
    return bool(_COUNTER_NAME.search(name) or (timed and _LIKELY_NAME.search(name)))


@dataclass
class Rates:
    """Rates are per second, or per record where there is no time. A series' first value has none, and nor
    has a reset, since the count before it is lost: both are gaps.

    Attributes:
        stated: Counters by their format's word. `never` are no counters whatever they do.
        last: Each variable's last reading for each key, while it may be a counter.
    """

    stated: tuple[str, ...] = ()
    never: tuple[str, ...] = ()
    places: dict[str, int] = field(default_factory=dict)
    variables: np.ndarray = field(default_factory=lambda: np.zeros(0, _VARIABLE))
    last: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), _READING))

    def named(self, kind: int) -> tuple[str, ...]:
        kinds = self.variables["kind"].tolist()
        return tuple(name for name, place in self.places.items() if kinds[place] == kind)

    def rises(self, name: str) -> int:
        return int(self.variables["rises"][self.places[name]])

    def rewind(self) -> None:
        self.last[:] = 0
        for count in ("doubt", "rises", "drops"):
            self.variables[count] = 0

    def convert(
        self, records: Records, keys: NDArray[np.int64], ends: NDArray[np.bool_]
    ) -> Iterator[tuple[Records, tuple[str, ...]]]:
        """The records in parts, each with the names of its rates. Those change only after one of `ends`."""
        places = self._places(records.variables, records.times is not None)
        watched = np.flatnonzero(self.variables["kind"][places] != GAUGE)
        if not len(watched):
            yield records, self.named(COUNTER)
            return
        self.last = grown(self.last, keys.max(initial=0) + 1, len(self.variables))
        values = records.values[watched].copy(order="C")
        times = np.full(len(records), np.nan) if records.times is None else records.times.copy()
        start = 0
        while start < len(records):
            rates = self.named(COUNTER)
            stop = _convert(values, times, keys, ends, places[watched], self.variables, self.last, start)
            part = records.part(start, stop)
            if rates:
                part = replace(part, values=part.values.copy())
                part.values[watched] = values[:, start:stop]
            yield part, rates
            start = stop

    def _places(self, names: Collection[str], timed: bool) -> NDArray[np.int64]:
        for name in [name for name in names if name not in self.places]:
            place = self.places[name] = len(self.places)
            self.variables = grown(self.variables, place + 1)
            variable = self.variables[place]
            named = is_named_like_counter(name, timed)
            variable["needed"] = RISES_IF_NAMED if named else RISES
            # Records with no time may be sorted by any column.
            possible = name not in self.never and (named or timed)
            sure = name in self.stated or _SURE_NAME.fullmatch(name)
            kind = COUNTER if sure else UNDECIDED if possible else GAUGE
            variable["kind"] = variable["verdict"] = kind
        return np.array([self.places[name] for name in names], np.int64)


@kernel
def _convert(
    values: NDArray[np.float64],
    times: NDArray[np.float64],
    keys: NDArray[np.int64],
    ends: NDArray[np.bool_],
    places: NDArray[np.int64],
    variables: Any,
    readings: Any,
    start: int,
) -> int:
    """Overwrites the counters in `values` (variables, records), up to where a variable's kind changes."""
    changed = False
    for index in range(start, len(times)):
        for row in range(len(places)):
            variable, value = variables[places[row]], values[row, index]
            if variable.kind == GAUGE or not np.isfinite(value):
                continue
            last, rate = readings[keys[index], places[row]], np.nan
            elapsed = times[index] - last.time
            if not last.known:
                variable.keys = max(variable.keys, keys[index] + 1)
            elif elapsed < 0 and not last.known > RISES_IF_NAMED:
                last.known += 1  # out of order, unless it goes on: then the clock was set back
                values[row, index] = np.nan if variable.kind == COUNTER else value
                continue
            elif value < last.value:
                reset = 0 <= value <= last.value / 2
                variable.drops += 1
                variable.doubt += 0.5 if reset else 1.0
                last.reset_from = last.value if value == 0 else 0.0
            else:
                # A meter that showed 0 for a while, and is back where it was, has not counted all that.
                if not 0 < last.reset_from / 2 <= value or last.reset_from < RISES:
                    rate = (value - last.value) / (elapsed if elapsed == elapsed else 1.0)
                if value > last.value:
                    variable.rises += 1
                    variable.doubt = max(0.0, variable.doubt - 1 / RISES_PER_DROP)
                    last.reset_from = 0.0
            last.value, last.time, last.known = value, times[index], 1
            if variable.kind == COUNTER:
                values[row, index] = rate if 0 <= rate < np.inf else np.nan
            if variable.doubt >= _DOUBT * variable.keys or value < 0:
                variable.verdict = GAUGE
            elif variable.verdict == UNDECIDED and variable.rises >= max(
                variable.needed * min(variable.keys, _POOLED_KEYS), RISES_PER_DROP * variable.drops
            ):
                variable.verdict = COUNTER
            changed |= variable.verdict != variable.kind
        if changed and ends[index]:
            for place in places:
                variables[place].kind = variables[place].verdict
            return index + 1
    return len(times)
