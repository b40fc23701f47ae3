"""Scratch arrays for the kernels. Fresh ones for each group would cost more in page faults than the work."""

import threading

from anabranch.simd import WIDTH, aligned
from anabranch.stream.clusters.all_spaces import new_output
from anabranch.stream.clusters.panes import MOST_CONTEXT
from anabranch.stream.graph.scratch import new_scratch
from anabranch.stream.points import blocks_for
from anabranch.stream.subspaces.correlation import MOMENTS
from anabranch.stream.subspaces.sketches import SKETCH
from anabranch.stream.subspaces.windows import REVIEWED_RECORDS


class Workspace:
    def __init__(self, variables: int, blocks: int) -> None:
        length = blocks * WIDTH
        self.shape = variables, blocks
        self.units = aligned((variables, length + WIDTH))
        self.moments = aligned((variables, len(MOMENTS)))
        self.thinned = aligned((blocks_for(min(length, 2 * REVIEWED_RECORDS)), variables, WIDTH))
        self.sketches = aligned((variables + 3, SKETCH))
        self.correlation = aligned((variables, variables))
        self.strength = aligned((variables, blocks_for(variables) * WIDTH))
        length = max(length, MOST_CONTEXT)
        self.scratch = new_scratch(variables, length // WIDTH)
        self.output = new_output(variables, length)


_local = threading.local()


def workspace(variables: int, blocks: int) -> Workspace:
    """This thread's scratch for such groups. Streams share it, so nothing in it outlives an update."""
    recent: dict[tuple[int, int], Workspace] = _local.__dict__.setdefault("recent", {})
    found = recent.get((variables, blocks))
    if found is None:
        if sum(space.scratch.copies[0].size + space.strength.size for space in recent.values()) > 4_000_000:
            recent.clear()
        found = recent[variables, blocks] = Workspace(variables, blocks)
    return found
