"""What is stored of a stream. Times are epoch seconds, and ranges of groups include both ends."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from anabranch.stream.explain import space_points
from anabranch.stream.results import Finding, LineageKind, SpaceResult
from anabranch_connectors.records.numbers import as_arrow

EventKind = Literal["groups", "window", "finding", "incident", "waiting", "rejected"]


class NotFound(LookupError):
    """No such stream, window, finding, variable or group. The message says which."""


class Expired(NotFound):
    """The group's records have left the disk budget."""


@dataclass
class LatestChange:
    sentence: str
    group: int
    time: float | None


@dataclass(kw_only=True)
class ShapeStatus:
    """How the stream's records are read. All is empty for a plain wide table.

    Attributes:
        key_column: The text column that holds a fleet's keys, of which there have been `keys`.
        rates: The variables that are stored as the rate of a counter.
        reshaped: The stored records are made from the input's, and have other variables than its columns.
        filtered: Records that `where` left out.
        late: Values or records that came after their time. `dropped` came after a newer one of their own.
    """

    sentence: str = ""
    key_column: str | None = None
    keys: int = 0
    rates: list[str] = field(default_factory=list)
    reshaped: bool = False
    filtered: int = 0
    late: int = 0
    dropped: int = 0


@dataclass(kw_only=True)
class Progress:
    """What a stream's owner last committed.

    Attributes:
        records: Those in closed groups, in their final shape. `rows` counts the input's.
        waiting: Those that wait for their group to close. `provisional_outliers` of them look like outliers.
        duplicates: Records that were sent again, and dropped.
        gaps: Values that were missing, NaN or infinite.
        window: The open window's id.
        incidents: How many there have been. `alerts` counts those that paged.
        surprise: That of the newest record.
        time_column: Where times come from. Without one they are times of arrival.
        left_out: Why each column that is no variable was left out.
        scores: Agreement of the clusters with the label column, if there is one.
        updated: When records were last committed.
        rate: Records a second, lately.
        error: Why the stream is stopped, if it is. Its records stay on the bus.
        position: The last message of the bus that counts in all this.
    """

    records: int = 0
    rows: int = 0
    groups: int = 0
    waiting: int = 0
    provisional_outliers: int = 0
    rejected: int = 0
    duplicates: int = 0
    baseline_records: int = 0
    outliers: int = 0
    gaps: int = 0
    incidents: int = 0
    open_incidents: int = 0
    alerts: int = 0
    open_alerts: int = 0
    surprise: float | None = None
    window: int | None = None
    learning: bool = True
    live: bool = False
    silent: bool = False
    variables: list[str] = field(default_factory=list)
    text_columns: list[str] = field(default_factory=list)
    time_column: str | None = None
    label_column: str | None = None
    left_out: dict[str, str] = field(default_factory=dict)
    shape: ShapeStatus = field(default_factory=ShapeStatus)
    notices: list[str] = field(default_factory=list)
    scores: dict[str, float | None] | None = None
    latest_change: LatestChange | None = None
    start_time: float | None = None
    end_time: float | None = None
    last_record_at: float | None = None
    updated: float | None = None
    rate: float = 0.0
    error: str | None = None
    position: int = -1
    last_event: int = 0
    last_notice: int = 0


_progress = msgspec.msgpack.Decoder(Progress).decode


def progress_of(stored: bytes | None) -> Progress:
    return _progress(stored) if stored else Progress()


@dataclass
class Record:
    """One record as it came: `values` are its variables (None for a gap) and `text` its other columns."""

    row: int
    group: int
    time: float | None
    values: dict[str, float | None]
    text: dict[str, str | None]


@dataclass(slots=True)
class QueuedFinding(Finding):
    """A finding with the times of its first and last groups, and whether a user has muted its subject.

    A shift or a silence is the summary of its `incident`.
    """

    start_time: float | None = None
    end_time: float | None = None
    muted: bool = False
    incident: int | None = None


