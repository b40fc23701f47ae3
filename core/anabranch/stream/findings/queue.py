"""The ranked queue of findings, with repeats collapsed."""

import math
from bisect import bisect
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import neg

from anabranch.intake.variables import Variable
from anabranch.stream.results import FULL_SPACE, Change, Finding, FindingKind
from anabranch.stream.sentences import cluster_sentence, counted, outlier_predicate

KEPT = 2_000
REPEAT_GROUPS = 100
"""The same thing said again within this many groups is a repeat. Later, it is news again."""
SAMPLES = 10
SUBSPACE_WEIGHT = 0.5
"""What only a subspace shows is far more plentiful, and seldom more important."""


@dataclass(slots=True)
class GrowingFinding:
    """A finding, and what it takes to add a repeat to it."""

    finding: Finding
    sample_scores: list[float] = field(default_factory=list)
    clusters: int = 0
    predicate: str = ""


def _towards_one(amount: float) -> float:
    return amount / (1 + amount)


@dataclass(slots=True)
class FindingQueue:
    entries: dict[int, GrowingFinding] = field(default_factory=dict)
    latest: dict[str, int] = field(default_factory=dict)
    next_id: int = 0

    def ranked(self) -> list[Finding]:
        return sorted(
            (entry.finding for entry in self.entries.values()), key=lambda one: (-one.score, -one.id)
        )

    def note_outliers(
        self,
        group: int,
        space: int,
        subspace: Sequence[Variable] | None,
        variable: Variable,
        breaks: bool,
        number: int,
        row: int,
        score: float,
        value: float,
    ) -> Finding:
        """`row`, `score` and the variable's `value` are those of the worst of these outliers."""
        subject = f"{'breaks' if breaks else 'outlier'}:{space}:{variable}"
        entry = self._entry("outlier", subject, group, [variable], space)
        finding = entry.finding
        finding.count += number
        if not entry.sample_scores or score > entry.sample_scores[0]:
            weight = 1 if subspace is None else SUBSPACE_WEIGHT
            finding.score = weight * (0.3 + 0.6 * _towards_one((score - 1) / 3))
            entry.predicate = outlier_predicate(variable, subspace, breaks, value)
        self._sample(entry, row, group, score)
        finding.sentence = f"{counted(finding.count, 'record')} {entry.predicate}"
        return finding

    def note_cluster(
        self,
        group: int,
        space: int,
        subspace: Sequence[Variable] | None,
        cluster: int,
        variables: list[Variable],
        size: int,
        rows: list[int],
        distance: float,
    ) -> Finding:
        """`distance` is how far the new cluster lies from the usual records, in thresholds."""
        entry = self._entry("new_cluster", f"new_cluster:{space}:{variables[:1]}", group, variables, space)
        finding = entry.finding
        entry.clusters += 1
        finding.count += size
        if finding.cluster is None:
            finding.cluster = cluster
        for rank, row in enumerate(rows):
            self._sample(entry, row, group, float(-rank))
        score = 0.45 + 0.2 * _towards_one(distance / 3) + 0.15 * _towards_one(math.log10(size))
        finding.score = max(finding.score, score * (1 if subspace is None else SUBSPACE_WEIGHT))
        finding.sentence = cluster_sentence(
            entry.clusters, finding.cluster, finding.count, finding.variables, subspace
        )
        return finding

    def note_change(self, kind: FindingKind, group: int, change: Change, watched: int) -> Finding:
        variables = list(
            dict.fromkeys(
                [*change.added, *change.removed, *change.woke, *change.idled, *change.left, *change.joined]
            )
        )
        finding = self._entry(kind, f"{kind}:{sorted(map(str, variables))}", group, variables).finding
        finding.first_group = min(finding.first_group, change.began_group)
        finding.count += 1
        finding.score = 0.55 + 0.25 * min(len(variables) / watched, 1) if kind == "window" else 0.45
        finding.sentence = change.sentence
        return finding

    def trim(self) -> None:
        if len(self.entries) > 1.1 * KEPT:
            for finding in self.ranked()[KEPT:]:
                del self.entries[finding.id]
            self.latest = {subject: id for subject, id in self.latest.items() if id in self.entries}

    def _entry(
        self, kind: FindingKind, subject: str, group: int, variables: list[Variable], space: int = FULL_SPACE
    ) -> GrowingFinding:
        entry = self.entries.get(self.latest.get(subject, -1))
        if entry is None or group - entry.finding.last_group > REPEAT_GROUPS:
            finding = Finding(
                id=self.next_id,
                kind=kind,
                subject=subject,
                score=0.0,
                first_group=group,
                last_group=group,
                count=0,
                variables=variables,
                rows=[],
                groups=[],
                sentence="",
                space=space,
            )
            entry = self.entries[finding.id] = GrowingFinding(finding)
            self.latest[subject] = finding.id
            self.next_id += 1
        entry.finding.last_group = group
        return entry

    @staticmethod
    def _sample(entry: GrowingFinding, row: int, group: int, score: float) -> None:
        """Keeps the samples with the highest scores, highest first."""
        scores, finding = entry.sample_scores, entry.finding
        if len(scores) < SAMPLES or score > scores[-1]:
            at = bisect(scores, -score, key=neg)
            scores.insert(at, score)
            finding.rows.insert(at, row)
            finding.groups.insert(at, group)
            del scores[SAMPLES:], finding.rows[SAMPLES:], finding.groups[SAMPLES:]
