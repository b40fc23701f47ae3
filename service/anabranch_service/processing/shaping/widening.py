"""Long form to wide: the values of one tick and one key become one record."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.intake.growing import grown
from anabranch_connectors.records import numbers
from anabranch_service.processing.grouping import Records, Waiting
from anabranch_service.processing.shaping.codes import Codes, names_in, text_of
from anabranch_service.processing.shaping.picking import following, picked, without
from anabranch_service.processing.shaping.shape import FRAGMENTS
from anabranch_service.processing.shaping.ticks import LATE, ON_TIME, SUPERSEDED, Ticks

_NAME, _KEY, _TIMING, _TICK, _VALUE = range(5)
_FIELDS = ("name", "key", "timing", "tick", "value")


@dataclass
class Widening:
    """A value that is late, but its series' newest, joins the record that is open. An older one is dropped.

    Attributes:
        kept_text: The columns that describe a whole record, and not one value.
        series: For each key and variable, the number of its series from 1, or 0.
        open: The values of the tick that has not ended, with `_FIELDS` as their variables.
    """

    name_columns: tuple[str, ...]
    value_column: str
    kept_text: tuple[str, ...]
    ticks: Ticks
    names: Codes
    series: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int32))
    series_count: int = 0
    open: Waiting = field(default_factory=Waiting)
    late: int = 0
    dropped: int = 0

    def names_of(self, records: Records) -> NDArray[np.int64]:
        """Each record's variable, or the first of its variables. Past the limit it is -1."""
        if self.value_column != FRAGMENTS:
            return self.names.of(names_in(records, self.name_columns, "."))
        places, names, _ = self._melted(records)
        return names[places.searchsorted(np.arange(len(records)))]

    def series_of(self, keys: NDArray[np.int64], names: NDArray[np.int64]) -> NDArray[np.int64]:
        self.series = grown(self.series, keys.max(initial=0) + 1, names.max(initial=0) + 1)
        cells, width = self.series.reshape(-1), self.series.shape[1]
        new = np.unique((keys * width + names)[self.series[keys, names] == 0])
        cells[new] = self.series_count + 1 + np.arange(len(new))
        self.series_count += len(new)
        return self.series[keys, names].astype(np.int64) - 1

    def add(
        self, records: Records, keys: NDArray[np.int64], names: NDArray[np.int64]
    ) -> tuple[Records, NDArray[np.int64]]:
        """The wide records that these values complete, and their keys."""
        ticks, timing = self.ticks.place(self.series_of(keys, names), records.times)
        self.late += int((timing == LATE).sum())
        self.dropped += int((timing == SUPERSEDED).sum())
        if self.value_column == FRAGMENTS:
            places, names, found = self._melted(records)
        else:
            places, found = np.arange(len(records)), self._values(records)
            records = replace(
                records, text=pa.table({name: text_of(records, name) for name in self.kept_text})
            )
        kept = timing[places] != SUPERSEDED
        places = places[kept]
        fields = np.array([names[kept], keys[places], timing[places], ticks[places], found[kept]], np.float64)
        values = replace(
            picked(without(records, records.variables), places), variables=_FIELDS, values=fields
        )
        return self._completed(following(self.open, values))

    def end(self) -> tuple[Records, NDArray[np.int64]] | None:
        self.ticks.end()
        return self._completed(self.open.take(self.open.count)) if self.open.count else None

    def _melted(self, records: Records) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
        """Each value's record, variable and value, in that order. A record with none has one gap."""
        present = np.isfinite(records.values)
        used = sorted(
            np.flatnonzero(present.any(axis=1)),
            key=lambda row: (present[row].argmax(), records.variables[row]),
        )
        codes = self.names.of(pa.array([records.variables[row] for row in used], numbers.TEXT))
        rows = np.array(used, np.int64)[np.argsort(codes)]
        places, columns = np.nonzero(np.vstack([present[rows], ~present.any(axis=0)]).T)
        values = np.vstack([records.values[rows], np.full(len(records), np.nan)])
        return places, np.append(np.sort(codes), 0)[columns], values[columns, places]

    def _values(self, records: Records) -> NDArray[np.float64]:
        if self.value_column in records.variables:
            return records.values[records.variables.index(self.value_column)]
        # Some tags hold words, so the column was read as text.
        return numbers.parsed(numbers.tidied(text_of(records, self.value_column), ()), ".")[0]

    def _completed(self, values: Records) -> tuple[Records, NDArray[np.int64]]:
        done = int(values.values[_TICK].searchsorted(self.ticks.open))
        self.open.add(values.part(done, len(values)))
        values = values.part(0, done)
        names, keys, timing, ticks = values.values[:_VALUE].astype(np.int64)
        moments, record = np.unique(ticks * (keys.max(initial=0) + 1) + keys, return_inverse=True)
        last = np.zeros(len(moments), np.int64)
        last[record] = np.arange(done)  # of repeated indices, the last one counts
        order = np.argsort(last)
        wide = picked(values, last[order])
        wide.variables = tuple(self.names.names[: names.max(initial=-1) + 1])
        wide.values = np.full((len(wide.variables), len(wide)), np.nan)
        record = np.argsort(order)[record]
        given = np.isfinite(values.values[_VALUE])
        wide.values[names[given], record[given]] = values.values[_VALUE, given]
        if wide.times is not None and values.times is not None:
            wide.times[record[timing == ON_TIME]] = values.times[timing == ON_TIME]
        return wide, keys[last[order]]
