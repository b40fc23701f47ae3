"""Panes: the runs of records that are linked together, which have a least and a greatest size.

A large group is cut into several, which lasting ids tie together. Linking is quadratic where records
lie apart, since each leads a ball of its own, so this keeps it linear. A small group is too sparse to show
its clusters, so the records before it fill up its pane as context.
"""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np

from anabranch.simd import WIDTH
from anabranch.stream.points import Labels, Singles, blocks_for
from anabranch.stream.results import SpaceResult

CONTEXT_RECORDS, MOST_CONTEXT = 15 * WIDTH, 32 * WIDTH
PANE_RECORDS = 10_240
"""Smaller panes are faster, but a pane must hold several records of a cluster to see it."""


def panes(records: int) -> Iterable[tuple[int, int]]:
    """The starts and stops of runs of about equal length, which start on whole blocks."""
    number, blocks = -(-records // PANE_RECORDS), blocks_for(records)
    return pairwise([*(pane * blocks // number * WIDTH for pane in range(number)), records])


def context_for(records: int, available: int) -> int:
    """How many earlier records join a group of under `CONTEXT_RECORDS`: whole blocks.

    After a larger pane the size falls gradually, since a sudden fall would outrun the threshold.
    """
    wanted = max(blocks_for(CONTEXT_RECORDS - records), (available - records) // WIDTH - 1)
    return min(wanted, available // WIDTH) * WIDTH


def join(parts: tuple[SpaceResult, ...], labels: Labels, scores: Singles) -> SpaceResult:
    """One space's results over all panes. A cluster's medoid is that of the pane with most of it."""
    rows: dict[int, list[int]] = {}
    breakers, start = [], 0
    for part in parts:
        for cluster, size, medoid in part.clusters.tolist():
            row = rows.setdefault(cluster, [cluster, 0, 0, 0])
            row[1] += size
            if size > row[3]:
                row[2:] = start + medoid, size
        breakers.append(part.breakers + start)
        start += len(part.labels)
    return SpaceResult(
        id=parts[-1].id,
        variables=parts[-1].variables,
        threshold=parts[-1].threshold,
        labels=labels[:start],
        scores=scores[:start],
        clusters=np.array([rows[cluster][:3] for cluster in sorted(rows)], np.int32).reshape(-1, 3),
        outliers=sum(part.outliers for part in parts),
        breakers=np.concatenate(breakers),
    )
