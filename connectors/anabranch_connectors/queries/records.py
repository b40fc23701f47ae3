"""Stored records: filtered, sorted and counted, over all that are still on disk."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch import InputError
from anabranch.stream.results import FULL_SPACE, OUTLIER
from anabranch_connectors.records.numbers import as_arrow
from anabranch_connectors.store import segments
from anabranch_connectors.store.model import Expired, GroupDetail, Record
from anabranch_connectors.store.points import ID
from anabranch_connectors.store.segments import OpenedGroup, StoredGroup
from anabranch_connectors.store.storage import StreamStorage

MAX_SORTED = 100_000
"""In any order but that of the rows, a list ends here."""
SORTS = ("row", "time", "cluster", "outlier_score", "surprise")
_CACHED_SORTED = 1_000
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


@dataclass
class LabelledRecord(Record):
    """`cluster` and `outlier_score` are those of the space that was asked about."""

    window: int
    cluster: int
    outlier_score: float
    surprise: float | None


@dataclass
class RecordPage:
    """`total` counts the matches among the records that are on disk. Pass `next` as `cursor` to go on."""

    items: list[LabelledRecord] = field(default_factory=list)
    next: str | None = None
    total: int = 0


class _Tally(NamedTuple):
    """One segment's matches: how many each group has, and the first in a sorted order."""

    counts: list[int]
    first: pa.Table | None


def page_of_records(storage: StreamStorage, query: RecordQuery, skip: int, limit: int) -> RecordPage:
    """`query` has its groups filled in, and its key turned into `where`."""
    is_sorted = query.sort != "row"
    if is_sorted and skip + limit > MAX_SORTED:
        raise InputError(f"A sorted list ends after {MAX_SORTED:,} records. Filter it, or sort it by row.")
    wanted = is_sorted * max(skip + limit, _CACHED_SORTED)
    tally = _tally if wanted > _CACHED_SORTED or query.rows else _cached_tally
    counts: dict[StoredGroup, int] = {}
    firsts = []
    for frames in _frames(storage, query):
        with suppress(Expired):
            found = tally(frames, replace(query, first=None, last=None), wanted)
            counts.update(zip(frames, found.counts, strict=True))
            firsts += [] if found.first is None else [found.first]
    chosen = (
        _sorted(counts, firsts, query, skip, limit) if is_sorted else _in_order(counts, query, skip, limit)
    )
    total = sum(counts.values())
    more = skip + limit < (min(total, MAX_SORTED) if is_sorted else total)
    return RecordPage(_records(chosen, query.space), str(skip + limit) if more else None, total)


def matching_groups(
    storage: StreamStorage, query: RecordQuery
) -> Iterator[tuple[OpenedGroup, NDArray[np.intp]]]:
    """Each group that has matches, with their places in it, in the order of the rows."""
    for frames in _frames(storage, query):
        with suppress(Expired):
            for group in segments.opened_groups(frames):
                if len(places := _matches(group, query)):
                    yield group, places


def _frames(storage: StreamStorage, query: RecordQuery) -> Iterator[tuple[StoredGroup, ...]]:
    first, last = query.first or 0, -1 if query.last is None else query.last
    for segment in segments.segments(storage, first, last) if first <= last else ():
        yield tuple(segments.frames_of(storage, segment, first, last))


def _tally(frames: tuple[StoredGroup, ...], query: RecordQuery, wanted: int) -> _Tally:
    counts, keys, places, groups = [], [], [], []
    for group in segments.opened_groups(frames):
        counts.append(len(found := _matches(group, query)))
        if wanted and len(found):
            keys.append(_sort_keys(group, query, found))
            places.append(found)
            groups.append(group.frame.group)
    if not keys:
        return _Tally(counts, None)
    owners = np.repeat(groups, list(map(len, places)))
    table = pa.table(
        {"key": _joined(keys), "group": as_arrow(owners), "place": as_arrow(np.concatenate(places))}
    )
    return _Tally(counts, _first(table, query, wanted))


_cached_tally = lru_cache(maxsize=2_048)(_tally)  # paging, and a live page, ask the same of the same segments


def _matches(group: OpenedGroup, query: RecordQuery) -> NDArray[np.intp]:
    """The cheap tests come first, since most groups are then never unpacked."""
    space, nothing = group.point.spaces.get(query.space), np.empty(0, np.intp)
    wanted = OUTLIER if query.outliers else query.cluster
    if space is None or query.cluster not in (None, wanted):
        return nothing
    if not (
        space.outliers if wanted == OUTLIER else wanted is None or any(b[ID] == wanted for b in space.bands)
    ):
        return nothing
    kept = np.ones(space.records, bool)
    for test in _tests(group, query, wanted):
        if not np.logical_and(kept, test, out=kept).any():
            return nothing
    return np.flatnonzero(kept)


def _tests(group: OpenedGroup, query: RecordQuery, cluster: int | None) -> Iterator[Mask | bool]:
    if cluster is not None and (space := group.space(query.space)):
        yield space.labels == cluster
    if query.since is not None:
        yield _times(group) >= query.since
    if query.until is not None:
        yield _times(group) <= query.until
    if query.first_row is not None:
        yield group.rows >= query.first_row
    if query.last_row is not None:
        yield group.rows <= query.last_row
    if query.rows is not None:
        yield np.isin(group.rows, query.rows)
    for column, pairs in groupby(sorted(query.where), lambda pair: pair[0]):
        yield _is_among(group, column, [value for _, value in pairs])
    if query.search:
        yield _holds(group, query.search)


