"""Turns what the fleet's kernels find into incidents."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents.fleet import peers, silence
from anabranch.incidents.ledger import Report
from anabranch.incidents.results import Deviation
from anabranch.incidents.turns import GROWTH, TOGETHER, Turn, known
from anabranch.intake.growing import grown
from anabranch.stream.sentences import listing, number

PEERS, KEY_SILENCE = "peers", "key_silence"
LASTING = 16  # records, after which even a faint difference pages
MOST_ALONE = 3
"""More keys than this that fall silent in a tick are one incident. Over a few ticks, only so many page."""
_LEARNT = ["offset", "level", "variance", "covariance", "error", "usual_drift", "ticks"]


class FleetTicks(NamedTuple):
    """Whole ticks, which end before `stops`. `values` has the shape (variables, records)."""

    variables: Sequence[str]
    values: NDArray[np.float64]
    keys: NDArray[np.int64]
    stops: NDArray[np.int64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64]


class FleetEvidence(NamedTuple):
    """By variable and tick, `levels` and `moves` are as in `peers.compare`."""

    turns: list[Turn]
    surprise: NDArray[np.float32]
    levels: NDArray[np.float64]
    moves: NDArray[np.float64]


@dataclass(slots=True)
class _Difference:
    """One key's open incident. `sizes` has each variable's largest, and `present` those that still differ."""

    report: Report
    told: float = 0.0
    signs: int = 0
    sizes: dict[str, float] = field(default_factory=dict)
    deviations: dict[str, Deviation] = field(default_factory=dict)
    present: list[str] = field(default_factory=list)


@dataclass(slots=True)
class _Absence:
    key: str | None
    report: Report
    awaited: int
    tick: int


@dataclass
class FleetWatch:
    """Compares each key with its peers, and notes those that fall silent.

    Attributes:
        watched_keys: So many of the first keys have a detector of their own.
        silent: For each silent key, its place in `absences`.
        former: By key and variable, the incident that a user accepted last, and what had been learnt by then.
    """

    watched_keys: int
    places: dict[str, int] = field(default_factory=dict)
    rates: list[str] = field(default_factory=list)
    series: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), peers.SERIES))
    commons: np.ndarray = field(default_factory=lambda: np.zeros(0, peers.COMMON))
    members: np.ndarray = field(default_factory=lambda: np.zeros(0, silence.KEY))
    fleet: np.ndarray = field(default_factory=lambda: np.zeros(1, silence.FLEET))
    differences: dict[int, _Difference] = field(default_factory=dict)
    absences: dict[int, _Absence] = field(default_factory=dict)
    silent: dict[int, int] = field(default_factory=dict)
    former: dict[int, dict[str, tuple[int, list[float]]]] = field(default_factory=dict)

    def read(self, ticks: FleetTicks, names: Sequence[str], rates: Collection[str] = ()) -> FleetEvidence:
        """`names` are the keys' names, and `rates` the variables that are rates of counters."""
        places = np.array(
            [self.places.setdefault(name, len(self.places)) for name in ticks.variables], np.int64
        )
        self.series = grown(self.series, len(names), len(self.places))
        self.commons, self.members = grown(self.commons, len(self.places)), grown(self.members, len(names))
        for name in set(rates).symmetric_difference(self.rates) & self.places.keys():
            self._forget(slice(None), name)
            for former in self.former.values():
                former.pop(name, None)
            self.commons[self.places[name]] = 0
        self.rates = list(rates)
        levels = np.empty((len(places), len(ticks.stops)))
        moves, surprise = np.empty_like(levels), np.zeros(len(ticks.rows), np.float32)
        state = self.series, self.commons, self.watched_keys
        signs = peers.compare(*ticks[1:], places, *state, levels, moves, surprise)
        # A key's variables are told together, in an order that does not depend on the columns'.
        signs.sort(key=lambda sign: (sign[0], ticks.variables[sign[1]]))
        # A key is told apart only by its peers' records, so only at the end of its tick.
        lasts = (ticks.stops[ticks.stops.searchsorted([sign[0] for sign in signs], "right")] - 1).tolist()
        news: list[tuple[int, Callable[[], Iterator[Turn]]]] = [
            (last, partial(self._differ, [sign for _, sign in alike], last, ticks, names))
            for (last, _), alike in groupby(
                zip(lasts, signs, strict=True), lambda pair: (pair[0], pair[1][0])
            )
        ]
        for index, changes in groupby(
            silence.listen(*ticks[2:], self.members, self.fleet), lambda one: one[0]
        ):
            news.append((index, partial(self._come_and_go, list(changes), index, ticks, names)))
        turns = [turn for _, tell in sorted(news, key=lambda item: item[0]) for turn in tell()]
        return FleetEvidence(turns, surprise, levels, moves)

    def accept(self, key: int, variable: str, incident: int) -> None:
        former = self.former.setdefault(key, {})
        if variable not in former or former[variable][0] != incident:
            series = self.series[key, self.places[variable]]
            former[variable] = incident, [float(series[name]) for name in _LEARNT]
        self._forget(key, variable)

    def undo_accept(self, key: int, incident: int) -> None:
        former = self.former.get(key, {})
        for variable in [variable for variable, (id_, _) in former.items() if id_ == incident]:
            self.series[_LEARNT][key, self.places[variable]] = tuple(former.pop(variable)[1])

    def _forget(self, keys: int | slice, variable: str) -> None:
        """Learns these keys' variable afresh. An alarm in it ends within a few ticks."""
        series = self.series[:, self.places[variable]]
        alarmed = np.minimum(series["alarmed"][keys], 1)
        series[keys] = 0
        series["alarmed"][keys] = alarmed

    def _differ(
        self, signs: list[peers.Sign], last: int, ticks: FleetTicks, names: Sequence[str]
    ) -> Iterator[Turn]:
        index = signs[0][0]
        key, row, time = int(ticks.keys[index]), int(ticks.rows[index]), known(ticks.times[index])
        if key not in self.differences:
            if max(sign[2] for sign in signs) <= 0:
                return
            *_, first_row, start = min(signs, key=lambda sign: sign[-2])
            report = Report(
                kind=PEERS,
                size=0.0,
                first_row=first_row,
                peak_row=row,
                last_row=row,
                start_time=known(start),
                sentence="",
            )
            self.differences[key] = _Difference(report)
        difference, accepted = self.differences[key], False
        report = replace(difference.report)
        for _, variable, size, value, low, high, *_ in signs:
            name = ticks.variables[variable]
            difference.present = [other for other in difference.present if other != name] + [name] * (
                size > 0
            )
            accepted |= size < 0
            if size <= 0:
                continue
            report.last_row, report.end_time = row, time
            report.peak_row = row if size > report.size else report.peak_row
            report.size = max(report.size, size)
            if size > difference.sizes.get(name, 0):
                difference.sizes[name] = size
                difference.deviations[name] = Deviation(
                    variable=name, evidence=PEERS, value=value, worst=value, usual_low=low, usual_high=high
                )
        difference.signs += 1
        blamed = sorted(difference.sizes, key=lambda name: (-difference.sizes[name], name))
        report.deviations = [difference.deviations[name] for name in blamed]
        report.sentence = _apart(report.deviations, self.rates, accepted)
        report.pages = report.size >= 1 or difference.signs >= LASTING
        report.size = max(report.size, report.pages)
        report.settling = difference.signs <= TOGETHER
        difference.report = report
        if over := not difference.present:
            del self.differences[key]
        if urgent := over or report.size >= GROWTH * difference.told:
            difference.told = report.size
        yield Turn(last, (names[key], PEERS), report, urgent, closes=over)

    def _come_and_go(
        self, changes: list[silence.Change], index: int, ticks: FleetTicks, names: Sequence[str]
    ) -> Iterator[Turn]:
        row, time = int(ticks.rows[index]), known(ticks.times[index])
        for _, key, state, *_ in changes:
            if state != silence.PRESENT and (difference := self.differences.pop(key, None)):
                yield Turn(index, (names[key], PEERS), difference.report, True, closes=True)
            if (place := self.silent.pop(key, None)) is None:
                continue
            absence = self.absences[place]
            absence.awaited -= 1
            if not absence.awaited:
                del self.absences[place]
                ending = " It is now taken to have left." if state == silence.GONE and absence.key else ""
                report = replace(
                    absence.report, last_row=row, end_time=time, sentence=absence.report.sentence + ending
                )
                yield Turn(index, (absence.key, f"{KEY_SILENCE} {place}"), report, True, closes=True)
        if silent := [change for change in changes if change[2] == silence.SILENT]:
            for together in [silent] if len(silent) > MOST_ALONE else [[change] for change in silent]:
                yield self._fall_silent(together, row, time, names)

    def _fall_silent(
        self, changes: list[silence.Change], row: int, time: float | None, names: Sequence[str]
    ) -> Turn:
        index, _, _, place, since, tick = min(changes, key=lambda change: change[3])
        keys = [change[1] for change in changes]
        key = names[keys[0]] if len(keys) == 1 else None
        who = "" if key else f"{len(keys):,} keys ({listing([names[key] for key in keys])}) "
        before = sum(other.awaited for other in self.absences.values() if tick - other.tick <= 2)
        report = Report(
            kind=KEY_SILENCE,
            pages=not before or before + len(keys) <= MOST_ALONE,
            first_row=place,
            peak_row=row,
            last_row=row,
            start_time=known(since),
            end_time=time,
            size=len(keys),
            sentence=f"{who}fell silent while the others went on.",
        )
        self.absences[place] = _Absence(key, report, len(keys), tick)
        self.silent.update(dict.fromkeys(keys, place))
        return Turn(index, (key, f"{KEY_SILENCE} {place}"), report, True)


def _apart(deviations: list[Deviation], rates: Collection[str], accepted: bool) -> str:
    worst = deviations[0]
    names = [f"the rate of {one.variable}" if one.variable in rates else one.variable for one in deviations]
    value, low, high = worst.worst or 0.0, worst.usual_low or 0.0, worst.usual_high or 0.0
    step, side = high - low, "above" if 2 * value > low + high else "below"
    which = f"{listing(names[:1])}: " if len(names) > 1 else ""
    figures = f"{which}at worst {number(value, step)}; expected {number(low, step)} to {number(high, step)}"
    verb = "parted from" if len(names) > 1 else f"was {side} that of"
    return f"{listing(names)} {verb} its peers ({figures}){'; this is now taken as normal' * accepted}."
