"""Segment files: each group's records and labels, compressed, one frame after another.

Every owner writes files of its own, and a file counts only as far as a commit names it, so neither a crash
nor an owner that has been replaced can spoil what is committed.
"""

import math
import os
import struct
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa

from anabranch.stream.results import FULL_SPACE, ProfileRow, SpaceResult
from anabranch_connectors.disk import sync
from anabranch_connectors.packing import compress, decompress, table_bytes, table_from
from anabranch_connectors.store.model import Expired, GroupDetail
from anabranch_connectors.store.points import Point, decode_point, encode_point
from anabranch_connectors.store.storage import SEGMENTS, StreamStorage, Writes

SUFFIX = ".segment"
_MAX_GROUPS = 512
_RUN_GROUPS, _RUN_BYTES = 64, 2**22
_CACHED_POINT_BYTES = 16_384
_HEADER = struct.Struct("<IQQf")  # the sizes of the point, the values and the rest; the top outlier score


class Segment(msgspec.Struct, array_like=True):
    name: str
    first: int
    last: int
    size: int
    top: float


class StoredGroup(NamedTuple):
    path: Path
    group: int
    offset: int
    point_size: int
    values_size: int
    rest_size: int
    top: float


class _StoredSpace(msgspec.Struct, array_like=True):
    id: int
    variables: tuple[str | int, ...]
    threshold: float
    outliers: int
    labels: memoryview
    scores: memoryview
    clusters: memoryview
    breakers: memoryview


class _Rest(msgspec.Struct, array_like=True):
    rows: memoryview
    times: memoryview | None
    text: memoryview
    profile: memoryview
    spaces: list[_StoredSpace]
    surprise: memoryview | None = None


decode_segment = msgspec.msgpack.Decoder(Segment).decode
_rest = msgspec.msgpack.Decoder(_Rest).decode


def _raw(array: np.ndarray, dtype: str) -> memoryview:
    return np.ascontiguousarray(array, dtype).data


def _frame(point: Point, group: GroupDetail) -> list[bytes]:
    spaces = [
        _StoredSpace(
            space.id,
            space.variables,
            float(space.threshold),
            int(space.outliers),
            _raw(space.labels, "<i4"),
            _raw(space.scores if space.outliers else space.scores[:0], "<f4"),
            _raw(space.clusters, "<i4"),
            _raw(space.breakers, "<i4"),
        )
        for space in group.spaces
    ]
    times = None if group.times is None else _raw(group.times, "<f8")
    text = table_bytes(group.text) if group.text.num_columns else memoryview(b"")
    surprise = None if group.surprise is None else _raw(group.surprise, "<f4")
    rest = _Rest(_raw(group.rows, "<i8"), times, text, _raw(group.profile, "<f8"), spaces, surprise)
    parts = [encode_point(point), compress(_raw(group.values.T, "<f8")), compress(encode_point(rest))]
    return [_HEADER.pack(*map(len, parts), point.spaces[FULL_SPACE].top), *parts]


class SegmentWriter:
    """Holds frames until `flush`, which must come before the commit that names them."""

    def __init__(self, folder: Path, segment_size: int, durable: bool) -> None:
        self._folder, self._segment_size, self._durable = folder, segment_size, durable
        self._segment: Segment | None = None
        self._frames: list[tuple[int, float, list[bytes]]] = []
        self._begun: list[Path] = []
        self.held = 0

    def add(self, point: Point, group: GroupDetail) -> None:
        parts = _frame(point, group)
        self._frames.append((group.index, point.spaces[FULL_SPACE].top, parts))
        self.held += sum(map(len, parts))

    def flush(self, writes: Writes) -> None:
        frames = self._frames[::-1]
        self._frames, self._begun, self.held = [], [], 0
        while frames:
            segment = self._with_room(frames[-1][0])
            with (self._folder / segment.name).open("r+b", buffering=2**16) as file:
                file.seek(segment.size)
                while frames and not self._full(segment):
                    segment.last, top, parts = frames.pop()
                    file.writelines(parts)
                    segment.size += sum(map(len, parts))
                    segment.top = max(segment.top, top)
                if self._durable:
                    file.flush()
                    os.fsync(file.fileno())
            writes.replace(SEGMENTS, segment.first, encode_point(segment))

    def retract(self) -> None:
        """Removes the files that the last flush began, and the folder if that leaves it empty."""
        for path in self._begun:
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self._folder.rmdir()

    def _full(self, segment: Segment) -> bool:
        return segment.size >= self._segment_size or segment.last - segment.first + 1 >= _MAX_GROUPS

    def _with_room(self, group: int) -> Segment:
        segment = self._segment
        if segment is None or self._full(segment) or _size(self._folder / segment.name) < segment.size:
            segment = Segment(f"{group:012d}-{uuid.uuid4().hex[:8]}{SUFFIX}", group, group - 1, 0, 0.0)
            self._folder.mkdir(parents=True, exist_ok=True)
            self._begun.append(self._folder / segment.name)
            self._begun[-1].touch()
            if self._durable:
                sync(self._folder)
            self._segment = segment
        return segment


