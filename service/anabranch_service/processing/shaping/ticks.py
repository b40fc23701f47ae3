"""Ticks: the runs of records that belong to one moment. A series is a fleet's key, or one sensor."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.intake.growing import grown

ON_TIME, LATE, SUPERSEDED = 0, 1, 2
"""A late record is older than its tick. A superseded one is also older than its own series' last."""
MAX_TICK = 500_000
_SET_BACK = 3  # so many superseded records of a series in a row show that its clock was set back
_GONE_AFTER = 16  # ticks without a series, after which none waits for it

_SERIES = np.dtype([("time", "f8"), ("tick", "i8"), ("late", "i8"), ("strikes", "i8"), ("awaited", "i8")])
_COUNTS = ("tick", "size", "on_time", "awaited", "since_count")
_CLOCK = np.dtype([("start", "f8"), *((name, "i8") for name in _COUNTS)])


@dataclass
class Ticks:
    """A tick ends once every series is in it, or when a record comes that is `step` seconds later than its
    first, or later than its own series' record in it. With `patient`, no series is ever taken for gone."""

    step: float
    patient: bool
    series: np.ndarray = field(default_factory=lambda: np.zeros(0, _SERIES))
    clock: np.ndarray = field(default_factory=lambda: np.zeros(1, _CLOCK))

    def await_series(self, codes: NDArray[np.int64]) -> None:
        self.series = grown(self.series, codes.max(initial=-1) + 1)
        self.series["awaited"][codes] = 1
        self.clock["awaited"] = self.series["awaited"].sum()

    @property
    def open(self) -> int:
        """The number of the first tick that has not ended."""
        return int(self.clock["tick"][0]) + 1

    def place(
        self, codes: NDArray[np.int64], times: NDArray[np.float64] | None
    ) -> tuple[NDArray[np.int64], NDArray[np.int8]]:
        """Each record's tick and timing."""
        self.series = grown(self.series, codes.max(initial=-1) + 1)
        times = np.full(len(codes), np.nan) if times is None else times.copy()
        ticks, timing = np.empty_like(codes), np.zeros(len(codes), np.int8)
        _place(codes, times, self.step, self.patient, self.series, self.clock, ticks, timing)
        return ticks, timing

    def end(self) -> None:
        if self.clock["size"][0]:
            self.clock["tick"] += 1
            self.clock["size"] = self.clock["on_time"] = 0


@kernel
def _place(
    codes: NDArray[np.int64],
    times: NDArray[np.float64],
    step: float,
    patient: bool,
    everyone: Any,
    clocks: Any,
    ticks: NDArray[np.int64],
    timing: NDArray[np.int8],
) -> None:
    """Ticks count from 1, and `clock.tick` of them have ended. A comparison with a missing time is false."""
    clock = clocks[0]
    for index in range(len(codes)):
        series, time = everyone[codes[index]], times[index]
        if series.tick and time < series.time and series.strikes < _SET_BACK:
            series.strikes += 1
            timing[index] = SUPERSEDED
            clock.size += 1
        else:
            present = series.tick == clock.tick + 1
            corrects = time == series.time or (series.late and time >= clock.start)
            moved_on = (present and not corrects) or time > clock.start + step or clock.size >= MAX_TICK
            if moved_on and clock.size:
                clock.tick += 1
                clock.size = clock.on_time = 0
                present = False
            if moved_on or not clock.tick + clock.size or (not clock.size and not time < clock.start):
                clock.start = time
            late = time < clock.start - step
            clock.on_time += not late and (not present or series.late > 0)
            clock.awaited += 1 - series.awaited
            clock.size += 1
            series.time, series.tick, series.late = time, clock.tick + 1, late
            series.strikes, series.awaited = 0, 1
            timing[index] = LATE if late else ON_TIME
        ticks[index] = clock.tick + 1
        clock.since_count += 1
        if clock.on_time >= clock.awaited:
            clock.tick += 1
            clock.size = clock.on_time = 0
        if not patient and clock.since_count > _GONE_AFTER * clock.awaited:
            clock.since_count = 0
            for other in range(len(everyone)):
                if everyone[other].awaited and everyone[other].tick < clock.tick - _GONE_AFTER:
                    everyone[other].awaited = 0
                    clock.awaited -= 1
