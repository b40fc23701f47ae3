"""The part of a stream that a query asks about."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated

from fastapi import Depends, Path, Query
from pydantic import FiniteFloat

from anabranch_connectors.queries.view import StreamView

MAX_INDEX = 2**53

Moment = Annotated[
    FiniteFloat | datetime | None,
    Query(description="Seconds since the epoch, or ISO 8601 (UTC unless it names a zone)."),
]
Index = Annotated[int | None, Query(ge=0, le=MAX_INDEX)]
Id = Annotated[int, Path(ge=-MAX_INDEX, le=MAX_INDEX)]
Space = Annotated[int, Query(ge=0, le=MAX_INDEX, description="A subspace's id, or 0 for the full space.")]


def _seconds(moment: float | datetime | None) -> float | None:
    if isinstance(moment, datetime):
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return moment


@dataclass
class Range:
    """All bounds are included, and all that are given hold together."""

    since: float | None
    until: float | None
    first_group: int | None
    last_group: int | None
    window: int | None

    def groups(self, view: StreamView, by_time: bool = True) -> tuple[int | None, int | None]:
        firsts, lasts = [self.first_group], [self.last_group]
        if self.window is not None:
            window = view.window(self.window)
            firsts.append(window.first_group)
            lasts.append(window.last_group)
        if by_time and (self.since, self.until) != (None, None):
            first, last = view.groups_between(self.since, self.until)
            firsts.append(first)
            lasts.append(last)
        return (
            max((first for first in firsts if first is not None), default=None),
            min((last for last in lasts if last is not None), default=None),
        )

    def overlaps(self, start: float | None, end: float | None) -> bool:
        """By time. What has no times is in no range of times."""
        return (self.since is None or (end is not None and end >= self.since)) and (
            self.until is None or (start is not None and start <= self.until)
        )


async def _range(
    since: Moment = None,
    until: Moment = None,
    first_group: Index = None,
    last_group: Index = None,
    window: Index = None,
) -> Range:
    return Range(_seconds(since), _seconds(until), first_group, last_group, window)


TheRange = Annotated[Range, Depends(_range)]
