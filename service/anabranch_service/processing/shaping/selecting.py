"""`--where` and `--only`: the records and the columns to keep."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from anabranch_connectors.records.numbers import TEXT
from anabranch_service.processing.grouping import Records
from anabranch_service.processing.shaping.codes import text_of
from anabranch_service.processing.shaping.picking import without
from anabranch_service.processing.shaping.shape import Shape


def matching(records: Records, conditions: Mapping[str, list[str]]) -> NDArray[np.bool_]:
    """A record must match in every column that is named, and may have any of the values given for it."""
    kept = np.ones(len(records), np.bool_)
    for name, values in conditions.items():
        column = _spelt(records, name)
        if column in records.variables:
            kept &= np.isin(records.values[records.variables.index(column)], _numbers(values))
        else:
            found = pc.is_in(text_of(records, column).fill_null(""), pa.array(values, TEXT))
            kept &= np.from_dlpack(found.cast(pa.uint8())) > 0
    return kept


def restricted(records: Records, only: Collection[str], where: Collection[str], shape: Shape) -> Records:
    """The reader has left out the other variables, but for those that `where` needed."""
    kept = {*only, *shape.by, *shape.names, shape.value, shape.key_column, records.label}
    kept |= {_spelt(records, name) for name in only}
    text = records.text.select([name for name in records.text.column_names if name in kept])
    return without(replace(records, text=text), {_spelt(records, name) for name in where} - kept)


def _spelt(records: Records, wanted: str) -> str:
    """An option may name a column in another letter case."""
    names = (*records.variables, *records.text.column_names)
    alike = (name for name in names if name.casefold() == wanted.casefold())
    return wanted if wanted in names else next(alike, wanted)


def _numbers(values: list[str]) -> list[float]:
    numbers = []
    for value in values:
        with suppress(ValueError):
            numbers.append(float({"true": "1", "false": "0"}.get(value.lower(), value)))
    return numbers
