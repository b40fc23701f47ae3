"""Gaps: a missing value is taken from the most similar whole record.

The median alone would put the record between clusters, or off its subspace's pattern, and make it an outlier.
"""

import numpy as np

from anabranch.compiling import step
from anabranch.simd import WIDTH, load, spread, store
from anabranch.stream.rules.points import ENDLESS, ZERO, Doubles, Integers, Singles, nearest, take
from anabranch.stream.rules.scale import GAIN
from anabranch.stream.rules.variables import HUGE

DONORS = 8 * WIDTH


@step
def fill_gaps(points: Singles, values: Doubles, scale: Doubles, columns: Integers) -> None:
    """Mends `points`, whose variables are these `columns`. Without a whole record, gaps keep the median."""
    width, records = len(columns), values.shape[1]
    holed = np.zeros((width + 1, records), np.bool_)
    for index in range(width):
        for record in range(records if scale[columns[index], GAIN] > 0 else 0):
            holed[index, record] = not abs(values[columns[index], record]) < HUGE
            holed[width, record] |= holed[index, record]
    whole, number = np.empty(records, np.int64), 0
    for record in range(records):
        whole[number] = record
        number += not holed[width, record]
    if number == 0 or number == records:
        return
    donors, marks = np.empty((DONORS // WIDTH, width, WIDTH), np.float32), np.zeros(DONORS, np.int32)
    for donor in range(DONORS):
        record = whole[donor * number // DONORS]
        for index in range(width):
            donors[donor >> 5, index, donor & 31] = points[record >> 5, index, record & 31]
    query, masked = np.empty(width, np.float32), np.empty_like(donors)
    for record in range(records):
        if not holed[width, record]:
            continue
        take(points, record, query)
        for index in range(width):
            for block in range(len(donors)):
                store(
                    masked,
                    (block, index, 0),
                    spread(query[index]) if holed[index, record] else load(donors, (block, index, 0)),
                )
        donor = nearest(masked, query, marks, ZERO, ENDLESS)[0]
        for index in range(width):
            if holed[index, record]:
                points[record >> 5, index, record & 31] = donors[donor >> 5, index, donor & 31]