def _is_among(group: OpenedGroup, column: str, values: list[str]) -> Mask | bool:
    if column in group.variables:
        numbers = []
        for value in values:
            with suppress(ValueError):
                numbers.append(float(value))
        return np.isin(group.values[group.variables.index(column)], numbers)
    packed = bytes(group.packed_text)
    if not any(value.encode() in packed for value in values):
        return False
    if (index := group.text.schema.get_field_index(column)) < 0:
        return False
    return _mask(pc.call_function("is_in", [group.text.column(index)], _among(tuple(values))))


@lru_cache(maxsize=64)
def _among(values: tuple[str, ...]) -> pc.SetLookupOptions:
    return pc.SetLookupOptions(pa.array(values))


def _holds(group: OpenedGroup, text: str) -> Mask | bool:
    found: Mask | bool = False
    lower = pc.ascii_lower if text.isascii() else pc.utf8_lower
    for column in group.text.columns:
        cells = lower(column.chunk(0) if column.num_chunks == 1 else column.combine_chunks())
        if (data := cells.buffers()[2]) and text.lower().encode() in data.to_pybytes():
            found = found | _mask(pa.chunked_array([pc.match_substring(cells, text.lower())]))
    return found


def _mask(flags: pa.ChunkedArray) -> Mask:
    """False for nulls."""
    whole = flags.chunk(0) if flags.num_chunks == 1 else flags.combine_chunks()
    valid, bits = whole.buffers()
    packed = np.frombuffer(bits, np.uint8)
    packed = packed if valid is None else packed[: len(valid)] & np.frombuffer(valid, np.uint8)[: len(packed)]
    return np.unpackbits(packed, bitorder="little")[whole.offset : whole.offset + len(whole)].view(bool)


def _times(group: OpenedGroup) -> NDArray[np.float64]:
    """Records with no time of their own have their group's."""
    return np.full(len(group.rows), group.point.end, np.float64) if group.times is None else group.times


def _sort_keys(group: OpenedGroup, query: RecordQuery, places: NDArray[np.intp]) -> pa.Array:
    name = query.sort
    numbers: np.ndarray | None = None
    if name == "time":
        numbers = _times(group)
    elif name == "surprise":
        numbers = group.surprise
    elif name in ("cluster", "outlier_score") and (space := group.space(query.space)):
        numbers = space.labels if name == "cluster" else space.scores
    elif name in group.variables:
        numbers = group.values[group.variables.index(name)]
    elif name in group.text.column_names:
        return group.text[name].combine_chunks().take(as_arrow(places))
    return pa.nulls(len(places)) if numbers is None else as_arrow(numbers[places].astype(np.float64))


def _joined(keys: list[pa.Array]) -> pa.ChunkedArray:
    """A column that was a variable in some groups and text in others is sorted as text."""
    kind = pa.string() if any(part.type == pa.string() for part in keys) else pa.float64()
    return pa.chunked_array([part if part.type == kind else part.cast(kind) for part in keys], kind)


def _first(table: pa.Table, query: RecordQuery, count: int) -> pa.Table:
    order = [
        ("key", "descending" if query.descending else "ascending"),
        ("group", "ascending"),
        ("place", "ascending"),
    ]
    return (
        table.combine_chunks().take(pc.select_k_unstable(table.combine_chunks(), count, order)).sort_by(order)
    )


def _sorted(
    counts: dict[StoredGroup, int], firsts: list[pa.Table], query: RecordQuery, skip: int, limit: int
) -> list[tuple[StoredGroup, int]]:
    if not firsts:
        return []
    table = pa.concat_tables(part.drop_columns("key") for part in firsts)
    table = table.append_column("key", _joined([part["key"].combine_chunks() for part in firsts]))
    page, frames = _first(table, query, skip + limit)[skip:], {frame.group: frame for frame in counts}
    return [(frames[one["group"]], one["place"]) for one in page.to_pylist()]


def _in_order(
    counts: dict[StoredGroup, int], query: RecordQuery, skip: int, limit: int
) -> list[tuple[StoredGroup, int]]:
    chosen: list[tuple[StoredGroup, int]] = []
    step = -1 if query.descending else 1
    for frame, count in list(counts.items())[::step]:
        if skip < count and len(chosen) < limit:
            with suppress(Expired):
                for group in segments.opened_groups([frame]):
                    places = _matches(group, query)[::step][skip : skip + limit - len(chosen)]
                    chosen += [(frame, place) for place in places.tolist()]
        skip = max(0, skip - count)
    return chosen


def _records(chosen: list[tuple[StoredGroup, int]], space: int) -> list[LabelledRecord]:
    found: dict[tuple[StoredGroup, int], LabelledRecord] = {}
    for frame, places in groupby(sorted(chosen), lambda one: one[0]):
        with suppress(Expired):
            group = segments.read_frame(frame)
            found.update((one, _labelled(group, space, one[1])) for one in places)
    return [found[one] for one in chosen if one in found]


def _labelled(group: GroupDetail, space: int, place: int) -> LabelledRecord:
    result = group.space(space)
    return LabelledRecord(
        **vars(group.record(place)),
        window=group.window,
        cluster=int(result.labels[place]),
        outlier_score=float(result.scores[place]),
        surprise=None if group.surprise is None else float(group.surprise[place]),
    )
