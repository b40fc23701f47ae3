"""What `StreamView` works out. Times are epoch seconds, and ranges of groups include both ends."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from anabranch_connectors.config.stream import StreamConfig
from anabranch_connectors.store.model import Progress, Record

State = Literal["empty", "collecting", "live", "behind", "idle", "silent", "failed"]


@dataclass(kw_only=True)
class StreamStatus(Progress):
    """A stream's settings and state.

    Attributes:
        pending: Records accepted but in no group yet: `queued` on the bus, and `waiting`.
        lag: Seconds for which the oldest queued record has been on the bus.
        needed: How many waiting records make the next group.
        first_detailed_group: The records of earlier groups have left the disk budget.
        version: Changes whenever any answer about this stream may have.
    """

    name: str
    uid: str
    created: float
    settings: StreamConfig
    state: State
    pending: int
    queued: int
    lag: float
    needed: int
    first_detailed_group: int
    version: int


@dataclass
class River:
    """One space over time, in buckets of `step` groups. Every array has one entry for each bucket.

    `groups` and `records` count only those in which the space existed, so they are 0 where it did not.
    `clusters` is the mean for one group. `sizes[i]` are the records of cluster `cluster_ids[i]`, and `other`
    those of clusters too small to get a band. `surprise` is the highest of any record. It and the times
    are NaN where there are none.
    """

    space: int
    step: int
    first_group: NDArray[np.int64]
    last_group: NDArray[np.int64]
    start_time: NDArray[np.float64]
    end_time: NDArray[np.float64]
    window: NDArray[np.int64]
    groups: NDArray[np.int64]
    records: NDArray[np.int64]
    clusters: NDArray[np.float64]
    outliers: NDArray[np.int64]
    surprise: NDArray[np.float64]
    cluster_ids: list[int]
    sizes: NDArray[np.int64]
    other: NDArray[np.int64]


@dataclass
class Trace:
    """One variable over time: its 1%, 50% and 99% quantiles, and the range against which shifts are judged.

    In a bucket of several groups, `low` and `high` are the extremes and the others are means.
    """

    variable: str
    step: int
    first_group: NDArray[np.int64]
    last_group: NDArray[np.int64]
    start_time: NDArray[np.float64]
    end_time: NDArray[np.float64]
    low: NDArray[np.float64]
    median: NDArray[np.float64]
    high: NDArray[np.float64]
    usual_low: NDArray[np.float64]
    usual_high: NDArray[np.float64]


@dataclass
class Outlier(Record):
    """`spaces` are those in which it is an outlier. `blame` gives each variable's share of its distance."""

    score: float
    window: int
    spaces: list[int]
    blame: dict[str, float]


@dataclass
class Distinction:
    """A variable that sets a cluster apart. `distance` is between the two medians, in usual ranges."""

    variable: str
    median: float
    others_median: float
    distance: float


@dataclass
class ClusterProfile:
    """A lasting cluster over a range of groups.

    Its medoid is that of `sample_group`, where it was largest, and is None if that group has expired.
    `commonest` gives, for each text column, its commonest values with their shares of `counted` records:
    all that are on disk, or over a long range those of evenly spaced groups.
    """

    id: int
    space: int
    records: int
    share: float
    first_group: int
    last_group: int
    sample_group: int
    medoid: Record | None = None
    apart: list[Distinction] = field(default_factory=list)
    commonest: dict[str, list[tuple[str, float]]] = field(default_factory=dict)
    counted: int = 0


@dataclass
class Agreement:
    """How well a subspace stands in for the full space, over the records of `groups` groups together.

    `clusters` is the adjusted Rand index and `outliers` the Jaccard index, or None if neither space has any.
    """

    space: int
    groups: int
    clusters: float
    outliers: float | None


@dataclass
class SourceProgress:
    """All of the source before `position` has been processed. `digest` is its sender's check of that part."""

    source: str
    position: int
    digest: str
