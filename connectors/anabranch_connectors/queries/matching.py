"""Which stored records meet a query. Several groups are tested at once, to spare calls."""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch.stream.results import FULL_SPACE, OUTLIER
from anabranch_connectors.packing import joined_table_from, schema_of
from anabranch_connectors.records.numbers import TEXT
from anabranch_connectors.store import segments
from anabranch_connectors.store.model import Expired
from anabranch_connectors.store.points import ID, SIZE, Point
from anabranch_connectors.store.segments import OpenedGroup, StoredGroup
from anabranch_connectors.store.storage import StreamStorage

Mask = NDArray[np.bool_]


@dataclass(frozen=True, kw_only=True)
class RecordQuery:
    """All that is given holds together, and all bounds are included.

    Attributes:
        first, last: Groups.
        space: That of `cluster` and `outliers`. Groups that lack it have no match.
        where: (column, value). Several values of one column are alternatives.
        search: Some text value holds this, in any letter case.
        rows: Only these.
        sort: One of `SORTS`, a variable or a text column. Gaps come last.
    """

    first: int | None = None
    last: int | None = None
    since: float | None = None
    until: float | None = None
    first_row: int | None = None
    last_row: int | None = None
    space: int = FULL_SPACE
    cluster: int | None = None
    outliers: bool = False
    key: str | None = None
    where: tuple[tuple[str, str], ...] = ()
    search: str = ""
    rows: tuple[int, ...] | None = None
    sort: str = "row"
    descending: bool = False

    @cached_property
    def asks_only_labels(self) -> bool:
        """Whether a group's summary tells how many of its records match."""
        return (
            replace(
                self,
                first=None,
                last=None,
                space=FULL_SPACE,
                cluster=None,
                outliers=False,
                sort="row",
                descending=False,
            )
            == RecordQuery()
        )


class GroupRun:
    """Stored groups with the same variables, read as one table. They all have `space`."""

    def __init__(self, groups: list[OpenedGroup], space: int) -> None:
        self.groups, self._space = groups, space
        self.sizes = [group.point.spaces[space].records for group in groups]
        self.starts = np.cumsum([0, *self.sizes])

    @property
    def variables(self) -> list[str]:
        return self.groups[0].variables

    @property
    def text_columns(self) -> list[str]:
        return list({name: None for table, _ in self._texts for name in table.schema.names})

    @cached_property
    def _texts(self) -> list[tuple[pa.Table, int]]:
        """The text of each stretch of groups that have the same columns, and its count of records."""
        parts = zip((group.packed_text for group in self.groups), self.sizes, strict=True)
        alike = (zip(*same, strict=True) for _, same in groupby(parts, lambda part: schema_of(part[0])))
        return [(joined_table_from(packed), sum(sizes)) for packed, sizes in alike]

    @cached_property
    def rows(self) -> NDArray[np.int64]:
        return np.concatenate([group.rows for group in self.groups])

    @cached_property
    def times(self) -> NDArray[np.float64]:
        """Records with no time of their own have their group's."""
        return self._joined([(group.times, group.point.end) for group in self.groups])

    def surprise(self) -> NDArray[np.float64]:
        return self._joined([(group.surprise, None) for group in self.groups])

    def labels(self) -> NDArray[np.int32]:
        return np.concatenate([group.labels(self._space) for group in self.groups])

    def scores(self) -> NDArray[np.float32]:
        return np.concatenate([group.scores(self._space) for group in self.groups])

    def values(self, variable: str) -> NDArray[np.float64]:
        column = self.variables.index(variable)
        return np.concatenate([group.values[column] for group in self.groups])

    def text(self, column: str) -> pa.Array:
        """Null in the groups that lack the column."""
        parts: list[pa.Array] = []
        for table, size in self._texts:
            parts += table[column].chunks if column in table.schema.names else [pa.nulls(size, TEXT)]
        return pa.concat_arrays(parts)

    def by_group(self, places: NDArray[np.intp]) -> Iterator[tuple[OpenedGroup, NDArray[np.intp]]]:
        """Places in the run, which rise, as places in its groups."""
        bounds = pairwise(places.searchsorted(self.starts).tolist())
        for group, start, (first, stop) in zip(self.groups, self.starts, bounds, strict=False):
            if first < stop:
                yield group, places[first:stop] - start

    def _joined(self, parts: list[tuple[np.ndarray | None, float | None]]) -> NDArray[np.float64]:
        """Each group's array, or else the value that stands for all its records."""
        return np.concatenate(
            [
                np.full(size, other, np.float64) if own is None else own
                for (own, other), size in zip(parts, self.sizes, strict=True)
            ],
            dtype=np.float64,
        )


