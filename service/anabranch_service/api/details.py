"""The records behind the summaries: clusters, outliers and what was set aside."""

from dataclasses import dataclass, field

from fastapi import APIRouter, Response

from anabranch_connectors.queries.answers import Agreement, ClusterProfile, Outlier
from anabranch_connectors.store.model import LineageEntry, ProvisionalLabels, RejectedRecord
from anabranch_service.api.common import Cursor, Limit, Page, TheView, json_response, page_of
from anabranch_service.api.exports import (
    EXPORT_RESPONSES,
    TheFormat,
    export,
    field_columns,
    record_columns,
)
from anabranch_service.api.ranges import Space, TheRange

MAX_RANK = 100_000
"""Ranked lists end here."""

router = APIRouter(prefix="/streams/{name}", tags=["Details"])


@dataclass
class DescribedCluster(ClusterProfile):
    lineage: list[LineageEntry] = field(default_factory=list)


@router.get(
    "/outliers", response_model=Page[Outlier], responses=EXPORT_RESPONSES, summary="Rank the outliers"
)
def list_outliers(
    view: TheView,
    within: TheRange,
    format: TheFormat,
    space: Space = 0,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """The farthest first, with their values and the variables to blame, from the groups still on disk."""
    start = int(cursor or 0)
    found = view.outliers(min(MAX_RANK, start + limit + 1), *within.groups(view), space, skip=start)
    page = Page(found[:limit], str(start + limit) if len(found) > limit else None)
    if format == "json":
        return json_response(page)
    columns = field_columns(page.items, "row", "group", "window", "time", "score", "spaces", "blame")
    return export([*columns, *record_columns(page.items)], format, f"{view.name}-outliers")


@router.get(
    "/clusters",
    response_model=Page[DescribedCluster],
    responses=EXPORT_RESPONSES,
    summary="Profile the clusters",
)
def list_clusters(
    view: TheView,
    within: TheRange,
    format: TheFormat,
    space: Space = 0,
    limit: Limit = 100,
    cursor: Cursor = None,
) -> Response:
    """The largest first. An export ends each row with the medoid's values."""
    groups = within.groups(view)
    page = page_of(view.clusters(space, *groups, int(cursor or 0) + limit + 1), cursor, limit)
    clusters = {profile.id: DescribedCluster(**vars(profile)) for profile in page.items}
    for entry in view.lineage(space, *groups, MAX_RANK):
        for cluster in (entry.cluster, entry.other):
            if cluster in clusters:
                clusters[cluster].lineage.append(entry)
    items = list(clusters.values())
    if format == "json":
        return json_response(Page(items, page.next))
    names = ("id", "space", "records", "share", "first_group", "last_group", "apart", "commonest", "counted")
    medoids = record_columns([item.medoid for item in items])
    return export([*field_columns(items, *names), *medoids], format, f"{view.name}-clusters")


@router.get("/lineage", response_model=Page[LineageEntry], summary="List births, splits, merges and the like")
def list_lineage(
    view: TheView, within: TheRange, space: Space = 0, limit: Limit = 100, cursor: Cursor = None
) -> Response:
    return json_response(page_of(view.lineage(space, *within.groups(view), MAX_RANK), cursor, limit))


@router.get("/agreement", response_model=Page[Agreement], summary="Compare each subspace with the full space")
def list_agreement(view: TheView, within: TheRange, limit: Limit = 100, cursor: Cursor = None) -> Response:
    return json_response(page_of(view.agreement(*within.groups(view)), cursor, limit))


@router.get(
    "/waiting", response_model=ProvisionalLabels, summary="Get the records that wait, with provisional labels"
)
def get_waiting(view: TheView) -> Response:
    return json_response(view.waiting())


@router.get(
    "/rejected",
    response_model=Page[RejectedRecord],
    responses=EXPORT_RESPONSES,
    summary="List what was set aside",
)
def list_rejected(view: TheView, format: TheFormat, limit: Limit = 100, cursor: Cursor = None) -> Response:
    """Oldest first, of the newest 10,000."""
    found = view.rejected(int(cursor or 0), limit + 1)
    page = Page(found[:limit], str(found[limit].id) if len(found) > limit else None)
    if format == "json":
        return json_response(page)
    columns = field_columns(page.items, "id", "row", "time", "source", "position", "where", "cause", "text")
    return export(columns, format, f"{view.name}-rejected")
