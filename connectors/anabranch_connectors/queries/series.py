"""Some variables record by record, for the charts of an incident or of a fleet's key."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from anabranch_connectors.queries.matching import GroupRun, RecordQuery, is_among, matches, stored_runs
from anabranch_connectors.queries.view import StreamView
from anabranch_connectors.store.model import Record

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
    query = view.completed(query)
    for run in stored_runs(view.storage, query):
        if len(places := matches(run, query)):
            parts.append(_columns(run, variables, column, key)[:, places])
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
    run: GroupRun, variables: Sequence[str], column: str | None, key: str | None
) -> NDArray[np.float64]:
    table = np.full((_VALUES + len(variables), len(run.rows)), np.nan)
    table[_ROW], table[_TIME], table[_SURPRISE] = run.rows, run.times, run.surprise()
    table[_OWN] = column is None or key is None or is_among(run, column, [key])
    for index, name in enumerate(variables, _VALUES):
        if name in run.variables:
            table[index] = run.values(name)
    return table
