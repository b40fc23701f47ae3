"""The numbers in a data frame, by its own library's calls. Narwhals is slower than the method itself."""

from collections import Counter
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError

Numeric = tuple[list[Any], Callable[[list[Any]], NDArray[np.float64]]]
"""The names of the numeric and boolean columns, and what reads some of them, with NaN for gaps."""


def numeric_columns(frame: Any) -> Numeric:
    for sign, reader in (("iloc", _pandas), ("get_columns", _polars), ("column_names", _arrow)):
        if hasattr(type(frame), sign):
            return reader(frame)
    raise InputError(
        f"The group is a {type(frame).__name__}, but it must be an array, a pandas or polars data frame, "
        "or an Arrow table."
    )


def _from_objects(cells: list[Any]) -> NDArray[np.float64] | None:
    """None unless there is a number, and at most as much text. What is no number is a gap."""
    kinds = Counter(map(type, cells))
    numeric = {kind for kind in kinds if issubclass(kind, Real | Decimal | np.bool_)}
    values = np.array([float(cell) if type(cell) in numeric else np.nan for cell in cells] if numeric else [])
    return values if np.count_nonzero(~np.isnan(values)) >= max(1, kinds[str]) else None


def _pandas(frame: Any) -> Numeric:
    from pandas.api.types import is_any_real_numeric_dtype

    def read(names: list[Any]) -> NDArray[np.float64]:
        return (frame if names == columns else frame[names]).to_numpy(float, na_value=np.nan)

    columns, kinds, objects = frame.columns.tolist(), frame.dtypes.tolist(), np.dtype(object)
    for index in [index for index, kind in enumerate(kinds) if kind is objects]:
        if (values := _from_objects(frame.iloc[:, index].tolist())) is not None:
            frame, kinds[index] = frame.copy(deep=False), values.dtype
            frame.isetitem(index, values)
    numeric = {kind for kind in set(kinds) if is_any_real_numeric_dtype(kind) or kind.kind == "b"}
    return [name for name, kind in zip(columns, kinds, strict=True) if kind in numeric], read


def _polars(frame: Any) -> Numeric:
    import polars as pl

    def read(names: list[str]) -> NDArray[np.float64]:
        columns = [kept[name] for name in names]
        return pl.DataFrame(
            [one if one.dtype == pl.Float64 else one.cast(pl.Float64) for one in columns]
        ).to_numpy()

    kept = {}
    for one in frame.get_columns():
        if one.dtype.is_numeric() or one.dtype == pl.Boolean:
            kept[one.name] = one
        elif one.dtype == pl.Object and (values := _from_objects(one.to_list())) is not None:
            kept[one.name] = pl.Series(one.name, values)
    return list(kept), read


def _arrow(table: Any) -> Numeric:
    import pyarrow as pa

    def read(names: list[str]) -> NDArray[np.float64]:
        values = np.empty((len(names), len(table)))
        for row, name in zip(values, names, strict=True):
            column = table[name]
            row[:] = column if column.type == double else column.cast(double, safe=False)
        return values.T

    double = pa.float64()
    tests = pa.types.is_floating, pa.types.is_integer, pa.types.is_boolean, pa.types.is_decimal
    return [field.name for field in table.schema if any(test(field.type) for test in tests)], read
