"""Turns bursts of records, and of text values, into incidents. Those that overlap are one."""

import re
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.incidents.events import bursts
from anabranch.incidents.events.naming import having
from anabranch.incidents.ledger import Report, Subject
from anabranch.incidents.sentences import duration
from anabranch.incidents.turns import GROWTH, Turn, known
from anabranch.intake.hashing import text_hashes
from anabranch.stream.sentences import number

EVENTS: Subject = None, "events"
FLOOD, LULL, MIX = "flood", "lull", "text"
MOST_COLUMNS = 32
CALM = 64  # records
PAGING_SHARE = 0.2
_TOLD_EVERY = 64  # records of a fast burst
_TROUBLE = re.compile(r"err|fail|fault|alarm|crit|fatal|bad|down|trip|denied|reject|timeout|^5\d\d$", re.I)


@dataclass(slots=True)
class _Episode:
    """`onset`, `last` and `told_at` count the stream's records. `values` are those that burst, by column."""

    onset: int
    first_row: int
    start_time: float | None
    last: int = 0
    last_row: int = 0
    end_time: float | None = None
    peak_row: int = 0
    size: float = 0.0
    pages: bool = False
    pace: str = MIX
    usual_rate: float = 0.0
    values: dict[str, str] = field(default_factory=dict)
    told: float = 0.0
    told_at: int = -_TOLD_EVERY
    told_time: float | None = None


@dataclass
class EventWatch:
    """Watches a log's rate and text.

    Attributes:
        events: False for a machine's readings. Their text is a mode or a batch, which may change at any
            time, so only words of trouble count, unless it changes all the time.
            Their rate is not watched.
    """

    events: bool
    records: int = 0
    rate: np.ndarray = field(default_factory=lambda: np.zeros(1, bursts.RATE))
    lull: np.ndarray = field(default_factory=lambda: np.zeros(1, bursts.LULL))
    columns: dict[str, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)
    episode: _Episode | None = None

    def read(self, text: dict[str, Any], rows: NDArray[np.int64], times: NDArray[np.float64]) -> list[Turn]:
        """`text` has an Arrow array of strings for each column."""
        first, alarms, turns = self.records, self._alarms(text, rows, times), []
        self.records += len(rows)
        raised = sorted(
            (index, source, alarm)
            for source, (_, _, indices, figures) in enumerate(alarms)
            for index, alarm in zip(indices.tolist(), figures.tolist(), strict=True)
        )
        for index, alike in groupby(raised, lambda one: one[0]):
            turns += self._close_before(first + index, first)
            row, time = int(rows[index]), known(times[index])
            for _, source, alarm in alike:
                kind, column, *_ = alarms[source]
                self._note(kind, column, text.get(column), index, first, row, time, alarm)
            turns += self._tell(index)
        return turns + self._close_before(self.records, first)

    def _alarms(
        self, text: dict[str, Any], rows: NDArray[np.int64], times: NDArray[np.float64]
    ) -> list[tuple[str, str, NDArray[np.int64], NDArray[np.void]]]:
        """For each source that has any: its kind, its column, and its records with their alarms."""
        found, alarms = [], np.zeros(len(rows), bursts.ALARM)
        if self.events and not np.isnan(times).all():
            floods, lulls = np.zeros((2, len(rows)), bursts.ALARM)
            if bursts.watch_rate(rows, times, self.rate, self.lull, floods, lulls):
                found += [(FLOOD, "", floods), (LULL, "", lulls)]
        for name, cells in sorted(text.items()):
            if (
                name not in self.columns
                and len(self.columns) < MOST_COLUMNS
                and cells.null_count < len(cells)
            ):
                self.columns[name] = np.zeros(bursts.SLOTS, bursts.VALUE), np.zeros(1, bursts.COLUMN)
            state = self.columns.get(name)
            if state and bursts.watch_mix(text_hashes(cells), rows, times, self.records, *state, alarms):
                found.append((MIX, name, alarms))
                alarms = np.zeros(len(rows), bursts.ALARM)
        places = [np.flatnonzero(raised["size"]) for *_, raised in found]
        return [(kind, name, at, raised[at]) for (kind, name, raised), at in zip(found, places, strict=True)]

    def _note(
        self,
        kind: str,
        column: str,
        cells: Any,
        index: int,
        first: int,
        row: int,
        time: float | None,
        alarm: tuple,
    ) -> None:
        size, usual, length, share, mixed, onset_row, onset_time = alarm
        episode, now, trouble = self.episode, first + index, False
        if kind == MIX and (not self.events or not episode or column not in episode.values):
            value = cells[index].as_py()
            trouble = bool(_TROUBLE.search(value))
            if not (self.events or mixed or trouble):
                return
        if episode is None:
            episode = self.episode = _Episode(now - length + 1, onset_row, known(onset_time))
        if kind != MIX:
            episode.pace, episode.usual_rate = kind, usual
        elif column not in episode.values:
            episode.values[column] = value
        episode.pages |= kind != MIX or trouble or share >= PAGING_SHARE
        episode.last, episode.last_row, episode.end_time = now, row, time
        if size > episode.size:
            episode.size, episode.peak_row = size, row

    def _tell(self, index: int) -> list[Turn]:
        if (episode := self.episode) is None:
            return []
        weight = episode.size * (GROWTH if episode.pages else 1) * GROWTH ** len(episode.values)
        urgent = weight >= GROWTH * episode.told
        waited = (episode.end_time or 0) - (episode.told_time or 0)
        if not urgent and episode.last - episode.told_at < _TOLD_EVERY and waited < 1:
            return []
        episode.told = weight if urgent else episode.told
        episode.told_at, episode.told_time = episode.last, episode.end_time
        return [Turn(index, EVENTS, _report(episode), urgent)]

    def _close_before(self, now: int, first: int) -> list[Turn]:
        episode = self.episode
        if episode is None or now <= episode.last + CALM:
            return []
        self.episode = None
        return [Turn(episode.last + CALM - first, EVENTS, _report(episode), True, closes=True)]


def _report(episode: _Episode) -> Report:
    count, values = episode.last - episode.onset + 1, having(episode.values) if episode.values else ""
    words = f"Far more records than usual had {values}."
    if episode.pace != MIX:
        seconds = max(0.0, (episode.end_time or 0) - (episode.start_time or 0))
        span = duration(seconds) if seconds >= 1 else "under a second"
        side, bound = ("faster", "at most") if episode.pace == FLOOD else ("more slowly", "at least")
        usual = f"usually {bound} {_pace(episode.usual_rate)}"
        paced = f"Records came far {side} than usual ({count:,} in {span}; {usual})."
        words = f"{paced} {words}" if values else paced
    return Report(
        kind=episode.pace,
        first_row=episode.first_row,
        peak_row=episode.peak_row,
        last_row=episode.last_row,
        start_time=episode.start_time,
        end_time=episode.end_time,
        size=episode.size,
        sentence=words,
        pages=episode.pages,
        settling=True,  # a burst grows for as long as it lasts, which is no news
    )


def _pace(rate: float) -> str:
    units = (("a second", 1), ("a minute", 60), ("an hour", 3_600))
    unit, seconds = next(
        ((unit, seconds) for unit, seconds in units if rate * seconds >= 1), ("a day", 86_400)
    )
    return f"{number(float(f'{rate * seconds:.2g}'))} {unit}"
