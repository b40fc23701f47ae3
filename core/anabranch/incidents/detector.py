"""The incident detector: it reads each record as it arrives."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.incidents import snapshot
from anabranch.incidents.episodes import Casebook, Clerk
from anabranch.incidents.groups import GroupSpan, GroupWatch
from anabranch.incidents.inputs import as_codes, as_seconds, as_values, check_length, laid_out
from anabranch.incidents.ledger import Ledger, Report, copy_of
from anabranch.incidents.peaks import WARM_BLOCKS
from anabranch.incidents.results import Detection, Incident, Verdict
from anabranch.incidents.roster import SHARD, Roster
from anabranch.incidents.scan import scan
from anabranch.incidents.sentences import silence
from anabranch.incidents.shares import or_none
from anabranch.incidents.state import HIGH, KEPT, LOW, row_of
from anabranch.intake.variables import Variable
from anabranch.stream.results import GroupResult

SILENCE = None, "silence"


class IncidentDetector:
    """Gives each record a surprise, and opens, extends and closes incidents. There is nothing to tune.

    The results do not depend on how the records are divided among calls.

    Args:
        accept_after: A change that lasts for this many records becomes the new normal. By default it
            is the records of six hours, but at least 1,000 and at most 25,000.

    Attributes:
        ledger: Where other sources of evidence report their incidents.

    Examples:
        >>> records = np.random.default_rng(0).normal(10, 1, (3_000, 2))
        >>> records[2_500:, 1] += 20
        >>> (incident,) = IncidentDetector().update(records, variables=["flow", "heat"]).incidents
        >>> incident.first_row, incident.variables, incident.alert
        (2500, ['heat'], True)
    """

    def __init__(self, accept_after: int | None = None) -> None:
        if accept_after is not None and accept_after < 1:
            raise InputError(f"accept_after is {accept_after}, but it must be at least 1 record.")
        self.accept_after = accept_after and int(accept_after)
        self.ledger = Ledger()
        self._roster = Roster()
        self._books: dict[int, Casebook] = {}
        self._groups = GroupWatch()
        self._rates: set[Variable] = set()
        self._next_row = 0

    def update(
        self,
        records: Any,
        times: Any = None,
        *,
        variables: Sequence[Variable] | None = None,
        rows: Any = None,
        keys: Any = None,
        rates: Collection[Variable] = (),
        excused: NDArray[np.bool_] | None = None,
        interludes: Sequence[tuple[int, Callable[[], object]]] = (),
    ) -> Detection:
        """Reads any number of records.

        Args:
            records: A 2D array, a data frame or an Arrow table, or one record as a flat array or a dict.
                NaN, infinity and an absent variable are gaps.
            times: Datetimes, or seconds since the epoch. Without them no rhythm is learnt.
            variables: Names for an array's columns, or the columns to take from a frame.
            rows: Each record's number in the input. By default they count on from the last.
            keys: Each record's member of a fleet, as strings or as `KeyCodes`.
            rates: The variables that are rates of counters. One that joins or leaves them starts afresh.
            excused: Shaped like the records. Where it is true, the value is learnt but not judged.
            interludes: (index, function) in rising order. Each is called once that record has been read,
                so that what it reports to the `ledger` takes its place among the detector's own notices.
        """
        values, names = as_values(records, variables)
        count = values.shape[1]
        numbers = (
            np.arange(self._next_row, self._next_row + count)
            if rows is None
            else np.array(rows, np.int64, ndmin=1)
        )
        check_length("rows", numbers, count)
        seconds, codes = as_seconds(times, count), as_codes(keys, count)
        surprise = np.empty(count, np.float32)
        if not count:
            return self.ledger.collect(surprise)
        if excused is not None and excused.shape != values.shape[::-1]:
            raise InputError(
                f"excused has the shape {excused.shape}, but the records have {values.shape[::-1]}."
            )
        self._note_rates(values, names, set(rates))
        self._make_room(values, names)
        sources, slots = self._roster.sources(values, names), self._roster.slots_of(*codes)
        self.ledger.close(SILENCE, int(numbers[0]))
        given, start = (self._roster.state, *laid_out(values, sources, excused), slots, seconds, numbers), 0
        for last, interlude in [*interludes, (count - 1, None)]:
            stop = min(max(last + 1, start), count)
            while (
                start < stop and (at := scan(*given, start, stop, self.accept_after or -1, surprise)) < stop
            ):
                self._clerk(int(slots[at])).take_news(int(numbers[at]))
                start = at + 1
            start = stop
            if interlude is not None:
                interlude()
        self._next_row = int(numbers[-1]) + 1
        if busy := [slot for slot, book in self._books.items() if book.episodes]:
            for slot in np.intersect1d(busy, slots).tolist() if len(self._roster.keys) > 1 else busy:
                self._clerk(slot).refresh()
        return self.ledger.collect(surprise)

    def peek(self, record: Any, variables: Sequence[Variable] | None = None) -> float:
        """The surprise that one record would have if it came next, with no key or time. Nothing is learnt."""
        values, names = as_values(record, variables)
        roster, surprise, zero = self._roster, np.zeros(1, np.float32), np.zeros(1, np.int64)
        if values.shape[1] > 1:
            raise InputError(f"peek takes one record, but was given {values.shape[1]:,}.")
        if (slot := roster.slots.get(None)) is not None and values.shape[1]:
            state = roster.state._replace(
                **{name: getattr(roster.state, name)[slot : slot + 1].copy() for name in KEPT}
            )
            scan(
                state,
                *laid_out(values, roster.rows_of(names)),
                zero,
                np.full(1, np.nan),
                zero,
                0,
                1,
                0,
                surprise,
            )
        return float(surprise[0])

    def learn_baseline(
        self,
        records: Any,
        times: Any = None,
        variables: Sequence[Variable] | None = None,
        *,
        keys: Any = None,
        rates: Collection[Variable] = (),
    ) -> None:
        """Learns normal records before the first update. They raise nothing, and take no row numbers."""
        if self._next_row:
            raise InputError("A baseline must come before the stream's first record.")
        values, names = as_values(records, variables)
        if count := values.shape[1]:
            seconds, codes = as_seconds(times, count), as_codes(keys, count)
            self._note_rates(values, names, set(rates))
            self._make_room(values, names)
            sources, slots = self._roster.sources(values, names), self._roster.slots_of(*codes)
            state = self._roster.state
            numbers, surprise = np.zeros(count, np.int64), np.empty(count, np.float32)
            scan(state, *laid_out(values, sources), slots, seconds, numbers, 0, count, 0, surprise)
            for slot in np.unique(slots).tolist():
                self._clerk(slot).book.settled = int(state.keys["records"][slot])

    @property
    def incidents(self) -> list[Incident]:
        """The open incidents and the last 200 that closed, oldest first."""
        return [copy_of(incident) for incident in self.ledger.incidents]

    @property
    def learning(self) -> bool:
        """True until some key has had enough records to raise an incident."""
        return not (self._roster.state.keys["blocks"][: len(self._roster.keys)] >= WARM_BLOCKS).any()

    @property
    def keys(self) -> list[str | None]:
        return list(self._roster.slots)

    def usual_range(
        self, variables: Sequence[Variable], key: str | None = None
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Each variable's lowest and highest usual value, or NaN where that is not known yet."""
        roster, ranges = self._roster, np.full((2, len(variables)), np.nan)
        if (slot := roster.slots.get(key)) is not None:
            columns = np.array([roster.columns.get(name, -1) for name in variables], np.intp)
            usual = roster.state.origin[slot] + [row_of(roster.state, slot, row) for row in (LOW, HIGH)]
            ranges = np.where(columns < 0, ranges, usual.take(columns, axis=1))
        return ranges[0], ranges[1]

    def judge(self, incident: Incident, verdict: Verdict | None) -> None:
        """A "false_alarm" quiets later incidents that are like this one and no larger. Others undo that."""
        if verdict not in ("real", "false_alarm", None):
            raise InputError(f'The verdict is {verdict!r}, but it must be "real", "false_alarm" or None.')
        self.ledger.judge(incident, verdict)

    def accept(self, incident: Incident, variables: Sequence[Variable] | None = None) -> Detection:
        """Takes the levels that the incident shows as normal, for all its variables or for these."""
        roster = self._roster
        if (slot := roster.slots.get(incident.key)) is not None:
            levels = {
                roster.columns[deviation.variable]: deviation.value
                for deviation in incident.deviations
                if deviation.variable in roster.columns
                and deviation.usual_low is not None
                and (variables is None or deviation.variable in variables)
            }
            self._clerk(slot).note_normal(levels, incident.id)
            self._clerk(slot).accept(levels, self._last_row)
            roster.changed.add(slot // SHARD)
        return self.ledger.collect()

    def undo_accept(self, incident: Incident) -> Detection:
        """What was normal before `accept` is so again, and a level that still lasts opens a new incident.

        Variables for which a later incident has been accepted stay as they are.
        """
        if (slot := self._roster.slots.get(incident.key)) is not None:
            self._clerk(slot).take_back(incident.id, self._last_row)
            self._roster.changed.add(slot // SHARD)
        return self.ledger.collect()

    def fall_silent(self, seconds: float, time: float | None = None, over: bool = False) -> Detection:
        """Says that at `time` no record has come for `seconds`, and with `over` that one comes now.

        The next record closes the incident.
        """
        row = self._last_row
        report = Report(
            kind="silence",
            first_row=row,
            peak_row=row,
            last_row=row,
            start_time=None if time is None else time - seconds,
            end_time=time,
            sentence=silence(seconds, over),
        )
        self.ledger.report(SILENCE, report, row)
        return self.ledger.collect()

    def note_group(
        self, result: GroupResult, stream: Any = None, rows: Any = None, times: Any = None
    ) -> Detection:
        """Takes what NNG-Stream made of a group whose records `update` has just read.

        Args:
            rows, times: The group's own. By default the rows are the latest ones.
        """
        count = len(result.labels)
        if count:
            first, last = (self._next_row - count, self._last_row) if rows is None else (rows[0], rows[-1])
            start = end = None
            if times is not None:
                check_length("times", times := np.atleast_1d(times), count)
                start, end = map(or_none, as_seconds(times[:: max(count - 1, 1)], min(count, 2))[[0, -1]])
            self._groups.note(result, GroupSpan(max(int(first), 0), int(last), start, end), self.ledger)
        return self.ledger.collect()

    def forget(self, key: str | None) -> Detection:
        """Closes a key's incidents, and frees its state."""
        for subject in self.ledger.open:
            if subject[0] == key:
                self.ledger.close(subject, self._last_row)
        if (slot := self._roster.slots.get(key)) is not None:
            self._books.pop(slot, None)
            self._roster.forget(key)
        return self.ledger.collect()

    def parts(self, everything: bool = False) -> dict[str, bytes]:
        """The parts of the state that have changed since the last call. Keep the latest under each name."""
        parts = self._save(None if everything else self._roster.changed)
        self._roster.changed = set()
        return parts

    @classmethod
    def from_parts(cls, parts: Mapping[str, bytes]) -> "IncidentDetector":
        head, roster, books = snapshot.restore(parts)
        detector = cls(head.accept_after)
        detector.ledger, detector._roster, detector._books = Ledger(head.ledger), roster, books
        detector._groups, detector._rates, detector._next_row = head.groups, set(head.rates), head.next_row
        return detector

    def to_bytes(self) -> bytes:
        return msgspec.msgpack.encode(self._save(None))

    @classmethod
    def from_bytes(cls, data: bytes) -> "IncidentDetector":
        detector = cls.from_parts(snapshot.decode(data, dict[str, bytes]))
        detector._roster.changed = set(detector._shards)
        return detector

    def __reduce__(self) -> tuple[Callable[[bytes], "IncidentDetector"], tuple[bytes]]:
        return self.from_bytes, (self.to_bytes(),)

    @property
    def _last_row(self) -> int:
        return max(self._next_row - 1, 0)

    @property
    def _shards(self) -> range:
        return range(-(-len(self._roster.keys) // SHARD))

    def _save(self, shards: Collection[int] | None) -> dict[str, bytes]:
        roster = self._roster
        head = snapshot.Head(
            format=snapshot.FORMAT,
            accept_after=self.accept_after,
            next_row=self._next_row,
            names=roster.names,
            rates=sorted(self._rates, key=str),
            slots=len(roster.keys),
            ledger=self.ledger.state(),
            groups=self._groups,
        )
        wanted = self._shards if shards is None else sorted(shards)
        parts = {str(shard): snapshot.save_shard(roster, self._books, shard) for shard in wanted}
        return {snapshot.HEAD: msgspec.msgpack.encode(head), **parts}

    def _note_rates(
        self, values: NDArray[np.float64], names: Sequence[Variable], rates: set[Variable]
    ) -> None:
        for name in sorted((rates ^ self._rates).intersection(names), key=str):
            if np.isfinite(values[names.index(name)]).any():
                self._rates ^= {name}
                if (column := self._roster.columns.get(name)) is not None:
                    self._restart(column)

    def _make_room(self, values: NDArray[np.float64], names: Sequence[Variable]) -> None:
        """At the limit, new variables take the columns of those that have stopped coming."""
        for column, name in self._roster.successions(values, names):
            self._restart(column)
            self._rates.discard(self._roster.names[column])
            self._roster.rename(column, name)

    def _restart(self, column: int) -> None:
        for slot, book in self._books.items():
            book.former.pop(column, None)
            if any(column in episode.present for episode in book.episodes):
                self._clerk(slot).accept({column: None}, self._last_row)
        self._roster.restart(column)

    def _clerk(self, slot: int) -> Clerk:
        roster, book = self._roster, self._books.setdefault(slot, Casebook())
        return Clerk(roster.state, slot, roster.keys[slot], book, roster.names, self._rates, self.ledger)


def warm_up() -> None:
    """Compiles the kernels, or loads them from the cache, so that the first records do not wait."""
    IncidentDetector().update(np.zeros((2, 2)))
