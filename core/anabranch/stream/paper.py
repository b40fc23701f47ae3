"""The paper's literal method: no test against chance, no patience, and clusters tied by their medoids."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel, step
from anabranch.simd import WIDTH, least, spread, store
from anabranch.stream.clusters.all_spaces import Clustered
from anabranch.stream.clusters.one_space import (
    Found,
    Kept,
    Output,
    Pane,
    describe,
    name_components,
    points_in,
)
from anabranch.stream.clusters.outliers import note_blames, score_outliers
from anabranch.stream.clusters.workspace import Workspace
from anabranch.stream.graph.ball_index import BallIndex, mark_records, new_index
from anabranch.stream.graph.components import find_components
from anabranch.stream.graph.scratch import UNITED, SearchScratch
from anabranch.stream.ids.assignment import MOST_SLOTS, ComponentParts, Ties
from anabranch.stream.ids.memory import MEDOID, find_medoid, list_members, scale_if_near
from anabranch.stream.model import Model
from anabranch.stream.points import ENDLESS, Doubles, Integers, Labels, Singles, squared_distances, take
from anabranch.stream.settings import StreamSettings
from anabranch.stream.subspaces import windows
from anabranch.stream.subspaces.correlation import correlate, standardise
from anabranch.stream.subspaces.linking import connect
from anabranch.stream.variables.state import LEFT_OUT, UNLINKED

TIES = Ties(votes=1, small_votes=1, split_share=np.inf)


def model_for(settings: StreamSettings) -> Model:
    return PaperModel(settings) if settings.method == "paper" else Model(settings)


class PaperModel(Model):
    waits = False

    def _review(self, work: Workspace, records: int, exactly: bool) -> int:
        _correlate(
            self._group_points,
            records,
            self.scale,
            work.units,
            work.moments,
            work.correlation,
        )
        return windows.OPEN

    def _place_variables(self, work: Workspace, afresh: bool) -> None:
        sides = np.where(self.variables["counter"], LEFT_OUT, 0)
        work.strength[:, : len(sides)] = np.abs(work.correlation)
        padded = np.resize(sides, work.strength.shape[1]).astype(np.int32)
        pieces = _connect(work.strength, self._level, padded)[: len(sides)]
        self.variables["place"] = np.where(
            np.bincount(pieces)[pieces] > 1, pieces, np.minimum(sides, UNLINKED)
        )

    def open_window(self) -> None:
        """Each window's subspaces start from nothing."""
        del self.spaces[1:]
        self.dormant.clear()
        self.choose_spaces()

    def _fill_gaps(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        return self.points

    def _cluster_spaces(self, *given: Any, output: Output) -> Clustered:
        options, *arrays, scratch, labels, scores = given
        done = Clustered([], [], {}, [], [])
        for row, space in enumerate(self.spaces):
            rest = options, Pane(*arrays), scratch, labels[row], scores[row], labels[0], output
            while (found := _cluster_space(space.kept, *rest))[0] < 0:
                space.grow()
            space.memory[:] = space.memory[:, :, MEDOID, None]
            done.add([found], output)
        return done


@kernel
def _correlate(
    points: Singles,
    records: int,
    scale: Doubles,
    units: Singles,
    moments: Singles,
    r: Singles,
) -> None:
    standardise(points, records, scale, units, moments)
    correlate(units, len(points) * WIDTH, moments, np.zeros(len(r), np.int32), np.ones(len(r), np.int64), r)


@kernel
def _connect(strength: Singles, level: float, sides: Labels) -> Labels:
    return connect(strength, level, sides)


@kernel
def _cluster_space(
    kept: Kept,
    options: NDArray[np.void],
    pane: Pane,
    scratch: SearchScratch,
    labels: Labels,
    scores: Singles,
    known: Labels,
    output: Output,
) -> Found:
    """As `cluster_space`. Every component of two records is a cluster."""
    state, clusters, memory, columns = kept[:4]
    space, settings, united = state[0], options[0], scratch.labels[UNITED, : len(labels)]
    balls = new_index(points_in(kept, pane, scratch), scratch)
    sizes = find_components(balls, scratch, settings.records, settings.threshold)
    if len(clusters) < min(space.slots + (sizes > 1).sum(), MOST_SLOTS):
        return -1, 0, 0, 0, 0.0
    landings, needed = (
        _tie_by_medoids(memory, space.slots, pane.scale, columns, balls, united, sizes),
        np.full(len(sizes), 2),
    )
    ids, slots, marks = name_components(
        kept,
        settings,
        balls,
        scratch,
        landings,
        ComponentParts(np.arange(len(sizes)), sizes, needed),
        TIES,
        output.notes,
        labels,
    )
    known, blames = known if space.id else balls.owners, np.zeros((2, len(columns), 3))
    outliers = score_outliers(balls, marks, united, 0, known, settings.threshold, scores, blames)
    note_blames(space, blames, output.notes)
    listed = describe(
        kept, pane.values, balls, scratch, ids, slots, 0, False, len(balls.points), 0, labels, output.tables
    )
    space.age += 1
    space.window_outliers += outliers
    space.threshold = settings.threshold
    return listed, 0, space.notes, outliers, settings.threshold


@step
def _tie_by_medoids(
    memory: Doubles,
    slots: int,
    scale: Doubles,
    columns: Integers,
    balls: BallIndex,
    marks: Labels,
    sizes: Integers,
) -> Labels:
    """What `memory.land` returns, with one vote for each tie. Every lane of `memory` holds the medoid."""
    width, points, query = len(columns), balls.points, balls.query
    mark_records(balls, balls.homes, marks)
    landings, ties = np.empty((slots, WIDTH), np.int32), np.zeros(slots, np.int64)
    remembered, entries = np.empty((slots, width, WIDTH), np.float32), np.empty(len(points), np.int64)
    for slot in range(slots):
        store(landings, (slot, 0), spread(np.float32(-1)))
        scale_if_near(
            memory, slot, scale, columns, np.float64(ENDLESS), np.int64(0), remembered[slot : slot + 1]
        )
    for component in range(len(sizes)):
        if sizes[component] < 2:
            continue
        number = list_members(marks, component, entries)[0]
        take(points, find_medoid(balls, entries[:number], number), query)
        best, best_square = -1, balls.distance[0] ** 2
        for slot in range(slots):
            square = least(squared_distances(remembered, slot, query))
            if square <= best_square and ties[slot] < WIDTH:
                best, best_square = slot, square
        if best >= 0:
            landings[best, ties[best]] = component
            ties[best] += 1
    return landings
