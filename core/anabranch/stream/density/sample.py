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

    def add(self, values: NDArray[np.float64], seed: int) -> None:
        _add(values, self.seen, seed, self.values, self.rows)
        self.seen += values.shape[1]

    def taken(self, columns: Integers, held: Integers) -> NDArray[np.float64]:
        whole = np.array_equal(columns, np.arange(len(self.values)))
        return (self.values if whole else self.values[columns]).take(held, axis=1)

    def since(self, row: int) -> NDArray[np.intp]:
        """Where the records from that row on are held, in the stream's order."""
        order = np.argsort(self.rows)
        return order[np.searchsorted(self.rows[order], row) :]


@kernel
def _add(values: Doubles, seen: int, seed: int, held: Doubles, rows: Integers) -> None:
    """Reservoir sampling (Vitter's algorithm R)."""
    records, number = np.empty(values.shape[1], np.uint32), 0
    places = np.empty(values.shape[1], np.uint32)
    for record in range(values.shape[1]):
        row = seen + record
        place = row if row < len(rows) else draw(seed, row, min(row + 1, HORIZON))
        if place < len(rows):
            rows[place], records[number], places[number] = row, record, place
            number += 1
    for variable in range(len(values)):
        for index in range(number):
            held[variable, places[index]] = values[variable, records[index]]
