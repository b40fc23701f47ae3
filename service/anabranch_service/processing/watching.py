"""Shaped records to the detector, together with what their peers, their pace and their text show."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.incidents.detector import IncidentDetector
from anabranch.incidents.events.naming import having, setting_apart
from anabranch.incidents.events.tails import Tails
from anabranch.incidents.events.watch import EVENTS, LULL, EventWatch
from anabranch.incidents.fleet.watch import KEY_SILENCE, PEERS, FleetTicks, FleetWatch
from anabranch.incidents.inputs import KeyCodes
from anabranch.incidents.ledger import Ledger, copy_of
from anabranch.incidents.results import Detection, Incident
from anabranch.incidents.turns import TOGETHER, Turn
from anabranch_service.processing.grouping import Records, Waiting
from anabranch_service.processing.shaping.picking import without
from anabranch_service.processing.shaping.shape import Shape
from anabranch_service.processing.shaping.shaper import Shaped

WATCHED_KEYS, WATCHED_SERIES = 256, 4_096
"""A fleet's first keys each get a whole detector, at about 8 kB a variable. The others get 100 bytes."""
_RECALLED, _COMPARED = 2_048, 256  # records: whose text is kept, and on either side of an onset
_KEPT_REMARKS = 1_000
_NOT_OF_RECORDS = ("silence", KEY_SILENCE, LULL)


@dataclass(slots=True)
class _Remark:
    """What is added to an incident's sentence."""

    burst: str = ""
    values: dict[str, str] = field(default_factory=dict)


@dataclass(slots=True)
class _Feed:
    """What the detector reads of some records. `places` has the index of each among them, and rises.

    A fleet's typical key is read too, after each tick. Its code is 0, and the others' are 1 higher.
    """

    records: Records
    places: NDArray[np.int64]
    turns: list[Turn]
    surprise: NDArray[np.float32]
    keys: KeyCodes | None = None
    excused: NDArray[np.bool_] | None = None