def _size(path: Path) -> int:
    """-1 for a file that is gone."""
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return -1


def damage_to(storage: StreamStorage, segment: Segment) -> str | None:
    """What is wrong with its file, unless that is whole or has been deleted by the disk budget."""
    size = _size(storage.folder / segment.name)
    # The budget takes a file out of the table before it deletes it.
    if size >= segment.size or not storage.rows(SEGMENTS, segment.first, segment.first):
        return None
    state = "is missing" if size < 0 else f"is cut short, to {size:,} of its {segment.size:,} bytes"
    return f"{storage.folder.name}/{segment.name}, with groups {segment.first:,} to {segment.last:,}, {state}"


def segments(storage: StreamStorage, first: int, last: float, limit: int | None = None) -> list[Segment]:
    """Those that hold any of these groups."""
    rows = storage.rows(SEGMENTS, 0, first, 1, newest=True)
    if last > first:
        rows += storage.rows(SEGMENTS, first + 1, last, limit)
    return [segment for segment in map(decode_segment, rows) if segment.last >= first]


def first_stored_group(storage: StreamStorage) -> int | None:
    rows = storage.rows(SEGMENTS, 0, math.inf, 1)
    return decode_segment(rows[0]).first if rows else None


@lru_cache(maxsize=128)
def _frames(path: Path, first: int, size: int) -> list[StoredGroup]:
    """Those that lie whole within the first `size` bytes."""
    frames: list[StoredGroup] = []
    offset = 0
    with path.open("rb", buffering=0) as file:
        while offset + _HEADER.size <= size:
            *sizes, top = _HEADER.unpack(os.pread(file.fileno(), _HEADER.size, offset))
            start, offset = offset + _HEADER.size, offset + _HEADER.size + sum(sizes)
            if not all(sizes) or offset > size:
                break
            frames.append(StoredGroup(path, first + len(frames), start, *sizes, top))  # type: ignore[call-arg]
    return frames


def frames_of(storage: StreamStorage, segment: Segment, first: int, last: int) -> list[StoredGroup]:
    path = storage.folder / segment.name
    try:
        frames = _frames(path, segment.first, min(segment.size, path.stat().st_size))
    except (FileNotFoundError, struct.error):
        return []
    return frames[max(0, first - segment.first) : last - segment.first + 1]


def read_points(storage: StreamStorage, first: int, last: int) -> Iterator[tuple[StoredGroup, Point]]:
    """The groups in this range that are still on disk."""
    for segment in segments(storage, first, last):
        with suppress(FileNotFoundError, msgspec.DecodeError):
            for frame in frames_of(storage, segment, first, last):
                yield frame, read_point(frame)


def read_point(frame: StoredGroup) -> Point:
    return (_cached_point if frame.point_size <= _CACHED_POINT_BYTES else _point)(frame)


def _point(frame: StoredGroup) -> Point:
    with frame.path.open("rb", buffering=0) as file:
        return decode_point(os.pread(file.fileno(), frame.point_size, frame.offset))


_cached_point = lru_cache(maxsize=1_024)(_point)  # a live river asks for the same groups again and again


def frame_of(storage: StreamStorage, group: int) -> StoredGroup:
    for segment in segments(storage, group, group):
        for frame in frames_of(storage, segment, group, group):
            return frame
        if (storage.folder / segment.name).exists() or damage_to(storage, segment):
            cause = damage_to(storage, segment) or f"{segment.name} is damaged"
            raise Expired(f"The records of group {group:,} are lost, since the file {cause}.")
    raise _expired(group)


