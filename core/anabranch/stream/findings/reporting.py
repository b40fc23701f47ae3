"""Turns what the kernels noticed in one group into findings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anabranch.simd import WIDTH
from anabranch.stream.findings.queue import FindingQueue, Shift
from anabranch.stream.ids.assignment import BIRTH_SIZE
from anabranch.stream.model import Model, SpaceNews
from anabranch.stream.notes import APART, BIRTH, BREAKS, LINEAGE_KINDS
from anabranch.stream.results import FULL_SPACE, Finding, LineageEvent, ProfileRow
from anabranch.stream.sentences import shift_figures
from anabranch.stream.variables import shifts
from anabranch.stream.variables.scale import GAIN

SETTLING_GROUPS = 3
"""A new subspace's first clusters are how it looks, not news."""
SUBSPACE_GAP = 0.25
"""A record apart only in a subspace makes a finding with this gap for each variable, or else with a value
outside the usual range."""
MOST_BIRTHS = 20
"""Findings made from one group's births in one space. The largest clusters go first."""


@dataclass(slots=True)
class Reporter:
    """`rows` are the records' indices in the input: an array, or the first of a run."""

    queue: FindingQueue
    model: Model
    group: int
    values: NDArray[np.float64]
    rows: NDArray[np.int64] | int
    _born_in_full: set[int] | frozenset[int] = frozenset()

    def row(self, record: int) -> int:
        return self.rows + record if isinstance(self.rows, int) else int(self.rows[record])

    def space(self, notes: SpaceNews, lineage: list[LineageEvent]) -> list[Finding]:
        space, findings = notes.space, []
        subspace = None if space.id == FULL_SPACE else space.variables
        born = set()
        for kind, subject, detail, record, score in notes.rows:
            if kind < APART:
                lineage.append(LineageEvent(LINEAGE_KINDS[int(kind)], space.id, int(subject), int(detail)))
                if kind == BIRTH:
                    born.add(int(subject))
                continue
            index, worst = int(subject), int(record) - notes.context
            value = self.values.item(space.columns[index], worst)
            if (
                subspace is None
                or kind == BREAKS
                or self._stands_out(notes, space.columns[index], value, score)
            ):
                outliers = space.variables[index], kind == BREAKS, int(detail), self.row(worst), score, value
                findings.append(self.queue.note_outliers(self.group, space.id, subspace, *outliers))
        if born and space.state["age"][0] > (1 if subspace is None else SETTLING_GROUPS):
            findings += self._births(notes, born)
        return findings

    def _stands_out(self, notes: SpaceNews, column: int, value: float, score: float) -> bool:
        low, high = self.model.profile[ProfileRow.USUAL_LOW : ProfileRow.USUAL_HIGH + 1, column].tolist()
        far = score * notes.result.threshold >= SUBSPACE_GAP * len(notes.space.variables) ** 0.5
        return far or not low <= value <= high

    def _births(self, notes: SpaceNews, born: set[int]) -> list[Finding]:
        space, result, points = notes.space, notes.result, self.model.points[notes.context // WIDTH :]
        subspace = None if space.id == FULL_SPACE else space.variables
        table = sorted(result.clusters.tolist(), key=lambda cluster: -cluster[1])
        elders = [medoid for cluster, _, medoid in table if cluster not in born]
        # Where no earlier cluster is in the group, the middle of the scale stands for the usual records.
        usual = (
            points[elders[0] >> 5, space.columns, elders[0] & 31]
            if elders
            else 0.5 * (self.model.scale[space.columns, GAIN] > 0)
        )
        findings = []
        for cluster, size, medoid in [row for row in table if row[0] in born][:MOST_BIRTHS]:
            if subspace and (
                size < BIRTH_SIZE or self.model.labels[0, notes.context + medoid] in self._born_in_full
            ):
                continue
            squares = (points[medoid >> 5, space.columns, medoid & 31] - usual) ** 2
            order = np.argsort(-squares, kind="stable")[:3].tolist()
            variables = [
                space.variables[index] for index in order if squares[index] > 0.2 * squares[order[0]]
            ]
            members = np.flatnonzero(result.labels == cluster)[:5].tolist()
            rows = [self.row(record) for record in dict.fromkeys([medoid, *members])]
            distance = float(squares.sum()) ** 0.5 / result.threshold
            findings.append(
                self.queue.note_cluster(
                    self.group, space.id, subspace, cluster, variables, size, rows, distance
                )
            )
        if subspace is None:
            self._born_in_full = born
        return findings

    def shifts(self, news: NDArray[np.int64]) -> list[Finding]:
        names, findings = self.model.names, []
        for ending in (shifts.CLEARED, shifts.ACCEPTED):
            if ended := [names[index] for index in np.flatnonzero(news == ending)]:
                findings += self.queue.end_shifts(ended, accepted=ending == shifts.ACCEPTED)
        if len(began := np.flatnonzero(news == shifts.BEGAN)):
            self._begin_shift(began)
        return findings

    def _begin_shift(self, columns: NDArray[np.intp]) -> None:
        values, profile = self.values[columns], self.model.profile[:, columns]
        low, high = profile[ProfileRow.USUAL_LOW], profile[ProfileRow.USUAL_HIGH]
        above, below = values > high[:, None], values < low[:, None]
        ups, downs = above.sum(axis=1), below.sum(axis=1)
        beyond = np.maximum(profile[ProfileRow.HIGH] - high, low - profile[ProfileRow.LOW])
        # A variable that never varied has no width to measure by: any move counts as one width.
        excess = beyond / np.where(high > low, high - low, beyond)
        order = np.argsort(-excess, kind="stable").tolist()
        worst, names = order[0], [self.model.names[columns[index]] for index in order]

        records = np.flatnonzero(above[worst] if ups[worst] > downs[worst] else below[worst])
        typical = np.sort(values[worst, records])[len(records) // 2]
        # Without its margin, the range holds only values that the variable has had.
        margin = (high[worst] - low[worst]) * shifts.MARGIN / (1 + 2 * shifts.MARGIN)
        shift = Shift(
            [], [], [], shift_figures(names[0], typical, low[worst] + margin, high[worst] - margin), names
        )
        for name, up, down in zip(names, ups[order].tolist(), downs[order].tolist(), strict=True):
            (shift.rose if up > 4 * down else shift.fell if down > 4 * up else shift.spread).append(name)
        rows = [self.row(record) for record in records[:: -(-len(records) // 5)].tolist()]
        self.queue.begin_shift(self.group, shift, rows, float(excess[worst]))
