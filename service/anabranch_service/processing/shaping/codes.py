"""Numbers for a stream's keys and names, in the order in which they first came."""

from collections.abc import Iterable, Sequence
from itertools import repeat

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.records.numbers import TEXT, as_arrow, strings
from anabranch_service.processing.grouping import Records

UNNAMED = "(none)"
LONGEST_NAME = 200


class Codes:
    """`names` holds at most `limit`. Any further name gets the code -1."""

    def __init__(self, limit: int, names: Iterable[str] = ()) -> None:
        self.limit, self.names = limit, list(names)
        self._codes = {name: code for code, name in enumerate(self.names)}

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, name: str) -> int:
        return self._codes[name]

    def of(self, cells: pa.Array) -> NDArray[np.int64]:
        encoded = pc.dictionary_encode(cells)
        codes, distinct = self._codes, encoded.dictionary.to_pylist()
        found = np.fromiter(map(codes.get, distinct, repeat(-1)), np.int64, len(distinct))
        new = np.flatnonzero(found < 0)[: self.limit - len(codes)]
        found[new] = len(codes) + np.arange(len(new))
        self.names += [distinct[at] for at in new.tolist()]
        codes.update(zip(self.names[len(codes) :], found[new].tolist(), strict=True))
        return found[np.from_dlpack(encoded.indices).astype(int)]


def codes_of(cells: pa.Array) -> NDArray[np.int64]:
    return np.from_dlpack(pc.dictionary_encode(cells, null_encoding="encode").indices).astype(np.int64)


def pairs(first: NDArray[np.int64], second: NDArray[np.int64]) -> NDArray[np.int64]:
    """One code, counted from 0, for each distinct pair of codes."""
    return np.unique(first * (second.max(initial=0) + 1) + second, return_inverse=True)[1]


def text_of(records: Records, column: str) -> pa.Array:
    """A column as text, though it may have been read as numbers, or be absent from these records."""
    if column in records.text.column_names:
        return records.text[column].combine_chunks()
    if column not in records.variables:
        return pa.nulls(len(records), TEXT)
    values = records.values[records.variables.index(column)]
    whole = np.array_equal(values, np.trunc(values)) and np.abs(values).max(initial=0) < 2**63
    if whole:
        return strings(as_arrow(values.astype(np.int64)))
    spelt = [None if value != value else f"{value:.0f}" if value % 1 == 0 else str(value) for value in values]
    return pa.array(spelt, TEXT)


def names_in(records: Records, columns: Sequence[str], joint: str) -> pa.Array:
    """Each record's values in these columns, as one name."""
    parts = [text_of(records, column) for column in columns]
    parts = [part.fill_null(UNNAMED) if part.null_count else part for part in parts]
    names = parts[0] if len(parts) == 1 else pc.binary_join_element_wise(*parts, joint)
    too_long = len(names) and pc.max(pc.binary_length(names)).as_py() > LONGEST_NAME
    return pc.utf8_slice_codeunits(names, 0, LONGEST_NAME) if too_long else names
