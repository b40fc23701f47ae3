"""What the stream engine reports. Plain dataclasses: msgspec turns them into JSON and back."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.intake.variables import Variable
from anabranch.stream import display

FULL_SPACE = 0
"""The id of the space of all variables. Subspaces count from 1, and keep their id when they return."""

OUTLIER = -1

FindingKind = Literal["outlier", "new_cluster", "shift", "window", "amendment", "silent"]
LineageKind = Literal["birth", "split", "merge", "expiry", "return"]


@dataclass(slots=True)
class SubspaceSummary:
    """One subspace over one window.

    `clusters` counts the lasting clusters seen and `outliers` the outlying records. `correlated` is False
    for the subspace of unlinked variables that each have a valley in their values.
    """

    id: int
    variables: list[Variable]
    clusters: int = 0
    outliers: int = 0
    correlated: bool = True


@dataclass(slots=True)
class Change:
    """How the subspaces differ from those before. `began_group` is the onset."""

    began_group: int
    sentence: str
    joined: list[Variable] = field(default_factory=list)
    left: list[Variable] = field(default_factory=list)
    woke: list[Variable] = field(default_factory=list)
    idled: list[Variable] = field(default_factory=list)
    added: list[Variable] = field(default_factory=list)
    removed: list[Variable] = field(default_factory=list)


@dataclass(slots=True)
class WindowSummary:
    """A run of groups with the same subspaces. It owns the groups from the one that confirmed it.

    Times are seconds since the epoch, or None where the caller gave none. `subspaces` holds the latest
    arrangement, after any `amendments`. Variables in no subspace are `unlinked` or `idle`. `links` are the
    strongest correlations that hold each subspace together, as (variable, variable, r).
    """

    id: int
    open: bool
    first_group: int
    last_group: int
    records: int
    start_time: float | None
    end_time: float | None
    clusters: int
    outliers: int
    subspaces: list[SubspaceSummary]
    unlinked: list[Variable]
    idle: list[Variable]
    links: list[tuple[Variable, Variable, float]]
    change: Change
    amendments: list[Change] = field(default_factory=list)

    def _repr_html_(self) -> str:
        return display.window_html(self)


@dataclass(slots=True)
class Finding:
    """One entry of the ranked queue. Repeats update it under the same `id`.

    `score` lies in [0, 1]. `count` is in records for outliers and new clusters, and in groups otherwise.
    `rows` are sample records and `groups` the group of each. `subject` is the same for findings that say
    the same thing at different times, so it is what a user mutes. `active` marks a shift that still lasts.
    """

    id: int
    kind: FindingKind
    subject: str
    score: float
    first_group: int
    last_group: int
    count: int
    variables: list[Variable]
    rows: list[int]
    groups: list[int]
    sentence: str
    space: int = FULL_SPACE
    cluster: int | None = None
    active: bool = False

    def _repr_html_(self) -> str:
        return display.finding_html(self)


class LineageEvent(NamedTuple):
    """`other` is the parent of a split, or the cluster that a merged one went into; else -1."""

    kind: LineageKind
    space: int
    cluster: int
    other: int


@dataclass(slots=True)
class SpaceResult:
    """One group, clustered in one space.

    Attributes:
        labels: Each record's lasting cluster id, or -1 for an outlier.
        scores: For an outlier, its distance to the nearest clustered record over the threshold; else 0.
            For a breaker, its miss over 5 standard deviations.
        clusters: One row for each cluster in this group: id, size, and its medoid's index in the group.
        outliers: How many labels are -1.
        breakers: Indices of the records with a variable far from what the rest of the subspace predicts.
            They are outliers of this subspace too, so their labels are -1.
    """

    id: int
    variables: tuple[Variable, ...]
    threshold: float
    labels: NDArray[np.int32]
    scores: NDArray[np.float32]
    clusters: NDArray[np.int32]
    outliers: int
    breakers: NDArray[np.int32]


@dataclass(slots=True)
class GroupResult:
    """All that one group taught.

    Attributes:
        learning: As `SubspaceStream.learning`, before this group.
        taught: False for a tiny group, which was only labelled against the model.
        variables: The columns given, in order. `full.variables` lacks those left out (counters, clocks).
        profile: Shape (7, variables), in raw units; `ProfileRow` names the rows. With the group's values
            and a space's threshold, it is all that `anabranch.stream.explain` needs.
        gaps: How many values were NaN or infinite, and so were filled in.
        findings: Those that this group created or updated.
        closed_window: The final summary of the window that this group ended, if it did.
        restructured: True when a window opened or was amended, so `SubspaceStream.window` changed shape.
    """

    group: int
    window: int
    learning: bool
    taught: bool
    variables: tuple[Variable, ...]
    full: SpaceResult
    subspaces: list[SpaceResult]
    profile: NDArray[np.float64]
    gaps: int
    lineage: list[LineageEvent]
    findings: list[Finding]
    closed_window: WindowSummary | None
    restructured: bool

    @property
    def labels(self) -> NDArray[np.int32]:
        """Lasting full-space cluster ids, -1 for outliers."""
        return self.full.labels

    @property
    def outlier_scores(self) -> NDArray[np.float32]:
        return self.full.scores

    def _repr_html_(self) -> str:
        return display.group_html(self)


class ProfileRow:
    """The rows of `GroupResult.profile`."""

    SCALE_LOW, SCALE_HIGH = 0, 1  # the values that the scale maps to 0 and 1
    LOW, MEDIAN, HIGH = 2, 3, 4  # this group's 1% quantile, median and 99% quantile
    USUAL_LOW, USUAL_HIGH = 5, 6  # the scale's range, or in the service the incident detector's
    COUNT = 7


class Prediction(NamedTuple):
    """Provisional full-space labels. `scores` is the distance to the model over the threshold."""

    labels: NDArray[np.int32]
    scores: NDArray[np.float32]
