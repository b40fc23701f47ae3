"""A sample's graph of nearest neighbours."""

import numpy as np

from anabranch.compiling import kernel
from anabranch.stream.graph.neighbours import find_neighbours
from anabranch.stream.points import Integers, Labels, Singles

NEIGHBOURS = 16


def nearest_neighbours(points: Singles, records: int) -> tuple[Labels, Singles]:
    """Each record's neighbours, nearest first, and their squared distances."""
    neighbours, squares = (
        np.empty((records, NEIGHBOURS), np.int32),
        np.empty((records, NEIGHBOURS), np.float32),
    )
    _search(points, np.arange(records), neighbours, squares)
    return neighbours, squares


@kernel
def _search(points: Singles, records: Integers, neighbours: Labels, squares: Singles) -> None:
    find_neighbours(points, records, neighbours, squares)
