"""Some of a run's records or variables."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from anabranch_connectors.records.numbers import as_arrow
from anabranch_service.processing.grouping import Records, Waiting


def picked(records: Records, which: NDArray[np.int64] | NDArray[np.bool_]) -> Records:
    """A copy of the records at these places, or where this is true."""
    places = np.flatnonzero(which) if which.dtype == np.bool_ else np.asarray(which, np.int64)
    return replace(
        records,
        values=records.values.take(places, axis=1),
        rows=records.rows[places],
        times=None if records.times is None else records.times[places],
        text=records.text.take(as_arrow(places)) if records.text.num_columns else records.text,
    )


def without(records: Records, names: Collection[str]) -> Records:
    kept = [row for row, name in enumerate(records.variables) if name not in names]
    if len(kept) == len(records.variables):
        return records
    return replace(
        records, variables=tuple(records.variables[row] for row in kept), values=records.values[kept]
    )


def following(earlier: Waiting, records: Records) -> Records:
    """Those that wait, which then wait no more, and these."""
    if not earlier.count:
        return records
    earlier.add(records)
    return earlier.take(earlier.count)
