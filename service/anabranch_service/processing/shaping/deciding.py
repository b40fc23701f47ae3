"""Decides a stream's shape from its first records."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from anabranch.intake.variables import MAX_VARIABLES
from anabranch_service.processing.grouping import Records
from anabranch_service.processing.shaping.codes import codes_of, pairs, text_of
from anabranch_service.processing.shaping.rates import is_named_like_counter
from anabranch_service.processing.shaping.shape import FRAGMENTS, Shape

ENOUGH_TICKS = 6
_MOST_CANDIDATES, _MOST_KEY_COLUMNS = 8, 3
_ONE_OF = r"( id| name| no| number| key)?"
_MACHINE = re.compile(r"(device|host|hostname|machine|node|instance|server|inverter|turbine|meter)" + _ONE_OF)
_DEVICE = re.compile(
    rf"{_MACHINE.pattern}|(asset|station|site|vehicle|pod|container|equipment|pump|engine|serial){_ONE_OF}"
    r"|(source )?key|(unit|sensor) (id|no|number)"
)
_SERIES_NAME = re.compile(
    r"(tag|metric|field|variable|signal|parameter|param|measure|measurement|sensor|channel|point|item|series"
    r"|name|quantity|topic)( ?name| ?id| ?path)?"
)
_VALUE = re.compile(r"((float|double|numeric|metric|tag|measure) )?(value|val|reading|v|wert|valeur|valor)")


class Urgency(IntEnum):
    """`SOON`: a live stream's group is due. `NOW`: no more records will be looked at."""

    NONE, SOON, NOW = range(3)


