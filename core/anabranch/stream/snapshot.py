"""A stream's state as bytes: MessagePack, with each array as its type, shape and raw contents."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.variables import Variable
from anabranch.simd import aligned
from anabranch.stream.clusters.one_space import SPACE
from anabranch.stream.clusters.space import SpaceState
from anabranch.stream.findings.queue import FindingQueue
from anabranch.stream.ids.assignment import CLUSTER
from anabranch.stream.model import Model
from anabranch.stream.paper import model_for
from anabranch.stream.results import WindowSummary
from anabranch.stream.settings import StreamSettings
from anabranch.stream.subspaces.arrangement import Arrangement
from anabranch.stream.variables.state import VARIABLE

FORMAT = 1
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

    @classmethod
    def of(cls, space: SpaceState) -> "_SavedSpace":
        arrays = space.state, space.clusters[: space.slots], space.memory[: space.slots]
        return cls(space.id, space.variables, *map(_Array.of, arrays))

    def read(self) -> SpaceState:
        arrays = self.state.read(SPACE), self.clusters.read(CLUSTER), self.memory.read(np.float64)
        return SpaceState(self.id, self.variables, *arrays, np.arange(len(self.variables)))


@dataclass
class _Version:
    format: int


@dataclass
class _Snapshot(_Version):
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
            spaces=[_SavedSpace.of(space) for space in model.spaces],
            dormant=[_SavedSpace.of(space) for space in model.dormant.values()],
            **{name: getattr(model, name) for name in _PLAIN},
        ),
        enc_hook=lambda scalar: scalar.item(),
    )


def restore(data: bytes) -> tuple[Model, StreamProgress]:
    try:
        version = msgspec.msgpack.decode(data, type=_Version).format
        if version != FORMAT:
            raise InputError(
                f"This state has format {version}, but this Anabranch reads format {FORMAT}. Upgrade it."
            )
        saved = msgspec.msgpack.decode(data, type=_Snapshot)
    except msgspec.DecodeError as error:
        raise InputError(f"These bytes are not a stream's saved state: {error}.") from error
    model = model_for(saved.settings)
    for name in _PLAIN:
        setattr(model, name, getattr(saved, name))
    for name, dtype in _ARRAYS.items():
        setattr(model, name, saved.arrays[name].read(dtype))
    points, model.points = model.points, aligned(model.points.shape)
    model.points[:] = points
    model.spaces = [space.read() for space in saved.spaces]
    model.dormant = {frozenset(space.variables): space.read() for space in saved.dormant}
    model.choose_spaces()
    return model, saved.progress
