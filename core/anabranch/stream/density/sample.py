"""A bounded random sample of the whole stream, in raw units."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anabranch.compiling import kernel
from anabranch.stream.points import Doubles, Integers, draw

MOST_RECORDS, LEAST_RECORDS = 2_048, 512
MOST_VALUES = 64 * MOST_RECORDS
"""A wider stream keeps fewer records."""
HORIZON = 100_000
"""Every record is as likely to be held until the stream has this many. After that, old ones fade out."""


@dataclass(slots=True)
class StreamSample:
    """`values` has the shape (variables, room). `rows` says which record each is, or -1 where none is yet."""

    values: NDArray[np.float64]
    rows: NDArray[np.int64]
    seen: int = 0

    @classmethod
    def empty(cls, variables: int) -> "StreamSample":
        room = min(max(MOST_VALUES // max(variables, 1), LEAST_RECORDS), MOST_RECORDS)
        return cls(values=np.zeros((variables, room)), rows=np.full(room, -1))

    def add(self, values: NDArray[np.float64], records: int, seed: int) -> None:
        """Offers the first `records` of `values`, whose shape is (variables, room)."""
        _add(values, records, self.seen, seed, self.values, self.rows)
        self.seen += records

    def taken(self, columns: Integers, held: Integers) -> NDArray[np.float64]:
        return self.values.ravel().take(columns[:, None] * len(self.rows) + held)

    def since(self, row: int) -> NDArray[np.intp]:
        """Where the records from that row on are held, in the stream's order."""
        order = np.argsort(self.rows)
        return order[np.count_nonzero(self.rows < row) :]


@kernel
def _add(values: Doubles, records: int, seen: int, seed: int, held: Doubles, rows: Integers) -> None:
    """Reservoir sampling (Vitter's algorithm R). The draws are made first, so that they run in lanes."""
    places, chosen, number = np.empty(records, np.uint32), np.empty(records + 1, np.uint32), 0
    for record in range(records):
        row = seen + record
        places[record] = row if row < len(rows) else draw(seed, row, min(row + 1, HORIZON))
    for record in range(records):
        chosen[np.uint64(number)] = record
        number += places[record] < len(rows)
    for index in range(number):
        rows[places[chosen[index]]], places[index] = seen + chosen[index], places[chosen[index]]
    for variable in range(len(values)):
        for index in range(number):
            held[variable, places[index]] = values[variable, chosen[index]]
