"""The stream's sample as a look takes it: scaled, mended and blurred."""

from dataclasses import dataclass

import numpy as np

from anabranch.compiling import kernel
from anabranch.simd import WIDTH, aligned
from anabranch.stream.density.discrete import rounding_steps
from anabranch.stream.density.sample import LEAST_RECORDS, StreamSample
from anabranch.stream.points import FLOOR, Doubles, Integers, Singles, as_rows, blocks_for, draw
from anabranch.stream.scaling import HUGE, fill_gaps
from anabranch.stream.variables.scale import GAIN, STEP, scale_some


@dataclass(slots=True)
class Survey:
    """What a look is given: the sample, the last group's scale, and each variable's rounding step."""

    sample: StreamSample
    scale: Doubles
    steps: Doubles
    seed: int

    def find_steps(self) -> None:
        self.steps[:] = rounding_steps(self.sample.values[:, : min(self.sample.seen, LEAST_RECORDS)])
        self.scale[:, STEP] = self.steps * self.scale[:, GAIN]

    def points(self, columns: Integers, held: Integers) -> Singles:
        """The held records' points, with noise that hides rounding and parts copies."""
        scale = self.scale[columns]
        if len(columns) == 1:
            # A line with no width falls apart at its widest gap, so it gets a second variable of noise alone.
            columns, scale = columns.repeat(2), np.vstack([scale, np.zeros_like(scale)])
        points = aligned((blocks_for(len(held)), len(columns), WIDTH))
        if scale_some(self.sample.values, columns, held, scale, points):
            rows, holes = as_rows(points, len(held)), ~(np.abs(self.sample.taken(columns, held)) < HUGE).T
            fill_gaps(rows, holes)
            records, variables = np.nonzero(holes)
            points[records // WIDTH, variables, records % WIDTH] = rows[records, variables]
        _blur(points, scale, (self.seed << 31) + self.sample.seen)
        return points


@kernel
def _blur(points: Singles, scale: Doubles, seed: int) -> None:
    for block in range(len(points)):
        for variable in range(len(scale)):
            width = np.float32(max(2 * scale[variable, STEP], FLOOR) / 2**24)
            start = (block * len(scale) + variable) * WIDTH
            for lane in range(WIDTH):
                points[block, variable, lane] += np.float32(draw(seed, start + lane, 2**24) - 2**23) * width
