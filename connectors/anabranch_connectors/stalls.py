"""Tells work that has stopped from work that is slow."""

import time
from collections.abc import Callable, Mapping
from typing import Any


class StallWatch:
    """Names what has stood at one place for more than `limit`, by `clock`.

    >>> watch = StallWatch(5, clock=iter([0, 9]).__next__)
    >>> watch.stalled({"slow": 1, "stuck": 1}), watch.stalled({"slow": 2, "stuck": 1})
    ([], ['stuck'])
    """

    def __init__(self, limit: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._limit, self._clock = limit, clock
        self._since: dict[tuple[Any, Any], float] = {}

    def stalled(self, places: Mapping[Any, Any]) -> list[Any]:
        """`places` has all that should be moving. What it leaves out starts afresh."""
        now = self._clock()
        self._since = {item: self._since.get(item, now) for item in places.items()}
        return [name for (name, _), since in self._since.items() if now - since > self._limit]