def frames_by_segment(storage: StreamStorage, query: RecordQuery) -> Iterator[tuple[StoredGroup, ...]]:
    """`query` has its groups filled in, and its key turned into `where`, here and below."""
    first, last = query.first or 0, -1 if query.last is None else query.last
    for segment in segments.segments(storage, first, last) if first <= last else ():
        yield tuple(segments.frames_of(storage, segment, first, last))


def candidates(point: Point, query: RecordQuery) -> int:
    """How many of a group's records have the cluster that is asked for, by its summary alone."""
    space, wanted = point.spaces.get(query.space), OUTLIER if query.outliers else query.cluster
    if space is None or query.cluster not in (None, wanted):
        return 0
    if wanted is None:
        return space.records
    return space.outliers if wanted == OUTLIER else sum(b[SIZE] for b in space.bands if b[ID] == wanted)


def runs(frames: Sequence[StoredGroup], query: RecordQuery) -> Iterator[GroupRun]:
    """Of one segment's groups that have candidates. Each can be used until the next is asked for."""
    for opened in segments.opened_runs(frames):
        possible = (group for group in opened if candidates(group.point, query))
        for _, alike in groupby(possible, lambda group: group.point.variables):
            yield GroupRun(list(alike), query.space)


def stored_runs(
    storage: StreamStorage, query: RecordQuery, groups: Container[int] | None = None
) -> Iterator[GroupRun]:
    """Those of the query's range, or only of these groups in it."""
    for frames in frames_by_segment(storage, query):
        with suppress(Expired):
            yield from runs([frame for frame in frames if groups is None or frame.group in groups], query)


def matches(run: GroupRun, query: RecordQuery) -> NDArray[np.intp]:
    """Their places in the run."""
    kept = np.ones(run.starts[-1], bool)
    for test in _tests(run, query):
        if not np.logical_and(kept, test, out=kept).any():
            break
    return np.flatnonzero(kept)


def matching_groups(
    storage: StreamStorage, query: RecordQuery
) -> Iterator[tuple[OpenedGroup, NDArray[np.intp]]]:
    """Each group that has matches, with their places in it, in the order of the rows."""
    for run in stored_runs(storage, query):
        yield from run.by_group(matches(run, query))


def _tests(run: GroupRun, query: RecordQuery) -> Iterator[Mask | bool]:
    if query.outliers or query.cluster is not None:
        yield run.labels() == (OUTLIER if query.outliers else query.cluster)
    if query.since is not None:
        yield run.times >= query.since
    if query.until is not None:
        yield run.times <= query.until
    if query.first_row is not None:
        yield run.rows >= query.first_row
    if query.last_row is not None:
        yield run.rows <= query.last_row
    if query.rows is not None:
        yield np.isin(run.rows, query.rows)
    for column, pairs in groupby(sorted(query.where), lambda pair: pair[0]):
        yield is_among(run, column, [value for _, value in pairs])
    if query.search:
        yield _holds(run, query.search)


def is_among(run: GroupRun, column: str, values: list[str]) -> Mask:
    if column in run.variables:
        numbers = []
        for value in values:
            with suppress(ValueError):
                numbers.append(float(value))
        return np.isin(run.values(column), numbers)
    cells = run.text(column)
    return np.logical_or.reduce([as_mask(pc.equal(cells, _text_scalar(value))) for value in values])


def _text_scalar(text: str) -> pa.Scalar:
    """Without `pa.scalar`, which imports pandas."""
    data = text.encode()
    buffers = [None, pa.py_buffer(np.array([0, len(data)], np.int32)), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.string(), 1, buffers)[0]


def _holds(run: GroupRun, text: str) -> Mask | bool:
    found: Mask | bool = False
    lower = pc.ascii_lower if text.isascii() else pc.utf8_lower
    for column in run.text_columns:
        cells = lower(run.text(column))
        if (data := cells.buffers()[2]) and text.lower().encode() in data.to_pybytes():
            found = found | as_mask(pc.match_substring(cells, text.lower()))
    return found


def as_mask(flags: pa.Array) -> Mask:
    """False for nulls."""
    valid, bits = flags.buffers()
    packed = np.frombuffer(bits, np.uint8)
    packed = packed if valid is None else packed[: len(valid)] & np.frombuffer(valid, np.uint8)[: len(packed)]
    return np.unpackbits(packed, bitorder="little")[flags.offset : flags.offset + len(flags)].view(bool)
