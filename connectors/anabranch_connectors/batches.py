"""What a reader hands on: a run of records, what their columns are for, and what had to be set aside."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

Offsets = TypeVar("Offsets", int, NDArray[np.int64])
StatedRole = Literal["time", "label", "key", "name", "value", "counter", "identifier", "text"]


@dataclass(frozen=True, slots=True)
class Roles:
    """What each column of a batch is for. Columns with no role ride along for display.

    Attributes:
        variables: Columns of any integer, floating or boolean type. Nulls are gaps.
        time: A timestamp column, or a floating one of seconds since the epoch.
        label: A column of any type, which is scored against and never learnt from.
        left_out: Why each of the input's other columns is no variable.
        stated: What the format says of some columns. Counters are variables. Keys and identifiers are text.
            Records that hold one variable each have a "name" and a "value".
    """

    variables: tuple[str, ...]
    time: str | None = None
    label: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    stated: dict[str, StatedRole] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Rejected:
    """Input that is no record. It holds a position in its source, as a record does.

    `where` is for people ("sensors.csv, line 1,204"), and `text` is the start of the input itself.
    """

    position: int
    cause: str
    text: str = ""
    where: str = ""


@dataclass(frozen=True, slots=True)
class Origins:
    """Where each position of a batch came from, when it merges several sources, such as partitions.

    `places` has one row for each position, rejected ones included: an index into `sources`, and an offset
    in that source. A source's offsets must rise, and may have gaps. A stream drops those that it is past.
    """

    sources: list[str]
    places: NDArray[np.int64]


TOPIC_SOURCE = "kafka:"
"""Starts the name of each source that is part of a topic."""
PLACES_PER_MESSAGE = 2**20
"""A topic's message may hold many records, so it has this many places. Place 0 is kept for "never read"."""


def first_place(offset: Offsets) -> Offsets:
    return (offset + 1) * PLACES_PER_MESSAGE


def offset_at(place: int) -> int:
    return place // PLACES_PER_MESSAGE - 1


@dataclass(frozen=True, slots=True)
class Batch:
    """The part of a source from position `start` up to, but without, `stop`.

    The records fill that range in order, around the rejected ones. A stream takes each position of a source
    once, so a position must mean the same at each reading. With `origins`, those count instead.
    `blemished` has the positions of records that were kept though a variable of theirs held text.
    """

    table: pa.Table
    roles: Roles
    start: int
    stop: int
    rejected: list[Rejected] = field(default_factory=list)
    origins: Origins | None = None
    blemished: list[int] = field(default_factory=list)

    def record_positions(self) -> NDArray[np.int64]:
        """Each record's position, rising."""
        positions = np.arange(self.start, self.stop, dtype=np.int64)
        if self.rejected:
            return np.delete(positions, [item.position - self.start for item in self.rejected])
        return positions

    def renumbered(self, start: int, stop: int, place: Callable[[int], int]) -> "Batch":
        """With another range of positions. `place` gives the new position of each old one."""
        rejected = [replace(item, position=place(item.position)) for item in self.rejected]
        rejected.sort(key=lambda item: item.position)
        blemished = sorted(map(place, self.blemished))
        return replace(self, start=start, stop=stop, rejected=rejected, blemished=blemished)

    def between(self, start: int, stop: int) -> "Batch":
        """The part between two of its positions."""
        if (start, stop) == (self.start, self.stop):
            return self
        rejected = [item for item in self.rejected if start <= item.position < stop]
        first = start - self.start - sum(item.position < start for item in self.rejected)
        table, origins = self.table.slice(first, stop - start - len(rejected)), self.origins
        if origins:
            origins = replace(origins, places=origins.places[start - self.start : stop - self.start])
        return Batch(table, self.roles, start, stop, rejected, origins)