@dataclass
class Watching:
    """One stream's evidence, but for the detector's own.

    Attributes:
        host: The incident that the open burst is a part of, if a variable gave it away first.
    """

    shape: Shape
    fleet: FleetWatch | None = None
    events: EventWatch | None = None
    tails: Tails = field(default_factory=Tails)
    recent: Waiting = field(default_factory=Waiting)
    remarks: dict[int, _Remark] = field(default_factory=dict)
    host: int | None = None
    reworded: list[Incident] = field(default_factory=list)

    @classmethod
    def of(cls, shape: Shape) -> "Watching":
        return cls(
            shape,
            FleetWatch(min(WATCHED_KEYS, WATCHED_SERIES // shape.width)) if shape.by else None,
            EventWatch(shape.events) if shape.events or shape.is_one_machine else None,
        )

    def read(
        self, detector: IncidentDetector, shaped: Shaped, names: list[str], group_ends: range
    ) -> Iterator[tuple[NDArray[np.float32], Detection]]:
        """The records' surprise, in parts. A part ends at each of `group_ends` at the latest."""
        records, feed = shaped.records, self._feed(shaped, names)
        if self.events and records.text.num_columns:
            self.recent.add(without(records, records.variables))
        indices = [turn.index for turn in feed.turns]
        bursts = [turn.index + 1 for turn in feed.turns if turn.urgent and turn.subject == EVENTS]
        start = 0
        for stop in sorted({*group_ends, *bursts, len(records)}):
            turns = feed.turns[bisect_left(indices, start) : bisect_left(indices, stop)]
            detection = self._update(detector, shaped, feed, start, stop, turns)
            yield feed.surprise[start:stop], detection
            start = stop
        if self.recent.count > 2 * _RECALLED:
            self.recent.take(self.recent.count - _RECALLED)

    def learn(self, detector: IncidentDetector, shaped: Shaped, names: list[str]) -> None:
        """Reads a baseline, which raises nothing."""
        feed = self._feed(shaped, names)
        given = feed.records
        if given.variables and len(given):
            detector.learn_baseline(
                given.values.T, given.times, given.variables, keys=feed.keys, rates=shaped.rates
            )
        if self.fleet:
            self.fleet.differences, self.fleet.absences, self.fleet.silent = {}, {}, {}
        if self.events:
            self.events.episode = None

    def accept(self, incident: Incident, variables: list[str], names: list[str]) -> None:
        if self.fleet and incident.kind == PEERS and incident.key in names:
            for variable in self.fleet.places.keys() & set(variables):
                self.fleet.accept(names.index(incident.key), variable, incident.id)

    def undo_accept(self, incident: Incident, names: list[str]) -> None:
        if self.fleet and incident.key in names:
            self.fleet.undo_accept(names.index(incident.key), incident.id)

    def name_open(self, ledger: Ledger, row: int) -> None:
        """An incident may be raised by its first record, before its text can show anything."""
        for incident in ledger.open.values() if self.recent.count else ():
            if not self.remarks.get(incident.id, _Remark()).values and self._name_values(incident, row):
                self.reworded.append(incident)

    def word(self, detection: Detection) -> None:
        """Puts each incident's key before its sentence, and its text after it."""
        for notice in detection.notices:
            self._name_values(notice.incident, notice.row)
            self._word(notice.incident)
        if self.reworded:
            touched = {incident.id: copy_of(incident) for incident in self.reworded}
            touched |= {incident.id: incident for incident in detection.incidents}
            detection.incidents, self.reworded = [touched[id] for id in sorted(touched)], []
        for incident in detection.incidents:
            self._word(incident)

    def _feed(self, shaped: Shaped, names: list[str]) -> _Feed:
        records = without(shaped.records, self.shape.sequences)
        count, rows = len(records), records.rows.copy()
        times = np.full(count, np.nan) if records.times is None else records.times.copy()
        feed = _Feed(records, np.arange(count), [], np.zeros(count, np.float32))
        if self.fleet:
            stops, values = np.flatnonzero(shaped.ends) + 1, records.values.copy(order="C")
            ticks = FleetTicks(records.variables, values, shaped.keys, stops, rows, times)
            feed = _fleet_feed(self.fleet, ticks, names, shaped.rates)
        if self.shape.events and not self.fleet:
            feed.excused = self.tails.within(records.variables, records.values)
        if self.events:
            text = {name: records.text[name].combine_chunks() for name in _watched_text(records)}
            feed.turns = sorted(
                [*feed.turns, *self.events.read(text, rows, times)], key=lambda turn: turn.index
            )
        return feed

    def _update(
        self,
        detector: IncidentDetector,
        shaped: Shaped,
        feed: _Feed,
        start: int,
        stop: int,
        turns: list[Turn],
    ) -> Detection:
        first, last = feed.places.searchsorted([start, stop]).tolist()
        given, places, ledger = feed.records.part(first, last), feed.places[first:last], detector.ledger
        interludes = [
            (
                int(places.searchsorted(turn.index, "right")) - 1,
                partial(self._enter, ledger, turn, int(shaped.records.rows[turn.index])),
            )
            for turn in turns
        ]
        if not (len(given) and given.variables):
            for _, interlude in interludes:
                interlude()
            return ledger.collect()
        excused = None if feed.excused is None else feed.excused[:, first:last].T
        if (burst := ledger.get(EVENTS)) and burst.alert and burst.kind != LULL:
            # Its records differ in their numbers too, which is no second incident.
            excused = np.ones(given.values.T.shape, np.bool_)
        keys = feed.keys and KeyCodes(feed.keys.codes[first:last], feed.keys.names)
        detection = detector.update(
            given.values.T,
            given.times,
            variables=given.variables,
            rows=given.rows,
            keys=keys,
            rates=shaped.rates,
            excused=excused,
            interludes=interludes,
        )
        own = slice(None) if keys is None else keys.codes > 0
        feed.surprise[places[own]] = np.maximum(feed.surprise[places[own]], detection.surprise[own])
        return detection

    def _enter(self, ledger: Ledger, turn: Turn, row: int) -> None:
        """One thing gives one alert, though several kinds of evidence may see it."""
        if turn.subject == EVENTS and not ledger.get(EVENTS):
            onset, others = turn.report.first_row - TOGETHER, ledger.open.values()
            if self.host is None:
                self.host = next((one.id for one in others if one.alert and one.first_row >= onset), None)
            if host := next((one for one in others if one.id == self.host), None):
                self._remark(host).burst = turn.report.sentence
                self.reworded.append(host)
            if self.host is not None:
                self.host = None if turn.closes else self.host
                return
        elif turn.subject[1] == PEERS and turn.urgent and not turn.closes:
            alike = (one for one in ledger.open.values() if one.key == turn.subject[0])
            if any(
                one.alert and one.kind != PEERS and one.last_row >= turn.report.first_row for one in alike
            ):
                turn = turn._replace(report=replace(turn.report, pages=False))
        turn.enter(ledger, row)

    def _remark(self, incident: Incident) -> _Remark:
        if incident.id not in self.remarks and len(self.remarks) >= _KEPT_REMARKS:
            del self.remarks[min(self.remarks)]
        return self.remarks.setdefault(incident.id, _Remark())

    def _name_values(self, incident: Incident, row: int) -> bool:
        """Looks only at the records up to `row`, and no further back than are always kept."""
        if not self.recent.count or incident.key is not None or incident.kind in _NOT_OF_RECORDS:
            return False
        recent = self.recent.everything()
        onset, end, now = recent.rows.searchsorted(
            [incident.first_row, incident.last_row + 1, row + 1]
        ).tolist()
        if onset - _COMPARED < now - _RECALLED:
            return False
        inside, before = max(onset, min(end, now) - _COMPARED), max(0, onset - _COMPARED)
        found = {}
        for name in _watched_text(recent):
            cells = recent.text[name]
            if value := setting_apart(
                cells[inside : min(end, now)].to_pylist(), cells[before:onset].to_pylist()
            ):
                found[name] = value
        if found:
            self._remark(incident).values = found
        return bool(found)

    def _word(self, incident: Incident) -> None:
        words = incident.sentence
        if incident.key is not None:
            words = f"{incident.key}: {words}"
        elif self.fleet and incident.deviations and incident.deviations[0].value is not None:
            words = f"All keys together, by the typical one: {words}"
        if remark := self.remarks.get(incident.id):
            words = f"{words} {remark.burst}".rstrip()
            if new := {
                name: value for name, value in remark.values.items() if having({name: value}) not in words
            }:
                words += f" Its records stand out by {having(new)}."
        incident.sentence = words


def _watched_text(records: Records) -> list[str]:
    return sorted(name for name in records.text.column_names if name != records.label)


def _fleet_feed(fleet: FleetWatch, ticks: FleetTicks, names: list[str], rates: tuple[str, ...]) -> _Feed:
    """Where all keys move together, the typical key's detector judges that, and the peers judge each key."""
    found = fleet.read(ticks, names, rates)
    own = np.flatnonzero(ticks.keys < fleet.watched_keys)
    typical = np.flatnonzero(np.isfinite(found.levels).any(axis=0))
    places = np.concatenate([own, ticks.stops[typical] - 1])
    order = np.argsort(places, kind="stable")
    places, tick = places[order], ticks.stops.searchsorted(own, "right")
    shared = np.isfinite(found.moves)
    # Or a common move would upset the variables that this one helps to predict.
    steadied = ticks.values[:, own] - np.where(shared, found.moves, 0)[:, tick]
    values = np.concatenate([steadied, found.levels[:, typical]], axis=1).take(order, axis=1)
    excused = np.concatenate([shared[:, tick], ~shared[:, typical]], axis=1).take(order, axis=1)
    codes = np.concatenate([ticks.keys[own] + 1, np.zeros(len(typical), np.int64)])[order]
    records = Records(
        tuple(ticks.variables), values, ticks.rows[places], ticks.times[places], pa.table({}), None, None
    )
    keys = KeyCodes(codes, [None, *names[: fleet.watched_keys]])  # type: ignore[list-item]
    return _Feed(records, places, found.turns, found.surprise, keys, excused)
