"""Labels for records that teach nothing: the label of the nearest known record within the threshold."""

import math

import numpy as np

from anabranch.compiling import kernel
from anabranch.simd import WIDTH, load, store
from anabranch.stream.points import Doubles, Labels, Singles, nearest
from anabranch.stream.variables.scale import FILL, GAIN, ORIGIN, scale_with


@kernel
def look_up(
    values: Doubles,
    scale: Doubles,
    known: Singles,
    known_labels: Labels,
    first_tried: int,
    threshold: float,
    labels: Labels,
    scores: Singles,
) -> int:
    """Labels raw `values`, of shape (records, variables), and returns the last label.

    `scale` is transposed here, with whole blocks of variables. The first `first_tried` blocks of `known`
    are tried first, which settles most records.
    """
    records, width = values.shape
    raw, query = np.zeros(scale.shape[1]), np.empty(scale.shape[1], np.float32)
    for record in range(records):
        for variable in range(width):
            raw[variable] = values[record, variable]
        for start in range(0, width, WIDTH):
            origin, gain, fill = (
                load(scale, (ORIGIN, start)),
                load(scale, (GAIN, start)),
                load(scale, (FILL, start)),
            )
            store(query, start, scale_with(load(raw, start), origin, gain, fill))
        other, square = nearest(known[:first_tried], query, known_labels)
        if not square <= threshold * threshold:
            other, square = nearest(known, query, known_labels)
        if square <= threshold * threshold:
            labels[record], scores[record] = known_labels[other], 0
        else:
            labels[record], scores[record] = -1, math.sqrt(square) / threshold if other >= 0 else 1
    return labels[records - 1] if records else -1