@contextmanager
def _opened(frame: StoredGroup, skip: int = 0) -> Iterator[BinaryIO]:
    try:
        with frame.path.open("rb") as file:
            file.seek(frame.offset + skip)
            yield file
    except FileNotFoundError:
        raise _expired(frame.group) from None
    except (OSError, ValueError) as error:
        raise Expired(
            f"The records of group {frame.group:,} cannot be read from {frame.path.name}."
        ) from error


def read_spaces(frame: StoredGroup) -> list[SpaceResult]:
    """The labels alone, which are a small part of a frame."""
    with _opened(frame, frame.point_size + frame.values_size) as file:
        rest = _rest(decompress(file.read(frame.rest_size)))
    return list(map(_result, rest.spaces))


def _result(space: _StoredSpace) -> SpaceResult:
    labels = np.frombuffer(space.labels, "<i4").copy()
    return SpaceResult(
        space.id,
        space.variables,
        space.threshold,
        labels,
        np.frombuffer(space.scores, "<f4").copy() if space.outliers else np.zeros(len(labels), np.float32),
        np.frombuffer(space.clusters, "<i4").reshape(-1, 3),
        space.outliers,
        np.frombuffer(space.breakers, "<i4"),
    )


class OpenedGroup:
    """A stored group whose parts are unpacked only when they are used, for queries that pass over many."""

    def __init__(self, frame: StoredGroup, file: BinaryIO) -> None:
        self.frame, self._descriptor = frame, file.fileno()

    @cached_property
    def point(self) -> Point:
        return decode_point(os.pread(self._descriptor, self.frame.point_size, self.frame.offset))

    @cached_property
    def variables(self) -> list[str]:
        return msgspec.msgpack.decode(self.point.variables)

    @cached_property
    def values(self) -> np.ndarray:
        """Of shape (variables, records)."""
        packed = os.pread(self._descriptor, self.frame.values_size, self.frame.offset + self.frame.point_size)
        return np.frombuffer(decompress(packed), "<f8").reshape(len(self.variables), -1)

    @cached_property
    def _rest(self) -> _Rest:
        frame = self.frame
        start = frame.offset + frame.point_size + frame.values_size
        return _rest(decompress(os.pread(self._descriptor, frame.rest_size, start)))

    @property
    def rows(self) -> np.ndarray:
        return np.frombuffer(self._rest.rows, "<i8")

    @property
    def times(self) -> np.ndarray | None:
        return None if self._rest.times is None else np.frombuffer(self._rest.times, "<f8")

    @property
    def surprise(self) -> np.ndarray | None:
        return None if self._rest.surprise is None else np.frombuffer(self._rest.surprise, "<f4")

    @property
    def packed_text(self) -> memoryview:
        return self._rest.text

    @cached_property
    def text(self) -> pa.Table:
        return table_from(self._rest.text)

    def labels(self, space: int) -> np.ndarray:
        return np.frombuffer(self._space(space).labels, "<i4")

    def scores(self, space: int) -> np.ndarray:
        return _result(self._space(space)).scores

    def _space(self, space: int) -> _StoredSpace:
        return next(stored for stored in self._rest.spaces if stored.id == space)

    def detail(self) -> GroupDetail:
        return GroupDetail(
            index=self.frame.group,
            window=self.point.window,
            start_time=self.point.start,
            end_time=self.point.end,
            variables=self.variables,
            values=self.values.T,
            rows=self.rows,
            times=self.times,
            text=self.text,
            profile=np.frombuffer(self._rest.profile, "<f8").reshape(ProfileRow.COUNT, -1).copy(),
            spaces=list(map(_result, self._rest.spaces)),
            surprise=self.surprise,
        )


def opened_runs(frames: Sequence[StoredGroup]) -> Iterator[list[OpenedGroup]]:
    """One segment's groups, a few at a time. They can be used until the next are asked for."""
    if frames:
        count = min(_RUN_GROUPS, 1 + _RUN_BYTES // max(one.values_size + one.rest_size for one in frames))
        with _opened(frames[0]) as file:
            for start in range(0, len(frames), count):
                yield [OpenedGroup(frame, file) for frame in frames[start : start + count]]


def read_frame(frame: StoredGroup) -> GroupDetail:
    with _opened(frame) as file:
        return OpenedGroup(frame, file).detail()


def _expired(group: int) -> Expired:
    return Expired(
        f"The records of group {group:,} have expired from the disk budget. "
        "Its summary, its window and the sample records of its findings remain."
    )
