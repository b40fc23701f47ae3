"""A sample's graph of nearest neighbours."""

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.simd import WIDTH, aligned
from anabranch.stream.graph.neighbours import find_neighbours
from anabranch.stream.points import FAR, Integers, Labels, Singles, blocks_for

NEIGHBOURS = 16


def nearest_neighbours(columns: NDArray[np.float32]) -> tuple[Labels, Singles]:
    """For points of shape (variables, records): the neighbours, nearest first, and squared distances."""
    width, records = columns.shape
    padded = np.full((width, blocks_for(records) * WIDTH), FAR)
    padded[:, :records] = columns
    points = aligned((blocks_for(records), width, WIDTH))
    points[:] = padded.reshape(width, -1, WIDTH).transpose(1, 0, 2)
    neighbours, squares = (
        np.empty((records, NEIGHBOURS), np.int32),
        np.empty((records, NEIGHBOURS), np.float32),
    )
    _search(points, np.arange(records), neighbours, squares)
    return neighbours, squares


@kernel
def _search(points: Singles, records: Integers, neighbours: Labels, squares: Singles) -> None:
    find_neighbours(points, records, neighbours, squares)
