"""What the user chose from a dataset, and the positions along an axis that this comes to."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from anabranch.errors import InputError
from anabranch.fields.units import seconds


@dataclass(frozen=True)
class Selection:
    """Every part is optional. A dimension goes by its own name, or as member, time, level (z), y or x.

    select: a coordinate value for a dimension, or a range "FIRST..LAST" with both ends included.
    index: a position from 0 (from the end if negative), or a slice "START:STOP[:STEP]".
    region: x0, x1, y0, y1 and optionally z0, z1; on the globe west, east, south, north.
    variables: the vector's components (u, v and optionally w), or the scalar fields.
    axes: which dimension plays a role, as in {"member": "run"}.
    units: units for a variable or coordinate that states none, or wrong ones.
    mask: a variable that is zero or missing where the data are to be left out.

    >>> from anabranch.bootstrap.examples import vortices
    >>> from anabranch.fields import vector_field
    >>> vector_field(vortices(), Selection(region=(0, 1, 0, 2), index={"x": "::2"})).grid.shape
    (21, 6)
    """

    select: Mapping[str, Any] = field(default_factory=dict)
    index: Mapping[str, int | str] = field(default_factory=dict)
    region: tuple[float, ...] | None = None
    variables: tuple[str, ...] = ()
    axes: Mapping[str, str] = field(default_factory=dict)
    units: Mapping[str, str] = field(default_factory=dict)
    mask: str | None = None

    def __post_init__(self) -> None:
        if self.region is not None and (len(self.region) not in (4, 6) or not np.isfinite(self.region).all()):
            raise InputError(_REGION_FORM.format(",".join(map(str, self.region))))

    @classmethod
    def parse(
        cls,
        select: Iterable[str] = (),
        index: Iterable[str] = (),
        region: str | None = None,
        variables: str | None = None,
        axes: Iterable[str] = (),
        units: Iterable[str] = (),
        mask: str | None = None,
    ) -> "Selection":
        """From text as typed: `parse(select=["level=500"], region="-30,40,35,70", variables="u10,v10")`."""
        try:
            box = tuple(float(edge) for edge in region.split(",")) if region else None
        except ValueError:
            raise InputError(_REGION_FORM.format(region)) from None
        return cls(
            select=_pairs("--select", "DIM=VALUE", select),
            index=_pairs("--index", "DIM=N", index),
            region=box,
            variables=tuple(name.strip() for name in (variables or "").split(",") if name.strip()),
            axes=_pairs("--axis", "ROLE=DIM", axes),
            units=_pairs("--units", "NAME=UNITS", units),
            mask=mask or None,
        )


_REGION_FORM = '--region is "{}". It takes X0,X1,Y0,Y1 (west,east,south,north), and optionally Z0,Z1.'


def _pairs(option: str, form: str, items: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for item in items:
        name, _, value = (part.strip() for part in item.partition("="))
        if not name or not value:
            raise InputError(f'{option} is "{item}". It takes {form}.')
        pairs[name] = value
    return pairs


def label(value: Any) -> str:
    """A coordinate value as a user would type it."""
    if isinstance(value, np.datetime64):
        return pd.Timestamp(value).isoformat().removesuffix(":00")
    if isinstance(value, np.timedelta64):
        return f"{value / np.timedelta64(1, 'h'):g}h"
    return f"{value:.7g}" if isinstance(value, float | np.floating) else str(value)


def listing(values: Sequence[Any] | np.ndarray, most: int = 12) -> str:
    if len(values) <= most:
        return ", ".join(map(label, values))
    return f"{', '.join(map(label, values[: most - 2]))}, ..., {label(values[-1])} ({len(values)} in all)"


def by_index(dim: str, size: int, wanted: int | str) -> np.ndarray:
    try:
        parts = [int(part) if part.strip() else None for part in str(wanted).split(":")]
        found = np.atleast_1d(np.arange(size)[int(wanted) if len(parts) == 1 else slice(*parts)])
    except (ValueError, IndexError, TypeError, OverflowError):
        found = np.arange(0)
    if not len(found):
        raise InputError(f'--index {dim}={wanted} picks nothing: "{dim}" has positions 0 to {size - 1}.')
    return found


def by_value(dim: str, values: np.ndarray, wanted: Any) -> np.ndarray:
    first, is_range, last = str(wanted).partition("..")
    try:
        if values.dtype.kind in "OSU":  # text, and dates in a model's own calendar
            texts = np.char.replace(values.astype(str), "T", " ")
            hit = texts == first.replace("T", " ")
            if hasattr(values[0], "calendar"):
                start, end = (text.replace("T", " ") for text in (first, last or first))
                hit = (texts >= start) & (texts <= end + "~")
        else:
            low, high = sorted(_like(values, text) for text in (first, last if is_range else first))
            if values.dtype.kind == "f":
                slack = 1e-6 * max(abs(low), abs(high))
                low, high = low - slack, high + slack
            hit = (values >= low) & (values <= high)
            if values.dtype.kind == "M" and not hit.any():  # a day or a month stands for all of its times
                hit = np.char.startswith(values.astype(str), str(wanted))
    except ValueError:
        hit = np.zeros(len(values), bool)
    if not hit.any():
        raise InputError(f'--select {dim}={wanted} picks nothing: "{dim}" holds {listing(values)}.')
    return np.flatnonzero(hit)


def _like(values: np.ndarray, text: str) -> Any:
    if values.dtype.kind == "M":
        return pd.Timestamp(text).to_datetime64()
    if values.dtype.kind == "m":
        number = text.rstrip("abcdefghijklmnopqrstuvwxyz ")
        unit = seconds(text[len(number) :] or "h")
        return pd.Timedelta(float(number) * unit if unit else text, "s" if unit else None).to_timedelta64()
    return float(text)
