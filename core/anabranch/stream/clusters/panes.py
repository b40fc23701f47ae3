"""Panes: the runs of records that are linked together, which have a least and a greatest size.

A large group is cut into several, which lasting ids tie together. Linking is quadratic where records
lie apart, since each leads a ball of its own, so this keeps it linear. A small group is too sparse to show
its clusters, so the records before it fill up its pane as context.
"""

import numpy as np

from anabranch.simd import WIDTH
from anabranch.stream.points import blocks_for
from anabranch.stream.results import SpaceResult

CONTEXT_RECORDS, MOST_CONTEXT = 15 * WIDTH, 32 * WIDTH
PANE_RECORDS = 10_240
"""Smaller panes are faster, but a pane must hold several records of a cluster to see it."""


def panes(records: int) -> list[slice]:
    """Runs of about equal length that start on whole blocks."""
    if records <= PANE_RECORDS:
        return [slice(0, records)]
    number, blocks = -(-records // PANE_RECORDS), blocks_for(records)
    return [
        slice(pane * blocks // number * WIDTH, min((pane + 1) * blocks // number * WIDTH, records))
        for pane in range(number)
    ]


def context_for(records: int, available: int) -> int:
    """How many earlier records join a group of under `CONTEXT_RECORDS`: whole blocks.

    After a larger pane the size falls gradually, since a sudden fall would outrun the threshold.
    """
    wanted = max(blocks_for(CONTEXT_RECORDS - records), (available - records) // WIDTH - 1)
    return min(wanted, available // WIDTH) * WIDTH


def join(parts: tuple[SpaceResult, ...]) -> SpaceResult:
    """One space's results over all panes. A cluster's medoid is that of the pane with most of it."""
    starts = np.cumsum([0, *(len(part.labels) for part in parts[:-1])], dtype=np.int32)
    rows = np.concatenate([part.clusters for part in parts])
    rows[:, 2] += np.repeat(starts, [len(part.clusters) for part in parts])
    rows = rows[np.argsort(-rows[:, 1], kind="stable")]
    _, firsts, which = np.unique(rows[:, 0], return_index=True, return_inverse=True)
    clusters = rows[firsts]
    clusters[:, 1] = np.bincount(which, rows[:, 1])
    return SpaceResult(
        id=parts[-1].id,
        variables=parts[-1].variables,
        threshold=parts[-1].threshold,
        labels=np.concatenate([part.labels for part in parts]),
        scores=np.concatenate([part.scores for part in parts]),
        clusters=clusters,
        outliers=sum(part.outliers for part in parts),
        breakers=np.concatenate([part.breakers + start for part, start in zip(parts, starts, strict=True)]),
    )
