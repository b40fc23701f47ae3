"""A stream's records as they came, in; its records as the methods read them, out."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.intake.variables import MAX_VARIABLES
from anabranch.stream.settings import MIN_GROUP_SIZE
from anabranch_service.processing.grouping import Records, Waiting
from anabranch_service.processing.shaping.codes import Codes, names_in
from anabranch_service.processing.shaping.deciding import Urgency, decide, is_series_after_series
from anabranch_service.processing.shaping.holding import Holding
from anabranch_service.processing.shaping.picking import following, picked, without
from anabranch_service.processing.shaping.rates import COUNTER, RISES, UNDECIDED, Rates
from anabranch_service.processing.shaping.selecting import matching, restricted
from anabranch_service.processing.shaping.shape import Shape
from anabranch_service.processing.shaping.spans import MAX_DISTINCT, Spans
from anabranch_service.processing.shaping.ticks import ON_TIME, Ticks
from anabranch_service.processing.shaping.widening import Widening

MAX_KEYS, MAX_SERIES = 250_000, 4_000_000
"""The latter limits keys times variables, by the variables that the first records have."""
MAX_SAMPLE = MIN_GROUP_SIZE * 2**16
"""The shape is tried on the first 30 records, then on 60, and so on. By this many it is settled."""
_MAX_SAMPLE_VALUES = 16_000_000
_COUNTER_TICKS, _COUNTER_SAMPLE = 64, 60_000  # how long to wait for what may be a counter to show itself
_SLICE_VALUES = 4_000_000
WAIT = "seconds since the last record"


@dataclass(slots=True)
class Shaped:
    """Records in their final shape, with gaps where a sensor did not report.

    Attributes:
        keys: Each record's place in `Shaper.keys`. All are 0 if the stream is no fleet.
        ends: True at the last record of each tick. The last record is one.
        rates: The variables that are a counter's rate.
    """

    records: Records
    keys: NDArray[np.int64]
    ends: NDArray[np.bool_]
    rates: tuple[str, ...]


@dataclass(slots=True)
class Refused:
    records: Records
    cause: str


Output = Iterator[Shaped | Refused]


@dataclass
class Shaper:
    """What comes out depends on the records and on where `hurry` and `end` fall among them, and not on how
    they were divided among calls. It must be read to its end.

    Attributes:
        shape: What was given, until it is `settled`. Meanwhile the records wait in `sample`.
        open: A fleet's records whose tick has not ended, since a record is compared with its peers'.
    """

    shape: Shape
    where: dict[str, list[str]] = field(default_factory=dict)
    only: tuple[str, ...] = ()
    settled: bool = False
    sample: Waiting = field(default_factory=Waiting)
    next_trial: int = MIN_GROUP_SIZE
    keys: Codes = field(default_factory=lambda: Codes(MAX_KEYS))
    widening: Widening | None = None
    spans: Spans | None = None
    ticks: Ticks | None = None
    open: Waiting = field(default_factory=Waiting)
    open_keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    rates: Rates | None = field(default_factory=Rates)
    holding: Holding | None = None
    last_time: float = np.nan
    filtered: int = 0
    out_of_order: int = 0

    @property
    def held(self) -> int:
        """The records that have come and wait here, but for those in an unfinished wide record or sum."""
        return self.sample.count + len(self.open_keys)

    @property
    def late(self) -> int:
        stage = self.widening or self.spans
        return stage.late if stage else self.out_of_order

    @property
    def counters(self) -> tuple[str, ...]:
        return self.rates.named(COUNTER) if self.rates else ()

    def add(self, records: Records) -> Output:
        if self.where:
            kept = matching(records, self.where)
            self.filtered += int((~kept).sum())
            records = picked(records, kept)
        if self.settled:
            yield from self._shape(records)
            return
        self.sample.add(records)
        while not self.settled and self.sample.count >= self.next_trial:
            first = self.sample.everything().part(0, self.next_trial)
            width = int(np.isfinite(first.values).any(axis=1).sum())
            last = len(first) >= MAX_SAMPLE or 2 * len(first) * width > _MAX_SAMPLE_VALUES
            self.next_trial *= 2
            yield from self._try(first, Urgency.NOW if last else Urgency.NONE)

    def hurry(self) -> Output:
        """Settles the shape, unless the records so far may be a fleet's first tick."""
        if self.sample.count:
            yield from self._try(self.sample.everything(), Urgency.SOON)

    def end(self) -> Output:
        """Gives up all that it holds."""
        if self.sample.count:
            yield from self._try(self.sample.everything(), Urgency.NOW)
        if self.widening and (ended := self.widening.end()):
            yield from self._summed(*ended)
        if self.spans and (ended := self.spans.end()):
            yield from self._ticked(*ended)
        if self.ticks and self.open.count:
            self.ticks.end()
            ended, self.open_keys = (self.open.take(self.open.count), self.open_keys), self.open_keys[:0]
            yield from self._rated(*ended, np.arange(len(ended[1])) == len(ended[1]) - 1)

    def rewind(self) -> None:
        """After a baseline has ended: the stream's own records may be from any other time."""
        if self.rates:
            self.rates.rewind()
        for ticks in (self.ticks, self.widening and self.widening.ticks):
            if ticks:
                ticks.series["time"] = ticks.clock["start"] = -np.inf
        if self.spans:
            self.spans.clock[0] = -np.inf

    def filled(self, shaped: Shaped) -> Records:
        """The records to cluster: slow sensors hold their last value."""
        return self.holding.fill(shaped.records, shaped.keys) if self.holding else shaped.records

    def _try(self, first: Records, urgency: Urgency) -> Output:
        shape = decide(first, self.shape, urgency)
        if shape is None:
            return
        if shape.value and is_series_after_series(first, shape) and first.times is not None:
            # Rows then count the values in order of time.
            first = replace(picked(first, np.argsort(first.times, kind="stable")), rows=first.rows)
            shape = decide(first, shape, Urgency.NOW) or shape
        rates = None if shape.every or not self.rates else Rates(self.rates.stated, shape.sequences)
        if rates and not _find_counters(rates, first, shape, urgency):
            return
        self.shape, self.rates = shape, rates
        self._settle(first)
        self.sample.take(len(first))
        yield from self._shape(first)
        if self.sample.count:
            yield from self._shape(self.sample.take(self.sample.count))

    def _settle(self, first: Records) -> None:
        shape, self.settled = self.shape, True
        kept = tuple(dict.fromkeys(name for name in (*shape.by, shape.key_column, first.label) if name))
        self.keys.limit = min(MAX_KEYS, MAX_SERIES // shape.width)
        keys = self._keys(first)
        if shape.value:
            codes = Codes(min(MAX_VARIABLES, max(4 * shape.width, 4 * MAX_SERIES // max(1, len(self.keys)))))
            self.widening = Widening(shape.names, shape.value, kept, Ticks(shape.step, patient=True), codes)
            names = self.widening.names_of(first)
            known = (keys >= 0) & (names >= 0)
            self.widening.ticks.await_series(self.widening.series_of(keys[known], names[known]))
        if shape.every:
            self.spans = Spans(shape.every, kept)
        if shape.by:
            self.ticks = Ticks(0.0 if shape.every else shape.step, patient=False)
            self.ticks.await_series(keys[keys >= 0])
        if not shape.events and not shape.every:
            self.holding = Holding(always=bool(shape.value))

    def _keys(self, records: Records) -> NDArray[np.int64]:
        if not self.shape.by:
            return np.zeros(len(records), np.int64)
        return self.keys.of(names_in(records, self.shape.by, "/"))

    def _shape(self, records: Records) -> Output:
        start, reshapes = 0, self.widening or self.spans
        while start < len(records):
            # One value in long form can make a whole wide record.
            width = len(self.widening.names) if self.widening else 1
            size = min(MAX_DISTINCT, _SLICE_VALUES // max(64, width)) if reshapes else len(records)
            yield from self._keyed(records if size >= len(records) else records.part(start, start + size))
            start += size

    def _keyed(self, records: Records) -> Output:
        keys = self._keys(records)
        if column := self.shape.key_column:
            if (over := keys < 0).any():
                cause = (
                    f'"{column}" has over {self.keys.limit:,} values, which is this stream\'s limit of keys'
                )
                yield Refused(picked(records, over), cause)
                records, keys = picked(records, ~over), keys[~over]
            records = _with_keys(records, self.shape.by, column)
        if self.only:
            records = restricted(records, self.only, self.where, self.shape)
        if self.shape.waits and len(records) and (times := records.times) is not None:
            waits, self.last_time = np.diff(times, prepend=self.last_time), float(times[-1])
            records = replace(records, variables=(WAIT,), values=waits[np.newaxis])
        if self.widening and len(records):
            names = self.widening.names_of(records)
            if (over := names < 0).any():
                cause = (
                    f"it would bring the stream to over {self.widening.names.limit:,} variables, the limit"
                )
                yield Refused(picked(records, over), cause)
                records, keys, names = picked(records, ~over), keys[~over], names[~over]
            records, keys = self.widening.add(records, keys, names)
        yield from self._summed(records, keys)

    def _summed(self, records: Records, keys: NDArray[np.int64]) -> Output:
        if self.spans and len(records):
            untimed = np.ones(len(records), np.bool_) if records.times is None else np.isnan(records.times)
            if untimed.any():
                yield Refused(
                    picked(records, untimed), "it has no time, which --every needs. Name one with --time"
                )
                records, keys = picked(records, ~untimed), keys[~untimed]
            if len(records):
                records, keys = self.spans.add(records, keys)
        yield from self._ticked(records, keys)

    def _ticked(self, records: Records, keys: NDArray[np.int64]) -> Output:
        if not len(records):
            return
        ends = np.ones(len(records), np.bool_)
        if self.ticks:
            carried = np.full(len(self.open_keys), self.ticks.open)
            ticks, timing = self.ticks.place(keys, records.times)
            self.out_of_order += int((timing != ON_TIME).sum())
            ticks, keys = np.concatenate([carried, ticks]), np.concatenate([self.open_keys, keys])
            records, done = following(self.open, records), int(ticks.searchsorted(self.ticks.open))
            self.open.add(records.part(done, len(records)))
            self.open_keys = keys[done:]
            records, keys, ends = records.part(0, done), keys[:done], np.diff(ticks, append=-1)[:done] != 0
        if len(records):
            yield from self._rated(records, keys, ends)

    def _rated(self, records: Records, keys: NDArray[np.int64], ends: NDArray[np.bool_]) -> Output:
        start = 0
        for part, rates in self.rates.convert(records, keys, ends) if self.rates else [(records, ())]:
            stop = start + len(part)
            yield Shaped(part, keys[start:stop], ends[start:stop], rates)
            start = stop


def _with_keys(records: Records, by: tuple[str, ...], column: str) -> Records:
    """The key is one text column, even where it was read as numbers or from several columns."""
    text = dict(zip(records.text.column_names, records.text.columns, strict=True))
    text |= {name: names_in(records, [name], "") for name in by}
    if len(by) > 1:
        text[column] = names_in(records, by, "/")
    return replace(without(records, by), text=pa.table(text))


def _find_counters(rates: Rates, first: Records, shape: Shape, urgency: Urgency) -> bool:
    """So that counters are rates from the very first record. False if more records must be seen."""
    trial = Shaper(shape, rates=rates)
    trial._settle(first)
    parts = [part for part in (*trial._shape(first), *trial.end()) if isinstance(part, Shaped)]
    count = sum(len(part.records) for part in parts)
    keys = len(trial.keys) or 1
    if urgency == Urgency.NONE and count < _COUNTER_TICKS * keys and len(first) < _COUNTER_SAMPLE:
        # In a fleet, all may stand still at first, as solar meters do at night.
        least = 0 if keys > 1 else min(RISES, count) / 4
        if any(rates.rises(name) >= least for name in rates.named(UNDECIDED)):
            return False
    rates.rewind()
    return True
