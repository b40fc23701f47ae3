"""An ensemble's velocities, read a member at a time, and the paths through them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from anabranch.ensemble.space import Geometry
from anabranch.errors import InputError
from anabranch.fields import Fields, Selection, units, vector_field
from anabranch.threads import in_threads, thread_count

HELD_BYTES = 2**30  # a larger ensemble is read again for each block of seeds
READING_BYTES = 2**29  # of members that are being traced at one time, when they are not held
SLAB_BYTES = 2**23
MOST_FRAME_ITEMS = 2**31 - 1


def find_fields(dataset: xr.Dataset, selection: Selection | None = None) -> Fields:
    """The dataset's vectors: in 3D if they have a w that can carry a particle between their levels."""
    fields = vector_field(dataset, selection, keep=("member", "time", "z"))
    if not np.isnan(fields.scales).any():
        return fields
    w, z = fields.data["w"].attrs["source_name"], fields.data["z"].attrs["long_name"]
    flat = vector_field(dataset, selection)
    note = f'Paths stay on one level, since the units of "{w}" give no speed along "{z}". --units sets them.'
    return replace(flat, notes=(note, *flat.notes))


class Flow:
    """The velocities from `start` on, for `duration` or to the last time step.

    Times count from the first step: in hours for dates and on the globe, else in the time axis's own unit.
    A flow with no time axis is steady. For a negative `duration` the flow is reversed, so that it too is
    traced forward: `times` and `start` then count back from the last step.
    """

    def __init__(self, fields: Fields, start: float | None = None, duration: float | None = None) -> None:
        self.fields, self.space = fields, Geometry(fields)
        self.time_units, self._time_scale = _clock(fields)
        times = fields.times / self._time_scale
        self.direction, self._last = -1 if (duration or 0) < 0 else 1, float(times[-1])
        self.steady, self.start = len(times) == 1, 0.0 if start is None else self.clock(start)
        self.available = math.inf if self.steady else self._last - self.start
        early = self.start < -1e-6 * self._last and not self.steady
        if early or self.available <= 0 or abs(duration or 0) > self.available * (1 + 1e-6):
            asked = f"start is {self.clock(self.start):g}" + (
                f" and duration is {duration:g}" if duration else ""
            )
            raise InputError(
                f"{asked}, but the data ends at {self.when(self._last)} and begins at 0. Keep within that."
            )
        times, start = self.clock(times)[:: self.direction], self.start
        duration = duration and abs(duration)
        first = max(int(np.searchsorted(times, start + 1e-7 * times[-1], "right")) - 1, 0)
        last = int(np.searchsorted(times, start + (duration or self.available) - 1e-7 * times[-1]))
        self.frames = slice(min(first, max(len(times) - 2, 0)), max(last, first + 1) + 1)
        self.times = times[self.frames]
        self.shape = (len(self.times), *(1, *map(len, self.space.axes[::-1]))[-3:], len(fields.names))
        if math.prod(self.shape[1:]) > MOST_FRAME_ITEMS:
            raise InputError(f"One time step holds over {MOST_FRAME_ITEMS:,} numbers. Choose a region.")
        self.member_bytes = 4 * math.prod(self.shape)
        self.held = fields.members * self.member_bytes <= HELD_BYTES
        self._values: dict[int, np.ndarray] = {}

    def clock(self, time: Any) -> Any:
        """Turns one of `times` into the time since the input's first step, and back."""
        return time if self.direction > 0 else self._last - time

    def moments(self, elapsed: np.ndarray) -> tuple[np.ndarray, dict[str, str]]:
        """The times of a path's points, and their attributes: as dates, if the input has them."""
        times, dates = self.clock(self.start + elapsed), self.fields.data.coords.get("time")
        if dates is None or dates.dtype.kind != "M":
            return times, {"long_name": "time since the first step", "units": self.time_units or "1"}
        return dates.values[0] + (times * 3.6e6).round().astype("timedelta64[ms]"), {}

    def when(self, time: float) -> str:
        return f"{time:.4g} {self.time_units}".strip()

    def date(self, time: float) -> str:
        """One of `times` in words, as users count it."""
        return self.when(self.clock(time))

    def values(self, member: int) -> np.ndarray:
        """One member as the tracer takes it: (frames, z, y, x, components)."""
        if member in self._values:
            return self._values[member]
        values = np.empty(self.shape, np.float32)
        slab = max(1, SLAB_BYTES // values[0].nbytes)
        for first in range(0, len(values), slab):
            part = values[first : first + slab]
            own = part[:, :, *self.space.own_nodes]
            begin = self.frames.start + first
            begin = begin if self.direction > 0 else len(self.fields.times) - begin - len(part)
            frames = slice(begin, begin + len(part))
            for k, name in enumerate(self.fields.names):
                read = self.fields.read(name, member=member, time=frames).reshape(own.shape[:-1])
                factor = np.float32(self.direction * self.space.factors[k] * self._time_scale)
                np.multiply(read[:: self.direction], factor, out=own[..., k])
            if (stretch := self.fields.grid.stretch) is not None:  # true lengths over those on the map
                own[..., :2] /= np.moveaxis(stretch, 0, -1)
            self.space.close(part)
        if self.held:
            self._values[member] = values
        return values

    @cached_property
    def speeds(self) -> np.ndarray:
        """A typical horizontal speed for each member and frame. NaN where the whole frame is missing."""

        def of(member: int) -> np.ndarray:
            return _typical_speeds(self.values(member).reshape(self.shape[0], -1, self.shape[-1]))

        return np.array(list(in_threads(of, range(self.fields.members), self._readers)))

    def trace(self, seeds: np.ndarray, elapsed: np.ndarray, members: Sequence[int]) -> np.ndarray:
        """Positions (seeds, members, points, components) at the times `elapsed`, which rise from 0."""
        paths = np.empty((len(seeds), len(members), len(elapsed), seeds.shape[1]), np.float32)
        for _ in self.trace_into(paths, seeds, elapsed, members):
            pass
        return paths

    def trace_into(
        self, paths: np.ndarray, seeds: np.ndarray, elapsed: np.ndarray, members: Sequence[int]
    ) -> Iterator[None]:
        """As `trace`, yielding after each member. `paths` may have room for fewer components."""
        from anabranch.ensemble.stepping import advance

        legs = self._legs(self.start + elapsed)

        def one(k: int) -> None:
            advance(self.values(members[k]), self.space.axes, self.space.radius, legs, seeds, paths, k)

        return in_threads(one, range(len(members)), self._readers)

    @property
    def _readers(self) -> int | None:
        return None if self.held else thread_count(max(1, READING_BYTES // self.member_bytes))

    def _legs(self, outputs: np.ndarray) -> np.ndarray:
        """The stretches between outputs and frames: no RK4 step straddles a frame, where the field kinks."""
        inner = self.times[(self.times > outputs[0]) & (self.times < outputs[-1])]
        after = np.searchsorted(outputs, inner)
        apart = np.minimum(outputs[after] - inner, inner - outputs[after - 1]) / np.diff(outputs)[after - 1]
        ends = np.union1d(outputs, inner[apart > 1e-4])
        # The first leg takes no time: it finds the seeds that have no data, and the speeds of the rest.
        begins = np.append(ends[0], ends[:-1])
        point = np.where(np.isin(ends, outputs), np.searchsorted(outputs, ends), -1)
        frame, early, late = np.zeros((3, len(ends)))
        if not self.steady:
            frame = np.searchsorted(self.times[1:-1], (begins + ends) / 2, "right")
            early, late = ((time - self.times[frame]) / np.diff(self.times)[frame] for time in (begins, ends))
        return np.column_stack([frame, early, late, ends - begins, point])


def _clock(fields: Fields) -> tuple[str, float]:
    """The unit in which users give times, and its length in units of `fields.times`."""
    time = fields.data.coords.get("time")
    if fields.grid.spherical or (time is not None and time.dtype.kind in "mMO"):
        return ("hours", 3600.0) if fields.time_units == "s" else (fields.time_units, 1.0)
    if time is None:
        speed, length = (str(fields.data[name].attrs.get("units", "")) for name in "ux")
        return "s" if units.metres_per_second(speed) and units.metres(length) else "", 1.0
    own = str(time.attrs.get("units", "")).split(" since ")[0]
    return (own, seconds) if (seconds := units.seconds(own)) else (fields.time_units, 1.0)


def _typical_speeds(frames: np.ndarray) -> np.ndarray:
    """The median speed of each of (frames, nodes, components), from a sample where that finds any data."""
    speeds = _median_speeds(frames[:, :: frames.shape[1] // 500 | 1])
    for frame in np.flatnonzero(np.isnan(speeds)):
        speeds[frame] = _median_speeds(frames[frame, None])[0]
    return speeds


def _median_speeds(frames: np.ndarray) -> np.ndarray:
    known = np.isfinite(frames).all(axis=2)
    speeds = np.sort(np.where(known, np.hypot(frames[..., 0], frames[..., 1]), np.nan))
    middle = (known.sum(axis=1, keepdims=True) - [1, 0]) // 2
    return np.take_along_axis(speeds, middle, axis=1).mean(axis=1, dtype=float)
