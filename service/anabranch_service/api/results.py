"""What a stream's summaries say: windows, findings, rivers and traces."""

import math
from dataclasses import dataclass, fields
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, Query, Response

from anabranch.stream.results import FindingKind, WindowSummary
from anabranch_connectors.queries.rivers import MAX_POINTS
from anabranch_connectors.store.model import NotFound, QueuedFinding, Record
from anabranch_service.api.common import Cursor, Limit, Page, TheView, json_response, page_of
from anabranch_service.api.ranges import MAX_INDEX, Id, Space, TheRange

_SCANNED_WINDOWS = 20_000

router = APIRouter(prefix="/streams/{name}")
Points = Annotated[int, Query(ge=1, le=MAX_POINTS, description="The most buckets to return.")]


@dataclass
class FindingWithRecords(QueuedFinding):
    records: list[Record] | None = None


@dataclass
class Buckets:
    """Each list has one entry for each bucket of `step` groups."""

    step: int
    first_group: list[int]
    last_group: list[int]
    start_time: list[float | None]
    end_time: list[float | None]


@dataclass
class RiverSeries(Buckets):
    """`clusters` is the mean for one group. `sizes[i]` are the records of cluster `cluster_ids[i]`.

    `surprise` is the highest of any record.
    """

    space: int
    window: list[int]
    groups: list[int]
    records: list[int]
    clusters: list[float]
    outliers: list[int]
    surprise: list[float | None]
    cluster_ids: list[int]
    sizes: list[list[int]]
    other: list[int]


@dataclass
class TraceSeries(Buckets):
    """The 1%, 50% and 99% quantiles, and the range against which shifts are judged."""

    variable: str
    low: list[float | None]
    median: list[float | None]
    high: list[float | None]
    usual_low: list[float | None]
    usual_high: list[float | None]


@router.get("/windows", response_model=Page[WindowSummary], tags=["Windows"], summary="List the windows")
def list_windows(
    view: TheView,
    within: TheRange,
    variable: Annotated[str | None, Query(description="In a subspace, or named by a change.")] = None,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Oldest first. A filter that matches little can give a short page whose `next` is not null."""
    first, last = within.groups(view, by_time=False)
    if first is not None and first >= view.progress().groups:
        return json_response(Page([], None))
    start = max(int(cursor or 0), view.window_at(first).id if first else 0)
    found: list[WindowSummary] = []
    for window in islice(view.windows_from(start), _SCANNED_WINDOWS + 1):
        if window.first_group > (math.inf if last is None else last):
            break
        wanted = within.overlaps(window.start_time, window.end_time) and _mentions(window, variable)
        if (wanted and len(found) == limit) or window.id >= start + _SCANNED_WINDOWS:
            return json_response(Page(found, str(window.id)))
        if wanted:
            found.append(window)
    return json_response(Page(found, None))


def _mentions(window: WindowSummary, variable: str | None) -> bool:
    lists = [subspace.variables for subspace in window.subspaces]
    for change in (window.change, *window.amendments):
        lists += [change.joined, change.left, change.woke, change.idled, change.added, change.removed]
    return variable is None or any(variable in names for names in lists)


@router.get("/windows/{id}", response_model=WindowSummary, tags=["Windows"], summary="Get a window")
def get_window(view: TheView, id: Id) -> Response:
    return json_response(view.window(id))


@router.get("/findings", response_model=Page[QueuedFinding], tags=["Findings"], summary="List the findings")
def list_findings(
    view: TheView,
    within: TheRange,
    kind: FindingKind | None = None,
    variable: str | None = None,
    muted: Annotated[bool, Query(description="Include those that are muted.")] = False,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """Most important first."""
    found = [
        finding
        for finding in view.findings(MAX_INDEX, kind, muted, *within.groups(view, by_time=False))
        if within.overlaps(finding.start_time, finding.end_time) and variable in (None, *finding.variables)
    ]
    return json_response(page_of(found, cursor, limit))


@router.get(
    "/findings/{id}",
    response_model=FindingWithRecords,
    tags=["Findings"],
    summary="Get a finding, with its sample records",
)
def get_finding(view: TheView, id: Id) -> Response:
    finding = view.finding(id)
    values = {field.name: getattr(finding, field.name) for field in fields(finding)}
    return json_response(FindingWithRecords(**values, records=view.samples(finding)))


@router.get("/river", response_model=RiverSeries, tags=["History"], summary="Get a space's themeriver")
def get_river(view: TheView, within: TheRange, space: Space = 0, points: Points = 300) -> Response:
    river = view.river(space, *within.groups(view), points)
    if space and not river.groups.any():
        raise NotFound(f"The stream {view.name!r} has no subspace {space} in that range.")
    return json_response(river)


@router.get(
    "/variables/{variable:path}",
    response_model=TraceSeries,
    tags=["History"],
    summary="Get a variable's trace, with its usual range",
)
def get_trace(view: TheView, variable: str, within: TheRange, points: Points = 300) -> Response:
    return json_response(view.trace(variable, *within.groups(view), points))
