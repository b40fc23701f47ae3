"""A box in the grid's coordinates, as nodes."""

from collections.abc import Sequence

import numpy as np

from anabranch.errors import InputError
from anabranch.fields import Grid


def box_nodes(grid: Grid, box: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of X0,X1,Y0,Y1, whose sides move to the nearest nodes. Columns may pass a seam."""
    (x0, x1), x = (box[:2] if grid.spherical else sorted(box[:2])), grid.x
    if grid.spherical:
        start = x[0] - (x[1] - x[0]) / 2
        x0, width = start + (x0 - start) % 360, (x1 - x0) % 360
        x1, x = x0 + width, np.append(x, x + 360) if grid.periodic else x
    spans = []
    for axis, ends in ((grid.y, sorted(box[2:])), (x, (x0, x1))):
        first, last = (int(np.abs(axis - end).argmin()) for end in ends)
        inside = 1.5 * axis[0] - axis[1] / 2 <= ends[0] and ends[1] <= 1.5 * axis[-1] - axis[-2] / 2
        if not inside or first == last:
            raise InputError(
                f"The circulation's box {','.join(f'{side:g}' for side in box)} must span a step, "
                f"and lie within the grid: {grid.x[0]:g},{grid.x[-1]:g},{grid.y[0]:g},{grid.y[-1]:g}."
            )
        spans.append(np.arange(first, last + 1))
    return spans[0], spans[1]
