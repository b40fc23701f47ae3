"""What a stream has learnt, and how one group adds to it. Windows and findings are the engine's to tell."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.intake.columns import check_names, realign
from anabranch.intake.variables import Variable
from anabranch.simd import NARROW, WIDTH, aligned
from anabranch.stream.clusters.all_spaces import Clustered, cluster_spaces, enlist
from anabranch.stream.clusters.one_space import SETTINGS, Output
from anabranch.stream.clusters.panes import CONTEXT_RECORDS, MOST_CONTEXT, context_for, join, panes
from anabranch.stream.clusters.prediction import Predictor
from anabranch.stream.clusters.space import SpaceState
from anabranch.stream.clusters.workspace import Workspace, workspace
from anabranch.stream.density.sample import StreamSample
from anabranch.stream.density.survey import Survey
from anabranch.stream.points import as_rows, blocks_for
from anabranch.stream.results import FULL_SPACE, OUTLIER, ProfileRow, SpaceResult
from anabranch.stream.scaling import HUGE, fill_gaps
from anabranch.stream.settings import StreamSettings
from anabranch.stream.subspaces import windows
from anabranch.stream.subspaces.arrangement import Arrangement
from anabranch.stream.subspaces.linking import LINK
from anabranch.stream.variables.intake import take_in
from anabranch.stream.variables.scale import BOTTOM, GAIN, SCALE_COLUMNS, TOP, scaled_points
from anabranch.stream.variables.state import LEFT_OUT, UNLINKED, new_variables

LEARNING_GROUPS, LEARNING_RECORDS = 4, 400
DORMANT_SUBSPACES = 256
DORMANT_BYTES = 8_000_000
ABSENT_VARIABLES = 256


class SpaceNews(NamedTuple):
    """What a space has to tell beyond labels, as `notes` has it. Its records count the `context`."""

    space: SpaceState
    result: SpaceResult
    context: int
    rows: list[list[float]]


class Model:
    """The default method. `paper.PaperModel` replaces some of its steps."""

    waits = True
    """Whether the subspaces change only after several groups have shown it."""

    def __init__(self, settings: StreamSettings) -> None:
        self.settings = settings
        self.names: tuple[Variable, ...] = ()
        self.used: tuple[Variable, ...] = ()
        self.variables = new_variables(0)
        self.absent_names: list[Variable] = []
        self.absent = new_variables(0)
        self.layout = Arrangement()
        self.spaces: list[SpaceState] = []
        self.dormant: dict[frozenset[Variable], SpaceState] = {}
        self.sample = StreamSample.empty(0)
        self.next_space = FULL_SPACE + 1
        self.groups = self.records = 0
        self.has_baseline = False
        # The last pane, which provisional labels are taken from.
        self.scale = np.zeros((0, len(SCALE_COLUMNS)))
        self.profile = np.zeros((ProfileRow.COUNT, 0))
        self.points = aligned((0, 0, WIDTH))
        self.labels = np.zeros((0, 0), np.int32)
        self.recent = np.zeros((0, 0))

        self._level = LINK if settings.variable_threshold is None else 1 - settings.variable_threshold
        self._options = np.zeros(1, SETTINGS)
        self._fixed_options = settings.threshold or 0, settings.threshold_scale, settings.seed
        self._group_points, self._columns = self.points, self.recent
        self._reviewed = 0
        self._listed: Any = None
        self._predictors: dict[int, Predictor] = {}

    @property
    def learning(self) -> bool:
        return not self.has_baseline and (self.groups < LEARNING_GROUPS or self.records < LEARNING_RECORDS)

    def take_names(self, names: tuple[Variable, ...], values: NDArray[np.float64]) -> None:
        """Follows the variables by name. One that goes keeps its history for its return."""
        check_names(names)
        known = {name: index for index, name in enumerate([*self.names, *self.absent_names])}
        pool = np.concatenate([self.variables, self.absent, new_variables(1)])
        present = set(names)
        self.absent_names = [name for name in known if name not in present][:ABSENT_VARIABLES]
        self.absent = pool[[known[name] for name in self.absent_names]]
        self.absent["place"] = UNLINKED
        self.variables = pool[[known.get(name, -1) for name in names]]
        self.recent = (
            self.recent[[known[name] for name in names]] if present <= set(self.names) else np.zeros((0, 0))
        )
        if present <= set(self.names):
            self.sample.values = self.sample.values[[known[name] for name in names]]
        else:
            self.sample = StreamSample.empty(len(names))
            for space in self.spaces:
                space.landscape.begin(0)
        self.names, self._listed = names, None
        if self.spaces:
            self.spaces[0].take_variables(names, values, self.profile)
        else:
            self.spaces.append(SpaceState.new(FULL_SPACE, names))

    def make_room(self, values: NDArray[np.float64]) -> None:
        shape = blocks_for(values.shape[1]), len(values), WIDTH
        if values.shape[1] < CONTEXT_RECORDS and not self.recent.flags.owndata:
            self.recent = self.recent.copy()  # It is this group's context, and may be a view of `_columns`.
        if self._group_points.shape != shape:
            self._group_points, self.scale = aligned(shape), np.zeros((len(values), len(SCALE_COLUMNS)))
            # The spare line keeps the rows out of each other's sets in the processor's cache.
            self._columns = aligned((len(values), shape[0] * WIDTH + NARROW), np.float64)

    def survey(self, values: NDArray[np.float64], renamed: bool) -> tuple[Workspace, int, int]:
        """The first half of learning a group. Returns the scratch that holds what was found, the number of
        gaps, and what `windows` says is due."""
        width, records = values.shape
        work = workspace(width, blocks_for(records))
        self.make_room(values)
        self.profile = np.empty((ProfileRow.COUNT, width))
        self._predictors.clear()
        filled = self._columns, self.scale, self._group_points, self.profile
        by_record = not values.flags.c_contiguous
        gaps, counters_changed = take_in(values.ravel("K"), by_record, self.variables, *filled)
        due = windows.STEADY
        if self.settings.subspaces:
            due = self._review(work, records, exactly=renamed or counters_changed)
        return work, gaps, max(due, windows.AMEND) if counters_changed else due

    def rearrange(self, work: Workspace, afresh: bool) -> None:
        """Draws the subspaces again from the surveyed group."""
        if self.settings.subspaces:
            self._place_variables(work, afresh)
        else:
            self.variables["place"] = np.where(self.variables["counter"], LEFT_OUT, UNLINKED)
        self.layout = layout = Arrangement.of(self.names, self.variables)
        self.used = tuple(name for name in self.names if name not in layout.left_out)
        self.choose_spaces()

    def _review(self, work: Workspace, records: int, exactly: bool) -> int:
        stride = max(records // windows.REVIEWED_RECORDS, 1)
        self._reviewed = records // stride
        given = (
            self._group_points,
            stride,
            self._reviewed,
            self.variables,
            self.scale,
            self._level,
            self.groups,
        )
        found = work.thinned, work.units, work.moments, work.sketches, work.correlation, work.strength
        return windows.review(*given, exactly, *found)

    def _place_variables(self, work: Workspace, afresh: bool) -> None:
        windows.rearrange(
            self._reviewed, self.variables, self._level, afresh, work.units, work.moments, work.strength
        )

    def open_window(self) -> None:
        """Subspaces and their clusters outlive a window."""

    def choose_spaces(self) -> None:
        """Makes `spaces` follow the layout and the columns. A subspace that returns is resumed."""
        active = {space.id for space in self.spaces}
        self.dormant.update((frozenset(space.variables), space) for space in self.spaces[1:])
        del self.spaces[1:]
        self._listed = None
        column = {name: index for index, name in enumerate(self.names)}
        for block in filter(None, [*self.layout.blocks, self.layout.valleys]):
            space = self.dormant.pop(frozenset(block), None)
            if space is None:
                space = SpaceState.new(self.next_space, tuple(block))
                self.next_space += 1
            if space.id not in active:
                space.landscape.begin(self.sample.seen)
            space.columns = np.array([column[name] for name in space.variables])
            space.state["correlated"] = block is not self.layout.valleys
            self.spaces.append(space)
        held = sum(space.nbytes for space in self.dormant.values())
        while len(self.dormant) > DORMANT_SUBSPACES or held > DORMANT_BYTES:
            held -= self.dormant.pop(next(iter(self.dormant))).nbytes

    def look(self, records: int) -> None:
        """Samples the group. The full space looks for peaks if that is due, and so does one subspace."""
        if self.settings.threshold:
            return
        sample, spaces = self.sample, self.spaces
        sample.add(self._columns, records, self.settings.seed)
        dues = [space.landscape.due for space in spaces]
        rows = [0, dues.index(min(dues[1:]), 1)] if len(spaces) > 1 else [0]
        for row in [row for row in rows if dues[row] <= sample.seen]:
            survey = Survey(
                sample=sample, scale=self.scale, steps=self.variables["step"], seed=self.settings.seed
            )
            if not row:
                survey.find_steps()
            if spaces[row].look(survey) and self._listed is not None:
                enlist(self._listed, row, spaces[row].kept)

    def cluster(
        self, work: Workspace, records: int, gaps: bool, tell: Callable[[int, list[SpaceNews]], None]
    ) -> list[SpaceResult]:
        """The second half of learning a group: clusters it in every space. After a pane with news, `tell`
        gets its first record and that news, while `points` and `labels` are still that pane's."""
        values, points, context = self._columns, self._group_points, self._take_context(records)
        if context:
            records += context
            values = np.ascontiguousarray(self.recent[:, -records:])
            points = scaled_points(values, self.scale)
            gaps = gaps or not np.isfinite(values).all()
            self.scale[:, BOTTOM], self.scale[:, TOP] = -np.inf, np.inf
        spaces, parts, counters = self.spaces, [], len(self.names) - len(self.used)
        ids, variables = [space.id for space in spaces], [space.variables for space in spaces]
        variables[0], shape = self.used, (len(spaces), len(points) * WIDTH)
        labels, scores = np.empty(shape, np.int32), np.zeros(shape, np.float32)
        # A fixed threshold promises the components of the whole group.
        for start, stop in [(0, records)] if self.settings.threshold else panes(records):
            self.points = points[start // WIDTH : blocks_for(stop)]
            self._options[0] = (*self._fixed_options, counters, self.groups, start, stop - start, context)
            subspace_points = self._fill_gaps(values[:, start:stop]) if gaps else self.points
            given = self._options, values, self.scale, self.points, subspace_points, work.scratch
            found = self._cluster_spaces(*given, labels, scores, output=work.output)
            own = labels[:, start + context : stop], scores[:, start + context : stop]
            fields = ids, variables, found.thresholds, *own, found.tables, found.outliers, found.breakers
            parts.append(results := list(map(SpaceResult, *fields)))
            self.labels = labels[:, start:stop]
            if found.notes:
                tell(
                    start,
                    [SpaceNews(spaces[row], results[row], context, found.notes[row]) for row in found.notes],
                )
        self.labels = self.labels.copy()
        return results if len(parts) == 1 else list(map(join, zip(*parts, strict=True), labels, scores))

    def _take_context(self, records: int) -> int:
        """Adds the group to `recent`, and says how many records before it are linked with it."""
        if records >= CONTEXT_RECORDS or self.settings.threshold:
            self.recent = self._columns[:, max(records - MOST_CONTEXT, 0) : records]
            return 0
        context, values = context_for(records, self.recent.shape[1]), self._columns[:, :records]
        # The rest of a block is kept too, or the context of groups under a block long would never grow.
        earlier = self.recent[:, -(context + WIDTH - 1) :] if self.recent.size else values[:, :0]
        self.recent = np.concatenate([earlier, values], axis=1)
        return context

    def _cluster_spaces(self, *given: Any, output: Output) -> Clustered:
        """Calls the kernel until it has done every space."""
        if self._listed is None:
            self._listed = enlist(None, 0, self.spaces[0].kept)
            for row, space in enumerate(self.spaces[1:], 1):
                enlist(self._listed, row, space.kept)
        done = Clustered([], [], {}, [], [])
        while (row := len(done.tables)) < len(self.spaces):
            if found := cluster_spaces(self._listed, row, *given, output):
                done.add(found, output)
            else:
                self.spaces[row].grow()
                enlist(self._listed, row, self.spaces[row].kept)
        return done

    def _fill_gaps(self, values: NDArray[np.float64]) -> NDArray[np.float32]:
        """Fills `points` for the full space, and returns a copy that is filled subspace by subspace."""
        holes = (~(np.abs(values) < HUGE)).T & (self.scale[:, GAIN] > 0)
        rows = as_rows(self.points, len(holes))
        subspace_points = aligned(self.points.shape)
        subspace_points[:] = self.points
        for space in self.spaces:
            records, indices = np.nonzero(holes[:, space.columns])
            if len(records):
                own, points = rows[:, space.columns], subspace_points if space.id else self.points
                fill_gaps(own, holes[:, space.columns])
                points[records // WIDTH, space.columns[indices], records % WIDTH] = own[records, indices]
        return subspace_points

    def label(self, values: NDArray[np.float64], names: tuple[Variable, ...]) -> list[SpaceResult]:
        """Labels a tiny group in every space. A cluster's first record stands for its medoid."""
        values, results = realign(values, names, self.names), []
        for row, space in enumerate(self.spaces):
            labels, scores = self.predictor(row).many(values[space.columns])
            ids, firsts, sizes = np.unique(labels, return_index=True, return_counts=True)
            table = np.column_stack([ids, sizes, firsts]).astype(np.int32)[ids != OUTLIER]
            outliers = len(labels) - int(table[:, 1].sum())
            space.state["window_outliers"] += outliers
            variables, threshold = space.variables if row else self.used, float(space.state["threshold"][0])
            results.append(
                SpaceResult(
                    id=space.id,
                    variables=variables,
                    threshold=threshold,
                    labels=labels,
                    scores=scores,
                    clusters=table,
                    outliers=outliers,
                    breakers=table[:0, 0],
                )
            )
        return results

    def predictor(self, row: int) -> Predictor:
        if row not in self._predictors:
            self._predictors[row] = Predictor(self.spaces[row], self.scale, self.points, self.labels[row])
        return self._predictors[row]


def warm_up_clusters() -> None:
    """Loads the largest kernel and no other, so that another process can compile the rest meanwhile."""
    model, values = Model(StreamSettings()), np.zeros((1, WIDTH))
    model.take_names((0,), values)
    model.make_room(values)
    model.cluster(workspace(1, 1), WIDTH, gaps=False, tell=lambda start, news: None)
