"""Hands over a source's records in part, at a fixed rate, or at their own pace."""

import math
import time
from collections.abc import Callable, Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch_connectors.batches import Batch
from anabranch_connectors.records.numbers import floats

TICK_SECONDS = 0.05
MOST_ARREARS_SECONDS = 1.0
"""After a longer stall, a replay goes on at its pace, and does not rush to catch up."""


class Pace:
    """One clock for a whole replay: `rate` records a second, or their own times at `speed` times as fast."""

    def __init__(
        self,
        rate: float | None = None,
        speed: float | None = None,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        if rate is not None and speed is not None:
            raise InputError("Pass --rate or --speed, not both.")
        for name, value in (("rate", rate), ("speed", speed)):
            if value is not None and not 1e-6 <= value < math.inf:
                raise InputError(f"--{name} is {value:g}, but it must be a finite number above 0.")
        self._rate, self._speed, self._clock, self._sleep = rate, speed, clock, sleep
        self._origin: float | None = None
        self._latest = math.nan
        self._sent = 0

    @property
    def is_set(self) -> bool:
        return self._rate is not None or self._speed is not None

    def require_times(self, has_times: bool) -> None:
        if self._speed is not None and not has_times:
            raise InputError("--speed needs the records' times, but no column holds them. Pass --time.")

    def __call__(self, batches: Iterable[Batch]) -> Iterator[Batch]:
        for batch in batches:
            if self.is_set and len(batch.table):
                yield from self._when_due(batch)
            else:
                yield batch

    def _when_due(self, batch: Batch) -> Iterator[Batch]:
        due, edges = self._due(batch), np.append(batch.record_positions(), batch.stop)
        edges[0], sent = batch.start, 0
        while sent < len(due):
            now = self._clock()
            if self._origin is None or now - self._origin - due[sent] > MOST_ARREARS_SECONDS:
                self._origin = now - due[sent]
            ready = int(due.searchsorted(now - self._origin + 1e-6, side="right"))
            if ready > sent:
                yield batch.between(int(edges[sent]), int(edges[ready]))
                sent = ready
            if sent < len(due):
                wake = max(self._origin + due[sent], now + TICK_SECONDS)
                self._sleep(max(0.0, wake - self._clock()))

    def _due(self, batch: Batch) -> NDArray[np.float64]:
        """Seconds, from any origin, at which each record is due. One that is out of order goes at once."""
        if self._rate is not None:
            self._sent += len(batch.table)
            return np.arange(self._sent - len(batch.table), self._sent) / self._rate
        times = np.full(len(batch.table), np.nan)
        if batch.roles.time is not None:
            times = floats(batch.table.column(batch.roles.time).combine_chunks())
        if math.isnan(self._latest):
            self.require_times(not np.isnan(times).all())
            self._latest = float(times[~np.isnan(times)][0])
        times = np.fmax.accumulate(np.fmax(times, self._latest))
        self._latest = float(times[-1])
        return times / (self._speed or 1.0)
