"""Gathers the variables that the kernel finds unusual into incidents, and reports them to the ledger."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from anabranch.incidents import levels, onset
from anabranch.incidents.evidence.table import EVIDENCE
from anabranch.incidents.ledger import Ledger, Report, Subject
from anabranch.incidents.members import CALM, NOTABLE
from anabranch.incidents.rules import FIRED, GREW, LEFT, NAMED, OUTLASTED, RETURNED, SUDDEN
from anabranch.incidents.sentences import sentence
from anabranch.incidents.shares import Share, or_none, read_share, to_blame
from anabranch.incidents.state import RELATION, DetectorState
from anabranch.intake.variables import Variable

TOGETHER = 20.0  # records within which two things are one
SHARP = 32.0  # an onset this recent is a cause of its own, and no spreading of an open incident
WIDESPREAD = 0.1  # an incident with this share of the variables, and at least four, takes in all the others


@dataclass(slots=True, kw_only=True)
class Episode:
    """An open incident that the kernel raised. `raised` and `fired` count the key's records.

    Attributes:
        present: The columns of the variables that are still part of it.
        gone: What those that left had come to.
    """

    raised: int
    fired: int
    kind: str
    first_row: int
    start_time: float | None
    size: float = 1.0
    accepted: bool = False
    present: list[int] = field(default_factory=list)
    gone: list[Share] = field(default_factory=list)


@dataclass(slots=True)
class Casebook:
    """One key's open episodes. No onset is sought at or before the count of records `settled`.

    `former` has, by column, what the latest acceptance by a user replaced.
    """

    episodes: list[Episode] = field(default_factory=list)
    settled: int = 0
    former: dict[int, levels.FormerNormal] = field(default_factory=dict)


class Clerk:
    """Keeps one key's casebook, as of the record that the kernel has just read."""

    def __init__(
        self,
        state: DetectorState,
        slot: int,
        key: str | None,
        book: Casebook,
        names: Sequence[Variable],
        rates: Collection[Variable],
        ledger: Ledger,
    ) -> None:
        self.state, self.slot, self.key, self.book = state, slot, key, book
        self.names, self.rates, self.ledger = names, rates, ledger
        self.members, self.now = state.members[slot], int(state.keys["records"][slot])

    def take_news(self, row: int) -> None:
        news = {column: flags for column, flags in enumerate(self.members["news"].tolist()) if flags}
        self.members["news"] = 0
        if any(flags & RETURNED for flags in news.values()):
            self._go_back(news)
        self._assign(news)
        for episode in list(self.book.episodes):
            columns = [column for column in episode.present if column in news]
            if episode.raised == self.now or any(news[column] & (FIRED | NAMED | GREW) for column in columns):
                episode.size = max(episode.size, 0.5 + float(self.members["size"][episode.present].max()))
                if self.ledger.is_news(self._subject(episode), episode.size, self._settling(episode)):
                    self.ledger.report(self._subject(episode), self._report(episode), row)
            for column in columns:
                if news[column] & LEFT:
                    self._release(episode, column)
            if any(news[column] & OUTLASTED for column in columns):
                episode.accepted = True
                for column in list(episode.present):
                    self._release(episode, column)
                    news[column] = OUTLASTED
            self._close_if_over(episode, row)
        for column, flags in news.items():
            if flags & OUTLASTED:
                levels.settle(self.state, self.slot, column, None)

    def refresh(self) -> None:
        for episode in self.book.episodes:
            self.ledger.revise(self._subject(episode), self._report(episode))

    def accept(self, values: dict[int, float | None], row: int) -> None:
        """Takes each column's value as its normal level."""
        for episode in list(self.book.episodes):
            if accepted := [column for column in episode.present if column in values]:
                blamed = {share.column for share in self._blamed(episode)}
                episode.accepted = blamed.intersection(episode.present) <= values.keys()
                if episode.accepted:
                    accepted = list(episode.present)
                for column in accepted:
                    self._release(episode, column)
                    if column not in values:
                        levels.release(self.state, self.slot, column)
                self._close_if_over(episode, row)
        for column, value in values.items():
            levels.settle(self.state, self.slot, column, value)

    def note_normal(self, columns: Collection[int], incident: int) -> None:
        """Call it before a user's acceptance, so that `take_back` can undo that."""
        for column in columns:
            if column not in self.book.former or self.book.former[column].incident != incident:
                self.book.former[column] = levels.normal_now(self.state, self.slot, column, incident)

    def take_back(self, incident: int, row: int) -> None:
        """What was judged against the accepted level ends too."""
        for column in [column for column, one in self.book.former.items() if one.incident == incident]:
            if episode := self._owner(column):
                self._release(episode, column)
                self._close_if_over(episode, row)
            levels.restore(self.state, self.slot, column, self.book.former.pop(column))

    def _go_back(self, news: dict[int, int]) -> None:
        """A return from an accepted change is no incident, and nor are the relations that it upsets."""
        for column, flags in list(news.items()):
            owner = self._owner(column)
            if flags & RETURNED or (owner is None and self._is_upset(column)):
                if owner:
                    self._release(owner, column)
                (levels.go_back if flags & RETURNED else levels.release)(self.state, self.slot, column)
                del news[column]

    def _assign(self, news: dict[int, int]) -> None:
        """Gives the variables that have no episode to the latest one, or to a new one."""
        for episode in self.book.episodes:
            if any(news.get(column, 0) & FIRED for column in episode.present):
                episode.fired = self.now
        strays = [
            column for column, flags in news.items() if flags & (NAMED | FIRED) and not self._owner(column)
        ]
        causes = [column for column in strays if news[column] & FIRED]
        latest = max(self.book.episodes, key=lambda episode: episode.fired, default=None)
        if causes and (latest is None or not self._takes_all(latest)):
            kind, count = onset.find(self.state, self.slot, strays, max(self.now - self.book.settled, 1))
            own = [column for column in causes if not self._is_upset(column)]
            sudden = any(news[column] & SUDDEN for column in own)
            if latest is None or sudden or (count <= SHARP and self.members["size"][own].any()):
                latest = self._open(kind, count)
                onset.look_back(self.state, self.slot, strays, count)
        if latest is not None:
            latest.present += strays
            if causes:
                latest.fired = self.now
                if not self._settling(latest):
                    self._split(latest)

    def _takes_all(self, episode: Episode) -> bool:
        widespread = len(episode.present) >= max(WIDESPREAD * len(self.members), 4)
        return widespread or self.now - episode.fired <= TOGETHER

    def _split(self, episode: Episode) -> None:
        """Newcomers that outnumber an episode's own variables are an incident of their own."""
        joined = self.members["joined"][episode.present].tolist()
        new = [column for column, at in zip(episode.present, joined, strict=True) if self.now - at < TOGETHER]
        direct = sum(not self._is_upset(column) for column in new)
        if len(episode.present) - len(new) + len(episode.gone) < direct <= len(new) < len(episode.present):
            kind, count = onset.find(self.state, self.slot, new, self.now - episode.raised)
            episode.present = [column for column in episode.present if column not in new]
            self._open(kind, count).present = new

    def _open(self, kind: int, count: int) -> Episode:
        key, place = self.state.keys[self.slot], onset.places(self.state, self.slot, count)[0]
        episode = Episode(
            raised=self.now,
            fired=self.now,
            kind=EVIDENCE[kind].name,
            first_row=int(key["trail_rows"][place]),
            start_time=or_none(key["trail_times"][place]),
        )
        self.book.episodes.append(episode)
        return episode

    def _release(self, episode: Episode, column: int) -> None:
        episode.present.remove(column)
        share = self._share(column)
        for earlier in [one for one in episode.gone if one.column == column]:
            episode.gone.remove(earlier)
            if earlier.blame > share.blame:
                earlier.last_row, earlier.last_time, share = share.last_row, share.last_time, earlier
        episode.gone.append(share)

    def _close_if_over(self, episode: Episode, row: int) -> None:
        if not episode.present:
            self.ledger.revise(self._subject(episode), self._report(episode))
            self.ledger.close(self._subject(episode), row)
            self.book.episodes.remove(episode)
            self.book.settled = self.now if episode.accepted else self.now - int(CALM)

    def _is_upset(self, column: int) -> bool:
        """Whether it stands out only by its relations, which another variable's move may have upset."""
        severity = self.members["severity"][column]
        return bool(severity.argmax() == RELATION and severity[:RELATION].max() < NOTABLE)

    def _owner(self, column: int) -> Episode | None:
        return next((episode for episode in self.book.episodes if column in episode.present), None)

    def _subject(self, episode: Episode) -> Subject:
        return self.key, f"episode {episode.raised}"

    def _settling(self, episode: Episode) -> bool:
        return self.now - episode.raised <= TOGETHER

    def _share(self, column: int) -> Share:
        return read_share(self.members[column], column, self.names[column])

    def _blamed(self, episode: Episode) -> list[Share]:
        return to_blame([*episode.gone, *map(self._share, episode.present)])

    def _report(self, episode: Episode) -> Report:
        blamed = self._blamed(episode)
        deviations = [share.deviation for share in blamed]
        last = max(blamed, key=lambda share: share.last_row)
        start, end = episode.start_time, last.last_time
        return Report(
            kind=episode.kind,
            first_row=episode.first_row,
            peak_row=blamed[0].peak_row,
            last_row=last.last_row,
            start_time=start,
            end_time=end if start is None or end is None else max(start, end),
            size=max(episode.size, *(0.5 + share.size for share in blamed)),
            sentence=sentence(deviations, self.rates, episode.accepted),
            deviations=deviations,
            settling=self._settling(episode),
        )