@dataclass
class GroupDetail:
    """A stored group.

    Attributes:
        values: Shape (records, variables), raw, NaN for gaps.
        times: Each record's own time, if the stream has a time column.
        text: The columns that ride along, the label among them.
        spaces: The full space, then the subspaces.
        surprise: Each record's score from the incident detector. Groups of format 1 have none.
    """

    index: int
    window: int
    start_time: float | None
    end_time: float | None
    variables: list[str]
    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    times: NDArray[np.float64] | None
    text: pa.Table
    profile: NDArray[np.float64]
    spaces: list[SpaceResult]
    surprise: NDArray[np.float32] | None = None

    def space(self, space: int) -> SpaceResult:
        for result in self.spaces:
            if result.id == space:
                return result
        raise NotFound(f"Group {self.index:,} has no subspace {space}.")

    def columns(self, space: SpaceResult) -> list[int]:
        """Where the space's variables are in `values` and `profile`."""
        index = {name: column for column, name in enumerate(self.variables)}
        return [index[str(name)] for name in space.variables]

    def points(self, space: SpaceResult) -> NDArray[np.float32]:
        """The records as they were clustered in that space."""
        columns = self.columns(space)
        return space_points(self.values[:, columns], self.profile[:, columns])

    def record(self, index: int) -> Record:
        return self.records([index])[0]

    def records(self, places: Sequence[int]) -> list[Record]:
        chosen = np.array(places, np.int64)
        texts = (
            self.text.take(as_arrow(chosen)).to_pylist() if self.text.num_columns else [{} for _ in places]
        )
        values = record_values(self.variables, self.values[chosen])
        return [
            Record(row, self.index, self.time_of(place), own, text)
            for row, place, own, text in zip(self.rows[chosen].tolist(), places, values, texts, strict=True)
        ]

    def time_of(self, index: int) -> float | None:
        time = self.end_time if self.times is None else float(self.times[index])
        return time if time == time else None

    def surprises(self) -> NDArray[np.float32]:
        return np.full(len(self.rows), np.nan, np.float32) if self.surprise is None else self.surprise

    def text_of(self, index: int) -> dict[str, str | None]:
        columns = zip(self.text.column_names, self.text.columns, strict=True)
        return {name: column[index].as_py() for name, column in columns}


def record_values(variables: list[str], values: NDArray[np.float64]) -> list[dict[str, float | None]]:
    """`values` has the shape (records, variables)."""
    named = [dict(zip(variables, row, strict=True)) for row in values.tolist()]
    for row, column in np.argwhere(~np.isfinite(values)).tolist():
        named[row][variables[column]] = None
    return named


@dataclass
class LineageEntry:
    """`other` is the parent of a split, or the cluster that a merged one went into."""

    group: int
    time: float | None
    kind: LineageKind
    space: int
    cluster: int
    other: int | None


@dataclass
class RejectedRecord:
    """Input that was set aside. `id` counts them from 0, and `row` is its index among the stream's input."""

    id: int
    row: int
    source: str
    position: int
    where: str
    cause: str
    text: str
    time: float | None


@dataclass
class ProvisionalLabels:
    """The newest records that wait for their group, with labels that may yet change."""

    records: list[Record]
    labels: list[int]
    scores: list[float]


@dataclass
class Event:
    """One entry of a stream's log, written in the same step as what it tells of. Ids count from 1.

    `data` by kind:
        groups: `first_group`, `last_group`, and lists `records`, `outliers` and `windows`, by group.
        window: a `WindowSummary` that opened, was amended or closed.
        finding: a `QueuedFinding` that is new, has ended, or has gained in score.
        incident: a `StoredIncident`, with the `change`: "opened", "alert", "worse" or "closed".
        waiting: `waiting` and `provisional_outliers`.
        rejected: `count` and the latest `cause`.
    """

    id: int
    kind: EventKind
    time: float
    data: dict[str, Any]
