"""Turns what the kernels noticed in one group into findings."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anabranch.simd import WIDTH
from anabranch.stream.findings.queue import FindingQueue
from anabranch.stream.ids.assignment import BIRTH_SIZE
from anabranch.stream.model import Model, SpaceNews
from anabranch.stream.notes import APART, BIRTH, BREAKS, LINEAGE_KINDS
from anabranch.stream.results import FULL_SPACE, Finding, LineageEvent, ProfileRow
from anabranch.stream.variables.scale import GAIN

SETTLING_GROUPS = 3
"""A new subspace's first clusters are how it looks, not news."""
SUBSPACE_GAP = 0.25
"""A record apart only in a subspace makes a finding with this gap for each variable, or else with a value
that far outside its scale."""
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
    findings: list[Finding]
    lineage: list[LineageEvent]
    _start: int = 0
    _born_in_full: set[int] | frozenset[int] = frozenset()

    def pane(self, start: int, news: list[SpaceNews]) -> None:
        """Adds to `findings` and `lineage`. `start` is the pane's first record."""
        self._start, self._born_in_full = start, frozenset()
        for notes in news:
            self._space(notes)

    def row(self, record: int) -> int:
        record += self._start
        return self.rows + record if isinstance(self.rows, int) else int(self.rows[record])

    def _space(self, notes: SpaceNews) -> None:
        space, findings, lineage = notes.space, self.findings, self.lineage
        subspace = None if space.id == FULL_SPACE else space.variables
        born = set()
        for kind, subject, detail, record, score in notes.rows:
            if kind < APART:
                lineage.append(LineageEvent(LINEAGE_KINDS[int(kind)], space.id, int(subject), int(detail)))
                if kind == BIRTH:
                    born.add(int(subject))
                continue
            index, worst = int(subject), int(record) - notes.context
            value = self.values.item(space.columns[index], self._start + worst)
            if (
                subspace is None
                or kind == BREAKS
                or self._stands_out(notes, space.columns[index], value, score)
            ):
                outliers = space.variables[index], kind == BREAKS, int(detail), self.row(worst), score, value
                findings.append(self.queue.note_outliers(self.group, space.id, subspace, *outliers))
        if born and space.state["age"][0] > (1 if subspace is None else SETTLING_GROUPS):
            findings += self._births(notes, born)

    def _stands_out(self, notes: SpaceNews, column: int, value: float, score: float) -> bool:
        low, high = self.model.profile[ProfileRow.SCALE_LOW : ProfileRow.SCALE_HIGH + 1, column].tolist()
        far = score * notes.result.threshold >= SUBSPACE_GAP * len(notes.space.variables) ** 0.5
        margin = SUBSPACE_GAP * (high - low)
        return far or not low - margin <= value <= high + margin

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