def _is(pattern: re.Pattern[str], name: str) -> bool:
    """By the words of the name's last part: "tags.deviceId" is "device id"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name.rpartition(".")[2])
    return bool(pattern.fullmatch(" ".join(words).lower()))


@dataclass
class _Series:
    """How the records behave if `columns` name their series.

    Attributes:
        clashes: The share of records with the time and the series of another.
        regular: The share of waits between a series' records that are near its median wait.
        period: The median wait.
    """

    columns: tuple[str, ...]
    codes: NDArray[np.int64]
    count: int
    clashes: float
    regular: float
    period: float

    @property
    def apart(self) -> bool:
        return self.clashes <= 0.02

    @property
    def ticks(self) -> float:
        return len(self.codes) / self.count


def _series(columns: tuple[str, ...], codes: NDArray[np.int64], times: NDArray[np.float64]) -> _Series:
    order = np.lexsort((times, codes))
    waits, owners = np.diff(times[order]), codes[order][1:]
    within = np.diff(codes[order]) == 0
    clashes, kept = np.count_nonzero(within & (waits == 0)) / len(codes), within & (waits > 0)
    waits, owners, count = waits[kept], owners[kept], int(codes.max()) + 1
    if not len(waits):
        return _Series(columns, codes, count, clashes, 0.0, 0.0)
    sizes = np.bincount(owners)
    usual = waits[np.lexsort((waits, owners))][(sizes.cumsum() - sizes + (sizes - 1) // 2)[owners]]
    regular = float(np.mean(np.abs(waits - usual) <= usual / 4))
    return _Series(columns, codes, count, clashes, regular, float(np.median(waits)))


class _FirstRecords:
    def __init__(self, records: Records) -> None:
        self.records = records
        self.timed = records.times is not None and bool(np.isfinite(records.times).any())
        self.times = (
            records.times if self.timed and records.times is not None else np.arange(len(records), 0, -1.0)
        )
        counts = np.unique(self.times, return_counts=True, equal_nan=False)[1]
        self.moments, self.repeating = len(counts), 2 * counts[counts > 1].sum() >= len(records)
        present = np.isfinite(records.values).sum(axis=1)
        self.numbers = {
            name: records.values[row] for row, name in enumerate(records.variables) if present[row]
        }
        numbered = [
            name
            for name, values in self.numbers.items()
            if _is(_DEVICE, name) and self.repeating and np.array_equal(values, np.trunc(values))
        ]
        text = records.text
        self.text = [n for n in text.column_names if n != records.label and text[n].null_count < len(records)]
        self.candidates = sorted(
            [*self.text, *numbered], key=lambda name: not (_is(_DEVICE, name) or _is(_SERIES_NAME, name))
        )
        self._codes: dict[str, NDArray[np.int64]] = {}

    def codes(self, column: str) -> NDArray[np.int64]:
        if column == FRAGMENTS and column not in self._codes:
            firsts = np.isfinite(
                np.array([self.numbers[name] for name in sorted(self.numbers)] or [self.times])
            )
            self._codes[column] = np.unique(firsts.argmax(axis=0), return_inverse=True)[1]
        if column not in self._codes:
            self._codes[column] = codes_of(text_of(self.records, column))
        return self._codes[column]

    def series(self, columns: tuple[str, ...]) -> _Series:
        codes = np.zeros(len(self.records), np.int64)
        for column in columns:
            codes = pairs(codes, self.codes(column))
        return _series(columns, codes, self.times)

    def telling_apart(self, given: tuple[str, ...]) -> _Series | None:
        """The fewest columns that, with those given, tell apart the records of one time."""
        varied = [name for name in self.candidates if name not in given and self.codes(name).any()]
        varied = varied[:_MOST_CANDIDATES]
        if self.moments >= 2:  # a column whose values never come again names events, not series
            varied = [name for name in varied if self.codes(name).max() + 1 < len(self.records)]
        for size in range(_MOST_KEY_COLUMNS + 1):
            found = (self.series((*given, *columns)) for columns in combinations(varied, size))
            if apart := [series for series in found if series.apart]:
                return max(apart, key=lambda series: (round(series.regular, 1), -series.count))
        return None


def decide(records: Records, given: Shape, urgency: Urgency) -> Shape | None:
    """`given` completed, or None if more records must be seen first."""
    sample = _FirstRecords(records)
    if given.by and all(text_of(records, name).null_count == len(records) for name in given.by):
        given = replace(given, by=())
    shape: Shape | None = given
    if sample.timed and not given.every:
        shape = _structure(sample, given if given.value else _long_by_names(sample, given), urgency)
    if shape is None:
        return None
    series = sample.series((*shape.by, *shape.names))
    if shape.by and not shape.every and series.ticks < 2 and urgency < Urgency.SOON:
        return None
    events = not shape.value and not shape.every and _are_events(sample, series)
    exact = bool(shape.every) or (sample.repeating and sample.moments <= 2 * np.bincount(series.codes).max())
    return replace(
        shape,
        step=0.0 if exact or not sample.timed else 0.75 * series.period,
        events=events,
        waits=sample.timed and not (sample.numbers or shape.value or shape.every),
        width=max(
            1, len(sample.numbers) if shape.value in (None, FRAGMENTS) else sample.series(shape.names).count
        ),
        sequences=() if shape.value else _sequences(sample, series.codes),
        advice=shape.advice or ("" if shape.by or shape.value or shape.every else _advice(sample)),
    )


def _long_by_names(sample: _FirstRecords, given: Shape) -> Shape:
    """Columns called "tag" and "value", or the like, need no repeated times to be plain."""
    values = [name for name in (*sample.numbers, *sample.text) if _is(_VALUE, name)]
    names = [name for name in sample.text if _is(_SERIES_NAME, name) and name not in given.by]
    others = [name for name in sample.numbers if name not in values and name not in sample.candidates]
    if sample.repeating and _are_fragments(sample, given):
        return replace(given, names=(FRAGMENTS,), value=FRAGMENTS)
    if len(values) != 1 or not names or any(np.unique(sample.numbers[name]).size > 4 for name in others):
        return given  # beside the value there may be a quality code, but no measurement
    # Beside "metric", a column called "sensor" or "name" names the device.
    name = min(
        names, key=lambda name: (not sample.codes(name).any(), bool(re.search("sensor|^name", name, re.I)))
    )
    if sample.codes(name).max() >= MAX_VARIABLES:
        return replace(given, by=given.by or (name,))
    return replace(given, names=(name,), value=values[0])


def _are_fragments(sample: _FirstRecords, given: Shape) -> bool:
    """Whether the records of one time hold different variables, as some loggers write them."""
    kinds = sample.codes(FRAGMENTS)
    shared = any(np.unique(kinds[np.isfinite(values)]).size > 1 for values in sample.numbers.values())
    return bool(kinds.any()) and not shared and sample.series((*given.by, FRAGMENTS)).apart


def _structure(sample: _FirstRecords, given: Shape, urgency: Urgency) -> Shape | None:
    if given.value and urgency == Urgency.NONE and is_series_after_series(sample.records, given):
        return None
    if given.by and not given.value:
        return given
    known = (*given.by, *given.names)
    devices = tuple(name for name in sample.text if _is(_DEVICE, name) and name not in known)
    found = sample.telling_apart(known) if sample.repeating else None
    if not (found and len(found.columns) > len(known)):
        # Devices with clocks of their own repeat no time, and an export may list one device after another.
        named = (sample.series((*known, name)) for name in devices if not given.by)
        found = max((series for series in named if series.apart), key=lambda s: s.count, default=None)
        if found and found.count == 1 and not given.value:
            found = found if found.regular >= 0.7 and _is(_MACHINE, found.columns[-1]) else None
    if found is None:
        return given
    if found.ticks < (ENOUGH_TICKS, 1.5, 0)[urgency]:
        return None
    added = found.columns[len(known) :]
    if given.value:
        return replace(given, by=(*given.by, *added))
    aligned = sample.repeating and 2 * found.ticks >= sample.moments > 1
    if found.regular < 0.7 and not aligned and not (found.ticks < 2 and set(added) <= set(devices)):
        return given
    measured = [name for name in sample.numbers if name not in added]
    if len(measured) == 1 and found.count <= MAX_VARIABLES:
        for name in reversed(added):
            if not _is(_DEVICE, name) and _differ_in_kind(sample.numbers[measured[0]], sample.codes(name)):
                by = tuple(column for column in added if column != name)
                return replace(given, by=by, names=(name,), value=measured[0])
    return replace(given, by=added)


def is_series_after_series(records: Records, shape: Shape) -> bool:
    """Whether long records come one whole series after another, as many exports list them, or may yet."""
    sample = _FirstRecords(records)
    if shape.value == FRAGMENTS or not sample.timed:
        return False
    changes = np.count_nonzero(np.diff(sample.series((*shape.by, *shape.names)).codes))
    return bool(4 * changes < len(records) and (not changes or np.any(np.diff(sample.times) < 0)))


def _differ_in_kind(values: NDArray[np.float64], codes: NDArray[np.int64]) -> bool:
    """Whether the series' sizes are too far apart to be one quantity."""
    sizes = np.bincount(codes, np.nan_to_num(np.abs(values))) / np.bincount(codes)
    return bool((sizes > 0).any() and sizes.max() > 10 * sizes[sizes > 0].min())


