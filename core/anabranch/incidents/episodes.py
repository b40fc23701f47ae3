"""Gathers the variables that the kernel finds unusual into incidents, and reports them to the ledger."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from anabranch.incidents import levels, members, onset
from anabranch.incidents.evidence.table import EVIDENCE
from anabranch.incidents.ledger import Ledger, Report, Subject
from anabranch.incidents.results import Deviation
from anabranch.incidents.sentences import sentence
from anabranch.incidents.state import (
    DAILY,
    DAY_LOW,
    GAPS,
    JUMP,
    LEVEL,
    RELATION,
    RESOLUTION,
    STUCK,
    UNREST,
    WEEK_LOW,
    WEEKLY,
    State,
)
from anabranch.intake.variables import Variable

NAMED = 0.6  # the severity from which a variable is named
TOGETHER = 20.0


@dataclass(slots=True)
class Share:
    """One variable's part in an episode."""

    column: int
    present: bool = True
    severity: float = 0.0
    size: float = 0.0
    peak_row: int = 0
    last_row: int = 0
    last_time: float | None = None
    deviation: Deviation | None = None


@dataclass(slots=True)
class Episode:
    """An open incident that the kernel raised. `raised` and `fired` count the key's records."""

    raised: int
    fired: int
    kind: str = ""
    first_row: int = 0
    start_time: float | None = None
    accepted: bool = False
    shares: list[Share] = field(default_factory=list)

    def share(self, column: int) -> Share | None:
        return next((share for share in self.shares if share.present and share.column == column), None)


@dataclass(slots=True)
class Casebook:
    """One key's open episodes. No onset is sought at or before the count of records `settled`."""

    episodes: list[Episode] = field(default_factory=list)
    settled: int = 0


