"""Stored records, paged or exported."""

from collections.abc import Iterator
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from fastapi import APIRouter, Query, Response

from anabranch import InputError
from anabranch_connectors.queries.matching import RecordQuery, matching_groups
from anabranch_connectors.queries.records import MAX_SORTED, RecordPage
from anabranch_connectors.queries.view import StreamView
from anabranch_service.api.common import Cursor, TheView, json_response
from anabranch_service.api.exports import (
    EXPORT_RESPONSES,
    TheFormat,
    export,
    export_parts,
    field_columns,
    record_columns,
    timestamps,
)
from anabranch_service.api.ranges import MAX_INDEX, Index, Space, TheRange

_LABELS = {
    "row": pa.int64(),
    "group": pa.int64(),
    "window": pa.int64(),
    "time": pa.timestamp("ms", "UTC"),
    "cluster": pa.int64(),
    "outlier_score": pa.float64(),
    "surprise": pa.float64(),
}
_PART_VALUES = 2_000_000

router = APIRouter(prefix="/streams/{name}", tags=["Records"])
Text = Annotated[str | None, Query(max_length=1_000)]


@router.get("/records", response_model=RecordPage, responses=EXPORT_RESPONSES, summary="List stored records")
def list_records(
    view: TheView,
    within: TheRange,
    format: TheFormat,
    first_row: Index = None,
    last_row: Index = None,
    row: Annotated[list[int] | None, Query(max_length=5_000, description="Only these rows.")] = None,
    space: Space = 0,
    cluster: Annotated[int | None, Query(ge=-1, le=2**31 - 1)] = None,
    outliers: bool = False,
    key: Text = None,
    label: Text = None,
    where: Annotated[
        list[str] | None, Query(max_length=100, description="COLUMN=VALUE. It may be repeated.")
    ] = None,
    search: Annotated[str, Query(max_length=1_000, description="In any text column and letter case.")] = "",
    sort: Annotated[str, Query(description="A field or a column. With a - before it, falling.")] = "row",
    limit: Annotated[
        int | None, Query(ge=1, le=10_000, description="100 in JSON, and all in an export.")
    ] = None,
    cursor: Cursor = None,
) -> Response:
    """Those of the closed groups that are still on disk, with their labels in one space."""
    first, last = within.groups(view)
    conditions = [_condition(view, text) for text in where or ()]
    if label is not None:
        if (column := view.progress().label_column) is None:
            raise InputError(f"The stream {view.name!r} has no label column. Use where=COLUMN=VALUE.")
        conditions.append((column, label))
    query = RecordQuery(
        first=first,
        last=last,
        since=within.since,
        until=within.until,
        first_row=first_row,
        last_row=last_row,
        rows=None if row is None else tuple(one for one in row if 0 <= one <= MAX_INDEX),
        space=space,
        cluster=cluster,
        outliers=outliers,
        key=key,
        where=tuple(conditions),
        search=search,
        sort=sort.removeprefix("-"),
        descending=sort.startswith("-"),
    )
    name, skip = f"{view.name}-records", int(cursor or 0)
    if format == "json":
        return json_response(view.records(query, skip, limit or 100))
    if limit is None and not skip and (sort == "row" or view.records(query, 0, 1).total > MAX_SORTED):
        return export_parts(_parts(view, view.completed(query)), format, name)
    items = view.records(query, skip, limit or MAX_SORTED - skip % MAX_SORTED).items
    return export([*field_columns(items, *_LABELS), *record_columns(items)], format, name)


def _condition(view: StreamView, text: str) -> tuple[str, str]:
    """A column's own name may hold an equals sign, as "disk.used{path=/}" does."""
    if "=" not in text:
        raise InputError(f"where is {text[:120]!r}, but it must be COLUMN=VALUE.")
    progress = view.progress()
    names = [name for name in (*progress.variables, *progress.text_columns) if text.startswith(f"{name}=")]
    column = max(names, key=len, default=text.partition("=")[0])
    return column, text[len(column) + 1 :]


def _parts(view: StreamView, query: RecordQuery) -> Iterator[list[tuple[str, Any]]]:
    """Columns come and go in a stream, so a first pass finds them all."""
    texts: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    for group, _ in matching_groups(view.storage, query):
        texts.update(dict.fromkeys(group.text.column_names, pa.string()))
        variables.update(dict.fromkeys(group.variables, pa.float64()))
    kinds = [*_LABELS.items(), *texts.items(), *variables.items()]
    held: list[list[pa.Array]] = [[] for _ in kinds]

    def part() -> list[tuple[str, Any]]:
        return [
            (name, pa.chunked_array(chunks, kind).combine_chunks())
            for (name, kind), chunks in zip(kinds, held, strict=True)
        ]

    values = 0
    for stored, places in matching_groups(view.storage, query):
        whole, count = stored.detail(), len(places)
        result, text = (
            whole.space(query.space),
            whole.text.take(places) if whole.text.num_columns else whole.text,
        )
        times = [whole.end_time] * count if whole.times is None else whole.times[places]
        numbers = dict(zip(whole.variables, whole.values[places].T, strict=True))
        columns = [
            *(
                whole.rows[places],
                np.full(count, whole.index),
                np.full(count, whole.window),
                timestamps(times),
            ),
            *(result.labels[places], result.scores[places], whole.surprises()[places]),
            *(text[name].combine_chunks() if name in text.column_names else [None] * count for name in texts),
            *(numbers.get(name, [None] * count) for name in variables),
        ]
        for chunks, (_, kind), column in zip(held, kinds, columns, strict=True):
            chunks.append(
                column if isinstance(column, pa.Array) else pa.array(column, kind, from_pandas=True)
            )
        if (values := values + count * len(kinds)) >= _PART_VALUES:
            yield part()
            held, values = [[] for _ in kinds], 0
    yield part()
