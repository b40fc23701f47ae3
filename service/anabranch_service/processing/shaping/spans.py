"""`--every`: events summed up for each span of time and each key."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.intake.columns import realign
from anabranch.intake.hashing import text_hashes
from anabranch_service.processing.grouping import Records, Waiting
from anabranch_service.processing.shaping.codes import text_of
from anabranch_service.processing.shaping.picking import following, picked

MAX_DISTINCT = 250_000
"""Of one column in one span, over all keys. Further values are not counted. No call may bring more events."""
SET_BACK = 1_000
"""So many late events in a row show that the clock was set back, or that one event's was far ahead."""
EVENTS = "events"
_MIX = np.uint64(0x9E3779B97F4A7C15)


@dataclass
class Spans:
    """A late event counts in the span that is open. A span with no event gives no record.

    Attributes:
        clock: The open span's start in spans since 1970, its number, and the late events in a row.
        open: The open span's sums so far. `open_keys` has their keys.
        seen: For each text column, a hash of each key and value that the open span has had.
    """

    seconds: float
    kept_text: tuple[str, ...]
    clock: np.ndarray = field(default_factory=lambda: np.array([-np.inf, 0.0, 0.0]))
    open: Waiting = field(default_factory=Waiting)
    open_keys: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))
    seen: dict[str, np.ndarray] = field(default_factory=dict)
    late: int = 0

    def add(self, events: Records, keys: NDArray[np.int64]) -> tuple[Records, NDArray[np.int64]]:
        """The sums that these events complete, and their keys."""
        assert events.times is not None
        carried = int(self.clock[1])
        starts, spans = np.floor(events.times / self.seconds), np.empty(len(events), np.int64)
        self.late += _place(starts, self.clock, spans)
        columns = {EVENTS: np.ones(len(events))}
        for name, values in zip(events.variables, events.values, strict=True):
            columns[f"sum of {name}" if name == EVENTS else name] = values
        for name in events.text.column_names:
            if name not in self.kept_text:
                columns[f"distinct {name}"] = self._firsts(name, text_of(events, name), keys, spans, carried)
        self.seen = {
            name: seen
            for name, seen in self.seen.items()
            if spans[-1] == carried or f"distinct {name}" in columns
        }
        text = pa.table({name: text_of(events, name) for name in self.kept_text})
        values = np.array(list(columns.values()))
        terms = Records(
            tuple(columns), values, events.rows, starts * self.seconds, text, events.label, events.sent
        )
        spans = np.concatenate([np.full(len(self.open_keys), carried), spans])
        return self._sum(following(self.open, terms), np.concatenate([self.open_keys, keys]), spans)

    def end(self) -> tuple[Records, NDArray[np.int64]] | None:
        ended = (self.open.take(self.open.count), self.open_keys) if self.open.count else None
        self.open_keys, self.seen = self.open_keys[:0], {}
        return ended

    def _firsts(
        self, name: str, cells: pa.Array, keys: NDArray[np.int64], spans: NDArray[np.int64], carried: int
    ) -> NDArray[np.float64]:
        """1 for each event whose value is new to its key and span, else 0, or a gap if it has no value."""
        hashes, seen = text_hashes(cells), self.seen.get(name, np.zeros(0, np.uint64))
        marks = (hashes * _MIX + keys.astype(np.uint64)) * _MIX + spans.astype(np.uint64)
        firsts = np.sort(np.unique(marks, return_index=True)[1])
        firsts = firsts[(hashes[firsts] != 0) & ~np.isin(marks[firsts], seen)]
        firsts = firsts[(spans[firsts] != carried) | (np.arange(len(firsts)) < MAX_DISTINCT - len(seen))]
        kept = seen if spans[-1] == carried else seen[:0]
        self.seen[name] = np.concatenate([kept, marks[firsts[spans[firsts] == spans[-1]]]])
        counts = np.where(hashes == 0, np.nan, 0.0)
        counts[firsts] = 1
        return counts

    def _sum(
        self, terms: Records, keys: NDArray[np.int64], spans: NDArray[np.int64]
    ) -> tuple[Records, NDArray[np.int64]]:
        cells, cell = np.unique(spans * (keys.max() + 1) + keys, return_inverse=True)
        last = np.zeros(len(cells), np.int64)
        last[cell] = np.arange(len(terms))
        order = np.argsort(last)
        last, sums = last[order], picked(terms, last[order])
        # `bincount` adds in the events' order, so a sum is the same however they were divided among calls.
        for row, values in enumerate(terms.values):
            present = np.isfinite(values)
            total = np.bincount(cell[present], values[present], len(cells))
            sums.values[row] = np.where(np.bincount(cell[present], minlength=len(cells)), total, np.nan)[
                order
            ]
        ordered = (EVENTS, *sorted(set(sums.variables) - {EVENTS}))
        sums.values, sums.variables = realign(sums.values, sums.variables, ordered), ordered
        done = int(spans[last].searchsorted(spans[-1]))
        self.open.add(sums.part(done, len(sums)))
        self.open_keys = keys[last[done:]]
        return sums.part(0, done), keys[last[:done]]


@kernel
def _place(starts: NDArray[np.float64], clock: NDArray[np.float64], spans: NDArray[np.int64]) -> int:
    """Moves each late event's start to the open span's, numbers the spans, and counts the late events."""
    late = 0
    for index in range(len(starts)):
        start = starts[index]
        clock[2] = clock[2] + 1 if start < clock[0] else 0
        if start > clock[0] or clock[2] >= SET_BACK:
            clock[0], clock[1], clock[2] = start, clock[1] + 1, 0
        late += start < clock[0]
        starts[index], spans[index] = clock[0], int(clock[1])
    return late
