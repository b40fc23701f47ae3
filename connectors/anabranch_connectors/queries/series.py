"""Some variables record by record, for the charts of an incident or of a fleet's key."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.queries.records import RecordQuery, matching_groups
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.model import Record
from anabranch_connectors.store.segments import OpenedGroup

_ROW, _TIME, _SURPRISE, _OWN, _VALUES = range(5)


@dataclass
class Series:
    """Records in the order of their rows. What is not known is NaN.

    Attributes:
        own: True for the records of the key that was asked about, or for all if none was.
        values: Of shape (variables, records).
    """

    rows: NDArray[np.float64]
    times: NDArray[np.float64]
    surprise: NDArray[np.float64]
    own: NDArray[np.bool_]
    values: NDArray[np.float64]

    def part(self, chosen: NDArray[np.bool_] | NDArray[np.intp] | slice) -> "Series":
        return Series(**{name: array[..., chosen] for name, array in vars(self).items()})


def read_series(
    view: StreamView,
    variables: Sequence[str],
    query: RecordQuery,
    key: str | None = None,
    waiting: Iterable[Record] = (),
) -> Series:
    """The stored records that match, and then those `waiting`, which have no group yet."""
    column = None if key is None else view.progress().shape.key_column
    parts = [np.empty((_VALUES + len(variables), 0))]
    for group, places in matching_groups(view.storage, view.completed(query)):
        parts.append(_columns(group, variables, column, key)[:, places])
    newest = parts[-1][_ROW].max(initial=-1)
    for record in waiting:
        if record.row > newest:
            own = column is None or record.text.get(column) == key
            cells = [record.row, record.time, None, own, *map(record.values.get, variables)]
            parts.append(np.array(cells, np.float64)[:, None])
    table = np.hstack(parts)
    table[~np.isfinite(table)] = np.nan
    return Series(
        rows=table[_ROW],
        times=table[_TIME],
        surprise=table[_SURPRISE],
        own=table[_OWN] > 0,
        values=table[_VALUES:],
    )


def _columns(
    group: OpenedGroup, variables: Sequence[str], column: str | None, key: str | None
) -> NDArray[np.float64]:
    table = np.full((_VALUES + len(variables), len(group.rows)), np.nan)
    table[_ROW], table[_OWN] = group.rows, column is None
    table[_TIME] = group.point.end if group.times is None else group.times
    table[_SURPRISE] = group.surprise
    if column is not None and column in group.text.column_names:
        table[_OWN] = pc.equal(group.text[column], key).fill_null(False).to_numpy()
    for index, name in enumerate(variables, _VALUES):
        if name in group.variables:
            table[index] = group.values[group.variables.index(name)]
    return table
