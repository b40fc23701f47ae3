"""Records as the kernels take them: float64, contiguous by variable or by record."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anabranch.errors import InputError
from anabranch.intake.frames import numeric_columns
from anabranch.intake.variables import MAX_VARIABLES, Variable


def as_columns(
    group: Any, variables: Sequence[Variable] | None = None
) -> tuple[NDArray[np.float64], tuple[Variable, ...]]:
    """The group's values, of shape (variables, records), and the variables' names.

    In a data frame or an Arrow table, numeric and boolean columns are the variables, and `variables` picks
    among them. For an array, it names the columns.
    """
    if isinstance(group, np.ndarray) or not hasattr(group, "columns"):
        values = _from_array(group)
        names = tuple(range(len(values)) if variables is None else variables)
        if len(names) != len(values):
            raise InputError(f"The group has {len(values)} columns, but {len(names)} variables are named.")
    else:
        values, names = _from_frame(group, variables)
    if not 0 < len(names) <= MAX_VARIABLES:
        raise InputError(
            f"The group has {len(names):,} numeric columns, but it needs between 1 and {MAX_VARIABLES:,}."
        )
    return values, names


def unmasked(records: Any) -> Any:
    """A masked array, or a list of masked rows, with NaN for what is masked. Anything else as it is."""
    first = records[0] if isinstance(records, list | tuple) and records else records
    if isinstance(first, np.ndarray) and hasattr(first, "mask") and first.dtype.kind in "biufO":
        return np.ma.filled(np.ma.asarray(records).astype(np.float64), np.nan)
    return records


def check_names(names: tuple[Variable, ...]) -> None:
    if len(set(names)) < len(names):
        name, times = Counter(names).most_common(1)[0]
        raise InputError(f'{times} columns are named "{name}". Give each variable a name of its own.')


def realign(
    values: NDArray[np.float64], names: tuple[Variable, ...], wanted: tuple[Variable, ...]
) -> NDArray[np.float64]:
    """The rows of the `wanted` variables, with gaps for those that `names` lacks."""
    if names == wanted:
        return values
    check_names(names)
    rows = {name: index for index, name in enumerate(names)}
    return np.vstack([values, np.full(values.shape[1], np.nan)])[[rows.get(name, -1) for name in wanted]]


def _from_array(group: Any) -> NDArray[np.float64]:
    try:
        array = np.asarray(unmasked(group))
        if array.dtype.kind in "cmM":
            raise TypeError(f"its type is {array.dtype}")
        array = array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"The group must be a table of real numbers, but {error}.") from error
    if array.ndim != 2:
        raise InputError(f"The group has the shape {array.shape}, but it must be (records, variables).")
    # A read-only array would make numba compile every kernel a second time.
    usable = array.flags.writeable and (array.flags.f_contiguous or array.flags.c_contiguous)
    return (array if usable else array.copy("K")).T


def _from_frame(
    group: Any, wanted: Sequence[Variable] | None
) -> tuple[NDArray[np.float64], tuple[Variable, ...]]:
    numeric, read = numeric_columns(group)
    check_names(tuple(numeric))
    names = numeric if wanted is None else list(wanted)
    if missing := set(names) - set(numeric):
        raise InputError(f"The group has no numeric column named {', '.join(map(str, missing))}.")
    values = _from_array(read(names)) if names else np.empty((0, 0))
    return values, tuple(name if isinstance(name, str | int) else str(name) for name in names)
