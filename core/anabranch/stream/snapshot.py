"""A stream's state as bytes: MessagePack, with each array as its type, shape and raw contents."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.variables import Variable
from anabranch.simd import aligned
from anabranch.stream import format_1
from anabranch.stream.clusters.one_space import SPACE
from anabranch.stream.clusters.space import SpaceState
from anabranch.stream.density.looks import Landscape
from anabranch.stream.density.sample import StreamSample
from anabranch.stream.findings.queue import FindingQueue
from anabranch.stream.ids.assignment import CLUSTER
from anabranch.stream.model import Model
from anabranch.stream.paper import model_for
from anabranch.stream.results import WindowSummary
from anabranch.stream.settings import StreamSettings
from anabranch.stream.subspaces.arrangement import Arrangement
from anabranch.stream.variables.state import VARIABLE

FORMAT = 2
"""Raise it, and migrate, when a saved class or one of the kernels' record types changes."""


class StreamProgress(NamedTuple):
    groups: int
    records: int
    window: WindowSummary | None
    queue: FindingQueue


class _Array(NamedTuple):
    shape: tuple[int, ...]
    contents: memoryview

    @classmethod
    def of(cls, array: NDArray) -> "_Array":
        return cls(array.shape, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)

    def read(self, dtype: np.dtype | type) -> NDArray:
        return np.frombuffer(self.contents, dtype).reshape(self.shape).copy()


@dataclass
class _SavedSpace:
    id: int
    variables: tuple[Variable, ...]
    state: _Array
    clusters: _Array
    memory: _Array
    landmarks: _Array
    peaks: _Array
    looks: tuple[int, int, int, int, bool]

    @classmethod
    def of(cls, space: SpaceState) -> "_SavedSpace":
        found = space.landscape
        return cls(
            id=space.id,
            variables=space.variables,
            state=_Array.of(space.state),
            clusters=_Array.of(space.clusters[: space.slots]),
            memory=_Array.of(space.memory[: space.slots]),
            landmarks=_Array.of(found.landmarks),
            peaks=_Array.of(found.peaks),
            looks=(found.began, found.looked, found.due, found.valleys, found.settled),
        )

    def read(self) -> SpaceState:
        return SpaceState(
            id=self.id,
            variables=self.variables,
            state=self.state.read(SPACE),
            clusters=self.clusters.read(CLUSTER),
            memory=self.memory.read(np.float64),
            columns=np.arange(len(self.variables)),
            landscape=Landscape(self.landmarks.read(np.float64), self.peaks.read(np.int32), *self.looks),
        )


@dataclass
class _StreamFormat:
    format: int


@dataclass
class _Snapshot(_StreamFormat):
    settings: StreamSettings
    progress: StreamProgress
    names: tuple[Variable, ...]
    used: tuple[Variable, ...]
    absent_names: list[Variable]
    layout: Arrangement
    next_space: int
    groups: int
    records: int
    has_baseline: bool
    arrays: dict[str, _Array]
    sample: tuple[_Array, _Array, int]
    spaces: list[_SavedSpace]
    dormant: list[_SavedSpace]


_PLAIN = ("names", "used", "absent_names", "layout", "next_space", "groups", "records", "has_baseline")
_ARRAYS: dict[str, np.dtype | type] = {
    "variables": VARIABLE,
    "absent": VARIABLE,
    "scale": np.float64,
    "profile": np.float64,
    "points": np.float32,
    "labels": np.int32,
    "recent": np.float64,
}


def save(model: Model, progress: StreamProgress) -> bytes:
    return msgspec.msgpack.encode(
        _Snapshot(
            format=FORMAT,
            settings=model.settings,
            progress=progress,
            arrays={name: _Array.of(getattr(model, name)) for name in _ARRAYS},
            sample=(_Array.of(model.sample.values), _Array.of(model.sample.rows), model.sample.seen),
            spaces=[_SavedSpace.of(space) for space in model.spaces],
            dormant=[_SavedSpace.of(space) for space in model.dormant.values()],
            **{name: getattr(model, name) for name in _PLAIN},
        ),
        enc_hook=lambda scalar: scalar.item(),
    )


def restore(data: bytes) -> tuple[Model, StreamProgress]:
    try:
        version = msgspec.msgpack.decode(data, type=_StreamFormat).format
        if version == 1:
            data = msgspec.msgpack.encode(format_1.upgrade(msgspec.msgpack.decode(data)))
        elif version != FORMAT:
            raise InputError(
                f"This state has format {version}, but this Anabranch reads format {FORMAT}. Upgrade it."
            )
        saved = msgspec.msgpack.decode(data, type=_Snapshot)
    except (msgspec.DecodeError, KeyError) as error:
        raise InputError(f"These bytes are not a stream's saved state: {error}.") from error
    model = model_for(saved.settings)
    for name in _PLAIN:
        setattr(model, name, getattr(saved, name))
    for name, dtype in _ARRAYS.items():
        setattr(model, name, saved.arrays[name].read(dtype))
    points, model.points = model.points, aligned(model.points.shape)
    model.points[:] = points
    values, rows, seen = saved.sample
    model.sample = StreamSample(values=values.read(np.float64), rows=rows.read(np.int64), seen=seen)
    model.spaces = [space.read() for space in saved.spaces]
    model.dormant = {frozenset(space.variables): space.read() for space in saved.dormant}
    model.choose_spaces()
    return model, saved.progress
