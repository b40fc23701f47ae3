"""Level 4: one group's neighbourhood graph, in the full space and in a subspace."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.stream import explain
from anabranch.stream.results import OUTLIER, SpaceResult
from anabranch_dashboard import palette
from anabranch_dashboard.stream.focus import RANGE
from anabranch_dashboard.stream.panel import Columns, Frame, Panel
from anabranch_dashboard.stream.scene import Scene
from anabranch_dashboard.templating import render

SIZE = 330
_MOST_RECORDS, _MOST_IN_REPORT = 1_000, 500
SIDES = ("full", "subspace")
ONLY_IN_SUBSPACE = palette.INK
_HIDDEN_EDGE = 1.0
STYLE = ("x", "y", "colour", "marker", "size", "outline", "verdict")


def chosen_spaces(scene: Scene) -> list[SpaceResult]:
    """The full space, and the chosen subspace or else the one with most outliers of its own."""
    full, *subspaces = scene.group.spaces
    ranked = sorted(subspaces, key=lambda space: (space.id != scene.focus.space, -_own_outliers(full, space)))
    return [full, *ranked[:1]]


def _laid_out(scene: Scene) -> list[explain.Graph]:
    group, spaces = scene.group, chosen_spaces(scene)
    graphs, most, keep = [], _most(scene), _always_drawn(spaces)
    for space in spaces:
        graph = explain.neighbourhood_graph(group.points(space), space.labels, space.threshold, most, keep)
        graphs.append(graph)
        keep = graph.rows
    return graphs


def drawn_records(scene: Scene) -> NDArray[np.intp]:
    """Their places in the group."""
    spaces = chosen_spaces(scene)
    drawn = _always_drawn(spaces)
    for space in spaces:
        drawn = explain.thinned_rows(space.labels, _most(scene), drawn)
    return drawn


def _always_drawn(spaces: list[SpaceResult]) -> NDArray[np.intp]:
    needed = [[*np.flatnonzero(space.labels == OUTLIER), *space.clusters[:, 2]] for space in spaces]
    return np.unique(np.concatenate(needed).astype(np.intp))


def _most(scene: Scene) -> int:
    return _MOST_IN_REPORT if scene.offline else _MOST_RECORDS


def build(scene: Scene) -> Frame:
    group, spaces, graphs = scene.group, chosen_spaces(scene), _laid_out(scene)
    full, drawn = spaces[0], graphs[-1].rows
    # Outliers go last, so that they are drawn on top.
    prominence = sum(2 * (s.labels[drawn] == OUTLIER) + np.isin(drawn, s.clusters[:, 2]) for s in spaces)
    drawn = drawn[np.argsort(prominence, kind="stable")]

    data: dict[str, Columns] = {"graphs.nodes": {"row": group.rows[drawn]}}
    only_there = (spaces[-1].labels == OUTLIER) & (full.labels != OUTLIER)
    for side, space, graph in zip(SIDES, [full, spaces[-1]], [graphs[0], graphs[-1]], strict=True):
        xy = np.full((len(group.rows), 2), np.nan)
        xy[graph.rows] = _fitted(graph.xy, space.labels[graph.rows] != OUTLIER)
        ends = xy[graph.rows[graph.edges]].reshape(-1, 4)
        data[f"graphs.{side}"] = _as_one_line(ends)
        style = (*xy[drawn].T, *_styles(scene, space, drawn, only_there))
        data["graphs.nodes"] |= {f"{side}_{name}": values for name, values in zip(STYLE, style, strict=True)}
    return Frame(
        html=_captions(scene, spaces, len(drawn)),
        data=data,
        facts={"group": group.index, "paired": len(spaces) > 1},
    )


def _captions(scene: Scene, spaces: list[SpaceResult], drawn: int) -> dict[str, str]:
    group = scene.group
    full, *subspaces = group.spaces
    own = {space.id: _own_outliers(full, space) for space in subspaces}
    asked = scene.focus.space
    values = {"group": group, "own": own, "absent": asked if asked and asked not in own else None}
    # The river draws each window from its onset, which lies in the last groups of the one before.
    is_past = group.window < (scene.status.window or 0)
    coming = is_past and scene.view.window(group.window + 1).change.began_group <= group.index
    html: dict[str, str] = {"graphs": render("stream/graphs", **values, drawn=drawn, coming=coming)}
    for side, space in zip(SIDES, spaces, strict=False):
        html[f"caption-{side}"] = render("stream/caption", **values, space=space)
    return html


def _own_outliers(full: SpaceResult, space: SpaceResult) -> int:
    return int(np.count_nonzero((space.labels == OUTLIER) & (full.labels != OUTLIER)))


def _fitted(xy: NDArray[Any], clustered: NDArray[np.bool_]) -> NDArray[np.float64]:
    """In pixels. Beyond the clusters the scale shrinks, so that one far outlier does not squash the rest."""
    xy = xy.astype(np.float64)
    core = xy[clustered] if clustered.any() else xy
    inside = xy.clip(core.min(axis=0), core.max(axis=0))
    knee = 0.1 * np.ptp(core, axis=0)
    knee = np.where(knee > 1e-6, knee, 1)
    xy = inside + knee * np.arcsinh((xy - inside) / knee)
    low, high = xy.min(axis=0), xy.max(axis=0)
    spans = np.where(high - low > 1e-6, high - low, 1)
    return (SIZE / 2 + (xy - (low + high) / 2) / spans * (SIZE - 40)).round(1)


def _as_one_line(ends: NDArray[np.float64]) -> Columns:
    """Edges as a line with gaps, which is drawn in one stroke. Those hidden under their dots are left out."""
    ends = ends[np.abs(ends[:, :2] - ends[:, 2:]).max(axis=1, initial=0) > _HIDDEN_EDGE]
    line = np.hstack([ends, np.full((len(ends), 2), np.nan)]).reshape(-1, 2)
    return {"x": line[:, 0], "y": line[:, 1]}


def _styles(
    scene: Scene, space: SpaceResult, drawn: NDArray[np.int64], only_there: NDArray[np.bool_]
) -> list[Any]:
    """Each record's colour, marker, size, outline and verdict."""
    medoids = set(space.clusters[:, 2].tolist())
    styles = []
    for index, label, special in zip(
        drawn.tolist(), space.labels[drawn].tolist(), only_there[drawn].tolist(), strict=True
    ):
        if special:
            styles.append((ONLY_IN_SUBSPACE, "diamond", 14, "white", "An outlier only in the subspace"))
        elif label == OUTLIER:
            verdict = f"Outlier, score {space.scores[index]:.1f}"
            styles.append((palette.OUTLIER, "triangle", 11, "white", verdict))
        elif index in medoids:
            verdict = f"The medoid (most central record) of cluster {label}"
            styles.append((scene.colour(label, space.id), "star", 20, "white", verdict))
        else:
            styles.append((scene.colour(label, space.id), "circle", 5, "#0000", f"Cluster {label}"))
    return list(zip(*styles, strict=True))


def stamp(scene: Scene) -> object:
    return scene.status.groups and (scene.group_index, scene.expired, scene.group_index < scene.status.groups)


PANEL = Panel(
    "graphs", build, "records", depends=("group", "window", "space", *RANGE), every=1.0, stamp=stamp
)
