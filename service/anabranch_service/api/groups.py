"""One stored group: its records, their labels in each space, and its neighbourhood graph."""

from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Path, Query, Response

from anabranch.stream.explain import neighbourhood_graph
from anabranch.stream.results import SpaceResult
from anabranch_connectors.store.model import GroupDetail
from anabranch_service.api.common import TheView, json_response
from anabranch_service.api.exports import EXPORT_RESPONSES, TheFormat, export, timestamps
from anabranch_service.api.ranges import MAX_INDEX, Space

router = APIRouter(prefix="/streams/{name}", tags=["Details"])


@dataclass
class GroupCluster:
    """`medoid` is an index into the group's records."""

    id: int
    size: int
    medoid: int


@dataclass
class GroupSpace:
    """`labels` and `scores` have one entry for each record. An outlier's label is -1."""

    id: int
    variables: list[str]
    threshold: float
    outliers: int
    clusters: list[GroupCluster]
    labels: list[int]
    scores: list[float | None]


@dataclass
class GroupGraph:
    """`records` index the group's records, and `edges` index `records`. No outlier is ever thinned away."""

    space: int
    records: list[int]
    xy: list[tuple[float, float]]
    edges: list[tuple[int, int]]
    thinned: bool


@dataclass
class Group:
    """`labels` are those of the full space, which is the first of `spaces`."""

    index: int
    window: int
    start_time: float | None
    end_time: float | None
    variables: list[str]
    rows: list[int]
    labels: list[int]
    surprise: list[float | None]
    spaces: list[GroupSpace]
    graph: GroupGraph | None


@router.get("/groups/{index}", response_model=Group, responses=EXPORT_RESPONSES, summary="Get a group")
def get_group(
    view: TheView,
    index: Annotated[int, Path(ge=0, le=MAX_INDEX)],
    format: TheFormat,
    space: Space = 0,
    graph: Annotated[bool, Query(description="Lay out that space's neighbourhood graph.")] = True,
) -> Response:
    """As CSV or Parquet: one row for each record, with its labels and its values. 410 once it has expired."""
    group = view.group(index)
    if format != "json":
        return export(_group_columns(group), format, f"{view.name}-group-{index}")
    spaces = [_space(result) for result in group.spaces]
    drawn = _graph(group, group.space(space)) if graph else None
    return json_response(
        Group(
            index=index,
            window=group.window,
            start_time=group.start_time,
            end_time=group.end_time,
            variables=group.variables,
            rows=group.rows.tolist(),
            labels=spaces[0].labels,
            surprise=group.surprises().tolist(),
            spaces=spaces,
            graph=drawn,
        )
    )


def _space(result: SpaceResult) -> GroupSpace:
    clusters = [GroupCluster(*row) for row in result.clusters.tolist()]
    labels, scores = result.labels.tolist(), result.scores.tolist()
    variables = [str(name) for name in result.variables]
    return GroupSpace(result.id, variables, result.threshold, result.outliers, clusters, labels, scores)


def _graph(group: GroupDetail, result: SpaceResult) -> GroupGraph:
    medoids = result.clusters[:, 2].astype(np.intp)
    graph = neighbourhood_graph(group.points(result), result.labels, result.threshold, keep=medoids)
    return GroupGraph(
        result.id, graph.rows.tolist(), graph.xy.tolist(), graph.edges.tolist(), bool(graph.thinned)
    )


def _group_columns(group: GroupDetail) -> list[tuple[str, Any]]:
    full, *subspaces = group.spaces
    size = len(group.rows)
    return [
        ("row", group.rows),
        ("group", np.full(size, group.index)),
        ("window", np.full(size, group.window)),
        ("time", timestamps([group.end_time] * size if group.times is None else group.times)),
        ("cluster", full.labels),
        ("outlier_score", full.scores),
        ("surprise", group.surprises()),
        *((f"subspace_{subspace.id}_cluster", subspace.labels) for subspace in subspaces),
        *zip(group.text.column_names, group.text.columns, strict=True),
        *zip(group.variables, group.values.T, strict=True),
    ]