@dataclass(slots=True)
class Clerk:
    """Keeps one key's casebook, for the length of a call."""

    state: State
    slot: int
    key: str | None
    book: Casebook
    names: Sequence[Variable]
    rates: Collection[Variable]
    ledger: Ledger

    def take_news(self, row: int) -> None:
        """Acts on what the record just read did to the members."""
        flags = self.state.members["news"][self.slot]
        news = {int(column): int(flags[column]) for column in np.flatnonzero(flags)}
        now = int(self.state.keys["records"][self.slot])
        returned = [column for column, flag in news.items() if flag & members.RETURNED]
        if returned:
            self._return(returned, news)
        self._assign(news, now)
        for episode in list(self.book.episodes):
            shares = [share for share in episode.shares if share.present and share.column in news]
            if not shares and any(share.present for share in episode.shares):
                continue
            if any(news[share.column] & (members.GREW | members.FIRED) for share in shares):
                self.ledger.report(self._subject(episode), self._report(episode, now), row)
            for share in shares:
                if news[share.column] & members.LEFT:
                    self._release(share)
            if any(news[share.column] & members.OUTLASTED for share in shares):
                self._outlast(episode, now)
            self._close_if_over(episode, row, now)
        for column, flag in news.items():
            if flag & members.OUTLASTED and self.state.members["joined"][self.slot, column] < now:
                self._settle(column, None, now)

    def refresh(self) -> None:
        now = int(self.state.keys["records"][self.slot])
        for episode in self.book.episodes:
            self.ledger.revise(self._subject(episode), self._report(episode, now))

    def accept(self, values: dict[int, float | None], row: int) -> None:
        """Takes each column's value as its normal level."""
        now = int(self.state.keys["records"][self.slot])
        for episode in list(self.book.episodes):
            for column in values:
                if share := episode.share(column):
                    self._release(share)
                    episode.accepted = True
            if episode.accepted and not any(share.present for share in self._named(episode)):
                self._outlast(episode, now, spare=values)
            self._close_if_over(episode, row, now)
        for column, value in values.items():
            self._settle(column, value, now)

    def _subject(self, episode: Episode) -> Subject:
        return self.key, f"episode {episode.raised}"

    def _settle(self, column: int, value: float | None, now: int) -> None:
        member = self.state.members[self.slot, column]
        levels.settle(self.state, self.slot, column, value, now - int(member["joined"]))
        member["joined"] = now

    def _return(self, columns: list[int], news: dict[int, int]) -> None:
        for column in columns:
            for episode in self.book.episodes:
                if share := episode.share(column):
                    self._release(share)
            levels.go_back(self.state, self.slot, column)
            del news[column]
        # Those that they help to predict were upset only by the move.
        for column in [column for column, flag in news.items() if flag & members.JOINED]:
            if self.state.members["severity"][self.slot, column].argmax() == RELATION:
                levels.release(self.state, self.slot, column)
                del news[column]

    def _assign(self, news: dict[int, int], now: int) -> None:
        episodes = self.book.episodes
        fired = [column for column, flag in news.items() if flag & members.FIRED]
        strays = [
            column
            for column, flag in news.items()
            if flag & (members.JOINED | members.FIRED) and not any(one.share(column) for one in episodes)
        ]
        latest = max(episodes, key=lambda episode: episode.fired, default=None)
        causes = [column for column in strays if column in fired]
        sudden = any(news[column] & members.SUDDEN for column in causes)
        if causes and (latest is None or (sudden and now - latest.fired > TOGETHER)):
            latest = Episode(raised=now, fired=now, shares=[Share(column) for column in strays])
            self._find_onset(latest, causes, sudden, now)
            episodes.append(latest)
        elif latest is not None:
            latest.shares = [one for one in latest.shares if one.present or one.severity >= NAMED]
            latest.shares += [Share(column) for column in strays]
        for episode in episodes:
            if any(episode.share(column) for column in fired):
                episode.fired = now

    def _find_onset(self, episode: Episode, causes: list[int], sudden: bool, now: int) -> None:
        state, slot = self.state, self.slot
        kinds = state.members["severity"][slot].argmax(axis=1)
        strongest = max(causes, key=lambda column: state.members["severity"][slot, column].max())
        episode.kind, count = EVIDENCE[JUMP if sudden else kinds[strongest]].name, 1
        if not sudden:
            blamed: list[tuple] = []
            for column in [share.column for share in episode.shares]:
                if state.members["severity"][slot, column].max() >= NAMED:
                    low = WEEK_LOW if kinds[column] == WEEKLY else DAY_LOW
                    blamed.append((column, kinds[column], *state.rows[slot, low : low + 2, column]))
            count = onset.records_since_onset(state, slot, blamed, max(now - self.book.settled, 1))
        place = onset.places(state, slot, count)[0]
        episode.first_row = int(state.keys["trail_rows"][slot, place])
        episode.start_time = _or_none(state.keys["trail_times"][slot, place])
        for share in episode.shares:
            self._look_back(share.column, count)

    def _look_back(self, column: int, count: int) -> None:
        """Counts the values between the onset and the alert among the variable's worst."""
        state, slot = self.state, self.slot
        member, places = state.members[slot, column], onset.places(state, slot, count)
        values = state.origin[slot, column] + state.trail[slot, places, column].astype(float)
        if count > 1 and not np.isnan(values).all():
            member["least"], member["greatest"] = np.nanmin(values), np.nanmax(values)
            member["value"], member["weight"] = (
                np.nanmean(values[-16:] if values[-1] == values[-1] else values),
                min(count, 16),
            )
            farthest = np.nanargmax(np.maximum(values - member["high"], member["low"] - values))
            member["peak_row"] = state.keys["trail_rows"][slot, places[farthest]]

    def _release(self, share: Share) -> None:
        self._read(share)
        share.present = False

    def _outlast(self, episode: Episode, now: int, spare: Collection[int] = ()) -> None:
        episode.accepted = True
        for share in episode.shares:
            if share.present:
                self._release(share)
                if spare:
                    levels.release(self.state, self.slot, share.column)
                else:
                    self._settle(share.column, None, now)

    def _close_if_over(self, episode: Episode, row: int, now: int) -> None:
        if not any(share.present for share in episode.shares):
            subject = self._subject(episode)
            self.ledger.revise(subject, self._report(episode, now))
            self.ledger.close(subject, row)
            self.book.episodes.remove(episode)
            self.book.settled = now if episode.accepted else now - int(members.CALM)

    def _read(self, share: Share) -> None:
        member = self.state.members[self.slot, share.column]
        (
            _,
            joined,
            _,
            unusual,
            outside,
            last_row,
            last_time,
            peak_row,
            low,
            high,
            least,
            greatest,
            value,
            *_,
        ) = member.item()
        severities = member["severity"].tolist()
        severity = max(severities)
        kind = severities.index(severity)
        direct = max(severities[: LEVEL + 1])
        if direct >= NAMED and 2 * outside > unusual - joined:
            kind = severities.index(direct)
        elif max(severities[STUCK], severities[GAPS]) >= 1:
            kind = STUCK if severities[STUCK] > severities[GAPS] else GAPS
        if kind in (DAILY, WEEKLY):
            low, high = levels.rhythm_range(self.state, self.slot, share.column, kind)
        worst = greatest if greatest - high >= low - least else least
        width = max(high - low, min(float(self.state.rows[self.slot, RESOLUTION, share.column]), 1e30))
        share.size = abs(worst - (low + high) / 2) / width if math.isfinite(worst) and kind < UNREST else 0.0
        share.severity, share.peak_row, share.last_row, share.last_time = (
            severity,
            peak_row,
            last_row,
            _or_none(last_time),
        )
        share.deviation = Deviation(
            variable=self.names[share.column],
            evidence=EVIDENCE[kind].name,
            value=_or_none(value),
            worst=_or_none(worst),
            usual_low=_or_none(low),
            usual_high=_or_none(high),
        )

    def _named(self, episode: Episode) -> list[Share]:
        """The shares that a user is told of, one for each variable, the most to blame first."""
        for share in episode.shares:
            if share.present:
                self._read(share)
        ranked = sorted(episode.shares, key=lambda share: -share.severity)
        named = [share for share in ranked if share.severity >= NAMED] or ranked[:1]
        # A variable that leaves its range upsets every relation that it is part of.
        direct = [share for share in named if share.deviation and share.deviation.evidence != "relation"]
        if any(share.size >= 1 for share in direct):
            named = direct
        best: dict[int, Share] = {}
        for share in named:
            best.setdefault(share.column, share)
        return list(best.values())

    def _report(self, episode: Episode, now: int) -> Report:
        named = self._named(episode)
        deviations = [share.deviation for share in named if share.deviation]
        columns = {share.column for share in named}
        last = max(
            (share for share in episode.shares if share.column in columns), key=lambda one: one.last_row
        )
        start, end = episode.start_time, last.last_time
        return Report(
            kind=episode.kind,
            first_row=episode.first_row,
            peak_row=named[0].peak_row,
            last_row=last.last_row,
            start_time=start,
            end_time=end if start is None or end is None else max(start, end),
            size=max(1.0, *(share.size for share in named)),
            sentence=sentence(deviations, self.rates, episode.accepted),
            deviations=deviations,
            settling=now - episode.raised <= TOGETHER,
        )


def _or_none(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None
