"""A stream's state as bytes: MessagePack, with each array as its type, shape and raw contents."""

from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.variables import Variable
from anabranch.simd import aligned
from anabranch.stream.findings import FindingQueue
from anabranch.stream.layout import Layout
from anabranch.stream.model import Model
from anabranch.stream.results import WindowSummary
from anabranch.stream.rules.clustering import SPACE
from anabranch.stream.rules.lasting_ids import CLUSTER
from anabranch.stream.rules.variables import VARIABLE
from anabranch.stream.settings import StreamSettings
from anabranch.stream.space import Space

FORMAT = 1
"""Raise it, and migrate, when a saved class or one of the rules' record types changes."""


class Progress(NamedTuple):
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
class _Space:
    id: int
    variables: tuple[Variable, ...]
    state: _Array
    clusters: _Array
    memory: _Array

    @classmethod
    def of(cls, space: Space) -> "_Space":
        arrays = space.state, space.clusters[: space.slots], space.memory[: space.slots]
        return cls(space.id, space.variables, *map(_Array.of, arrays))

    def read(self) -> Space:
        arrays = self.state.read(SPACE), self.clusters.read(CLUSTER), self.memory.read(np.float64)
        return Space(self.id, self.variables, *arrays, np.arange(len(self.variables)))


@dataclass
class _Version:
    format: int


@dataclass
class _Snapshot(_Version):
    settings: StreamSettings
    progress: Progress
    names: tuple[Variable, ...]
    used: tuple[Variable, ...]
    absent_names: list[Variable]
    layout: Layout
    next_space: int
    groups: int
    records: int
    has_baseline: bool
    arrays: dict[str, _Array]
    spaces: list[_Space]
    dormant: list[_Space]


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


def save(model: Model, progress: Progress) -> bytes:
    return msgspec.msgpack.encode(
        _Snapshot(
            format=FORMAT,
            settings=model.settings,
            progress=progress,
            arrays={name: _Array.of(getattr(model, name)) for name in _ARRAYS},
            spaces=[_Space.of(space) for space in model.spaces],
            dormant=[_Space.of(space) for space in model.dormant.values()],
            **{name: getattr(model, name) for name in _PLAIN},
        ),
        enc_hook=lambda scalar: scalar.item(),
    )


def restore(data: bytes) -> tuple[Model, Progress]:
    try:
        version = msgspec.msgpack.decode(data, type=_Version).format
        if version != FORMAT:
            raise InputError(
                f"This state has format {version}, but this Anabranch reads format {FORMAT}. Upgrade it."
            )
        saved = msgspec.msgpack.decode(data, type=_Snapshot)
    except msgspec.DecodeError as error:
        raise InputError(f"These bytes are not a stream's saved state: {error}.") from error
    model = Model(saved.settings)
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
