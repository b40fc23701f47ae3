"""Stored records: filtered, sorted and counted, over all that are still on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch import InputError
from anabranch_connectors.queries.matching import (
    GroupRun,
    RecordQuery,
    as_mask,
    candidates,
    frames_by_segment,
    matches,
    runs,
)
from anabranch_connectors.records.numbers import as_arrow
from anabranch_connectors.store import segments
from anabranch_connectors.store.model import Expired, GroupDetail, Record
from anabranch_connectors.store.segments import StoredGroup
from anabranch_connectors.store.storage import StreamStorage

MAX_SORTED = 100_000
"""In any order but that of the rows, a list ends here."""
SORTS = ("row", "time", "cluster", "outlier_score", "surprise")
_CACHED_SORTED = 1_000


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

    counts: dict[StoredGroup, int]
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
    for frames in frames_by_segment(storage, query):
        with suppress(Expired, FileNotFoundError):
            found = tally(frames, replace(query, first=None, last=None), wanted)
            counts.update(found.counts)
            firsts += [] if found.first is None else [found.first]
    chosen = (
        _sorted(counts, firsts, query, skip, limit) if is_sorted else _in_order(counts, query, skip, limit)
    )
    total = sum(counts.values())
    more = skip + limit < (min(total, MAX_SORTED) if is_sorted else total)
    return RecordPage(_records(chosen, query.space), str(skip + limit) if more else None, total)


def _tally(frames: tuple[StoredGroup, ...], query: RecordQuery, wanted: int) -> _Tally:
    if not wanted and query.asks_only_labels:
        return _Tally({frame: candidates(segments.read_point(frame), query) for frame in frames}, None)
    counts: dict[StoredGroup, int] = {}
    keys, places = [], []
    for run in runs(frames, query):
        found = matches(run, query)
        for group, own in run.by_group(found):
            counts[group.frame] = len(own)
            places += [own] if wanted else []
        if wanted and len(found):
            keys.append(_sort_keys(run, query.sort, found))
    if not keys:
        return _Tally(counts, None)
    joined, sizes = _joined(keys).combine_chunks(), np.cumsum([0, *counts.values()])
    leading = _leading(joined, query.descending, wanted)
    owners = sizes.searchsorted(leading, "right") - 1
    columns = {
        "key": joined.take(as_arrow(leading)),
        "group": as_arrow(np.array([frame.group for frame in counts])[owners]),
        "place": as_arrow(np.concatenate(places)[leading]),
    }
    return _Tally(counts, pa.table(columns))


_cached_tally = lru_cache(maxsize=2_048)(_tally)  # paging, and a live page, ask the same of the same segments


def _sort_keys(run: GroupRun, name: str, places: NDArray[np.intp]) -> pa.Array:
    labels: dict[str, Callable[[], np.ndarray]] = {
        "time": lambda: run.times,
        "surprise": run.surprise,
        "cluster": run.labels,
        "outlier_score": run.scores,
    }
    if name in labels or name in run.variables:
        numbers = labels[name]() if name in labels else run.values(name)
        return as_arrow(numbers[places].astype(np.float64, copy=False))
    cells = run.text(name)
    if cells.null_count == len(cells):
        return pa.nulls(len(places))
    return cells if len(places) == len(cells) else cells.take(as_arrow(places))


def _leading(keys: pa.Array, descending: bool, count: int) -> NDArray[np.intp]:
    """The places, rising, of the `count` keys that sort first: of equals the earliest, and gaps last."""
    gaps = as_mask(pc.is_null(keys, nan_is_null=True))
    known = len(keys) - np.count_nonzero(gaps)
    if known <= count:
        before, level = ~gaps, gaps
    else:
        pivot = known - count if descending else count - 1
        last = keys[pc.partition_nth_indices(keys, pivot=pivot)[pivot].as_py()]
        before, level = (
            as_mask((pc.greater if descending else pc.less)(keys, last)),
            as_mask(pc.equal(keys, last)),
        )
    before[np.flatnonzero(level)[: count - np.count_nonzero(before)]] = True
    return np.flatnonzero(before)


def _joined(keys: list[pa.Array]) -> pa.ChunkedArray:
    """A column that was a variable in some groups and text in others is sorted as text."""
    kind = pa.string() if any(part.type == pa.string() for part in keys) else pa.float64()
    return pa.chunked_array([part if part.type == kind else part.cast(kind) for part in keys], kind)


def _sorted(
    counts: dict[StoredGroup, int], firsts: list[pa.Table], query: RecordQuery, skip: int, limit: int
) -> list[tuple[StoredGroup, int]]:
    if not firsts:
        return []
    keys = _joined([part["key"].combine_chunks() for part in firsts]).combine_chunks()
    leading = as_arrow(_leading(keys, query.descending, skip + limit))
    # This sort is stable, so equals stay in the order of their rows.
    order = pc.array_sort_indices(keys.take(leading), "descending" if query.descending else "ascending")
    page = pa.concat_tables(part.drop_columns("key") for part in firsts).take(leading.take(order[skip:]))
    frames = {frame.group: frame for frame in counts}
    return [(frames[one["group"]], one["place"]) for one in page.to_pylist()]


def _in_order(
    counts: dict[StoredGroup, int], query: RecordQuery, skip: int, limit: int
) -> list[tuple[StoredGroup, int]]:
    chosen: list[tuple[StoredGroup, int]] = []
    step = -1 if query.descending else 1
    for frame, count in list(counts.items())[::step]:
        if skip < count and len(chosen) < limit:
            with suppress(Expired):
                for run in runs([frame], query):
                    places = matches(run, query)[::step][skip : skip + limit - len(chosen)]
                    chosen += [(frame, place) for place in places.tolist()]
        skip = max(0, skip - count)
    return chosen


def _records(chosen: list[tuple[StoredGroup, int]], space: int) -> list[LabelledRecord]:
    places = defaultdict(list)
    for frame, place in chosen:
        places[frame].append(place)
    found = {}
    for frame, own in places.items():
        with suppress(Expired):
            found[frame] = _labelled(segments.read_frame(frame), space, own)
    return [next(found[frame]) for frame, _ in chosen if frame in found]


def _labelled(group: GroupDetail, space: int, places: list[int]) -> Iterator[LabelledRecord]:
    result = group.space(space)
    surprise = [None] * len(places) if group.surprise is None else group.surprise[places].tolist()
    labels = zip(result.labels[places].tolist(), result.scores[places].tolist(), surprise, strict=True)
    return iter(
        [
            LabelledRecord(
                **vars(record), window=group.window, cluster=cluster, outlier_score=score, surprise=peak
            )
            for record, (cluster, score, peak) in zip(group.records(places), labels, strict=True)
        ]
    )
