"""Checks what `update` is given, and turns it into the arrays that the kernel takes."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.columns import as_columns, check_names
from anabranch.intake.variables import Variable

LATEST_TIME = 1e11  # seconds either way: the year 5138


class KeyCodes(NamedTuple):
    """Each record's key, as an index into `names`. It is faster than a string for each record."""

    codes: NDArray[np.integer]
    names: Sequence[str]


def as_values(
    records: Any, variables: Sequence[Variable] | None
) -> tuple[NDArray[np.float64], tuple[Variable, ...]]:
    """As `as_columns`, but one record may be a mapping or a flat sequence, and there may be none."""
    if isinstance(records, dict):
        records, variables = [list(records.values())], list(records)
    elif isinstance(records, list | tuple) or getattr(records, "ndim", 2) == 1:
        if not len(records):
            return np.empty((0, 0)), ()
        if np.ndim(records[0] if isinstance(records, list | tuple) else 0) == 0:
            records = np.asanyarray(records)[np.newaxis]
    if getattr(records, "shape", (0, 1))[-1:] == (0,):
        return np.empty((0, len(records))), ()
    values, names = as_columns(records, variables)
    check_names(names)
    return values, names


def laid_out(
    values: NDArray[np.float64], sources: NDArray[np.int64], excused: NDArray[np.bool_] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.int64], int, NDArray[np.bool_]]:
    """As `scan` takes them: the values, where each source's start, their stride, and which are excused."""
    order, between, stride = ("F", 1, len(values)) if values.flags.f_contiguous else ("C", values.shape[1], 1)
    flat, pardons = values.ravel(order), np.empty(0, bool) if excused is None else excused.T.ravel(order)  # type: ignore[arg-type]
    return flat, sources * between, stride, pardons.astype(bool)


def as_seconds(times: Any, count: int) -> NDArray[np.float64]:
    """Seconds since the epoch, or NaN. A time with no zone is in UTC."""
    if times is None:
        return np.full(count, np.nan)
    try:
        array = np.atleast_1d(np.asarray(times))
        if array.dtype.kind == "M":
            seconds = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        elif array.dtype.kind == "O":
            seconds = np.array([_seconds(time) for time in array], float)
        else:
            seconds = array.astype(float)
    except (TypeError, ValueError) as error:
        raise InputError(f"Times must be datetimes or seconds since 1970, but {error}.") from error
    check_length("times", seconds, count)
    return np.where(np.abs(seconds) < LATEST_TIME, seconds, np.nan)


def as_codes(keys: Any, count: int) -> tuple[NDArray[np.integer], Sequence[str | None]]:
    if keys is None:
        return np.zeros(count, np.int64), [None]
    if not isinstance(keys, KeyCodes):
        index: dict[Any, int] = {}
        codes = [
            index.setdefault(key, len(index))
            for key in (keys.to_pylist() if hasattr(keys, "to_pylist") else keys)
        ]
        keys = KeyCodes(np.array(codes, np.int64), [key if key is None else str(key) for key in index])  # type: ignore[misc]
    check_length("keys", keys.codes, count)
    if count and not 0 <= keys.codes.min() <= keys.codes.max() < len(keys.names):
        raise InputError(
            f"The keys' codes must lie between 0 and {len(keys.names) - 1:,}, one for each name."
        )
    return keys


def check_length(what: str, array: NDArray, count: int) -> None:
    if array.shape != (count,):
        raise InputError(f"There are {count:,} records, but {array.size:,} {what}. Give one for each record.")


def _seconds(time: Any) -> float:
    if time is None or time != time:
        return np.nan
    if isinstance(time, datetime):
        return (time if time.tzinfo else time.replace(tzinfo=UTC)).timestamp()
    return float(time)
