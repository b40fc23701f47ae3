"""Finds the groups of a span of time. Records' times need not rise: a clock may jump, or one may be wrong."""

from collections.abc import Iterator
from contextlib import suppress

from anabranch_connectors.queries.rivers import history
from anabranch_connectors.store import segments
from anabranch_connectors.store.model import Expired
from anabranch_connectors.store.points import Point
from anabranch_connectors.store.storage import StreamStorage

_BRANCHES = 16
_MOST_OPENED = 32
"""Groups whose records are read, from each end. Past that the answer may be wider than it need be."""


def groups_between(storage: StreamStorage, groups: int, since: float, until: float) -> tuple[int, int]:
    """The first and the last group that have a record in the span. Where none has, first is past last."""

    def candidates(first: int, last: int, backward: bool) -> Iterator[Point]:
        """The finest points that are still held, and whose times reach into the span."""
        points = history(storage, first, last, _BRANCHES, groups)[1]
        for point in reversed(points) if backward else points:
            if point.start is None or point.end is None or point.end < since or point.start > until:
                continue
            if point.first == point.last or (point.first <= first and point.last >= last):
                yield point
            else:
                yield from candidates(max(first, point.first), min(last, point.last), backward)

    def has_record(point: Point) -> bool:
        if point.first == point.last and point.start < since and point.end > until:  # type: ignore[operator]
            with suppress(Expired):
                times = segments.read_frame(segments.frame_of(storage, point.first)).times
                return times is None or bool(((times >= since) & (times <= until)).any())
        return True

    def outermost(backward: bool) -> Point | None:
        found = enumerate(candidates(0, groups - 1, backward))
        return next((point for opened, point in found if opened >= _MOST_OPENED or has_record(point)), None)

    oldest, newest = outermost(backward=False), outermost(backward=True)
    return (oldest.first, newest.last) if oldest and newest else (groups, -1)