def _are_events(sample: _FirstRecords, series: _Series) -> bool:
    """Readings come at a steady pace, with text that seldom changes. Events do not."""
    if sample.timed and (series.regular < 0.7 or not series.apart):
        waits = np.diff(np.unique(sample.times))
        on_grid = len(waits) < 8 or 4 * waits.min() > np.median(waits)
        return bool(sample.text) or not on_grid
    order = np.argsort(series.codes, kind="stable")
    same = np.diff(series.codes[order]) == 0
    recurring = [codes for codes in map(sample.codes, sample.text) if codes.max() + 1 < len(codes)]
    changes = (np.count_nonzero(np.diff(codes[order])[same]) for codes in recurring)
    return any(5 * count > same.sum() for count in changes)


def _sequences(sample: _FirstRecords, codes: NDArray[np.int64]) -> tuple[str, ...]:
    """Variables that rise by 1 with each record, or in step with the time, though they may wrap round."""
    order = np.argsort(codes, kind="stable")
    same = np.diff(codes[order]) == 0
    waits, found = np.abs(np.diff(sample.times[order])[same]), []
    for name, values in sample.numbers.items() if len(waits) >= ENOUGH_TICKS else ():
        with np.errstate(all="ignore"):
            steps = np.diff(values[order])[same]
            pace = np.median(steps / waits)
            steady = (steps == 1, np.diff(values) == 1, np.abs(steps / waits - pace) < 1e-3 * pace)
        if max(map(np.mean, steady)) >= 0.9 and not is_named_like_counter(name, sample.timed):
            found.append(name)
    return tuple(found)


def _advice(sample: _FirstRecords) -> str:
    """Names the option for records that look like several series, but not plainly so."""
    for name in sample.candidates[:_MOST_CANDIDATES]:
        count = int(sample.codes(name).max()) + 1
        hinted = _is(_DEVICE, name) or _is(_SERIES_NAME, name)
        if 2 <= count <= len(sample.records) / 2 and (hinted or sample.repeating):
            advice = f'Read as one series. If "{name}" names devices, pass --by {name}'
            if len(sample.numbers) == 1:
                advice += f"; if it names variables, --long {name},{next(iter(sample.numbers))}"
            return advice + "."
    return ""
