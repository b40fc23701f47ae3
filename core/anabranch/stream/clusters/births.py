"""How many records a component needs to be a cluster of its own."""

import numpy as np

from anabranch.compiling import step
from anabranch.simd import WIDTH
from anabranch.stream.graph.ball_index import BallIndex, ball_blocks, choose_balls, nearest_member
from anabranch.stream.ids.assignment import BIRTH_SIZE, ComponentParts
from anabranch.stream.points import Integers, take

STRUNG_OUT = 4
"""Times the usual number. A component is strung out if its radius is over this fraction of the threshold."""
LARGER, EDGE_GAP = 10, 0.2
"""A component this near to one that is so many times larger is taken for a piece of its edge."""


@step
def birth_sizes(records: int, balls: BallIndex, sizes: Integers, thin_edges: bool) -> ComponentParts:
    """Where a cluster's edge is thin, in few variables or correlated ones, strings of records form there by
    chance. With `thin_edges`, a strung-out component needs more records if another is far larger."""
    least, largest = max(3, min(BIRTH_SIZE, records // 25)), 0
    parts = ComponentParts(np.zeros(len(sizes), np.int64), sizes, np.zeros(len(sizes), np.int64))
    masses = np.zeros(ball_blocks(balls) * WIDTH, np.int32)
    for ball in range(balls.number[0]):
        home = balls.homes[ball]
        masses[ball], parts.wholes[home], largest = sizes[home], home, max(largest, sizes[home])
    for ball in range(balls.number[0]):
        home, needed = balls.homes[ball], least
        strung_out = parts.needed[home] or STRUNG_OUT * balls.radii[ball] > balls.distance[0]
        if thin_edges and strung_out and STRUNG_OUT * sizes[home] < largest:
            needed *= STRUNG_OUT
            if needed <= sizes[home] <= largest // LARGER:
                take(balls.centres, ball, balls.query)
                larger = choose_balls(balls, masses, np.float32(LARGER * sizes[home]))
                if nearest_member(balls, larger, EDGE_GAP)[0] >= 0:
                    needed = records
        parts.needed[home] = max(parts.needed[home], needed)
    return parts
